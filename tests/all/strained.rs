//! These tests run a host on a machine that is full, read-only or short of descriptors.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;

use reqwest::Method;
use rustix::process::{Pid, Resource, Rlimit, prlimit};
use serde_json::json;

use crate::support::script::*;
use crate::support::{BINARY, FIX, Running, Served, World, holds, wait_until};

/// Runs the binary with mounts of its own, after a script that finds the home in `$H`.
fn with_mounts(world: &World, script: &str, arguments: &[&str]) -> Running {
    let script = format!("H=$HERMES_HOST_HOME; {script}; exec \"$@\"");
    let mut command = world.program("unshare");
    Running::start(
        command
            .args(["--map-root-user", "--mount", "sh", "-ec", &script, "sh", BINARY])
            .args(arguments),
    )
}

fn metrics(served: &Served) -> String {
    served.request(Method::GET, "/metrics").send().unwrap().text().unwrap()
}

#[test]
fn a_disk_that_is_full_at_the_finish_only_delays_the_success() {
    let fill = json!({ "shell": "cat /dev/zero > \"$HERMES_HOST_HOME/filler\" || true" });
    let world = World::faked(json!([[init(), fill, success(0.1)]]));
    world.write("../host home/token", "token");
    let small_disk =
        r#"cp -R "$H" ../copy; mount -t tmpfs -o size=64m none "$H"; cp -R ../copy/. "$H""#;
    let served = Served::from(
        &world,
        with_mounts(&world, small_disk, &["serve", "--listen", "127.0.0.1:0"]),
    );
    let id = served.submit(FIX);
    wait_until("the full disk", || served.process.stderr().contains("will be tried again"));
    holds(served.process.stderr(), &["Free some space"]);
    assert_eq!(served.post("/v1/tasks", json!({ "text": FIX })).0, 503);
    fs::remove_file(format!(
        "/proc/{}/root{}/filler",
        served.process.child.id(),
        world.home.display()
    ))
    .unwrap();
    assert_eq!(served.reaches(&id, "completed")["costUsd"], 0.1);
    wait_until("the count", || {
        metrics(&served).contains("completed_total{pattern=\"hermes-bug-fix\"} 1")
    });
    holds(metrics(&served), &["hermes_tasks{state=\"running\"} 0"]);
}

#[test]
fn a_read_only_home_can_be_read() {
    let world = World::faked(quick(1));
    let id = world.run(&[]).ends("completed")["taskId"].as_str().unwrap().to_owned();
    for command in
        [&["history"][..], &["show", &id], &["memory", "stats"], &["memory", "search", "bug"]]
    {
        let done =
            with_mounts(&world, r#"mount --bind -o ro "$H" "$H""#, command).finish().exits(0);
        assert!(done.stdout.contains("bug") && done.stderr.is_empty(), "{done:?}");
    }
}

#[test]
fn serve_works_on_while_another_process_has_the_index() {
    let world = World::faked(quick(1));
    world.host(&["history"]).exits(0);
    let lock = fs::File::open(world.home.join("locks/index")).unwrap();
    lock.lock().unwrap();
    let served = Served::start(&world, &[]);
    std::thread::scope(|scope| {
        // There are more requests than the runtime has workers.
        for _ in 0..16 {
            scope.spawn(|| served.request(Method::GET, "/v1/stats").send().unwrap());
        }
        assert_eq!(served.get("/healthz")["status"], "ok");
        served.reaches(&served.submit(FIX), "completed");
        lock.unlock().unwrap();
    });
    assert_eq!(served.get("/v1/stats")["patterns"][0]["runs"], 1);
}

#[test]
fn idle_and_half_sent_connections_are_closed_and_fail_no_task() {
    let world = World::faked(quick(1));
    let mut limited = world.program("sh");
    limited.args(["-c", "ulimit -n 128; exec \"$0\" serve --listen 127.0.0.1:0", BINARY]);
    world.config("runner = 'holds-the-queue'");
    let served = Served::from(&world, Running::start(&mut limited));
    let id = served.submit(FIX);
    let connect = |_| TcpStream::connect(served.url.trim_start_matches("http://")).unwrap();
    let mut streams: Vec<_> = (0..125).map(connect).collect();
    streams[0].write_all(b"GET /healthz HTTP/1.1\r\nHo").unwrap();
    world.config("");
    wait_until("the task", || {
        !world.events("completed").is_empty() || !world.events("failed").is_empty()
    });
    for stream in &mut streams[..2] {
        stream.read_to_end(&mut Vec::new()).unwrap();
    }
    drop(streams);
    served.reaches(&id, "completed");
}

#[test]
fn a_host_without_descriptors_holds_its_tasks_back() {
    let world = World::faked(quick(1));
    world.config("runner = 'holds-the-queue'");
    let served = Served::start(&world, &[]);
    let id = served.submit(FIX);
    let host = Pid::from_child(&served.process.child);
    let maximum = rustix::process::getrlimit(Resource::Nofile).maximum;
    let in_use =
        fs::read_dir(format!("/proc/{}/fd", served.process.child.id())).unwrap().count() as u64;
    let before =
        prlimit(Some(host), Resource::Nofile, Rlimit { current: Some(in_use + 6), maximum })
            .unwrap();
    world.config("");
    wait_until("the warning", || served.process.stderr().contains("ulimit -n"));
    assert_eq!(served.task(&id)["status"], "queued");
    prlimit(Some(host), Resource::Nofile, before).unwrap();
    served.reaches(&id, "completed");
}

#[test]
fn a_secret_that_is_also_a_name_switches_no_limit_off() {
    let mut world = World::faked(quick(3));
    world.set("POSTGRES_PASSWORD", "postgres");
    world.set("OTHER_SECRET", "hermes-bug");
    world.write("postgres-tools/file", "");
    world.config("daily-attempts = 2\nmax-interventions = 0");
    for status in ["failed", "failed", "aborted"] {
        world
            .host(&["run", "fix the postgres bug", "--dir", "postgres-tools", "--verify", "false"])
            .ends(status);
        // Memory alone must be able to tell how many attempts there were, too.
        world.shell(r#"rm "$HERMES_HOST_HOME"/store.db*"#);
    }
    let task = &world.host(&["history"]).json()[0];
    assert_eq!([&task["taskText"], &task["pattern"]], ["fix the [redacted] bug", "hermes-bug-fix"]);
}
