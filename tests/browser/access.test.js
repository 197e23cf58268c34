import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer, request } from "node:http";
import { pageTest, press, see } from "./support/harness.js";
import { script } from "./support/node.js";

async function listen(t, handler) {
  const server = createServer(handler).listen(0, "127.0.0.1");
  await once(server, "listening");
  t.after(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}`;
}

const passOf = (link) => link.split("#pass=")[1];

pageTest("the link signs in, and leaves no pass in the address or in a cookie", async (
  { node, context, page },
) => {
  await node.submit({ name: "payroll", command: ["false"] }, "failed");
  await page.goto(node.url);
  await see(page, "jobproof ui");
  assert.equal(await page.getByText("payroll").count(), 0);

  // Only the fragment changes here.
  const link = await node.link();
  await page.goto(link);
  await see(page, "payroll");
  assert.equal(page.url(), `${node.url}/#/`);
  assert.notEqual(passOf(link), node.token);
  assert.deepEqual(await context.cookies(), []);
  await page.reload();
  await see(page, "payroll");

  await press(page, "Sign out");
  await page.reload();
  await see(page, "jobproof ui");
});

pageTest("a wrong pass leads to the sign-in notice", async ({ node, page }) => {
  const refusal = page.waitForResponse(/\/v1\//);
  await page.goto(`${node.url}/#pass=wrong`);
  assert.equal((await refusal).status(), 401);
  await see(page, "jobproof ui");
});

pageTest("a pass cannot submit a job or add a schedule", async ({ node }) => {
  const headers = { Authorization: `Bearer ${passOf(await node.link())}` };
  const job = { command: ["true"] };
  for (const [path, body] of [["jobs", job], ["schedules/new", { manual: true, job }]]) {
    const init = { method: "POST", headers, body: JSON.stringify(body) };
    assert.equal((await fetch(`${node.url}/v1/${path}`, init)).status, 403);
  }
});

pageTest("another site is refused, even with a pass", async ({ t, node, page }) => {
  const id = await node.submit({ command: script("gate never") }, "running");
  const site = await listen(t, (_, response) => {
    response.setHeader("Content-Type", "text/html").end("<p>Elsewhere</p>");
  });
  const stop = `${node.url}/v1/jobs/${id}/stop`;
  const pass = { Authorization: `Bearer ${passOf(await node.link())}` };

  await page.goto(site);
  const isAnswered = await page.evaluate(
    ([url, headers]) => fetch(url, { method: "POST", headers }).then(() => true, () => false),
    [stop, pass],
  );
  assert.equal(isAnswered, false);

  // A form needs no preflight, so this request does arrive.
  const answer = page.waitForResponse(stop);
  await page.evaluate((action) => {
    const form = Object.assign(document.createElement("form"), { action, method: "POST" });
    document.body.appendChild(form).submit();
  }, stop);
  assert.equal((await answer).status(), 403);

  const marks = [
    { Origin: site }, { "Sec-Fetch-Site": "cross-site" }, { "Sec-Fetch-Site": "same-site" },
  ];
  for (const mark of marks) {
    const response = await fetch(stop, { method: "POST", headers: { ...pass, ...mark } });
    assert.equal(response.status, 403);
    assert.equal((await response.json()).error.code, "forbidden");
  }
  assert.equal((await node.api(`jobs/${id}`)).status, "running");
  const { headers } = await fetch(node.url);
  assert.match(headers.get("Content-Security-Policy"), /frame-ancestors 'none'/);
});

pageTest("the page works under a proxy's path prefix", async ({ t, node, page }) => {
  await node.submit({ name: "payroll", command: ["false"] }, "failed");
  const proxy = await listen(t, (incoming, response) => {
    const { url, method, headers } = incoming;
    if (!url.startsWith("/ops/")) return response.writeHead(404).end();
    const onward = request(node.url + url.slice("/ops".length), { method, headers }, (answer) => {
      answer.pipe(response.writeHead(answer.statusCode, answer.headers));
    });
    incoming.pipe(onward).on("error", () => response.destroy());
  });
  await page.goto(`${proxy}/ops/#pass=${passOf(await node.link())}`);
  await press(page, "Abandon");
  await press(page.getByRole("dialog"), "Abandon");
  await see(page, "Nothing needs attention");
  assert.equal(page.url(), `${proxy}/ops/#/`);
});

pageTest("markup in names, keys, commands and logs stays text", async (
  { node, page, go, signIn },
) => {
  const markup = (place) => `<img src=x onerror=alert(1)><b>${place}</b>&amp;`;
  const command = ["sh", "-c", 'echo "$TEXT"; exit 1', markup("command")];
  const job = { name: markup("name"), command, env: { TEXT: markup("log") } };
  const id = await node.submit({ ...job, key: markup("key") }, "failed");
  await node.api("schedules/marked", { manual: true, job });
  const seeText = async (scope, ...places) => {
    for (const place of places) await see(scope, markup(place));
    assert.equal(await page.locator("b, [onerror]").count(), 0);
  };

  await signIn();
  await seeText(page, "name");
  await press(page, "Restart");
  await seeText(page.getByRole("dialog"), "name");
  await go(`/jobs/${id}`);
  await seeText(page, "key", "name", "command", "log");
  await go("/schedules");
  await seeText(page, "command");
  await go("/jobs");
  await seeText(page, "name");
  await go(`/jobs?status=${encodeURIComponent(markup("address"))}`);
  await seeText(page, "address");
});
