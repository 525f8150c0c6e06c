// To keep memories in a service, import { request } from "./http.js".

import * as storage from "hermes:plugin/storage@1.2.0";
import { decode, encode } from "./text.js";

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

/** @type {Hermes.Memory} */
export const memory = {
  // An event may come twice, so its key is the same each time.
  remember({ taskId, kind, payload, occurredAt }) {
    const { pattern, summary } = JSON.parse(payload);
    if (kind === "completed") {
      storage.set(`${pattern}/${occurredAt}/${taskId}`, encode(summary ?? ""));
    } else if (kind === "forgotten") {
      for (const key of storage.keys("")) {
        if (key.endsWith(`/${taskId}`)) storage.delete(key);
      }
    }
  },

  retrieve(pattern, _task, limit) {
    const newest = storage.keys(`${pattern}/`).reverse().slice(0, limit);
    return newest.map((key) => ({
      name: key.slice(key.lastIndexOf("/") + 1),
      body: decode(storage.get(key) ?? []),
      sourceTag: pattern,
      extra: [],
    }));
  },
};
