// This view shows the host's schedules, the hosts of its fleet, and this browser's token.

import { button, confirm } from "./actions.js";
import { runLink } from "./address.js";
import { every, get, post } from "./api.js";
import { badge, dotted, facts, h, newNotice, newOutcome, redrawing } from "./dom.js";
import { headline, when, whenIn } from "./format.js";
import { may, signOut, whoami } from "./session.js";
import { statusBadge } from "./status.js";

/** @import {Host, Member, Reply, Route, Schedule} from "../page-types/api.js" */

/** @param {AbortSignal} signal */
export function host(signal) {
  const outcome = newOutcome();
  /**
   * @template {Route<"get">} R
   * @param {R} route
   * @param {(data: Reply<"get", R>) => import("./dom.js").Child[]} draw
   */
  function part(route, draw) {
    const [notice, element] = [newNotice(), h("div")];
    const redraw = redrawing(element, draw);
    every(3000, signal, notice, async () => redraw(await get(route, { signal })));
    return h("section", "", element, notice);
  }
  return [
    h("h1", "", "Host"),
    part("/v1/host", about),
    part("/v1/schedules", (all) => [
      h("h2", "", `Schedules: ${all.length}`),
      all.length
        ? h("ul", "card list", ...all.map(schedule))
        : h("p", "card faint", "None. They are set under [schedules] in config.toml."),
    ]),
    part("/v1/fleet", ({ isFleet, hosts }) => [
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
      h(
        "span",
        "faint",
        dotted(timezone, next ? `next: ${whenIn(next, timezone)}` : "never again"),
      ),
      lastTaskId &&
        h("a", { href: runLink(lastTaskId) }, `Last run: ${whenIn(last ?? "", timezone)}`),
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
        const route = isDraining ? "/v1/fleet/hosts/{id}/resume" : "/v1/fleet/hosts/{id}/drain";
        await post(route, { path: { id } });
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
