import { log, setting } from "hermes:plugin/host@1.2.0";
import { request } from "./http.js";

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

/** @type {Hermes.Channel} */
export const channel = {
  // Posts to the `url` setting, whose origin the operator must grant. An error means "later".
  status(_event, line) {
    const url = setting("url");
    if (!url) return log("info", line);
    const { status } = request("POST", url, {}, { text: line });
    if (status >= 300) throw `the service answered ${status}`;
  },

  firehose(events) {
    log("debug", `${events.length} events`);
  },
};
