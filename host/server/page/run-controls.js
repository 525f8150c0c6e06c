// This module draws the controls for the actions that the host says are open to this token.

import { attempt, button, confirm, form } from "./actions.js";
import { post, postOnce } from "./api.js";
import { fill, h, newNotice, newOutcome, redrawing } from "./dom.js";
import { draft } from "./drafts.js";
import { cancel, discard, followUp, land, lineComment, retry, undo } from "./run-actions.js";
import { hasChanged } from "./status.js";

/** @import {Proposal} from "./actions.js" */
/** @import {DiffLine, Report, Task, TaskAction} from "../page-types/api.js" */

/** @param {string} id */
export function runControls(id) {
  const [buttons, notice, outcome] = [h("div", "row controls"), newNotice(), newOutcome()];
  const nudging = nudgeForm(id, notice, outcome);
  /** @type {{task: Task, earlier: Task[], report: Report}} */
  let latest;

  /** @param {string} label @param {() => Proposal} propose */
  const asking = (label, propose, className = "") =>
    button(label, () => confirm(outcome, propose()), className);
  /** @param {string} label @param {boolean} dismissed */
  function dismissing(label, dismissed) {
    const dismiss = async () => {
      await post("/v1/tasks/{id}/dismiss", { path: { id }, body: { dismissed } });
      fill(
        outcome,
        dismissed
          ? "It has left the review. Nothing else has changed."
          : "It is back in the review.",
      );
      outcome.focus();
    };
    const element = button(label, () => attempt(element, notice, dismiss));
    return element;
  }
  const landing = () => land(latest.task, latest.earlier);
  const thread = () => latest.report.thread.map((it) => it.task);
  /** @type {Record<TaskAction, () => HTMLElement | null>} */
  const controls = {
    // A nudge has a form of its own.
    nudge: () => null,
    cancel: () => asking("Cancel run", () => cancel(latest.task)),
    land: () => asking("Land", landing, latest.task.status === "completed" ? "primary" : ""),
    push: () => asking("Push", landing),
    "open-pull-request": () => asking("Open a pull request", landing),
    continue: () => asking("Continue", () => followUp(latest.task)),
    retry: () => asking("Retry", () => retry(latest.task)),
    undo: () => asking("Undo", () => undo(latest.task, true)),
    "undo-earlier": () =>
      asking("Undo", () => undo(latest.earlier.findLast(hasChanged) ?? latest.task, true)),
    redo: () => asking("Redo", () => undo(latest.task, false)),
    discard: () => asking("Discard", () => discard(latest.task, thread())),
    dismiss: () => dismissing("Dismiss", true),
    undismiss: () => dismissing("Put back in review", false),
  };
  const drawButtons = redrawing(buttons, (/** @type {TaskAction[]} */ actions) =>
    actions.map((action) => controls[action]()),
  );
  return {
    element: h("div", "", nudging, buttons, notice, outcome),
    /** @param {string} path @param {DiffLine} [line] */
    commentOn: (path, line) => confirm(outcome, lineComment(latest.task, path, line)),
    /** @param {typeof latest} data */
    draw(data) {
      latest = data;
      nudging.hidden = !data.report.actions.includes("nudge");
      drawButtons(data.report.actions);
    },
  };
}

/** @param {string} id @param {HTMLElement} notice @param {HTMLElement} outcome */
function nudgeForm(id, notice, outcome) {
  const typed = draft(`nudge ${id}`);
  const message = typed.keep(
    "text",
    h("input", {
      className: "grow",
      required: true,
      ariaLabel: "Message",
      placeholder: "Tell the agent something",
    }),
  );
  const submit = h("button", "", "Nudge");
  async function send() {
    fill(outcome);
    await postOnce("/v1/tasks/{id}/nudge", { path: { id }, body: { text: message.value } });
    message.value = "";
    typed.clear();
    fill(outcome, "The nudge has been sent.");
  }
  const element = form(submit, notice, send, h("div", "row controls", message, submit));
  element.hidden = true;
  return element;
}
