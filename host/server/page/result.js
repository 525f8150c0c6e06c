// This module shows what a run has come to, and the facts about it.

import { runLink } from "./address.js";
import { badge, dotted, facts, folded, h, output, withCode } from "./dom.js";
import { count, dollars, duration, headline, shortId, visible, when } from "./format.js";
import { landedBadge, landedLine } from "./landing.js";
import { markup } from "./markup.js";
import { remedyInWords } from "./remedies.js";
import { reviewList } from "./reviews.js";
import {
  changedFiles,
  checkBadge,
  fateBadges,
  hasChanged,
  isOpen,
  proofBadge,
  pullRequestBadge,
  taskBadge,
  warningList,
} from "./status.js";

/** @import {Reach} from "./timeline.js" */
/** @import {FollowedPullRequest, Obstacle, Task, Turn} from "../page-types/api.js" */

/**
 * @param {{turn: Turn, earlier: Task[], later: Turn | undefined, waitsFor: Obstacle | null, pull: FollowedPullRequest | null}} data
 */
export function result({ turn, earlier, later, waitsFor, pull }) {
  const { task } = turn;
  const hasEnded = !isOpen(task);
  const inherited = earlier.flatMap(({ taskId, warnings }) =>
    warnings.map(({ kind, detail }) => ({
      kind,
      detail: `${detail} (in the earlier task ${shortId(taskId)})`,
    })),
  );
  const isProven = task.proven === true && !task.warnings.length;
  const tone = task.reason ? "bad" : task.warnings.length ? "warn" : isProven ? "good" : "";
  const goesOnFromChange = earlier.some(hasChanged) && !hasChanged(task);
  return [
    hasEnded && h("p", `verdict ${tone}`, ...withCode(turn.verdict)),
    earlier.length > 0 && h("p", "faint", `Then asked: ${headline(task.taskText)}`),
    h(
      "div",
      "row",
      taskBadge(task),
      (hasEnded || task.verified !== null) && checkBadge(task.verified),
      proofBadge(task.proven),
      hasEnded &&
        !goesOnFromChange &&
        task.changes &&
        badge(hasChanged(task) ? "" : "warn", changedFiles(task.changes)),
      pullRequestBadge(task) || landedBadge(task.landed),
      ...fateBadges(task.undone, task.discarded && !pullRequestBadge(task)),
      task.landing && badge("busy", "landing"),
    ),
    ...evidence(task),
    warningList([...task.warnings.filter(({ kind }) => kind !== "held"), ...inherited]),
    ...reviewList(task.reviews),
    ignoredFiles(task),
    commits(task),
    waitsFor && obstacle(waitsFor),
    hasEnded && summary(turn),
    task.result !== null &&
      folded(["Its answer as data"], () => [output(JSON.stringify(task.result, null, 2))]),
    task.landed && landedLine(task.landed),
    pull && rounds(pull),
    !waitsFor &&
      Boolean(task.after?.length) &&
      h("p", "", "It comes after ", ...runLinks(task.after ?? []), "."),
    later &&
      h(
        "p",
        "",
        later.isFollowUp ? "It has a follow-up: " : "It has been retried: ",
        h("a", { href: runLink(later.task.taskId) }, headline(later.task.taskText, 80)),
      ),
  ];
}

/** @param {string[]} ids */
const runLinks = (ids) =>
  ids.flatMap((id, place) => [
    place > 0 && ", ",
    h("a", { href: runLink(id) }, `run ${shortId(id)}`),
  ]);

/** @param {FollowedPullRequest} pull */
function rounds({ rounds, maxRounds, outstanding, hasStopped }) {
  return h(
    "p",
    outstanding || hasStopped ? "warn" : "",
    `Its pull request is open, and has had ${rounds} of ${count(maxRounds, "round")}.`,
    outstanding === "conflict" && " It conflicts with its base.",
    outstanding === "failed-check" && " A check is red.",
    hasStopped && " The host starts no more.",
  );
}

/** Says what the check has shown. @param {Task} task */
function evidence({ proof }) {
  const lists = Object.entries(proof?.tests ?? {}).filter(([, names]) => names.length > 0);
  const counts = lists.map(([kind, names]) => `${names.length} ${kind}`).join(", ");
  const lines = lists.flatMap(([kind, names]) => names.map((name) => `${kind}: ${name}`));
  return [
    lists.length > 0 && folded([`Tests: ${counts}`], () => [output(lines.join("\n"))]),
    proof?.reportProblem && h("p", "warn", `Note that ${proof.reportProblem}.`),
  ];
}

