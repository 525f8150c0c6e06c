// This view shows each pattern's success and cost over time, and how often nudges worked.

import { address, keepFilters } from "./address.js";
import { every, get, news } from "./api.js";
import { dotted, folded, h, newNotice, redrawing, select } from "./dom.js";
import { count, dollars, percent, total } from "./format.js";
import { plot } from "./plot.js";

/** @import {PatternStats} from "../page-types/api.js" */
/** @typedef {ReturnType<typeof started>} Stats */

/** @type {[keyof NonNullable<PatternStats["verdicts"]>, string][]} */
const VERDICTS = [
  ["merged", "merged"],
  ["closed", "closed unmerged"],
  ["landed", "landed"],
  ["undone", "undone"],
  ["discarded", "discarded"],
  ["unchanged", "changed nothing"],
  ["testsWeakened", "weakened the tests"],
];
const PERIODS = [
  ["", "All time"],
  ["90d", "Last 90 days"],
  ["30d", "Last 30 days"],
  ["7d", "Last 7 days"],
];

/** @param {AbortSignal} signal */
export function learning(signal) {
  const period = select("Period", PERIODS, address().query.get("since") ?? "");
  period.onchange = () => {
    keepFilters({ since: period.value });
    news.dispatchEvent(new Event("stale"));
  };
  const [notice, worth, cards] = [newNotice(), h("div"), h("div")];
  const drawWorth = redrawing(worth, (/** @type {[string, Worth[]][]} */ tables) =>
    tables.map(([title, rows]) => worthTable(title, rows)),
  );
  const draw = redrawing(
    cards,
    (/** @type {{patterns: Stats[], days: Stats[]}} */ { patterns, days }) =>
      patterns.length
        ? patterns.map((all) =>
            card(
              all,
              days.filter((day) => day.pattern === all.pattern && day.runs > 0),
            ),
          )
        : [h("p", "card faint", "No run has ended in this period.")],
  );
  every(5000, signal, notice, async () => {
    const { patterns, days, groups } = await get("/v1/stats", {
      query: { since: period.value || undefined, by: "model" },
      signal,
    });
    drawWorth([
      ["Pattern", patterns.map((it) => ({ ...it, name: it.pattern }))],
      ["Model", groups ?? []],
    ]);
    draw({ patterns: patterns.map(started), days: days.map(started) });
  });
  return [
    h("div", "title", h("h1", "", "Learning"), period),
    h("p", "faint", "A run counts on the day of its ending, and days are in UTC."),
    notice,
    worth,
    cards,
  ];
}

/** A task that never started says nothing of its pattern. @param {PatternStats} stats */
const started = ({ day, runs, notStarted = 0, unknownCosts = 0, ...rest }) => ({
  ...rest,
  day: day ?? "",
  runs: runs - notStarted,
  notStarted,
  unknownCosts,
});

/** Averages over the runs whose cost is known. @param {Stats} stats */
const averageCost = ({ costUsd, runs, unknownCosts }) =>
  runs > unknownCosts ? costUsd / (runs - unknownCosts) : null;

/** @param {Stats} all @param {Stats[]} days */
function card(all, days) {
  const name = all.pattern && all.pattern !== "unknown" ? all.pattern : "not routed";
  const undated = all.runs - days.reduce((sum, day) => sum + day.runs, 0);
  const average = averageCost(all);
  const successes = days.map((it) => ({ day: it.day, value: it.successRate }));
  const costs = days.flatMap((it) =>
    averageCost(it) === null ? [] : { day: it.day, value: averageCost(it) ?? 0 },
  );
  const highest = Math.max(0.02, ...costs.map(({ value }) => value));
  return h(
    "section",
    "card",
    h("h2", "", name),
    h(
      "p",
      "",
      dotted(
        all.runs > 0 &&
          `${percent(all.successRate, all.runs)} of ${count(all.runs, "run")} succeeded`,
        `in all: ${total(all.costUsd, all.unknownCosts, all.runs)}`,
        average !== null && `${dollars(average)} a run`,
        all.nudges > 0 && `${all.recoveries} of ${all.nudges} nudges led to recovery`,
      ),
    ),
    h(
      "p",
      "faint",
      dotted(
        ...VERDICTS.map(
          ([key, words]) => Boolean(all.verdicts?.[key]) && `${all.verdicts?.[key]} ${words}`,
        ),
      ),
    ),
    all.notStarted > 0 &&
      h("p", "faint", `Not counted: ${count(all.notStarted, "task")} that never started.`),
    undated > 0 && h("p", "faint", `Not drawn: ${count(undated, "run")} with no known time.`),
    h(
      "div",
      "fields",
      successes.length > 0 &&
        plot("Success rate by day", "good", successes, 1, (share) => `${share * 100}%`),
      costs.length > 0 && plot("Cost of a run by day", "busy", costs, highest, dollars),
    ),
    days.length > 0 && folded([`The figures of ${name} by day`], () => [table(days)]),
  );
}

/** @param {"td" | "th"} tag @param {string[]} cells */
const row = (tag, cells) => h("tr", "", ...cells.map((cell) => h(tag, "", cell)));

/**
 * @typedef {Pick<PatternStats, "runs" | "notStarted" | "proven" | "verdicts" | "costPerMergedUsd">
 *   & {name: string | null}} Worth
 */

/** Says what each pattern or model has been worth. @param {string} title @param {Worth[]} all */
function worthTable(title, all) {
  const rows = all.flatMap(({ name, runs, notStarted = 0, proven, verdicts, costPerMergedUsd }) => {
    const whole = runs - notStarted;
    const shares = [proven, verdicts?.merged ?? 0].map((part) => percent(part / whole, whole));
    const cost = costPerMergedUsd === null ? "–" : dollars(costPerMergedUsd);
    return whole ? row("td", [name || "not known", String(whole), ...shares, cost]) : [];
  });
  const head = row("th", [title, "Runs", "Proven", "Merged", "Cost of a merged change"]);
  const table = h("table", "figures", h("thead", "", head), h("tbody", "", ...rows));
  return (
    rows.length > 0 &&
    h("section", { className: "card worth", ariaLabel: `By ${title.toLowerCase()}` }, table)
  );
}

/** @param {Stats[]} days */
function table(days) {
  const rows = days
    .toReversed()
    .map((it) =>
      row("td", [
        it.day,
        String(it.runs),
        percent(it.successRate, it.runs),
        dollars(averageCost(it)),
      ]),
    );
  return h(
    "table",
    "figures",
    h("thead", "", row("th", ["Day (UTC)", "Runs", "Succeeded", "Cost of a run"])),
    h("tbody", "", ...rows),
  );
}
