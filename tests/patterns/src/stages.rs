use hermes_plugin_sdk::workspace::{self, Change};
use hermes_plugin_sdk::{Decision, Pattern, Report, Stage, Task, Value, Workflow};

use crate::reviewed_change::ReviewedChange;

const APPROVE: &str = r#"{"verdict":"approve"}"#;
const REJECT: &str = r#"{"findings":[{"problem":"approve is never set"}],"verdict":"reject"}"#;

/// Plays the host, with a reviewer that gives these verdicts. Returns the stages after `plan`.
fn run(task: &Task, verdicts: &[&str], check_passes: bool) -> (Vec<Stage>, Decision) {
    let (mut stages, mut verdicts) = (Vec::new(), verdicts.iter());
    let (mut report, mut notes) = (Report::new("plan", 1, "1. Edit cart.rs"), String::new());
    loop {
        let (decision, kept) = ReviewedChange::after_stage(task.clone(), report, notes);
        let Decision::Next(stage) = decision else { return (stages, decision) };
        assert!(kept.len() <= 64 << 10);
        (report, notes) = (Report::new(&stage.name, stages.len() as u32 + 2, "Trust me."), kept);
        if stage.name == "review" {
            report.answer = Some(verdicts.next().unwrap().to_string());
        } else {
            report.check = Some(check_passes);
            report.extra.push(("check-output".into(), "3 tests failed".repeat(10_000)));
        }
        stages.push(stage);
    }
}

fn names(stages: &[Stage]) -> Vec<&str> {
    stages.iter().map(|stage| stage.name.as_str()).collect()
}

#[test]
fn a_rejected_change_is_repaired_in_its_own_session_and_then_approved() {
    let change = Change { path: "cart.rs".into(), status: "modified".into(), added: 1, removed: 0 };
    workspace::set_changes(&[change], "+let total = 0;");
    let task = Task::new("add a total").with_fact("earlier", "It made the cart.");
    let first = ReviewedChange::prepare(task.clone(), Vec::new()).unwrap();
    assert_eq!((first.hint("stage"), first.hint("check")), (Some("plan"), Some("none")));
    assert_eq!(first.allowed_tools, ["Read", "Grep", "Glob"]);
    assert!(first.prompt.contains("It made the cart."));

    let (stages, decision) = run(&task, &[REJECT, APPROVE], true);
    assert_eq!(names(&stages), ["change", "review", "repair", "review"]);
    let [change, review, repair, again] = &stages[..] else { unreachable!() };
    assert!(change.prompt.contains("1. Edit cart.rs") && change.approval.is_none());
    for part in ["add a total", "modified cart.rs", "+let total = 0;"] {
        assert!(review.prompt.contains(part), "{part}");
    }
    assert!(!review.prompt.contains("Trust me") && review.continues.is_none());
    assert_eq!(review.allowed_tools, first.allowed_tools);
    let schema = &review.hints.iter().find(|hint| hint.0 == "result-schema").unwrap().1;
    assert_eq!(schema.parse::<Value>().unwrap()["required"].to_string(), r#"["verdict"]"#);
    assert_eq!(repair.continues.as_deref(), Some("change"));
    assert!(repair.prompt.contains(REJECT) && again.prompt.contains(REJECT));
    assert!(matches!(decision, Decision::Finish(end) if end.answer.as_deref() == Some(APPROVE)));
}

#[test]
fn the_third_rejection_fails_the_task_with_that_verdict() {
    let (stages, decision) = run(&Task::new("add a total"), &[REJECT; 3], false);
    assert_eq!(names(&stages), ["change", "review", "repair", "review", "repair", "review"]);
    assert!(stages[1..].iter().all(|stage| stage.prompt.contains("3 tests failed")));
    assert_eq!(stages[4].continues.as_deref(), Some("repair"));
    assert!(matches!(decision, Decision::Fail(end) if end.answer.as_deref() == Some(REJECT)));
}

#[test]
fn on_request_the_change_waits_for_approval_of_the_plan() {
    let task = |approve| Task::new("add a total").with_param("approve", approve);
    let (stages, _) = run(&task("true"), &[APPROVE], true);
    assert!(stages[0].approval.as_ref().unwrap().contains("1. Edit cart.rs"));
    assert!(stages[1].approval.is_none());
    assert!(ReviewedChange::prepare(task("yes"), Vec::new()).is_err());
}

#[test]
fn a_long_diff_is_cut_and_the_reviewer_is_told() {
    workspace::set_changes(&[], &"+é€\n".repeat(100_000));
    let (stages, _) = run(&Task::new("translate"), &[APPROVE], true);
    assert!(stages[1].prompt.len() < 100_000 && stages[1].prompt.ends_with("[The rest is cut.]"));
}
