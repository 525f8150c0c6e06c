// Answers, nudges and submissions each go where they were meant to, and once.

import assert from "node:assert/strict";
import {
  api,
  button,
  checkScreen,
  confirm,
  finish,
  follow,
  go,
  loseReply,
  newBrowser,
  newTab,
  region,
  sees,
  settled,
  submit,
  until,
} from "./browser.mjs";

const page = await newBrowser();
const card = (tab, text) => tab.locator(".question", { hasText: text });
const isAsking = async (id) => (await api(`tasks/${id}`)).question !== null;
const top = (locator) => locator.evaluate((it) => it.getBoundingClientRect().top + scrollY);
const asked = {};
for (const text of [
  "Fix the first push",
  "Fix the second push",
  "hum one",
  "hum two",
  "hum three",
  "hum four",
]) {
  asked[text] = await submit(
    text,
    text.includes("push") ? { pattern: "hermes-bug-fix", worktree: true } : {},
  );
  await settled(asked[text]);
  await card(page, text).waitFor();
}
const [first, second] = [card(page, "first push"), card(page, "second push")];
await sees(first, `in ${process.cwd()}`);
await sees(page, "Waiting for you: 6");
assert.match(await page.title(), /^\(6\)/);
await checkScreen(page, "questions");

// A run that waits says so, and can be found by that status.
await follow(page, "Runs");
await page.getByLabel("Status").selectOption("waiting");
await page.locator(".list li").nth(5).waitFor();
assert.deepEqual(
  await page.locator(".list .badge").allInnerTexts(),
  Array(6).fill("waiting for you"),
);

// With a tab on each of six unfinished runs, an answer still goes out.
const tabs = [];
for (const id of Object.values(asked)) {
  tabs.push(await newTab(page, `runs/${id}`));
  await sees(region(tabs.at(-1), "Result"), "waiting for you");
  await sees(region(tabs.at(-1), "Thread"), "Queued");
}
await checkScreen(tabs[2], "run-waiting");
await button(tabs[5], "Deny").click();
await sees(tabs[5], "You denied this.");
for (const tab of tabs) await tab.close();

// Neither a double click nor a later click on the same spot reaches the next question.
await follow(page, "Review");
await button(second, "Approve").click({ trial: true });
const place = await top(second);
await button(first, "Approve").click({ trial: true });
const spot = await button(first, "Approve").boundingBox();
await page.mouse.dblclick(spot.x + 9, spot.y + 9);
await sees(first, "You approved this.");
assert.equal(
  await page.evaluate(() => document.activeElement.closest(".question.closed") !== null),
  true,
);
await sees(page, "Waiting for you: 4");
await page.mouse.click(spot.x + 9, spot.y + 9);
assert.equal(await top(second), place);
assert(await isAsking(asked["Fix the second push"]));

// An answer from elsewhere moves nothing. What does move takes no press at first.
const lower = await top(card(page, "hum two"));
await api(`tasks/${asked["hum one"]}/deny`, {});
await sees(card(page, "hum one"), "Closed, but not by you.");
assert.equal(await top(card(page, "hum two")), lower);
const isDeaf = await button(second, "Approve").evaluate(async (approve) => {
  document.querySelector("h1").style.paddingTop = "90px";
  await new Promise((resolve) => new ResizeObserver(resolve).observe(document.body));
  approve.click();
  return approve.ariaDisabled === "true" && !approve.classList.contains("working");
});
assert(isDeaf);

await second.getByLabel("Reason").fill("not on a Friday");
await button(second, "Deny").click({ trial: true });
await second.getByLabel("Reason").press("Enter");
await sees(second, "You denied this. “not on a Friday”");

// A Deny that loses to an Approve says so.
const overtake = async (route) => {
  await api(`tasks/${asked["hum two"]}/approve`, {});
  await route.continue();
};
await page.route("**/deny", overtake, { times: 1 });
await button(card(page, "hum two"), "Deny").click();
await sees(card(page, "hum two"), "Your Deny did not count.");
await loseReply(page, "tasks/*/deny");
await button(card(page, "hum three"), "Deny").click();
await sees(card(page, "hum three"), "may or may not have counted");
await checkScreen(page, "questions-closed");
await follow(second, "See the run");
await sees(page, "Reason given: “not on a Friday”");

// A task that is sent again after a lost reply, and even after a reload, runs once.
await go(page, "new");
await page.getByLabel("Task", { exact: true }).fill("Fix the bug in the slow build");
await sees(page, "Goes to hermes-bug-fix");
await page.getByLabel("Folder", { exact: true }).fill("nowhere");
await button(page, "Run").click();
await sees(page, "Give a folder that exists");
await page.getByLabel("Folder", { exact: true }).fill("");
await loseReply(page, "tasks");
await button(page, "Run").click();
await sees(page, "it will not be done twice");
await page.reload();
await button(page, "Run").click();
await sees(page, "Started claude");
const { tasks } = await api("tasks?q=slow");
assert.equal(tasks.length, 1);
const slow = tasks[0].taskId;

// A nudge is delivered once, even after a double click or a lost reply.
const nudges = async () =>
  (await api(`tasks/${slow}`)).interventions.map(({ message }) => message.match(/nudge \d/)[0]);
for (const number of [1, 2, 3]) {
  await page.getByLabel("Message").fill(`nudge ${number}`);
  if (number === 2) {
    await loseReply(page, "tasks/*/nudge");
    await button(page, "Nudge").click();
    await sees(page, "it will not be done twice");
  }
  await button(page, "Nudge").dblclick();
  await until(
    "the nudge",
    async () =>
      (await nudges()).includes(`nudge ${number}`) &&
      !(await page.getByLabel("Message").inputValue()),
  );
}
assert.deepEqual(await nudges(), ["nudge 1", "nudge 2", "nudge 3"]);
await checkScreen(page, "run-running");

// A queued run says what it waits for, and offers no nudge.
await go(page, `runs/${await submit("Fix the next bug")}`);
await sees(page, `It waits for run ${slow.slice(0, 8)}, which works in the same folder.`);
assert.equal(await button(page, "Nudge").count(), 0);
await confirm(page, page, "Cancel run");
await sees(page, "Ended as aborted");
await api(`tasks/${slow}/cancel`, {});
await settled(slow);
await finish();
