//! These tests cover a release's second home, which has verdicts, a chain, a forge's state, a
//! collection, a toolbox and a reviewer.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::{assert_includes, frozen, releases, restore_folders};
use crate::support::script::*;
use crate::support::{Served, StandIn, World, holds, wait_until};

#[test]
fn a_released_night_opens_whole_and_is_landed_or_undone() {
    for night in nights() {
        let world = restored(&night, json!([]));
        for (command, then) in frozen(&night, "printed.json").as_object().unwrap() {
            let now = world.host(&command.split(' ').collect::<Vec<_>>()).exits(0).json();
            assert_includes(&now, then, command);
        }

        let landed = world.host(&["land", &task(&night, "chained")]).exits(0).json();
        let branch = landed["branch"].as_str().unwrap();
        let files = world.shell(&format!("git -C ../srv/shop diff --name-only main {branch}"));
        assert_eq!(files, "README.md\ncalc.py\nchecks/add.sh\n");

        let held = task(&night, "held");
        world.host(&["land", &held]).refuses(&["shortcut.txt:1", "--accept-findings"]);
        world.host(&["land", &held, "--accept-findings"]).exits(0);

        assert_eq!(world.read("../srv/shop/.env"), "MODE=new\n");
        world.host(&["undo", &task(&night, "inPlace")]).exits(0);
        assert_eq!(world.read("../srv/shop/.env"), "MODE=old\n");
    }
}

#[test]
fn a_released_chain_goes_on_and_a_released_pull_request_is_followed_to_its_merge() {
    for night in nights() {
        let world = restored(&night, running(&["cat README.md calc.py > seen"]));
        world.config(&world.own_config().replace(r#"state = "open""#, r#"state = "merged""#));
        let served = Served::start(&world, &[]);

        let queued = task(&night, "queued");
        served.reaches(&queued, "completed");
        let diff = served.get(&format!("/v1/tasks/{queued}/diff"));
        assert_eq!(diff["files"].as_array().unwrap().len(), 1, "{diff}");
        holds(&diff["patch"], &["+Adds two numbers.", "+    return a + b"]);

        // The frozen forge writes its comments to the log.
        let comment = "on 1, in place of comment-1: The pull request has been merged.";
        wait_until("the comment", || served.process.stderr().contains(comment));
        let proposed = task(&night, "proposed");
        wait_until("the verdict", || served.task(&proposed)["verdict"] == "merged");
        // The issue still has its label, and has started no second task.
        let count = frozen(&night, "tasks.json").as_object().unwrap().len();
        assert_eq!(served.get("/v1/tasks")["tasks"].as_array().unwrap().len(), count);
    }
}

#[test]
fn a_released_toolbox_reviewer_skill_and_repository_file_take_part_in_a_run() {
    for night in nights() {
        let mut world = restored(&night, json!([]));
        let tracker = StandIn::start(|_, _| (200, json!("The ticket is closed")));
        world.script(json!([
            calls("mcp__toolbox__close", json!({ "id": "T-1" })),
            bash("echo 'true # HACK' > checks/new.sh"),
            says("Done.")
        ]));
        world.set("TRACKER_KEY", "a-key-of-the-tracker");
        let (config, url) = (world.own_config(), &tracker.url);
        let config = config.replace("https://tickets.example.org", url);
        world.config(&format!("{config}\n[plugins.toolbox.settings]\nurl = '{url}'"));

        let options = ["--pattern", "general-task", "--skill", "style", "--dir", "/srv/shop"];
        let outcome = world.run(&[&options[..], &["--worktree", "--trust-folder"]].concat());
        let outcome = outcome.ends("completed");
        assert!(world.model_saw("The ticket is closed"));
        assert_eq!(outcome["skills"], json!(["style"]));
        holds(&outcome["proof"]["tests"]["new"], &["checks/new.sh"]);
        let reviews = outcome["reviews"].as_array().unwrap();
        let review = reviews.iter().find(|it| it["reviewer"] == "reviewer").unwrap();
        assert_eq!(review["findings"][0]["path"], "checks/new.sh");
    }
}

#[test]
fn a_released_collection_and_set_of_plugins_are_still_taken() {
    for night in nights() {
        let world = restored(&night, json!([]));
        let preview = world.host(&["run", "--dry-run", "/stamps:stamp calc.py"]).exits(0).json();
        assert_eq!(preview["allowedTools"], json!(["Bash", "Read"]));
        holds(&preview["prompt"], &["scripts/stamp.sh for calc.py"]);

        let export = || world.plain(&["plugin", "export"]).exits(0).stdout;
        let sync = |file: &str| {
            let file = night.join(file);
            world.host(&["plugin", "sync", "--yes", file.to_str().unwrap()]).exits(0);
            let then: toml::Table = std::fs::read_to_string(file).unwrap().parse().unwrap();
            let now: toml::Table = export().parse().unwrap();
            assert_includes(&json!(now), &json!(then), "the set");
        };
        sync("plugins-with-collection.toml");
        // Only a component is fetched again, since a skill has another digest in each release.
        world.host(&["plugin", "remove", "toolbox"]).exits(0);
        sync("plugins.toml");
        assert!(!export().contains("market"));
    }
}

/// Releases before 1.2.0 have no second home.
fn nights() -> Vec<PathBuf> {
    let nights: Vec<_> = releases().iter().skip(2).map(|it| it.join("night")).collect();
    assert!(!nights.is_empty());
    nights
}

fn task(night: &Path, key: &str) -> String {
    frozen(night, "tasks.json")[key].as_str().unwrap().into()
}

/// The home lies where it was written, and its components' sources lie where they were fetched.
fn restored(night: &Path, launches: Value) -> World {
    let mut world = World::faked(launches);
    restore_folders(&mut world, night);
    world.shell(
        r#"cp -R "$RELEASE/plugins" ../srv; cp -R "$RELEASE/plugins" ../srv/night
           mv "$HERMES_HOST_HOME/cache" ../srv/night
           rm -r "$HERMES_HOST_HOME"; ln -s srv/night "$HERMES_HOST_HOME""#,
    );
    world.set("HERMES_HOST_HOME", "/srv/night");
    world.config(&world.own_config());
    world
}
