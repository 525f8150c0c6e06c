//! Brings `store.db` to today's version in one transaction, so that a kill loses nothing.

use rusqlite::{Connection, TransactionBehavior};

use super::release_1_0;
use hermes_config::Home;
use hermes_util::error::Error;

pub fn migrate(db: &mut Connection, home: &Home) -> anyhow::Result<()> {
    let version: u32 = db.pragma_query_value(None, "user_version", |row| row.get(0))?;
    if version == VERSION {
        return Ok(());
    }
    if version > VERSION {
        let path = home.store();
        let text = format!("a newer hermes-host wrote {}. Update this one", path.display());
        return Err(Error::Usage(text).into());
    }
    let transaction = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
    if version < 1 {
        transaction.execute_batch(VERSION_1)?;
    }
    if version < 2 {
        transaction.execute_batch(VERSION_2)?;
    }
    if version < 3 {
        transaction.execute_batch(VERSION_3)?;
    }
    if version < 4 {
        transaction.execute_batch(VERSION_4)?;
    }
    transaction.execute_batch(VERSION_5)?;
    // This writes today's rows, so it comes after the last step.
    if version < 2 {
        release_1_0::adopt_tasks(&transaction, home)?;
        transaction.execute_batch("DROP TABLE queue")?;
    }
    transaction.execute_batch(DROP_KEYS_OF_NO_TASK)?;
    transaction.pragma_update(None, "user_version", VERSION)?;
    transaction.commit()?;
    _ = std::fs::remove_dir_all(home.active());
    Ok(())
}

const VERSION: u32 = 5;

// A released step never changes. Add another.
const VERSION_1: &str = "
    CREATE TABLE queue (position INTEGER PRIMARY KEY AUTOINCREMENT, task_id TEXT UNIQUE NOT NULL, state TEXT NOT NULL, job TEXT NOT NULL);
    CREATE INDEX queue_by_state ON queue (state, position);
    CREATE TABLE submissions (key TEXT PRIMARY KEY, task_id TEXT NOT NULL, request_digest TEXT NOT NULL);
    CREATE TABLE storage (plugin TEXT, key TEXT, value BLOB NOT NULL, PRIMARY KEY (plugin, key));
    CREATE TABLE marks (plugin TEXT, name TEXT, value TEXT NOT NULL, PRIMARY KEY (plugin, name));
    CREATE TABLE questions (plugin TEXT, id TEXT, answer TEXT, PRIMARY KEY (plugin, id));
";

const VERSION_2: &str = "
    -- `state` is the whole of a task. The other columns repeat the parts that queries need.
    CREATE TABLE tasks (
        position INTEGER PRIMARY KEY,
        task_id TEXT UNIQUE NOT NULL,
        phase TEXT NOT NULL,
        owner TEXT,
        lease TEXT,
        folder BLOB NOT NULL,  -- empty for a task that needs none to itself
        ticket INTEGER,        -- its place among the holders of folders
        charge_usd REAL NOT NULL,
        job BLOB NOT NULL,
        ended_at INTEGER,
        completed INTEGER,     -- null unless it was a paid attempt
        question TEXT,
        state TEXT NOT NULL
    );
    CREATE INDEX tasks_queued ON tasks (folder, position) WHERE phase = 'queued';
    CREATE INDEX tasks_leased ON tasks (lease) WHERE lease IS NOT NULL;
    CREATE INDEX tasks_holding ON tasks (ticket) WHERE ticket IS NOT NULL;
    CREATE INDEX tasks_asking ON tasks (position) WHERE question IS NOT NULL;
    CREATE INDEX tasks_charged ON tasks (ended_at) WHERE charge_usd > 0;
    CREATE INDEX tasks_attempted ON tasks (job, ended_at) WHERE completed IS NOT NULL;
    -- The first queued task of each folder, and the number of tasks in each phase. With these,
    -- neither a claim nor a submission takes longer as the queue grows.
    CREATE TABLE queue_heads (folder BLOB PRIMARY KEY, position INTEGER UNIQUE NOT NULL) WITHOUT ROWID;
    CREATE TABLE phase_counts (phase TEXT PRIMARY KEY, tasks INTEGER NOT NULL) WITHOUT ROWID;
    CREATE TABLE outbox (number INTEGER PRIMARY KEY AUTOINCREMENT, task_id TEXT NOT NULL, event TEXT NOT NULL);
";

const VERSION_3: &str = "
    CREATE TABLE tokens (name TEXT PRIMARY KEY, digest TEXT UNIQUE NOT NULL, token TEXT NOT NULL);
";

const VERSION_4: &str = "
    ALTER TABLE tasks ADD COLUMN priority INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE queue_heads ADD COLUMN priority INTEGER NOT NULL DEFAULT 0;
    DROP INDEX tasks_queued;
    CREATE INDEX tasks_queued ON tasks (folder, priority DESC, position) WHERE phase = 'queued';
    CREATE INDEX queue_heads_in_turn ON queue_heads (priority DESC, position);
";

const VERSION_5: &str = "
    ALTER TABLE tasks ADD COLUMN awaited_usd REAL;  -- null unless it waits for room in the day's budget
    ALTER TABLE tasks ADD COLUMN is_pruned INTEGER NOT NULL DEFAULT 0;
    -- A task that waits for the budget is never the head of its folder's queue.
    DROP INDEX tasks_queued;
    CREATE INDEX tasks_queued ON tasks (folder, awaited_usd, priority DESC, position) WHERE phase = 'queued';
    CREATE INDEX tasks_deferred ON tasks (priority DESC, position, awaited_usd) WHERE awaited_usd IS NOT NULL;
    -- A follow-up's briefing is made when it starts, so that only one row has a task's text.
    UPDATE tasks SET state = json_remove(state, '$.task.continuation.briefing')
        WHERE instr(state, 'briefing') AND json_valid(state);
";

/// Earlier releases kept a key after its task had gone.
const DROP_KEYS_OF_NO_TASK: &str =
    "DELETE FROM submissions WHERE task_id NOT IN (SELECT task_id FROM tasks)";
