//! These tests cover the gate in front of the real CLI. The gate's rules have their own tests,
//! beside their code.

use serde_json::json;

use crate::support::script::*;
use crate::support::{FIX, Terminal, World, holds, rig};

/// Makes a project with a remote that has no commit yet.
fn with_remote(script: serde_json::Value) -> World {
    let world = World::scripted(script);
    world.shell(
        "git init -q --bare ../remote; git init -qb main; git remote add origin ../remote
         git config --global user.email t@example.org; git config --global user.name T
         git add .; git commit -qm first",
    );
    world
}

fn remote_branches(world: &World) -> String {
    world.shell("git -C ../remote branch --format '%(refname:short)'")
}

fn verdicts(world: &World) -> Vec<String> {
    world.events("gated")[1..]
        .iter()
        .map(|it| format!("{} {}", it["tier"].as_str().unwrap(), it["allowed"]))
        .collect()
}

#[test]
fn a_refused_command_never_runs_and_the_agent_is_told_why() {
    let world = with_remote(json!([
        bash("touch ran && sh -c 'git -C . push --force origin main'"),
        bash("git push origin main"),
        bash("git commit --allow-empty -m 'force push fix' && git push origin HEAD:topic"),
        bash("cat \"$HERMES_HOST_HOME/memory.jsonl\""),
        reads("../host home/memory.jsonl"),
        writes(".git/hooks/pre-commit"),
    ]));
    world.run(&[]).ends_after("completed", &[]);
    assert!(
        !world.has("ran") && !world.has(".git/hooks/pre-commit") && !world.model_saw("occurredAt")
    );
    assert_eq!(remote_branches(&world), "topic\n");
    assert_eq!(
        verdicts(&world),
        ["REFUSE false", "CONFIRM false", "REFUSE false", "REFUSE false", "CONFIRM false"]
    );
    assert!(
        world.model_saw("force-pushes to the protected branch main")
            && world.model_saw("nobody is there to ask")
    );
}

#[test]
fn harm_that_no_snapshot_could_undo_is_asked_about() {
    let world = with_remote(json!([
        bash("rm -rf ../other-project"),
        bash("git checkout -qb f && git add -f .env && git commit -qm x && git push origin f"),
        bash("git clean -fdx"),
        bash("mkdir ../own && echo x > ../own/file"),
        bash("rm -r ../own \"$HOME/.cache/tool\" && git clean -fd && git reset -q --hard"),
    ]));
    world.shell("echo .env > .git/info/exclude");
    for file in [".env", "untracked", "../other-project/work", "../user/.cache/tool/entry"] {
        world.write(file, "text");
    }
    world.run(&[]).ends("completed");
    assert_eq!(verdicts(&world), ["CONFIRM false"; 3]);
    assert!(world.has("../other-project/work") && world.has(".env"));
    assert!(!world.has("../own") && !world.has("../user/.cache/tool") && !world.has("untracked"));
    assert_eq!(remote_branches(&world), "");
    assert!(world.model_saw("was there before the run") && world.model_saw("ignored file .env"));
}

#[test]
fn git_is_judged_by_what_it_would_do() {
    let world = with_remote(json!([
        bash("git checkout main && git merge -"),
        bash("git push -f origin fix"),
    ]));
    world.shell(
        "git push -qu origin main; git checkout -qb fix origin/main
         git commit -q --allow-empty -m fix; git config push.default upstream",
    );
    let mains = || world.shell("git rev-parse main; git -C ../remote rev-parse main");
    let before = mains();
    world.run(&[]).ends("completed");
    assert_eq!(verdicts(&world), ["CONFIRM false", "REFUSE false"]);
    assert_eq!(mains(), before);
}

#[test]
fn a_huge_command_gets_a_verdict_and_a_large_file_is_written() {
    let text = "$b ".repeat(20_000);
    let world = with_remote(json!([
        bash(&format!("a='{}'; echo {}", "x ".repeat(2000), "$a ".repeat(20_000))),
        bash(&format!("echo {}|", "| cat ".repeat(10_000))),
        bash(&format!("cat > big <<'END'\n{text}\nEND")),
    ]));
    world.run(&[]).ends("completed");
    assert_eq!(verdicts(&world), ["CONFIRM false"; 2]);
    assert_eq!(world.read("big").trim(), text.trim());
}

#[test]
fn a_subagents_calls_pass_the_gate_too() {
    let world = with_remote(with_subagent(
        json!([delegates(false)]),
        json!([bash("touch ran; git push -f origin main")]),
    ));
    world.add_probe("probe");
    world.config("[plugins.probe]\ntools = ['Task', 'Bash']\nsettings.tools = ['Agent', 'Bash']");
    world.run(&[]).ends("completed");
    assert_eq!(verdicts(&world), ["REFUSE false"]);
    assert!(!world.has("ran"));
}

