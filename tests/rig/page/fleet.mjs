// These steps check a fleet of two hosts, of which one has left.

import assert from "node:assert/strict";
import { api, button, checkScreen, confirm, finish, go, newBrowser, sees } from "./browser.mjs";

const isDraining = async () => (await api("fleet")).hosts.find((it) => it.isAlive).isDraining;

const page = await newBrowser();
await go(page, "host");
await sees(page, "Fleet: 1 of 2 alive");
await sees(page, "gpu");
await confirm(page, page, "Drain");
await button(page, "Resume").waitFor();
assert(await isDraining());
await checkScreen(page, "fleet");
await confirm(page, page, "Resume");
await button(page, "Drain").waitFor();
assert(!(await isDraining()));
await finish();
