//! These tests say what every store must do. A store joins with one `contract!` line.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use jiff::Timestamp;

use super::{Accepted, Applied, Asked, ClaimedTask, Counts, Entry, Lapsed, Line, Selection, Store};
use hermes_core::approver::Answer;
use hermes_core::budget::{Balance, OverLimit};
use hermes_core::reason::ReasonCode;
use hermes_core::record::{Forgotten, Record};
use hermes_core::state::fixtures::{done, question, reserve, spawn};
use hermes_core::state::{Input, Phase, Rejection, RunStep, Source, Subject, TaskState};
use hermes_core::task::{Ending, Task};
use hermes_core::token::{Role, SecretDigest, Token};

/// `$open` gives two handles on one new store, as two hosts would have, and a value that keeps the
/// store alive. `$run_out` takes that value, and ends the time of any lease that has a time.
#[macro_export]
macro_rules! contract {
    ($store:ident, $open:expr, $run_out:expr) => {
        $crate::contract!($store, $open, $run_out, [
            a_key_makes_one_task_and_the_queue_has_an_end,
            claims_go_in_order_and_keep_folders_apart,
            a_higher_priority_goes_first,
            hosts_at_once_never_claim_one_task_or_pass_the_budget,
            a_waiting_task_is_claimed_again_or_cancelled,
            a_task_that_waits_for_the_budget_is_passed_over_until_it_fits,
            a_lock_has_one_holder,
            a_transition_is_stored_with_its_events_or_not_at_all,
            questions_and_answers_reach_the_other_host,
            a_log_is_read_on_from_any_place,
            steps_and_lines_that_come_together_keep_their_order,
            a_forgotten_task_leaves_nothing,
            a_pruned_task_keeps_its_request_and_is_listed_no_more,
            a_key_goes_with_its_task_or_once_that_is_pruned_and_old,
            tasks_are_found_by_the_ids_that_they_mention,
            ended_tasks_are_adopted_once_and_found_by_age,
            a_token_holds_on_every_host_until_it_is_revoked,
            each_plugin_has_its_own_data
        ]);
    };
    ($store:ident, $open:expr, $run_out:expr, [$($case:ident),*]) => {
        mod $store {
            $(#[tokio::test(flavor = "multi_thread")]
            async fn $case() {
                let (here, there, _alive) = $open.await;
                $crate::contract::$case(here, there).await;
            })*

            #[tokio::test(flavor = "multi_thread")]
            async fn a_dropped_lease_lapses_and_its_holder_is_refused() {
                let (here, there, alive) = $open.await;
                let run_out = || $run_out(&alive);
                $crate::contract::a_dropped_lease_lapses_and_its_holder_is_refused(here, there, run_out).await;
            }
        }
    };
}

const ANY_ROOM: f64 = f64::INFINITY;

pub type Handle = Arc<dyn Store>;

pub fn task(id: &str, dir: &str) -> TaskState {
    let task = Task { worktree: dir == "worktree", ..Task::new(format!("do {id}"), dir) };
    TaskState::new(id, task, Source::Queue)
}

pub async fn queue(store: &Handle, tasks: &[(&str, &str)]) {
    for (id, dir) in tasks {
        assert!(matches!(store.submit(task(id, dir), None, 100).await.unwrap(), Accepted::New(_)));
    }
}

pub async fn claim(store: &Handle) -> ClaimedTask {
    store.claim(ANY_ROOM).await.unwrap().unwrap()
}

pub async fn step(
    store: &Handle,
    claim: &ClaimedTask,
    number: u64,
    step: RunStep,
) -> Option<Rejection> {
    let input = Input::Step { lease: claim.lease.id().into(), number, step: Box::new(step) };
    match store.apply(&claim.state.id, input).await.unwrap() {
        Applied::Done(_) => None,
        Applied::Rejected(rejection) => Some(rejection),
    }
}

pub async fn outbox(store: &Handle) -> Vec<String> {
    store.outbox().await.unwrap().into_iter().map(|(_, event)| event.kind).collect()
}

