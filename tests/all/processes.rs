//! No process outlives its run, and no other is touched.

use rustix::process::Signal;
use serde_json::json;

use crate::support::script::*;
use crate::support::{FIX, Running, World, holds, is_alive, wait_until};

const LEAVE_BEHIND: &str = "nohup sleep 1000 >/dev/null 2>&1 & echo $! > nohup.pid; \
    (setsid sh -c 'trap \"\" TERM; echo $$ > session.pid; exec sleep 1000' >/dev/null 2>&1 &); \
    until [ -s session.pid ]; do sleep 0.1; done";

fn survivors(world: &World) -> usize {
    let files = ["nohup.pid", "session.pid", "shell.pid", "agent.pid"].map(|file| world.read(file));
    assert!(!files[0].is_empty() && !files[1].is_empty());
    files.iter().filter(|pid| !pid.is_empty() && is_alive(pid)).count()
}

fn busy_run() -> (World, Running) {
    let busy =
        "echo $PPID > agent.pid; echo $$ > shell.pid; python3 -c 'import time; time.sleep(1000)'";
    let world = World::scripted(json!([bash(LEAVE_BEHIND), bash(busy)]));
    let run = world.start(&["run", FIX]);
    wait_until("the command", || world.read("shell.pid").ends_with('\n'));
    assert_eq!(survivors(&world), 4);
    (world, run)
}

#[test]
fn leftovers_end_with_the_run_and_bystanders_do_not() {
    let world = World::scripted(json!([bash(LEAVE_BEHIND), says("Done.")]));
    let mut bystander = Running::start(world.program("sleep").arg("1000"));
    world.run(&[]).ends("completed");
    assert_eq!(survivors(&world), 0);
    assert!(bystander.child.try_wait().unwrap().is_none());
}

#[test]
fn children_that_hold_the_agents_output_open_are_ended() {
    let spawn =
        "trap '' TERM; sleep 1000 & echo $! > nohup.pid; setsid sleep 1000 & echo $! > session.pid";
    let world = World::faked(json!([[init(), { "shell": spawn }, success(0.1), { "exit": 0 }]]));
    world.run(&[]).ends("completed");
    assert_eq!(survivors(&world), 0);
}

#[test]
fn a_server_left_in_the_background_does_not_hold_the_run() {
    let server = calls(
        "Bash",
        json!({ "command": format!("{LEAVE_BEHIND}; echo $$ > shell.pid; sleep 1000"), "run_in_background": true }),
    );
    let world = World::scripted(json!([server, says("The server works."), says("DONE")]));
    assert_eq!(world.run(&[]).ends_after("completed", &[])["summary"], "The server works.");
    assert_eq!(survivors(&world), 0);
}

#[test]
fn ctrl_c_stops_the_agent_and_records_aborted() {
    let (world, run) = busy_run();
    run.signal(Signal::INT);
    assert_eq!(run.finish().ends("aborted")["costUsd"], 0.012);
    assert_eq!(survivors(&world), 0);
    assert_eq!(world.events("failed")[0]["status"], "aborted");
}

#[test]
fn a_killed_host_takes_its_agent_along_and_its_spend_is_recorded() {
    let (world, run) = busy_run();
    run.signal(Signal::KILL);
    run.finish();
    wait_until("the agent's end", || survivors(&world) == 0);
    let task = &world.host(&["history"]).json()[0];
    holds(&task["summary"], &["host was killed"]);
    assert!(task["costUsd"].as_f64().unwrap() >= 0.006, "{task}");
}
