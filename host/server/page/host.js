// The host itself: its schedules, the hosts of its fleet, and this browser's token.

import { button, confirm } from "./actions.js";
import { runLink } from "./address.js";
import { every, get, post } from "./api.js";
import { badge, dotted, facts, h, newNotice, newOutcome, redrawing } from "./dom.js";
import { headline, when } from "./format.js";
import { may, signOut, whoami } from "./session.js";
import { statusBadge } from "./status.js";

/** @import {Host} from "./types.js" */

/**
 * @typedef {{name: string, cron: string, timezone: string, text: string, next: string | null, last: string | null,
 *   lastTaskId: string | null, lastStatus: string | null, problem: string | null}} Schedule
 * @typedef {{id: string, name: string, labels: string[], concurrency: number, running: number,
 *   isDraining: boolean, isAlive: boolean, lastHeartbeat: string, version: string}} Member
 */

/** @param {AbortSignal} signal */
export function host(signal) {
  const outcome = newOutcome();
  /** @template T @param {string} path @param {(data: T) => import("./dom.js").Child[]} draw */
  function part(path, draw) {
    const [notice, element] = [newNotice(), h("div")];
    const redraw = redrawing(element, draw);
    every(3000, signal, notice, async () => redraw(await get(path, signal)));
    return h("section", "", element, notice);
  }
  return [
    h("h1", "", "Host"),
    part("host", about),
    part("schedules", (/** @type {Schedule[]} */ all) => [
      h("h2", "", `Schedules: ${all.length}`),
      all.length
        ? h("ul", "card list", ...all.map(schedule))
        : h("p", "card faint", "None. They are set under [schedules] in config.toml."),
    ]),
    part("fleet", (/** @type {{isFleet: boolean, hosts: Member[]}} */ { isFleet, hosts }) => [
      h(
        "h2",
        "",
        isFleet
          ? `Fleet: ${hosts.filter((it) => it.isAlive).length} of ${hosts.length} alive`
          : "Fleet",
      ),
      isFleet
        ? h("ul", "card list", ...hosts.map((it) => member(it, outcome)))
        : h("p", "card faint", "This host works alone."),
    ]),
    outcome,
  ];
}

/** @param {Host} host */
function about({ version, roots, repos, problems }) {
  return [
    ...problems.map((problem) => h("p", "card alarm", problem)),
    h(
      "div",
      "card",
      facts([
        ["Version", version],
        ["Folders", roots.join(", ")],
        ["Repositories", repos.join(", ") || "None"],
        ["Your token", `${whoami()?.name}, with the role ${whoami()?.role}`],
      ]),
      h("div", "row controls", button("Sign out of this browser", signOut)),
    ),
  ];
}

/** @param {Schedule} schedule */
function schedule({ name, cron, timezone, text, next, last, lastTaskId, lastStatus, problem }) {
  return h(
    "li",
    problem ? "doubtful" : "",
    h("strong", "", name),
    h("p", "", headline(text)),
    h(
      "div",
      "row",
      h("code", "", cron),
      h("span", "faint", dotted(timezone, next ? `next: ${when(next)}` : "never again")),
      lastTaskId && h("a", { href: runLink(lastTaskId) }, `Last run: ${when(last)}`),
      lastStatus && statusBadge(lastStatus, lastStatus === "awaiting-confirm"),
    ),
    problem && h("p", "warn", `Its latest firing started no task: ${problem}`),
  );
}

/** @param {Member} member @param {HTMLElement} outcome */
function member(
  { id, name, labels, concurrency, running, isDraining, isAlive, lastHeartbeat, version },
  outcome,
) {
  const verb = isDraining ? "Resume" : "Drain";
  const propose = () =>
    confirm(outcome, {
      title: `${verb} ${name}?`,
      body: [
        h(
          "p",
          "",
          isDraining ? "It will take tasks again." : "It finishes its runs, and takes no new task.",
        ),
      ],
      verb,
      async action() {
        await post(`fleet/hosts/${encodeURIComponent(id)}/${verb.toLowerCase()}`);
        return isDraining ? `${name} takes tasks again.` : `${name} is draining.`;
      },
    });
  const state = isDraining ? badge("warn", "draining") : badge("good", "alive");
  return h(
    "li",
    "row",
    h("strong", "", name),
    isAlive ? state : badge("bad", "not answering"),
    h(
      "span",
      "grow faint",
      dotted(
        `${running} of ${concurrency} places taken`,
        labels.join(", "),
        `version ${version}`,
        `heard at ${when(lastHeartbeat)}`,
      ),
    ),
    may("admin") && isAlive && button(verb, propose),
  );
}
