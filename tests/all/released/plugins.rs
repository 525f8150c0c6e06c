//! These tests cover a release's plugins that use stages, the workspace or an inbox, and its
//! Markdown pattern.

use serde_json::json;

use super::{add_plugin, releases_since_1_1, with_home_of};
use crate::support::script::*;
use crate::support::{FIX, Served, World, holds};
use crate::telegram::{Bot, OWNER};

#[test]
fn a_released_workflow_reads_the_workspace_and_goes_through_its_stages() {
    for release in releases_since_1_1() {
        let mut world = with_home_of(&release, json!([]));
        world.script(json!([bash("echo more > notes"), says("Changed."), says("Reviewed.")]));
        let outcome = world.run(&["--pattern", "watching-staged-pattern"]).ends("completed");
        assert_eq!([0, 1].map(|stage| &outcome["stages"][stage]["name"]), ["change", "review"]);
        let seen = ["calc.py notes", "return a - b", "added notes", "+more", "Reviewed."];
        holds(&outcome["summary"], &seen);
    }
}

#[test]
fn a_released_markdown_pattern_has_its_text_files_and_grant() {
    for release in releases_since_1_1() {
        let mut world = with_home_of(&release, json!([]));
        let mut read = reads("{found}/references/units.md");
        read["find"] = r"which are in (/\S+)".into();
        world.script(json!([read, says("Two furlongs.")]));
        let outcome = world.host(&["run", "/markdown calc.py"]).ends("completed");
        assert_eq!(outcome["pattern"], "markdown");
        assert!(
            world.model_saw("count the lines of calc.py") && world.model_saw("given in furlongs")
        );
    }
}

#[test]
fn a_released_inbox_still_starts_tasks() {
    for release in releases_since_1_1() {
        let mut world = World::faked(quick(1));
        add_plugin(&world, &release, "approving-inbox-channel", "telegram");
        let bot = Bot::start(&mut world, "");
        let config = world.read("../host home/config.toml");
        let config = config.replace("approvers =", &format!("users = [{OWNER}], approvers ="));
        world.config(&format!("{config}\ninbox.dir = '{}'", world.dir.display()));
        let _served = Served::start(&world, &[]);

        let chat = json!({ "id": OWNER, "type": "private" });
        bot.gets(json!({ "from": { "id": OWNER }, "chat": chat, "text": FIX }));
        bot.hears(OWNER, "queued");
        bot.hears(OWNER, "completed");
    }
}
