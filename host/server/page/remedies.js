// This module words the host's remedies in terms of the page's controls.

import { dollars } from "./format.js";

/** @import {Remedy} from "../page-types/api.js" */

/**
 * Returns the remedy in words, or an empty string where the page's own controls say enough.
 * @param {Remedy | null | undefined} remedy
 * @returns {string}
 */
export function remedyInWords(remedy) {
  if (!remedy) return "";
  switch (remedy.kind) {
    case "choose-pattern":
      return "Choose a pattern for it.";
    case "other-pattern":
      return "Choose another pattern.";
    case "enable-pattern":
      return "Enable and grant one under Plugins.";
    case "grant":
      return "Grant them under Plugins.";
    case "answer-in-follow-up":
      return "Continue it with your answer.";
    case "run-attended":
      return "Retry it here, and you will be asked.";
    case "raise-cost-cap":
      return remedy.command
        ? "Its work so far is kept. A follow-up goes on from there, with a new cap."
        : "Retry it with a higher cost cap.";
    case "raise-setting":
      return `Raise ${remedy.key} in config.toml, and retry it.`;
    case "other-model":
      return "Or retry it with another model.";
    case "describe-task":
      return "Say what to do.";
    case "correct-option":
      return "Correct that field, or leave it empty.";
    case "drop-options":
      return "Leave that choice as it was.";
    case "use-worktree":
      return "Or start it again, with the worktree ticked.";
    case "name-plugin":
      return "Fill in the name.";
    case "install-plugin":
      return "Install the version that you want.";
    case "choose-grant":
      return "Tick what it may do.";
    case "grant-hosts":
      return "Grant it hosts for its runs instead.";
    case "grant-origins":
      return "Grant it origins instead.";
    case "raise-time-limit":
      return "Raise time-limit in config.toml, and retry it.";
    case "fit-budget": {
      const lower = remedy.leftUsd > 0 ? `set a cost cap of ${dollars(remedy.leftUsd)}, ` : "";
      return `Wait, ${lower}or raise daily-budget-usd in config.toml.`;
    }
    case "leave-sandbox":
      return remedy.setting
        ? `To run without the sandbox, and so with all your rights, set sandbox = false ${remedy.setting}.`
        : "The task itself asks for the sandbox.";
    case "leave-strict":
      return "To go on all the same, set strict = false in config.toml.";
    case "retry":
      return "Retry starts it again.";
    case "existing-folder":
      return "Give a folder that exists.";
    case "served-folder":
      return "Give a folder inside one of them.";
    case "work-in-place":
      return "To work in that folder itself, untick the worktree.";
    case "give-parameter":
      return `Fill in ${remedy.name}.`;
    case "drop-parameter":
      return `Leave out ${remedy.name}.`;
    case "find-task":
      return "Look for it under Runs.";
    case "undo":
      return "Undo puts its changes back.";
    case "redo":
      return "Redo brings its changes back.";
    case "take-patch":
      return "The patch can still be downloaded.";
    case "approve":
    case "see-warnings":
    case "unknown":
      return "";
  }
}
