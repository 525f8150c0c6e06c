// This module holds the dialogs that change a plugin.

import { get, post, removePlugin } from "./api.js";
import { capInput, choice, dotted, facts, field, fill, folded, h, output } from "./dom.js";
import { count, visible } from "./format.js";
import { isShell, toolInWords } from "./powers.js";

/** @import {Proposal} from "./actions.js" */
/** @import {Plugin} from "../page-types/api.js" */

/** A file of this size still fits into the API's largest body once it is in base64. */
const LARGEST_UPLOAD = 1_500_000;
const READING = ["Read", "Grep", "Glob"];

/** A note of several lines is a diff, and is folded. @param {string} done @param {{notes: string[]}} reply */
function withNotes(done, { notes }) {
  const [lines, diffs] = [false, true].map((isLong) =>
    notes.filter((it) => it.includes("\n") === isLong),
  );
  const fold = (/** @type {string} */ diff) =>
    folded(["What has changed in it"], () => [output(diff)]);
  return h("span", "", [done, ...lines].join("\n"), ...diffs.map(fold));
}

/** Shows what a skill would have the agent read and run. @param {Plugin} plugin */
export function skillContents({ name, isMarkdown }) {
  const load = () => {
    const element = h("div", "", h("p", "faint", "Loading…"));
    get("/v1/plugins/{name}/skill", { path: { name } }).then(
      ({ text, scripts, files, mcpTools }) =>
        fill(
          element,
          facts([
            ["Scripts", visible(scripts.join(", ")) || "None"],
            ["Other files", visible(files.join(", "))],
            ["MCP tools", mcpTools.join(", ")],
          ]),
          output(visible(text)),
        ),
      (error) => fill(element, h("p", "bad", error.message)),
    );
    return [element];
  };
  return isMarkdown && folded(["Its text, scripts and MCP tools"], load);
}

/** @param {{name: string, collection?: string | null}} plugin @returns {Proposal} */
export function remove({ name, collection }) {
  const what = collection
    ? "All skills of the collection go, with their grants."
    : "Its file and its grant go.";
  return {
    title: `Remove ${collection ?? name}?`,
    body: [h("p", "", `${what} A bundled plugin that it has replaced comes back.`)],
    verb: "Remove",
    isRisky: true,
    action: () => removePlugin(collection ?? name).then(() => `Removed ${collection ?? name}.`),
  };
}

/** @param {string} collection @param {Plugin[]} members @returns {Proposal} */
export function grantAll(collection, members) {
  const tools = new Set(members.flatMap(({ requested }) => requested?.tools ?? []));
  return {
    title: `Grant ${count(members.length, "skill")} of ${collection}?`,
    body: [
      h("p", "", "Each gets what it asks for, and runs in the sandbox. Between them, they may:"),
      h("ul", "bullets", ...[...tools].map((tool) => h("li", "", toolInWords(tool)))),
    ],
    verb: "Grant",
    isRisky: true,
    async action() {
      for (const { name, digest } of members) {
        const body = { digest, requested: true, sandbox: true };
        await post("/v1/plugins/{name}/grant", { path: { name }, body });
      }
      return "They have their grants.";
    },
  };
}

/** @returns {Proposal} */
export function install() {
  const input = () => h("input", { spellcheck: false });
  const [source, name, digest, path, ref] = [input(), input(), input(), input(), input()];
  const file = h("input", { type: "file", accept: ".wasm,.md" });
  const given = (/** @type {HTMLInputElement} */ { value }) => value.trim() || undefined;
  return {
    title: "Install a plugin",
    body: [
      field(
        "Source",
        source,
        "An https:// or oci:// address, a git repository, or a path inside the host's roots.",
      ),
      field("Or a file", file, "A .wasm or .md file of up to 1.5 MB."),
      field("Name", name, "It is needed only to replace another plugin, or if the file has none."),
      folded(["More"], () => [
        field("Digest", digest, "It is refused unless it has this SHA-256 digest."),
        h("div", "fields", field("Path in the repository", path), field("Ref", ref)),
      ]),
      h("p", "faint", "A new plugin gets no grant. You will see what it asks for first."),
    ],
    verb: "Install",
    async action() {
      const chosen = file.files?.[0];
      if (Boolean(chosen) === Boolean(given(source)))
        throw new Error("Give either a source or a file.");
      const reply = await post("/v1/plugins", {
        body: {
          source: given(source),
          file: chosen && { name: chosen.name, base64: await inBase64(chosen) },
          name: given(name),
          digest: given(digest),
          path: given(path),
          ref: given(ref),
        },
      });
      return withNotes(`Installed ${reply.plugin.collection ?? reply.plugin.name}.`, reply);
    },
  };
}

/** @param {File} file */
async function inBase64(file) {
  if (file.size > LARGEST_UPLOAD)
    throw new Error("The file is over 1.5 MB. Give its address as the source.");
  const bytes = new Uint8Array(await file.arrayBuffer());
  return btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join(""));
}

/**
 * Makes a checkbox for each thing that is asked for or held.
 * @param {string[]} offered
 * @param {string[]} held
 * @param {string[]} ticked
 * @param {(item: string) => string} inWords
 */
function boxes(offered, held, ticked, inWords) {
  const all = [...new Set([...offered, ...held])].map((value) =>
    h("input", { type: "checkbox", value, checked: ticked.includes(value) }),
  );
  return {
    elements: all.map((box) => choice(box, inWords(box.value))),
    chosen: () => all.filter((box) => box.checked).map((box) => box.value),
  };
}

