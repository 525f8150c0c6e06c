//! These tests go from nothing to an installed plugin, with each language's real toolchain, outside
//! the checkout.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

struct Desk(tempfile::TempDir);

impl Desk {
    fn new() -> Self {
        let desk = tempfile::tempdir().unwrap();
        // A debug build compiles the large guests many times more slowly.
        fs::create_dir(desk.path().join("home")).unwrap();
        fs::write(
            desk.path().join("home/config.toml"),
            "plugins.my-notes.limits.compile-timeout = '20m'",
        )
        .unwrap();
        Self(desk)
    }

    /// Runs a command that must exit with `code`, and returns all that it printed.
    #[track_caller]
    fn host(&self, code: i32, line: &str) -> String {
        let mut command = Command::new(env!("CARGO_BIN_EXE_hermes-host"));
        command.args(["--home", "home"]).args(line.split(' ')).current_dir(self.0.path());
        // A broken tool in this `bin` folder, such as `wasm-opt`, must not matter to any build.
        let path =
            format!("{}:{}", self.0.path().join("bin").display(), std::env::var("PATH").unwrap());
        command
            .env("PATH", path)
            .env("FAKE_AGENT", self.0.path().join("fake"))
            .env("CARGO_TARGET_DIR", Path::new(env!("CARGO_TARGET_TMPDIR")).join("authors"));
        let output = command.output().unwrap();
        let printed =
            String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        assert_eq!(output.status.code(), Some(code), "{line}: {printed}");
        printed
    }

    fn edit(&self, file: &str, from: &str, to: &str) {
        let (path, text) =
            (self.0.path().join(file), fs::read_to_string(self.0.path().join(file)).unwrap());
        assert!(text.contains(from), "{from}");
        fs::write(path, text.replacen(from, to, 1)).unwrap();
    }

    fn write(&self, file: &str, text: &str) {
        fs::create_dir_all(self.0.path().join(file).parent().unwrap()).unwrap();
        fs::write(self.0.path().join(file), text).unwrap();
    }

    fn append(&self, file: &str, text: &str) {
        self.write(file, &(fs::read_to_string(self.0.path().join(file)).unwrap() + text));
    }

    /// `code` is a workflow that finishes with the first stage's summary.
    fn add_workflow(&self, source: &str, code: &str) {
        self.edit("my-notes/plugin.toml", "\"pattern-plugin\"", "\"staged-pattern-plugin\"");
        self.append(&format!("my-notes/{source}"), code);
        self.append(
            "my-notes/cases.toml",
            "stage = [{ summary = 'Drafted.', then = 'finish', summary-has = ['Drafted.'] }]\n",
        );
        self.host(0, "plugin test my-notes");
    }

