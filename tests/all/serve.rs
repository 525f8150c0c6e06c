//! These tests cover the queue and its API.

use reqwest::Method;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::script::*;
use crate::support::{FIX, Served, World, holds, wait_until};

fn stream(served: &Served, id: &str, after: Option<&str>) -> Vec<(String, Value)> {
    let request = after
        .iter()
        .fold(served.request(Method::GET, &format!("/v1/tasks/{id}/events")), |it, id| {
            it.header("last-event-id", *id)
        });
    let text = request.send().unwrap().text().unwrap();
    let field = |name| text.lines().filter_map(move |line| line.strip_prefix(name));
    field("id: ").map(String::from).zip(field("data: ").map(|data| data.parse().unwrap())).collect()
}

#[test]
fn a_task_runs_and_its_stream_resumes() {
    let world = World::scenario("bug-fix");
    let served = Served::start(&world, &[]);
    let id = served.submit(json!({ "text": FIX, "dir": world.dir }));
    let events = stream(&served, &id, None);
    assert_eq!(
        (&events[0].1["kind"], &events.last().unwrap().1["kind"]),
        (&json!("queued"), &json!("completed"))
    );
    holds(&events, &["Edit(", "Fixed: add()"]);
    assert_eq!(stream(&served, &id, Some(&events[3].0)), events[4..]);
    assert_eq!(served.task(&id)["costUsd"], 0.024);
    assert_eq!(served.get("/v1/plugins"), world.host(&["plugin", "list"]).json());
    wait_until("the run's count", || {
        let metrics = served.request(Method::GET, "/metrics").send().unwrap().text().unwrap();
        metrics.contains("hermes_runs_total{pattern=\"hermes-bug-fix\"} 1")
    });
}

#[test]
fn strangers_and_bad_requests_are_refused() {
    let world = World::faked(held(1));
    world.config("serve.max-queue = 1");
    world.shell("ln -s .. up");
    let served = Served::start(&world, &[]);
    let status =
        |request: reqwest::blocking::RequestBuilder| request.send().unwrap().status().as_u16();
    for (path, code) in [
        ("/healthz", 200),
        ("/", 200),
        ("/metrics", 401),
        ("/v1/tasks", 401),
        ("/openapi.json", 401),
    ] {
        assert_eq!(
            status(served.client.get(format!("{}{path}", served.url)).bearer_auth("wrong")),
            code,
            "{path}"
        );
    }
    for (name, value, code) in [
        ("host", "evil.example", 403),
        ("origin", "http://evil.example", 403),
        ("origin", "null", 403),
        ("origin", &served.url, 200),
    ] {
        assert_eq!(
            status(served.request(Method::GET, "/v1/tasks").header(name, value)),
            code,
            "{name}: {value}"
        );
    }
    for (body, code) in [
        (json!({ "text": FIX, "dir": ".." }), 403),
        (json!({ "text": FIX, "dir": "up" }), 403),
        (json!({ "text": " " }), 400),
        (json!({ "txt": FIX }), 400),
        (json!({ "text": FIX, "time-limit": "1h" }), 400),
        (json!({ "text": FIX, "files": ["calc.py"] }), 400),
        (json!({ "text": FIX, "pattern": "no" }), 400),
        (json!({ "text": FIX, "worktree": true }), 400),
    ] {
        assert_eq!(served.post("/v1/tasks", body.clone()).0, code, "{body}");
    }
    let address = served.url.trim_start_matches("http://").replace(':', "/");
    let announce = format!(
        "POST /v1/tasks HTTP/1.1\\r\\nHost: localhost\\r\\nAuthorization: Bearer {}\\r\\nContent-Length: 3000000\\r\\n\\r\\n",
        served.token
    );
    holds(
        world.shell(&format!("exec 3<>/dev/tcp/{address}; printf '{announce}' >&3; head -1 <&3")),
        &["413"],
    );

    served.reaches(&served.submit(FIX), "running");
    served.submit(FIX);
    assert_eq!(served.post("/v1/tasks", json!({ "text": FIX })).0, 429);
    world.host(&["serve", "--listen", "127.0.0.1:0"]).refuses(&["another `serve`", &served.url]);
}

