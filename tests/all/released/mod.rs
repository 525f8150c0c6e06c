//! These tests check the two promises: what was built against a release, or stored by it, works in
//! this build. `tests/fixtures/releases/README.md` says what is kept of each release.

mod changes;
mod fleet;
mod formats;
mod night;
mod plugins;

use std::fs;
use std::path::{Path, PathBuf};

use reqwest::Method;
use serde_json::{Value, json};
use wit_bindgen_core::wit_parser::Resolve;

use crate::support::script::*;
use crate::support::{FIX, Served, StandIn, World, holds, repository, wait_until};
use crate::telegram::{Bot, OWNER};

#[path = "../../fixtures/releases/1.0.0/api.rs"]
#[allow(warnings, reason = "it is frozen, and only has to compile")]
#[rustfmt::skip]
mod api_1_0_0;

#[path = "../../fixtures/releases/1.1.0/api.rs"]
#[allow(warnings, reason = "it is frozen, and only has to compile")]
#[rustfmt::skip]
mod api_1_1_0;

#[path = "../../fixtures/releases/1.2.0/api.rs"]
#[allow(warnings, reason = "it is frozen, and only has to compile")]
#[rustfmt::skip]
mod api_1_2_0;

#[test]
fn every_released_world_fits_todays_contract() {
    for release in releases() {
        fits(&release, &contract()).unwrap();
    }
}

#[test]
fn the_contract_may_gain_imports_and_interfaces_and_nothing_else() {
    let changed = |from: &str, to: &str| {
        assert!(contract().contains(from), "{from}");
        fits(&releases()[0], &contract().replacen(from, to, 1))
    };
    changed("    log: func", "    now: func() -> u64;\n    log: func").unwrap();
    changed("world pattern-plugin", "interface more { f: func(); }\nworld pattern-plugin").unwrap();
    for (from, to) in [
        ("reasoning: string,", "reasoning: string, more: option<u8>,"),
        ("warn, error }", "warn, error, fatal }"),
        ("describe: func", "more: func();\n describe: func"),
        ("delete: func(key: string);", ""),
        ("limit: u32", "limit: u64"),
        ("export pattern;", "export pattern; export watcher;"),
        ("world approving-channel-plugin", "world other"),
        ("plugin@1.", "plugin@2."),
    ] {
        assert!(changed(from, to).is_err(), "{from} became {to}");
    }
}

#[test]
fn a_released_home_opens_whole() {
    for release in releases() {
        let world = with_home_of(&release, json!([]));
        let printed = frozen(&release, "printed.json");
        for (command, then) in printed.as_object().unwrap() {
            let now = world.host(&command.split(' ').collect::<Vec<_>>()).exits(0).json();
            assert_includes(&now, then, command);
        }
    }
}

#[test]
fn a_released_queue_goes_on_through_released_plugins() {
    for release in releases() {
        let (world, chat) =
            (with_home_of(&release, quick(3)), StandIn::start(|_, _| (200, json!({}))));
        // The frozen tasks' folder is the machine's own /tmp, which may hold anything.
        world.config(&format!(
            "snapshots.max-files = 0\n{}\n[plugins.channel.settings]\nurl = '{}'",
            world.read("../host home/config.toml"),
            chat.url
        ));
        world.host(&["plugin", "grant", "channel", "--origin", &chat.url]).exits(0);
        let tasks = world.host(&["history"]).exits(0).json();
        let with_status = |status: &str| {
            tasks.as_array().unwrap().iter().find(|it| it["status"] == status).unwrap()
        };
        let [queued, waiting] = ["queued", "awaiting-confirm"]
            .map(|status| with_status(status)["taskId"].as_str().unwrap());

        let served = Served::start(&world, &["--root", "/tmp"]);
        assert_eq!(served.reaches(queued, "completed")["pattern"], "pattern");
        for (path, then) in frozen(&release, "served.json").as_object().unwrap() {
            assert_includes(&served.get(path), then, path);
        }
        let again = served.request(Method::POST, "/v1/tasks").header("idempotency-key", "frozen");
        let again = again.json(&json!({ "text": "draft the changelog", "timeLimit": "1h" }));
        assert_eq!(again.send().unwrap().json::<Value>().unwrap()["taskId"], queued);
        world.host(&["approve", waiting, "--pattern", "watching-pattern"]).exits(0);
        served.reaches(waiting, "completed");

        let lines =
            || chat.heard().iter().map(|it| it.body["text"].to_string()).collect::<String>();
        wait_until("the last status", || {
            lines().contains(&format!("[{}] completed", &waiting[..8]))
        });
        assert!(!lines().contains("missing.txt"), "the channel's cursor was lost: {}", lines());
        let recalled = || world.host(&["memory", "search", "x", "--pattern", "pattern"]).json();
        // The memory file's own hits say more than the bare summary that the plugin keeps.
        wait_until("the memory plugin", || recalled()[0]["body"] == "All done.");
    }
}

#[test]
fn a_released_watcher_and_approver_still_step_in() {
    for release in releases() {
        let mut world = World::scripted(json!([
            writes("a.lock"),
            says("Done."),
            bash("true"),
            says("Checked.")
        ]));
        add_plugin(&world, &release, "approving-", "telegram");
        add_plugin(&world, &release, "watching-pattern", "old");
        let bot = Bot::start(&mut world, "gate.rules = [{ path = '*.lock', tier = 'confirm' }]");
        world.host(&["plugin", "grant", "old", "--requested"]).exits(0);
        let run = world.start(&["run", FIX, "--pattern", "old"]);
        bot.press(0, "Approve", OWNER);
        let (now, then) =
            (run.finish().ends_after("completed", &["watcher"]), frozen(&release, "outcome.json"));
        for (now, then) in [(&now, &then), (&now["interventions"][0], &then["interventions"][0])] {
            assert!(then.as_object().unwrap().keys().all(|key| now.get(key).is_some()), "{now}");
        }
        assert!(world.has("a.lock"));
    }
}