pub async fn a_key_makes_one_task_and_the_queue_has_an_end(here: Handle, there: Handle) {
    let key = || Some("key".to_owned());
    assert!(matches!(here.submit(task("a", "/x"), key(), 1).await.unwrap(), Accepted::New(_)));
    let again = TaskState { id: "other".into(), ..task("a", "/x") };
    assert!(
        matches!(there.submit(again, key(), 1).await.unwrap(), Accepted::Again(id) if id == "a")
    );
    assert!(matches!(there.submit(task("b", "/x"), key(), 1).await.unwrap(), Accepted::Conflict));
    assert!(matches!(there.submit(task("b", "/x"), None, 1).await.unwrap(), Accepted::Full));
    assert!(there.begin(task("a", "/x")).await.unwrap().is_none());
    assert_eq!(there.counts().await.unwrap(), Counts { queued: 1, ..Counts::default() });
    assert_eq!(there.unknown(vec!["a".into(), "b".into()]).await.unwrap(), ["b"]);
}

pub async fn claims_go_in_order_and_keep_folders_apart(here: Handle, there: Handle) {
    let waiting = [("above", "/x"), ("behind", "/x/2"), ("same", "/x/1")];
    queue(
        &here,
        &[&[("first", "/x/1")][..], &waiting, &[("apart", "/x-1"), ("own", "worktree")]].concat(),
    )
    .await;
    let mut claims = vec![claim(&here).await, claim(&there).await, claim(&here).await];
    assert!(claims.iter().map(|it| &it.state.id).eq(["first", "apart", "own"]));
    assert!(there.claim(ANY_ROOM).await.unwrap().is_none());
    let holders = there.folder_holders().await.unwrap();
    assert_eq!(holders, [("first".into(), "/x/1".into()), ("apart".into(), "/x-1".into())]);

    let mut last = claims.swap_remove(0);
    for (id, _) in waiting {
        step(&here, &last, 1, done()).await;
        last = claim(&there).await;
        assert_eq!(last.state.id, id);
    }
}

pub async fn a_higher_priority_goes_first(here: Handle, there: Handle) {
    for (id, dir, priority) in
        [("low", "/y", -1), ("usual", "/x", 0), ("urgent", "/x", 5), ("soon", "worktree", 2)]
    {
        let mut state = task(id, dir);
        state.task.priority = Some(priority);
        here.submit(state, None, 100).await.unwrap();
    }
    for id in ["urgent", "soon", "usual", "low"] {
        let next = claim(&there).await;
        assert_eq!(next.state.id, id);
        step(&there, &next, 1, done()).await;
    }
}

pub async fn a_waiting_task_is_claimed_again_or_cancelled(here: Handle, there: Handle) {
    queue(&here, &[("a", "/x")]).await;
    let wait = async |store: &Handle| {
        let (open, ending) =
            (question(Subject::Pattern), Ending::because(ReasonCode::Unclaimed, ""));
        let (claim, question_id) = (claim(store).await, open.question.id.clone());
        assert_eq!(step(store, &claim, 1, RunStep::Await(open, ending)).await, None);
        claim.lease.give_back();
        question_id
    };
    let question_id = wait(&here).await;
    assert!(
        there.claim(ANY_ROOM).await.unwrap().is_none() && there.lapsed().await.unwrap().is_empty()
    );
    there.apply("a", Input::Answer { question_id, answer: Answer::new(true, "x") }).await.unwrap();
    wait(&there).await;
    assert_eq!(here.counts().await.unwrap(), Counts { waiting: 1, ..Counts::default() });
    here.apply("a", Input::Stop(Ending::because(ReasonCode::Cancelled, ""))).await.unwrap();
    assert_eq!(there.task("a").await.unwrap().unwrap().phase, Phase::Ended);
}

