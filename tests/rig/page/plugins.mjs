// Plugins are installed, granted and taken back in place, by those who may.

import assert from "node:assert/strict";
import { appendFileSync, copyFileSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import {
  api,
  button,
  checkScreen,
  command,
  confirm,
  facts,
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
const [folder, dialog] = [`${facts.home}/plugins`, page.getByRole("dialog")];
const row = (name) =>
  page.locator(".plugins > li").filter({ has: page.getByText(name, { exact: true }) });
const plugin = async (name) => (await api("plugins")).find((it) => it.name === name);

await follow(page, "Plugins");
copyFileSync(facts.probe, `${folder}/newcomer.wasm`);
const newcomer = row("newcomer");
await sees(newcomer, "needs a grant");
await sees(newcomer, "Run any command (Bash)");
await sees(newcomer, "it is kept to the task's folder");
await checkScreen(page, "plugins");

// The file changes while the dialog is open, by an empty custom section. That grant must not hold.
await button(newcomer, "Grant").click();
await sees(dialog, (await plugin("newcomer")).digest);
await checkScreen(page, "grant");
appendFileSync(`${folder}/newcomer.wasm`, Buffer.from([0, 2, 1, 120]));
await button(dialog, "Grant").click();
await sees(dialog, "has changed since it was shown");
const digest = (await dialog.getByRole("alert").innerText()).match(/sha256:\w+/)[0];
assert.doesNotMatch(readFileSync(`${facts.home}/config.toml`, "utf8"), /digest/);
await button(dialog, "Go back").click();
await sees(newcomer, digest);
await button(newcomer, "Grant").click();
await dialog.getByLabel("Run it in the sandbox").uncheck();
await sees(dialog, "it can do all that you can");
await button(dialog, "Grant").click();
await sees(newcomer, /^ready$/);
await sees(newcomer, "Holds only for this digest");
assert(readFileSync(`${facts.home}/config.toml`, "utf8").includes(digest));

await follow(page, "New");
await page.getByLabel("Task", { exact: true }).fill("Write the changelog");
await page.getByLabel("Pattern").selectOption("newcomer");
await page.getByLabel("audience").fill("shoppers");
await page.getByLabel("Model").fill("some-model");
await page.getByLabel("Cost cap").fill("0.5");
await checkScreen(page, "new-task");
await button(page, "Run").click();
await sees(region(page, "Result"), "All done.");
await sees(page, "$0.10 of $0.50");
const adminsRun = page.url().split("/").at(-1);

// A channel whose deliveries are refused is not ready.
await follow(page, "Plugins");
await sees(row("telegram"), "failing");
await sees(row("telegram"), "401");
await go(page, "plugins?q=telegram");
await sees(page, "1 of 16 plugins");
assert.equal(await row("telegram").getByText("Use the secret bot-token").count(), 2);

// A narrow grant is no fault.
await api("plugins/newcomer/grant", {
  digest,
  models: ["small"],
  runners: ["opencode"],
  followUpdates: true,
});
await go(page, "plugins?q=newcomer");
for (const text of ["Choose the model small", "Choose the runner opencode", "Follows updates"])
  await sees(newcomer, text);
await button(newcomer, "Change grant").click();
await dialog.getByLabel("Run any command").uncheck();
await button(dialog, "Grant").click();
await sees(newcomer.locator(".badge.good"), "narrow grant");
await confirm(page, newcomer, "Disable");
await sees(newcomer, /^disabled$/);
await confirm(page, newcomer, "Enable");
await sees(newcomer, "narrow grant");
await confirm(page, newcomer, "Revoke");
await sees(newcomer, "needs a grant");

await go(page, "plugins?q=notes");
const digests = [];
for (const text of ["Take notes.", "Take better notes."]) {
  await button(page, "Install").click();
  await dialog
    .getByLabel("Or a file")
    .setInputFiles({ name: "notes.md", mimeType: "text/markdown", buffer: Buffer.from(text) });
  if (!digests.length) await checkScreen(page, "install");
  await button(dialog, "Install").click();
  await dialog.waitFor({ state: "detached" });
  digests.push((await plugin("notes")).digest);
}
await page.getByText("What has changed in it").click();
await sees(page, "+Take better notes.");
await sees(row("notes"), digests[1]);
await confirm(page, row("notes"), "Roll back");
await sees(row("notes"), digests[0]);

// Among many, the broken one comes first.
for (let number = 0; number < 45; number++)
  copyFileSync(`${folder}/notes.wasm`, `${folder}/many-${number}.wasm`);
writeFileSync(`${folder}/rotten.wasm`, "junk");
await go(page, "plugins");
await sees(page, /^63 plugins/);
// If the list was first drawn before the host had loaded all plugins, the few that needed attention
// are open.
await page.reload();
await sees(page, /^63 plugins/);
assert.match(
  await page.locator(".plugins > li").first().innerText(),
  /rotten[\s\S]*not a WebAssembly file/,
);
assert((await page.evaluate(() => document.body.scrollHeight)) < 4500);

// With their folder gone, plugins are out of use, and the page says why.
await api("plugins/newcomer/grant", { digest, requested: true });
renameSync(folder, `${folder}-away`);
await sees(page, "The plugins of a folder are out of use");
await sees(page, /^15 plugins/);
await assert.rejects(submit("Write the changelog", { pattern: "newcomer" }), /no plugin is named/);
renameSync(`${folder}-away`, folder);
await sees(newcomer, /^ready$/);

// A token sees only the controls that its role can use.
await settled(await submit("hum"));
for (const [role, own] of [
  ["read", []],
  ["submit", ["Continue", "Retry"]],
]) {
  const { token } = JSON.parse(command("token", "create", role, "--role", role, "--json"));
  const tab = await newBrowser(token);
  const buttons = () => tab.getByRole("button").allInnerTexts();
  await sees(tab, "Only an admin's token can answer.");
  assert.deepEqual(await buttons(), []);
  assert.equal(
    await tab.getByRole("link", { name: "New", exact: true }).count(),
    own.length ? 1 : 0,
  );
  await go(tab, "plugins?q=newcomer");
  await sees(tab, "Asks for");
  assert.deepEqual(await buttons(), []);
  await go(tab, `runs/${adminsRun}`);
  await button(tab, "Download the patch").waitFor();
  assert.deepEqual(await buttons(), ["Download the patch"]);
  if (own.length) {
    await follow(tab, "New");
    await tab.getByLabel("Task", { exact: true }).fill("fix the bug in calc.py");
    assert.equal(await tab.getByLabel(/^(Model|Check)$/).count(), 0);
    await button(tab, "Run").click();
    await button(tab, "Download the patch").waitFor();
    assert.deepEqual(await buttons(), [...own, "Comment", "Download the patch"]);
  }
  command("token", "revoke", role);
  await sees(tab, "has been revoked");
  await tab.close();
}
await finish();
