//! These tests try each limit of the sandbox, with a real component on both sides of the limit.

use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;

use serde_json::Value;

use crate::support::guest::{self, SAME_WIT};
use crate::support::{FIX, World, holds, probe};

/// Returns the route of a bug-fix task, and the warnings, beside a granted probe with these
/// settings.
fn vote(world: &World, settings: &str) -> (Value, String) {
    world.add_probe("probe");
    world.config(&format!("[plugins.probe]\ntools = ['Read']\nweight = 2\n{settings}"));
    let done = world.host(&["route", FIX]).exits(0);
    (done.json(), done.stderr)
}

#[track_caller]
fn assert_limit(limit: &str, within: &str, past: &str, complaint: &str) {
    let world = World::new();
    let (route, warnings) = vote(&world, &format!("{limit}\nsettings.on-classify = '{within}'"));
    assert_eq!((route["pattern"].as_str(), &*warnings), (Some("probe"), ""), "{within}");
    let (route, warnings) = vote(&world, &format!("{limit}\nsettings.on-classify = '{past}'"));
    assert_eq!(
        (route["pattern"].as_str(), warnings.lines().count()),
        (Some("hermes-bug-fix"), 1),
        "{past}: {warnings}"
    );
    holds(warnings, &["probe loses this vote", complaint]);
}

fn listed(world: &World, wasm: &[u8]) -> Value {
    fs::write(world.home.join("plugins/odd.wasm"), wasm).unwrap();
    world.plugin("odd")
}

#[track_caller]
fn assert_guest_limit(within: &str, past: &str, complaint: &str) {
    let world = World::new();
    let fine = listed(&world, &guest::pattern(within, SAME_WIT));
    assert_eq!(fine["status"], "needs-grant", "{fine}");
    let broken = listed(&world, &guest::pattern(past, SAME_WIT));
    assert_eq!(broken["status"], "broken");
    holds(&broken["reason"], &[complaint]);
}

#[test]
fn time_is_limited_for_loops_sleeps_and_instantiation() {
    assert_limit("", "sleep 50", "spin", "timed out after 2s");
    assert_limit("limits.call-timeout = '6s'", "sleep 2500", "sleep 600000", "timed out after 6s");
    assert_guest_limit("(func $f) (start $f)", "(func $f (loop br 0)) (start $f)", "timed out");
}

#[test]
fn memory_is_limited_over_all_memories_and_tables() {
    assert_limit("", "allocate 50000000", "allocate 70000000", "limits.memory-bytes");
    assert_limit(
        "limits.memory-bytes = 4000000",
        "allocate 1000000",
        "allocate 5000000",
        "4000000 bytes",
    );
    assert_guest_limit(
        &"(memory 90)".repeat(10),
        &"(memory 110)".repeat(10),
        "limits.memory-bytes",
    );
    let grows = |by: u32| {
        format!(
            "(table $t 1 funcref) (func $f (drop (table.grow $t (ref.null func) (i32.const {by})))) (start $f)"
        )
    };
    assert_guest_limit(&grows(50_000), &grows(9_000_000), "limits.memory-bytes");
}

#[test]
fn a_guests_shape_is_limited_to_what_the_pool_holds() {
    assert_guest_limit(&"(memory 1)".repeat(15), &"(memory 1)".repeat(16), "memories");
    assert_guest_limit(&"(table 1 funcref)".repeat(16), &"(table 1 funcref)".repeat(17), "tables");
    assert_guest_limit("(table 100000 funcref)", "(table 100001 funcref)", "100000");
}

#[test]
fn more_calls_at_once_than_the_pool_holds_wait_their_turn() {
    let world = World::new();
    let table = |number| format!("plugins.p{number}.settings.on-classify = 'sleep 300'\n");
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
            "[plugins.probe]\ntools = ['Read']\nweight = 2\nsettings.on-classify = '{act}'"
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
    assert_limit("", "recurse 100", "recurse 100000000", "call stack exhausted");
    assert_limit("", "nothing", "trap", "on purpose");
}

#[test]
fn what_is_returned_logged_and_printed_is_limited() {
    assert_limit("", "return 2000000", "return 2200000", "limits.return-bytes");
    assert_limit("", "log 60", "log 70", "limits.log-bytes");
    assert_limit("", "print 60", "print 70", "limits.log-bytes");
}

#[test]
fn the_hosts_resources_are_limited() {
    assert_limit("", "pollables 100", "pollables 300", "limits.handles");
    assert_limit("", "header-sets 200", "header-sets 5000", "limits.handles");
    assert_limit("", "header-bytes 16000", "header-bytes 17000", "");
    assert_limit("", "random 65000", "random 66000", "");
}

#[test]
fn file_size_and_compile_time_are_limited() {
    let (world, wasm) = (World::new(), fs::read(probe()).unwrap());
    for (limit, status) in [(wasm.len(), "needs-grant"), (wasm.len() - 1, "broken")] {
        world.config(&format!("[plugins.odd]\nlimits.file-bytes = {limit}"));
        assert_eq!(listed(&world, &wasm)["status"], status);
    }
    let uncached = [&wasm[..], b"\0\x02\x01v"].concat();
    world.config("[plugins.odd]\nlimits.compile-timeout = '1ms'");
    holds(&listed(&world, &uncached)["reason"], &["limits.compile-timeout"]);
    world.config("");
    assert_eq!(listed(&world, &uncached)["status"], "needs-grant");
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
        (format!("fetch {address}"), "HttpRequestDenied"),
        ("count'\nsettings.on-describe = 'count".into(), "call 1"),
    ] {
        holds(&vote(&world, &format!("settings.on-classify = '{act}'")).0["reasoning"], &[report]);
    }
    listener.set_nonblocking(true).unwrap();
    assert!(listener.accept().is_err() && !world.has("made"));
}

