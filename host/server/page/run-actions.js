// This module holds the dialogs that act on a run.

import { runLink } from "./address.js";
import { post, postOnce } from "./api.js";
import { capInput, choice, field, folded, h, output } from "./dom.js";
import { draft } from "./drafts.js";
import { count, shortId, visible } from "./format.js";
import { landingPreview } from "./landing.js";
import { may } from "./session.js";

/** @import {Proposal} from "./actions.js" */
/** @import {DiffLine, Task} from "../page-types/api.js" */

/** @param {Task} task @param {Task[]} earlier @returns {Proposal} */
export function land(task, earlier) {
  const option = () => h("input", { type: "radio", name: "reach" });
  const [commit, push, request] = [option(), option(), option()];
  // A branch in the host's own mirror of a repository is of no use, so such a branch is always
  // pushed.
  const canStayLocal = !task.repo && !task.landed;
  const canPush = !task.landed?.pushed;
  (canStayLocal ? commit : canPush ? push : request).checked = true;
  const [rebase, accept] = [h("input", { type: "checkbox" }), h("input", { type: "checkbox" })];
  const [message, branch] = [h("textarea", { rows: 3 }), h("input", { spellcheck: false })];
  return {
    title: task.landed ? "Publish this branch?" : "Land these changes?",
    body: [
      h(
        "p",
        "",
        `They go on a branch of their own${earlier.length ? `, with those of ${count(earlier.length, "earlier task")}` : ""}. Your files and your current branch stay as they are.`,
      ),
      task.status !== "completed" && h("p", "bad", `The task ended as ${task.status}.`),
      task.verified === false && h("p", "bad", "Its check failed."),
      landingPreview(
        task.taskId,
        choice(accept, "Accept these findings, and land it all the same"),
      ),
      canStayLocal && choice(commit, "Commit to a branch"),
      canPush && choice(push, "Push the branch"),
      choice(request, "Push it and open a pull request"),
      choice(rebase, "First move it onto the newest base, and check it there"),
      folded(["More"], () => [
        field("Commit message", message, "It replaces that of the last commit."),
        field("Branch", branch, "It replaces the name that is made from the task's words."),
      ]),
    ],
    verb: task.landed ? "Publish" : "Land",
    async action() {
      const landed = await post("/v1/tasks/{id}/land", {
        path: { id: task.taskId },
        body: {
          push: push.checked,
          pr: request.checked,
          rebase: rebase.checked,
          acceptFindings: accept.checked,
          message: message.value.trim() || undefined,
          branch: branch.value.trim() || undefined,
        },
      });
      return [
        landed.pushed ? "The branch has been pushed." : "The branch is committed.",
        ...landed.remarks,
      ].join(" Note: ");
    },
  };
}

/** @param {Task} task @returns {Proposal} */
export function followUp({ taskId }) {
  const typed = draft(`follow-up ${taskId}`);
  const text = typed.keep("text", h("textarea", { rows: 4, required: true }));
  return {
    title: "Continue this task",
    body: [
      field(
        "What next?",
        text,
        "The agent goes on in the same session and place, with a cost cap of its own.",
      ),
    ],
    verb: "Continue",
    async action() {
      await continueWith(taskId, text.value);
      typed.clear();
    },
  };
}

/** @param {Task} task @param {string} path @param {DiffLine} [line] @returns {Proposal} */
export function lineComment({ taskId }, path, line) {
  const typed = draft(`comment ${taskId} ${path}`);
  const text = typed.keep("text", h("textarea", { rows: 4, required: true, autofocus: true }));
  const number = h("input", {
    type: "number",
    min: "1",
    value: String(line?.new ?? line?.old ?? ""),
  });
  return {
    title: `Comment on ${visible(path)}`,
    body: [
      line ? output(line.text) : field("Line", number, "Leave it empty for the whole file."),
      field("Comment", text, "It becomes a follow-up, in the agent's session."),
    ],
    verb: "Send to the agent",
    async action() {
      const place = number.value ? `${path}:${number.value}` : path;
      const which = line?.kind === "removed" ? "this line, which you removed" : "this line";
      const quote = line ? `\n\nThat is about ${which}:\n    ${line.text}` : "";
      await continueWith(taskId, `On ${place}: ${text.value}${quote}`);
      typed.clear();
    },
  };
}

