// These steps check stages, attempts, the host's own view, and a host that stops answering.

import assert from "node:assert/strict";
import { existsSync, writeFileSync } from "node:fs";
import {
  checkScreen,
  facts,
  finish,
  follow,
  go,
  newBrowser,
  region,
  sees,
  submit,
  until,
} from "./browser.mjs";

const page = await newBrowser();
const thread = region(page, "Thread");
await go(page, `runs/${await submit("Plan it, then build it", { pattern: "stager" })}`);
await sees(thread, "Ended as completed");
await sees(thread.locator(".timeline"), "Stage 2, build");
await sees(thread.locator("summary"), /Stage 2, build completed 1 file changed/);
await checkScreen(page, "stages");

const text = `Fix the bug in calc.py. ${"It matters a lot. ".repeat(50)}That is all.`;
await go(
  page,
  `runs/${await submit(text, { verify: "test -e right", attempts: 2, maxInterventions: 0 })}`,
);
await sees(region(page, "Result"), "check passed");
await thread.getByText("What attempt 1 changed").click();
await sees(thread.locator(".files"), "wrong");
await thread.getByText("(the whole text)").click();
await sees(thread, "That is all.");
await checkScreen(page, "attempts");

await follow(page, "Host");
await sees(page, "0 3 1 1 *");
await sees(page, "This host works alone.");
await checkScreen(page, "host");

// The notice of a paused or dead host is in view wherever the page is scrolled to.
await go(page, `runs/${await submit("fix the bug in calc.py")}`);
await until("the agent", () => existsSync("started"));
await sees(thread, "Started claude");
await page.setViewportSize({ width: 375, height: 300 });
await thread.scrollIntoViewIfNeeded();
const notice = page.getByText("The host does not answer");
process.kill(facts.hostProcess, "SIGSTOP");
await notice.waitFor();
process.kill(facts.hostProcess, "SIGCONT");
await notice.waitFor({ state: "hidden" });
writeFileSync("../kill", "");
await notice.waitFor();
const { y, height } = await notice.boundingBox();
assert(y >= 0 && y + height <= 301 && (await page.evaluate(() => scrollY)) > 0);
await checkScreen(page, "no-host");
writeFileSync("../noticed", "");
await sees(thread, "Ended as failed");
await sees(region(page, "Result"), "The host was killed");
await notice.waitFor({ state: "hidden" });
await finish();
