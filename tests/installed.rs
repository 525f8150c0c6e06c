//! These tests cover the binary as people get it: from the package's archive by the README's
//! commands, from git, and from the release archive. Installing replaces the debug binary, so this
//! is a test program of its own.

#[path = "all/support/mod.rs"]
#[allow(dead_code, unused_imports, reason = "the other tests use the rest")]
mod support;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use parking_lot::Mutex;
use rustix::process::Signal;
use serde_json::json;

use self::support::postgres::Postgres;
use self::support::script::{bash, says};
use self::support::{FIX, Running, World, built, client, holds, id, repository, wait_until};

/// Cargo lets go of the target folder before the binary that it has built there is run or copied.
static TARGET_FOLDER: Mutex<()> = Mutex::new(());

#[test]
fn every_command_of_the_readme_works_from_the_archive() {
    let mut world = user_with(Path::new("../cargo/bin"));
    let _database = local_postgres(&mut world);
    let source = unpacked_archive(&world);
    let readme = fs::read_to_string(source.join("README.md")).unwrap();
    let [_, skill, _] = readme.split("```").collect::<Vec<_>>()[..] else {
        panic!("only the skill may be fenced, since only indented commands are found");
    };
    world.write("release-notes/SKILL.md", skill.strip_prefix("markdown\n").unwrap());
    world.write("TODO.md", &format!("- [ ] {FIX}\n"));
    let fleet = fs::read_to_string(source.join("docs/fleet.md")).unwrap();
    let lines = readme.lines().chain(fleet.split_once("## The database").unwrap().0.lines());

    let (mut printed, mut serving) = (String::new(), None);
    for command in lines.filter_map(|line| line.strip_prefix("    ")) {
        printed += &match command.split_whitespace().collect::<Vec<_>>()[..] {
            ["cargo", ..] => cargo(&world, &source, &in_debug(command)),
            ["hermes-host", "serve", ..] => {
                let host = serving.insert(shell(&world, &format!("exec {command}")));
                client().get(host.first_line()).send().unwrap().text().unwrap()
            }
            ["hermes-host", "submit", ..] => {
                let queued = output_of(&world, command);
                output_of(&world, &format!("hermes-host follow {}", &queued[..8]))
            }
            ["hermes-host", ..] => output_of(&world, command),
            ["createdb", ..] => output_of(&world, command),
            // There is no network here, and this version is installed already.
            ["pipx", "run", "absurdctl==0.5.1", ref rest @ ..] => {
                let script =
                    format!("{} {}", built("tools/python/bin/absurdctl").display(), rest.join(" "));
                output_of(&world, &script)
            }
            ["for", ..] => fleet_of(&world, command),
            // This very test is part of that script.
            ["scripts/test"] => {
                holds(fs::read_to_string(repository(".ci/run")).unwrap(), &[command]);
                continue;
            }
            _ => panic!("no test runs `{command}`"),
        };
    }
    let host = serving.unwrap();
    host.signal(Signal::TERM);
    host.finish().exits(0);
    holds(
        printed,
        &[
            "Fixed double",
            "Fixed: add() subtracted.",
            "check passed",
            "$0.024",
            "<html",
            "Write NOTES.md for version 2.4.0.",
            ":7463",
        ],
    );

    fs::remove_dir_all(source.parent().unwrap()).unwrap();
    works_with_no_checkout(&world.root.join("cargo/bin"));
}

#[test]
fn the_library_and_the_low_crates_leave_the_heavy_dependencies_out() {
    let world = World::new();
    let tree = |package: &str| {
        let script =
            format!("cargo tree --locked --edges normal --prefix none --package {package}");
        let printed = cargo(&world, &repository(""), &script);
        printed.lines().filter_map(|line| line.split(' ').next()).map(String::from).collect()
    };
    let (whole, library): (BTreeSet<_>, BTreeSet<_>) =
        (tree("hermes-host"), tree("hermes-host --no-default-features"));
    for heavy in ["tokio-postgres", "axum", "oci-client", "clap"] {
        assert!(whole.contains(heavy) && !library.contains(heavy), "{heavy}");
    }
    assert!(library.contains("wasmtime"));
    for low in ["hermes-core", "hermes-gate", "hermes-git"] {
        assert!(!tree(low).contains("wasmtime"), "{low}");
    }
}

#[test]
fn the_binary_from_a_git_url_works() {
    works_with_no_checkout(&built("installed-from-git/bin"));
}

