//! These tests cover the landing of a task with its follow-ups, by hand and by itself.

use crate::agent::does;
use crate::host::{Host, as_it_is, changed, in_worktree, landing_after, warnings, worktree};
use crate::project::holds;
use hermes_core::landing::Reach;

#[tokio::test]
async fn land_leaves_out_what_has_been_undone_and_pushes_whenever_it_is_asked() {
    let host = Host::new(&[does("echo x > one"), does("echo y > two")]);
    host.add_remote();
    let first = host.complete(in_worktree).await;
    host.land(&first).await;
    host.undo(&first).await;
    let next = host.follow_up(&first).await;
    for _ in 0..2 {
        let branch =
            host.tasks().land(&next.task_id, Reach::Push.into()).await.unwrap().landed.branch;
        let script =
            format!("cd ../remote; git diff --name-only main {branch}; git branch -qD {branch}");
        assert_eq!(host.shell(&script), "two\n");
    }
}

#[tokio::test]
async fn a_task_lands_without_its_undone_follow_up_and_names_the_edits_that_it_leaves() {
    let host = Host::new(&[does("echo x > one"), does("echo y > two")]);
    let first = host.complete(in_worktree).await;
    let next = host.follow_up(&first).await;
    host.land(&next).await;
    host.undo(&next).await;
    host.write(&format!("{}/by-hand", worktree(&first)), "the user's");
    let landing = host.tasks().land(&first.task_id, Reach::Commit.into()).await.unwrap();
    let (commit, remarks) = (landing.landed.commit, landing.remarks);
    holds(remarks.concat(), &["not landed: by-hand"]);
    assert_eq!(host.shell(&format!("git diff --name-only main {commit}")), "one\n");
    assert!(host.tasks().discard(&first.task_id).await.unwrap().is_branch_kept);
}

#[tokio::test]
async fn an_ignored_file_that_the_agent_commits_is_a_part_of_its_change() {
    let host = Host::new(&[does(
        "echo x > new.gen; echo y > other.gen; git add -f new.gen; git commit -qm x",
    )]);
    host.shell("echo '*.gen' > .gitignore; git add -A; git commit -qm ignore");
    let outcome = host.complete(in_worktree).await;
    assert_eq!(changed(&outcome), ["new.gen"]);
    let branch = host.land(&outcome).await.branch;
    assert_eq!(host.shell(&format!("git diff --name-only main {branch}")), "new.gen\n");
}

#[tokio::test]
async fn a_file_that_is_moved_beside_ignored_ones_is_landed_undone_and_redone() {
    let host = Host::new(&[does("git mv calc.py pkg/calc.py")]);
    host.shell("mkdir -p pkg/__pycache__; touch pkg/__pycache__/old.pyc");
    let before = host.files();
    let outcome = host.complete(landing_after("test -f pkg/calc.py")).await;
    let after = host.files();
    let commit = &outcome.landed.as_ref().unwrap().commit;
    assert_eq!(host.shell(&format!("git ls-tree -r --name-only {commit}")), "pkg/calc.py\n");
    for (is_undone, files) in [(true, &before), (false, &after), (true, &before)] {
        assert_eq!((host.undo(&outcome).await, &host.files()), (is_undone, files));
    }
}

#[tokio::test]
async fn a_task_does_not_land_by_itself_if_it_passes_only_with_the_users_edits() {
    let host = Host::new(&[does("echo 1 > a"), does("echo 2 > b")]);
    host.shell("echo '# helper' >> calc.py; echo draft > notes");
    let outcome = host.complete(landing_after("grep -q helper calc.py")).await;
    assert_eq!(warnings(&outcome), ["unchecked"]);
    assert_eq!(outcome.landed, None);
    holds(&outcome.warnings[0].detail, &["calc.py", "notes"]);
    let outcome = host.complete(landing_after("test -e b")).await;
    assert_eq!(host.files_of(&outcome.landed.unwrap().commit), "b\n");
}

#[tokio::test]
async fn the_users_edits_reach_the_copy_neither_through_a_workspace_nor_from_another_folder() {
    let host = Host::new(&[does("echo 1 > a"), does("echo 2 > b")]);
    host.shell(
        "mkdir lib app node_modules; echo old > lib/code; touch app/main; echo node_modules > .gitignore
         git add -A; git commit -qm more; ln -s ../lib node_modules/lib; echo mine > lib/code",
    );
    for (dir, check) in [(".", "grep mine node_modules/lib/code"), ("app", "grep mine ../lib/code")]
    {
        let outcome = host
            .complete(|task| {
                task.dir.push(dir);
                landing_after(check)(task);
            })
            .await;
        assert_eq!(warnings(&outcome), ["unchecked"]);
        assert_eq!(outcome.landed, None);
    }
}

#[tokio::test]
async fn the_hosts_own_folders_are_in_no_snapshot() {
    let host = Host::with_home_in_project(&[does("echo x > elsewhere"), does("echo x > new")]);
    host.complete(in_worktree).await;
    let outcome = host.complete(as_it_is).await;
    assert_eq!((changed(&outcome), warnings(&outcome)), (vec!["new"], vec![]));
    let stored = host.shell("cd '.her mes'/snapshots/objects/*/; git rev-list --objects --all");
    assert!(stored.contains("calc.py") && !stored.contains("mes"), "{stored}");
    host.land(&outcome).await;
    assert!(host.undo(&outcome).await);
}
