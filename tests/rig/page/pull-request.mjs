// These steps follow an issue's task to its merge.

import { writeFileSync } from "node:fs";
import {
  button,
  checkScreen,
  finish,
  follow,
  go,
  newBrowser,
  region,
  sees,
  until,
} from "./browser.mjs";

const page = await newBrowser();
const result = region(page, "Result");
await sees(page, "git push origin HEAD:main");
await until("the buttons to settle", () => button(page, "Approve").isEnabled());
await button(page, "Approve").click();

await go(page, "runs");
await follow(page, "Address the comments of owner");
await sees(result, "Its pull request is open, and has had 1 of 3 rounds.");
await sees(result, "proposed");
await result.getByRole("link", { name: "Pull request" }).waitFor();
await checkScreen(page, "pull-request");
writeFileSync("../seen", "");
await sees(result.locator(".badge"), "merged");
await go(page, "learning");
await sees(region(page, "By pattern"), /^\$0\.\d\d$/);
await checkScreen(page, "worth-merged");
await finish();