pub async fn a_task_that_waits_for_the_budget_is_passed_over_until_it_fits(
    here: Handle,
    there: Handle,
) {
    queue(&here, &[("dear", "/x"), ("cancelled", "/x"), ("cheap", "/x"), ("late", "/x")]).await;
    for (id, usd) in [("dear", 5.0), ("cancelled", 2.0)] {
        let claim = here.claim(1.0).await.unwrap().unwrap();
        assert_eq!(claim.state.id, id);
        assert_eq!(step(&here, &claim, 1, RunStep::Defer { usd }).await, None);
        claim.lease.give_back();
    }
    assert_eq!(there.counts().await.unwrap(), Counts { queued: 4, ..Counts::default() });
    assert!(there.folder_holders().await.unwrap().is_empty());
    assert!(there.charges(0).await.unwrap().is_empty() && there.lapsed().await.unwrap().is_empty());
    there
        .apply("cancelled", Input::Stop(Ending::because(ReasonCode::Cancelled, "")))
        .await
        .unwrap();

    let cheap = there.claim(4.9).await.unwrap().unwrap();
    assert_eq!(cheap.state.id, "cheap");
    assert!(here.claim(5.0).await.unwrap().is_none(), "its folder is taken");
    step(&there, &cheap, 1, done()).await;

    // The dear task has kept its place in the queue, and its claim takes the room.
    let dear = there.claim(5.0).await.unwrap().unwrap();
    assert_eq!((dear.state.id.as_str(), dear.state.awaited_usd), ("dear", None));
    assert_eq!(Balance::of(5.0, &here.charges(0).await.unwrap()).reserved, 5.0);
    assert_eq!(step(&there, &dear, 1, reserve(5.0, Some(5.0))).await, None);
    step(&there, &dear, 2, done()).await;
    assert_eq!(here.claim(-1.0).await.unwrap().unwrap().state.id, "late");
}

pub async fn a_lock_has_one_holder(here: Handle, there: Handle) {
    let (first, _other) = (here.lock("a").await.unwrap(), there.lock("b").await.unwrap());
    assert!(tokio::time::timeout(Duration::from_millis(500), there.lock("a")).await.is_err());
    first.confirm().await.unwrap();
    drop(first);
    there.lock("a").await.unwrap();
}

pub async fn hosts_at_once_never_claim_one_task_or_pass_the_budget(here: Handle, there: Handle) {
    let ids: Vec<String> = (0..12).map(|number| number.to_string()).collect();
    queue(&here, &ids.iter().map(|id| (id.as_str(), "worktree")).collect::<Vec<_>>()).await;
    let hosts = [&here, &there].repeat(6).into_iter().cloned().map(|store| {
        tokio::spawn(async move {
            // A store may find that others were quicker, and leave the rest to its next look.
            let claim = loop {
                if let Some(claim) = store.claim(ANY_ROOM).await.unwrap() {
                    break claim;
                }
            };
            (step(&store, &claim, 1, reserve(1.0, Some(3.5))).await, claim)
        })
    });
    let results = futures_util::future::try_join_all(hosts).await.unwrap();
    assert!(ids.iter().all(|id| results.iter().any(|(_, claim)| claim.state.id == *id)));
    let balance = Balance { budget: 3.5, spent: 0.0, reserved: 3.0 };
    let refusal = OverLimit::Budget { balance, wanted: 1.0 };
    let refused =
        results.iter().filter(|(it, _)| *it == Some(Rejection::OverLimit(refusal.clone())));
    assert_eq!(refused.count(), 9);
}

pub async fn a_transition_is_stored_with_its_events_or_not_at_all(here: Handle, there: Handle) {
    queue(&here, &[("a", "/x")]).await;
    let claim = claim(&here).await;
    assert_eq!(step(&here, &claim, 1, spawn()).await, None);
    assert_eq!(
        step(&here, &claim, 1, spawn()).await,
        None,
        "a step that is sent again is no error"
    );
    assert!(step(&here, &claim, 2, spawn()).await.is_some());
    assert_eq!(there.task("a").await.unwrap().unwrap().phase, Phase::Running);
    assert_eq!(outbox(&there).await, ["queued", "spawned"]);

    let first = there.outbox().await.unwrap()[0].0;
    there.clear_outbox(first).await.unwrap();
    step(&here, &claim, 3, done()).await;
    assert_eq!(outbox(&here).await, ["spawned", "completed"]);
    assert_eq!(here.tasks(Selection::AheadOfMemory).await.unwrap().len(), 1);
    here.clear_outbox(i64::MAX).await.unwrap();
    assert!(here.tasks(Selection::AheadOfMemory).await.unwrap().is_empty());
    assert_eq!(there.counts().await.unwrap(), Counts::default());
    there.check().await.unwrap();
}

