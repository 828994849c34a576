// Checks the status page. Each line that it prints tells the Go test to take its next step.

import assert from "node:assert/strict";
import { launch } from "./browser.js";

const [address, markupKey, pictures] = process.argv.slice(2);
const browser = await launch();
const page = await browser.newPage({ viewport: { width: 1160, height: 720 }, httpCredentials: { username: "admin", password: "root" } });
const faults = [];
page.on("pageerror", (error) => faults.push(error.message));
page.on("console", (message) => message.type() === "error" && faults.push(message.text()));
page.on("request", (request) => new URL(request.url()).host === address || faults.push(`fetched ${request.url()}`));

const see = (selector, hasText) => page.locator(selector, { hasText }).first().waitFor();
const picture = (name) => pictures && page.screenshot({ path: `${pictures}/${name}.png`, fullPage: true });

await page.goto(`http://${address}/`);
await see("#first-command", /^redis-cli -h 127.0.0.1 -p \d+ .*THROTTLE/);
await see("#no-denied");
await picture("status-empty");
console.log("the empty page is right");
console.log("first request:", await page.textContent("#first-request"));

await page.locator("#welcome").waitFor({ state: "hidden" });
for (const tone of ["allowed", "denied", "shadow"]) {
  await see(`#rate-${tone}`, /^[1-9]/);
  await page.locator(`#chart polyline.${tone}`).waitFor({ state: "attached" });
}
await see("#policies tr", /^apienforceTHROTTLE 20 10\/sWINDOW 100000 month1 override.*\d%.* denied$/);
await see("#policies tr", /^searchshadow.*[1-9][\d.]*% if enforced/);
await see("#policies tr", /^exportsoff.*not checked/);
await see("#denied tr", /^user:42apiTHROTTLE 20 10\/1sdenied/);
await see("#denied tr", /^partner:crawlersearchSLIDE 60 10swould be denied/);
await see("#memory", /iB ?of 64 MiB$/);
await see("#snapshot", /^\d+ m?s$/);
await see("#denied code", markupKey);
assert.equal(await page.locator("img").count(), 0);
assert.equal(await page.title(), "limitd");
console.log("the live page is right");

if (pictures) await page.waitForFunction(() => document.querySelector("#chart polyline").points.length >= 29, null, { timeout: 60_000 });
const backgrounds = new Set();
for (const colorScheme of ["dark", "light"]) {
  await page.emulateMedia({ colorScheme });
  backgrounds.add(await page.evaluate(() => getComputedStyle(document.body).backgroundColor));
  await picture(`status-${colorScheme}`);
}
assert.equal(backgrounds.size, 2);
await page.setViewportSize({ width: 390, height: 720 });
assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 390);
await picture("status-narrow");
console.log("the pictures are taken");

await see(".notice", "The whole server is in shadow mode");
await see("#policies tr", /^apishadow/);
assert.deepEqual(faults, []);
console.log("the notice is right");

await see("#state", "offline");
await picture("status-offline");
await browser.close();