/** @param {Plugin} plugin @returns {Proposal} */
export function grant(plugin) {
  const { name, digest, source, details } = plugin;
  const powers = plugin.kind === "pattern" ? patternPowers(plugin) : adapterPowers(plugin);
  const follows = h("input", {
    type: "checkbox",
    checked: details.followsUpdates && source !== "bundled",
  });
  return {
    title: `Let ${name}…`,
    body: [
      skillContents(plugin),
      ...powers.elements,
      source !== "bundled" && choice(follows, "Keep this grant when its file changes"),
      facts([
        ["Signed by", source !== "bundled" && (details.signedBy ?? "nobody")],
        ["Digest", digest && h("code", "", digest)],
      ]),
    ],
    verb: "Grant",
    isRisky: true,
    async action() {
      const reply = await post("/v1/plugins/{name}/grant", {
        path: { name },
        body: { digest, followUpdates: follows.checked, ...powers.chosen() },
      });
      return withNotes(`${name} has its grant.`, reply);
    },
  };
}

/** @param {Plugin} plugin */
function patternPowers({ requested, grant: held, details }) {
  /** @param {string[]} asked @param {string[]} has @param {(item: string) => string} inWords */
  const group = (asked, has, inWords) =>
    boxes(asked, held.granted ? has : [], held.granted ? has : asked, inWords);
  const tools = details.leavesToolsOpen
    ? boxes([...READING, "Edit", "Write", "Bash"], held.tools, held.tools, toolInWords)
    : group(requested?.tools ?? [], held.tools, toolInWords);
  const hosts = group(
    requested?.origins ?? [],
    held.hosts,
    (host) => `Reach ${host} from the sandbox`,
  );
  const models = group(
    requested?.models ?? [],
    held.models,
    (model) => `Choose the model ${model}`,
  );
  const usual = (held.granted ? null : requested?.maxCostUsd) ?? held.maxCostUsd;
  const cap = Object.assign(capInput(), { required: true, value: String(usual) });
  const sandbox = h("input", { type: "checkbox", disabled: details.sandboxed });
  sandbox.checked =
    details.sandboxed ||
    (!held.granted && (details.leavesToolsOpen || tools.chosen().some(isShell)));
  const danger = h("p", "warn", "With commands and no sandbox, it can do all that you can.");
  const element = h(
    "div",
    "",
    ...tools.elements,
    ...hosts.elements,
    ...models.elements,
    field("Spend on one run, in dollars, up to", cap),
    choice(sandbox, "Run it in the sandbox, away from your other files and keys"),
    danger,
  );
  const warn = () => {
    danger.hidden = sandbox.checked || !tools.chosen().some(isShell);
  };
  element.onchange = warn;
  warn();
  return {
    elements: [element],
    chosen: () => ({
      tools: tools.chosen(),
      hosts: hosts.elements.length ? hosts.chosen() : undefined,
      models: models.elements.length ? models.chosen() : undefined,
      maxCostUsd: Number(cap.value),
      sandbox: sandbox.checked && !details.sandboxed,
    }),
  };
}

/** @param {Plugin} plugin */
function adapterPowers({ requested, grant: held }) {
  const asked = requested?.origins ?? [];
  const origins = boxes(
    asked,
    held.origins,
    held.granted ? held.origins : asked,
    (origin) => `Send your tasks' data to ${origin}`,
  );
  const secrets = (requested?.secrets ?? []).map((name) =>
    h("p", "", `It also asks for the secret ${name}, which only config.toml can give it.`),
  );
  return {
    elements: [...origins.elements, ...secrets],
    chosen: () => ({ origins: origins.chosen() }),
  };
}

/** @param {Plugin} plugin @returns {Proposal} */
export function revoke(plugin) {
  const rest =
    plugin.kind === "pattern"
      ? "It will only be able to read. Runs under way keep what they have."
      : "It will reach no server.";
  return {
    title: `Revoke the grant of ${plugin.name}?`,
    body: [h("p", "", rest)],
    verb: "Revoke",
    isRisky: true,
    async action() {
      const reply = await post("/v1/plugins/{name}/revoke", { path: { name: plugin.name } });
      return withNotes("Its grant has been revoked.", reply);
    },
  };
}

/** @param {Plugin} plugin @returns {Proposal} */
export function rollBack(plugin) {
  return {
    title: `Roll ${plugin.name} back?`,
    body: [
      h(
        "p",
        "",
        "The previous version comes back, with the grant that it had. This one is kept, so you can return to it.",
      ),
      facts([
        ["Now", dotted(plugin.version, plugin.digest.slice(0, 19))],
        [
          "Then",
          dotted(plugin.details.previousVersion, plugin.details.previousDigest?.slice(0, 19)),
        ],
      ]),
    ],
    verb: "Roll back",
    isRisky: true,
    async action() {
      const reply = await post("/v1/plugins/{name}/rollback", {
        path: { name: plugin.name },
        body: { digest: plugin.digest },
      });
      return withNotes("It has been rolled back.", reply);
    },
  };
}

/** Proposes to turn a plugin off, or on again. @param {Plugin} plugin @returns {Proposal} */
export function turn(plugin) {
  const isOff = plugin.status === "disabled";
  const verb = isOff ? "Enable" : "Disable";
  return {
    title: `${verb} ${plugin.name}?`,
    body: [
      h(
        "p",
        "",
        isOff
          ? "It will be used again, with the grant that it had."
          : "It will not be used until you enable it. Its file and its grant stay.",
      ),
    ],
    verb,
    isRisky: !isOff,
    async action() {
      const route = isOff ? "/v1/plugins/{name}/enable" : "/v1/plugins/{name}/disable";
      const reply = await post(route, { path: { name: plugin.name } });
      return withNotes(`It has been ${verb.toLowerCase()}d.`, reply);
    },
  };
}
