use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;

use super::conductor::{Command, Conductor, Decision, FinishDecision, FinishStep, Happening, Now};
use hermes_core::agent::{AgentCommand, AgentEvent, ToolCall};
use hermes_core::checkpoint::{Checkpoint, Tally};
use hermes_core::supervisor::{Input, Settings};

const MINUTE: Duration = Duration::from_secs(60);

fn conductor(earlier: Tally) -> Conductor {
    let settings = Settings {
        time_limit: 10 * MINUTE,
        max_interventions: 1,
        earlier,
        ..Settings::unlimited()
    };
    Conductor::new(settings, Checkpoint::default(), false)
}

fn at(minutes: u32) -> Now {
    Now { elapsed: minutes * MINUTE, wall: Timestamp::UNIX_EPOCH }
}

fn asks(id: &str) -> Happening {
    Happening::Agent(AgentEvent::Permission(ToolCall::new(id, "Bash", json!({}))))
}

/// Returns what is asked of the reviewer or said to the agent.
fn outward(commands: Vec<Command>) -> Vec<String> {
    let describe = |command| match command {
        Command::Review(call) => Some(format!("review {}", call.id)),
        Command::DropReview => Some("drop".into()),
        Command::Send(AgentCommand::Allow(id)) => Some(format!("allow {id}")),
        Command::Send(AgentCommand::Deny { id, .. }) => Some(format!("deny {id}")),
        Command::Send(AgentCommand::Tell(_)) => Some("tell".into()),
        _ => None,
    };
    commands.into_iter().filter_map(describe).collect()
}

#[test]
fn calls_are_reviewed_one_at_a_time_and_a_nudge_denies_those_that_wait() {
    let mut run = conductor(Tally::default());
    let nudge = Happening::ForSupervisor(Input::Nudged("stop".into()));
    for (happening, expected) in [
        (asks("a"), &["review a"][..]),
        (asks("b"), &[]),
        (Happening::Reviewed(Decision::Allow), &["allow a", "review b"]),
        (nudge, &["tell", "drop", "deny b"]),
        (asks("c"), &["deny c"]),
    ] {
        assert_eq!(outward(run.handle(at(0), happening)), expected);
    }
    assert_eq!(run.checkpoint().settled, 0);
    run.handle(at(0), Happening::Agent(AgentEvent::Delivered));
    assert!(run.checkpoint().settled == 1 && run.checkpoint().interventions[0].acted);
}

#[test]
fn no_timer_runs_while_a_call_or_the_finish_awaits_a_person() {
    let mut run = conductor(Tally::default());
    let finishing = |step| Happening::Finishing(FinishDecision::Next(step));
    run.handle(at(1), asks("a"));
    run.handle(at(1), Happening::Reviewed(Decision::Ask("why".into())));
    assert_eq!(run.deadline(), None);
    run.handle(at(101), Happening::Reviewed(Decision::Allow));
    run.handle(at(102), Happening::Agent(AgentEvent::Finished("Done.".into())));
    run.handle(at(102), finishing(FinishStep::Confirm("why".into())));
    assert_eq!(run.deadline(), None);
    run.handle(at(202), finishing(FinishStep::Check));
    assert_eq!((run.deadline(), run.checkpoint().tally.worked), (Some(210 * MINUTE), 2 * MINUTE));
}

#[test]
fn a_resumed_run_has_only_what_is_left_of_its_limits() {
    let mut run =
        conductor(Tally { worked: 7 * MINUTE, nudges: 1, interventions: 1, ..Tally::default() });
    assert_eq!(run.deadline(), Some(3 * MINUTE));
    for _ in 0..3 {
        run.handle(
            at(0),
            Happening::Agent(AgentEvent::Text { text: "Again.".into(), subagent: None }),
        );
    }
    assert!(run.has_ended() && run.checkpoint().interventions[0].step == 2);
}

#[test]
fn sleep_brings_the_reset_of_a_usage_limit_nearer() {
    let mut run = conductor(Tally::default());
    run.handle(at(0), Happening::Agent(AgentEvent::UsageLimit { resets_at: 3600 }));
    let before = run.deadline().unwrap();
    run.handle(at(1), Happening::ForSupervisor(Input::Slept(50 * MINUTE)));
    assert_eq!(run.deadline(), Some(before - 50 * MINUTE));
}
