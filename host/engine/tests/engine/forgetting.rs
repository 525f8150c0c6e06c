//! These tests cover what `prune` keeps of a task, and what `memory forget` leaves of it.

use crate::agent::does;
use crate::host::{Host, PRUNE, PRUNE_ALL_AGES, as_it_is, checked_by};
use crate::project::refuses;
use hermes_core::task::Status;
use hermes_engine::tasks::PruneOptions;

#[tokio::test]
async fn forgetting_and_pruning_delete_the_snapshots_content() {
    let host = Host::new(&[does("echo private-one > one"), does("rm one; echo private-two > two")]);
    let stored = || {
        host.shell(
            "find ../home/snapshots -type d -name objects | while read -r objects; do
               GIT_OBJECT_DIRECTORY=$objects git cat-file --batch --batch-all-objects; done | grep -a private || true",
        )
    };
    let first = host.complete(as_it_is).await;
    assert_eq!(stored(), "private-one\n");
    host.tasks().forget(&first.task_id).await.unwrap();
    assert_eq!(stored(), "");
    let second = host.complete(as_it_is).await;
    host.prune(PRUNE).await;
    host.prune(PruneOptions { dry_run: true, ..PRUNE_ALL_AGES }).await;
    host.tasks().diff(&second.task_id, None).await.unwrap();
    host.prune(PRUNE_ALL_AGES).await;
    assert_eq!(stored(), "");
    refuses(host.tasks().diff(&second.task_id, None).await, &["pruned"]);
}

#[tokio::test]
async fn a_pruned_task_is_retried_and_continued_with_its_check_and_its_cap() {
    let host = Host::new(&[does("echo x >> work"); 3]);
    let first = host
        .run(Status::Failed, |task| {
            checked_by("false")(task);
            (task.cost_cap_usd, task.max_interventions) = (Some(0.3), Some(0));
        })
        .await;
    let id = first.task_id.as_str();
    let log = host.home.join(format!("runs/{id}.jsonl"));
    assert!(log.exists());
    assert_eq!(host.prune(PRUNE_ALL_AGES).await.tasks, [id]);
    assert!(host.prune(PRUNE_ALL_AGES).await.tasks.is_empty() && !log.exists());

    for next in [host.tasks().retry_of(id).await, host.tasks().follow_up(id, "go on".into()).await]
    {
        let outcome = host.run(Status::Failed, |task| *task = next.unwrap()).await;
        assert_eq!(outcome.verified, Some(false));
        assert_eq!(host.events("spawned").last().unwrap()["costCap"], 0.3);
    }
}

#[tokio::test]
async fn a_task_that_only_memory_knows_is_neither_retried_nor_continued() {
    let host = Host::new(&[does("echo x > work")]);
    let first = host.complete(|task| task.cost_cap_usd = Some(0.3)).await;
    let (host, id) = (host.restart("rm store.db*").await, &first.task_id);
    // An undo puts the task back into the store, with no more of its request than before.
    for _ in 0..2 {
        refuses(host.tasks().retry_of(id).await, &["not known whole", "Submit it again"]);
        refuses(host.tasks().follow_up(id, "go on".into()).await, &["not known whole"]);
        host.undo(&first).await;
    }
}

#[tokio::test]
async fn the_briefings_and_keys_that_an_earlier_release_stored_are_dropped() {
    let host = Host::new(&[does("echo x >> work"); 2]);
    let first = host.complete(|task| task.text += " for zebracanary").await;
    let next = host.follow_up(&first).await;
    let store = host.home.join("store.db");
    let open = || rusqlite::Connection::open(&store).unwrap();
    let as_in_version_4 = "
        UPDATE tasks SET state = json_set(state, '$.task.continuation.briefing', 'zebracanary')
            WHERE state ->> '$.task.continuation' IS NOT NULL;
        INSERT INTO submissions VALUES ('key', 'a task that is gone', '');
        DROP INDEX tasks_deferred;
        DROP INDEX tasks_queued;
        CREATE INDEX tasks_queued ON tasks (folder, priority DESC, position) WHERE phase = 'queued';
        ALTER TABLE tasks DROP COLUMN awaited_usd;
        ALTER TABLE tasks DROP COLUMN is_pruned;
        PRAGMA user_version = 4";
    open().execute_batch(as_in_version_4).unwrap();
    let host = host.restart("").await;
    host.tasks().forget(&first.task_id).await.unwrap();
    assert_eq!(host.shell("grep -rli zebracanary ../home || true"), "");
    assert!(!open().prepare("SELECT 1 FROM submissions").unwrap().exists([]).unwrap());
    let retry = host.tasks().retry_of(&next.task_id).await.unwrap();
    assert_eq!(host.preview(retry).await.pattern, "fixer");
}
