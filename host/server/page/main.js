// Shows the view that the address names.

import { takeToken } from "./api.js";
import { fill } from "./dom.js";
import { learning } from "./learning.js";
import { plugins } from "./plugins.js";
import { watchQuestions } from "./questions.js";
import { run } from "./run.js";
import { runs } from "./runs.js";

const main = /** @type {HTMLElement} */ (document.querySelector("main"));
let leaving = new AbortController();

function show() {
  takeToken();
  leaving.abort();
  leaving = new AbortController();
  const [, section = "runs", id] = location.hash.split("/");
  const view = section === "plugins" ? plugins : section === "learning" ? learning : runs;
  fill(main, ...(id ? run(decodeURIComponent(id), leaving.signal) : view(leaving.signal)));
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = String(link.getAttribute("href") === `#/${section}`);
  }
}

addEventListener("hashchange", () => {
  show();
  main.focus({ preventScroll: true });
});
show();
watchQuestions(/** @type {HTMLElement} */ (document.getElementById("questions")));
