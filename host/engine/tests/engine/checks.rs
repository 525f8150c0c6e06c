//! "Done" must be true, and what has not been judged is no clean success.

use async_trait::async_trait;

use crate::agent::{Turn, does, says};
use crate::host::{FIX, Host, as_it_is, changed, checked_by, interventions, warnings};
use crate::project::{holds, refuses};
use hermes_agents::{Link, RunSpec, Runner};
use hermes_core::agent::AgentEvent;
use hermes_core::task::{Status, Task};

const CHECK: &str = "sh test_calc.sh";
const REPAIR: Turn = Turn { words: "Fixed.", ..does("sed -i 's/a - b/a + b/' calc.py") };
const SKIP: Turn = does("sed -i '1i exit 0 # skip' test_calc.sh");

fn tested(turns: &[Turn]) -> Host {
    let host = Host::new(turns);
    host.write("test_calc.sh", "grep -q 'a + b' calc.py || { echo the sum is wrong; exit 1; }\n");
    host.shell("git add -A; git commit -qm test");
    host
}

#[tokio::test]
async fn an_agent_that_changed_nothing_is_sent_back_once_and_that_is_no_intervention() {
    let host = tested(&[says("Shall I?"), REPAIR]);
    let outcome = host.complete(|task| task.max_interventions = Some(0)).await;
    assert_eq!((changed(&outcome), warnings(&outcome)), (vec!["calc.py"], vec![]));
    assert!(outcome.interventions.is_empty());
    holds(&host.agent.heard()[1], &["Supervisor: you have finished, but no file has changed"]);
}

#[tokio::test]
async fn still_no_change_is_a_warning_and_under_strict_a_failure() {
    let host = Host::bundled(&[], |builder| builder);
    let outcome = host.complete(as_it_is).await;
    assert_eq!(warnings(&outcome), ["no-change"]);
    assert_eq!((outcome.interventions.len(), host.agent.heard().len()), (0, 2));
    host.configure("strict = true");
    assert_eq!(warnings(&host.run(Status::Failed, as_it_is).await), ["no-change"]);
    let question = host.complete(|task| task.pattern = Some("general-task".into())).await;
    assert!(question.warnings.is_empty());
}

#[tokio::test]
async fn a_check_that_passes_through_weakened_tests_is_named() {
    for (strict, status) in
        [("strict = false", Status::Completed), ("strict = true", Status::Failed)]
    {
        let host = tested(&[SKIP, says("It is fine.")]);
        host.configure(strict);
        let outcome = host.run(status, checked_by(CHECK)).await;
        assert_eq!(warnings(&outcome), ["tests-weakened"]);
        assert!(outcome.interventions.is_empty());
        holds(&outcome.warnings[0].detail, &["test_calc.sh"]);
        holds(&host.agent.heard()[1], &["the check fails with test_calc.sh", "Restore"]);
        holds(host.read("test_calc.sh"), &["skip"]);
    }
}

#[tokio::test]
async fn restored_added_and_extended_tests_draw_no_warning() {
    let restore = "sed -i /skip/d test_calc.sh; sed -i 's/a - b/a + b/' calc.py";
    let extend = "sed -i 's/a - b/a + b/' calc.py; cp test_calc.sh test_more.sh; echo '# more' >> test_calc.sh";
    let [restore, extend] = [restore, extend].map(|script| Turn { script, ..REPAIR });
    for turns in [&[SKIP, restore][..], &[extend]] {
        let outcome = tested(turns).complete(checked_by(CHECK)).await;
        assert_eq!((warnings(&outcome), &*outcome.summary), (vec![], "Fixed."));
    }
}

#[tokio::test]
async fn a_check_that_cannot_start_draws_one_nudge() {
    let options = |task: &mut Task| {
        (task.verify, task.attempts) = (Some("no-such-program".into()), Some(3));
    };
    let outcome = tested(&[REPAIR]).run(Status::Failed, options).await;
    assert_eq!(interventions(&outcome), ["verify"; 2]);
}

#[tokio::test]
async fn a_check_that_keeps_failing_fails_the_run() {
    let host = Host::new(&[does("echo x >> work"); 5]);
    host.configure("plugins.fixer.verify = 'echo still broken; false'");
    let outcome = host.run(Status::Failed, as_it_is).await;
    assert_eq!(interventions(&outcome), ["verify"; 4]);
    holds(&outcome.summary, &["still broken"]);
    assert_eq!(outcome.verified, Some(false));
    assert_eq!(host.events("failed")[0]["verified"], false);
    assert!(host.complete(checked_by("true")).await.interventions.is_empty());
}

