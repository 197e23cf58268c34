// Seeds a node with a believable day's jobs, and saves each view in light, dark and narrow windows.

import { mkdir, writeFile } from "node:fs/promises";
import { join, resolve } from "node:path";
import { launch } from "./support/browser.js";
import { GATE, Node } from "./support/node.js";
import { until } from "./support/until.js";

const WINDOWS = {
  light: { colorScheme: "light", viewport: { width: 1200, height: 720 } },
  dark: { colorScheme: "dark", viewport: { width: 1200, height: 720 } },
  narrow: { colorScheme: "light", viewport: { width: 380, height: 720 } },
};

const SCRIPTS = {
  "ok.sh": "sleep 0.3",
  "transform.sh": `
    jobproof checkpoint "page $((31 + JOBPROOF_PARTITION * 7))"
    case $JOBPROOF_PARTITION.$JOBPROOF_ATTEMPT in 0.* | 2.*) sleep 1 ;; 3.1) exit 1 ;;
      *) gate never ;; esac`,
  "invoices.sh": "echo 'connecting to the mail relay'; echo 'error: relay refused' >&2; exit 3",
  "reindex.sh": `
    [ "$JOBPROOF_ATTEMPT" = 1 ] && exit 75
    echo 'opening the index products-v7'
    for shard in $(seq 14); do
      echo "shard $shard/32: indexed $((48200 + shard * 7919 % 900)) documents"
      [ "$shard" = 9 ] && sleep 0.1 && echo 'warning: 3 documents have no title' >&2 && sleep 0.1
    done
    gate never`,
};

async function seed(node) {
  const steps = ["extract.sh", "load.sh", "report.sh", "backup.sh", "rates.sh"];
  const scripts = { ...SCRIPTS, ...Object.fromEntries(steps.map((s) => [s, SCRIPTS["ok.sh"]])) };
  for (const [name, text] of Object.entries(scripts)) {
    await writeFile(join(node.work, name), `#!/bin/sh\n${GATE}\n${text}\n`, { mode: 0o755 });
  }
  const schedules = {
    "backup": { cron: "30 2 * * *", tz: "Europe/Berlin", job: { command: ["./backup.sh", "-z"] } },
    "exchange-rates": { every: "15m", job: { command: ["./rates.sh", "EUR", "USD"] } },
    "weekly-report": { cron: "0 7 * * mon", job: { command: ["./report.sh", "--format=pdf"] } },
    "reload": { manual: true, job: { command: ["./load.sh", "--all"] } },
  };
  for (const [name, body] of Object.entries(schedules)) await node.api(`schedules/${name}`, body);
  await node.api("schedules/weekly-report/pause", {});
  for (const name of ["backup", "exchange-rates"]) await node.api(`schedules/${name}/trigger`, {});
  await node.submitLost({ name: "charge-subscriptions" });
  const invoices = { name: "send-invoices", command: ["./invoices.sh", "2027-01"] };
  const failed = await node.submit({ ...invoices, retries: 1, backoff: "100ms" }, "failed");
  await node.submit({ name: "train-ranker", command: ["./train.sh"], pool: "gpu" });
  const running = await node.submit({
    name: "reindex-products",
    key: "reindex-v7",
    command: ["./reindex.sh", "--shards", "32"],
    retries: 2,
    timeout: "2h",
  });
  const batch = await node.submit({
    name: "nightly-load",
    key: "load-2027-01-02",
    timeout: "4h",
    steps: [
      { name: "extract", command: ["./extract.sh"], partitions: 4 },
      { name: "transform", command: ["./transform.sh"], partitions: 5, retries: 1 },
      { name: "load", command: ["./load.sh"] },
      { name: "report", command: ["./report.sh"] },
    ],
  });
  await until("the batch job is well under way", async () => {
    const { children } = await node.api(`jobs/${batch}`);
    const having = (status) => children.filter((child) => child.status === status).length;
    return having("succeeded") === 6 && having("running") === 3;
  });
  return [
    ["attention", "/", "send-invoices"],
    ["jobs", "/jobs", "send-invoices"],
    ["running", `/jobs/${running}`, "shard 14/32"],
    ["failed", `/jobs/${failed}`, "relay refused"],
    ["schedules", "/schedules", "weekly-report"],
    ["schedule", "/schedules/backup", "Recent jobs"],
    ["nodes", "/nodes", "Oldest queued"],
    ["batch", `/jobs/${batch}`, "transform [4]"],
  ];
}

async function shoot(page, node, views, pathOf) {
  await page.goto(node.url);
  await page.screenshot({ path: pathOf("sign-in") });
  await page.goto(await node.link());
  await page.getByRole("button", { name: "Restart" }).first().click();
  await page.screenshot({ path: pathOf("confirm") });
  await page.keyboard.press("Escape");
  await page.mouse.move(0, 0);
  for (const [name, route, text] of views) {
    await page.goto(`${node.url}/#${route}`);
    await page.getByText(text).first().waitFor({ state: "attached" });
    await page.screenshot({ path: pathOf(name), fullPage: true });
  }
}

if (process.argv.length !== 3) {
  console.error("usage: npm run screenshots -- DIR");
  process.exit(2);
}
const folder = resolve(process.env.INIT_CWD ?? ".", process.argv[2]);
await mkdir(folder, { recursive: true });
const node = await Node.start(["--name", "worker-1", "--pool", "reports=4"]);
let browser;
try {
  const views = await seed(node);
  browser = await launch();
  for (const [window, options] of Object.entries(WINDOWS)) {
    const page = await browser.newPage({ ...options, locale: "en-GB" });
    await shoot(page, node, views, (name) => join(folder, `${name}-${window}.png`));
    await page.close();
  }
} finally {
  await browser?.close();
  await node.remove();
}
