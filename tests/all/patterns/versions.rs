//! A staged task keeps the version of its plugin that it began with.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use super::{launch, stage_names};
use crate::support::script::*;
use crate::support::{FIX, Fleet, Served, World, holds, probe, repository, stager, wait_until};

const STAGES: &str = "[plugins.stager]
settings.stages = [{ name = 'a' }, { name = 'b', approval = 'Go on?' }, { name = 'c' }]";
const GRANT: [&str; 4] = ["plugin", "grant", "stager", "--requested"];
const KEPT: &str = "storage WHERE plugin = '+kept-versions'";

/// This fixture holds a served task of a granted plugin, which waits between its first two stages.
struct Paused {
    served: Served,
    world: World,
    id: String,
}

impl Paused {
    fn new() -> Self {
        let world = World::faked(quick(6));
        world.config(STAGES);
        world.host(&["plugin", "install", stager().to_str().unwrap()]).exits(0);
        world.host(&GRANT).exits(0);
        let served = Served::start(&world, &[]);
        let id = served.submit(json!({ "text": FIX, "pattern": "stager" }));
        asks(&served, &id, "Go on?");
        Self { served, world, id }
    }

    /// Runs a script in the plugins' folder, restarts the host, and lets the next stage start.
    fn goes_on_after(self, script: &str) -> Self {
        let Self { served, world, id } = self;
        let probe = probe().display().to_string();
        world.shell(&format!("cd \"$HERMES_HOST_HOME\"/plugins; probe='{probe}'\n{script}"));
        served.kill();
        let served = Served::start(&world, &[]);
        world.host(&["approve", &id]).exits(0);
        Self { served, world, id }
    }
}

fn asks(served: &Served, id: &str, words: &str) {
    wait_until(words, || {
        let task = served.task(id);
        assert!(!["failed", "completed"].map(Value::from).contains(&task["status"]), "{task}");
        task["question"].to_string().contains(words)
    });
}

fn kept_rows(home: &Path) -> u32 {
    let store = rusqlite::Connection::open(home.join("store.db")).unwrap();
    store.query_one(&format!("SELECT count(*) FROM {KEPT}"), [], |row| row.get(0)).unwrap()
}

#[test]
fn a_task_outlasts_its_plugin_and_a_restart_and_leaves_no_copy() {
    for change in [
        "rm stager.wasm",
        "echo junk > stager.wasm",
        "hermes-host plugin remove stager",
        "hermes-host plugin install \"$probe\" --name stager
         hermes-host plugin grant stager --tools Bash,Read,Edit --max-cost 5",
    ] {
        let Paused { served, world, id } = &Paused::new().goes_on_after(change);
        assert_eq!(stage_names(&served.reaches(id, "completed")), ["a", "b", "c"], "{change}");
        wait_until("the clearing", || kept_rows(&world.home) == 0);
    }
}

#[test]
fn a_revoked_or_narrowed_grant_holds_for_the_kept_version() {
    for change in [
        "hermes-host plugin revoke stager",
        "rm stager.wasm; hermes-host plugin revoke stager",
        "hermes-host plugin remove stager; hermes-host plugin revoke stager",
        "hermes-host plugin revoke stager; hermes-host plugin remove stager",
        "cp \"$probe\" stager.wasm; hermes-host plugin grant stager --tools Read",
        "hermes-host plugin revoke stager; cp \"$probe\" stager.wasm
         hermes-host plugin grant stager --tools Bash,Read --follow-updates",
    ] {
        let Paused { served, world, id } = &Paused::new().goes_on_after(change);
        asks(served, id, "asks for Bash, beyond its grant");
        assert_eq!(world.events("spawned").len(), 1, "{change}");
        world.host(&["cancel", id]).exits(0);
        world.host(&["prune"]).exits(0);
        assert_eq!(kept_rows(&world.home), 0, "{change}");
    }
}

#[test]
fn a_grant_that_is_given_again_lets_the_task_go_on_and_disabling_ends_it() {
    let Paused { served, world, id } =
        &Paused::new().goes_on_after("hermes-host plugin revoke stager");
    asks(served, id, "beyond its grant");
    world.host(&GRANT).exits(0);
    served.reaches(id, "completed");

    let Paused { served, id, .. } =
        &Paused::new().goes_on_after("hermes-host plugin disable stager");
    holds(&served.reaches(id, "failed")["summary"], &["disabled"]);
}

#[test]
fn a_file_that_takes_a_bundled_name_during_a_stage_does_not_get_the_task() {
    let take_name = format!(
        "cp '{}' '../host home/plugins/reviewed-change.wasm'; touch changed",
        repository("plugins/general-task.wasm").display()
    );
    let mut approval = success(0.1);
    approval["result"] = "{\"verdict\": \"approve\"}".into();
    let review = json!([{ "hear": "user" }, init(), approval]);
    let world = World::faked(json!([launch("true"), launch(&take_name), review]));
    let outcome = world.run(&["--pattern", "reviewed-change", "--no-sandbox"]).ends("completed");
    assert_eq!(stage_names(&outcome), ["plan", "change", "review"]);
    assert_eq!(world.plugin("reviewed-change")["hasStages"], false);
    assert_eq!(kept_rows(&world.home), 0);
}

#[test]
fn a_host_of_a_fleet_that_never_had_the_plugin_finishes_the_task() {
    let world = World::faked(quick(3));
    world.commit_all();
    world.shell("git clone -q --bare . ../shop.git");
    let repo = format!("file://{}/shop.git", world.root.display());
    let fleet =
        Fleet::new(world, &format!("sandbox = false\nserve.repos = ['file:///**']\n{STAGES}"));
    fs::copy(stager(), fleet.home("a").join("plugins/stager.wasm")).unwrap();
    fleet.on("a", &GRANT).exits(0);
    let a = fleet.serve("a", &[]);
    let id = a.submit(json!({ "text": FIX, "pattern": "stager", "repo": repo }));
    asks(&a, &id, "Go on?");
    holds(fleet.on("a", &["plugin", "remove", "stager"]).exits(0).stderr, &[&id, "keeps it"]);
    wait_until("the removal", || fleet.database.ask("SELECT path FROM hermes.files").is_empty());
    a.process.signal(rustix::process::Signal::TERM);
    a.process.finish();

    let b = fleet.serve("b", &[]);
    fleet.on("b", &["approve", &id]).exits(0);
    assert_eq!(stage_names(&b.reaches(&id, "completed")), ["a", "b", "c"]);
    let count = format!("SELECT count(*) FROM hermes.{KEPT}");
    wait_until("the clearing", || fleet.database.ask(&count) == "0");
}