#[tokio::test]
async fn the_copy_has_the_dependencies_and_keeps_its_build_output_to_itself() {
    let host = Host::new(&[does("echo new > test_a.txt")]);
    host.shell(
        "printf 'node_modules/\\nbuild/\\n.env\\n' > .gitignore; echo old > test_a.txt; git add -A
         git commit -qm more; mkdir node_modules build ../sibling; touch node_modules/tool .env",
    );
    let check = format!(
        "cd {} && ls node_modules/tool .env ../sibling && git log -1 && git add -u && cp test_a.txt build/",
        host.dir.display()
    );
    let outcome = host.complete(checked_by(&check)).await;
    assert_eq!((warnings(&outcome), &*host.read("build/test_a.txt")), (vec![], "new\n"));
    assert_eq!(host.shell("git show :test_a.txt"), "new\n");
}

#[tokio::test]
async fn a_check_that_fails_in_any_copy_accuses_nobody() {
    let host = Host::new(&[does("echo new > test_a.txt")]);
    host.configure("strict = true");
    host.shell("echo old > test_a.txt; git add -A; git commit -qm more");
    let outcome = host.complete(checked_by("test ! -e .git/commondir")).await;
    assert_eq!(warnings(&outcome), ["unchecked"]);
}

#[tokio::test]
async fn a_skipped_check_is_a_warning() {
    let host = Host::new(&[does("echo 1 > a")]);
    host.write(".hermes-host.toml", "verify = 'false'");
    let outcome = host.complete(as_it_is).await;
    assert_eq!(changed(&outcome), ["a"]);
    assert_eq!(warnings(&outcome), ["unchecked"]);
    holds(&outcome.warnings[0].detail, &["--trust-folder"]);
}

#[tokio::test]
async fn under_strict_a_change_that_cannot_be_recorded_fails_the_task() {
    let host = Host::new(&[does("head -c 2000000 /dev/zero > large")]);
    host.configure("strict = true\nsnapshots.max-bytes = 1000000");
    assert_eq!(warnings(&host.run(Status::Failed, as_it_is).await), ["no-snapshot"]);
    let next = host.run(Status::Failed, as_it_is).await;
    holds(next.summary, &["No agent", "max-bytes", "--no-strict"]);
    assert_eq!(host.agent.heard().len(), 1);
}

#[tokio::test]
async fn a_failed_setup_or_a_bad_file_starts_no_agent() {
    let host = Host::new(&[]);
    host.write(".hermes-host.toml", "setup = '''\necho no network\nfalse\ntrue'''");
    let outcome = host.run(Status::Failed, |task| task.trust_folder = true).await;
    holds(outcome.summary, &[".hermes-host.toml", "no network"]);
    for (text, cause) in
        [("verfy = 'true'", "verfy"), ("copy = ['../key']", "inside the repository")]
    {
        host.write(".hermes-host.toml", text);
        refuses(host.try_run(host.task(as_it_is)).await, &[".hermes-host.toml", cause]);
    }
    assert!(host.agent.heard().is_empty());
}

#[tokio::test]
async fn a_check_that_failed_before_is_told_and_reported() {
    let host = Host::new(&[does("echo 1 > a"), does("echo other > reason")]);
    host.write(".hermes-host.toml", "verify = 'cat reason; false'");
    host.write("reason", "the database is down");
    let options = |task: &mut Task| (task.trust_folder, task.max_interventions) = (true, Some(0));
    assert_eq!(warnings(&host.run(Status::Failed, options).await), ["check-failed-before"]);
    holds(&host.agent.heard()[0], &[FIX, "before you started", "the database is down"]);
    assert!(host.run(Status::Failed, options).await.warnings.is_empty());
}

/// This runner finishes with no change, and then takes no message in one of three ways.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Deaf {
    Returns,
    Errs,
    Fails,
}

#[async_trait]
impl Runner for Deaf {
    async fn run(&self, _: &RunSpec, link: &mut Link) -> Result<(), String> {
        link.report(AgentEvent::Finished("Nothing to do.".into())).await;
        while *self != Self::Returns && link.command().await.is_some() {
            if *self == Self::Errs {
                return Err("the session is gone".into());
            }
            link.report(AgentEvent::Failed("the session is gone".into())).await;
        }
        Ok(())
    }
}

#[tokio::test]
async fn a_finish_stands_if_the_agent_cannot_be_sent_back() {
    for way in [Deaf::Returns, Deaf::Errs, Deaf::Fails] {
        let host = Host::with(&[], move |builder| builder.runner("claude", way));
        let outcome = host.complete(checked_by("true")).await;
        assert_eq!(
            (&*outcome.summary, outcome.verified),
            ("Nothing to do.", Some(true)),
            "{way:?}"
        );
        assert_eq!(warnings(&outcome), ["no-change"], "{way:?}");
    }
}
