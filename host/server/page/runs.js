// The form for a new task, and the list of runs.

import { every, get, post } from "./api.js";
import { attempt, badge, dollars, fill, h, newNotice, redrawing, runLink } from "./dom.js";

/** @typedef {import("./api.js").Json} Json */

/** @param {AbortSignal} signal */
export const runs = (signal) => [h("h1", {}, "Runs"), form(), list(signal)];

function form() {
  const notice = newNotice();
  const route = h("p", { className: "faint notice", role: "status" });
  const text = h("textarea", {
    rows: 2,
    required: true,
    ariaLabel: "Task",
    placeholder: "What should the agent do?",
  });
  const dir = h("input", {
    className: "grow",
    ariaLabel: "Folder",
    placeholder: "Folder (default: the host's root)",
  });
  const verify = h("input", {
    className: "grow",
    ariaLabel: "Check",
    placeholder: "Command that must pass (optional)",
  });
  const worktree = h("input", { type: "checkbox" });
  const button = h("button", "primary", "Run");

  let timer = 0;
  text.oninput = () => {
    clearTimeout(timer);
    timer = setTimeout(async () => {
      const asked = text.value;
      const answer = asked.trim() && (await post("route", { text: asked }).catch(() => null));
      if (asked !== text.value) return;
      fill(
        route,
        answer &&
          (answer.pattern === "unknown"
            ? "No pattern claims this, so you will be asked to pick one."
            : `Goes to ${answer.pattern}: ${answer.reasoning}`),
      );
    }, 200);
  };
  /** @param {SubmitEvent} event */
  const onsubmit = async (event) => {
    event.preventDefault();
    button.disabled = true;
    const task = {
      text: text.value,
      dir: dir.value,
      verify: verify.value || undefined,
      worktree: worktree.checked,
    };
    await attempt(notice, async () => location.assign(runLink((await post("tasks", task)).taskId)));
    button.disabled = false;
  };
  return h(
    "form",
    { className: "card", onsubmit },
    text,
    route,
    h("div", "row", dir, verify, h("label", {}, worktree, " Worktree"), button),
    notice,
  );
}

/** @param {AbortSignal} signal */
function list(signal) {
  const [notice, rows] = [newNotice(), h("ul", "list", h("li", "faint", "Loading…"))];
  const search = h("input", {
    type: "search",
    className: "grow",
    ariaLabel: "Search",
    placeholder: "Search tasks",
  });
  const statuses = ["queued", "running", "awaiting-confirm", "completed", "failed", "aborted"];
  const status = h(
    "select",
    { ariaLabel: "Status" },
    h("option", { value: "" }, "any status"),
    ...statuses.map((it) => h("option", {}, it)),
  );
  const [newer, older] = [h("button", {}, "Newer"), h("button", {}, "Older")];
  let cursors = [""];
  let next = "";

  const draw = redrawing(
    rows,
    (/** @type {{tasks: Json[], filtered: boolean}} */ { tasks, filtered }) =>
      tasks.length
        ? tasks.map(row)
        : [
            h(
              "li",
              "faint",
              filtered ? "No task matches." : "No runs yet. Describe a task above to start one.",
            ),
          ],
  );
  const query = () =>
    String(
      new URLSearchParams({
        limit: "20",
        q: search.value,
        status: status.value,
        cursor: cursors.at(-1) ?? "",
      }),
    );
  const load = async () => {
    const asked = query();
    const page = await get(`tasks?${asked}`, signal);
    if (asked !== query()) return;
    next = page.next;
    [newer.disabled, older.disabled] = [cursors.length === 1, !next];
    draw({ tasks: page.tasks, filtered: Boolean(search.value || status.value) });
  };
  /** @param {() => string[]} place */
  const goTo = (place) => () => {
    cursors = place();
    attempt(notice, load);
  };
  search.oninput = status.onchange = goTo(() => [""]);
  newer.onclick = goTo(() => ["", ...cursors.slice(1, -1)]);
  older.onclick = goTo(() => [...new Set([...cursors, next])]);
  every(1500, signal, notice, load);
  return h(
    "section",
    "card",
    h("div", "row", search, status),
    notice,
    rows,
    h("div", "row", newer, older),
  );
}

/** @param {Json} task */
function row(task) {
  const facts = [
    task.pattern,
    task.costUsd ? dollars(task.costUsd) : "",
    task.interventions.length ? `interventions: ${task.interventions.length}` : "",
    new Date(task.occurredAt).toLocaleString(),
  ];
  return h(
    "li",
    "row",
    badge(task.status),
    h(
      "a",
      { className: "grow", href: runLink(task.taskId) },
      task.taskText.slice(0, 140) || task.taskId,
    ),
    h("span", "faint", facts.filter(Boolean).join(" · ")),
  );
}