#[test]
fn a_key_makes_resubmission_harmless_and_lists_are_paged() {
    let world = World::faked(quick(3));
    let served = Served::start(&world, &[]);
    let submit = |text: &str| {
        let request =
            served.request(reqwest::Method::POST, "/v1/tasks").header("idempotency-key", "k");
        request.json(&json!({ "text": text })).send().unwrap()
    };
    let reply: serde_json::Value = submit("fix the zebra").json().unwrap();
    let first = reply["taskId"].as_str().unwrap().to_owned();
    served.reaches(&first, "completed");
    assert_eq!(
        world.host(&["submit", "fix the zebra", "--key", "k"]).exits(0).json()["taskId"],
        first
    );
    assert_eq!(submit(FIX).status(), 409);
    world.host(&["submit", FIX, "--follow", "--time-limit", "1h"]).ends("completed");
    served.submit(FIX);
    let page = served.get("/v1/tasks?limit=2");
    let rest = served.get(&format!("/v1/tasks?limit=2&cursor={}", page["next"].as_str().unwrap()));
    assert_eq!((&rest["tasks"][0]["taskId"], &rest["next"]), (&json!(first), &Value::Null));
    assert_eq!(served.get("/v1/tasks?q=zebr")["tasks"], rest["tasks"]);
}

