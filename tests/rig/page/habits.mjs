// These steps do what people do by habit: go back, open tabs, use a phone, and upload the wrong file.

import assert from "node:assert/strict";
import { readFileSync, truncateSync, writeFileSync } from "node:fs";
import {
  api,
  button,
  checkScreen,
  confirm,
  facts,
  finish,
  follow,
  go,
  newBrowser,
  newTab,
  region,
  sees,
  settled,
  submit,
  until,
} from "./browser.mjs";

const page = await newBrowser();
const [result, dialog] = [region(page, "Result"), page.getByRole("dialog")];

// A follow-up that changes nothing leaves the first task's name, its diff and Undo.
const first = await submit("Add a long file", { pattern: "code-change", worktree: true });
await settled(first);
const { taskId } = await api(`tasks/${first}/continue`, { text: "Is that all?" });
await settled(taskId);
await page.getByLabel("Period").focus();
await page.keyboard.press("ArrowDown");
await follow(page, "Add a long file");
await sees(result, "Then asked: Is that all?");
await button(result, "Undo").waitFor();
assert.equal(await result.getByText("no file changed").count(), 0);
await sees(result, "$0.12 of");

// Back and a reload keep the place and the period.
await sees(region(page, "Changes"), "400");
const isAt = (place) =>
  until(`the place ${place}`, async () => (await page.evaluate(() => scrollY)) === place);
await page.mouse.wheel(0, 900);
await isAt(900);
await until("the place to be kept", () =>
  page.evaluate(() => Object.values(sessionStorage).includes("900")),
);
await page.reload();
await isAt(900);
await page.evaluate(() => location.assign("#/review"));
await sees(page, "To review");
assert.equal(await page.getByLabel("Period").inputValue(), "72");
await page.goBack();
await isAt(900);

// On a small phone, words and the navigation stay whole.
await page.setViewportSize({ width: 320, height: 500 });
assert(
  await page.evaluate(() => document.querySelector("nav").getBoundingClientRect().right <= 320),
);
assert((await result.getByText("thousands").first().boundingBox()).width > 60);
await button(result, "Discard").click();
assert.equal(await dialog.evaluate((it) => it.scrollTop), 0);
await button(dialog, "Go back").click();
await page.setViewportSize({ width: 1100, height: 860 });

await go(page, "host");
await sees(page, /Asia\/Tokyo · next: Jan 1, \d+, 3:00/);

// Nothing is replaced unasked, and all that is added can be read and removed.
const row = (name) =>
  page
    .locator(".plugins > li")
    .filter({ has: page.getByText(name, { exact: true }) })
    .last();
async function upload(name, text, as = "") {
  await button(page, "Install").click();
  await dialog
    .getByLabel("Or a file")
    .setInputFiles({ name, mimeType: "text/markdown", buffer: Buffer.from(text) });
  await dialog.getByLabel("Name", { exact: true }).fill(as);
  await button(dialog, "Install").click();
}
await go(page, "plugins?q=code-review");
for (const [name, text, why] of [
  ["code-review.md", "Look.", "would replace the bundled"],
  ["SKILL.md", "Look.", "gives no name"],
  ["empty.md", "", /^cannot install empty: it has no instructions/],
]) {
  await upload(name, text);
  await sees(dialog, why);
  await button(dialog, "Go back").click();
}
await upload("SKILL.md", "---\nversion: 1.5\n---\nLook.", "code-review");
await sees(page, "this is its text alone");
await upload("SKILL.md", "---\nversion: 2.5\n---\nLook twice.", "code-review");
await sees(row("code-review"), "pattern 2.5");
assert.equal(await page.getByText("+Look twice.").count(), 0);
truncateSync(`${facts.home}/plugins/code-review.wasm`, 100);
await sees(row("code-review"), "old version");
await button(row("code-review"), "Roll back").click();
await sees(dialog, /1\.5 · sha256/);
await button(dialog, "Roll back").click();
await sees(row("code-review"), "pattern 1.5");
await confirm(page, row("code-review"), "Remove");
await sees(page, "Removed code-review.");
await sees(row("code-review"), "bundled");
await confirm(page, row("code-review"), "Revoke");
await sees(row("code-review").locator(".badge"), "needs a grant");

await api("plugins", { source: "kit" });
await go(page, "plugins?show=added");
await sees(page, "collection · 2 skills");
assert.equal(await page.locator("main > .plugins > li").count(), 1);
await page.getByText("collection · 2 skills").click();
await row("one")
  .getByText("Its text, scripts and MCP tools")
  .evaluate((it) => {
    it.parentElement.parentElement.closest("details").open = true;
    it.click();
  });
for (const text of ["Run go.sh.", /^go\.sh$/]) await sees(row("one"), text);
await checkScreen(page, "collection");
await confirm(page, page, "Grant all", "Grant");
await sees(row("two").locator(".badge"), "ready");
await confirm(page, page, "Remove");
await sees(page, /^0 of 15 plugins/);

const config = `${facts.home}/config.toml`;
const sound = readFileSync(config);
writeFileSync(config, "broken");
await page.reload();
await sees(page, "No task starts");
await page.getByText("Loading…").waitFor({ state: "detached" });
writeFileSync(config, sound);

// A stale link signs no other tab out, and a tab that was away has heard of a sign-out.
const stale = await page.context().newPage();
await stale.goto(`${facts.url}/#token=stale`);
await sees(stale, "That token is wrong");
const other = await newTab(page, "host");
await page.goto(`${facts.url}/healthz`);
await button(other, "Sign out of this browser").click();
await sees(other, "This page has no valid token");
await page.goBack();
await sees(page, "This page has no valid token");
await finish();
