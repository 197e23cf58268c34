import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { chromium } from "playwright-core";

const NAMES = ["chromium", "chromium-browser", "google-chrome"];

export function launch() {
  const folders = process.env.PATH.split(delimiter);
  const executablePath = NAMES
    .flatMap((name) => folders.map((folder) => join(folder, name)))
    .find(existsSync);
  if (!executablePath) throw new Error(`none of ${NAMES.join(", ")} is on the PATH; install one`);
  return chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
}
