// This module says in plain words what a plugin asks for and what it has.

import { dollars } from "./format.js";

/** @import {Plugin} from "../page-types/api.js" */

/** @type {Record<string, string>} */
const TOOLS = {
  Agent: "Start subagents",
  Bash: "Run any command",
  Edit: "Change files",
  Glob: "List files",
  Grep: "Search in files",
  Read: "Read files",
  WebFetch: "Fetch web pages",
  WebSearch: "Search the web",
  Write: "Create and overwrite files",
};

/** @param {string} tool */
export const isShell = (tool) => /^Bash($|\()/.test(tool);

/** @param {string} tool */
export function toolInWords(tool) {
  const [, name = tool, scope] = tool.match(/^(\w+)\((.*)\)$/) ?? [];
  if (name === "Bash" && scope) return `Run commands that match ${scope} (Bash)`;
  if (!Object.hasOwn(TOOLS, name)) return `Use the tool ${tool}`;
  return `${TOOLS[name]}${scope ? `, only ${scope}` : ""} (${name})`;
}

/** @param {Plugin} plugin */
export function asksFor({ kind, requested, readsWorkspace, details, tools: offered = [] }) {
  if (!requested) return [];
  const { tools, maxCostUsd, origins, secrets, models } = requested;
  return [
    ...(details.leavesToolsOpen
      ? ["It names no tools, and takes those that you choose"]
      : tools.map(toolInWords)),
    ...offered.map(
      ({ name, readOnly }) =>
        `Give the agent the tool ${name}, which ${readOnly ? "only reads" : "may change things"}`,
    ),
    ...(offered.length ? ["Send whatever the agent passes to its tools off this machine"] : []),
    ...(readsWorkspace ? ["Look at the task's folder itself"] : []),
    ...(maxCostUsd ? [`Spend up to ${dollars(maxCostUsd)} a run`] : []),
    ...origins.map((origin) =>
      kind === "pattern" ? `Reach ${origin} from the sandbox` : `Send data to ${origin}`,
    ),
    ...secrets.map((name) => `Use the secret ${name}`),
    ...models.map((name) => `Choose the model ${name}`),
  ];
}

/** @param {Plugin} plugin */
export function has(plugin) {
  const { kind, grant, details } = plugin;
  const own =
    kind === "pattern"
      ? [
          ...grant.tools.map(toolInWords),
          ...(grant.toolboxes ?? []).map((name) => `Use the toolbox ${name}`),
          `Spend up to ${dollars(grant.maxCostUsd)} a run`,
          ...grant.hosts.map((host) => `Reach ${host} from the sandbox`),
          ...grant.models.map((name) => `Choose the model ${name}`),
          ...grant.runners.map((name) => `Choose the runner ${name}`),
        ]
      : grant.origins.map((origin) => `Send data to ${origin}`);
  const unasked = (grant.unasked ?? []).map((name) => `Run its tool ${name} without approval`);
  return [...own, ...unasked, ...details.secrets.map((name) => `Use the secret ${name}`)];
}

/** Says how a pattern's runs are confined. @param {Plugin} plugin */
export function confinement({ kind, grant, details }) {
  if (kind !== "pattern") return null;
  const sandbox = details.sandboxed ? "Its runs are sandboxed." : "Its runs are not sandboxed.";
  if (!grant.granted) return `${sandbox} With no grant, it is kept to the task's folder.`;
  return !details.sandboxed && grant.tools.some(isShell)
    ? `${sandbox} With commands, it can do all that you can.`
    : sandbox;
}

/** Says for which bytes a plugin's grant holds. @param {Plugin} plugin */
export function grantTerms({ grant, source, details }) {
  if (!grant.granted) return "None";
  if (source === "bundled") return "Comes with the host, and follows its updates";
  return details.followsUpdates
    ? "Follows updates: a new file keeps it"
    : "Holds only for this digest: a new file needs a new grant";
}
