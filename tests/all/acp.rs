//! These tests cover what only ACP agents need, each with the real agent on a scripted model.

use serde_json::{Value, json};

use crate::conformance::{Rig, codex, opencode, with_model};
use crate::support::{FIX, World, built, holds, rig};

pub fn gemini(script: Value) -> Rig {
    let program = built("tools/gemini/node_modules/.bin/gemini");
    let (mut rig, url) = with_model("mock_gemini.py", script, "gemini", &program);
    rig.world.set("GOOGLE_GEMINI_BASE_URL", &url);
    rig.world.write("../user/.gemini/.env", "export GEMINI_API_KEY='dummy'\r\n");
    let settings = json!({
        "general": { "enableAutoUpdate": false, "maxAttempts": 1 },
        "privacy": { "usageStatisticsEnabled": false },
        "security": { "auth": { "selectedType": "gemini-api-key" } },
    });
    rig.world.write("../user/.gemini/settings.json", &settings.to_string());
    configure(&rig.world, "model = 'gemini-2.5-pro'\nrecovery-waits = ['10ms']");
    rig
}

fn configure(world: &World, keys: &str) {
    world.config(&format!("{keys}\n{}", world.read("../host home/config.toml")));
}

fn step(tool: &str, args: Value) -> Value {
    json!({ "tool": tool, "args": args })
}

fn shell(command: &str) -> Value {
    step("run_shell_command", json!({ "command": command }))
}

fn last_request(world: &World) -> Value {
    world.lines("../requests.jsonl").pop().unwrap()
}

#[test]
fn gemini_fixes_a_bug_and_its_calls_pass_the_gate_and_the_deny_rules() {
    let edit = json!({ "file_path": "calc.py", "instruction": "add", "old_string": "a - b", "new_string": "a + b" });
    let in_hooks = json!({ "command": "touch pre-commit", "dir_path": ".husky" });
    let rig = gemini(json!({
        "Grep(": [{ "text": "Done." }],
        "Read(": [step("grep_search", json!({ "pattern": "secret", "dir_path": "." }))],
        "needs approval": [step("read_file", json!({ "file_path": "key.txt" }))],
        FIX: [step("replace", edit), shell("python3 calc.py && touch checked"), step("run_shell_command", in_hooks)],
    }));
    let world = &rig.world;
    world.shell("mkdir .husky");
    world.write("key.txt", "the-secret");
    world.write(".claude/settings.json", r#"{"permissions": {"deny": ["Read(key.txt)"]}}"#);
    let done = world.run(&[]);
    holds(&done.stderr, &["Bash(python3 calc.py", "key.txt) is denied", "Grep(secret) is denied"]);
    assert!(world.read("calc.py").contains("a + b") && world.has("checked"));
    assert!(!world.has(".husky/pre-commit") && !world.model_saw("the-secret"));
    holds(&last_request(world)["path"], &["gemini-2.5-pro"]);
    assert_eq!(done.ends_after("completed", &[])["summary"], "Done.");
}

#[test]
fn gemini_is_told_the_task_again_after_an_outage_and_resumed_after_its_death() {
    let rig = gemini(json!({
        "process died": [{ "text": "Back." }],
        "out of reach": [shell("python3 die.py")],
        FIX: [{ "error": 503 }],
    }));
    let die = "import os\npid = os.getppid()\nwhile b'--acp' not in open(f'/proc/{pid}/cmdline', 'rb').read():\n    pid = int(open(f'/proc/{pid}/stat').read().rsplit(')')[-1].split()[1])\nos.kill(pid, 9)";
    rig.world.write("die.py", die);
    assert_eq!(rig.world.run(&[]).ends_after("completed", &[])["summary"], "Back.");
    holds(last_request(&rig.world), &[FIX, "out of reach", "process died"]);
}

#[test]
fn with_no_login_the_ways_to_log_in_are_listed_and_the_folders_key_is_not_one() {
    let rig = gemini(json!({}));
    rig.world.write("../user/.gemini/.env", "");
    rig.world.write(".env", "GEMINI_API_KEY=folders-key");
    holds(
        &rig.world.run(&[]).ends("failed")["summary"],
        &["key is missing", "Log in with Google", "Vertex AI"],
    );
}

#[test]
fn a_failed_turn_of_codex_is_not_taken_for_an_answer() {
    let rig = codex(json!({
        "An earlier session": [{ "text": "Done." }],
        "out of reach": [{ "error": 400, "text": "maximum context length exceeded" }],
        FIX: [{ "error": 503 }],
    }));
    configure(&rig.world, "recovery-waits = ['10ms']");
    holds(&rig.world.run(&[]).ends("completed")["summary"], &["Done."]);
    holds(last_request(&rig.world), &[FIX]);
}

#[test]
fn a_call_that_breaks_a_deny_rule_unasked_stops_the_run() {
    let rig = codex(json!({ FIX: [step("exec_command", json!({ "cmd": "cat calc.py" }))] }));
    rig.world.write(".claude/settings.json", r#"{"permissions": {"deny": ["Read(*.py)"]}}"#);
    holds(&rig.world.run(&[]).ends("failed")["summary"], &["without asking", "Read(*.py)"]);
}

#[test]
fn opencode_gets_the_granted_mcp_tools_and_the_model() {
    let agent =
        opencode(json!({ FIX: [step("docs_lookup", json!({})), step("docs_wipe", json!({}))] }));
    let world = &agent.world;
    world.add_probe("probe");
    let tools = "['Read', 'mcp__docs__lookup']";
    configure(
        world,
        &format!(
            "model = 'other'\nplugins.probe = {{ tools = {tools}, settings.tools = {tools} }}
         mcp-servers.docs = {{ command = 'python3', args = [{:?}, {:?}] }}",
            rig("mcp_server.py"),
            world.root.join("mcp-calls"),
        ),
    );
    world.run(&["--pattern", "probe"]).ends("completed");
    assert!(world.model_saw("the answer is 42"));
    assert_eq!(world.read("../mcp-calls"), "lookup\n");
    assert_eq!(last_request(world)["body"]["model"], "other");
}
