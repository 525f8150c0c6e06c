// This pattern is for the staged world. Its first stage is told the project's name, and a second
// one reports on what the first has changed.

import { changes, readFile } from "hermes:plugin/workspace@1.2.0";

const TOOLS = ["Read", "Write"];
const MAX_COST_USD = 0.5;
const INSTRUCTIONS = "Do what the prompt says, and no more.";

/** @returns {string} */
function projectName() {
  return JSON.parse(readFile("package.json")).name;
}

/** @type {Hermes.About} */
export const about = {
  describe() {
    return {
      name: "staged",
      version: "0.1.0",
      description: "Works on a Node.js project, then reports on the changed files",
      tools: TOOLS,
      maxCostUsd: MAX_COST_USD,
      httpOrigins: [],
      secrets: [],
      extra: [],
    };
  },
};

/** @type {Hermes.Pattern} */
export const pattern = {
  classify() {
    return undefined;
  },

  prepare(task) {
    let name;
    try {
      name = projectName();
    } catch {
      throw "it needs a package.json in the task's folder";
    }
    return {
      prompt: `${task.text}\n\nThe project is ${name}.`,
      systemPrompt: INSTRUCTIONS,
      allowedTools: TOOLS,
      maxCostUsd: MAX_COST_USD,
      hints: [["stage", "work"]],
    };
  },
};

/** @type {Hermes.Workflow} */
export const workflow = {
  afterStage(_task, report, notes) {
    const changed = changes().map((change) => change.path);
    if (report.name === "report") {
      const answer = JSON.stringify({ project: projectName(), changed });
      return [{ tag: "finish", val: { summary: report.summary, answer } }, notes];
    }
    const stage = {
      name: "report",
      prompt: `Report on the changed files: ${changed.join(", ")}`,
      systemPrompt: INSTRUCTIONS,
      allowedTools: ["Read"],
      hints: [],
    };
    return [{ tag: "next", val: stage }, notes];
  },
};
