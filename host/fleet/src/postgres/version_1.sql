-- Text that comes from outside and may hold a NUL, such as a key, is kept as bytea.

SELECT absurd.create_queue('hermes');
CREATE SCHEMA IF NOT EXISTS hermes;

CREATE TABLE hermes.fleet (
    is_only_row boolean PRIMARY KEY CHECK (is_only_row),
    id text NOT NULL,
    version integer NOT NULL,
    time_zone text NOT NULL
);

CREATE TABLE hermes.hosts (
    id text PRIMARY KEY,
    place text NOT NULL,       -- its machine and home folder
    name text NOT NULL,
    version text NOT NULL,
    labels text[] NOT NULL,
    concurrency integer NOT NULL,
    is_draining boolean NOT NULL DEFAULT false,
    heartbeat timestamptz NOT NULL,
    alive_until timestamptz NOT NULL,
    budget_usd float8,
    schedules text NOT NULL DEFAULT ''
);

-- `state` is the whole of a task. Most other columns repeat the parts that queries need.
CREATE TABLE hermes.tasks (
    task_id text COLLATE "C" PRIMARY KEY,
    position bigserial,
    lane text NOT NULL,        -- the only host that may run it, or empty
    labels text[] NOT NULL,
    priority integer NOT NULL,
    folder bytea,              -- with its machine in front
    job bytea NOT NULL,
    phase text NOT NULL,
    lease text,
    ticket bigint,             -- its place among the holders of folders
    charge_usd float8 NOT NULL,
    ended_at bigint,
    completed boolean,         -- null unless it was a paid attempt
    question text,
    worktree text,
    state text NOT NULL,
    changed_at timestamptz NOT NULL DEFAULT now(),
    host text,                 -- the last one that claimed it
    engine_task uuid,          -- Absurd's, while the task is claimed or waits for an answer
    engine_run uuid,
    is_unsalvaged boolean NOT NULL DEFAULT false  -- its host was lost before the last snapshot
) WITH (fillfactor = 70);
CREATE SEQUENCE hermes.tickets;
CREATE INDEX ON hermes.tasks (lane, priority DESC, position) WHERE phase = 'queued';
CREATE INDEX ON hermes.tasks (position) WHERE phase <> 'ended';
CREATE INDEX ON hermes.tasks (host) WHERE lease IS NOT NULL;
CREATE INDEX ON hermes.tasks (ticket) WHERE ticket IS NOT NULL;
CREATE INDEX ON hermes.tasks (position) WHERE question IS NOT NULL;
CREATE INDEX ON hermes.tasks (ended_at) WHERE charge_usd > 0;
CREATE INDEX ON hermes.tasks (job, ended_at) WHERE completed IS NOT NULL;
CREATE INDEX ON hermes.tasks (worktree) WHERE worktree IS NOT NULL;
CREATE INDEX ON hermes.tasks (host) WHERE is_unsalvaged;

CREATE TABLE hermes.submissions (key bytea PRIMARY KEY, task_id text NOT NULL, request_digest text NOT NULL);

CREATE TABLE hermes.logs (task_id text COLLATE "C", place bigserial, line text NOT NULL, PRIMARY KEY (task_id, place));

-- Events wait in the outbox, and are then put in order in the record. The record's lines, one after
-- another, are the fleet's memory.jsonl, and `finish` is the offset in that file after a line.
CREATE TABLE hermes.outbox (number bigserial PRIMARY KEY, task_id bytea NOT NULL, line bytea NOT NULL, is_imported boolean NOT NULL);
CREATE TABLE hermes.record (finish bigint PRIMARY KEY, task_id bytea NOT NULL, line bytea NOT NULL, is_imported boolean NOT NULL);
CREATE INDEX ON hermes.record USING hash (task_id);

-- Which host has each worktree, and what another host needs in order to take it over.
CREATE TABLE hermes.worktrees (
    name text PRIMARY KEY,
    host text NOT NULL,
    can_move boolean NOT NULL DEFAULT true  -- false while it holds work that no parcel has
);
CREATE TABLE hermes.parcels (
    task_id text COLLATE "C" PRIMARY KEY REFERENCES hermes.tasks ON DELETE CASCADE,
    files text NOT NULL,
    patch bytea NOT NULL,
    snapshots text,
    pack bytea,
    sent_at timestamptz NOT NULL
);

CREATE TABLE hermes.errands (
    id bigserial PRIMARY KEY,
    host text NOT NULL,
    request text NOT NULL,
    is_taken boolean NOT NULL DEFAULT false,
    reply text,
    sent_at timestamptz NOT NULL DEFAULT now()
);

-- Plugins, their receipts and their grants.
CREATE TABLE hermes.files (path text PRIMARY KEY, digest text NOT NULL, bytes bytea NOT NULL);

CREATE TABLE hermes.storage (plugin text, key bytea, value bytea NOT NULL, PRIMARY KEY (plugin, key));
CREATE TABLE hermes.marks (plugin text, name text, value bytea NOT NULL, PRIMARY KEY (plugin, name));
CREATE TABLE hermes.questions (plugin text, id bytea, answer text, PRIMARY KEY (plugin, id));
CREATE TABLE hermes.tokens (name text COLLATE "C" PRIMARY KEY, digest text UNIQUE NOT NULL, token text NOT NULL);
