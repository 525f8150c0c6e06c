// The first screen shows what needs a person, and what the night has cost.

import { button, confirm } from "./actions.js";
import { address, keepFilters, link, runLink } from "./address.js";
import { every, get, news, post } from "./api.js";
import {
  badge,
  dotted,
  folded,
  h,
  newNotice,
  newOutcome,
  redrawing,
  select,
  withCode,
} from "./dom.js";
import { count, dollars, headline, placeName, shortId, total, when } from "./format.js";
import { landSeveral, titleOf } from "./land-several.js";
import { landedBadge } from "./landing.js";
import { openQuestions, questionCards } from "./questions.js";
import { may } from "./session.js";
import {
  checkBadge,
  fateBadges,
  lineCounts,
  proofBadge,
  statusBadge,
  warningList,
} from "./status.js";

/** @import {Child} from "./dom.js" */
/** @import {Briefing, Conflict, Entry, Host} from "../page-types/api.js" */

const PERIODS = [
  ["12", "Last 12 hours"],
  ["24", "Last 24 hours"],
  ["72", "Last 3 days"],
  ["168", "Last 7 days"],
];
const ROWS_IN_VIEW = 25;

/** The period outlasts a visit to a run. */
export const chosenPeriod = () => sessionStorage.getItem("hours") ?? "24";

/** @param {AbortSignal} signal */
export function review(signal) {
  const period = select("Period", PERIODS, address().query.get("hours") ?? chosenPeriod());
  period.onchange = () => {
    sessionStorage.setItem("hours", period.value);
    keepFilters({ hours: period.value });
    news.dispatchEvent(new Event("stale"));
  };
  const [notice, outcome, tiles] = [newNotice(), newOutcome(), h("div", "tiles")];
  const lists = h("div", "", h("p", "faint", "Loading…"));
  const drawTiles = redrawing(tiles, figures);
  const drawLists = redrawing(
    lists,
    (/** @type {[Briefing, Host, number]} */ [briefing, host, questions]) => [
      ...host.problems.map((problem) => h("p", "card alarm", problem)),
      ...sections(briefing, questions, outcome),
    ],
  );
  drawTiles([null, 0]);
  every(2000, signal, notice, async () => {
    const [briefing, host] = await Promise.all([
      get("/v1/briefing", { query: { hours: Number(period.value || 24) }, signal }),
      get("/v1/host", { signal }),
    ]);
    drawTiles([briefing, openQuestions().length]);
    drawLists([briefing, host, openQuestions().length]);
  });
  return [
    h("div", "title", h("h1", "", "Review"), period),
    tiles,
    questionCards(signal),
    notice,
    outcome,
    lists,
  ];
}

/** @param {[Briefing | null, number]} data */
function figures([briefing, questions]) {
  /** @param {string} value @param {string} label @param {string | false | 0 | undefined} tone */
  const tile = (value, label, tone) =>
    h("div", "", h("strong", tone || "", briefing ? value : "–"), h("span", "faint", label));
  const [changes, failures] = [briefing?.review.length, briefing?.failures.length];
  const { tasks = 0, costUsd = 0, unknownCosts = 0 } = briefing?.spend ?? {};
  const isKnown = !unknownCosts || unknownCosts < tasks;
  return [
    tile(String(questions), "to answer", questions && "warn"),
    tile(String(changes), "to review", changes && "busy"),
    tile(String(failures), "failed", failures && "bad"),
    tile(isKnown ? `${dollars(costUsd)}${unknownCosts ? "+" : ""}` : "?", "spent", false),
  ];
}

