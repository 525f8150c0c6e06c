//! These tests cover what is done with a task before any worker has claimed it.

use crate::host::{Host, as_it_is};
use crate::project::{holds, refuses};

#[tokio::test]
async fn a_key_gives_the_same_task_again_and_a_full_queue_takes_no_other() {
    let host = Host::new(&[]);
    let submit = async |text: &str, key: &str| {
        host.tasks().submit(host.task(|task| task.text = text.into()), Some(key.into()), 1).await
    };
    let first = submit("fix the zebra", "k").await.unwrap();
    assert_eq!(submit("fix the zebra", "k").await.unwrap(), first);
    refuses(submit("fix the otter", "k").await, &["used for another task"]);
    refuses(submit("fix the otter", "other").await, &["the queue is full"]);
    host.tasks().cancel(&first).await.unwrap();
    assert_ne!(submit("fix the otter", "other").await.unwrap(), first);
}

#[tokio::test]
async fn a_queued_task_is_retried_or_forgotten_only_once_it_is_cancelled() {
    let host = Host::new(&[]);
    let tasks = host.tasks();
    let id = &tasks.submit(host.task(as_it_is), None, 1).await.unwrap();
    refuses(tasks.retry_of(id).await, &["queued"]);
    refuses(tasks.forget(id).await, &["has not ended"]);

    tasks.cancel(id).await.unwrap();
    let view = tasks.view(id).await.unwrap();
    assert_eq!(view.status.to_string(), "aborted");
    holds(view.summary, &["Cancelled"]);
    refuses(tasks.cancel(id).await, &["aborted"]);
    refuses(tasks.follow_up(id, "go on".into()).await, &["never started"]);
    assert_eq!(tasks.retry_of(id).await.unwrap().parent_id.as_ref(), Some(id));
    tasks.forget(id).await.unwrap();
    refuses(tasks.view(id).await, &["no task has the id"]);
    assert!(host.agent.heard().is_empty());
}
