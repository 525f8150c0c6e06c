// These steps install one skill from each kind of source.

import { button, facts, finish, go, newBrowser, sees } from "./browser.mjs";

const page = await newBrowser();
const dialog = page.getByRole("dialog");
for (const [kind, source] of Object.entries(facts.sources)) {
  await go(page, `plugins?q=from-${kind}`);
  await button(page, "Install").click();
  await dialog.getByLabel("Source").fill(source);
  await dialog.getByLabel("Name", { exact: true }).fill(`from-${kind}`);
  await dialog.getByText("More").click();
  if (kind === "git") await dialog.getByLabel("Path in the repository").fill("notes");
  await button(dialog, "Install").click();
  await sees(page, `Installed from-${kind}.`);
  const row = page.locator(".plugins > li");
  await sees(row, "needs a grant");
  await sees(row, { git: /#[0-9a-f]{40}:notes$/, https: source, oci: /@sha256:/ }[kind]);
  await sees(row, kind === "oci" ? "acme" : "nobody");
}
await finish();
