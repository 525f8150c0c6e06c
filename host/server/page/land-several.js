// This module holds the dialog that lands several proven changes at once.

import { runLink } from "./address.js";
import { get, post } from "./api.js";
import { choice, h } from "./dom.js";
import { count, headline, placeName } from "./format.js";

/** @import {Proposal} from "./actions.js" */
/** @import {Entry} from "../page-types/api.js" */

/** @param {Entry[]} entries @returns {Proposal} */
export function landSeveral(entries) {
  const boxes = entries.map(({ conflicts }) =>
    h("input", { type: "checkbox", checked: !conflicts.length }),
  );
  const option = (checked = false) => h("input", { type: "radio", name: "reach", checked });
  const [commit, push, request] = [option(true), option(), option()];
  return {
    title: "Land these proven changes?",
    body: [
      h(
        "p",
        "",
        "Each goes on a branch of its own. Your files and your current branch stay as they are.",
      ),
      ...entries.map((entry, place) =>
        choice(
          boxes[place],
          `${titleOf(entry)} `,
          h("span", "faint", placeName(entry.place)),
          entry.conflicts.length > 0 && h("span", "warn", " It conflicts with another."),
        ),
      ),
      h("hr"),
      choice(commit, "Commit to branches"),
      choice(push, "Push the branches"),
      choice(request, "Push them and open pull requests"),
    ],
    verb: "Land",
    async action() {
      // The oldest goes first, since a later one may build on it.
      const chosen = entries.filter((_, place) => boxes[place].checked).reverse();
      if (!chosen.length) throw new Error("Tick at least one.");
      const refusals = [];
      for (const entry of chosen) {
        try {
          await landOne(entry.taskId, { push: push.checked, pr: request.checked });
        } catch (error) {
          const link = h("a", { href: runLink(entry.taskId) }, titleOf(entry));
          refusals.push(h("span", "why bad", link, `: ${/** @type {Error} */ (error).message}`));
        }
      }
      const landed = chosen.length - refusals.length;
      return h("span", "", `Landed ${landed} of ${count(chosen.length, "change")}.`, ...refusals);
    },
  };
}

/** @param {Entry} entry */
export const titleOf = ({ firstText, taskText, taskId }) =>
  headline(firstText ?? taskText) || taskId;

/** Nobody has seen this landing's commits. @param {string} id @param {{push: boolean, pr: boolean}} body */
async function landOne(id, body) {
  const { commits } = await get("/v1/tasks/{id}/landing", { path: { id } });
  if ((body.push || body.pr) && commits.some(({ origin }) => origin === "private")) {
    throw new Error(
      "A push would publish commits that are not the task's. Land it from its own page.",
    );
  }
  await post("/v1/tasks/{id}/land", { path: { id }, body });
}