/** @param {Briefing} briefing @param {number} questions @param {HTMLElement} outcome */
function sections({ review, failures, running, others, queued, spend, isCut }, questions, outcome) {
  const isClear = !review.length && !failures.length && !questions;
  const dismissal =
    may("admin") && button("Dismiss all", () => dismissAll(failures, outcome), "quiet");
  const proven = review.filter(({ confidence }) => confidence === "proven");
  const landing =
    may("admin") &&
    proven.length > 1 &&
    button(
      `Land the ${proven.length} proven`,
      () => confirm(outcome, landSeveral(proven)),
      "primary",
    );
  return [
    isClear &&
      h(
        "div",
        "card empty",
        h("h2", "", "Nothing needs you"),
        h("p", "faint", "Questions, changes and failures will appear here."),
        may("submit") && h("a", { href: link("new") }, "Start a task"),
      ),
    section("To review", review, landing),
    section("Failed", failures, dismissal),
    section(
      "At work",
      running.filter((entry) => !entry.isWaiting),
    ),
    queued > 0 &&
      h(
        "p",
        "",
        h("a", { href: link("runs", { status: "queued" }) }, `${count(queued, "task")} queued`),
      ),
    others.length > 0 && folded([`Also completed: ${others.length}`], () => [list(others)]),
    h(
      "p",
      "faint",
      `${count(spend.tasks, "task")} ended in this period: ${total(spend.costUsd, spend.unknownCosts, spend.tasks)}.`,
    ),
    isCut && h("p", "warn", "These lists cover only the latest 2,000 tasks. Runs has the others."),
  ];
}

/** @param {string} title @param {Entry[]} entries @param {Child} [control] */
function section(title, entries, control) {
  if (!entries.length) return null;
  const rest = entries.slice(ROWS_IN_VIEW);
  return h(
    "section",
    { ariaLabel: title },
    h("div", "title", h("h2", "", `${title}: ${entries.length}`), control),
    list(entries.slice(0, ROWS_IN_VIEW)),
    rest.length > 0 && folded([`${title}: ${rest.length} more`], () => [list(rest)]),
  );
}

/** @param {Entry[]} entries */
const list = (entries) => h("ul", "card list", ...entries.map(row));

/** @param {Entry} entry */
function row(entry) {
  const { status, files, warnings } = entry;
  const isRunning = status === "running";
  // A strict task's cause only repeats its warnings.
  const cause = warnings.some(({ detail }) => entry.cause?.includes(detail)) ? null : entry.cause;
  return h(
    "li",
    (entry.confidence === "doubtful" && (files || warnings.length)) || entry.conflicts.length
      ? "doubtful"
      : "",
    h("a", { className: "lead", href: runLink(entry.taskId) }, titleOf(entry)),
    entry.firstText && h("p", "cause faint", `Then asked: ${headline(entry.taskText)}`),
    h(
      "div",
      "row",
      status !== "completed" && statusBadge(status, entry.isWaiting),
      (entry.verified !== null || (Boolean(files) && !isRunning)) && checkBadge(entry.verified),
      proofBadge(entry.proven),
      landedBadge(entry.landed),
      entry.conflicts.length > 0 && badge("warn", "conflicts"),
      ...fateBadges(entry.isUndone, entry.isDiscarded),
      entry.commits > 0 && h("span", "", count(entry.commits, "commit")),
      files === 0 && !entry.commits && !entry.cause && badge("faint", "no file changed"),
      Boolean(files) &&
        h("span", "", `${count(files ?? 0, "file")} `, lineCounts(entry.added, entry.removed)),
      h(
        "span",
        "faint",
        dotted(
          placeName(entry.place),
          entry.pattern,
          entry.earlier > 0 && `with ${count(entry.earlier, "earlier task")}`,
          !(isRunning && entry.costUsd === null) && dollars(entry.costUsd),
          when(entry.occurredAt),
        ),
      ),
    ),
    !isRunning && h("p", "cause", ...withCode(headline(cause ?? entry.verdict, 450))),
    entry.landed?.refusal && h("p", "cause", ...withCode(headline(entry.landed.refusal, 450))),
    ...entry.conflicts.map(conflictLine),
    warningList(warnings),
  );
}

/** @param {Conflict} conflict */
function conflictLine(conflict) {
  const other =
    conflict.with === "task"
      ? h("a", { href: runLink(conflict.id) }, `run ${shortId(conflict.id)}`)
      : (conflict.branch ?? "its base");
  return h("p", "cause warn", "It conflicts with ", other, ".");
}

/** @param {Entry[]} failures @param {HTMLElement} outcome */
function dismissAll(failures, outcome) {
  const some = count(failures.length, "failure");
  confirm(outcome, {
    title: `Dismiss ${some}?`,
    body: [h("p", "", "They leave this screen, and stay under Runs.")],
    verb: "Dismiss",
    async action() {
      for (const { taskId } of failures) {
        await post("/v1/tasks/{id}/dismiss", { path: { id: taskId } });
      }
      return `Dismissed ${some}.`;
    },
  });
}