pub async fn a_dropped_lease_lapses_and_its_holder_is_refused(
    here: Handle,
    there: Handle,
    run_out: impl FnOnce(),
) {
    queue(&here, &[("a", "/x")]).await;
    let first = claim(&here).await;
    assert_eq!(there.lapsed().await.unwrap(), []);
    let lease = first.lease.id().to_owned();
    drop(first);
    run_out();
    while there.lapsed().await.unwrap().is_empty() {
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    assert_eq!(
        there.lapsed().await.unwrap(),
        [Lapsed { task_id: "a".into(), lease: lease.clone() }]
    );
    there.apply("a", Input::Lapse { lease: lease.clone(), resume: false }).await.unwrap();

    let _second = claim(&there).await;
    let late = here.apply("a", Input::Step { lease, number: 1, step: Box::new(spawn()) }).await;
    assert!(matches!(late.unwrap(), Applied::Rejected(Rejection::LeaseLost)));
    assert_eq!(here.lapsed().await.unwrap(), []);
}

pub async fn questions_and_answers_reach_the_other_host(here: Handle, there: Handle) {
    queue(&here, &[("a", "/x")]).await;
    let (claim, open) = (claim(&here).await, question(Subject::Finish));
    step(&here, &claim, 1, RunStep::Ask(open.clone())).await;
    let (phase, asked) = there.questions().await.unwrap().remove(0);
    assert_eq!((phase, &asked.id), (Phase::Preparing, &open.question.id));

    let mut changes = here.changes(Some("a"));
    there
        .apply("a", Input::Answer { question_id: asked.id, answer: Answer::new(true, "x") })
        .await
        .unwrap();
    changes.wait().await;
    assert!(here.task("a").await.unwrap().unwrap().question.unwrap().answer.unwrap().approved);
    assert!(here.questions().await.unwrap().is_empty());
}

pub async fn a_log_is_read_on_from_any_place(here: Handle, there: Handle) {
    assert!(there.read_log("a", 0).await.unwrap().is_none());
    queue(&here, &[("a", "/x")]).await;
    let first = there.read_log("a", 0).await.unwrap().unwrap();
    assert!(
        matches!(first.lines.last(), Some((_, Line::Event { event })) if event.kind == "queued")
    );
    let tick = Line::Entry { at_ms: 5, input: hermes_core::supervisor::Input::Tick };
    here.append_log("a", vec![tick]).await.unwrap();
    let rest = there.read_log("a", first.next).await.unwrap().unwrap();
    assert!(
        matches!(rest.lines[..], [(place, Line::Entry { at_ms: 5, .. })] if place == rest.next)
    );
    assert_eq!(there.read_log("a", rest.next).await.unwrap().unwrap().next, rest.next);
}

pub async fn steps_and_lines_that_come_together_keep_their_order(here: Handle, there: Handle) {
    queue(&here, &[("a", "/x")]).await;
    let claim = claim(&here).await;
    let entry = |number: u64, step| Entry {
        lines: vec![Line::Entry { at_ms: number, input: hermes_core::supervisor::Input::Tick }],
        input: Input::Step { lease: claim.lease.id().into(), number, step: Box::new(step) },
    };
    let taken = async |entries: &[Entry]| {
        let applied = here.apply_all("a", entries).await.unwrap();
        Vec::from_iter(applied.iter().map(|it| matches!(it, Applied::Done(_))))
    };
    assert_eq!(taken(&[entry(1, reserve(2.0, Some(1.0)))]).await, [false]);
    let rest = [entry(2, spawn()), entry(3, spawn()), entry(4, done())];
    assert_eq!(taken(&rest).await, [true, false, true]);

    let name = |line| match line {
        Line::Entry { at_ms, .. } => Some(at_ms.to_string()),
        Line::Event { event } => Some(event.kind),
        _ => None,
    };
    let log = Vec::from_iter(there.whole_log("a").await.unwrap().into_iter().filter_map(name));
    assert_eq!(log, ["queued", "1", "2", "spawned", "3", "4", "completed"]);
    assert_eq!(outbox(&there).await, ["queued", "spawned", "completed"]);
    assert_eq!(there.task("a").await.unwrap().unwrap().phase, Phase::Ended);
}

pub async fn a_forgotten_task_leaves_nothing(here: Handle, there: Handle) {
    queue(&here, &[("abc", "/x"), ("abd", "/x")]).await;
    let record = Record::Forgotten(Forgotten { cost_usd: 0.0, ended_at: String::new() });
    let event = record.to_event("abc", Timestamp::now());
    assert!(!there.forget(event.clone()).await.unwrap());
    step(&here, &claim(&here).await, 1, done()).await;
    assert!(there.forget(event).await.unwrap());
    there.erase(vec!["abc".into()]).await.unwrap();
    assert_eq!(outbox(&here).await, ["queued", "forgotten"]);
    assert!(here.read_log("abc", 0).await.unwrap().is_none());
    let left = here.tasks(Selection::StartingWith("ab".into())).await.unwrap();
    assert!(left.iter().map(|task| &task.id).eq(["abd"]));
}

pub async fn a_pruned_task_keeps_its_request_and_is_listed_no_more(here: Handle, there: Handle) {
    let mut checked = task("a", "/x");
    checked.task.verify = Some("make test".into());
    here.submit(checked, None, 100).await.unwrap();
    step(&here, &claim(&here).await, 1, done()).await;
    there.prune(vec!["a".into()], Timestamp::now()).await.unwrap();
    assert_eq!(here.task("a").await.unwrap().unwrap().task.verify.unwrap(), "make test");
    assert!(here.read_log("a", 0).await.unwrap().is_none());
    let soon = SystemTime::now() + Duration::from_secs(60);
    assert!(here.idle_since(soon).await.unwrap().is_empty());
    assert_eq!(here.pruned().await.unwrap(), ["a"]);

    // Anything done with the task afterwards starts a log again, which the next pruning has to
    // find.
    here.apply("a", Input::Review(Box::new(Record::Discarded))).await.unwrap();
    assert_eq!(there.idle_since(soon).await.unwrap(), ["a"]);
}

pub async fn a_key_goes_with_its_task_or_once_that_is_pruned_and_old(here: Handle, there: Handle) {
    let ids = ["old", "unpruned", "pruned", "forgotten", "erased"];
    for id in ids {
        here.submit(task(id, "/x"), Some(id.into()), 100).await.unwrap();
        here.apply(id, Input::Stop(Ending::because(ReasonCode::Cancelled, ""))).await.unwrap();
        // Times are stored in milliseconds.
        tokio::time::sleep(Duration::from_millis(2)).await;
    }
    let keys_before = here.task("pruned").await.unwrap().unwrap().record.occurred_at;
    let record = Record::Forgotten(Forgotten { cost_usd: 0.0, ended_at: String::new() });
    assert!(there.forget(record.to_event("forgotten", Timestamp::now())).await.unwrap());
    there.erase(vec!["erased".into()]).await.unwrap();
    there.prune(vec!["old".into(), "pruned".into()], keys_before.parse().unwrap()).await.unwrap();

    let mut still_held = Vec::new();
    for id in ids {
        let again = TaskState { id: format!("{id} again"), ..task(id, "/x") };
        if let Accepted::Again(first) = here.submit(again, Some(id.into()), 100).await.unwrap() {
            still_held.push(first);
        }
    }
    assert_eq!(still_held, ["unpruned", "pruned"]);
}

pub async fn tasks_are_found_by_the_ids_that_they_mention(here: Handle, there: Handle) {
    for (id, recalled) in [("a", "x\"\0"), ("b", "xy"), ("c", "z")] {
        let mut state = TaskState { phase: Phase::Ended, ..task(id, "/x") };
        state.record.recalled.push(recalled.into());
        here.adopt(state).await.unwrap();
    }
    let wanted = ["x", "x\"\0", "z"].map(String::from);
    let found = there.tasks(Selection::Mentioning(wanted.into())).await.unwrap();
    assert!(found.iter().map(|task| &task.id).eq(["a", "c"]));
}

pub async fn ended_tasks_are_adopted_once_and_found_by_age(here: Handle, there: Handle) {
    queue(&here, &[("ended", "/x"), ("open", "/x")]).await;
    step(&here, &claim(&here).await, 1, done()).await;
    for id in ["open", "adopted"] {
        here.adopt(TaskState { phase: Phase::Ended, ..task(id, "/x") }).await.unwrap();
    }
    assert_eq!(there.task("adopted").await.unwrap().unwrap().phase, Phase::Ended);
    let open = there.tasks(Selection::OpenIn("/x".into())).await.unwrap();
    assert!(open.iter().map(|task| &task.id).eq(["open"]));
    let minute = Duration::from_secs(60);
    assert!(there.idle_since(SystemTime::now() - minute).await.unwrap().is_empty());
    assert!(there.idle_since(SystemTime::now() + minute).await.unwrap().contains(&"ended".into()));
}

pub async fn each_plugin_has_its_own_data(here: Handle, there: Handle) {
    let (own, same, other) =
        (here.plugin_data("p"), there.plugin_data("p"), there.plugin_data("q"));
    assert!(own.set("a%".into(), vec![1], 100).await.unwrap());
    assert!(!own.set("ab".into(), vec![0; 40], 100).await.unwrap());
    assert!(own.set("ab".into(), vec![2], 100).await.unwrap());
    assert_eq!(same.keys("a%".into()).await.unwrap(), ["a%"]);
    assert_eq!(other.get("ab".into()).await.unwrap(), None);
    same.delete("a%".into()).await.unwrap();
    assert_eq!(own.keys(String::new()).await.unwrap(), ["ab"]);

    own.note_asked("asked".into()).await.unwrap();
    let answers = [("asked", false), ("asked", true), ("never asked", true)];
    let answers = answers.map(|(id, approved)| (id.into(), Answer::new(approved, "x")));
    same.keep_answers(answers.into(), "cursor", "7".into()).await.unwrap();
    assert!(
        matches!(own.asked("asked".into()).await.unwrap(), Asked::Answered(it) if !it.approved)
    );
    assert!(matches!(own.asked("never asked".into()).await.unwrap(), Asked::NotYet));
    assert_eq!(own.mark("cursor").await.unwrap().unwrap(), "7");
    same.purge().await.unwrap();
    assert!(
        own.mark("cursor").await.unwrap().is_none()
            && own.get("ab".into()).await.unwrap().is_none()
    );
}

pub async fn a_token_holds_on_every_host_until_it_is_revoked(here: Handle, there: Handle) {
    let (here, there, digest) = (here.tokens(), there.tokens(), SecretDigest::of);
    let [wall, ci, usurper] = [("wall", Role::Read), ("ci", Role::Submit), ("ci", Role::Admin)]
        .map(|(name, role)| Token::new(name, role).unwrap());
    assert!(here.add(wall.clone(), digest("a")).await.unwrap());
    assert!(here.add(ci.clone(), digest("b")).await.unwrap());
    assert!(!there.add(usurper.clone(), digest("c")).await.unwrap());
    assert_eq!(there.find(digest("c")).await.unwrap(), None);
    assert_eq!(there.find(digest("b")).await.unwrap(), Some(ci.clone()));
    assert_eq!(there.list().await.unwrap(), [ci, wall]);

    assert!(here.revoke("ci".into()).await.unwrap());
    assert!(!there.revoke("ci".into()).await.unwrap());
    // The name is free again, and the old secret does not come back with it.
    assert!(here.add(usurper, digest("c")).await.unwrap());
    assert_eq!(there.find(digest("b")).await.unwrap(), None);
}