#[test]
fn released_commands_flags_and_routes_are_still_there() {
    let world = World::new();
    let served = Served::start(&world, &[]);
    for release in releases() {
        for line in fs::read_to_string(release.join("interface.txt")).unwrap().lines() {
            let words: Vec<&str> = line.split(' ').collect();
            if let [method @ ("GET" | "POST"), path] = words[..] {
                let reply = served
                    .request(method.parse().unwrap(), &path.replace("{id}", "none"))
                    .send()
                    .unwrap();
                assert_ne!(reply.status(), 405, "{line}");
                assert!(!reply.text().unwrap().contains("no such route"), "{line}");
                continue;
            }
            let (flags, command): (Vec<_>, Vec<_>) =
                words.into_iter().partition(|word| word.starts_with('-'));
            let help = world.plain(&[&command[..], &["--help"]].concat()).exits(0).stdout;
            let listed: Vec<_> = help.split([' ', ',', '[', '\n']).collect();
            assert!(flags.iter().all(|flag| listed.contains(flag)), "{line}: {help}");
            holds(help, &["Examples:"]);
        }
    }
}

fn releases() -> Vec<PathBuf> {
    let entries = fs::read_dir(repository("tests/fixtures/releases")).unwrap();
    let mut folders: Vec<_> =
        entries.map(|it| it.unwrap().path()).filter(|it| it.is_dir()).collect();
    folders.sort();
    assert!(!folders.is_empty());
    folders
}

/// Release 1.0.0 had no snapshots, stages, inboxes, Markdown patterns, named tokens or fleets.
fn releases_since_1_1() -> Vec<PathBuf> {
    let later = releases().split_off(1);
    assert!(!later.is_empty());
    later
}

/// Gives the world, under this name, the release's plugin whose file name has this start.
fn add_plugin(world: &World, release: &Path, start: &str, name: &str) {
    let mut files = fs::read_dir(release.join("home/plugins")).unwrap().map(Result::unwrap);
    let file = files.find(|it| it.file_name().to_string_lossy().starts_with(start)).unwrap();
    fs::copy(file.path(), world.home.join(format!("plugins/{name}.wasm"))).unwrap();
}

/// What a release stored names folders in `/srv`. This unpacks them beside the project, and
/// shows them to the host there.
fn restore_folders(world: &mut World, release: &Path) {
    world.set("RELEASE", release.to_str().unwrap());
    world.shell(
        r#"mkdir ../srv; tar --extract --no-same-owner --file "$RELEASE/folders.tar.gz" --directory ../srv
           git config --global user.name Test; git config --global user.email test@example.com"#,
    );
    let folders = world.root.join("srv");
    let bwrap = ["bwrap", "--die-with-parent", "--dev-bind", "/", "/", "--bind"];
    world.wrapper =
        bwrap.into_iter().chain([folders.to_str().unwrap(), "/srv"]).map(String::from).collect();
}

fn with_home_of(release: &Path, launches: Value) -> World {
    let mut world = World::faked(launches);
    world.set("RELEASE", release.to_str().unwrap());
    world.shell(r#"cp -R "$RELEASE"/home/. "$HERMES_HOST_HOME""#);
    // These are CHANGELOG.md's ways back to the defaults of 1.0.0 and 1.1.0.
    world.config(&world.own_config());
    world
}

fn frozen(release: &Path, file: &str) -> Value {
    fs::read_to_string(release.join(file)).unwrap().parse().unwrap()
}

fn contract() -> String {
    fs::read_to_string(repository("wit/plugin.wit")).unwrap()
}

/// Checks that a component of each of the release's worlds could be linked against this contract.
fn fits(release: &Path, contract: &str) -> anyhow::Result<()> {
    let mut resolve = Resolve::default();
    let (today, _) = resolve.push_dir(repository("wit"))?;
    let version = resolve.packages[today].name.to_string();
    anyhow::ensure!(contract.contains("package hermes:plugin@1."), "the major version has changed");
    // Today's contract is loaded already and brings WASI along, so each of the two compared
    // contracts needs a version of its own.
    let old =
        fs::read_to_string(release.join("plugin.wit"))?.replacen("plugin@1.", "plugin@101.", 1);
    let old = resolve.push_str("released.wit", &old)?;
    let new =
        resolve.push_str("today.wit", &contract.replacen(&version, "hermes:plugin@102.0.0", 1))?;
    for (name, old) in &resolve.packages[old].worlds {
        wit_component::semver_check(
            resolve.clone(),
            *old,
            resolve.select_world(&[new], Some(name))?,
        )?;
    }
    Ok(())
}

/// Objects may have gained fields. All else is as it was.
#[track_caller]
fn assert_includes(now: &Value, then: &Value, place: &str) {
    match (now, then) {
        (Value::Object(now), Value::Object(then)) => {
            for (key, then) in then {
                let now = now.get(key).unwrap_or_else(|| panic!("{place}.{key} is gone"));
                assert_includes(now, then, &format!("{place}.{key}"));
            }
        }
        (Value::Array(now), Value::Array(then)) if now.len() == then.len() => {
            now.iter().zip(then).for_each(|(now, then)| assert_includes(now, then, place));
        }
        _ => assert_eq!(now, then, "{place}"),
    }
}
