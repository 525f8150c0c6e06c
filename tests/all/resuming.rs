//! These tests cover runs that a restart cut off, with `[serve] resume = true`.

use rustix::process::Signal;
use serde_json::json;

use crate::support::script::*;
use crate::support::{FIX, Served, World, holds, is_alive, wait_until};

const SLEEP: &str = "echo $$ >> asleep; python3 -c 'import time; time.sleep(1000)'";

#[test]
fn a_run_goes_on_in_its_session_after_a_kill_and_a_shutdown() {
    let mut missing = bash("cat missing.txt");
    missing["times"] = 3.into();
    // The agent may ask once more before the nudge arrives. That gets no reply, and costs nothing.
    let cut_off = until(json!({ "text": "Hm.", "stall_before": 600 }), "Supervisor: loop");
    let rest = [writes("new.py"), bash(SLEEP), bash(SLEEP), bash("echo last"), says("Done.")];
    let world = World::scripted([missing, cut_off].into_iter().chain(rest).collect());
    let spent = || {
        let requests = world.lines("../requests.jsonl");
        0.006 * requests.iter().filter(|it| it["kind"] == "turn" && it["turn"] != 1).count() as f64
    };
    world.add_probe("probe");
    world.config(
        "serve = { resume = true, drain = 0 }\n[plugins.probe]\ntools = ['Bash', 'Write']\n\
         settings = { tools = ['Bash', 'Write'], on-finish = 'stop' }",
    );
    let mut served = Served::start(&world, &[]);
    let id = served.submit(json!({ "text": FIX, "pattern": "probe" }));
    for (round, signal) in [Signal::KILL, Signal::TERM].into_iter().enumerate() {
        wait_until("the command", || world.read("asleep").lines().count() > round);
        wait_until("its cost", || served.task(&id)["costUsd"].as_f64() > Some(spent() - 1e-6));
        served.process.signal(signal);
        served.process.finish();
        served = Served::start(&world, &[]);
        assert!(!is_alive(world.read("asleep").lines().nth(round).unwrap()));
    }
    let task = served.reaches(&id, "aborted");
    // The probe ends the run with its notes, which name every call that it was asked about.
    holds(&task["summary"], &["missing.txt", "[Write", "last"]);
    assert_eq!([0, 1].map(|number| &task["interventions"][number]["step"]), [1, 2]);
    let requests = world.requests();
    assert!((task["costUsd"].as_f64().unwrap() - spent()).abs() < 1e-6, "{task}");
    holds(&requests.last().unwrap()["messages"], &["cat missing.txt", "the host was restarted"]);
    assert_eq!(["spawned", "resumed", "failed"].map(|kind| world.events(kind).len()), [1, 2, 1]);
}

#[test]
fn a_run_is_resumed_twice_and_no_more() {
    let world = World::faked(held(4));
    world.config("serve.resume = true");
    let mut served = Served::start(&world, &[]);
    let id = served.submit(FIX);
    for starts in 1..=3 {
        wait_until("the agent", || world.read("started").len() == starts);
        served.kill();
        served = Served::start(&world, &[]);
    }
    holds(&served.reaches(&id, "failed")["summary"], &["host was killed", "resumed 2 times"]);
    assert_eq!(world.read("started").len(), 3);
}

#[test]
fn a_denial_holds_for_the_resumed_agent() {
    let push = || bash("touch one.lock");
    let world = World::scripted(json!([push(), bash(SLEEP), push(), says("Denied.")]));
    world.config("serve.resume = true\ngate.rules = [{ path = '*.lock', tier = 'confirm' }]");
    let served = Served::start(&world, &[]);
    let id = served.submit(FIX);
    wait_until("the question", || served.task(&id)["question"].is_object());
    world.host(&["deny", &id, "--reason", "not today"]).exits(0);
    wait_until("the command", || world.has("asleep"));
    served.kill();
    Served::start(&world, &[]).reaches(&id, "completed");
    assert!(!world.has("one.lock"));
}
