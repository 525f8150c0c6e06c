use jiff::Timestamp;

use super::fixtures::*;
use super::*;
use crate::approver::Answer;
use crate::budget::Ledger;
use crate::checkpoint::{Checkpoint, Tally};
use crate::reason::ReasonCode;
use crate::task::{Ending, Intervention, Status, Task};
use hermes_util::redact::Redactor;

/// A life holds a task, and the kinds of the events that it has had.
struct Life {
    state: TaskState,
    kinds: Vec<String>,
    steps: u64,
}

impl Life {
    fn claimed(source: Source) -> Self {
        let state = TaskState::new("a", Task::new("fix it", "/x"), source);
        let mut life = Self { state, kinds: Vec::new(), steps: 0 };
        life.claim();
        life
    }

    fn input(&mut self, input: Input) -> Result<(), Rejection> {
        let facts =
            Facts { now: Timestamp::now(), redactor: &Redactor::new(), ledger: Ledger::default() };
        let Transition { state, events } = advance(self.state.clone(), &input, facts)?;
        self.state = state;
        self.kinds.extend(events.into_iter().map(|event| event.kind));
        Ok(())
    }

    fn claim(&mut self) {
        self.input(Input::Claim { lease: "lease".into(), owner: String::new() }).unwrap();
    }

    fn step(&mut self, step: RunStep) -> Result<(), Rejection> {
        self.steps += 1;
        self.input(Input::Step { lease: "lease".into(), number: self.steps, step: Box::new(step) })
    }

    fn crash(&mut self) {
        self.input(Input::Lapse { lease: "lease".into(), resume: true }).unwrap();
    }

    fn answer(&mut self, approved: bool) -> Result<(), Rejection> {
        let question_id = self.state.question.as_ref().unwrap().question.id.clone();
        self.input(Input::Answer { question_id, answer: Answer::new(approved, "x") })
    }

    /// Asks about a call, and returns the answer that comes at once, if one does.
    fn ask_about_call(&mut self) -> Option<bool> {
        self.step(RunStep::Ask(question(Subject::Call("push".into())))).unwrap();
        self.state.question.as_ref()?.answer.as_ref().map(|answer| answer.approved)
    }

    fn status(&self) -> Status {
        self.state.outcome().unwrap().status
    }
}

#[test]
fn a_run_is_resumed_twice_with_its_spend_and_its_reservation() {
    let mut life = Life::claimed(Source::Queue);
    life.step(reserve(2.0, Some(2.0))).unwrap();
    for spent in [0.1, 0.2] {
        life.step(spawn()).unwrap();
        let tally = Tally { cost_usd: spent, ..Tally::default() };
        life.step(RunStep::Progress(Box::new(Checkpoint { tally, ..life.state.run.clone() })))
            .unwrap();
        life.crash();
        assert_eq!((life.state.phase, life.state.charge_usd()), (Phase::Queued, 2.0));
        life.claim();
        life.step(reserve(2.0, Some(1.0))).unwrap();
    }
    life.step(spawn()).unwrap();
    life.crash();
    assert_eq!(life.kinds, ["spawned", "queued", "resumed", "queued", "resumed", "failed"]);
    assert_eq!(life.state.charge_usd(), 0.2);
}

#[test]
fn the_task_of_a_killed_run_ends_in_any_phase() {
    let mut life = Life::claimed(Source::Direct);
    life.ask_about_call();
    life.crash();
    assert_eq!((life.status(), &*life.state.record.task_text), (Status::Failed, "fix it"));
    assert!(life.state.open_question().is_none());
}

#[test]
fn a_stop_beats_a_spawn_a_success_and_a_resumption() {
    let stop = Ending::because(ReasonCode::Cancelled, "No.");
    let ends: [fn(&mut Life); 2] = [|life| life.step(done()).unwrap(), Life::crash];
    for end in ends {
        let mut life = Life::claimed(Source::Queue);
        life.input(Input::Stop(stop.clone())).unwrap();
        assert_eq!(life.step(spawn()), Err(Rejection::Stopped(stop.clone())));
        end(&mut life);
        assert_eq!((life.status(), life.kinds.len()), (Status::Aborted, 1));
        assert!(life.input(Input::Stop(stop.clone())).is_err());
    }
}

#[test]
fn after_a_crash_a_no_holds_and_a_yes_is_good_for_one_call() {
    for (approved, was_taken, then) in [
        (false, false, [Some(false), Some(false)]),
        (false, true, [Some(false), Some(false)]),
        (true, false, [Some(true), None]),
        (true, true, [None, None]),
    ] {
        let mut life = Life::claimed(Source::Queue);
        life.step(spawn()).unwrap();
        life.ask_about_call();
        life.answer(approved).unwrap();
        assert_eq!(life.answer(!approved), Err(Rejection::NoSuchQuestion));
        if was_taken {
            life.step(RunStep::CloseQuestion).unwrap();
        }
        life.crash();
        assert_eq!(life.kinds, ["spawned", "gated", "queued"]);
        life.claim();
        assert_eq!([(); 2].map(|()| life.ask_about_call()), then);
    }
}

#[test]
fn a_yes_holds_for_its_subject_and_for_nothing_more() {
    let grant = |tools: &[&str]| Subject::Grant {
        pattern: "p".into(),
        tools: tools.iter().map(|&it| it.into()).collect(),
    };
    let mut life = Life::claimed(Source::Queue);
    let waiting = Ending::because(ReasonCode::NeedsApproval, "Approve it.");
    life.step(RunStep::Await(question(grant(&["Edit"])), waiting)).unwrap();
    life.answer(true).unwrap();
    life.claim();
    assert!(life.state.kept_answer(&grant(&["Edit"])).is_some());
    assert!(life.state.kept_answer(&grant(&["Edit", "Bash"])).is_none());
}

#[test]
fn an_intervention_in_flight_is_recorded_once_when_the_host_dies() {
    let mut life = Life::claimed(Source::Direct);
    let checkpoint = Checkpoint {
        interventions: vec![Intervention::default(); 2],
        settled: 1,
        ..Checkpoint::default()
    };
    for _ in 0..2 {
        life.step(RunStep::Progress(Box::new(checkpoint.clone()))).unwrap();
    }
    life.crash();
    assert_eq!(life.kinds, ["intervened", "intervened", "failed"]);
}
