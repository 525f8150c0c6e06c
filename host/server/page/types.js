// The parts of the API's replies that the page reads. /openapi.json describes them in full.

/** @typedef {"read" | "submit" | "admin"} Role */
/** @typedef {{name: string, role: Role}} Caller */
/** @typedef {{version: string, roots: string[], repos: string[], worktree: boolean, problems: string[]}} Host */
/** @typedef {{kind: string, detail: string}} Warning */
/** @typedef {{path: string, status: string, added: number, removed: number}} FileChange */
/** @typedef {{files: FileChange[], omitted?: number, ignored?: FileChange[]}} Changes */
/** @typedef {{branch: string, commit: string, pushed: boolean, pullRequest: string | null}} Landed */
/** @typedef {{id: string, taskId: string, text: string, choices: string[], expiresAt: string | null}} Question */
/** @typedef {string | {tag: string, href?: string, start?: number, children: Markup[]}} Markup */
/** @typedef {{kind: string, old?: number, new?: number, text: string}} DiffLine */
/** @typedef {{lines: DiffLine[], notes: string[]}} Lines */

/**
 * @typedef {object} Stage
 * @property {string} name
 * @property {string} status
 * @property {boolean | null} verified
 * @property {Changes | null} changes
 * @property {number | null} costUsd
 * @property {string | null} model
 */

/**
 * @typedef {object} Task
 * @property {string} taskId
 * @property {string} taskText
 * @property {string} dir
 * @property {string | null} repo
 * @property {string | null} origin
 * @property {string | null} parentId
 * @property {string | null} token
 * @property {string} pattern
 * @property {string} runner
 * @property {string | null} model
 * @property {string} status
 * @property {number} durationMs
 * @property {number | null} costUsd
 * @property {number | null} costCapUsd
 * @property {number | null} awaitedBudgetUsd
 * @property {string} summary
 * @property {unknown} result
 * @property {Stage[]} stages
 * @property {boolean | null} verified
 * @property {string | null} branch
 * @property {string | null} worktree
 * @property {string} occurredAt
 * @property {Changes | null} changes
 * @property {Warning[]} warnings
 * @property {Landed | null} landed
 * @property {boolean} landing
 * @property {boolean} undone
 * @property {boolean} discarded
 * @property {Question | null} question
 * @property {number} [priority]
 * @property {string[]} [labels]
 */

/** @typedef {{task: Task, isFollowUp: boolean, summary: Markup[], stageSummaries: Markup[][]}} Turn */

/**
 * @typedef {{kind: "config", problem: string}
 *   | {kind: "budget", neededUsd: number, leftUsd: number, budgetUsd: number}
 *   | {kind: "folder", holder: string}
 *   | {kind: "place", running: number, queued: number}} Obstacle
 */

/**
 * @typedef {object} Report
 * @property {Turn[]} thread
 * @property {boolean} canNudge
 * @property {boolean} hasStarted
 * @property {boolean} isDismissed
 * @property {Obstacle | null} waitsFor
 */

/**
 * @typedef {object} LogEvent
 * @property {string} kind
 * @property {Record<string, any>} payload Its fields depend on the kind.
 * @property {string} [occurredAt]
 * @property {Markup[]} [markup]
 * @property {Lines} [diff]
 */

/**
 * @typedef {object} Entry
 * @property {string} taskId
 * @property {string} taskText
 * @property {string} place
 * @property {string} pattern
 * @property {string} status
 * @property {boolean} isWaiting
 * @property {string} occurredAt
 * @property {number | null} costUsd
 * @property {string | null} cause
 * @property {boolean | null} verified
 * @property {Warning[]} warnings
 * @property {number | null} files
 * @property {number} added
 * @property {number} removed
 * @property {number} earlier
 * @property {boolean} isLanded
 * @property {boolean} isUndone
 * @property {boolean} isDiscarded
 */

/**
 * @typedef {object} Briefing
 * @property {Entry[]} review
 * @property {Entry[]} failures
 * @property {Entry[]} others
 * @property {Entry[]} running
 * @property {number} queued
 * @property {{tasks: number, costUsd: number, unknownCosts: number}} spend
 * @property {boolean} isCut
 */

/** @typedef {{name: string, description: string, default: string | null}} Parameter */
/** @typedef {{tools: string[], maxCostUsd: number | null, origins: string[], models: string[]}} Powers */

/**
 * @typedef {object} PluginDetails
 * @property {boolean} sandboxed
 * @property {boolean} followsUpdates
 * @property {boolean} leavesToolsOpen
 * @property {string[]} secrets
 * @property {string | null} installedFrom
 * @property {string | null} signedBy
 * @property {boolean} canRollBack
 * @property {boolean} isInUse
 * @property {string | null} failure
 * @property {number} backlog
 */

/**
 * @typedef {object} Plugin
 * @property {string} name
 * @property {string} kind
 * @property {string} version
 * @property {string} digest
 * @property {string} status
 * @property {string | null} reason
 * @property {string | null} warning
 * @property {string} source
 * @property {Powers & {description: string, secrets: string[], params: Parameter[]} | null} requested
 * @property {Powers & {granted: boolean, runners: string[], hosts: string[]}} grant
 * @property {boolean} readsWorkspace
 * @property {PluginDetails} details
 */

export {};
