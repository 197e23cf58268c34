import assert from "node:assert/strict";
import { pageTest, press, region, row, see, seeStatus } from "./support/harness.js";
import { script } from "./support/node.js";

const dialog = (page) => page.getByRole("dialog");

async function confirm(page, verb) {
  await press(page, verb);
  await press(dialog(page), verb);
}

pageTest("stop and restart ask first, and work by keyboard", async ({ node, page, signIn }) => {
  const id = await node.submit({ command: script("gate never") }, "running");
  await signIn(`/jobs/${id}`);
  await page.getByRole("button", { name: "Stop" }).press("Enter");
  await dialog(page).waitFor();
  // The focus begins on Cancel.
  await page.keyboard.press("Enter");
  await dialog(page).waitFor({ state: "detached" });
  assert.equal((await node.api(`jobs/${id}`)).status, "running");

  for (const key of ["Enter", "Tab", "Enter"]) await page.keyboard.press(key);
  await seeStatus(page, "stopped");
  await confirm(page, "Restart");
  await seeStatus(page, "running");
  assert.equal((await node.api(`jobs/${id}`)).attempts.length, 2);
});

pageTest("a forced stop loses the job, and a restart then warns of double work", async (
  { node, page, signIn },
) => {
  await signIn(`/jobs/${await node.submitStubborn()}`);
  await confirm(page, "Stop");
  await seeStatus(page, "stopping");
  await confirm(page, "Force stop");
  await seeStatus(page, "lost");
  await press(page, "Restart");
  await see(dialog(page), "may have done its work");
});

pageTest("a refusal is shown in the node's words", async ({ node, page, signIn }) => {
  const id = await node.submit({ command: ["false"] }, "failed");
  await signIn();
  await press(page, "Restart");
  await node.api(`jobs/${id}/abandon`, {});
  const answer = page.waitForResponse(/\/restart$/);
  await press(dialog(page), "Restart");
  await see(dialog(page).getByRole("alert"), (await (await answer).json()).error.message);
});

pageTest("a schedule shows its next fire, and pauses and resumes", async (
  { node, page, signIn },
) => {
  const { next } = await node.api("schedules/yearly", {
    cron: "@yearly",
    job: { command: ["true"] },
  });
  await signIn("/schedules");
  const fire = row(page, "yearly").locator(`time[datetime="${next}"]`).getByText(/^in \d/);
  await fire.waitFor();
  await press(page, "Pause");
  await see(row(page, "yearly"), "paused");
  assert.equal((await node.api("schedules/yearly")).paused, true);
  // Resume has taken the place of Pause, and its focus.
  await page.keyboard.press("Enter");
  await fire.waitFor();
  assert.equal((await node.api("schedules/yearly")).paused, false);
});

pageTest("a trigger makes one job, despite a lost answer or a double click", async (
  { node, page, signIn },
) => {
  await node.api("schedules/reload", { manual: true, job: { command: ["true"] } });
  const jobCount = async () => (await node.api("jobs?schedule=reload")).jobs.length;
  await signIn("/schedules/reload");
  const loseAnswer = (route) => route.fetch().then(() => route.abort());
  await page.route("**/trigger", loseAnswer, { times: 1 });
  await press(page, "Trigger");
  await see(page, "may have taken effect");
  assert.equal(await jobCount(), 1);
  await press(page, "Trigger");
  await see(page, "Triggered reload: job 1");

  await page.getByRole("button", { name: "Trigger" }).dblclick({ delay: 100 });
  await see(region(page, "Recent jobs"), "#2");
  assert.equal(await jobCount(), 2);
});