/** @param {Task} task */
function commits({ changes }) {
  if (!changes?.hasMoved) return null;
  const subjects = changes.commits ?? [];
  if (!subjects.length) return h("p", "warn", "It has moved its branch back to an earlier commit.");
  return folded([`It has moved its branch by ${count(subjects.length, "commit")}`], () => [
    output(subjects.join("\n")),
  ]);
}

/** Names the changed files that git ignores, which no diff shows. @param {Task} task */
function ignoredFiles({ changes }) {
  const files = changes?.ignored ?? [];
  const named = files.slice(0, 20).map(({ status, path }) => `${status} ${visible(path)}`);
  const what = `${count(files.length, "file")} that git ignores, which Undo restores`;
  return files.length > 0 && h("p", "warn", `It also changed ${what}: ${named.join(", ")}.`);
}

/**
 * The summary ends in advice for the command line, so a cause goes in its place.
 * @param {Turn} turn
 */
export function summary({ task, summary, cause }) {
  const element = markup(cause ?? summary);
  const remedy = remedyInWords(task.reason?.remedy);
  if (remedy) element.append(h("p", "", remedy));
  return element;
}

/** @param {Obstacle} waitsFor */
function obstacle(waitsFor) {
  switch (waitsFor.kind) {
    case "config":
      return h("p", "bad", `It waits for config.toml to be mended. ${waitsFor.problem}`);
    case "budget": {
      const { neededUsd, leftUsd, budgetUsd } = waitsFor;
      const [needed, left, budget] = [neededUsd, leftUsd, budgetUsd].map(dollars);
      if (neededUsd > budgetUsd) {
        const cure =
          "Raise daily-budget-usd in config.toml, or stop it and retry with a lower cap.";
        return h(
          "p",
          "bad",
          `It needs ${needed}, and the whole daily budget is ${budget}. ${cure}`,
        );
      }
      const wait = `It waits for ${needed} of the daily budget, which has ${left} of ${budget} left.`;
      return h("p", "", `${wait} It starts by itself when there is room.`);
    }
    case "earlier":
      return h(
        "p",
        "",
        "It waits for ",
        ...runLinks(waitsFor.tasks),
        ", and starts from that work.",
      );
    case "folder": {
      const holder = h("a", { href: runLink(waitsFor.holder) }, `run ${shortId(waitsFor.holder)}`);
      return h("p", "", "It waits for ", holder, ", which works in the same folder.");
    }
    default: {
      const load = `${count(waitsFor.running, "task")} running, ${waitsFor.queued} queued`;
      return h("p", "", `It waits for a free place: ${load}.`);
    }
  }
}

/** @param {{task: Task, reach: Reach}} data */
export function runFacts({ task, reach }) {
  const spent =
    task.costUsd === null && isOpen(task) ? "nothing reported yet" : dollars(task.costUsd);
  const sender = task.origin ?? (task.token && task.token !== "home" && `the token ${task.token}`);
  return [
    facts([
      [
        task.repo ? "Repository" : "Folder",
        dotted(visible(task.repo ?? task.dir), task.worktree && "in a worktree"),
      ],
      ["Agent", dotted(task.pattern, task.runner, task.model)],
      [
        "Cost",
        task.costCapUsd
          ? `${spent}${task.costUsd === null ? ", with a cap" : ""} of ${dollars(task.costCapUsd)}`
          : spent,
      ],
      ["Sandbox", sandbox(reach)],
      ["Hosts reached", hosts(reach)],
      [
        "Run",
        dotted(
          shortId(task.taskId),
          when(task.occurredAt),
          !isOpen(task) && task.durationMs > 0 && `took ${duration(task.durationMs)}`,
          sender && `from ${sender}`,
        ),
      ],
    ]),
  ];
}

/** @param {Reach} reach */
function sandbox({ hasStarted, isSandboxed }) {
  if (!hasStarted) return null;
  if (isSandboxed === undefined) return "Not recorded";
  return isSandboxed ? h("span", "good", "Sandboxed") : h("span", "warn", "Not sandboxed");
}

/** @param {Reach} reach */
function hosts({ hasStarted, isSandboxed, hasLog, hosts }) {
  if (!hasStarted) return null;
  if (!isSandboxed) return "Not known: only the sandbox records them";
  if (!hasLog) return "Not known: its log has been pruned";
  return hosts.length ? hosts.join(", ") : "None";
}