    fn walk_through(&self, language: &str) {
        self.host(0, &format!("plugin new my-notes --lang {language}"));
        assert!(self.host(0, "plugin build my-notes --json").starts_with(r#"{"path":"#));
        assert!(self.host(0, "plugin test my-notes").contains("4 passed, 0 failed"));
        assert!(
            self.host(0, "plugin check my-notes/my-notes.wasm --json").contains(r#""warnings":[]"#)
        );
        self.host(0, "plugin install my-notes/my-notes.wasm");
        let passed_over = self.host(0, "route changelog");
        assert!(passed_over.contains("plugin grant my-notes"), "{passed_over}");
        self.host(0, "plugin grant my-notes --requested");
        assert!(self.host(0, "route changelog").starts_with("my-notes (0.80)"));
    }
}

#[test]
fn rust_in_all_kinds_with_failures_that_explain_themselves() {
    let desk = Desk::new();
    desk.walk_through("rust");
    desk.add_workflow(
        "src/lib.rs",
        "use hermes_plugin_sdk::{Conclusion, Decision, Report, Workflow};
         hermes_plugin_sdk::export_workflow!(Plugin);
         impl Workflow for Plugin {
             fn after_stage(_: Task, report: Report, notes: String) -> (Decision, String) {
                 (Decision::Finish(Conclusion { summary: report.summary, answer: None }), notes)
             }
         }",
    );
    assert!(desk.host(2, "plugin new my-notes").contains("not an empty folder"));
    desk.edit("my-notes/cases.toml", "claimed = false", "claimed = true");
    assert!(desk.host(1, "plugin test my-notes").contains("expected: true\n    actual:   false"));
    desk.edit(
        "my-notes/src/lib.rs",
        "Words::new(",
        "assert!(task.text.is_empty(), \"my own words\"); Words::new(",
    );
    let report = desk.host(1, "plugin test my-notes");
    assert!(
        report.contains("my own words")
            && report.contains("backtrace")
            && report.contains("classify"),
        "{report}"
    );

    for kind in ["memory", "channel", "toolbox", "reviewer", "forge"] {
        desk.host(0, &format!("plugin new {kind} --kind {kind}"));
        desk.host(0, &format!("plugin test {kind}"));
        assert!(
            desk.host(0, &format!("plugin install {kind}/{kind}.wasm --json"))
                .contains(&format!(r#""kind":"{kind}""#))
        );
    }
}

#[test]
fn javascript_on_both_engines_and_with_a_watcher() {
    let desk = Desk::new();
    desk.walk_through("js");
    desk.edit("my-notes/plugin.toml", "\"pattern-plugin\"", "\"watching-pattern-plugin\"");
    let watcher = "export const watcher = {
        beforeCall(task, call, steps, notes) { return [steps.length ? { tag: 'nudge', val: steps[0].output } : { tag: 'proceed' }, notes]; },
        beforeFinish(task, summary, steps, notes) { return [{ tag: 'stop', val: summary }, notes]; },
    };\nconst TOOLS";
    desk.edit("my-notes/plugin.js", "const TOOLS", watcher);
    let steps = "claimed = false\nstep = [{ tool = 'Read', output = 'seen' }, { tool = 'Read', advice = 'nudge', message-has = ['seen'] }, { finish = 'bye', advice = 'stop' }]";
    desk.edit("my-notes/cases.toml", "claimed = false", steps);
    desk.host(0, "plugin test my-notes");
    desk.host(0, "plugin build my-notes --backend starlingmonkey");
    assert!(desk.0.path().join("my-notes/my-notes.wasm").metadata().unwrap().len() > 5_000_000);
    desk.host(0, "plugin test my-notes");
}

#[test]
fn a_javascript_pattern_reads_the_workspace_and_runs_two_stages() {
    let desk = Desk::new();
    desk.host(0, "plugin new my-notes --lang js");
    desk.edit("my-notes/plugin.toml", "\"pattern-plugin\"", "\"staged-pattern-plugin\"");
    desk.write("my-notes/plugin.js", include_str!("rig/staged_plugin.js"));
    desk.write(
        "my-notes/cases.toml",
        "[[case]]\ntask = 'work'\ndeclines-with = 'package.json'
         [[case]]\ntask = 'work'\nfiles = { 'package.json' = '{\"name\": \"cased\"}' }\nhints.stage = 'work'
         [[case.stage]]\nchanges = ['a.js']\nthen = 'report'\nprompt-has = ['a.js']\ntools = ['Read']
         [[case.stage]]\nthen = 'finish'\nresult = { project = 'cased', changed = ['a.js'] }",
    );
    desk.host(0, "plugin test my-notes");
    desk.edit("my-notes/cases.toml", "then = 'report'", "then = 'fail'");
    assert!(desk.host(1, "plugin test my-notes").contains("what follows after stage 1"));
    desk.host(0, "plugin install my-notes/my-notes.wasm");
    desk.host(0, "plugin grant my-notes --requested");

    let launch = |command| {
        let done = json!({ "type": "result", "subtype": "success", "result": "Done.", "total_cost_usd": 0.1 });
        json!([{ "hear": "user" }, { "type": "system", "subtype": "init" }, { "shell": command }, done])
    };
    let script =
        json!({ "version": "2.1.358", "launches": [launch("touch cart.js"), launch("true")] });
    desk.write("fake/script.json", &script.to_string());
    desk.write("shop/package.json", r#"{"name": "the-shop"}"#);
    let agent = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/rig/fake_agent.py");
    std::os::unix::fs::symlink(agent, desk.0.path().join("agent")).unwrap();
    let printed = desk
        .host(0, "run work --pattern my-notes --dir shop --claude-bin ./agent --no-sandbox --json");
    let outcome: Value = printed.lines().next().unwrap().parse().unwrap();
    assert_eq!(outcome["result"], json!({ "project": "the-shop", "changed": ["cart.js"] }));
    let heard = fs::read_to_string(desk.0.path().join("fake/log.jsonl")).unwrap();
    assert!(heard.contains("The project is the-shop.") && heard.contains("changed files: cart.js"));
}

#[test]
fn python_with_hints_that_check() {
    let desk = Desk::new();
    desk.walk_through("python");
    let mypy = Path::new(env!("CARGO_TARGET_TMPDIR")).join("../tools/python/bin/mypy");
    let checked = Command::new(mypy)
        .args(["--strict", "--follow-imports=silent", "app.py"])
        .current_dir(desk.0.path().join("my-notes"))
        .status();
    assert!(checked.unwrap().success());
    desk.edit(
        "my-notes/app.py",
        "from wit_world import exports",
        "from wit_world import exports\nfrom wit_world.exports import workflow",
    );
    desk.add_workflow(
        "app.py",
        "\nclass Workflow(exports.Workflow):\n    def after_stage(self, task, report, notes):\n        \
         return workflow.Decision_Finish(workflow.Conclusion(report.summary, None)), notes\n",
    );
}

#[test]
fn c_even_with_a_wasm_opt_on_the_path() {
    let desk = Desk::new();
    fs::create_dir(desk.0.path().join("bin")).unwrap();
    std::os::unix::fs::symlink("/bin/false", desk.0.path().join("bin/wasm-opt")).unwrap();
    desk.walk_through("c");
    desk.add_workflow(
        "plugin.c",
        "void exports_hermes_plugin_workflow_after_stage(
             exports_hermes_plugin_workflow_task_t *task, exports_hermes_plugin_workflow_report_t *report,
             plugin_string_t *notes, exports_hermes_plugin_workflow_tuple2_decision_string_t *reply) {
             memset(reply, 0, sizeof *reply);
             reply->f0.tag = EXPORTS_HERMES_PLUGIN_WORKFLOW_DECISION_FINISH;
             reply->f0.val.finish.summary = report->summary;
         }",
    );
}