#[test]
fn one_folder_has_one_task_at_a_time_unless_each_has_a_worktree() {
    let world = World::faked(held(5));
    world.write("sub/file", "");
    world.shell("git init -q; git add .; git -c user.name=T -c user.email=t@example.org commit -qm first
                 printf '#!/bin/sh\\ntouch ../hooked' > .git/hooks/post-checkout; chmod +x .git/hooks/*");
    let served = Served::start(&world, &["--concurrency", "3"]);
    let (first, second) = (served.submit(FIX), served.submit(json!({ "text": FIX, "dir": "sub" })));
    let apart = served.submit(json!({ "text": FIX, "worktree": true }));
    wait_until("the worktree", || {
        served.task(&apart)["worktree"].is_string() && world.has("started")
    });
    let beside = world.start(&["run", FIX]);
    wait_until("the run's wait", || beside.stderr().contains(&format!("waiting for task {first}")));
    assert_eq!(
        (served.task(&second)["status"].as_str(), &*world.read("started")),
        (Some("queued"), "\n")
    );

    let worktree = served.task(&apart)["worktree"].as_str().unwrap().to_owned();
    [&worktree, ".", "sub"].iter().for_each(|dir| world.write(&format!("{dir}/go"), ""));
    let branch = served.reaches(&apart, "completed")["branch"].as_str().unwrap().to_owned();
    holds(world.shell("git worktree list"), &[&worktree, &branch]);
    assert!(
        world.has(&format!("{worktree}/calc.py")) && !world.has(&format!("{worktree}/../hooked"))
    );
    served.reaches(&second, "completed");
    beside.finish().ends("completed");
}

#[test]
fn after_a_kill_nothing_is_lost_and_nothing_runs_twice() {
    let world = World::faked(held(3));
    let served = Served::start(&world, &[]);
    let [waiting, interrupted, queued, cancelled] =
        ["water the plants", FIX, FIX, FIX].map(|text| served.submit(text));
    wait_until("the agent", || world.has("started"));
    world.host(&["cancel", &cancelled[..8]]).exits(0);
    served.process.signal(Signal::KILL);
    served.process.finish();

    let served = Served::start(&world, &[]);
    holds(&served.reaches(&interrupted, "failed")["summary"], &["host was killed"]);
    world.write("go", "");
    served.reaches(&queued, "completed");
    served.reaches(&cancelled, "aborted");
    world.host(&["approve", &waiting, "--pattern", "nothing"]).refuses(&["on offer"]);
    world.host(&["approve", &waiting, "--pattern", "research-doc"]).exits(0);
    assert_eq!(served.reaches(&waiting, "completed")["pattern"], "research-doc");
    assert_eq!(world.read("started").len(), 3);
}

#[test]
fn a_task_that_is_killed_between_its_reservation_and_its_spawn_is_queued_again() {
    let world = World::faked(quick(1));
    world.shell(
        "git init -q; git add .; git -c user.name=t -c user.email=t@example.org commit -qm t",
    );
    // Holding this lock keeps the task from making its worktree.
    world.write("../host home/locks/worktrees", "");
    let lock = std::fs::File::open(world.home.join("locks/worktrees")).unwrap();
    lock.lock().unwrap();
    let served = Served::start(&world, &[]);
    let id = served.submit(json!({ "text": FIX, "worktree": true }));
    wait_until("the reservation", || !world.events("gated").is_empty());
    served.process.signal(Signal::KILL);
    served.process.finish();
    lock.unlock().unwrap();

    Served::start(&world, &[]).reaches(&id, "completed");
    assert!(world.events("failed").is_empty());
}

#[test]
fn sigterm_drains_for_a_bounded_time() {
    for (drain, status) in [("10m", "completed"), ("1s", "failed")] {
        let world = World::faked(held(1));
        let served = Served::start(&world, &["--drain", drain]);
        let [running, queued] = [FIX; 2].map(|text| served.submit(text));
        wait_until("the agent", || world.has("started"));
        served.process.signal(Signal::TERM);
        if status == "completed" {
            wait_until("the drain", || served.process.stderr().contains("shutting down"));
            assert_eq!(served.post("/v1/tasks", json!({ "text": FIX })).0, 503);
            world.write("go", "");
        }
        served.process.finish().exits(0);
        assert_eq!(
            [running, queued].map(|id| world.host(&["show", &id]).json()["status"].clone()),
            [status, "queued"]
        );
    }
}

#[test]
fn the_operator_denies_approves_nudges_and_cancels_a_live_run() {
    let sleeps = bash("env > seen; python3 -c 'import time; time.sleep(1000)'");
    let mut world =
        World::scripted(json!([bash("touch one.lock"), bash("touch two.lock"), sleeps, sleeps]));
    world.config("gate.rules = [{ path = '*.lock', tier = 'confirm' }]");
    world.write("../host home/token", "the-api-token");
    world.set("HERMES_HOST_TOKEN", "the-api-token");
    let served = Served::start(&world, &[]);
    let id = served.submit(FIX);
    let follower = world.start(&["follow", &id]);
    for (file, answer) in
        [("one.lock", &["deny", &id, "--reason", "not today"][..]), ("two.lock", &["approve", &id])]
    {
        wait_until(file, || served.task(&id)["question"].to_string().contains(file));
        world.host(answer).exits(0);
    }
    wait_until("the command", || world.read("seen").contains("PATH"));
    world.host(&["approve", &id]).refuses(&["no such open question"]);
    world.host(&["nudge", &id, "try harder"]).exits(0);
    wait_until("the nudge", || world.model_saw("Supervisor: the operator says: try harder"));
    world.host(&["cancel", &id]).exits(0);
    follower.finish().ends_after("aborted", &["operator"]);
    assert!(!world.has("one.lock") && world.has("two.lock") && world.model_saw("not today"));
    assert!(!world.read("seen").contains("the-api-token"));
}

#[test]
fn a_typo_in_the_config_holds_the_queue_and_new_roots_apply_to_it() {
    let world = World::faked(quick(1));
    world.write("inner/file", "");
    world.config("runner = 'cluade'");
    let served = Served::start(&world, &[]);
    let [outer, inner] =
        [".", "inner"].map(|dir| served.submit(json!({ "text": FIX, "dir": dir })));
    wait_until("the warning", || served.process.stderr().contains("no task starts"));
    assert_eq!(served.task(&outer)["status"], "queued");
    drop(served);

    world.config("");
    let served = Served::start(&world, &["--root", "inner"]);
    holds(&served.reaches(&outer, "failed")["summary"], &["roots"]);
    served.reaches(&inner, "completed");
}

#[test]
fn a_nudge_that_comes_while_the_agent_starts_reaches_it() {
    let world =
        World::scripted(json!([until(bash("sleep 0.2; echo {n}"), "be brief"), says("Done.")]));
    let wait = "[ $1 = --version ] && touch asked && until [ -e go ]; do sleep 0.1; done";
    world.write("slow", &format!("#!/bin/sh\n{wait}\nexec \"$HERMES_HOST_CLAUDE_BIN\" \"$@\""));
    world.shell("chmod +x slow");
    let served = Served::start(&world, &["--claude-bin", "./slow"]);
    let id = served.submit(FIX);
    wait_until("the version check", || world.has("asked"));
    served.post(&format!("/v1/tasks/{id}/nudge"), json!({ "text": "be brief" }));
    wait_until("the nudge", || {
        world.read(&format!("../host home/runs/{id}.jsonl")).contains("steering")
    });
    world.write("go", "");
    assert_eq!(served.reaches(&id, "completed")["interventions"][0]["acted"], true);
    holds(&world.requests().last().unwrap()["messages"], &[FIX, "be brief"]);
}

#[test]
fn an_agents_pick_is_paid_for_once_however_often_the_task_waits() {
    let mut pick = success(0.05);
    pick["result"] = "general-task".into();
    let world = World::faked(json!([[init(), pick], [init(), success(0.1)]]));
    world.config(
        "route-with-agent = true\ngate.rules = [{ pattern = 'general-task', tier = 'confirm' }]",
    );
    let served = Served::start(&world, &[]);
    let id = served.submit("water the plants");
    let waiting = served.reaches(&id, "awaiting-confirm");
    world.shell(waiting["summary"].as_str().unwrap().lines().last().unwrap());
    assert_eq!(served.reaches(&id, "completed")["costUsd"], 0.15);
}
