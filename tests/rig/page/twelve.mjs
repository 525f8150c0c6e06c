// These steps clear a morning of twelve runs.

import assert from "node:assert/strict";
import {
  api,
  button,
  checkScreen,
  confirm,
  finish,
  follow,
  go,
  newBrowser,
  region,
  sees,
  until,
} from "./browser.mjs";

const page = await newBrowser();
const [waiting, result, dialog] = [
  region(page, "To review"),
  region(page, "Result"),
  page.getByRole("dialog"),
];
const row = (word) => waiting.locator("ul.list > li").filter({ hasText: word });
const open = async (word) => {
  await go(page, "review");
  await follow(page, word);
  await sees(page.locator("h1"), word);
};

await sees(page, "To review: 10");
const words = (await waiting.locator("a.lead").allInnerTexts()).map((text) => text.split(" ")[1]);
assert.equal(
  words.join(" "),
  "FAILING WEAKENED REFUSED STALE UNPROVEN RIVAL DELTA GAMMA BETA ALPHA",
);
await sees(row("STALE"), "It conflicts with main.");
await sees(row("RIVAL"), /It conflicts with run \w+/);
await sees(row("REFUSED"), "not pushed");
await checkScreen(page, "twelve");
await until("the buttons to settle", () => button(page, "Red").isEnabled());
await button(page, "Red").click();

// Each verdict is plain, and each remark stands beside its file or its line.
await open("WEAKENED");
await sees(result.locator(".verdict"), "It has weakened the tests");
await sees(
  page.locator("details", { hasText: "test_sound.sh" }).locator(".remark"),
  "Tests were weakened",
);
await checkScreen(page, "weakened");
await confirm(page, result, "Discard");
await sees(result, "discarded");
// The next one is the one after this, and not the first.
await follow(page, "Next to review");
await sees(page.locator("h1"), "REFUSED");
await confirm(page, result, "Push", "Publish");
await sees(result, "The branch has been pushed.");
await open("UNPROVEN");
await sees(result.locator(".verdict"), "no test proves the change");
await sees(page.locator(".added + .remark"), "critic");
await checkScreen(page, "unproven");

// A comment on a line becomes a follow-up.
await open("GAMMA");
await sees(result.locator(".verdict"), "Proven: the task's tests fail");
await region(page, "Changes")
  .locator(".added")
  .first()
  .click({ position: { x: 12, y: 8 } });
await dialog.getByLabel("Comment", { exact: true }).fill("Add more here.");
await checkScreen(page, "comment");
await button(dialog, "Send to the agent").click();
await sees(result, "Then asked: On c:1: Add more here.");
await sees(page.locator("h1"), "GAMMA");
await button(result, "Land").click();
await dialog.getByLabel("Push the branch").check();
await button(dialog, "Land").click();
await sees(result, "The branch has been pushed.");

// Of two that conflict, neither is ticked.
await go(page, "review");
await button(page, "Land the 4 proven").click();
assert.equal(await dialog.getByRole("checkbox", { checked: true }).count(), 2);
await dialog.getByLabel(/DELTA/).check();
await dialog.getByLabel("Push the branches").check();
await checkScreen(page, "land-several");
await button(dialog, "Land").click();
await sees(page, "Landed 3 of 3 changes.");

await until("the answered task", async () => !(await api("briefing")).running.length);
for (const word of ["FAILING", "STALE", "UNPROVEN", "RIVAL", "HOPELESS", "ASKING"]) {
  await open(word);
  await confirm(page, result, "Discard");
}
await go(page, "review");
await sees(page, "Nothing needs you");
await go(page, "learning");
await sees(region(page, "By pattern"), "code-change");
await sees(region(page, "By model"), "Cost of a merged change");
await checkScreen(page, "worth");
await finish();
