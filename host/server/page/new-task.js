// This module draws the form for a new task.

import { form } from "./actions.js";
import { link, runLink } from "./address.js";
import { every, get, post, postOnce } from "./api.js";
import { capInput, choice, field, fill, h, newNotice, redrawing, select } from "./dom.js";
import { draft } from "./drafts.js";
import { may } from "./session.js";

/** @import {ListedPlugin, Parameter, Reply, Route} from "../page-types/api.js" */

/** @param {AbortSignal} signal */
export function newTask(signal) {
  const title = h("h1", "", "New task");
  if (!may("submit")) return [title, h("p", "card", "This token can read, but not start tasks.")];
  const typed = draft("task");
  const text = typed.keep(
    "text",
    h("textarea", { rows: 5, required: true, placeholder: "What should the agent do?" }),
  );
  const model = typed.keep("model", h("input", { placeholder: "The usual one" }));
  const verify = typed.keep(
    "verify",
    h("input", { placeholder: "Such as npm test", spellcheck: false }),
  );
  const cap = typed.keep("cap", Object.assign(capInput(), { placeholder: "The pattern's own" }));
  const [pattern, place] = [patternFields(typed, text, signal), placeFields(typed, signal)];
  const [notice, submit] = [newNotice(), h("button", "primary", "Run")];

  async function send() {
    const { taskId } = await postOnce("/v1/tasks", {
      body: {
        text: text.value,
        ...pattern.values(),
        ...place.values(),
        costCapUsd: cap.value ? Number(cap.value) : undefined,
        model: (may("admin") && model.value.trim()) || undefined,
        verify: (may("admin") && verify.value.trim()) || undefined,
      },
    });
    typed.clear();
    location.assign(runLink(taskId));
  }
  const limits = h(
    "div",
    "fields",
    may("admin") && field("Model", model),
    field("Cost cap in dollars", cap),
    may("admin") && field("Check", verify, "A command that must pass."),
  );
  const element = form(
    submit,
    notice,
    send,
    field("Task", text),
    pattern.element,
    place.element,
    limits,
    notice,
    submit,
  );
  return [title, h("div", "card", element)];
}

/**
 * @param {ReturnType<typeof draft>} typed
 * @param {HTMLTextAreaElement} text
 * @param {AbortSignal} signal
 */
function patternFields(typed, text, signal) {
  const pattern = select("Pattern", [["", "Choose for me"]], "");
  const [hint, parameters] = [h("span", { role: "status" }), h("div", "fields")];
  /** @type {ListedPlugin[]} */
  let patterns = [];
  /** @type {Reply<"post", "/v1/route"> | null} */
  let route = null;

  const drawParameters = redrawing(
    parameters,
    (/** @type {[string, Parameter[]]} */ [owner, all]) =>
      all.map(({ name, description, default: usual }) => {
        const input = h("input", { name, required: usual === null, placeholder: usual ?? "" });
        return field(name, typed.keep(`param ${owner} ${name}`, input), description);
      }),
  );
  function update() {
    const chosen = patterns.find(({ name }) => name === (pattern.value || route?.pattern));
    drawParameters([chosen?.name ?? "", chosen?.requested?.params ?? []]);
    const routed = chosen
      ? `Goes to ${chosen.name}: ${route?.reasoning}`
      : route && "No pattern claims this, so you will be asked to pick one.";
    const lacksGrant = chosen && !chosen.grant.granted;
    fill(
      hint,
      pattern.value ? chosen?.requested?.description : routed,
      lacksGrant && h("a", { href: link("plugins", { q: chosen.name }) }, " It has no grant yet."),
    );
  }
  async function findRoute() {
    const asked = text.value;
    const found = asked.trim()
      ? await post("/v1/route", { body: { text: asked } }).catch(() => null)
      : null;
    if (asked !== text.value) return;
    route = found;
    update();
  }
  let timer = 0;
  text.addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(findRoute, 250);
  });
  pattern.onchange = update;
  untilLoaded("/v1/plugins", signal, (all) => {
    patterns = all.filter((plugin) => plugin.kind === "pattern");
    pattern.append(...patterns.map(({ name }) => new Option(name)));
    typed.keep("pattern", pattern);
    update();
    findRoute();
  });
  return {
    element: h("div", "", field("Pattern", pattern, hint), parameters),
    values() {
      const given = [...parameters.querySelectorAll("input")].filter(({ value }) => value);
      return {
        pattern: pattern.value || undefined,
        param: Object.fromEntries(given.map(({ name, value }) => [name, value])),
      };
    },
  };
}

/** @param {ReturnType<typeof draft>} typed @param {AbortSignal} signal */
function placeFields(typed, signal) {
  const kind = typed.keep(
    "kind",
    select(
      "Works in",
      [
        ["dir", "A folder on the host"],
        ["repo", "A repository, by its URL"],
      ],
      "",
    ),
  );
  const dir = typed.keep("dir", h("input", { spellcheck: false }));
  const repo = typed.keep("repo", h("input", { spellcheck: false, placeholder: "https://…" }));
  // This choice outlasts the task that it was made for.
  const habit = draft("habits");
  const worktree = habit.keep("worktree", h("input", { type: "checkbox", checked: true }));
  let usual = true;
  const [roots, repos] = [h("span"), h("span")];
  const [dirField, repoField] = [field("Folder", dir, roots), field("Repository", repo, repos)];
  const apart = choice(worktree, "In a worktree, which leaves a repository's folder as it is");
  const isRepo = () => kind.value === "repo";
  function update() {
    dirField.hidden = apart.hidden = repo.required = isRepo();
    repoField.hidden = !isRepo();
  }
  kind.onchange = update;
  update();
  untilLoaded("/v1/host", signal, (host) => {
    dir.placeholder = host.roots[0];
    usual = host.worktree;
    if (!habit.has("worktree")) worktree.checked = usual;
    fill(roots, `Inside ${host.roots.join(" or ")}.`);
    fill(
      repos,
      host.repos.length
        ? `One of ${host.repos.join(", ")}.`
        : "This host allows none yet: config.toml has no repos under [serve].",
    );
  });
  // If the choice is left to the host, it works directly in a folder that can have no worktree.
  const wish = () => (worktree.checked && usual ? undefined : worktree.checked);
  return {
    element: h("div", "", h("div", "fields", field("Works in", kind), dirField, repoField), apart),
    values: () =>
      isRepo()
        ? { repo: repo.value.trim() }
        : { dir: dir.value.trim() || undefined, worktree: wish() },
  };
}

/**
 * @template {Route<"get">} R
 * @param {R} route
 * @param {AbortSignal} signal
 * @param {(reply: Reply<"get", R>) => void} use
 */
function untilLoaded(route, signal, use) {
  const loaded = new AbortController();
  every(2000, AbortSignal.any([signal, loaded.signal]), null, async () => {
    use(await get(route, { signal }));
    loaded.abort();
  });
}
