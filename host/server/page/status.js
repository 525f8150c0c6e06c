// This module says how a task stands, in the same words in every view.

import { badge, h, withCode } from "./dom.js";
import { count } from "./format.js";

/** @import {Changes, Task, Warning} from "../page-types/api.js" */

/** @type {Record<string, string>} */
const TONES = { completed: "good", running: "busy", failed: "bad", aborted: "bad" };

/** @type {Record<string, string>} */
export const WARNINGS = {
  "no-change": "Nothing was changed",
  "tests-weakened": "Tests were weakened",
  denied: "A call was denied",
  "check-failed-before": "The check failed before too",
  "no-snapshot": "Changes were not recorded",
  unchecked: "The check had no say",
  "shared-edits": "Somebody else changed the same files",
  withheld: "A copy of an ignored file is left out",
  lost: "Something is lost",
  unproven: "Nothing proves the fix",
  held: "A reviewer holds it",
  "tests-changed": "Existing tests were changed",
};

/**
 * A completed task with a warning is not green.
 * @param {string} status
 * @param {Warning[]} warnings
 */
export function statusBadge(status, isWaiting = false, warnings = []) {
  if (isWaiting) return badge("warn", "waiting for you");
  if (status === "awaiting-confirm") return badge("warn", "not approved");
  if (status === "completed" && warnings.length) return badge("warn", "completed with warnings");
  return badge(TONES[status] ?? "faint", status);
}

/** @param {Task} task */
export function taskBadge(task) {
  if (task.reason?.code === "earlier-task-failed") return badge("bad", "not run");
  if (task.awaitedBudgetUsd) return badge("warn", "waiting for budget");
  if (task.reason?.code === "needs-answer") return badge("warn", "needs an answer");
  return statusBadge(task.status, task.question !== null, task.warnings);
}

/** @param {boolean | null} verified */
export function checkBadge(verified) {
  if (verified === null) return badge("faint", "no check ran");
  return verified ? badge("good", "check passed") : badge("bad", "check failed");
}

/** @param {boolean | null} proven */
export const proofBadge = (proven) => proven === true && badge("good", "proven");

/** @param {Task} task */
export const isOpen = (task) =>
  ["queued", "running"].includes(task.status) || task.question !== null;

/** A change that is only a commit is still a change. @param {Task} task */
export const hasChanged = ({ changes }) => Boolean(changes?.files?.length || changes?.hasMoved);

/** @param {Task} task */
export const pullRequestBadge = ({ verdict }) =>
  (verdict === "merged" && badge("good", "merged")) ||
  (verdict === "closed" && badge("faint", "closed unmerged"));

/** @param {boolean} isUndone @param {boolean} isDiscarded */
export const fateBadges = (isUndone, isDiscarded) => [
  isUndone && badge("faint", "undone"),
  isDiscarded && badge("faint", "discarded"),
];

/** @param {Warning[]} warnings */
export function warningList(warnings) {
  const item = (/** @type {Warning} */ { kind, detail }) =>
    h("li", "", h("strong", "", `${WARNINGS[kind] ?? kind}: `), ...withCode(detail));
  return warnings.length > 0 && h("ul", "warnings", ...warnings.map(item));
}

/** @param {number} added @param {number} removed */
export const lineCounts = (added, removed) =>
  h(
    "span",
    "counts",
    h("span", "good", `+${added.toLocaleString("en-US")}`),
    " ",
    h("span", "bad", `−${removed.toLocaleString("en-US")}`),
  );

/** @param {Changes | null} changes */
export function changedFiles(changes) {
  if (!changes) return "";
  const files = (changes.files?.length ?? 0) + (changes.omitted ?? 0);
  if (files) return `${count(files, "file")} changed`;
  return changes.hasMoved ? "its branch moved" : "no file changed";
}
