//! These tests cover hosts that are killed or frozen, and a database that goes away.

use reqwest::Method;
use rustix::process::Signal;
use serde_json::json;

use super::*;
use crate::support::{holds, is_alive};

fn resuming(world: World) -> Fleet {
    Fleet::new(world, &format!("{UNSANDBOXED}serve.resume = true\n"))
}

/// A host keeps its own time for a lease, in a timer of the kernel's that no test can put forward.
/// So that time is the shortest there is.
fn with_shortest_lease(world: World) -> Fleet {
    Fleet::new(world, &format!("{UNSANDBOXED}serve.lease = '2s'\n"))
}

/// Returns the id of a task whose agent has written a file. On a busy machine the shortest lease
/// may lapse before that, and another task is then submitted.
fn submit_until(fleet: &Fleet, host: &Served, file: &str) -> String {
    let mut id = host.submit(FIX);
    wait_until(file, || {
        let has_failed = host.task(&id)["status"] == "failed";
        let has_written = fleet.world.read(file).ends_with('\n');
        if has_failed && !has_written {
            id = host.submit(FIX);
        }
        has_written
    });
    id
}

fn launches(fleet: &Fleet) -> usize {
    fleet.world.lines("../fake/log.jsonl").iter().filter(|it| it["type"] == "launch").count()
}

#[test]
fn a_killed_hosts_run_fails_with_its_spend_and_its_unstarted_task_runs_elsewhere() {
    let world = World::scripted(json!({
        "turns": [bash("echo half > half; echo $$ > $HOME/agent; sleep 600")],
        "routes": [{ "match": "SECOND", "turns": [writes("other.py"), says("Done.")] }],
    }));
    let fleet = resuming(world);
    fleet.world.write(
        ".hermes-host.toml",
        "setup = '[ -e $HOME/set-up ] || { echo > $HOME/set-up; sleep 600; }'",
    );
    let request = by_url(&fleet.world);
    let doomed = fleet.serve("a", &["--concurrency", "2"]);
    let running = doomed.submit(&request);
    wait_for_file(&fleet.world, "../user/agent");
    wait_until("the spend", || doomed.task(&running)["costUsd"].is_number());
    let spent = doomed.task(&running)["costUsd"].clone();
    let request = with(request, "text", json!("fix the SECOND bug"));
    let unstarted = doomed.submit(with(request, "trustFolder", json!(true)));
    wait_for_file(&fleet.world, "../user/set-up");
    let survivor = fleet.serve("b", &[]);
    fleet.kill(doomed);

    let failed = survivor.reaches(&running, "failed");
    assert_eq!(failed["costUsd"], spent);
    holds(&failed["summary"], &["host was killed"]);
    wait_until("the agent's end", || !is_alive(&fleet.world.read("../user/agent")));
    survivor.reaches(&unstarted, "completed");
    holds(survivor.get(&format!("/v1/tasks/{unstarted}/diff")), &["other.py"]);
    let of_the_first = |request: &&Value| !request.to_string().contains("SECOND");
    assert_eq!(fleet.world.requests().iter().filter(of_the_first).count(), 1);

    // What the run left is on its host, which shares it when it is back.
    holds(survivor.post(&format!("/v1/tasks/{running}/land"), json!({})).1, &["only on the host"]);
    let next = follow_up(&survivor, &running);
    act(&survivor, &next, "cancel", json!({}));
    assert_eq!(survivor.task(&next)["status"], "aborted");
    let _back = fleet.serve("a", &[]);
    wait_until("the salvage", || fleet.database.ask("SELECT count(*) FROM hermes.parcels") == "2");
    holds(survivor.get(&format!("/v1/tasks/{running}/diff")), &["+half"]);
}

#[test]
fn a_frozen_hosts_agent_ends_with_the_lease() {
    let note = json!({ "shell": "echo $PPID > $HOME/agent" });
    let stubborn =
        json!([{ "hear": "user" }, init(), { "stubborn": true }, note, { "sleep": 9000 }]);
    let fleet = with_shortest_lease(World::faked(json!(vec![stubborn; 20])));
    let frozen = fleet.serve("a", &[]);
    submit_until(&fleet, &frozen, "../user/agent");
    frozen.process.signal(Signal::STOP);
    wait_until("the agent's end", || !is_alive(&fleet.world.read("../user/agent")));
    frozen.process.signal(Signal::CONT);
}

