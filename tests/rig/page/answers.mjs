// The agent's questions are answered, and a reviewer's findings are read before a landing.

import assert from "node:assert/strict";
import {
  api,
  button,
  checkScreen,
  finish,
  go,
  newBrowser,
  sees,
  settled,
  submit,
  until,
} from "./browser.mjs";

const page = await newBrowser();
const card = (text) => page.locator(".question", { hasText: text });
const isReady = async (control) => (await control.getAttribute("aria-disabled")) === "false";
const id = await submit("Paint the page", { pattern: "code-change", worktree: true });

const choice = button(card("Which colour?"), "<b>Red</b>");
await until("the choice", () => isReady(choice));
await checkScreen(page, "agent-question");
await choice.click();
await until("the field", () => isReady(button(card("Which size?"), "Answer")));
await card("Which size?").getByLabel("Your answer").fill("large, please");
await page.keyboard.press("Enter");
await until("the end", async () => (await api(`tasks/${id}`)).status === "completed");
await settled(id);

await go(page, `runs/${id}`);
await sees(page, "critic holds the change");
await sees(page, "new:1");
await page.getByText("Prompts", { exact: true }).click();
await sees(page, "you work unattended");
await button(page, "Land").click();
const dialog = page.getByRole("dialog");
await sees(dialog, "critic holds the change");
await button(dialog, "Land").click();
await sees(page, "a review holds it");
assert.equal((await api(`tasks/${id}`)).landed, null);
await dialog.getByLabel("Accept these findings").check();
await button(dialog, "Land").click();
await until("the landing", async () => (await api(`tasks/${id}`)).landed !== null);
await finish();
