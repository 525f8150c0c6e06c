use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use proptest::prelude::*;

use super::*;
use hermes_util::seeded;

fn input(choice: u8, number: u32) -> Input {
    let (text, id) = (format!("text {}", number % 3), (number % 5).to_string());
    let (reason, message) = (text.clone(), text.clone());
    let subagent = number.is_multiple_of(7).then(|| number.to_string());
    Input::Agent(match choice {
        0..8 => AgentEvent::Call(ToolCall {
            subagent,
            ..ToolCall::new(id, ["Bash", "Read", "Agent"][number as usize % 3], json!({}))
        }),
        8..16 => AgentEvent::Result { id, output: text, failed: number.is_multiple_of(2) },
        16..20 => AgentEvent::Text { text, subagent },
        20 => AgentEvent::Delivered,
        21 => AgentEvent::TurnStarted,
        22 => AgentEvent::Cost([f64::NAN, -1.0, f64::from(number) / 480.0][number as usize % 3]),
        23 => AgentEvent::Background { commands: number % 2, subagents: number % 3 },
        24 => AgentEvent::Compacting,
        25 => AgentEvent::Retrying { delay: Duration::MAX / (number + 1), reason },
        26 => AgentEvent::UsageLimit {
            resets_at: [i64::MIN, i64::MAX, 500, 5000][number as usize % 4],
        },
        27..30 => AgentEvent::Finished(text),
        30 => return Input::Steering,
        31 => return Input::Held(number.is_multiple_of(2)),
        32 => return Input::Denied { id, reason },
        33 => return Input::Withheld { id, reason, message },
        34 => return Input::Checked(Check::SentBack { reason, message }),
        35 => return Input::Checked(Check::Failed { reason, output: text }),
        36 => return Input::Checked(Check::Passed),
        _ => return Input::Tick,
    })
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn caps_hold_cost_never_falls_and_there_is_one_ending(
        steps in prop::collection::vec((0..42_u8, 0..1000_u32, 0..100_u64), 0..150),
        most in 0..5_u32,
    ) {
        let tools = Some(vec!["Bash".into(), "Agent".into()]);
        let mut run = Run::with(Settings { tools, max_interventions: most, ..settings() });
        for (choice, number, seconds) in steps {
            let before = run.supervisor.cost_usd;
            run.wait(seconds);
            run.input(input(choice, number));
            prop_assert!(run.supervisor.cost_usd >= before);
        }
        run.input(Input::Halt(Ending::because(ReasonCode::Cancelled, "")));

        let count = |watcher| run.findings().iter().filter(|it| it.effect != Effect::Stop && (it.kind == Kind::Watcher) == watcher).count();
        prop_assert!(count(false) <= most as usize && count(true) <= 5);
        let first_ending = run.actions.iter().position(|action| matches!(action, Action::End(_)));
        prop_assert_eq!(first_ending, Some(run.actions.len() - 1));
        prop_assert_eq!(run.supervisor.deadline(), None);
    }
}

#[test]
fn memory_stays_bounded_over_a_million_events() {
    let mut supervisor = Supervisor::new(Settings::unlimited());
    let (start, mut peak) = (HELD_BYTES.get(), 0);
    for number in 0..1_000_000_u32 {
        // The ids and subagents are always new, and half of the calls never end.
        let subagent = (number % 3 == 0).then(|| (number / 1000).to_string());
        let event = match number % 20 {
            0 | 10 => AgentEvent::Call(ToolCall {
                subagent,
                ..ToolCall::new(number.to_string(), "T", json!(number))
            }),
            1 => AgentEvent::Result {
                id: (number - 1).to_string(),
                output: number.to_string(),
                failed: false,
            },
            _ => AgentEvent::Text { text: number.to_string(), subagent },
        };
        supervisor.step(Duration::from_millis(number.into()), &Input::Agent(event));
        peak = peak.max(HELD_BYTES.get() - start);
    }
    assert!(peak < 2_000_000, "{peak} bytes");
}

thread_local!(static HELD_BYTES: Cell<isize> = const { Cell::new(0) });

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: this allocator only passes each request on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        HELD_BYTES.set(HELD_BYTES.get() + layout.size() as isize);
        // SAFETY: the caller's promises are the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        HELD_BYTES.set(HELD_BYTES.get() - layout.size() as isize);
        // SAFETY: the caller's promises are the same.
        unsafe { System.dealloc(pointer, layout) }
    }
}
