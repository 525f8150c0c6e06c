//! Holds a real PostgreSQL to the contract of a store.

#[path = "../../../tests/all/support/postgres.rs"]
#[allow(dead_code, reason = "the end-to-end tests use the rest")]
mod rig;

use std::sync::Arc;
use std::time::Duration;

use hermes_config::Home;
use hermes_core::state::Input;
use hermes_core::state::fixtures::spawn;
use hermes_fleet::postgres::Fleet;
use hermes_store::contract::{Handle, claim, queue, task};
use hermes_store::{Applied, Entry, Line};
use hermes_util::redact::Redactor;

hermes_store::contract!(postgres, super::open_postgres(), super::rig::Postgres::expire_claims);

async fn open_postgres() -> (Handle, Handle, rig::Postgres) {
    let database = rig::Postgres::new();
    // A task with a folder runs only for the home that took it.
    let home = Home::open(Some(database.folder.path().join("home"))).unwrap().in_fleet();
    let open = || Arc::new(Fleet::new(&home, &database.url, LEASE, Redactor::new()).unwrap());
    (open(), open(), database)
}

/// No test lasts as long as this lease, however busy the machine is.
const LEASE: Duration = Duration::from_hours(1);

#[tokio::test(flavor = "multi_thread")]
async fn a_fleet_stores_the_lines_of_a_step_that_is_sent_twice_once() {
    let (store, _, _alive) = open_postgres().await;
    queue(&store, &[("a", "/x")]).await;
    let claim = claim(&store).await;
    let entries = [Entry {
        lines: vec![Line::Entry { at_ms: 1, input: hermes_core::supervisor::Input::Tick }],
        input: Input::Step { lease: claim.lease.id().into(), number: 1, step: Box::new(spawn()) },
    }];
    for _ in 0..2 {
        assert!(matches!(store.apply_all("a", &entries).await.unwrap()[..], [Applied::Done(_)]));
        assert_eq!(store.whole_log("a").await.unwrap().len(), 3);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_fleet_drops_the_briefings_and_keys_that_its_first_version_stored() {
    let (store, later, database) = open_postgres().await;
    let mut state = task("a", "/x");
    state.task.params.insert("briefing".into(), "stays".into());
    let earlier =
        serde_json::json!({ "taskId": "b", "pattern": "", "runner": "", "wasUndone": false });
    state.task.continuation = serde_json::from_value(earlier).unwrap();
    store.submit(state, Some("kept".into()), 100).await.unwrap();
    database.ask(
        r#"UPDATE hermes.tasks SET state = replace(state, '"wasUndone":false', '"wasUndone":false,"briefing":"a \"zebra\" \u0000 \\"');
           INSERT INTO hermes.submissions VALUES ('stray', 'gone', '');
           ALTER TABLE hermes.tasks DROP COLUMN awaited_usd, DROP COLUMN is_pruned;
           UPDATE hermes.fleet SET version = 1"#,
    );
    let task = later.task("a").await.unwrap().unwrap().task;
    assert!(task.continuation.is_some() && task.params["briefing"] == "stays");
    assert!(!database.ask("SELECT state FROM hermes.tasks").contains("zebra"));
    assert_eq!(database.ask("SELECT task_id FROM hermes.submissions"), "a");
}
