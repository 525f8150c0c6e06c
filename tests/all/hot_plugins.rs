//! These tests cover plugins that come, change and go while the host serves.

use std::fs;

use serde_json::json;

use crate::support::script::*;
use crate::support::{FIX, Served, World, holds, probe, repository, wait_until};

#[test]
fn a_plugin_is_added_granted_broken_and_removed_with_no_restart() {
    let world = World::faked(held(1));
    let served = Served::start(&world, &[]);
    let route = || served.post("/v1/route", json!({ "text": FIX })).1["pattern"].clone();
    let file = world.home.join("plugins/probe.wasm");
    world.add_probe("probe");
    wait_until("the plugin", || served.plugin("probe")["status"] == "needs-grant");
    assert_eq!(route(), "hermes-bug-fix");
    world.host(&["plugin", "grant", "probe", "--requested"]).exits(0);
    assert_eq!(route(), "probe");

    fs::write(&file, &fs::read(probe()).unwrap()[..5000]).unwrap();
    wait_until("the warning", || served.plugin("probe")["warning"].is_string());
    holds(served.process.stderr(), &["old version goes on serving"]);
    let id = served.submit(FIX);
    wait_until("the agent", || world.has("started"));

    fs::copy(repository("plugins/general-task.wasm"), &file).unwrap();
    wait_until("other bytes", || served.plugin("probe")["status"] == "needs-grant");
    fs::remove_file(&file).unwrap();
    wait_until("its removal", || served.plugin("probe").is_null());
    // The removed plugin's watcher is still there to be asked about the finish.
    world.write("go", "");
    assert_eq!(served.reaches(&id, "completed")["pattern"], "probe");
}

#[test]
fn one_plugins_slow_calls_leave_room_in_the_pool_for_others() {
    let world = World::faked(quick(1));
    world.add_probe("slow");
    world.config(
        "[plugins.slow]\nsettings.on-classify = 'sleep 3600000'\nlimits.call-timeout = '1h'",
    );
    let served = Served::start(&world, &["--concurrency", "141"]);
    for number in 0..140 {
        world.write(&format!("{number}/file"), "");
        served.submit(json!({ "text": FIX, "dir": number.to_string() }));
    }
    world.write("free/file", "");
    let named = served.submit(json!({ "text": FIX, "dir": "free", "pattern": "general-task" }));
    served.reaches(&named, "completed");
}
