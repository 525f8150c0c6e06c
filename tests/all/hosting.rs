//! These tests cover the units and the commands of `docs/serving.md`.

use std::fs;

use rustix::process::Signal;
use serde_json::json;

use crate::support::script::*;
use crate::support::{BINARY, FIX, Running, Served, World, holds, repository, wait_until};

const UNITS: [&str; 3] =
    ["hermes-host.service", "hermes-host-prune.service", "hermes-host-prune.timer"];
const INSTALLED: &str = "/usr/local/bin/hermes-host";

fn unit(name: &str) -> String {
    fs::read_to_string(repository("docs/systemd").join(name)).unwrap()
}

fn arguments_of(name: &str) -> Vec<String> {
    let (unit, start) = (unit(name), format!("ExecStart={INSTALLED} "));
    let line = unit.lines().find_map(|line| line.strip_prefix(&start)).unwrap();
    line.split(' ').map(String::from).collect()
}

/// Returns the first `sh` block after a heading.
fn commands(heading: &str) -> String {
    let page = fs::read_to_string(repository("docs/serving.md")).unwrap();
    let section = page.split_once(&format!("## {heading}\n")).unwrap().1;
    section.split_once("```sh\n").unwrap().1.split_once("```").unwrap().0.into()
}

#[test]
fn systemd_finds_no_fault_in_the_units() {
    let world = World::new();
    // `systemd-analyze` only warns of most faults, so any word about these units counts.
    let complaints = || {
        let mut command = world.program("systemd-analyze");
        command.arg("verify").args(UNITS.map(|name| world.root.join(name)));
        let said = Running::start(&mut command).finish().exits(0).stderr;
        said.lines().filter(|line| line.contains("hermes")).collect::<String>()
    };
    for name in UNITS {
        fs::write(world.root.join(name), unit(name).replace(INSTALLED, BINARY)).unwrap();
    }
    assert_eq!(complaints(), "");
    let mistyped = unit(UNITS[2]).replace("Persistent", "Persistant");
    fs::write(world.root.join(UNITS[2]), mistyped).unwrap();
    holds(complaints(), &["Persistant"]);
}

#[test]
fn the_units_commands_serve_in_the_sandbox_prune_and_drain() {
    let mut world =
        World::scripted(json!([bash("touch started; until [ -e go ]; do sleep 0.1; done")]));
    world.config("sandbox = true\nserve.listen = '127.0.0.1:0'");
    // This wrapper does what NoNewPrivileges does.
    world.wrapper = vec!["setpriv".into(), "--no-new-privs".into()];
    let start = |name| Running::start(world.command(&[]).args(arguments_of(name)));
    let served = Served::from(&world, start(UNITS[0]));
    let id = served.submit(FIX);
    wait_until("the agent", || world.has("started"));
    start(UNITS[1]).finish().exits(0);

    served.process.signal(Signal::TERM);
    wait_until("the drain", || served.process.stderr().contains("shutting down"));
    world.write("go", "");
    served.process.finish().exits(0);
    assert_eq!(world.host(&["show", &id]).json()["status"], "completed");
}

#[test]
fn a_backup_of_a_serving_host_is_restored_into_a_new_home() {
    let launches = [quick(1)[0].clone(), held(1)[0].clone(), quick(1)[0].clone()];
    let mut world = World::faked(json!(launches));
    world.add_probe("added");
    world.config("daily-attempts = 7");
    world.set("BACKUP", world.root.join("the night's backup").to_str().unwrap());
    let served = Served::start(&world, &[]);
    let ended = served.submit(FIX);
    served.reaches(&ended, "completed");
    let [running, queued] = [(); 2].map(|()| served.submit(FIX));
    wait_until("the second agent", || world.has("started"));
    let kept = |world: &World| {
        let task = world.host(&["show", &ended]).exits(0).json();
        (
            task,
            world.host(&["diff", &ended]).exits(0).json(),
            world.plugin("added")["digest"].clone(),
        )
    };
    let (before, token) = (kept(&world), served.token.clone());
    holds(&before.1["patch"], &["+++"]);

    world.shell(&commands("Backup"));
    assert_eq!(served.task(&running)["status"], "running");
    served.kill();
    fs::remove_dir_all(&world.home).unwrap();
    world.home = world.root.join("new home");
    world.set("HERMES_HOST_HOME", world.root.join("new home").to_str().unwrap());
    holds(world.shell(&commands("Restore")), &[&ended[..8]]);

    assert_eq!(kept(&world), before);
    holds(world.read("../new home/config.toml"), &["daily-attempts = 7"]);
    let served = Served { token, ..Served::start(&world, &[]) };
    holds(&served.reaches(&running, "failed")["summary"], &["killed"]);
    served.reaches(&queued, "completed");
    let events = world.lines("../new home/memory.jsonl");
    assert_eq!(events.iter().filter(|event| event["kind"] == "spawned").count(), 3);
}
