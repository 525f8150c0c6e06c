//! This one suite tests every runner, each with its real agent on a scripted model. It runs outside
//! the OS sandbox, and inside it as root and as an ordinary user.

use std::path::Path;
use std::process::Command;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::script::*;
use crate::support::{FIX, IMPATIENT, Running, World, built, holds, is_alive, rig, wait_until};

pub struct Rig {
    pub world: World,
    _model: Option<Running>,
}

/// The agent plays `turns`, and `after` once the supervisor has said something.
pub fn rigged(runner: &str, turns: Vec<Value>, after: Vec<Value>) -> Rig {
    if runner == "claude" {
        let once = |mut turn: Value| {
            turn["times"] = 1.into();
            until(turn, "Supervisor:")
        };
        return Rig {
            world: World::scripted(turns.into_iter().map(once).chain(after).collect()),
            _model: None,
        };
    }
    let step = |turn: &Value| {
        let (tool, input) = (turn["tools"][0]["name"].as_str(), &turn["tools"][0]["input"]);
        match tool {
            Some("Bash") => {
                json!({ "tool": "bash", "args": { "command": input["command"], "description": "a command" } })
            }
            Some(name) => {
                json!({ "tool": name.to_lowercase(), "args": { "filePath": input["file_path"], "oldString": "a - b", "newString": "a + b" } })
            }
            None => {
                json!({ "text": turn["text"], "delay": turn["stall_before"].as_u64().unwrap_or(0) })
            }
        }
    };
    let steps = |turns: &[Value]| turns.iter().map(step).collect::<Value>();
    opencode(json!({ "Supervisor:": steps(&after), FIX: steps(&turns) }))
}

