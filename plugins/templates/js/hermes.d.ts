// The types of wit/plugin.wit, as JavaScript sees them.

declare namespace Hermes {
  type Pairs = [string, string][];
  type Task = { id: string; text: string; context: Pairs };
  type MemoryHit = {
    name: string;
    body: string;
    sourceTag: string;
    referenceTime?: string;
    score?: number;
    extra: Pairs;
  };
  type Manifest = {
    name: string;
    version: string;
    description: string;
    tools: string[];
    maxCostUsd?: number;
    httpOrigins: string[];
    secrets: string[];
    extra: Pairs;
  };
  type Claim = { confidence: number; reasoning: string };
  type Plan = {
    prompt: string;
    systemPrompt: string;
    allowedTools: string[];
    maxCostUsd?: number;
    hints: Pairs;
  };
  type ToolCall = { tool: string; input: string; context: Pairs };
  type Step = { call: ToolCall; output: string; failed: boolean; extra: Pairs };
  type Advice = { tag: "proceed" } | { tag: "nudge" | "confirm" | "stop"; val: string };
  type Entry = { name: string; isFolder: boolean; size: Count };
  type Change = { path: string; status: string; added: Count; removed: Count };
  /** A 64-bit number, whose type depends on the engine. Pass it through `Number()`. */
  type Count = number | bigint;
  type Report = {
    name: string;
    number: number;
    summary: string;
    answer?: string | null;
    changes: Change[];
    check?: boolean | null;
    warnings: Pairs;
    extra: Pairs;
  };
  type Stage = {
    name: string;
    prompt: string;
    systemPrompt: string;
    allowedTools: string[];
    hints: Pairs;
    continues?: string;
    approval?: string;
  };
  type Conclusion = { summary: string; answer?: string };
  type Decision = { tag: "next"; val: Stage } | { tag: "finish" | "fail"; val: Conclusion };

  interface About {
    describe(): Manifest;
  }
  interface Pattern {
    classify(task: Task): Claim | undefined;
    /** To decline, throw a string. */
    prepare(task: Task, past: MemoryHit[]): Plan;
  }
  interface Watcher {
    beforeCall(task: Task, call: ToolCall, steps: Step[], notes: string): [Advice, string];
    beforeFinish(task: Task, summary: string, steps: Step[], notes: string): [Advice, string];
  }
  interface Workflow {
    afterStage(task: Task, report: Report, notes: string): [Decision, string];
  }
}

/** Closed during `describe` and `classify`. Each function throws if something is in its way. */
declare module "hermes:plugin/workspace@1.2.0" {
  export function listFolder(path: string): Hermes.Entry[];
  export function readFile(path: string): string;
  export function changes(): Hermes.Change[];
  export function diff(): string;
}

declare module "hermes:plugin/host@1.2.0" {
  export function log(level: "debug" | "info" | "warn" | "error", message: string): void;
  export function setting(key: string): string | undefined;
}
