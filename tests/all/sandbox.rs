//! These tests try the limits on what a real component does through WASI, from both sides of each.

use std::net::TcpListener;

use serde_json::Value;

use crate::support::{FIX, World, holds};

/// A busy machine does not reach this limit.
const PATIENT: &str = "limits.call-timeout = '5m'";

/// Returns the route of a bug-fix task, and the warnings, beside a granted probe with these
/// settings.
fn vote(world: &World, settings: &str) -> (Value, String) {
    world.add_probe("probe");
    world.config(&format!("[plugins.probe]\ntools = ['Read']\nweight = 2\n{settings}"));
    let done = world.host(&["route", FIX]).exits(0);
    (done.json(), done.stderr)
}

#[track_caller]
fn assert_limit(within: &str, past: &str, complaint: &str) {
    let world = World::new();
    let (route, warnings) = vote(&world, &format!("{PATIENT}\nsettings.on-classify = '{within}'"));
    assert_eq!((route["pattern"].as_str(), &*warnings), (Some("probe"), ""), "{within}");
    assert_loses(&world, &format!("{PATIENT}\nsettings.on-classify = '{past}'"), complaint);
}

#[track_caller]
fn assert_loses(world: &World, settings: &str, complaint: &str) {
    let (route, warnings) = vote(world, settings);
    assert_eq!(
        (route["pattern"].as_str(), warnings.lines().count()),
        (Some("hermes-bug-fix"), 1),
        "{settings}: {warnings}"
    );
    holds(warnings, &["probe loses this vote", complaint]);
}

#[test]
fn a_sleep_counts_against_the_time_limit() {
    let world = World::new();
    let (route, _) = vote(&world, &format!("{PATIENT}\nsettings.on-classify = 'sleep 50'"));
    assert_eq!(route["pattern"], "probe");
    assert_loses(&world, "settings.on-classify = 'sleep 600000'", "timed out after 2s");
}

#[test]
fn more_calls_at_once_than_the_pool_holds_wait_their_turn() {
    let world = World::new();
    let table =
        |number| format!("[plugins.p{number}]\n{PATIENT}\nsettings.on-classify = 'sleep 300'\n");
    (0..140).for_each(|number| world.add_probe(&format!("p{number}")));
    world.config(&(0..140).map(table).collect::<String>());
    let done = world.host(&["route", FIX]).exits(0);
    assert_eq!(done.stderr, "");
    assert_eq!(done.json()["reasoning"].as_str().unwrap().matches("passed over").count(), 140);
}

#[test]
fn under_an_address_space_limit_plugins_work_within_the_same_limits() {
    let world = World::new();
    world.add_probe("probe");
    let limited = |act: &str, command: &str| {
        world.config(&format!(
            "[plugins.probe]\ntools = ['Read']\nweight = 2\n{PATIENT}\nsettings.on-classify = '{act}'"
        ));
        // The C library reserves address space for each thread, so their number is fixed here.
        world.shell(&format!("ulimit -v 2000000; TOKIO_WORKER_THREADS=2 RAYON_NUM_THREADS=2 hermes-host {command} 2>&1"))
    };
    assert!(limited("allocate 50000000", "route fix").starts_with("probe"));
    holds(limited("allocate 70000000", "route fix"), &["limits.memory-bytes", "hermes-bug-fix"]);
    holds(limited("nothing", "demo"), &["Fixed double"]);
    // The code that was compiled for the limited runs is not mistaken for code that was compiled
    // for the pool.
    assert_eq!(world.host(&["route", "fix"]).exits(0).json()["pattern"], "probe");
}

#[test]
fn the_stack_is_limited_and_a_trap_loses_only_the_vote() {
    assert_limit("recurse 100", "recurse 100000000", "call stack exhausted");
    assert_limit("nothing", "trap", "on purpose");
}

#[test]
fn what_is_returned_logged_and_printed_is_limited() {
    assert_limit("return 2000000", "return 2200000", "limits.return-bytes");
    assert_limit("log 60", "log 70", "limits.log-bytes");
    assert_limit("print 60", "print 70", "limits.log-bytes");
}

#[test]
fn the_hosts_resources_are_limited() {
    assert_limit("pollables 100", "pollables 300", "limits.handles");
    assert_limit("header-sets 200", "header-sets 5000", "limits.handles");
    assert_limit("header-bytes 16000", "header-bytes 17000", "");
    assert_limit("random 65000", "random 66000", "");
}

#[test]
fn a_pattern_has_no_files_environment_or_network_and_no_past() {
    let (world, listener) = (World::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let (address, dir) = (listener.local_addr().unwrap(), world.dir.display());
    for (act, report) in [
        (format!("read {dir}/calc.py"), "Err("),
        (format!("write {dir}/made"), "Err("),
        ("env".into(), "0 variables"),
        (format!("connect {address}"), "PermissionDenied"),
        ("count'\nsettings.on-describe = 'count".into(), "call 1"),
    ] {
        holds(&vote(&world, &format!("settings.on-classify = '{act}'")).0["reasoning"], &[report]);
    }
    // `install` refuses this one, but a file that is put in place still loads.
    world.add_plugin("dialer");
    world.config(&format!(
        "plugins.dialer = {{ tools = [], settings.on-classify = 'fetch {address}' }}"
    ));
    holds(&world.host(&["route", FIX]).json()["reasoning"], &["HttpRequestDenied"]);
    listener.set_nonblocking(true).unwrap();
    assert!(listener.accept().is_err() && !world.has("made"));
}

#[test]
fn a_pattern_may_decline_and_its_text_cannot_drive_the_terminal() {
    let world = World::new();
    vote(&world, "settings.on-prepare = 'decline'");
    holds(&world.run(&[]).ends("failed")["summary"], &["probe made no plan"]);
    vote(&world, "settings.text = \"\\u001b[2J\"\nsettings.on-classify = \"warn \\u001b[2J\"");
    for command in [&["plugin", "show", "probe"][..], &["route", FIX], &["run", "--dry-run", FIX]] {
        let done = world.plain(command);
        let printed = done.stdout + &done.stderr;
        assert!(!printed.contains('\u{1b}') && printed.contains("[2J"), "{printed}");
    }
}