#[test]
fn the_release_archive_is_whole_and_works() {
    let world = World::new();
    let archive = PathBuf::from(cargo(&world, &repository(""), "scripts/package --debug").trim());
    let (file, dist) = (archive.file_name().unwrap().to_str().unwrap(), archive.parent().unwrap());
    let unpack = format!(
        "cp '{}'/* . && sha256sum --check {file}.sha256 && tar --extract --file {file}",
        dist.display()
    );
    holds(output_of(&world, &unpack), &[&format!("{file}: OK")]);
    let folder = world.dir.join(file.strip_suffix(".tar.gz").unwrap());

    let download = format!("REPO/releases/download/v{}/{file}", env!("CARGO_PKG_VERSION"));
    assert_eq!(binstall(&world, "pkg-url", ""), download);
    for binary in ["hermes-host", "hermes-host-sandbox"] {
        assert_eq!(
            world.dir.join(binstall(&world, "bin-dir", binary)),
            folder.join("bin").join(binary)
        );
    }
    for file in
        ["README.md", "CHANGELOG.md", "docs/getting-started.md", "LICENSE-APACHE", "LICENSE-MIT"]
    {
        assert_eq!(fs::read(folder.join(file)).unwrap(), fs::read(repository(file)).unwrap());
    }
    let notices = fs::read_to_string(folder.join("LICENSE-THIRD-PARTY")).unwrap();
    holds(notices, &["===== wasmtime v", "LLVM Exceptions"]);

    has_man_pages(&folder.join("share/man/man1"));
    has_completions(&world, &folder.join("share"));
    works_with_no_checkout(&folder.join("bin"));
}

/// Returns one of cargo-binstall's templates in `Cargo.toml`, filled in as it would be for this
/// machine.
fn binstall(world: &World, key: &str, binary: &str) -> String {
    let manifest: toml::Table =
        fs::read_to_string(repository("Cargo.toml")).unwrap().parse().unwrap();
    let template = manifest["package"]["metadata"]["binstall"][key].as_str().unwrap();
    template
        .replace("{ repo }", "REPO")
        .replace("{ name }", env!("CARGO_PKG_NAME"))
        .replace("{ version }", env!("CARGO_PKG_VERSION"))
        .replace("{ target }", cargo(world, &repository(""), "rustc --print host-tuple").trim())
        .replace("{ bin }", binary)
        .replace("{ binary-ext }", "")
}

fn has_man_pages(folder: &Path) {
    let page = |name: &str| fs::read_to_string(folder.join(name)).unwrap().replace("\\-", "-");
    let program = page("hermes-host.1");
    holds(&program, &[".TH hermes-host 1", env!("CARGO_PKG_VERSION"), "Exit codes"]);
    assert!(!program.contains("man-pages"), "{program}");
    holds(page("hermes-host-run.1"), &["--verify", "--home", "Examples:"]);
    holds(page("hermes-host-plugin-grant.1"), &["--requested"]);
    let commands: Vec<_> = program.lines().filter_map(|line| line.strip_suffix("(1)")).collect();
    assert!(commands.contains(&"hermes-host-undo"), "{program}");
    for command in commands {
        holds(page(&format!("{command}.1")), &[&format!(".TH {command} 1")]);
    }
}

fn has_completions(world: &World, share: &Path) {
    let complete = format!(
        r#"source '{}/bash-completion/completions/hermes-host'
           COMP_WORDS=(hermes-host m) COMP_CWORD=1
           $(complete -p hermes-host | grep -o '_hermes\S*') hermes-host m hermes-host
           echo "${{COMPREPLY[@]}}""#,
        share.display()
    );
    assert_eq!(output_of(world, &complete), "memory\n");
    for (file, start) in [
        ("zsh/site-functions/_hermes-host", "#compdef hermes-host"),
        ("fish/vendor_completions.d/hermes-host.fish", "complete -c hermes-host"),
    ] {
        holds(fs::read_to_string(share.join(file)).unwrap(), &[start, "cost-cap"]);
    }
}

fn works_with_no_checkout(binaries: &Path) {
    assert!(binaries.join("hermes-host-sandbox").is_file());
    let mut world = user_with(binaries);
    holds(output_of(&world, "hermes-host demo"), &["Fixed double"]);
    let task = proves_a_fix_in_the_sandbox(&mut world);
    undoes_and_lands(&world, &task);
    installs_a_toolbox(&mut world);
    installs_a_markdown_pattern(&world);
    starts_a_plugin_project(&world);
}

/// Returns the task's id.
fn proves_a_fix_in_the_sandbox(world: &mut World) -> String {
    let fix = "sed -i 's/a - b/a + b/' calc.py; uname -n > ran-on";
    world.script(json!([bash(fix), says("Fixed: add() subtracted.")]));
    world.unset("HERMES_HOST_CLAUDE_BIN");
    world.commit_all();
    holds(output_of(world, "hermes-host init"), &["sandbox works, and is on", ".hermes-host.toml"]);

    let run = format!("hermes-host --json run '{FIX}' --verify 'python3 -B -m unittest'");
    let outcome = shell(world, &run).finish().ends("completed");
    assert_eq!([&outcome["verified"], &outcome["proven"]], [true, true], "{outcome}");
    assert_eq!(world.read("ran-on"), "sandbox\n");
    id(&outcome).into()
}