/** @param {string} id @param {string} text */
async function continueWith(id, text) {
  const started = await postOnce("/v1/tasks/{id}/continue", { path: { id }, body: { text } });
  location.assign(runLink(started.taskId));
}

/** @param {Task} task @returns {Proposal} */
export function retry({ taskId, changes, worktree, undone }) {
  const [cap, model] = [
    Object.assign(capInput(), { placeholder: "As before" }),
    h("input", { placeholder: "As before" }),
  ];
  const leavesChanges = Boolean(changes?.files?.length) && !worktree && !undone;
  return {
    title: "Run this task again?",
    body: [
      h("p", "", "It starts afresh, as a new run."),
      leavesChanges &&
        h(
          "p",
          "warn",
          "This run's changes are still in the folder. Undo them first for a clean start.",
        ),
      h("div", "fields", field("Cost cap in dollars", cap), may("admin") && field("Model", model)),
    ],
    verb: "Retry",
    async action() {
      const started = await postOnce("/v1/tasks/{id}/retry", {
        path: { id: taskId },
        body: {
          costCapUsd: cap.value ? Number(cap.value) : undefined,
          model: model.value.trim() || undefined,
        },
      });
      location.assign(runLink(started.taskId));
      return undefined;
    },
  };
}

/** @param {Task} task @param {boolean} undone @returns {Proposal} */
export function undo({ taskId, changes, worktree, dir, landed }, undone) {
  const unlisted = (changes?.omitted ?? 0) + (changes?.ignored?.length ?? 0);
  const files = count((changes?.files?.length ?? 0) + unlisted, "file");
  const where = worktree ? "its worktree" : visible(dir);
  return {
    title: undone ? "Undo this run?" : "Bring its changes back?",
    body: [
      h(
        "p",
        "",
        `This puts ${files} in ${where} back as ${undone ? "before" : "after"} the run. If that would overwrite a later edit, nothing is changed.`,
      ),
      landed && undone && h("p", "warn", `The landed branch ${landed.branch} stays as it is.`),
    ],
    verb: undone ? "Undo" : "Redo",
    isRisky: true,
    async action() {
      await post("/v1/tasks/{id}/undo", { path: { id: taskId }, query: { undone } });
      return undone ? "The run has been undone." : "Its changes are back.";
    },
  };
}

/** @param {Task} task @param {Task[]} thread @returns {Proposal} */
export function discard({ taskId, branch, landed }, thread) {
  const isUnlanded = (/** @type {Task} */ it) => it.branch === branch && !it.landed && !it.undone;
  return {
    title: "Discard this worktree?",
    body: [
      h(
        "p",
        "",
        "This deletes the worktree, and all on the branch ",
        h("code", "", branch),
        " that has not been landed, the work of follow-ups included. Only the diff stays.",
      ),
      (!landed || thread.some(isUnlanded)) &&
        h(
          "p",
          "warn",
          landed ? "A follow-up has not been landed." : "Its changes have not been landed.",
        ),
    ],
    verb: "Discard",
    isRisky: true,
    async action() {
      await post("/v1/tasks/{id}/discard", { path: { id: taskId } });
      return "The worktree has been discarded.";
    },
  };
}

/** @param {Task} task @returns {Proposal} */
export function cancel({ taskId }) {
  return {
    title: `Cancel run ${shortId(taskId)}?`,
    body: [h("p", "", "It ends as aborted. Whatever it has changed so far stays.")],
    verb: "Cancel run",
    isRisky: true,
    async action() {
      await post("/v1/tasks/{id}/cancel", { path: { id: taskId } });
      return "The run has been cancelled.";
    },
  };
}
