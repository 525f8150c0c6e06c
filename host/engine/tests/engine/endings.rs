//! These tests cover questions, empty answers and escalation.

use crate::agent::{Turn, does, says};
use crate::host::{Host, as_it_is, checked_by, interventions, warnings};
use crate::project::holds;
use hermes_core::reason::ReasonCode;
use hermes_core::task::{Status, Task};

const WRONG: Turn = does("echo x >> wrong");

#[tokio::test]
async fn a_question_needs_no_change_and_a_polite_order_does() {
    let host = Host::bundled(&[], |builder| builder);
    host.configure("strict = true\nplugins.hermes-bug-fix.verify = 'true'");
    for (text, status) in [
        ("why does this fail on Windows?", Status::Completed),
        ("can you fix the crash on Windows?", Status::Failed),
        ("Why does add crash? It should return the sum.", Status::Failed),
    ] {
        let options = |task: &mut Task| {
            (task.text, task.pattern) = (text.into(), Some("hermes-bug-fix".into()));
        };
        let outcome = host.run(status, options).await;
        assert_eq!(warnings(&outcome).is_empty(), status == Status::Completed, "{text}");
    }
}

#[tokio::test]
async fn a_question_about_a_failing_check_is_not_held_to_that_check() {
    let host = Host::new(&[says("Because it subtracts."), WRONG]);
    host.write(".hermes-host.toml", "verify = 'false'");
    let asking = |task: &mut Task| {
        (task.text, task.trust_folder) = ("why does the last fix fail?".into(), true);
    };
    let outcome = host.complete(asking).await;
    assert_eq!((outcome.verified, host.agent.heard().len()), (None, 1));
    assert_eq!(host.run(Status::Failed, asking).await.verified, Some(false));
}

#[tokio::test]
async fn an_agent_that_says_nothing_twice_has_failed() {
    let host = Host::new(&[Turn { words: "", ..WRONG }, says("\n")]);
    let outcome = host.run(Status::Failed, as_it_is).await;
    assert_eq!(outcome.reason.unwrap().code, ReasonCode::NoAnswer);
    holds(&host.agent.heard()[1], &["your answer was empty"]);
}

#[tokio::test]
async fn escalation_adds_one_attempt_and_only_while_money_is_left() {
    for (cap, attempts, stops) in [(2.0, None, 2), (2.0, Some(3), 3), (0.1, None, 1)] {
        let host = Host::new(&[WRONG; 4]);
        host.configure("max-interventions = 0");
        let options = |task: &mut Task| {
            checked_by("test ! -e wrong")(task);
            task.escalate = Some("large".into());
            (task.cost_cap_usd, task.attempts) = (Some(cap), attempts);
        };
        let outcome = host.run(Status::Failed, options).await;
        assert_eq!(interventions(&outcome), vec!["verify"; stops]);
        assert_eq!(outcome.model.as_deref(), (stops > 1).then_some("large"));
    }
}

#[tokio::test]
async fn an_unproven_attempt_is_followed_by_one_on_the_other_model() {
    let proving =
        does("sed -i 's/a - b/a + b/' calc.py; echo \"grep -q 'a + b' calc.py\" >> test_calc.sh");
    let host = Host::bundled(&[WRONG, says("It is fine."), proving], |builder| builder);
    host.write("test_calc.sh", "test -e calc.py\n");
    host.shell("git add -A; git commit -qm test");
    let options = |task: &mut Task| {
        checked_by("sh test_calc.sh")(task);
        task.escalate = Some("large".into());
    };
    let outcome = host.complete(options).await;
    assert_eq!((outcome.proven, outcome.model.as_deref()), (Some(true), Some("large")));
    assert!(outcome.warnings.is_empty() && !host.dir.join("wrong").exists());
}
