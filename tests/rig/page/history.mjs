// These steps sign in, find past runs, and check the figures about them.

import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import {
  button,
  checkScreen,
  command,
  facts,
  finish,
  follow,
  go,
  newBrowser,
  sees,
} from "./browser.mjs";

const lines = [];
function past(
  number,
  pattern,
  kind,
  payload,
  occurredAt = `2025-0${1 + (number % 8)}-10T23:30:00Z`,
) {
  const taskId = `${pattern}-${lines.length}`;
  const ending = {
    pattern,
    taskText: `Task ${number} about authentication`,
    durationMs: 1000,
    costUsd: 0.5,
    ...payload,
  };
  lines.push(JSON.stringify({ taskId, kind, payload: ending, occurredAt }));
}
for (let number = 0; number < 8; number++) {
  past(number, "eighths", number < 5 ? "completed" : "failed", number < 2 ? { costUsd: null } : {});
}
past(8, "eighths", "failed", { durationMs: 0, costUsd: 0, summary: "Refused by the gate." });
for (let number = 0; number < 199; number++) past(number, "nearly", "completed", { costUsd: 2500 });
past(199, "nearly", "failed", { costUsd: 3124.02 }, "");
writeFileSync("past.jsonl", `${lines.join("\n")}\n`);
command("memory", "import", "past.jsonl");

const page = await newBrowser(null);
await go(page, "learning");
await sees(page, "no valid token");
await page.getByLabel("Token").fill("wrong");
await button(page, "Sign in").click();
await sees(page, "That token is wrong");
await checkScreen(page, "sign-in");
await page.getByLabel("Token").fill(facts.token);
await button(page, "Sign in").click();

// An unknown cost is not $0, a task that never started is no failure, and both places round alike.
await sees(page, "63% of 8 runs succeeded · in all: $3.00 + 2 unknown · $0.50 a run");
await sees(page, "Not counted: 1 task that never started.");
await sees(page, "99% of 200 runs succeeded · in all: $500,624.02");
await sees(page, "Not drawn: 1 run with no known time.");
const stats = command("memory", "stats");
assert.match(stats, /eighths +8 \+ 1 not started +63% +\$3\.00 \+ 2 unknown/);
assert.match(stats, /nearly +200 +99%/);
await page.getByText("The figures of eighths by day").click();
await sees(page.getByRole("row", { name: "2025-01-10" }), "cost unknown");
assert.doesNotMatch(await page.locator("main").innerText(), /1970/);
await checkScreen(page, "learning");

// Back and a reload keep the search, the filters, the page and a half-written task.
await follow(page, "New");
await page.getByLabel("Task", { exact: true }).fill("half a thou");
await follow(page, "Runs");
await page.getByLabel("Search").fill("no such words");
await sees(page, "No task matches");
await page.getByLabel("Search").fill("authenticat");
await page.getByLabel("Pattern").selectOption("nearly");
await page.getByLabel("Status").selectOption("completed");
await page.locator('a[href*="status=completed"]', { hasText: "Older" }).click();
await follow(page, "Task 173 about");
await sees(page, "Ended as completed");
await page.goBack();
await page.reload();
await sees(page, "Task 173 about");
assert.deepEqual(
  await page.locator("input, select").evaluateAll((all) => all.map((it) => it.value)),
  ["authenticat", "completed", "nearly"],
);
await checkScreen(page, "runs");
await follow(page, "Newer");
await sees(page, "Task 198 about");
await page.getByRole("link", { name: "New", exact: true }).click();
assert.equal(await page.getByLabel("Task", { exact: true }).inputValue(), "half a thou");

// The form offers a worktree as the host's settings do.
for (const worktree of [false, true]) {
  writeFileSync(`${facts.home}/config.toml`, `serve.worktree = ${worktree}`);
  await page.reload();
  await sees(page, "Inside /");
  assert.equal(await page.getByLabel("In a worktree").isChecked(), worktree);
}

await go(page, "runs/nothing%");
await sees(page, "No such run");
await checkScreen(page, "no-run");
await go(page, `runs/${facts.long}`);
await page.getByText("step 10000").waitFor({ state: "attached" });
assert.equal(await page.locator(".timeline li").count(), 10_000);

await follow(page, "Host");
await button(page, "Sign out of this browser").click();
await sees(page, "no valid token");
assert.deepEqual(await page.evaluate(() => Object.keys({ ...localStorage, ...sessionStorage })), [
  "sign-outs",
]);
await finish();
