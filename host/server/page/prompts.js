// This module shows what each stage's agent was told first.

import { get } from "./api.js";
import { fill, folded, h, output } from "./dom.js";

/** @param {string} id */
export function promptsOf(id) {
  return folded(["Prompts"], () => {
    const element = h("div", "", h("p", "faint", "Loading…"));
    get("/v1/tasks/{id}/account", { path: { id } }).then(
      ({ prompts }) =>
        fill(
          element,
          prompts.length === 0 && h("p", "faint", "None is recorded."),
          ...prompts.flatMap(({ stage, prompt, systemPrompt }) => [
            h("h3", "", stage ? `System prompt of ${stage}` : "System prompt"),
            output(systemPrompt),
            h("h3", "", stage ? `Prompt of ${stage}` : "Prompt"),
            output(prompt),
          ]),
        ),
      (error) => fill(element, h("p", "bad", error.message)),
    );
    return [element];
  });
}
