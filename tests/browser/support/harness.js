// Gives each test a node and a tab of its own.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { launch } from "./browser.js";
import { Node } from "./node.js";
import { PATIENCE_MS } from "./until.js";

let browser;
after(async () => (await browser)?.close());

/** A test also fails if the page throws, breaks its security policy, or asks another host. */
export function pageTest(name, body, { flags, viewport } = {}) {
  test(name, { timeout: 4 * PATIENCE_MS }, async (t) => {
    browser ??= launch();
    const context = await (await browser).newContext({ viewport });
    t.after(() => context.close());
    const node = await Node.start(flags);
    t.after(() => node.remove());
    context.setDefaultTimeout(PATIENCE_MS);
    const page = await context.newPage();
    const faults = [];
    page.on("pageerror", (error) => faults.push(error.message));
    page.on("console", (message) => {
      if (/Content Security Policy|Trusted/.test(message.text())) faults.push(message.text());
    });
    page.on("request", (request) => {
      if (new URL(request.url()).hostname !== "127.0.0.1") faults.push(request.url());
    });
    const go = (route) => page.goto(`${node.url}/#${route}`);
    const signIn = async (route) => {
      await page.goto(await node.link());
      await page.getByRole("heading", { name: "Needs attention" }).waitFor();
      if (route) await go(route);
    };
    await body({ t, node, context, page, go, signIn });
    assert.deepEqual(faults, []);
  });
}

export function region(page, name) {
  return page.getByRole("region", { name, exact: true });
}

export function row(scope, text) {
  return scope.getByRole("row").filter({ hasText: text });
}

export function press(scope, name) {
  return scope.getByRole("button", { name, exact: true }).click();
}

export function see(scope, text) {
  return scope.getByText(text).first().waitFor();
}

/** Waits for the status beside the title of a job or a schedule. */
export function seeStatus(page, status) {
  return page.locator("h1 + .badge").getByText(status, { exact: true }).waitFor();
}
