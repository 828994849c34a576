// Checks that a page from elsewhere can neither spend quota nor read the status of a limitd without a password.

import assert from "node:assert/strict";
import { launch } from "./browser.js";

const [address, otherSite] = process.argv.slice(2);
const limitd = `http://${address}`;
const body = '{"key":"k","limit":"SLIDE 5 1h"}';
const browser = await launch();
const page = await browser.newPage();

await page.goto(otherSite);
const attempt = (url, options) => page.evaluate(([url, options]) => fetch(url, options).then((r) => r.status, () => "blocked"), [url, options]);
await attempt(`${limitd}/v1/check`, { method: "POST", body, mode: "no-cors" });
await attempt(`${limitd}/v1/check`, { method: "POST", body, mode: "no-cors", referrerPolicy: "no-referrer" });
assert.equal(await attempt(`${limitd}/v1/check`, { method: "POST", body }), "blocked");
assert.equal(await attempt(`${limitd}/status.json`), "blocked");
assert.equal(await attempt(`${limitd}/status.json`, { mode: "no-cors" }), "blocked");
await page.setContent(`<iframe src="${limitd}/"></iframe>`);
assert.equal(await page.frames()[1].locator("#chart").count(), 0);

// Under a rebound name, the page and limitd have one origin.
await page.goto(`${limitd.replace("127.0.0.1", "rebound.test")}/healthz`);
assert.equal(await attempt("/v1/check", { method: "POST", body }), 403);
assert.equal(await attempt("/status.json"), 403);

await page.goto(limitd);
await page.locator("#state", { hasText: "live" }).waitFor();
await browser.close();
