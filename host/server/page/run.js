// This view shows one run. The result and the changes come first, and the thread follows.

import { button } from "./actions.js";
import { link, runLink } from "./address.js";
import { every, get, Refusal } from "./api.js";
import { changesOf } from "./diff.js";
import { fill, folded, h, newNotice, redrawing } from "./dom.js";
import { headline, shortId } from "./format.js";
import { promptsOf } from "./prompts.js";
import { questionCards } from "./questions.js";
import { result, runFacts } from "./result.js";
import { runControls } from "./run-controls.js";
import { isOpen } from "./status.js";
import { thread } from "./thread.js";

/** @import {Briefing, Report, Task, Turn} from "../page-types/api.js" */

/** @param {string} start its id, or a unique start of that @param {AbortSignal} signal */
export function run(start, signal) {
  const [notice, title, body] = [newNotice(), h("h1", "", "Loading…"), h("div")];
  const next = h("span");
  /** @type {ReturnType<typeof parts> | undefined} */
  let view;
  every(1000, signal, notice, async () => {
    try {
      view ??= parts(
        (await get("/v1/tasks/{id}", { path: { id: start }, signal })).taskId,
        body,
        signal,
      );
      const task = view.draw(await get("/v1/tasks/{id}/report", { path: { id: view.id }, signal }));
      title.textContent = headline(task.taskText) || shortId(task.taskId);
    } catch (error) {
      if (error instanceof Refusal && (error.code === "no-such-task" || error.code === "invalid")) {
        title.textContent = "No such run";
        view = undefined;
        fill(body, h("a", { href: link("runs") }, "All runs"));
      }
      throw error;
    }
  });
  const drawNext = redrawing(next, (/** @type {string | null} */ id) => [
    id && h("a", { href: runLink(id) }, "Next to review →"),
  ]);
  every(10_000, signal, null, async () =>
    drawNext(nextToReview(await get("/v1/briefing", { signal }), start)),
  );
  return [
    h("div", "crumbs", h("a", { href: link("review") }, "← Review"), next),
    title,
    notice,
    body,
  ];
}

/** @param {Briefing} briefing @param {string} start */
function nextToReview({ review, failures }, start) {
  const ids = [...review, ...failures].map((entry) => entry.taskId);
  return ids[ids.findIndex((id) => id.startsWith(start)) + 1] ?? null;
}

/** @param {string} id @param {HTMLElement} body @param {AbortSignal} signal */
function parts(id, body, signal) {
  const [lead, about, changes] = [h("div"), h("div"), h("section", { ariaLabel: "Changes" })];
  const [controls, story] = [runControls(id), thread(id, signal)];
  const [drawLead, drawAbout] = [redrawing(lead, result), redrawing(about, runFacts)];
  const drawChanges = redrawing(changes, changeSections);
  fill(
    body,
    questionCards(signal, id),
    h("section", { className: "card", ariaLabel: "Result" }, lead, controls.element, about),
    changes,
    story.element,
    promptsOf(id),
  );
  return {
    id,
    /** @param {Report} report */
    draw(report) {
      const turn = /** @type {Turn} */ (report.thread.find(({ task }) => task.taskId === id));
      const { task } = turn;
      const earlier = continued(turn, report.thread).filter((it) => !it.undone);
      const later = report.thread.findLast((it) => it.task.parentId === id);
      drawLead({ turn, earlier, later, waitsFor: report.waitsFor });
      story.draw(report.thread);
      drawAbout({ task, reach: story.reach() });
      controls.draw({ task, earlier, report });
      const changed = [...earlier, task].filter((it) => !isOpen(it) && it.changes?.files?.length);
      drawChanges({
        id,
        changed: changed.map(({ taskId, taskText }) => ({ taskId, taskText })),
        isAtWork: isOpen(task) && report.hasStarted,
      });
      return task;
    },
  };
}

/**
 * Returns the tasks that would land together with this turn, oldest first.
 * @param {Turn} turn
 * @param {Turn[]} all
 * @returns {Task[]}
 */
function continued(turn, all) {
  const before = all.slice(0, all.indexOf(turn));
  const parent = before.find(({ task }) => task.taskId === turn.task.parentId);
  if (!parent) return [];
  // A retry of a follow-up continues what that follow-up did.
  return turn.isFollowUp ? [...continued(parent, all), parent.task] : continued(parent, all);
}

/** @param {{id: string, changed: {taskId: string, taskText: string}[], isAtWork: boolean}} data */
function changeSections({ id, changed, isAtWork }) {
  const hasEarlier = changed.some(({ taskId }) => taskId !== id);
  return [
    changed.length > 0 && h("h2", "", "Changes"),
    ...changed.flatMap(({ taskId, taskText }) => [
      hasEarlier &&
        h("h3", "faint", `${taskId === id ? "This task" : "Earlier"}: ${headline(taskText)}`),
      changesOf(taskId),
    ]),
    isAtWork && folded(["Changes so far"], () => changesSoFar(id)),
  ];
}

/** @param {string} id */
function changesSoFar(id) {
  const files = h("div", "", changesOf(id));
  return [files, button("Look again", () => fill(files, changesOf(id)), "quiet")];
}
