//! These tests run several hosts on one real PostgreSQL, with Absurd as `absurdctl` installs it.

mod connecting;
mod faults;
mod joining;
mod queue;
mod sharing;
mod work;

use serde_json::{Value, json};

use crate::support::script::*;
use crate::support::{FIX, Fleet, Served, World, wait_until};

/// The fake agent needs files that a sandbox does not have.
const UNSANDBOXED: &str = "sandbox = false\nstuck-timeout = 0\nserve.repos = ['file:///**']\n";
const NO_TASKS: [&str; 2] = ["--concurrency", "0"];

/// Each launch of the fake agent runs one of these commands, and succeeds.
fn working(commands: &[&str]) -> Fleet {
    Fleet::new(World::faked(running(commands)), UNSANDBOXED)
}

/// Puts the project on a bare remote, and returns a request for a task on that remote.
fn by_url(world: &World) -> Value {
    world.commit_all();
    world.shell("git clone -q --bare . ../shop.git");
    json!({ "text": FIX, "repo": format!("file://{}/shop.git", world.root.display()) })
}

fn with(mut request: Value, key: &str, value: Value) -> Value {
    request[key] = value;
    request
}

#[track_caller]
fn act(host: &Served, id: &str, action: &str, body: Value) -> Value {
    let (status, reply) = host.post(&format!("/v1/tasks/{id}/{action}"), body);
    assert!(status < 300, "{status}: {reply}");
    reply
}

fn follow_up(host: &Served, id: &str) -> String {
    act(host, id, "continue", json!({ "text": "go on" }))["taskId"].as_str().unwrap().into()
}

/// Returns the entry under which `viewer` lists another host.
fn listed(viewer: &Served, host: &Served) -> Value {
    let port = format!(":{}", host.url.rsplit(':').next().unwrap());
    let hosts = viewer.get("/v1/fleet")["hosts"].take();
    let is_it = |it: &&Value| it["name"].as_str().unwrap().ends_with(&port);
    hosts.as_array().unwrap().iter().find(is_it).unwrap().clone()
}

fn wait_for_file(world: &World, path: &str) {
    wait_until(path, || world.read(path).ends_with('\n'));
}
