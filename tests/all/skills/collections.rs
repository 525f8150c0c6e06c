//! These tests cover marketplaces, Claude Code plugins and folders of skills.

use serde_json::{Value, json};

use crate::support::script::{bash, says};
use crate::support::{World, holds};

impl World {
    /// Commits a marketplace beside the project, and returns its URL.
    pub(super) fn write_market(&self) -> String {
        let entries = json!([
            { "name": "stamps", "source": "./plugins/stamps" },
            { "name": "reviews", "source": "./plugins/reviews" },
            { "name": "far-away", "source": { "source": "github", "repo": "a/b" } },
        ]);
        let market = json!({ "name": "market", "plugins": entries }).to_string();
        let stamp =
            "---\nallowed-tools: Bash\n---\nRun ${CLAUDE_PLUGIN_ROOT}/scripts/stamp.sh for $0.";
        for (path, text) in [
            (".claude-plugin/marketplace.json", market.as_str()),
            ("plugins/stamps/.claude-plugin/plugin.json", r#"{ "name": "stamps" }"#),
            ("plugins/stamps/commands/stamp.md", stamp),
            ("plugins/stamps/scripts/stamp.sh", "#!/bin/sh\necho stamped > stamp.txt\n"),
            ("plugins/stamps/hooks/hooks.json", "{}"),
            ("plugins/reviews/commands/code-review.md", "---\ntools: Read\n---\nReview."),
            ("plugins/reviews/skills/style/SKILL.md", "---\ntools: Read\n---\nBe brief."),
            ("plugins/reviews/agents/empty.md", ""),
        ] {
            self.write(&format!("../market/{path}"), text);
        }
        self.change_market("git init -q");
        format!("file://{}", self.root.join("market").display())
    }

    pub(super) fn change_market(&self, script: &str) {
        self.shell(&format!("cd ../market; {script}; git add -A; git -c user.name=a -c user.email=a@b commit -qm next"));
    }
}

fn states(collection: &Value) -> Vec<String> {
    let state =
        |it: &Value| format!("{} {}", it["name"].as_str().unwrap(), it["status"].as_str().unwrap());
    collection["plugins"].as_array().unwrap().iter().map(state).collect()
}

#[test]
fn a_marketplace_is_installed_granted_updated_rolled_back_and_removed_as_one() {
    let world = World::new();
    let installed = world.host(&["plugin", "install", &world.write_market()]).exits(0);
    holds(
        &installed.stderr,
        &[
            "hooks of stamps are left out",
            "far-away",
            "empty.md is left out",
            "code-review is taken",
        ],
    );
    assert_eq!(world.plugin("code-review")["source"], "bundled");
    let granted = ["reviews-code-review ready", "stamp ready", "style ready"];
    assert_eq!(states(&world.manage(&["grant", "market", "--requested"])), granted);
    assert_eq!(world.plugin("style")["grant"]["tools"], json!(["Read"]));
    assert_eq!(world.preview("/reviews:code-review")["prompt"], "Review.");

    world.change_market("cd plugins/reviews; echo More. >> skills/style/SKILL.md; mv commands/code-review.md commands/new.md");
    let changes = json!(["replace style", "add new", "remove reviews-code-review"]);
    assert_eq!(world.manage(&["update", "market", "--dry-run"])["changes"], changes);
    world.host(&["plugin", "update", "style"]).refuses(&["the collection market"]);
    assert_eq!(
        world.manage(&["update"]),
        json!([{ "name": "market", "state": "updated", "error": null }])
    );
    assert_eq!(
        states(&world.manage(&["show", "market"])),
        ["new needs-grant", "stamp ready", "style needs-grant"]
    );
    assert_eq!(states(&world.manage(&["rollback", "market"])), granted);
    world.manage(&["revoke", "market"]);
    assert!(
        states(&world.manage(&["rollback", "market"])).iter().all(|it| it.ends_with("needs-grant"))
    );

    world.manage(&["remove", "market"]);
    assert_eq!((world.added_plugins(), world.own_config().contains("digest")), (0, false));
}

#[test]
fn parts_are_chosen_by_name_and_a_failure_installs_nothing() {
    let world = World::new();
    let url = world.write_market();
    let install = |only| world.host(&["plugin", "install", &url, "--only", only]);
    install("stampz").refuses(&["Did you mean"]);
    install("far-away").refuses(&["another repository"]);
    world.shell(
        "mkdir -p \"$HERMES_HOST_HOME/installs\"; touch \"$HERMES_HOST_HOME/installs/style\"",
    );
    assert!(install("stamps,reviews").stderr.contains("installs/style"));
    assert_eq!(world.added_plugins(), 0);
    world.shell("rm \"$HERMES_HOST_HOME/installs/style\"");
    assert_eq!(states(&install("stamps").exits(0).json()), ["stamp needs-grant"]);
    assert_eq!(
        states(&install("style").exits(0).json()),
        ["stamp needs-grant", "style needs-grant"]
    );
    assert_eq!(world.manage(&["update", "market"])["changes"], json!([]));

    world.write("../kit/deep/one/SKILL.md", "One.");
    world.write("../kit/commands/two.md", "Two.");
    assert_eq!(
        states(&world.manage(&["install", "../kit"])),
        ["one needs-grant", "two needs-grant"]
    );
}

#[test]
fn a_command_runs_its_plugins_script_and_commits_with_a_here_document() {
    let mut run = bash("{found}");
    run["find"] = r"Run (/\S+) for".into();
    let commit = "git add -A && git commit -m \"$(cat <<'EOF'\nStamp it\n\nIt's `done`.\nEOF\n)\"";
    let mut world = World::scripted(json!([run, says("Stamped.")])).bare();
    world.commit_all();
    world.write_market();
    world.manage(&["install", "../market/plugins/stamps/commands/stamp.md"]);
    world.manage(&["grant", "stamp", "--requested"]);
    world.host(&["run", "/stamp calc.py"]).ends("completed");
    assert_eq!(world.read("stamp.txt"), "stamped\n");

    world.script(json!([bash("git diff HEAD"), bash(commit), says("Committed.")]));
    world.add_markdown(
        "commit",
        "---\nallowed-tools: Bash(git add:*), Bash(git commit:*)\n---\n- Diff: !`git diff HEAD`",
    );
    world.manage(&["grant", "commit", "--requested"]);
    assert_eq!(world.host(&["run", "/commit"]).ends("completed")["warnings"], json!([]));
    assert_eq!(world.shell("git log -1 --format=%B").trim(), "Stamp it\n\nIt's `done`.");
}

#[test]
fn a_checkouts_private_files_stay_out_and_a_rollback_widens_no_grant() {
    let world = World::new();
    world.write_market();
    world.change_market("echo private > .gitignore; echo mine > plugins/stamps/private");
    holds(
        world.host(&["plugin", "install", "../market"]).exits(0).stderr,
        &["private is left out"],
    );
    assert!(!world.manage(&["show", "stamp"])["skill"].to_string().contains("private"));

    world.manage(&["grant", "market", "--requested"]);
    world.change_market("cd plugins/reviews; echo More. >> commands/code-review.md; mkdir skills/all; mv skills/style skills/all");
    assert_eq!(
        world.manage(&["update", "market"])["changes"],
        json!(["replace reviews-code-review"])
    );
    world.manage(&["grant", "stamps:stamp", "--tools", "Read"]);
    world.manage(&["remove", "reviews:style"]);
    let states = states(&world.manage(&["rollback", "market"]));
    assert_eq!(states, ["reviews-code-review ready", "stamp needs-grant", "style needs-grant"]);
    assert_eq!(world.plugin("stamp")["grant"]["tools"], json!(["Read"]));
}
