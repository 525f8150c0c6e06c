// This view lists all runs, newest first, with their filters.

import { address, keepFilters, link, runLink } from "./address.js";
import { every, get, news } from "./api.js";
import { dotted, h, newNotice, redrawing, select } from "./dom.js";
import { dollars, headline, placeName, shortId, when } from "./format.js";
import { landedBadge } from "./landing.js";
import { changedFiles, fateBadges, isOpen, taskBadge } from "./status.js";

/** @import {Task} from "../page-types/api.js" */

const STATUSES = [
  ["", "Any status"],
  ["waiting", "waiting for you"],
  ["queued"],
  ["running"],
  ["completed"],
  ["failed"],
  ["aborted"],
];

/** @param {AbortSignal} signal */
export function runs(signal) {
  const given = (/** @type {string} */ name) => address().query.get(name) ?? "";
  const search = h("input", {
    type: "search",
    className: "grow",
    ariaLabel: "Search",
    placeholder: "Search by words or id",
    value: given("q"),
  });
  const status = select("Status", STATUSES, given("status"));
  const pattern = select("Pattern", [["", "Any pattern"]], "");
  /** @param {string[]} names */
  const offer = (names) => {
    for (const name of names) {
      if (![...pattern.options].some(({ value }) => value === name)) pattern.add(new Option(name));
    }
  };
  offer([given("pattern")]);
  pattern.value = given("pattern");
  // A pattern that has been removed is still in the figures, and a new one is not yet.
  get("/v1/stats", { signal }).then(
    ({ patterns }) => offer(patterns.map((it) => it.pattern)),
    () => {},
  );

  const filters = () => ({ q: search.value, status: status.value, pattern: pattern.value });
  /** Returns the cursors of the pages up to this one. */
  const trail = () => given("after").split(",").filter(Boolean);
  const query = () => ({ ...filters(), limit: 25, cursor: trail().at(-1) ?? "" });
  search.oninput =
    status.onchange =
    pattern.onchange =
      () => {
        keepFilters(filters());
        news.dispatchEvent(new Event("stale"));
      };

  const [notice, results] = [newNotice(), h("div", "", h("p", "faint", "Loading…"))];
  const draw = redrawing(
    results,
    (/** @type {{tasks: Task[], next: string | null, asked: string}} */ { tasks, next }) => {
      /** @param {string} label @param {string[]} cursors */
      const turn = (label, cursors) =>
        h(
          "a",
          { className: "button", href: link("runs", { ...filters(), after: cursors.join(",") }) },
          label,
        );
      const none = Object.values(filters()).some(Boolean) ? "No task matches." : "No runs yet.";
      return [
        tasks.length ? h("ul", "card list", ...tasks.map(row)) : h("p", "card faint", none),
        h(
          "div",
          "row",
          trail().length > 0 && turn("Newer", trail().slice(0, -1)),
          next && turn("Older", [...trail(), next]),
        ),
      ];
    },
  );
  every(2000, signal, notice, async () => {
    const asked = JSON.stringify(query());
    const page = await get("/v1/tasks", { query: query(), signal });
    offer(page.tasks.map((task) => task.pattern));
    if (asked === JSON.stringify(query())) draw({ ...page, asked });
  });
  return [h("h1", "", "Runs"), h("div", "row", search, status, pattern), notice, results];
}

/** @param {Task} task */
function row(task) {
  return h(
    "li",
    task.warnings.length ? "doubtful" : "",
    h(
      "a",
      { className: "lead", href: runLink(task.taskId) },
      headline(task.taskText) || task.taskId,
    ),
    h(
      "div",
      "row",
      taskBadge(task),
      landedBadge(task.landed),
      ...fateBadges(task.undone, task.discarded),
      h(
        "span",
        "faint",
        dotted(
          changedFiles(task.changes),
          placeName(task.repo ?? task.dir),
          task.pattern,
          !(isOpen(task) && !task.costUsd) && dollars(task.costUsd),
          when(task.occurredAt),
          shortId(task.taskId),
        ),
      ),
    ),
  );
}