#[test]
fn a_frozen_hosts_late_writes_are_refused() {
    let wait = "echo half > half; echo > $HOME/started; until [ -e $HOME/go ]; do sleep 0.1; done";
    let steps = json!([{ "hear": "user" }, init(), { "shell": wait }, success(0.1)]);
    let fleet = resuming(World::faked(json!([steps])));
    let (frozen, other) = (fleet.serve("a", &[]), fleet.serve("b", &[]));
    let id = frozen.submit(FIX);
    wait_for_file(&fleet.world, "../user/started");
    frozen.process.signal(Signal::STOP);
    // A statement that the host sent just before it froze may still renew its lease.
    wait_until("the lapse", || {
        fleet.write_off(&frozen.url);
        other.task(&id)["status"] == "failed"
    });
    let failed = other.task(&id);
    fleet.world.write("../user/go", "");
    assert_eq!(listed(&other, &frozen)["isAlive"], false);

    let account = other.get(&format!("/v1/tasks/{id}/account"));
    frozen.process.signal(Signal::CONT);
    wait_until("the salvage", || fleet.database.ask("SELECT count(*) FROM hermes.parcels") == "1");
    assert_eq!(frozen.task(&id), failed);
    assert_eq!(frozen.get(&format!("/v1/tasks/{id}/account")), account);
    assert_eq!(launches(&fleet), 1);
    wait_until("its heartbeat", || listed(&other, &frozen)["isAlive"] == true);
}

#[test]
fn a_run_outlasts_a_crash_of_the_database_and_nothing_is_lost() {
    let wait = "echo > $HOME/started; until [ -e $HOME/go ]; do sleep 0.1; done; echo > done";
    let steps = json!([{ "hear": "user" }, init(), { "shell": wait }, call_line("c"), result_line("c"), success(0.1)]);
    let mut fleet = resuming(World::faked(json!([steps, quick(1)[0]])));
    let (a, b) = (fleet.serve("a", &[]), fleet.serve("b", &[]));
    let (running, queued) = (a.submit(FIX), a.submit("fix the other bug"));
    wait_for_file(&fleet.world, "../user/started");

    fleet.database.crash();
    for host in [&a, &b] {
        for path in ["/v1/tasks", &format!("/v1/tasks/{running}"), "/v1/stats", "/v1/fleet"] {
            assert_eq!(host.request(Method::GET, path).send().unwrap().status(), 503, "{path}");
        }
        let (status, reply) = host.post("/v1/tasks", json!({ "text": FIX }));
        assert_eq!(status, 503);
        holds(reply, &["database"]);
    }
    fleet.world.write("../user/go", "");
    wait_for_file(&fleet.world, "done");
    fleet.database.start();

    wait_until("the API", || b.request(Method::GET, "/v1/tasks").send().unwrap().status() == 200);
    assert_eq!(b.reaches(&running, "completed")["costUsd"], 0.1);
    holds(&b.get(&format!("/v1/tasks/{running}/account"))["stream"], &["make", "built"]);
    holds(b.get(&format!("/v1/tasks/{running}/diff")), &["done"]);
    b.reaches(&queued, "completed");
    assert_eq!(launches(&fleet), 2);
    assert!(!(a.process.stderr() + &b.process.stderr()).contains("the-password"));
}

#[test]
fn past_the_lease_no_call_is_let_through_and_the_agent_is_ended() {
    let wait = bash("echo $$ > started; until [ -e go ]; do sleep 0.1; done; echo went $((6 * 7))");
    let turns = json!([until(wait, "went 42"), bash("touch late"), says("Done.")]);
    let mut fleet = with_shortest_lease(World::scripted(turns));
    let host = fleet.serve("a", &[]);
    let id = submit_until(&fleet, &host, "started");
    fleet.database.crash();
    wait_until("the agent's end", || !is_alive(&fleet.world.read("started")));
    fleet.world.write("go", "");
    fleet.database.start();
    wait_until("the API", || {
        host.request(Method::GET, "/v1/tasks").send().unwrap().status() == 200
    });
    holds(&host.reaches(&id, "failed")["summary"], &["cut off from the database"]);
    assert!(!fleet.world.has("late"));
}
