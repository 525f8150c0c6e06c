// For each pattern: success and cost over time, and how often nudges worked.

import { every, get } from "./api.js";
import { dollars, h, newNotice, redrawing } from "./dom.js";

/** @typedef {{pattern: string, day: string, runs: number, successRate: number, costUsd: number, nudges: number, recoveries: number}} Stats */

/** @param {AbortSignal} signal */
export function learning(signal) {
  const [notice, cards] = [newNotice(), h("div")];
  const draw = redrawing(
    cards,
    (/** @type {{patterns: Stats[], days: Stats[]}} */ { patterns, days }) =>
      patterns.length
        ? patterns.map((all) =>
            card(all, days.filter((day) => day.pattern === all.pattern).slice(-90)),
          )
        : [
            h(
              "p",
              "card faint",
              "Nothing to learn from yet. Figures appear when the first run has ended.",
            ),
          ],
  );
  every(5000, signal, notice, async () => draw(await get("stats", signal)));
  return [h("h1", {}, "Learning"), notice, cards];
}

/** @param {number} share */
const percent = (share) => `${Math.round(share * 100)}%`;

/** @param {Stats} all @param {Stats[]} days */
function card(all, days) {
  const recovery = all.nudges
    ? `${all.recoveries} of ${all.nudges} nudges led to recovery`
    : "no nudges";
  const costs = days.map((day) => day.costUsd / day.runs);
  return h(
    "section",
    "card",
    h("h2", {}, all.pattern || "not routed"),
    h(
      "p",
      {},
      `${percent(all.successRate)} of ${all.runs} completed · ${dollars(all.costUsd)} in all · ${recovery}`,
    ),
    h(
      "div",
      "plots",
      plot(
        "Success rate by day",
        "good",
        days,
        days.map((day) => day.successRate),
        1,
        percent,
      ),
      plot("Cost of a run by day", "busy", days, costs, Math.max(...costs, 0.01), dollars),
    ),
  );
}

/** @param {string} tag @param {Record<string, string | number>} attributes @param {(Node | string)[]} children */
function shape(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  element.append(...children);
  return element;
}

/** @param {string} title @param {string} tone @param {Stats[]} days @param {number[]} values @param {number} top @param {(value: number) => string} label */
function plot(title, tone, days, values, top, label) {
  const [left, right, high, low] = [50, 390, 10, 110];
  const [first, last] = [days[0].day, days[days.length - 1].day];
  const span = Date.parse(last) - Date.parse(first);
  const x = (/** @type {string} */ day) =>
    left + (right - left) * (span ? (Date.parse(day) - Date.parse(first)) / span : 0.5);
  const y = (/** @type {number} */ value) => low - ((low - high) * value) / top;
  const readings = days.map(({ day }, index) => `${day}: ${label(values[index])}`);
  const svg = shape(
    "svg",
    {
      viewBox: "0 0 400 132",
      class: tone,
      role: "img",
      "aria-label": `${title}. ${readings.join(", ")}`,
    },
    ...[0, top / 2, top].flatMap((value) => [
      shape("line", { x1: left, x2: right, y1: y(value), y2: y(value) }),
      shape("text", { x: left - 6, y: y(value) + 4, "text-anchor": "end" }, label(value)),
    ]),
    shape("text", { x: left, y: 128 }, first),
    shape("text", { x: right, y: 128, "text-anchor": "end" }, last),
    shape("polyline", {
      points: days.map(({ day }, index) => `${x(day)},${y(values[index])}`).join(" "),
    }),
    ...days.map(({ day }, index) =>
      shape(
        "circle",
        { cx: x(day), cy: y(values[index]), r: 3.5 },
        shape("title", {}, readings[index]),
      ),
    ),
  );
  return h("figure", {}, h("figcaption", "faint", title), svg);
}
