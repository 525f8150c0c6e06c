// These steps review a night's work with no terminal.

import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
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
  settled,
  submit,
} from "./browser.mjs";

const page = await newBrowser();
assert(!page.url().includes("token"));
await sees(page, "Nothing needs you");
const night = [
  ["Fix the flaky login test", { worktree: true }],
  [
    "Fix the wrong totals in the cart",
    { worktree: true, sandbox: true, verify: "python3 -B test_calc.py" },
  ],
  ["Fix the crash in the invoice export", { worktree: true }],
  ["Fix the stale price tables", {}],
  ["Fix the typo in the release notes", { worktree: true }],
];
const ids = [];
for (const [text, options] of night)
  ids.push(await submit(text, { pattern: "hermes-bug-fix", ...options }));
await settled(ids.at(-1));

// Questions come first, then changes with the doubtful one on top, then failures.
await sees(page, "Waiting for you: 1");
await sees(page, "Failed: 1");
await sees(page, "To review: 3");
await region(page, "At work").waitFor({ state: "detached" });
assert.deepEqual(await page.locator("h2:visible").allInnerTexts(), [
  "Waiting for you: 1",
  "To review: 3",
  "Failed: 1",
]);
assert.match(
  await region(page, "To review").locator("li").first().innerText(),
  /flaky login[\s\S]*Nothing was changed/,
);
const { costUsd } = (await api("briefing")).spend;
assert(costUsd > 0.01);
await sees(page.locator(".tiles"), `$${costUsd.toFixed(2)}`);
await checkScreen(page, "review");
await button(page, "Deny").click();
await settled(ids.at(-1));

// A run that changed nothing does not look like a fix.
await follow(page, "flaky login");
const result = region(page, "Result");
await sees(result, "completed with warnings");
await sees(result, "no file changed");
await sees(result, "Not sandboxed");
assert.equal(await button(page, "Land").count(), 0);
await checkScreen(page, "run-unchanged");
await confirm(page, result, "Discard");
await sees(result, "discarded");

await follow(page, "← Review");
await follow(page, "wrong totals");
await sees(result, "check passed");
await sees(result.locator("strong"), "every total was wrong");
await sees(result, /^Sandboxed$/);
await sees(result, new URL(process.env.ANTHROPIC_BASE_URL).host);
await sees(region(page, "Changes").locator(".added"), "return a + b");
await sees(region(page, "Thread").locator(".removed"), "a - b");
await sees(region(page, "Thread").locator(".added"), "assert add(2, 3) == 5");
assert.equal(await page.getByText("every total was wrong").filter({ visible: true }).count(), 1);
await checkScreen(page, "run");

// A follow-up shows all that would land with it, and what its agent says stays text.
await button(page, "Continue").click();
await page.getByLabel("What next?").fill("Note it in the changelog");
await button(page.getByRole("dialog"), "Continue").click();
await sees(result, "<img src=x onerror");
assert.equal(await page.locator("main img, main a[href^=javascript]").count(), 0);
await sees(region(page, "Changes"), "Totals are right again.");
await sees(region(page, "Changes"), "return a + b");
assert.deepEqual(await region(page, "Thread").locator(".row h3").allInnerTexts(), [
  "Task",
  "Follow-up",
]);
await checkScreen(page, "follow-up");
await button(page, "Land").click();
await page.getByLabel("Push the branch").check();
await checkScreen(page, "land");
await button(page.getByRole("dialog"), "Land").click();
await sees(result, "and pushed");

// A large diff is drawn when it is opened, and an undo asks first.
await go(page, `runs/${ids[3]}`);
await region(page, "Changes").getByText("prices.txt").click();
await region(page, "Changes").locator(".added").last().waitFor({ state: "attached" });
assert.equal(await region(page, "Changes").locator(".added").count(), 5000);
const [download] = await Promise.all([
  page.waitForEvent("download"),
  button(page, "Download the patch").click(),
]);
assert.equal(
  readFileSync(await download.path(), "utf8"),
  (await api(`tasks/${ids[3]}/diff`)).patch,
);
await button(page, "Undo").click();
await page.keyboard.press("Enter");
await page.getByRole("dialog").waitFor({ state: "detached" });
assert(existsSync("prices.txt"));
await confirm(page, result, "Undo");
await button(page, "Redo").waitFor();

await follow(page, "← Review");
await follow(page, "invoice export");
await button(page, "Retry").waitFor();
await checkScreen(page, "run-failed");
await confirm(page, result, "Retry");
await sees(region(page, "Thread").locator(".own"), "Retry");
await sees(region(page, "Thread").locator(".own"), "Ended as failed");
await follow(page, "← Review");
await follow(region(page, "To review"), "release notes");
await sees(result, "A call was denied");
await button(page, "Dismiss").click();
await sees(page, "It has left the review");
await follow(page, "← Review");
await sees(page, "Failed: 1");
await confirm(page, page, "Dismiss all", "Dismiss");
await sees(page, "Nothing needs you");
await checkScreen(page, "review-done");
await finish();
