import assert from "node:assert/strict";
import { pageTest, row, see } from "./support/harness.js";
import { script } from "./support/node.js";

pageTest("the list updates itself, and keeps focus, selection and scroll position", async (
  { node, page, signIn },
) => {
  const id = await node.submit({ name: "watched", command: script("gate done") }, "running");
  for (let n = 0; n < 30; n++) await node.submit({ name: "filler", command: ["true"], pool: "x" });
  await signIn("/jobs");
  const link = page.getByRole("link", { name: "watched" });
  await link.focus();
  await link.locator("bdi").selectText();
  const { y } = await link.boundingBox();

  await node.submit({ name: "newcomer", command: ["true"] });
  await node.open("done");
  await node.reach(id, "succeeded");
  await see(page, "newcomer");
  await see(row(page, "watched"), "succeeded");
  assert.ok(await link.evaluate((link) => link === document.activeElement));
  assert.equal(await page.evaluate(() => String(getSelection())), "watched");
  assert.ok(Math.abs((await link.boundingBox()).y - y) <= 1);
});

pageTest("a view stops asking when it is hidden or left", async ({ node, page, go, signIn }) => {
  const id = await node.submit({ command: script("echo hello; gate never") }, "running");
  await page.clock.install();
  await signIn(`/jobs/${id}`);
  await see(page.getByLabel("Output"), "hello");
  // A headless tab is never hidden.
  const setHidden = (value) => page.evaluate((value) => {
    Object.defineProperty(document, "hidden", { value, configurable: true });
    document.dispatchEvent(new Event("visibilitychange"));
  }, value);
  const askedInAMinute = async () => {
    await page.evaluate(() => {
      window.realFetch ??= fetch.bind(window);
      window.asked = [];
      window.fetch = (url, init) => (asked.push(url), realFetch(url, init));
    });
    await page.clock.runFor(60_000);
    return page.evaluate(() => asked);
  };

  await setHidden(true);
  assert.deepEqual(await askedInAMinute(), []);
  const isResumed = page.waitForRequest(/\/log\?/);
  await setHidden(false);
  await isResumed;

  await go("/nodes");
  await see(page, "Oldest queued");
  assert.deepEqual(new Set(await askedInAMinute()), new Set(["v1/nodes", "v1/pools"]));
});

pageTest("the page says when the node cannot be reached, and recovers", async (
  { node, context, page, signIn },
) => {
  await node.submit({ name: "earlier", command: ["true"] }, "succeeded");
  await page.clock.install();
  await signIn("/jobs");
  await see(page, "earlier");
  const notice = page.getByRole("alert").getByText("cannot be reached");

  await context.setOffline(true);
  await page.clock.runFor(2000);
  await notice.waitFor();
  await context.setOffline(false);
  await page.clock.runFor(2000);
  await notice.waitFor({ state: "detached" });

  await node.stop();
  await page.clock.runFor(2000);
  await notice.waitFor();
  await see(page, "earlier");
});
