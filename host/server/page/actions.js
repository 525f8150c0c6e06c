// This module makes buttons, forms and dialogs that act once, and say how it went.

import { fill, h, newNotice } from "./dom.js";

/** @import {Child} from "./dom.js" */

// The second click of a double click may land on a button that the first has only just brought
// there.
addEventListener(
  "click",
  (event) => {
    const pressed = event.target instanceof Element && event.target.closest("button");
    if (pressed && (event.detail > 1 || pressed.ariaDisabled === "true")) {
      event.preventDefault();
      event.stopPropagation();
    }
  },
  { capture: true },
);

/** @param {string} label @param {() => unknown} onclick */
export const button = (label, onclick, className = "") =>
  h("button", { type: "button", className, onclick }, label);

/**
 * While the action runs, the button keeps the focus but takes no press. A failure goes to `notice`.
 * @param {HTMLButtonElement} control @param {Element} notice @param {() => Promise<unknown>} action
 */
export async function attempt(control, notice, action) {
  if (control.ariaDisabled === "true") return;
  control.ariaDisabled = "true";
  control.classList.add("working");
  fill(notice);
  await action().catch((error) => fill(notice, error.message));
  control.classList.remove("working");
  control.ariaDisabled = null;
}

/**
 * @param {HTMLButtonElement} submit @param {Element} notice @param {() => Promise<unknown>} action
 * @param {Child[]} children
 */
export function form(submit, notice, action, ...children) {
  const element = h("form", "", ...children);
  element.onsubmit = (event) => {
    event.preventDefault();
    attempt(submit, notice, action);
  };
  return element;
}

/**
 * @typedef {object} Proposal
 * @property {string} title
 * @property {Child[]} body
 * @property {string} verb
 * @property {boolean} [isRisky] Enter alone does not confirm a risky action.
 * @property {() => Promise<Child | void>} action It returns what to tell the operator.
 */

/**
 * Asks before it acts, and acts on exactly what it has shown.
 * @param {HTMLElement} outcome
 * @param {Proposal} proposal
 */
export function confirm(outcome, { title, body, verb, isRisky = false, action }) {
  const [notice, submit] = [newNotice(), h("button", isRisky ? "danger" : "primary", verb)];
  const back = button("Go back", () => dialog.close());
  const act = async () => {
    const done = await action().catch((error) => {
      if (!dialog.open) fill(outcome, h("span", "bad", error.message));
      throw error;
    });
    dialog.close();
    fill(outcome, done || null);
    if (done) outcome.focus();
  };
  const dialog = h(
    "dialog",
    { ariaLabel: title, onclose: () => dialog.remove() },
    form(submit, notice, act, h("h2", "", title), ...body, notice, h("div", "row", submit, back)),
  );
  document.querySelector("main")?.append(dialog);
  dialog.showModal();
  if (isRisky) back.focus({ preventScroll: true });
  dialog.scrollTop = 0;
}
