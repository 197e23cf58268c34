import assert from "node:assert/strict";
import { pageTest, press, region, row, see, seeStatus } from "./support/harness.js";
import { script } from "./support/node.js";

pageTest("the page opens on what is stuck, lost or failed, and on nothing else", async (
  { node, page, signIn },
) => {
  await node.submit({ name: "fine", command: ["true"] }, "succeeded");
  await node.submit({ name: "busy", command: script("gate never") }, "running");
  await node.submit({ name: "broken", command: script("exit 3") }, "failed");
  await node.submit({ name: "homeless", command: ["true"], pool: "gpu" });
  await node.submitLost({ name: "vanished" });
  await signIn();
  await see(row(region(page, "Stuck"), "homeless"), "gpu");
  await see(region(page, "Lost"), "vanished");
  await see(row(region(page, "Failed"), "broken"), "exit code 3");
  assert.equal(await page.locator("tbody tr").count(), 3);
});

pageTest("a job whose host is unreachable can be forced to stop from the opening view", async (
  { node, page, signIn },
) => {
  // One node cannot lose its own host, so the answer is staged.
  const job = await node.api(`jobs/${await node.submitStubborn({ name: "far" })}`);
  const why = {
    cause: "host-unreachable",
    waiting_for: "its host is unreachable",
    since: job.started_at,
    next: "start its node again",
  };
  await page.route("**/v1/attention", (route) => route.fulfill({ json: { jobs: [{ job, why }] } }));
  await signIn();
  await see(region(page, "Stuck"), "Its host is unreachable.");
  await press(page, "Force stop");
  await press(page.getByRole("dialog"), "Force stop");
  await see(region(page, "Lost"), "far");
});

pageTest("the list filters by status and by schedule, and pages", async (
  { node, page, signIn },
) => {
  await node.submit({ name: "broken", command: ["false"] }, "failed");
  await node.api("schedules/nightly", { manual: true, job: { command: ["true"] } });
  await node.api("schedules/nightly/trigger", {});
  for (let n = 0; n < 50; n++) await node.submit({ name: "filler", command: ["true"], pool: "x" });
  const seeOnly = async (name) => {
    await row(page, name).waitFor();
    assert.equal(await page.locator("tbody tr").count(), 1);
  };

  await signIn("/jobs");
  await page.getByRole("link", { name: "Older" }).click();
  await row(page, "broken").waitFor();
  await page.getByRole("link", { name: "failed", exact: true }).press("Enter");
  await page.locator("#status-failed[aria-current]:focus").waitFor();
  await seeOnly("broken");
  assert.ok(page.url().endsWith("#/jobs?status=failed"));

  await page.getByRole("link", { name: "all", exact: true }).click();
  await see(page, "filler");
  await page.getByRole("searchbox").fill("nightly");
  await page.keyboard.press("Enter");
  await page.getByText("filler").first().waitFor({ state: "detached" });
  await seeOnly("nightly");
});

pageTest("a job shows its attempts and its timeline", async ({ node, page, go, signIn }) => {
  const command = script('[ "$JOBPROOF_ATTEMPT" = 1 ] && exit 7; gate done');
  const id = await node.submit({ command, retries: 1, backoff: "10ms" });
  await signIn(`/jobs/${id}`);
  await see(row(region(page, "Attempts"), "1 · submit"), "exit code 7");
  await see(row(region(page, "Attempts"), "2 · retry"), "running");
  await node.open("done");
  await seeStatus(page, "succeeded");
  const shown = await region(page, "Timeline").locator(".name").allTextContents();
  const { timeline } = await node.api(`jobs/${id}`);
  assert.deepEqual(shown, timeline.map(({ what }) => what));
  const title = await region(page, "Timeline").locator("time").first().getAttribute("title");
  assert.ok(title.includes(timeline[0].at));

  const refusal = page.waitForResponse(/jobs\/999/);
  await go("/jobs/999");
  await see(page.locator(".empty"), (await (await refusal).json()).error.message);
});