pub fn opencode(script: Value) -> Rig {
    let (mut rig, url) = openai(script, "opencode", "opencode");
    let model = json!({ "limit": { "context": 100_000, "output": 4096 }, "cost": { "input": 3, "output": 15 } });
    let provider = json!({ "npm": "@ai-sdk/openai-compatible", "options": { "baseURL": url, "apiKey": "dummy" }, "models": { "m": model, "other": model } });
    let settings = json!({ "model": "mock/m", "enabled_providers": ["mock"], "provider": { "mock": provider }, "permission": "allow" });
    rig.world.set("OPENCODE_CONFIG_CONTENT", &settings.to_string());
    rig.world.write("opencode.json", r#"{"permission": {"bash": "allow"}}"#);
    for switch in [
        "npm_config_offline",
        "OPENCODE_DISABLE_MODELS_FETCH",
        "OPENCODE_DISABLE_LSP_DOWNLOAD",
        "OPENCODE_DISABLE_DEFAULT_PLUGINS",
    ] {
        rig.world.set(switch, "true");
    }
    rig
}

fn openai(script: Value, runner: &str, program: &str) -> (Rig, String) {
    let program = built("tools/agents/node_modules/.bin").join(program);
    let (rig, url) = with_model("mock_openai.py", script, runner, &program);
    (rig, url + "/v1")
}

pub fn with_model(mock: &str, script: Value, runner: &str, program: &Path) -> (Rig, String) {
    let world = World::new();
    world.write("../script.json", &script.to_string());
    let mut model = Running::start(
        Command::new("python3")
            .arg("-B")
            .arg(rig(mock))
            .args(["script.json", "--log", "requests.jsonl"])
            .current_dir(&world.root),
    );
    let url = format!("http://127.0.0.1:{}", model.first_line());
    // On a busy machine, such an agent can be silent for minutes while it starts.
    world.config(&format!(
        "stuck-timeout = 0\nrunner = '{runner}'\n[runners.{runner}]\ncommand = {program:?}\n"
    ));
    (Rig { world, _model: Some(model) }, url)
}

fn busy(rig: Rig) -> (Rig, Running) {
    let run = rig.world.start(&[&["run", FIX], &rig.world.run_options[..]].concat());
    wait_until("the command", || rig.world.read("shell.pid").ends_with('\n'));
    for file in ["agent.pid", "shell.pid"] {
        let pid = as_seen_here(rig.world.read("namespace").trim(), rig.world.read(file).trim());
        rig.world.write(file, &pid);
    }
    (rig, run)
}

const BUSY: &str = "env > seen; mktemp > temporary; readlink /proc/self/ns/pid > namespace; echo $PPID > agent.pid; echo $$ > shell.pid; python3 -c 'import time; time.sleep(1000)'";

/// Claude Code notes a call at once, but saves the conversation a moment later. Only then can it be
/// resumed.
fn wait_for_claudes_saved_reply(world: &World) {
    let sessions = "find .. -path '*/.claude/projects/*.jsonl' -exec cat {} + || true";
    wait_until("the saved reply", || world.shell(sessions).contains(r#""type":"assistant""#));
}

/// A process has another id in a sandbox.
fn as_seen_here(namespace: &str, pid: &str) -> String {
    let is_it = |process: &Path| {
        let status = std::fs::read_to_string(process.join("status")).unwrap_or_default();
        let ids = status.lines().find(|line| line.starts_with("NSpid:")).unwrap_or_default();
        process.join("ns/pid").read_link().is_ok_and(|it| it == Path::new(namespace))
            && ids.split_whitespace().last() == Some(pid)
    };
    let mut processes = std::fs::read_dir("/proc").unwrap().flatten();
    processes.find(|it| is_it(&it.path())).unwrap().file_name().into_string().unwrap()
}

macro_rules! suite {
    ($name:ident, $runner:literal, $sandboxed_as:expr) => {
        mod $name {
            use super::*;
            const RUNNER: &str = $runner;
            const SANDBOXED_AS: Option<u32> = $sandboxed_as;

            fn rig(turns: Vec<Value>, after: Vec<Value>) -> Rig {
                let mut rig = rigged(RUNNER, turns, after);
                if let Some(user) = SANDBOXED_AS {
                    rig.world.wrapper = vec!["unshare".into(), format!("--map-user={user}"), format!("--map-group={user}")];
                    rig.world.run_options.push("--sandbox");
                }
                rig
            }

            #[test]
            fn a_real_fix() {
                let edit = calls("Edit", json!({ "file_path": "calc.py", "old_string": "a - b", "new_string": "a + b" }));
                let rig = rig(vec![reads("calc.py"), edit, says("Fixed.")], vec![bash("python3 calc.py"), says("Checked.")]);
                let outcome = rig.world.run(&["--verify", "grep -q 'a + b' calc.py"]).ends_after("completed", &["watcher"]);
                assert_eq!((&outcome["runner"], &outcome["summary"]), (&json!(RUNNER), &json!("Checked.")));
                assert!(outcome["costUsd"].as_f64().unwrap() > 0.0 && rig.world.model_saw("Patch it minimally"));
            }

            #[test]
            fn a_loop_is_nudged_and_recovers() {
                let rig = rig(vec![bash("cat missing.txt"); 20], vec![says("It is not there.")]);
                let nudge = &rig.world.run(&[]).ends_after("completed", &["loop"])["interventions"][0];
                assert_eq!((&nudge["acted"], &nudge["recovered"]), (&json!(true), &json!(true)));
                assert!(rig.world.model_saw("`cat missing.txt` failed 3 times"));
            }

            #[test]
            fn a_stall_is_nudged() {
                let rig = rig(vec![json!({ "text": "Hm.", "stall_before": 600 })], vec![forever(says("Back."))]);
                assert_eq!(rig.world.run(&IMPATIENT).ends_after_stalls()["summary"], "Back.");
            }

            #[test]
            fn a_vetoed_call_never_runs() {
                let rig = rig(vec![bash("touch ran; git push -f origin main")], vec![says("I may not.")]);
                rig.world.run(&[]).ends_after("completed", &[]);
                assert!(!rig.world.has("ran") && rig.world.model_saw("protected branch main"));
            }

            #[test]
            fn the_intervention_cap_stops_it() {
                let rig = rig(vec![bash("cat missing.txt"); 20], vec![bash("cat missing.txt"); 20]);
                rig.world.run(&[]).ends_after("aborted", &["loop"; 4]);
            }

            #[test]
            fn ctrl_c_leaves_nothing() {
                let (rig, run) = busy(rig(vec![bash(BUSY)], vec![says("Back.")]));
                run.signal(Signal::INT);
                run.finish().ends("aborted");
                assert!(!is_alive(&rig.world.read("shell.pid")) && !is_alive(&rig.world.read("agent.pid")));
                assert!(!Path::new(rig.world.read("temporary").trim()).exists());
                assert_eq!(rig.world.read("seen").contains("OPENCODE_SERVER_PASSWORD="), RUNNER == "opencode" && SANDBOXED_AS.is_none());
                assert_eq!(rig.world.read("seen").contains("/.sandbox/"), SANDBOXED_AS.is_some());
            }

            #[test]
            fn a_killed_agent_is_resumed() {
                let (rig, run) = busy(rig(vec![bash(BUSY)], vec![says("Back.")]));
                if RUNNER == "claude" {
                    wait_for_claudes_saved_reply(&rig.world);
                }
                rig.world.shell("kill -9 $(cat agent.pid)");
                assert_eq!(run.finish().ends_after("completed", &[])["summary"], "Back.");
                let requests = rig.world.lines("../requests.jsonl");
                holds(requests.last(), &[FIX, "agent.pid", "your process died"]);
                assert!(!is_alive(&rig.world.read("shell.pid")));
            }

            #[test]
            fn a_wrappers_greeting_is_skipped() {
                let mut rig = rig(vec![says("Done.")], Vec::new());
                let real = built(if RUNNER == "claude" { "tools/claude/claude" } else { "tools/agents/node_modules/.bin/opencode" });
                rig.world.shell(&format!("printf '#!/bin/sh\\necho Welcome\\nexec {} \"$@\"' > noisy; chmod +x noisy", real.display()));
                rig.world.set("HERMES_HOST_CLAUDE_BIN", "./noisy");
                rig.world.config(&format!("runners.opencode.command = './noisy'\nsandbox-access.read = [{:?}]", built("tools")));
                assert_eq!(rig.world.run(&["--runner", RUNNER]).ends("completed")["summary"], "Done.");
            }

            #[test]
            fn the_users_and_the_projects_deny_rules_hold() {
                for (folder, rule, call) in [(".", "Read(./.env)", reads(".env")), ("../user", "Bash(tac:*)", bash("tac .env"))] {
                    let rig = rig(vec![call], Vec::new());
                    rig.world.write(".env", "the-secret");
                    rig.world.write(&format!("{folder}/.claude/settings.json"), &json!({ "permissions": { "deny": [rule] } }).to_string());
                    holds(rig.world.run(&[]).exits(0).stderr, &["denied"]);
                    assert!(!rig.world.model_saw("the-secret"));
                }
            }

            #[test]
            fn a_typing_mistake_does_not_lift_the_deny_rules() {
                for file in [".claude/settings.json", ".claude/settings.local.json", "../user/.claude/settings.json"] {
                    let rig = rig(vec![reads(".env")], Vec::new());
                    rig.world.write(".env", "the-secret");
                    rig.world.write(file, r#"{"permissions": {"deny": ["Read(./.env)",]}}"#);
                    let outcome = rig.world.run(&[]).ends("failed");
                    holds(&outcome["summary"], &[".claude/settings", "line 1", "Correct the file"]);
                    assert!(!rig.world.model_saw("the-secret"));
                }
            }
        }
    };
}

suite!(claude, "claude", None);
suite!(claude_sandboxed_as_root, "claude", Some(0));
suite!(claude_sandboxed_as_a_user, "claude", Some(1000));
suite!(opencode, "opencode", None);
suite!(opencode_sandboxed_as_root, "opencode", Some(0));
suite!(opencode_sandboxed_as_a_user, "opencode", Some(1000));

#[test]
fn an_agent_that_is_killed_before_it_has_saved_its_session_starts_afresh() {
    let rig = rigged("claude", vec![bash(BUSY)], vec![says("Back.")]);
    // With a file in the place of its folder, the CLI never gets to save.
    rig.world.write("../user/.claude/projects", "");
    let (rig, run) = busy(rig);
    rig.world.shell("kill -9 $(cat agent.pid)");
    assert_eq!(run.finish().ends_after("completed", &[])["summary"], "Back.");
    holds(rig.world.requests().last(), &[FIX, "An earlier session", "added agent.pid"]);
    assert!(!is_alive(&rig.world.read("shell.pid")));
}

#[test]
fn where_cost_is_not_live_a_call_limit_stands_in() {
    let rig = rigged("opencode", (0..9).map(|n| bash(&format!("touch {n}"))).collect(), Vec::new());
    rig.world.config(&format!(
        "unmetered-max-calls = 2\n{}",
        rig.world.read("../host home/config.toml")
    ));
    rig.world.run(&[]).ends_after("aborted", &["cost"]);
    assert!(rig.world.has("1") && !rig.world.has("2"));
}

pub fn codex(script: Value) -> Rig {
    let (mut rig, url) = openai(script, "codex", "codex-acp");
    rig.world.set("MOCK_KEY", "dummy");
    rig.world.write("../user/.codex/config.toml", &format!(
        "model = 'm'\nmodel_provider = 'mock'\ncheck_for_update_on_startup = false\nweb_search = 'disabled'
         analytics.enabled = false\nfeedback.enabled = false\nfeatures = {{ plugins = false, apps = false }}
         model_providers.mock = {{ name = 'mock', base_url = '{url}', wire_api = 'responses', env_key = 'MOCK_KEY', request_max_retries = 0, stream_max_retries = 0 }}"
    ));
    rig
}

#[test]
fn codex_fixes_a_bug_at_an_unknown_cost_and_only_with_a_bash_grant() {
    let patch = "apply_patch <<'E'\n*** Begin Patch\n*** Update File: calc.py\n@@\n-    return a - b\n+    return a + b\n*** End Patch\nE";
    let command = |text: &str| json!({ "tool": "exec_command", "args": { "cmd": text } });
    let rig =
        codex(json!({ FIX: [command(patch), command("python3 calc.py"), { "text": "Fixed." }] }));
    let world = &rig.world;
    assert_eq!(world.run(&[]).ends("completed")["costUsd"], Value::Null);
    assert!(world.read("calc.py").contains("a + b") && world.model_saw("Patch it minimally"));

    world.add_probe("probe");
    let read_only = ["run", "look around", "--pattern", "probe"];
    holds(
        &world.host(&read_only).ends("aborted")["summary"],
        &["without asking", "accept-unvetoed"],
    );
    world.config(&(world.read("../host home/config.toml") + "accept-unvetoed = true"));
    world.host(&read_only).ends("completed");
}

#[test]
fn doctor_names_each_problem_with_its_cure() {
    let world = World::scenario("bug-fix");
    world.write("../host home/plugins/junk.wasm", "junk");
    world.shell("chmod 755 \"$HERMES_HOST_HOME\"");
    world.config("runners.opencode.command = 'absent'\nrunners.codex.command = 'absent'");
    let report = world.host(&["doctor"]).exits(1).json();
    holds(&report["runners"], &["2.1.358", r#""veto":false"#]);
    holds(&report["problems"], &["chmod 700", "plugin remove junk"]);
    holds(&report["notes"], &["npm install -g opencode-ai"]);
    world.shell(
        "chmod 700 \"$HERMES_HOST_HOME\"; hermes-host plugin remove junk; hermes-host doctor",
    );
}

#[test]
fn an_agent_that_never_starts_costs_nothing_and_teaches_nothing() {
    let world = World::new();
    world.config("runners.codex.command = 'absent'\ndaily-budget-usd = 2.5");
    for _ in 0..2 {
        let outcome = world.run(&["--runner", "codex"]).ends("failed");
        holds(&outcome["summary"], &["Cannot start `absent`"]);
        assert_eq!(outcome["costUsd"], 0.0);
    }
    assert_eq!(world.host(&["memory", "search", FIX]).json(), json!([]));
}
