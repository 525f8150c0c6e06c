//! `prune` removes no work that exists nowhere else.

use crate::agent::does;
use crate::host::{Host, PRUNE, PRUNE_ALL_AGES, in_worktree, worktree};
use crate::project::{PRIVATE, holds, refuses};
use hermes_engine::tasks::PruneOptions;

#[tokio::test]
async fn prune_keeps_unlanded_work_until_it_is_told() {
    let host = Host::new(&[does("echo x > new"), does("echo y > new")]);
    let before = host.everything();
    let (unlanded, edited) = (host.complete(in_worktree).await, host.complete(in_worktree).await);
    let branch = host.land(&edited).await.branch;
    host.write(&format!("{}/later", worktree(&edited)), "the user's");
    let told = PruneOptions { unlanded: true, ..PRUNE };
    for options in [PRUNE_ALL_AGES, PruneOptions { dry_run: true, ..told }] {
        host.prune(options).await;
        assert!(host.has(worktree(&unlanded)) && host.has(worktree(&edited)));
    }
    host.tasks().diff(&unlanded.task_id, None).await.unwrap();
    host.prune(told).await;
    host.shell(&format!("git branch -qD {branch}"));
    assert_eq!(host.everything(), before);
}

#[tokio::test]
async fn prune_keeps_an_edit_that_a_landed_follow_up_only_started_from() {
    let host = Host::new(&[does("echo x > one"), does("echo y > two")]);
    let first = host.complete(in_worktree).await;
    let worktree = worktree(&first);
    host.write(&format!("{worktree}/by-hand"), "the user's");
    let next = host.follow_up(&first).await;
    host.land(&next).await;
    assert_eq!(host.prune(PRUNE).await.kept[0].worktree, worktree);
    std::fs::remove_dir_all(worktree).unwrap();
    refuses(host.tasks().undo(&next.task_id).await, &["moved or deleted"]);
    assert_eq!(host.prune(PRUNE).await.worktrees, [worktree]);
}

#[tokio::test]
async fn prune_keeps_the_work_of_a_forgotten_task_whose_follow_up_was_landed() {
    let host = Host::new(&[does("echo x > one"), does("echo y > two")]);
    let first = host.complete(in_worktree).await;
    let next = host.follow_up(&first).await;
    host.tasks().forget(&first.task_id).await.unwrap();
    host.land(&next).await;
    assert_eq!(host.prune(PRUNE).await.kept[0].worktree, worktree(&first));
}

#[tokio::test]
async fn prune_keeps_a_worktree_with_a_result_or_an_edited_copy() {
    let host = Host::new(&[
        does("mkdir out; echo 1,2 > out/report.csv; echo x > new"),
        does("echo x > new"),
        does(
            "mkdir -p node_modules/a __pycache__; touch node_modules/a/b __pycache__/c.pyc; echo x > new",
        ),
    ]);
    host.write(".hermes-host.toml", "copy = ['.env']");
    host.shell(PRIVATE);
    let landed_task = async || {
        let task = host.complete(in_worktree).await;
        host.land(&task).await;
        task
    };
    let (result, edited, spent) = (landed_task().await, landed_task().await, landed_task().await);
    host.write(&format!("{}/.env", worktree(&edited)), "API_KEY=rotated");
    let pruned = host.prune(PRUNE).await;
    assert_eq!(pruned.worktrees, [worktree(&spent)]);
    for (task, file) in [(&result, "out/report.csv"), (&edited, ".env")] {
        let kept = pruned.kept.iter().find(|kept| kept.worktree == worktree(task));
        holds(&kept.unwrap().reason, &[file]);
    }
}
