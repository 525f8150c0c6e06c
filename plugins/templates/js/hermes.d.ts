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
  type Event = { taskId: string; kind: string; payload: string; occurredAt: string };
  type Tool = {
    name: string;
    description: string;
    inputSchema: string;
    readOnly: boolean;
    extra: Pairs;
  };
  type Submission = {
    moment: string;
    pattern: string;
    summary: string;
    check?: boolean | null;
    proven?: boolean | null;
    warnings: Pairs;
    extra: Pairs;
  };
  type Finding = { path?: string; line?: number; message: string; extra: Pairs };
  type Opinion = {
    advice: "proceed" | "send-back" | "ask" | "hold";
    findings: Finding[];
    extra: Pairs;
  };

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
  /** For an error, any function of these four throws a string. */
  interface Toolbox {
    tools(): Tool[];
    call(task: Task, name: string, input: string): string;
  }
  interface Reviewer {
    review(task: Task, submission: Submission): Opinion;
  }
  interface Memory {
    remember(event: Event): void;
    retrieve(pattern: string, task: Task, limit: number): MemoryHit[];
  }
  interface Channel {
    status(event: Event, line: string): void;
    firehose(events: Event[]): void;
  }
}

/** Closed during `describe` and `classify`. Each function throws if something is in its way. */
declare module "hermes:plugin/workspace@1.2.0" {
  export function listFolder(path: string): Hermes.Entry[];
  export function readFile(path: string): string;
  export function changes(): Hermes.Change[];
  export function diff(): string;
  export function history(): string;
}

declare module "hermes:plugin/host@1.2.0" {
  export function log(level: "debug" | "info" | "warn" | "error", message: string): void;
  export function setting(key: string): string | undefined;
}

declare module "hermes:plugin/secrets@1.2.0" {
  export function placeholder(name: string): string | undefined;
}

declare module "hermes:plugin/storage@1.2.0" {
  export function get(key: string): Uint8Array | undefined;
  export function set(key: string, value: Uint8Array): void;
  export function keys(prefix: string): string[];
  function remove(key: string): void;
  export { remove as delete };
}

/** http.js wraps these two. */
declare module "wasi:http/outgoing-handler@0.2.12";
declare module "wasi:http/types@0.2.12";
