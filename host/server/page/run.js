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
import { chosenPeriod } from "./review.js";
import { runControls } from "./run-controls.js";
import { isOpen, WARNINGS } from "./status.js";
import { thread } from "./thread.js";

/** @import {Report, Task, Turn} from "../page-types/api.js" */
/** @import {Margin, Remark} from "./diff.js" */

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
      const first = view.draw(
        await get("/v1/tasks/{id}/report", { path: { id: view.id }, signal }),
      );
      title.textContent = headline(first.taskText) || shortId(first.taskId);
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
  /** These came after this run when it was last listed. @type {string[]} */
  let later = [];
  every(10_000, signal, null, async () => {
    const query = { hours: Number(chosenPeriod()) };
    const { review, failures } = await get("/v1/briefing", { query, signal });
    const ids = [...review, ...failures].map((entry) => entry.taskId);
    const place = ids.findIndex((id) => id.startsWith(start));
    if (place >= 0) later = ids.slice(place + 1);
    drawNext(later.find((id) => ids.includes(id)) ?? (place < 0 ? ids[0] : null) ?? null);
  });
  return [
    h("div", "crumbs", h("a", { href: link("review") }, "← Review"), next),
    title,
    notice,
    body,
  ];
}

/** @param {string} id @param {HTMLElement} body @param {AbortSignal} signal */
function parts(id, body, signal) {
  const [lead, about, changes] = [h("div"), h("div"), h("section", { ariaLabel: "Changes" })];
  const [controls, story] = [runControls(id), thread(id, signal)];
  const [drawLead, drawAbout] = [redrawing(lead, result), redrawing(about, runFacts)];
  const drawChanges = redrawing(changes, (/** @type {Changed} */ data) =>
    changeSections(data, controls.commentOn),
  );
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
      drawLead({ turn, earlier, later, waitsFor: report.waitsFor, pull: report.pullRequest });
      story.draw(report.thread);
      drawAbout({ task, reach: story.reach() });
      controls.draw({ task, earlier, report });
      const changed = [...earlier, task].filter((it) => !isOpen(it) && it.changes?.files?.length);
      drawChanges({
        id,
        changed: changed.map((it) => ({
          taskId: it.taskId,
          taskText: it.taskText,
          remarks: remarksOn(it),
        })),
        mayComment: report.actions.includes("continue"),
        isAtWork: isOpen(task) && report.hasStarted,
      });
      return earlier[0] ?? task;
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

/** Returns what reviewers and the host have said of a task's files. @param {Task} task @returns {Remark[]} */
function remarksOn({ reviews, warnings, changes }) {
  const found = reviews.flatMap(({ reviewer, findings }) =>
    findings.flatMap(({ path, line, message }) =>
      path ? { path, line, by: reviewer, message } : [],
    ),
  );
  const aboutTests = warnings.filter(({ kind }) => kind.startsWith("tests-"));
  const marked = aboutTests.flatMap(({ kind, detail }) =>
    (changes?.files ?? [])
      .filter(({ path }) => ` ${detail.replaceAll(/[,:]/g, " ")} `.includes(` ${path} `))
      .map(({ path }) => ({ path, line: null, by: WARNINGS[kind], message: detail })),
  );
  return [...marked, ...found];
}

/**
 * @typedef {object} Changed
 * @property {string} id
 * @property {{taskId: string, taskText: string, remarks: Remark[]}[]} changed
 * @property {boolean} mayComment
 * @property {boolean} isAtWork
 */

/** @param {Changed} data @param {Margin["commentOn"]} commentOn */
function changeSections({ id, changed, mayComment, isAtWork }, commentOn) {
  const hasEarlier = changed.some(({ taskId }) => taskId !== id);
  return [
    changed.length > 0 && h("h2", "", "Changes"),
    changed.length > 0 && mayComment && h("p", "faint", "Press a line's number to comment on it."),
    ...changed.flatMap(({ taskId, taskText, remarks }) => [
      hasEarlier &&
        h("h3", "faint", `${taskId === id ? "This task" : "Earlier"}: ${headline(taskText)}`),
      changesOf(taskId, undefined, { remarks, commentOn: mayComment ? commentOn : undefined }),
    ]),
    isAtWork && folded(["Changes so far"], () => changesSoFar(id)),
  ];
}

/** @param {string} id */
function changesSoFar(id) {
  const files = h("div", "", changesOf(id));
  return [files, button("Look again", () => fill(files, changesOf(id)), "quiet")];
}
