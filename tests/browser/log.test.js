import assert from "node:assert/strict";
import { pageTest, press, see } from "./support/harness.js";
import { script } from "./support/node.js";

const output = (page) => page.getByLabel("Output");

const distanceToEnd = (page) => output(page)
  .evaluate((pre) => pre.scrollHeight - pre.scrollTop - pre.clientHeight);

pageTest("the log is live, and joins characters and escapes that arrive in halves", async (
  { node, page, signIn },
) => {
  const command = script(String.raw`
    printf 'one caf\303'; gate a
    printf '[aside]' >&2; gate b
    printf '\251 two \033[3'; gate c
    printf '1mred\033[0m \033]0;title\007three\r\n'`);
  await signIn(`/jobs/${await node.submit({ command })}`);
  for (const [text, gate] of [["one", "a"], ["aside", "b"], ["two", "c"]]) {
    await see(output(page), text);
    await node.open(gate);
  }
  await see(page, "attempt 1, complete");
  assert.equal(await output(page).textContent(), "one caf[aside]é two red three\n");
  assert.equal(await page.locator(".stderr").textContent(), "[aside]");
});

pageTest("the log follows its end unless the reader has scrolled up", async (
  { node, page, signIn },
) => {
  const command = script("seq 200; gate a; seq 1001 1200; gate b; seq 2001 2200");
  await signIn(`/jobs/${await node.submit({ command })}`);
  await see(output(page), "200");
  assert.ok(await distanceToEnd(page) <= 1);

  await output(page).evaluate((pre) => (pre.scrollTop = 300));
  await node.open("a");
  await see(output(page), "1200");
  assert.equal(await output(page).evaluate((pre) => pre.scrollTop), 300);

  await press(page, "Go to end");
  await node.open("b");
  await see(output(page), "2200");
  assert.ok(await distanceToEnd(page) <= 1);
});

pageTest("the page keeps only the end of a long log", async ({ node, page, signIn }) => {
  const command = script("yes 'a line of an ordinary length, as logs go' | head -n 50000; echo z");
  await signIn(`/jobs/${await node.submit({ command }, "succeeded")}`);
  await see(page, "attempt 1, complete");
  await see(page, "Earlier output is not shown");
  const text = await output(page).textContent();
  assert.ok(text.length > 100_000 && text.length <= 200_000, `${text.length} characters`);
  assert.ok(text.endsWith("logs go\nz\n"));
});

pageTest("a reader who has scrolled up keeps their place as earlier output leaves", async (
  { node, page, signIn },
) => {
  const command = script("seq -f %099g 1900; gate a; seq -f %099g 5001 5500");
  await signIn(`/jobs/${await node.submit({ command })}`);
  await see(output(page), "01900");
  const lines = output(page).getByText("01500");
  await lines.scrollIntoViewIfNeeded();
  const { y } = await lines.boundingBox();
  await node.open("a");
  await see(output(page), "05500");
  await see(page, "Earlier output is not shown");
  assert.ok(Math.abs((await lines.boundingBox()).y - y) <= 2);
});

pageTest("the log marks what the node dropped", async ({ node, page, signIn }) => {
  // These bytes show as nothing, so they do not push the mark off the page.
  const command = script("head -c 3000000 /dev/zero");
  await signIn(`/jobs/${await node.submit({ command }, "succeeded")}`);
  await see(page, "attempt 1, complete");
  await see(page, /[\d,]+ bytes were dropped/);
}, { flags: ["--log-size", "1MiB"] });

pageTest("the log moves to a new attempt, unless the reader has chosen one", async (
  { node, page, signIn },
) => {
  const id = await node.submit({ command: script('echo "try $JOBPROOF_ATTEMPT"; exit 1') });
  await signIn(`/jobs/${id}`);
  await see(page, "attempt 1, complete");
  await node.api(`jobs/${id}/restart`, { after: 1 });
  await see(page, "attempt 2, complete");
  assert.equal(await output(page).textContent(), "try 2\n");

  await page.getByLabel("Attempt", { exact: true }).selectOption("1");
  await node.api(`jobs/${id}/restart`, { after: 2 });
  await see(page, "3 · restart");
  await see(page, "attempt 1, complete");
  assert.equal(await output(page).textContent(), "try 1\n");
});
