// Finds out who the operator is, and shows the view that the address names.

import { form } from "./actions.js";
import { address } from "./address.js";
import { every, getAsHeartbeat, news } from "./api.js";
import { field, fill, h, newNotice } from "./dom.js";
import { host } from "./host.js";
import { learning } from "./learning.js";
import { newTask } from "./new-task.js";
import { plugins } from "./plugins.js";
import { watchQuestions } from "./questions.js";
import { review } from "./review.js";
import { run } from "./run.js";
import { runs } from "./runs.js";
import { restorePlace } from "./scrolling.js";
import { keepToken, may, setCaller, shareToken, takeToken, token, whoami } from "./session.js";

const VIEWS = new Map(Object.entries({ review, runs, new: newTask, plugins, host, learning }));
const main = /** @type {HTMLElement} */ (document.querySelector("main"));
const nav = /** @type {HTMLElement} */ (document.querySelector("nav"));
let [session, view] = [new AbortController(), new AbortController()];

function show() {
  view.abort();
  view = new AbortController();
  const { section, id } = address();
  const draw = VIEWS.get(section) ?? review;
  restorePlace();
  fill(main, ...(section === "runs" && id ? run(id, view.signal) : draw(view.signal)));
  for (const link of nav.querySelectorAll("a")) {
    link.ariaCurrent = link.hash === `#/${section}` ? "page" : null;
    link.hidden = link.hash === "#/new" && !may("submit");
  }
}

function endSession() {
  session.abort();
  view.abort();
  setCaller(null);
  nav.hidden = true;
}

function startSession() {
  endSession();
  session = new AbortController();
  if (!isWellFormed(token())) return askForToken();
  fill(main, h("p", "faint", "Loading…"));
  const known = new AbortController();
  const { signal } = session;
  every(1000, AbortSignal.any([signal, known.signal]), null, async () => {
    const caller = await getAsHeartbeat("/v1/whoami");
    if (signal.aborted) return;
    known.abort();
    setCaller(caller);
    shareToken();
    nav.hidden = false;
    watchQuestions(signal);
    show();
  });
}

/** Says whether the secret can go into a header. @param {string | null} secret */
const isWellFormed = (secret) => /^[!-~]+$/.test(secret ?? "");

/** The address stays as it is, so a link to a run still leads there. */
function askForToken() {
  endSession();
  const secret = h("input", { type: "password", required: true, autocomplete: "current-password" });
  const [notice, submit] = [newNotice(), h("button", "primary", "Sign in")];
  if (token()) fill(notice, "That token is wrong, or has been revoked.");
  const signIn = async () => {
    keepToken(secret.value.trim().replace(/^.*#token=/, ""));
    startSession();
  };
  const hint =
    "Paste a token, or the link that “hermes-host page” prints. This browser keeps it until you sign out.";
  fill(
    main,
    h("h1", "", "This page has no valid token"),
    h("div", "card", form(submit, notice, signIn, field("Token", secret, hint), notice, submit)),
  );
}

news.addEventListener("refused", () => session.signal.aborted || askForToken());
addEventListener("hashchange", () => {
  if (takeToken()) startSession();
  else if (whoami()) show();
  main.focus({ preventScroll: true });
});
takeToken();
startSession();
