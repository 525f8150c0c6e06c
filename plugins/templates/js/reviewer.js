import { diff } from "hermes:plugin/workspace@1.2.0";

/** @type {Hermes.About} */
export const about = {
  describe() {
    return {
      name: "@NAME@",
      version: "0.1.0",
      description: "@ABOUT@",
      tools: [],
      httpOrigins: [],
      secrets: [],
      extra: [],
    };
  },
};

/** Yields each line that the change adds, with its file and its number there. */
function* addedLines() {
  for (const file of `\n${diff()}`.split("\ndiff --git ")) {
    const [header, ...hunks] = file.split("\n@@ ");
    const path = header.match(/^\+\+\+ "?b\/(.*?)"?\t?$/m)?.[1];
    for (const [range, ...lines] of hunks.map((hunk) => hunk.split("\n"))) {
      let line = Number(range.match(/\+(\d+)/)?.[1]);
      for (const text of lines) {
        if (text[0] === "+") yield { path, line, text };
        if (text[0] === "+" || text[0] === " ") line += 1;
      }
    }
  }
}

/** @type {Hermes.Reviewer} */
export const reviewer = {
  review() {
    const message = "Do this now, or leave the TODO out.";
    const findings = [...addedLines()]
      .filter(({ text }) => text.includes("TODO"))
      .map(({ path, line }) => ({ path, line, message, extra: [] }));
    return { advice: findings.length ? "send-back" : "proceed", findings, extra: [] };
  },
};
