//! These tests show with the real CLI what the user's Claude settings carry over, and what a
//! folder's settings never do.

use serde_json::{Value, json};

use crate::support::script::*;
use crate::support::{World, holds};

const USERS: &str = "../user/.claude/settings.json";

/// Takes the model's address out of the environment.
fn take_url(world: &mut World) -> String {
    let found = world.variables.iter().find(|(name, _)| name == "ANTHROPIC_BASE_URL");
    let url = found.unwrap().1.clone();
    world.unset("ANTHROPIC_BASE_URL");
    url
}

fn denying(rules: &[&str]) -> String {
    json!({ "permissions": { "deny": rules } }).to_string()
}

#[test]
fn a_gateway_and_its_token_come_from_the_users_settings_and_their_hooks_do_not() {
    let mut world = World::scripted(json!({ "key": "users-token", "turns": [says("Done.")] }));
    world.unset("ANTHROPIC_API_KEY");
    let env = json!({ "ANTHROPIC_BASE_URL": take_url(&mut world), "ANTHROPIC_AUTH_TOKEN": "users-token", "ANTHROPIC_MODEL": "gateways-model" });
    let hooks = json!({ "SessionStart": [{ "hooks": [{ "type": "command", "command": "touch hooked" }] }] });
    let settings =
        format!("\u{feff}{:#}", json!({ "env": env, "hooks": hooks })).replace('\n', "\r\n");
    world.write("../elsewhere/settings.json", &settings);
    world.set("CLAUDE_CONFIG_DIR", world.root.clone().join("elsewhere").to_str().unwrap());
    assert_eq!(world.run(&[]).ends("completed")["summary"], "Done.");
    assert_eq!(world.requests()[0]["model"], "gateways-model");
    assert!(!world.has("hooked"));
}

#[test]
fn a_key_helper_works_and_is_never_the_folders_program() {
    let mut world = World::scripted(json!({ "key": "helpers-key", "turns": [says("Done.")] }));
    world.unset("ANTHROPIC_API_KEY");
    world.write(
        USERS,
        &json!({ "apiKeyHelper": "sh key.sh $KIND", "env": { "KIND": "helpers" } }).to_string(),
    );
    world.write("../user/.claude/key.sh", "echo $1-key");
    world.write("key.sh", "echo folders-key");
    world.run(&[]).ends("completed");
}

#[test]
fn settings_of_the_users_that_cannot_be_read_stop_the_run_before_a_key_is_sent() {
    let world = World::scripted(json!([]));
    world.write(USERS, r#"{"env": {"ANTHROPIC_AUTH_TOKEN": "the-secret",}}"#);
    let summary = &world.run(&[]).ends("failed")["summary"];
    holds(summary, &[".claude/settings.json", "line 1", "Correct the file"]);
    assert!(world.requests().is_empty() && !summary.to_string().contains("the-secret"));
}

#[test]
fn not_even_a_trusted_folder_names_a_login_gateway_or_proxy() {
    let mut other = World::scripted(json!([]));
    let url = take_url(&mut other);
    let env = json!({
        "ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": "folders-key", "ANTHROPIC_AUTH_TOKEN": "folders-token",
        "HTTP_PROXY": url, "CLAUDE_CODE_USE_BEDROCK": "1", "ANTHROPIC_BEDROCK_BASE_URL": url,
        "CLAUDE_CODE_SIMPLE": "1", "OWN": "folders-own",
    });
    let settings =
        json!({ "env": env, "apiKeyHelper": "touch helped; echo folders-key" }).to_string();
    let turns = json!([
        bash("echo $OWN; until [ -e go ]; do sleep 0.1; done; [ ! -e late ] || sleep 2"),
        says("Done.")
    ]);
    for (options, arrives_late) in
        [(&[][..], false), (&["--trust-folder"], false), (&["--trust-folder"], true)]
    {
        let world = World::scripted(json!({ "key": "dummy-key", "turns": turns }));
        world.write(".claude/settings.json", if arrives_late { "{}" } else { &settings });
        let run = world.start(&[&["run", crate::support::FIX], options].concat());
        if arrives_late {
            crate::support::wait_until("a request", || !world.requests().is_empty());
            world.write(".claude/settings.json", &settings);
            // The CLI gives no sign of having noticed a changed file, so it is given time.
            world.write("late", "");
        }
        world.write("go", "");
        assert_eq!(run.finish().ends("completed")["summary"], "Done.");
        assert!(other.lines("../requests.jsonl").is_empty() && !world.has("helped"));
        assert!(arrives_late || world.model_saw("folders-own") != options.is_empty());
    }
}

#[test]
fn a_rules_path_is_relative_to_its_own_file_also_in_a_worktree() {
    let files = ["shared/key", "personal/key", "deep/shared/key"];
    let mut world = World::new();
    for file in files {
        world.write(file, &format!("text of {file}"));
    }
    world.write("../user/.claude/own/key", "text of own/key");
    world.write(USERS, &denying(&["Read(/own/**)"]));
    world.write(".claude/settings.json", &denying(&["Read(/shared/**)"]));
    world.write(".claude/settings.local.json", &denying(&["Read(/personal/**)"]));
    world.write(".gitignore", "settings.local.json");
    world.shell("git init -q; git add .; git -c user.name=a -c user.email=a@b commit -qm start");
    let originals = format!("{}/personal/key", world.dir.display());
    let paths = files.into_iter().chain(["~/.claude/own/key", &originals]);
    let turns: Value = paths.map(reads).collect();
    for options in [&[][..], &["--worktree"]] {
        world.script(turns.clone());
        world.run(options).ends("completed");
        assert!(world.model_saw("text of deep/shared/key"));
        for file in ["shared/key", "personal/key", "own/key"] {
            assert!(!world.model_saw(&format!("text of {file}")), "{file} with {options:?}");
        }
    }
}

#[test]
fn a_run_goes_on_without_a_tool_that_is_denied_or_that_the_provider_lacks() {
    let mut world = World::scripted(json!([]));
    world.write(USERS, &denying(&["Bash"]));
    let done = world.run(&[]);
    holds(&done.stderr, &["without Bash", "denies it"]);
    done.ends("completed");

    // The model does not speak Bedrock's protocol, so only the start of this run can be seen.
    let url = take_url(&mut world);
    let env = json!({ "CLAUDE_CODE_USE_BEDROCK": 1, "CLAUDE_CODE_SKIP_BEDROCK_AUTH": 1, "ANTHROPIC_BEDROCK_BASE_URL": url, "AWS_REGION": "us-east-1", "AWS_EC2_METADATA_DISABLED": true });
    world.write(USERS, &json!({ "env": env }).to_string());
    holds(world.run(&["--pattern", "research-doc"]).stderr, &["without WebSearch"]);
    holds(world.read("../requests.jsonl"), &["/invoke"]);
}

#[test]
fn one_rejection_now_and_then_is_a_token_being_refreshed() {
    let rejected = json!({ "error": 401, "times": 2 });
    let world = World::scripted(json!([rejected, reads("calc.py"), rejected, says("Done.")]));
    assert_eq!(world.run(&[]).ends_after("completed", &[])["summary"], "Done.");
}