#[test]
fn returned_values_are_validated() {
    let world = World::new();
    for confidence in ["NaN", "1.5", "-0.1", "inf"] {
        holds(
            vote(&world, &format!("settings.confidence = '{confidence}'")).1,
            &["not from 0 to 1"],
        );
    }
    for setting in [
        "plan-cost = 'NaN'",
        "plan-cost = -1",
        "plan-tools = ['Read,Bash']",
        "plan-tools = ['--bare']",
        "plan-tools = ['Bash(*)']",
        "plan-tools = ['default']",
        "prompt = ' '",
        "on-prepare = 'decline'",
    ] {
        vote(&world, &format!("settings.{setting}"));
        holds(&world.run(&[]).ends("failed")["summary"], &["probe made no plan"]);
    }
    vote(&world, "settings.text = \"\\u001b[2J\"\nsettings.on-classify = \"warn \\u001b[2J\"");
    for command in [&["plugin", "show", "probe"][..], &["route", FIX], &["run", "--dry-run", FIX]] {
        let done = world.plain(command);
        let printed = done.stdout + &done.stderr;
        assert!(!printed.contains('\u{1b}') && printed.contains("[2J"), "{printed}");
    }
}

#[test]
fn patterns_classify_at_the_same_time() {
    let world = World::new();
    world.add_probe("a-slow");
    world.add_probe("b-quick");
    world.config("[plugins.a-slow]\nsettings.on-classify = 'spin'\n[plugins.b-quick]\nsettings.on-classify = 'warn here'");
    let warnings = world.host(&["route", FIX]).exits(0).stderr;
    assert!(
        warnings.find("b-quick says").unwrap() < warnings.find("a-slow loses").unwrap(),
        "{warnings}"
    );
}

#[test]
fn a_pattern_that_keeps_failing_is_set_aside() {
    let world = World::new();
    vote(&world, "settings.on-classify = 'trap'");
    world.write("tasks.txt", &"fix the bug\n".repeat(10));
    let done = world.host(&["route", "--each", "tasks.txt"]).exits(0);
    assert_eq!(
        (done.stdout.matches("hermes-bug-fix").count(), done.stderr.lines().count()),
        (10, 3)
    );
    holds(done.stderr, &["set aside"]);
}

#[test]
fn a_bad_file_is_broken_and_the_rest_work() {
    let (world, whole) = (World::new(), fs::read(probe()).unwrap());
    for (wasm, reason) in [
        (b"junk".to_vec(), &["not a WebAssembly file"][..]),
        (Vec::new(), &["not a WebAssembly file"]),
        (whole[..whole.len() / 2].to_vec(), &["damaged"]),
        (wat::parse_str("(module)").unwrap(), &["core module"]),
        (wat::parse_str("(component)").unwrap(), &["another world"]),
        (guest::pattern("", ("@1.1.0", "@2.0.0")), &["@2.0.0", "@1.1.0"]),
        (
            guest::pattern("", ("reasoning: string,", "reasoning: string, more: u8,")),
            &["does not fit", "fields"],
        ),
    ] {
        let plugin = listed(&world, &wasm);
        assert_eq!(plugin["status"], "broken");
        holds(&plugin["reason"], reason);
        assert_eq!(world.host(&["route", FIX]).exits(0).json()["pattern"], "hermes-bug-fix");
    }
    assert_eq!(listed(&world, &guest::pattern("", ("@1.1.0", "@1.2.0")))["status"], "needs-grant");
}

#[test]
fn compiled_code_comes_only_from_a_whole_and_private_cache() {
    let world = World::new();
    let digest = listed(&world, &guest::pattern("", SAME_WIT))["digest"]
        .as_str()
        .unwrap()
        .replace("sha256:", "");
    let entries =
        fs::read_dir(world.home.join("cache")).unwrap().map(|entry| entry.unwrap().path());
    let (own, others): (Vec<_>, Vec<_>) =
        entries.partition(|path| path.to_str().unwrap().contains(&digest));
    let (entry, whole) = (&own[0], fs::read(&own[0]).unwrap());
    let mut flipped = whole.clone();
    flipped[whole.len() / 2] ^= 1;
    for (bytes, mode) in [
        (&flipped[..], 0o600),
        (&whole[..100], 0o600),
        (&fs::read(&others[0]).unwrap(), 0o600),
        (&whole, 0o666),
    ] {
        fs::write(entry, bytes).unwrap();
        fs::set_permissions(entry, fs::Permissions::from_mode(mode)).unwrap();
        assert_eq!(world.plugin("odd")["version"], "");
        assert!(fs::read(entry).unwrap() == whole);
        assert_eq!(fs::metadata(entry).unwrap().permissions().mode() & 0o077, 0);
    }
}
