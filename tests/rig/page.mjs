// Drives the operator's page for tests/all/page.rs, and leaves screenshots.

import assert from "node:assert/strict";
import { copyFileSync, writeFileSync } from "node:fs";

const facts = JSON.parse(process.argv[2]);
const { chromium } = await import(facts.playwright);
const browser = await chromium.launch({ executablePath: facts.chromium });
const page = await browser.newPage({ viewport: { width: 1100, height: 860 } });
page.setDefaultTimeout(90_000);
const faults = [];
page.on("pageerror", (error) => faults.push(error.message));
page.on(
  "console",
  (line) => /Content Security|Trusted/.test(line.text()) && faults.push(line.text()),
);
const sees = (text) => page.getByText(text).first().waitFor();
const shoot = (name) => page.screenshot({ path: `${facts.screenshots}/${name}.png` });
const open = (name) => page.getByRole("link", { name, exact: true }).click();

await page.goto(facts.url.split("#")[0]);
await sees("no valid token");
await page.goto(facts.url);
await page.getByLabel("Task", { exact: true }).fill("fix the bug in calc.py");
await sees("Goes to hermes-bug-fix");
assert(!page.url().includes("token"));
await shoot("runs");
await page.keyboard.press("Tab");
await page.keyboard.press("Enter");

await sees("Nudged (loop)");
await sees("Waiting for you");
await sees("<script>document.title = 'pwned'</script>");
await sees("Past tasks that it was given");
await sees("of $2.00");
assert.match(await page.title(), /^\(1\)/);
await shoot("run");
await page.setViewportSize({ width: 375, height: 800 });
await page.emulateMedia({ colorScheme: "dark" });
assert(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth));
await shoot("phone");
await page.setViewportSize({ width: 1100, height: 860 });
await page.getByRole("button", { name: "Approve" }).press("Enter");
await sees("Gate: approved by api:page");
await sees("Fixed add(): it subtracted.");
await page.locator(".badge", { hasText: "completed" }).waitFor();

await open("Learning");
await sees("nudges led to recovery");
await shoot("learning");
await page.evaluate((id) => location.assign(`#/runs/${id}`), facts.long);
// The log has no ending, so the last row is the one that memory has.
await page.locator(".timeline li.mark").last().waitFor({ state: "attached" });
assert.equal(await page.locator(".timeline li", { hasText: /step \d+$/ }).count(), 10_000);
await open("Runs");
await page.getByLabel("Search").fill("no such words");
await sees("No task matches");

await open("Plugins");
copyFileSync(facts.probe, `${facts.plugins}/newcomer.wasm`);
await sees("plugin grant newcomer");
console.log("stop the host");
await sees("The host does not answer");
writeFileSync(`${facts.plugins}/junk.wasm`, "junk");
writeFileSync("noticed", "");
await sees("not a WebAssembly file");
await shoot("plugins");
assert.deepEqual(faults, []);
await browser.close();
