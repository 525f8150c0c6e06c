//! The binary as people get it: from the package's archive by the README's commands, and from git.
//! Installing replaces the debug binary, so this is a test program of its own.

#[path = "all/support/mod.rs"]
#[allow(dead_code, unused_imports, reason = "the other tests use the rest")]
mod support;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::process::Signal;

use self::support::postgres::Postgres;
use self::support::{FIX, Running, World, built, client, holds, repository, wait_until};

#[test]
fn every_command_of_the_readme_works_from_the_archive() {
    let mut world = user_with(Path::new("../cargo/bin"));
    let _database = local_postgres(&mut world);
    let source = unpacked_archive(&world);
    let readme = fs::read_to_string(source.join("README.md")).unwrap();
    assert!(!readme.contains("```"), "only indented commands are found");

    let mut printed = String::new();
    for command in readme.lines().filter_map(|line| line.strip_prefix("    ")) {
        printed += &match command.split_whitespace().collect::<Vec<_>>()[..] {
            ["cargo", ..] => cargo(&world, &source, &in_debug(command)),
            ["hermes-host", "serve", ..] => page_of(&world, command),
            ["hermes-host", ..] => shell(&world, command).finish().exits(0).stdout,
            ["createdb", ..] => shell(&world, command).finish().exits(0).stdout,
            // There is no network here, and this version is installed already.
            ["pipx", "run", "absurdctl==0.5.1", ref rest @ ..] => {
                let script =
                    format!("{} {}", built("tools/python/bin/absurdctl").display(), rest.join(" "));
                shell(&world, &script).finish().exits(0).stdout
            }
            ["for", ..] => fleet_of(&world, command),
            // This very test is part of it.
            ["scripts/test"] => {
                holds(fs::read_to_string(repository(".ci/run")).unwrap(), &[command]);
                continue;
            }
            _ => panic!("no test runs `{command}`"),
        };
    }
    holds(
        printed,
        &[
            "Fixed double in calc.sh",
            "Fixed: add() subtracted.",
            "check passed",
            "$0.024",
            "<html",
            ":7463",
        ],
    );

    fs::remove_dir_all(source).unwrap();
    works_with_no_checkout(&user_with(&world.root.join("cargo/bin")));
}

#[test]
fn the_binary_from_a_git_url_works() {
    works_with_no_checkout(&user_with(&built("installed-from-git/bin")));
}

fn works_with_no_checkout(world: &World) {
    let script = format!("hermes-host demo; hermes-host run '{FIX}'; hermes-host plugin new notes");
    holds(
        shell(world, &script).finish().exits(0).stdout,
        &["Fixed double", "Fixed: add()", "Made notes"],
    );
    assert!(world.read("calc.py").contains("a + b"));
    for (copy, original) in [
        ("wit/plugin.wit", "wit/plugin.wit"),
        ("vendor/sdk/src/words.rs", "plugins/sdk/src/words.rs"),
    ] {
        assert_eq!(
            world.read(&format!("notes/{copy}")),
            fs::read_to_string(repository(original)).unwrap()
        );
    }
}

/// Somebody with a project, no host's home yet, and this folder and the real `claude` on PATH.
fn user_with(binaries: &Path) -> World {
    let mut world = World::scenario("bug-fix");
    world.unset("HERMES_HOST_HOME");
    world.unset("HERMES_HOST_CLAUDE_BIN");
    let (own, claude) = (world.dir.join(binaries), built("tools/claude"));
    world.set(
        "PATH",
        &format!("{}:{}:{}", own.display(), claude.display(), std::env::var("PATH").unwrap()),
    );
    world.write("test_calc.py", "import unittest, calc\nclass T(unittest.TestCase):\n    def test(self): assert calc.add(2, 3) == 5\n");
    world
}

fn unpacked_archive(world: &World) -> PathBuf {
    let name = concat!("hermes-host-", env!("CARGO_PKG_VERSION"));
    let script = format!(
        r#"cargo package --locked --allow-dirty --no-verify
           tar --extract --touch --file "$CARGO_TARGET_DIR/package/{name}.crate" --directory "$WORLD""#
    );
    cargo(world, &repository(""), &script);
    world.root.join(name)
}

/// A release build of wasmtime would take most of CI's time.
fn in_debug(command: &str) -> String {
    command.replace(" --release", "").replace("cargo install", "cargo install --debug")
}

/// With the shared target folder, and a compiler that has no wasm target.
fn cargo(world: &World, dir: &Path, script: &str) -> String {
    world.write(
        "../no-wasm",
        "#!/bin/sh\ncase \"$*\" in *--target?wasm*) exit 1;; esac\nexec \"$@\"\n",
    );
    let mut command = Command::new("bash");
    command.args(["-ec", &format!("chmod +x \"$RUSTC_WRAPPER\"\n{script}")]).current_dir(dir);
    // What cargo tells a test about its package would make some build scripts run again.
    for (name, _) in std::env::vars() {
        if name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_") {
            command.env_remove(name);
        }
    }
    command.env("CARGO_NET_OFFLINE", "true").env("CARGO_TARGET_DIR", built(""));
    command.env("CARGO_INSTALL_ROOT", world.root.join("cargo"));
    command.env("RUSTC_WRAPPER", world.root.join("no-wasm")).env("WORLD", &world.root);
    let output = command.output().unwrap();
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}

fn page_of(world: &World, command: &str) -> String {
    let mut host = shell(world, &format!("exec {command}"));
    let page = client().get(host.first_line()).send().unwrap().text().unwrap();
    host.signal(Signal::TERM);
    host.finish().exits(0);
    page
}

/// A server that the user reaches by its socket, with no password.
fn local_postgres(world: &mut World) -> Postgres {
    let mut database = Postgres::bare();
    let folder = database.folder.path().to_str().unwrap().to_owned();
    database.settings.push(format!("unix_socket_directories={folder}"));
    database.crash();
    database.start();
    world.set("PGHOST", &folder);
    world.set("PGPORT", &database.port.to_string());
    world.set("PGUSER", "owner");
    database
}

fn fleet_of(world: &World, command: &str) -> String {
    let hosts =
        shell(world, &format!("trap 'kill $(jobs -p); wait; exit 0' TERM\n{command}\nwait"));
    let status = || shell(world, "hermes-host --home ~/fleet/1 fleet status").finish().stdout;
    wait_until("three hosts", || status().matches("ready").count() == 3);
    let listed = status();
    hosts.signal(Signal::TERM);
    hosts.finish().exits(0);
    listed
}

fn shell(world: &World, script: &str) -> Running {
    Running::start(world.program("bash").args(["-ec", script]))
}
