// A thread shows a task with its follow-ups and retries, each with its stages and its steps.

import { runLink } from "./address.js";
import { dotted, folded, h, redrawing } from "./dom.js";
import { dollars, duration, headline, visible, when } from "./format.js";
import { markup } from "./markup.js";
import { summary } from "./result.js";
import { changedFiles, isOpen, statusBadge, taskBadge } from "./status.js";
import { timeline } from "./timeline.js";

/** @import {Turn} from "../page-types/api.js" */

const LONG_TASK = 600;

/** @param {string} id the task whose page this is @param {AbortSignal} signal */
export function thread(id, signal) {
  const list = h("ol", "thread");
  const steps = timeline(id, signal);
  /** @type {Map<string, (turn: Turn) => void>} */
  const drawers = new Map();

  /** @param {string} taskId */
  function addTurn(taskId) {
    const [head, foot, isOwn] = [h("div"), h("div"), taskId === id];
    const body = isOwn
      ? steps.element
      : folded(["Its steps"], () => [timeline(taskId, signal).element]);
    list.append(h("li", isOwn ? "card own" : "card", head, body, foot));
    const drawHead = redrawing(head, (/** @type {Turn} */ turn) => opening(turn, isOwn));
    const drawFoot = redrawing(foot, (/** @type {Turn} */ turn) => ending(turn, isOwn));
    return (/** @type {Turn} */ turn) => {
      drawHead(turn);
      drawFoot(turn);
      if (isOwn) steps.leaveOut(isOpen(turn.task) ? "" : turn.task.summary);
    };
  }
  return {
    element: h("section", { ariaLabel: "Thread" }, h("h2", "", "Thread"), list),
    reach: steps.reach,
    /** @param {Turn[]} turns */
    draw(turns) {
      for (const turn of turns) {
        const draw = drawers.get(turn.task.taskId) ?? addTurn(turn.task.taskId);
        drawers.set(turn.task.taskId, draw);
        draw(turn);
      }
    },
  };
}

/** @param {Turn} turn @param {boolean} isOwn */
function opening({ task, isFollowUp }, isOwn) {
  const kind = isFollowUp ? "Follow-up" : task.parentId ? "Retry" : "Task";
  const whole = () => h("p", "prose asked", visible(task.taskText));
  return [
    h(
      "div",
      "row",
      h("h3", "", isOwn ? kind : h("a", { href: runLink(task.taskId) }, kind)),
      !isOwn && taskBadge(task),
    ),
    task.taskText.length > LONG_TASK
      ? folded([`${headline(task.taskText, 100)} (the whole text)`], () => [whole()])
      : whole(),
  ];
}

/**
 * Draws a turn's ending from the task and not from its log, which a kill may have cut short.
 * @param {Turn} turn
 * @param {boolean} isOwn
 */
function ending(turn, isOwn) {
  const { task, stageSummaries } = turn;
  const stages = task.stages.map((stage, index) => {
    const check = stage.verified !== null && (stage.verified ? "check passed" : "check failed");
    const about = dotted(changedFiles(stage.changes), check, stage.model, dollars(stage.costUsd));
    const title = [
      h("strong", "", `Stage ${index + 1}, ${stage.name} `),
      statusBadge(stage.status),
      h("span", "faint", ` ${about}`),
    ];
    return folded(title, () => [markup(stageSummaries[index])]);
  });
  if (isOpen(task)) return stages;
  const about = dotted(
    when(task.occurredAt),
    task.durationMs > 0 && duration(task.durationMs),
    changedFiles(task.changes),
    dollars(task.costUsd),
  );
  return [
    ...stages,
    h("p", "ending", h("strong", "", `Ended as ${task.status}`), h("span", "faint", ` ${about}`)),
    !isOwn && summary(turn),
  ];
}
