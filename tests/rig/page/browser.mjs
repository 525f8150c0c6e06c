// All the steps for tests/all/page share this module's Chromium, API calls and screen checks.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { setTimeout as pause } from "node:timers/promises";

export const facts = JSON.parse(process.argv[2]);
const { chromium } = await import(`${facts.tools}/playwright-core/index.mjs`);
const axe = readFileSync(`${facts.tools}/axe-core/axe.min.js`, "utf8");
const browser = await chromium.launch({ executablePath: facts.chromium });
const DESK = { width: 1100, height: 860 };
const PHONE = { width: 375, height: 800 };
/** This limit only turns a hang into a failure. */
const LIMIT_MS = 120_000;
const faults = [];

process.once("uncaughtException", async (error) => {
  const page = browser.contexts().at(-1)?.pages().at(-1);
  const text = await page?.locator("body").innerText({ timeout: 5000 }).catch(String);
  console.error(`${error.stack}\n${faults.join("\n")}\nThe page says:\n${text?.slice(0, 4000)}`);
  process.exit(1);
});

/** Opens a separate browser, whose tabs share their storage and their connections. */
export async function newBrowser(token = facts.token) {
  const context = await browser.newContext({ viewport: DESK, locale: "en-US" });
  context.setDefaultTimeout(LIMIT_MS);
  context.on("weberror", (error) => faults.push(error.error().stack));
  context.on(
    "console",
    (line) => /Content Security|Trusted/.test(line.text()) && faults.push(line.text()),
  );
  const page = await context.newPage();
  await page.goto(`${facts.url}/${token ? `#token=${token}` : ""}`);
  if (token) await page.getByRole("heading", { name: "Review", exact: true }).waitFor();
  return page;
}

export async function newTab(page, route) {
  const tab = await page.context().newPage();
  await tab.goto(`${facts.url}/#/${route}`);
  return tab;
}

export const go = (page, route) => page.goto(`${facts.url}/#/${route}`);
export const sees = (place, text) =>
  place.getByText(text).filter({ visible: true }).first().waitFor();
export const button = (place, name) => place.getByRole("button", { name, exact: true });
export const follow = (place, name) => place.getByRole("link", { name }).first().click();
export const region = (page, name) => page.getByRole("region", { name, exact: true });
export const command = (...words) =>
  execFileSync(facts.binary, words, { encoding: "utf8", stdio: "pipe" });

/** Presses a button, and then the one in its dialog. */
export async function confirm(page, place, name, verb = name) {
  await button(place, name).click();
  await button(page.getByRole("dialog"), verb).click();
  await page.getByRole("dialog").waitFor({ state: "detached" });
}

export async function api(path, body) {
  const options = body ? { method: "POST", body: JSON.stringify(body) } : {};
  const headers = { authorization: `Bearer ${facts.token}`, connection: "close" };
  const response = await fetch(`${facts.url}/v1/${path}`, { ...options, headers });
  const reply = await response.json();
  assert(response.ok, reply.error);
  return reply;
}

export async function until(what, condition) {
  for (const deadline = Date.now() + LIMIT_MS; !(await condition()); await pause(100)) {
    assert(Date.now() < deadline, `gave up waiting for ${what}`);
  }
}

export const submit = async (text, more) => (await api("tasks", { text, ...more })).taskId;

/** Waits until the task has ended, or has a question. */
export async function settled(id) {
  let task;
  await until(`task ${id}`, async () => {
    task = await api(`tasks/${id}`);
    return task.question || !["queued", "running"].includes(task.status);
  });
  return task;
}

/** The host gets the next request to this path, but its reply never arrives. */
export function loseReply(page, path) {
  const lose = async (route) => {
    await route.fetch();
    await route.abort();
  };
  return page.route(`**/v1/${path}`, lose, { times: 1 });
}

/**
 * Holds a screen to axe-core, in the light on a desk and in the dark on a phone, and leaves
 * screenshots.
 */
export async function checkScreen(page, name) {
  if (!(await page.evaluate(() => "axe" in window))) await page.evaluate(axe);
  for (const [suffix, size, colorScheme] of [
    ["-phone", PHONE, "dark"],
    ["", DESK, "light"],
  ]) {
    await page.setViewportSize(size);
    await page.emulateMedia({ colorScheme });
    const { violations } = await page.evaluate(() =>
      window.axe.run({ preload: false, resultTypes: ["violations"] }),
    );
    const serious = violations.filter(({ impact }) => ["serious", "critical"].includes(impact));
    assert.deepEqual(
      serious.map(
        ({ id, nodes }) => `${name}${suffix}: ${id}: ${nodes[0].html}: ${nodes[0].failureSummary}`,
      ),
      [],
    );
    const fullPage = await page.evaluate(
      () => !document.querySelector("dialog") && document.body.scrollHeight < 3000,
    );
    await page.screenshot({
      path: `${facts.screenshots}/${name}${suffix}.png`,
      fullPage,
      caret: "initial",
    });
    assert(
      await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth),
      `${name}${suffix} is too wide`,
    );
  }
  assert.doesNotMatch(
    await page.locator("body").innerText(),
    / --(dir|home|pattern|param|sandbox|attempt|tools)|hermes-host (plugin|approve|run|--)|undefined|NaN/,
  );
}

export async function finish() {
  assert.deepEqual(faults, []);
  await browser.close();
}
