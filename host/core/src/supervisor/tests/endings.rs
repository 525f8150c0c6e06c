use super::*;

fn patient() -> Settings {
    Settings { request_timeout: Some(Duration::from_mins(10)), max_interventions: 0, ..settings() }
}

/// Returns the key of the setting that a run's stop names.
fn setting_named(run: &Run) -> Option<String> {
    let Action::End(ending) = run.actions.last()? else { return None };
    match ending.reason()?.remedy? {
        Remedy::RaiseSetting { key, .. } => Some(key),
        _ => None,
    }
}

#[track_caller]
fn assert_stop(settings: Settings, events: &[AgentEvent], seconds: u64, setting: &str) {
    let mut run = Run::with(settings);
    events.iter().cloned().for_each(|event| run.event(event));
    run.wait(seconds - 1);
    assert_eq!(run.kinds(), []);
    run.wait(1);
    assert_eq!(setting_named(&run).as_deref(), Some(setting));
}

#[test]
fn each_wait_has_its_limit_and_the_stop_names_it() {
    use AgentEvent::{Alive, Call, Compacting, Replying, Requesting, Retrying};
    let retry = Retrying { delay: Duration::from_secs(5), reason: "529".into() };
    let call = Call(ToolCall::new("a", "Bash", json!({})));
    assert_stop(patient(), &[], 60, "stuck-timeout");
    assert_stop(patient(), &[Requesting, Alive], 600, "request-timeout");
    assert_stop(patient(), &[Requesting, Replying], 300, "stuck-timeout");
    assert_stop(patient(), &[Requesting, Replying, retry], 605, "request-timeout");
    assert_stop(patient(), &[Compacting], 600, "request-timeout");
    assert_stop(patient(), &[Requesting, Replying, call], 1800, "tool-timeout");
    let slow = Settings { stuck_timeout: Duration::from_mins(20), ..patient() };
    assert_stop(slow, &[Requesting], 1200, "stuck-timeout");
}

#[test]
fn a_request_timeout_of_zero_waits_for_ever() {
    let mut run = Run::with(Settings { request_timeout: Some(Duration::ZERO), ..patient() });
    run.event(AgentEvent::Requesting);
    assert_eq!(run.supervisor.deadline(), None);
}

#[test]
fn the_unmetered_limits_apply_once_a_price_is_unknown() {
    let unmetered_time_limit = Some(Duration::from_secs(30));
    let metered = Settings { is_metered: true, unmetered_time_limit, ..patient() };
    assert_stop(metered.clone(), &[], 60, "stuck-timeout");
    assert_stop(metered, &[AgentEvent::Unpriced], 30, "unmetered-time-limit");
}

#[test]
fn the_agent_is_warned_once_and_sooner_if_its_replies_cost_much() {
    for (step_usd, replies) in [(0.125, 13), (0.45, 3)] {
        let mut run = Run::new();
        let mut warned_after = Vec::new();
        for reply in 1..=(2.0 / step_usd) as u32 {
            run.event(AgentEvent::Cost(f64::from(reply) * step_usd));
            if let Some(Action::Aside(_)) = run.actions.pop() {
                warned_after.push(reply);
            }
        }
        assert_eq!(warned_after, [replies]);
    }
}

#[test]
fn an_empty_answer_fails_a_run_whose_agent_cannot_be_asked() {
    let mut run = Run::new();
    run.event(AgentEvent::Finished(String::new()));
    run.input(Input::Unheard);
    run.input(Input::Checked(Check::Passed));
    let [Action::Prompt(_), Action::Check(_), Action::End(ending)] = &run.actions[..] else {
        panic!("{:?}", run.actions)
    };
    assert_eq!(ending.reason().unwrap().code, ReasonCode::NoAnswer);
}