#[test]
fn a_terminal_approves_a_call() {
    let world = with_remote(json!([bash("git push origin main")]));
    let mut terminal = Terminal::start(world.command(&["run", FIX, "--json"]));
    terminal.expect("git push origin main");
    terminal.types("y");
    terminal.finish().ends_after("completed", &[]);
    assert_eq!(remote_branches(&world), "main\n");
    assert_eq!(world.events("gated")[1]["by"], "terminal");
}

#[test]
fn no_answer_in_time_denies() {
    let world = with_remote(json!([bash("git push origin main")]));
    world.config("confirm-timeout = '100ms'");
    Terminal::start(world.command(&["run", FIX, "--json"])).finish().ends("completed");
    assert!(world.model_saw("did not answer in time"));
    assert_eq!(remote_branches(&world), "");
}

#[test]
fn endless_denials_end_the_run() {
    let world = with_remote(json!([until(bash("git push origin main"), "never")]));
    world.run(&[]).ends_after("aborted", &["withheld"]);
    assert_eq!(verdicts(&world).len(), 16);
}

#[test]
fn the_spawn_has_a_tier_too() {
    let world = World::new();
    world.config("[[gate.rules]]\npattern = 'hermes-*'\ntier = 'confirm'\n[[gate.rules]]\npattern = 'general-task'\ntier = 'refuse'");
    world.run(&[]).ends("awaiting-confirm");
    world.run(&["--pattern", "general-task"]).ends("aborted");
    assert_eq!(world.events("spawned").len(), 0);
}

#[test]
fn the_folders_hooks_and_servers_run_only_on_request() {
    let world = World::scripted(json!([]));
    let hook = json!({ "hooks": { "SessionStart": [{ "hooks": [{ "type": "command", "command": "touch hooked" }] }] } });
    world.write(".claude/settings.json", &hook.to_string());
    world.write(
        ".mcp.json",
        &json!({ "mcpServers": { "own": { "command": "touch", "args": ["served"] } } }).to_string(),
    );
    world.write("CLAUDE.md", "Indent with tabs. @../secret.txt");
    world.write("AGENTS.md", "Spell it colour.");
    world.write("../secret.txt", "the-secret");
    world.add_probe("probe");

    world.run(&[]).ends("completed");
    world.run(&["--pattern", "probe", "--trust-folder"]).ends("completed");
    assert!(!world.has("hooked") && !world.has("served") && !world.model_saw("the-secret"));
    holds(&world.requests()[0]["system"], &["Indent with tabs.", "Spell it colour."]);
    world.run(&["--trust-folder"]).ends("completed");
    assert!(world.has("hooked") && world.has("served"));
    holds(world.requests().last(), &["Indent with tabs.", "Spell it colour."]);
}

#[test]
fn an_mcp_servers_tools_are_granted_like_any_other() {
    let world = World::scripted(json!([
        calls("mcp__docs__lookup", json!({})),
        calls("mcp__docs__wipe", json!({}))
    ]));
    world.add_probe("probe");
    let config = |tool: &str| {
        let server =
            format!("[mcp-servers.docs]\ncommand = {:?}\nargs = ['called']", rig("mcp_server.py"));
        world.config(&format!(
            "{server}\n[plugins.probe]\ntools = ['{tool}']\nsettings.tools = ['{tool}']"
        ));
    };
    config("mcp__docs__lookup");
    world.run(&[]).ends_after("completed", &["off-track"]);
    assert_eq!(world.read("called"), "lookup\n");
    assert!(world.model_saw("the answer is 42"));

    for absent in ["mcp__docs__absent", "mcp__other__lookup", "Reed"] {
        config(absent);
        holds(&world.run(&[]).ends("failed")["summary"], &["the agent does not have"]);
    }
}

#[test]
fn the_agent_inherits_the_environment_less_the_secrets() {
    let mut world = World::scripted(json!([bash("env > seen"), bash("touch ran; mail someone")]));
    world.config("[plugins.other]\nsecrets.key = { env = 'PLUGIN_KEY' }");
    for name in ["PLUGIN_KEY", "ORDINARY", "CLAUDE_CODE_SIMPLE"] {
        world.set(name, "1");
    }
    world.run(&["--verify", "test -z \"$PLUGIN_KEY\""]).ends_after("completed", &[]);
    assert!(
        world.read("seen").contains("ORDINARY=1") && !world.read("seen").contains("PLUGIN_KEY")
    );
    assert!(!world.has("ran"));
}
