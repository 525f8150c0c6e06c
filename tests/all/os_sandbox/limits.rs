//! These tests cover temporary space, memory, processes, and the end of those processes.

use rustix::process::Signal;

use crate::support::{Running, World, holds, wait_until};

#[test]
fn temporary_space_is_limited() {
    let world = World::new();
    world.access("max-temp-mib = 4");
    for place in ["/tmp", "/var/tmp", "/dev/shm", "~"] {
        let script = format!(
            "head -c 3M /dev/zero > {place}/file; echo fits; head -c 5M /dev/zero > {place}/file"
        );
        let done = world.inside(&script).exits(1);
        holds(done.stdout + &done.stderr, &["fits", "No space left"]);
    }
}

#[test]
fn a_commands_memory_is_limited() {
    let world = World::new();
    world.access("max-memory-mib = 100");
    world.inside("python3 -c 'bytearray(50 << 20)'").exits(0);
    world.only_outside("ulimit -d unlimited || true; python3 -c 'bytearray(150 << 20)'");
}

#[test]
fn processes_are_limited_except_for_the_machines_root() {
    let world = World::new();
    world.access("max-processes = 20");
    let start = |count| {
        world.inside(&format!("/usr/bin/python3 -c 'import subprocess; [subprocess.Popen([\"sleep\", \"1000\"]) for _ in range({count})]'"))
    };
    start(10).exits(0);
    assert_eq!(world.inside("ulimit -Hu").stdout, "20\n");
    // Linux exempts root from the limit, and only root may write to `/etc/passwd`.
    let is_exempt = world.shell("if [ -w /etc/passwd ]; then echo root; fi") == "root\n";
    start(30).exits(if is_exempt { 0 } else { 1 });
}

#[test]
fn root_has_no_capability_and_cannot_get_one() {
    let world = World::new();
    holds(world.inside("grep CapEff /proc/self/status").stdout, &["0000000000000000"]);
    world.only_outside("unshare --map-root-user true");
}

#[test]
fn sigterm_reaches_the_program_and_nothing_outlives_it() {
    let world = World::new();
    let script = "trap 'touch heard; exit 5' TERM; setsid flock calc.py sh -c 'touch ready; sleep 1000' & wait";
    let run = Running::start(&mut world.command(&["sandbox", ".", "--", "bash", "-c", script]));
    wait_until("the command", || world.has("ready"));
    run.signal(Signal::TERM);
    run.finish().exits(5);
    assert!(world.has("heard"));
    world.shell("flock --nonblock calc.py true");
}

#[test]
fn a_program_that_ignores_sigterm_is_killed() {
    let world = World::new();
    let script = "trap '' TERM; flock calc.py sh -c 'touch ready; sleep 1000'";
    let run = Running::start(&mut world.command(&["sandbox", ".", "--", "bash", "-c", script]));
    wait_until("the command", || world.has("ready"));
    run.signal(Signal::INT);
    run.finish().exits(137);
    world.shell("flock --nonblock calc.py true");
}
