// The API's types under the names that the page uses. They all come from openapi.d.ts, which is
// generated. Only the type checker reads this folder.

import type { components, paths } from "./openapi.js";

/** The document marks a field that may be null as optional too, though a reply gives the null. */
type Sent<T> = T extends (infer Item)[]
  ? Sent<Item>[]
  : T extends object
    ? { [K in keyof T as null extends T[K] ? K : never]-?: Sent<T[K]> } & {
        [K in keyof T as null extends T[K] ? never : K]: Sent<T[K]>;
      }
    : T;
type Schema<Name extends keyof components["schemas"]> = Sent<components["schemas"][Name]>;
type Json<T> = T extends { content: { "application/json": infer Content } } ? Content : never;

type Method = "get" | "post";
type Operation<M extends Method, R extends keyof paths> = NonNullable<paths[R][M]>;

export type Route<M extends Method> = {
  [R in keyof paths]: [Operation<M, R>] extends [never] ? never : R;
}[keyof paths];

/** A route that queues a task answers 202, and keeps 200 for a dry run. */
export type Reply<M extends Method, R extends keyof paths> =
  Operation<M, R> extends { responses: { 202: infer Accepted } }
    ? Sent<Json<Accepted>>
    : Operation<M, R> extends { responses: { 200: infer Done } }
      ? Sent<Json<Done>>
      : never;

/** These are the parts of a request to a route. */
export type Parts<M extends Method, R extends keyof paths> = Pick<
  Operation<M, R>["parameters"],
  "path" | "query"
> & {
  body?: Operation<M, R> extends { requestBody: infer Body } ? Json<Body> : never;
  signal?: AbortSignal;
};

export type Briefing = Schema<"Briefing">;
export type Caller = Schema<"Caller">;
export type Changes = Schema<"Changes">;
export type Conflict = Schema<"Conflict">;
export type DiffLine = Schema<"DiffLine">;
export type Entry = Schema<"BriefingEntry">;
export type FileDiff = Schema<"FileDiff">;
export type FollowedPullRequest = Schema<"FollowedPullRequest">;
export type Host = Schema<"HostFacts">;
export type Landed = Schema<"Landed">;
export type LandingPreview = Schema<"LandingPreview">;
export type Lines = Schema<"Lines">;
export type Markup = Schema<"Markup">;
export type Member = Schema<"FleetHost">;
export type Note = Schema<"Note">;
export type Obstacle = Schema<"Obstacle">;
export type Parameter = Schema<"Parameter">;
export type PatternStats = Schema<"Stats">;
export type PluginAction = Schema<"PluginAction">;
export type Problem = Schema<"Problem">;
export type Question = Schema<"Question">;
export type Remedy = Schema<"Remedy">;
export type Report = Schema<"Report">;
export type Review = Schema<"Review">;
export type Role = Schema<"Role">;
export type Schedule = Schema<"Schedule">;
export type Task = Schema<"Task">;
export type TaskAction = Schema<"TaskAction">;
export type Turn = Schema<"RenderedTurn">;
export type Warning = Schema<"Warning">;

export type ListedPlugin = Schema<"DetailedPlugin">;
/** This is a plugin whose details were asked for. */
export type Plugin = ListedPlugin & { details: Schema<"PluginDetails"> };

/** The fields of the payload depend on the kind, which the document does not describe. */
export type LogEvent = Omit<Schema<"RenderedEvent">, "payload"> & { payload: Record<string, any> };