fn undoes_and_lands(world: &World, task: &str) {
    let diff = output_of(world, &format!("hermes-host diff {task}"));
    holds(diff, &["-    return a - b", "+    return a + b"]);
    output_of(world, &format!("hermes-host undo {task}"));
    assert_eq!(output_of(world, "git status --porcelain"), "?? .hermes-host.toml\n");

    // A second undo brings the change back.
    output_of(world, &format!("hermes-host undo {task}"));
    let landed = shell(world, &format!("hermes-host --json land {task}")).finish().exits(0).json();
    let [branch, commit] = ["branch", "commit"].map(|key| landed[key].as_str().unwrap());
    assert_eq!(output_of(world, &format!("git rev-list main..{branch}")).trim(), commit);
    let files = output_of(world, &format!("git diff --name-only main {branch}"));
    assert_eq!(files, "calc.py\nran-on\n");
    holds(output_of(world, &format!("git show {branch}:calc.py")), &["a + b"]);
}

fn installs_a_toolbox(world: &mut World) {
    let component = repository("tests/fixtures/releases/1.2.0/night/plugins/toolbox.wasm");
    world.set("COMPONENT", component.to_str().unwrap());
    output_of(
        world,
        r#"hermes-host plugin install "$COMPONENT" --name tickets
           hermes-host plugin grant tickets --requested
           hermes-host plugin grant general-task --toolboxes tickets"#,
    );
    let plugin = shell(world, "hermes-host --json plugin show tickets").finish().exits(0).json();
    assert_eq!([&plugin["kind"], &plugin["status"]], ["toolbox", "ready"], "{plugin}");
    assert_eq!(plugin["grant"]["origins"], json!(["https://tickets.example.org"]));
    let preview = "hermes-host --json run --dry-run --pattern general-task 'look T-1 up'";
    holds(&shell(world, preview).finish().exits(0).json()["allowedTools"], &["mcp__tickets__"]);
}

fn installs_a_markdown_pattern(world: &World) {
    let skill = "---\nname: tally\ndescription: Counts lines\nallowed-tools: Read\n---\nCount in furlongs.\n";
    world.write("../tally/SKILL.md", skill);
    output_of(
        world,
        "hermes-host plugin install ../tally; hermes-host plugin grant tally --requested",
    );
    let preview =
        shell(world, "hermes-host --json run --dry-run '/tally calc.py'").finish().exits(0).json();
    assert_eq!(
        (&preview["pattern"], &preview["allowedTools"]),
        (&json!("tally"), &json!(["Read"]))
    );
    holds(preview, &["Count in furlongs."]);
}

fn starts_a_plugin_project(world: &World) {
    holds(output_of(world, "hermes-host plugin new notes"), &["Made notes"]);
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

/// Sets up a user who has a project, no home for the host yet, and this folder and the real
/// `claude` on PATH.
fn user_with(binaries: &Path) -> World {
    let mut world = World::scenario("bug-fix").bare();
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

/// Packages every crate, and returns the folder of the top one. The others stand in for the
/// registry's copies, since none is published.
fn unpacked_archive(world: &World) -> PathBuf {
    let version = env!("CARGO_PKG_VERSION");
    let script = format!(
        r#"cargo package --locked --allow-dirty --no-verify
           mkdir "$WORLD/crates" "$WORLD/crates/.cargo"; cd "$WORLD/crates"
           for archive in "$CARGO_TARGET_DIR"/package/*-{version}.crate; do
             tar --extract --touch --file "$archive"
             name=$(basename "$archive" -{version}.crate)
             [[ $name = hermes-host ]] || echo "patch.crates-io.$name.path = '$name-{version}'"
           done > .cargo/config.toml
           cd hermes-host-{version}; cargo update --workspace"#
    );
    cargo(world, &repository(""), &script);
    world.root.join(format!("crates/hermes-host-{version}"))
}

/// A release build of wasmtime would take most of CI's time.
fn in_debug(command: &str) -> String {
    command.replace(" --release", "").replace("cargo install", "cargo install --debug")
}

/// Runs a script with the shared target folder, and a compiler that has no wasm target.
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
    let _alone = TARGET_FOLDER.lock();
    let output = command.output().unwrap();
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}

/// Starts a server that the user reaches by its socket, with no password.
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

/// Runs a script that must succeed, and returns what it prints.
#[track_caller]
fn output_of(world: &World, script: &str) -> String {
    shell(world, script).finish().exits(0).stdout
}

fn shell(world: &World, script: &str) -> Running {
    Running::start(world.program("bash").args(["-ec", script]))
}
