// A real node on loopback, in a folder of its own.

import assert from "node:assert/strict";
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdir, mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { promisify } from "node:util";
import { until } from "./until.js";

const BINARY = process.env.JOBPROOF
  ? resolve(process.env.JOBPROOF)
  : resolve(import.meta.dirname, "../../../target/debug/jobproof");

/** Without the variables that would lead a command to some other node or store. */
const env = Object.fromEntries(
  Object.entries(process.env).filter(([name]) => !name.startsWith("JOBPROOF")),
);

/** `gate NAME` waits for `node.open(NAME)`. It gives up with the test, so that no job lingers. */
export const GATE = 'gate() { until [ -e "$1" ]; do [ -e alive ] || exit 1; sleep 0.1; done; }';

export function script(text) {
  return ["sh", "-c", `${GATE}; ${text}`];
}

export class Node {
  static async start(flags = []) {
    const node = new Node();
    node.folder = await mkdtemp(join(tmpdir(), "jobproof-"));
    node.data = join(node.folder, "data");
    node.work = join(node.folder, "work");
    await mkdir(node.work);
    await node.open("alive");
    try {
      await node.#serve(flags);
    } catch (error) {
      await node.remove();
      throw error;
    }
    return node;
  }

  async #serve(flags) {
    const args = ["serve", "--json", "--data", this.data, "--listen", "127.0.0.1:0", ...flags];
    const child = spawn(BINARY, args, { cwd: this.work, env });
    let log = "";
    child.stderr.on("data", (text) => (log += text));
    await once(child, "spawn").catch(() => {
      throw new Error(`cannot run ${BINARY}; build it, or name it in JOBPROOF`);
    });
    this.process = child;
    this.exited = once(child, "exit");
    const [line] = await Promise.race([once(createInterface(child.stdout), "line"), this.exited]);
    assert.equal(typeof line, "string", `the node did not start:\n${log}`);
    this.url = JSON.parse(line).url;
    this.token = (await readFile(join(this.data, "token"), "utf8")).trim();
  }

  async link() {
    const { stdout } = await promisify(execFile)(BINARY, ["ui", "--data", this.data], { env });
    return stdout.trim();
  }

  /** A GET, or with a body a POST, under the node's own token. */
  async api(path, body) {
    const response = await fetch(`${this.url}/v1/${path}`, {
      method: body ? "POST" : "GET",
      headers: { Authorization: `Bearer ${this.token}` },
      body: body && JSON.stringify(body),
    });
    const answer = await response.json();
    assert.ok(response.ok, `${path}: ${answer.error?.message}`);
    return answer;
  }

  /** Submits a job, and gives its id once it has the status, if one is named. */
  async submit(definition, status) {
    const { id } = await this.api("jobs", definition);
    if (status) await this.reach(id, status);
    return id;
  }

  reach(id, status) {
    const hasStatus = async () => (await this.api(`jobs/${id}?wait=0s`)).status === status;
    return until(`job ${id} is ${status}`, hasStatus);
  }

  /** Submits a job that outlasts a stop, and gives its id once that is so. */
  async submitStubborn(definition) {
    const command = script("trap '' TERM; echo ready; gate never");
    const id = await this.submit({ command, grace: "1m", ...definition }, "running");
    await this.api(`jobs/${id}/log?wait=10s`);
    return id;
  }

  async submitLost(definition) {
    const id = await this.submitStubborn(definition);
    await this.api(`jobs/${id}/stop`, { force: true });
    await this.reach(id, "lost");
    return id;
  }

  open(gate) {
    return writeFile(join(this.work, gate), "");
  }

  async stop() {
    this.process?.kill();
    await this.exited;
  }

  async remove() {
    await this.stop();
    await rm(this.folder, { recursive: true, force: true, maxRetries: 5 });
  }
}
