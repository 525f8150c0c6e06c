import { setting } from "hermes:plugin/host@1.2.0";
import { placeholder } from "hermes:plugin/secrets@1.2.0";
import { request } from "./http.js";

const TRACKER = "https://tickets.example.org";

/** @type {Hermes.About} */
export const about = {
  describe() {
    return {
      name: "@NAME@",
      version: "0.1.0",
      description: "@ABOUT@",
      tools: [],
      httpOrigins: [TRACKER],
      secrets: ["token"],
      extra: [],
    };
  },
};

/**
 * @param {string} name
 * @param {string} description
 * @param {string[]} required The input has these texts.
 * @param {boolean} readOnly
 * @returns {Hermes.Tool}
 */
function tool(name, description, required, readOnly) {
  const properties = Object.fromEntries(required.map((field) => [field, { type: "string" }]));
  const inputSchema = JSON.stringify({ type: "object", properties, required });
  return { name, description, inputSchema, readOnly, extra: [] };
}

/** @type {Hermes.Toolbox} */
export const toolbox = {
  tools() {
    return [
      tool("lookup", "Gets a ticket by its id", ["id"], true),
      tool("comment", "Adds a comment to a ticket", ["id", "text"], false),
    ];
  },

  // The host has checked the name, and has held the input to the tool's schema.
  call(_task, name, input) {
    const { id, text } = JSON.parse(input);
    const url = `${setting("url") ?? TRACKER}/tickets/${encodeURIComponent(id)}`;
    // The host puts the real token in, on the way to a granted origin.
    const headers = { authorization: `Bearer ${placeholder("token")}` };
    const reply =
      name === "lookup" ? request("GET", url, headers) : request("POST", url, headers, { text });
    if (reply.status >= 300) throw `the tracker answered ${reply.status}: ${reply.text}`;
    return reply.text;
  },
};
