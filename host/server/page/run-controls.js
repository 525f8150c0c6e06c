// What can be done with a run now, by this token.

import { attempt, button, confirm, form } from "./actions.js";
import { post, postOnce, taskPath } from "./api.js";
import { fill, h, newNotice, newOutcome, redrawing } from "./dom.js";
import { draft } from "./drafts.js";
import { cancel, discard, followUp, land, retry, undo } from "./run-actions.js";
import { may, owns } from "./session.js";
import { isOpen } from "./status.js";

/** @import {Proposal} from "./actions.js" */
/** @import {Report, Task} from "./types.js" */

/** @param {string} id */
export function runControls(id) {
  const [buttons, notice, outcome] = [h("div", "row controls"), newNotice(), newOutcome()];
  const nudging = nudgeForm(id, notice, outcome);
  /** @type {{task: Task, earlier: Task[], report: Report}} */
  let latest;

  /** @type {Record<string, () => Proposal>} */
  const proposals = {
    Land: () => land(latest.task, latest.earlier),
    Push: () => land(latest.task, latest.earlier),
    Continue: () => followUp(latest.task),
    Retry: () => retry(latest.task),
    Undo: () => undo(latest.task, true),
    Redo: () => undo(latest.task, false),
    Discard: () =>
      discard(
        latest.task,
        latest.report.thread.map((it) => it.task),
      ),
    "Cancel run": () => cancel(latest.task),
  };
  /** @param {string} label */
  function control(label) {
    if (proposals[label]) {
      return button(
        label,
        () => confirm(outcome, proposals[label]()),
        label === "Land" ? "primary" : "",
      );
    }
    const dismissed = label === "Dismiss";
    const dismiss = async () => {
      await post(`${taskPath(id)}/dismiss`, { dismissed });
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
  const drawButtons = redrawing(buttons, (/** @type {string[]} */ labels) => labels.map(control));
  return {
    element: h("div", "", nudging, buttons, notice, outcome),
    /** @param {typeof latest} data */
    draw(data) {
      latest = data;
      nudging.hidden = !(may("admin") && data.report.canNudge);
      drawButtons(offered(data.task, data.earlier, data.report));
    },
  };
}

/** @param {Task} task @param {Task[]} earlier @param {Report} report */
function offered(task, earlier, { hasStarted, isDismissed, thread }) {
  if (isOpen(task)) return owns(task) ? ["Cancel run"] : [];
  const hasChanges = (/** @type {Task} */ it) => Boolean(it.changes?.files.length);
  const canLand =
    may("admin") && [task, ...earlier].some(hasChanges) && !task.undone && !task.landing;
  const canUndo = hasChanges(task) || Boolean(task.changes?.ignored?.length);
  const isSettled = task.landed !== null || task.undone || task.discarded;
  const needsLook =
    [task, ...earlier].some(hasChanges) || task.warnings.length > 0 || task.status !== "completed";
  // A push sends the branch's tip, which only the page of its last task shows whole.
  const isTip =
    thread.findLast((it) => it.task.landed?.branch === task.landed?.branch)?.task.taskId ===
    task.taskId;
  const all = {
    Land: canLand && !task.landed,
    Push: canLand && task.landed !== null && !task.landed.pullRequest && isTip,
    Continue: owns(task) && hasStarted && !task.discarded,
    Retry: owns(task),
    [task.undone ? "Redo" : "Undo"]: may("admin") && canUndo && !task.discarded,
    Discard: may("admin") && task.worktree !== null && !task.discarded,
    [isDismissed ? "Put back in review" : "Dismiss"]: may("admin") && needsLook && !isSettled,
  };
  return Object.keys(all).filter((label) => all[label]);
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
    await postOnce(`${taskPath(id)}/nudge`, { text: message.value });
    message.value = "";
    typed.clear();
    fill(outcome, "The nudge has been sent.");
  }
  const element = form(submit, notice, send, h("div", "row controls", message, submit));
  element.hidden = true;
  return element;
}
