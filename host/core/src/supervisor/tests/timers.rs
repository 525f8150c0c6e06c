use super::*;

/// Asserts that the agent counts as stuck after exactly this long.
#[track_caller]
fn assert_patience(seconds: u64, before: impl Fn(&mut Run)) {
    let mut run = Run::new();
    before(&mut run);
    run.wait(seconds - 1);
    assert_eq!(run.kinds(), []);
    run.wait(1);
    assert_eq!(run.kinds(), [Kind::Stuck]);
}

fn finished(run: &mut Run, words: &str) {
    run.event(AgentEvent::Finished(words.into()));
}

#[test]
fn patience_depends_on_what_the_agent_is_doing() {
    assert_patience(60, |run| run.bash("ls", "a"));
    assert_patience(300, |run| run.event(AgentEvent::Compacting));
    assert_patience(300, |run| drop(run.start(None, "Agent", json!({}))));
    assert_patience(160, |run| {
        run.event(AgentEvent::Retrying { delay: Duration::from_secs(100), reason: "429".into() })
    });
    assert_patience(800, |run| {
        run.start(None, "Bash", json!({}));
        run.wait(1000);
        run.event(AgentEvent::Alive);
    });
    assert_patience(1800, |run| {
        run.start(None, "Bash", json!({}));
        run.input(Input::Held(true));
        run.wait(100_000);
        run.input(Input::Held(false));
    });
    assert_patience(1800, |run| {
        run.event(AgentEvent::Background { commands: 1, subagents: 0 });
        finished(run, "Building.");
        run.wait(30);
        finished(run, "WAIT");
    });
}

#[test]
fn zero_disables_every_stuck_timer() {
    let mut run = Run::with(Settings { stuck_timeout: Duration::ZERO, ..settings() });
    run.start(None, "Bash", json!({}));
    assert_eq!(run.supervisor.deadline(), None);
}

#[test]
fn parking_does_not_use_up_the_time_limit() {
    let mut run =
        Run::with(Settings { time_limit: Duration::from_secs(50), started_at: 1000, ..settings() });
    run.event(AgentEvent::UsageLimit { resets_at: 5000 });
    run.event(AgentEvent::Failed("limit".into()));
    run.wait(4051);
    assert!(matches!(run.actions[..], [Action::Parked(_), Action::Prompt(_)]), "{:?}", run.actions);
    run.wait(1);
    assert_eq!(run.kinds(), [Kind::Time]);
}

#[test]
fn a_job_that_ends_during_the_last_reply_gets_its_turn() {
    let mut run = Run::new();
    [1, 0]
        .into_iter()
        .for_each(|commands| run.event(AgentEvent::Background { commands, subagents: 0 }));
    finished(&mut run, "The build is running.");
    assert_eq!(run.actions, []);
    run.event(AgentEvent::TurnStarted);
    finished(&mut run, "Built.");
    assert_eq!(run.actions, [Action::Check("Built.".into())]);
}