pageTest("a job that waits says why", async ({ node, page, signIn }) => {
  const id = await node.submit({ command: ["true"], pool: "gpu" });
  await signIn(`/jobs/${id}`);
  await see(page.locator(".standing"), (await node.api(`jobs/${id}/why`)).waiting_for);
});

pageTest("the step tree keeps what the reader opened, and leads to a partition's log", async (
  { node, page, signIn },
) => {
  const id = await node.submit({
    steps: [
      { name: "extract", partitions: 2, command: script('echo "part $JOBPROOF_PARTITION"') },
      { name: "load", partitions: 2, command: script("gate load") },
      { name: "report", command: ["true"] },
    ],
  });
  await signIn(`/jobs/${id}`);
  await see(region(page, "Steps"), "2 running");
  await page.reload();
  await see(region(page, "Steps"), "not started");
  const step = (name) => page.locator("details", { hasText: name });
  await step("extract").locator("summary").press("Enter");
  await step("load").locator("summary").click();
  await node.open("load");
  await seeStatus(page, "succeeded");
  assert.equal(await step("load").getAttribute("open"), null);
  await page.getByRole("link", { name: "extract [1]" }).click();
  await see(page.getByLabel("Output"), "part 1");
});

pageTest("a job with thousands of partitions shows a hundred", async ({ node, page, signIn }) => {
  const steps = [{ name: "wide", partitions: 2000, command: ["true"], pool: "nowhere" }];
  await signIn(`/jobs/${await node.submit({ steps })}`);
  await page.getByText("2,000 partitions").click();
  await see(page, "Showing 100 of 2,000");
  assert.equal(await region(page, "Steps").getByRole("link").count(), 100);
});

pageTest("an application shows its jobs and its driver's log", async ({ node, page, signIn }) => {
  const command = script("jobproof run --name extract --wait -- echo 42");
  await signIn(`/jobs/${await node.submit({ application: true, command }, "succeeded")}`);
  await see(region(page, "Jobs"), "extract");
  await see(page.getByLabel("Output"), "42");
});

pageTest("nodes and pools show their slots and their queues", async ({ node, page, signIn }) => {
  await node.submit({ command: script("gate never"), pool: "reports" }, "running");
  for (const name of ["a", "b"]) await node.submit({ name, command: ["true"], pool: "reports" });
  await signIn("/nodes");
  await see(row(region(page, "Nodes"), "worker-1"), "reports=1");
  const pool = row(region(page, "Pools"), "reports");
  await pool.locator("[data-label=Queued]").getByText("2", { exact: true }).waitFor();
  assert.equal(await pool.locator("[data-label=Slots]").textContent(), "1");
  assert.equal(await pool.locator("[data-label='In use']").textContent(), "1");
}, { flags: ["--name", "worker-1", "--pool", "reports=1"] });

pageTest("no view scrolls sideways in a narrow window", async ({ node, page, go, signIn }) => {
  const long = (length) => "w".repeat(length);
  const job = { name: long(200), command: script(`echo ${long(900)}; exit 1`) };
  const id = await node.submit({ ...job, key: long(200) }, "failed");
  const steps = [{ name: long(64), partitions: 2, command: ["false"] }];
  const batch = await node.submit({ steps }, "failed");
  await node.api(`schedules/${long(64)}`, { cron: "0 3 * * *", job });
  await signIn();
  const views = {
    "/": "Restart",
    "/jobs": long(200),
    [`/jobs/${id}`]: "attempt 1, complete",
    [`/jobs/${batch}`]: "2 failed",
    "/schedules": "0 3 * * *",
    [`/schedules/${long(64)}`]: "Recent jobs",
    "/nodes": "default=",
  };
  for (const [route, text] of Object.entries(views)) {
    await go(route);
    await see(page, text);
    const excess = await page.locator("html")
      .evaluate((html) => html.scrollWidth - html.clientWidth);
    assert.ok(excess <= 0, `${route} is ${excess} px too wide`);
  }
}, { viewport: { width: 380, height: 700 } });
