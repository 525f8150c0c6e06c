//! These tests cover what a pattern is given, and what its plan can ask for.

use serde_json::json;

use crate::agent::{Claiming, Turn, does, says};
use crate::host::{FIX, Host, as_it_is, with_pattern};
use crate::project::holds;
use hermes_core::task::{Status, Task};

/// Makes a host with a pattern that has these hints. [`hinted`] names that pattern.
fn with_hints(hints: &'static [(&str, &str)], turns: &[Turn]) -> Host {
    let pattern = Claiming { word: "hint", hints };
    Host::with(turns, move |builder| with_pattern(builder, "hinting", pattern))
}

fn hinted(task: &mut Task) {
    task.pattern = Some("hinting".into());
}

#[tokio::test]
async fn an_answer_that_does_not_fit_goes_back_once() {
    const SCHEMA: &str =
        r#"{"type":"object","required":["count"],"properties":{"count":{"type":"integer"}}}"#;
    let answers =
        [r#"{"count":"two"}"#, "Here:\n```json\n{\"count\": 2}\n```", "Two.", "I said two."];
    let host = with_hints(&[("result-schema", SCHEMA)], &answers.map(says));
    let outcome = host.complete(hinted).await;
    assert_eq!((&outcome.result, outcome.interventions.len()), (&Some(json!({ "count": 2 })), 0));
    holds(host.agent.heard().concat(), &["must fit this JSON Schema", "at /count"]);
    assert_eq!(host.tasks().view(&outcome.task_id).await.unwrap().result, outcome.result);

    let outcome = host.run(Status::Failed, hinted).await;
    holds(outcome.summary, &["does not fit", "no JSON", "I said two."]);
    assert_eq!((outcome.result, host.agent.heard().len()), (None, 4));
}

#[tokio::test]
async fn a_broken_schema_spends_nothing() {
    let host = with_hints(&[("result-schema", "{")], &[]);
    let outcome = host.run(Status::Failed, hinted).await;
    holds(outcome.summary, &["hinting made no plan", "result-schema is not JSON"]);
    assert!(host.agent.heard().is_empty());
}

#[tokio::test]
async fn a_plan_can_spare_its_agent_the_check_but_not_the_task() {
    let host = with_hints(&[("check", "none")], &[does(""), does("touch new"), does("")]);
    host.write(".hermes-host.toml", "verify = 'echo >> ../checks; echo red; false'");
    let with_check = |check: Option<&'static str>| {
        move |task: &mut Task| {
            hinted(task);
            (task.trust_folder, task.verify) = (true, check.map(String::from));
        }
    };
    assert!(host.complete(with_check(None)).await.verified.is_none() && !host.has("../checks"));
    for check in [None, Some("echo red; false")] {
        let outcome = host.run(Status::Failed, with_check(check)).await;
        assert_eq!((outcome.verified, outcome.interventions.len()), (Some(false), 0));
        holds(outcome.summary, &["All done.", "red"]);
    }
}

#[tokio::test]
async fn a_pattern_sees_only_its_own_memory() {
    let first = Turn { words: "the-first-summary", ..does("echo x > work") };
    let host = with_hints(&[], &[first, says("the-second-summary")]);
    host.complete(as_it_is).await;
    host.complete(hinted).await;
    let prompt = host.preview(host.task(hinted)).await.system_prompt;
    assert!(
        prompt.contains("the-second-summary") && !prompt.contains("the-first-summary"),
        "{prompt}"
    );
}

#[tokio::test]
async fn each_bundled_pattern_gets_its_tasks_and_plans_them() {
    let host = Host::bundled(&[], |builder| builder);
    for (text, pattern, tools, cap) in [
        (FIX, "hermes-bug-fix", 6, 2.0),
        ("research vector databases and cite sources", "research-doc", 8, 5.0),
        ("recap the meeting in standup.vtt", "meeting-capture", 6, 3.0),
    ] {
        let plan = host.preview(host.task(|task| task.text = text.into())).await;
        assert_eq!((&*plan.pattern, plan.max_cost_usd), (pattern, cap));
        assert_eq!((plan.allowed_tools.len(), plan.loop_threshold), (tools, 3));
        holds(plan.prompt, &[text]);
    }
    assert!(!host.home.join("memory.jsonl").exists());
}
