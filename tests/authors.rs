//! These tests go from nothing to an installed plugin, with each language's real toolchain, outside
//! the checkout.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::{Value, json};

fn tools() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join("../tools")
}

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

    fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_hermes-host"));
        command.args(["--home", "home"]).args(line.split(' ')).current_dir(self.0.path());
        // A broken tool in this `bin` folder, such as `wasm-opt`, must not matter to any build.
        let (own, go) = (self.0.path().join("bin"), tools().join("go/bin"));
        let path = format!("{}:{}:{}", own.display(), go.display(), std::env::var("PATH").unwrap());
        command
            .env("PATH", path)
            .env("FAKE_AGENT", self.0.path().join("fake"))
            .env("CARGO_TARGET_DIR", Path::new(env!("CARGO_TARGET_TMPDIR")).join("authors"));
        command
    }

    /// Runs a command that must exit with `code`, and returns all that it printed.
    #[track_caller]
    fn host(&self, code: i32, line: &str) -> String {
        let output = self.command(line).output().unwrap();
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

    /// Runs a linter or a type checker in a plugin's folder, and returns what it printed.
    #[track_caller]
    fn check_with(&self, tool: &str, line: &str, folder: &str) -> String {
        let mut command = Command::new(tools().join(tool));
        command.args(line.split(' ')).current_dir(self.0.path().join(folder));
        let output = command.env("GOOS", "wasip1").env("GOARCH", "wasm").output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8_lossy(&output.stdout).into()
    }

    /// Turns `my-notes` into the template of another kind, which spares installing its toolchain again.
    fn make_kind(&self, language: &str, kind: &str) {
        let notes = self.0.path().join("my-notes");
        self.host(0, &format!("plugin new {kind}/my-notes --lang {language} --kind {kind}"));
        for entry in fs::read_dir(self.0.path().join(kind).join("my-notes")).unwrap().flatten() {
            if entry.path().is_file() {
                fs::write(notes.join(entry.file_name()), fs::read(entry.path()).unwrap()).unwrap();
            }
        }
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
    let check_types = || {
        desk.check_with("python/bin/mypy", "--strict --follow-imports=silent app.py", "my-notes")
    };
    check_types();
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
    // Each kind takes most of a minute to compile, and this one also uses the HTTP function.
    desk.make_kind("python", "toolbox");
    desk.host(0, "plugin test my-notes");
    check_types();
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

#[test]
fn typescript_with_a_commonjs_package_and_the_other_kinds_in_javascript() {
    let desk = Desk::new();
    desk.walk_through("ts");
    desk.edit(
        "my-notes/package.json",
        r#""private""#,
        r#""dependencies": { "semver": "7.7.2" }, "private""#,
    );
    let import =
        "import semver from 'semver';\nconst NEXT: string = semver.inc('1.2.3', 'minor');\n";
    desk.edit("my-notes/plugin.ts", "const TOOLS", &format!("{import}const TOOLS"));
    desk.edit("my-notes/plugin.ts", r#"version: "0.1.0""#, "version: NEXT");
    desk.host(0, "plugin build my-notes");
    assert!(desk.host(0, "plugin check my-notes/my-notes.wasm").starts_with("my-notes 1.3.0"));

    for kind in ["memory", "channel", "reviewer", "toolbox"] {
        desk.make_kind("js", kind);
        desk.host(0, "plugin test my-notes");
    }
}

#[test]
fn go_with_inputs_that_are_large() {
    let desk = Desk::new();
    desk.walk_through("go");
    desk.check_with(
        "go/bin/go",
        "vet . ./export_hermes_plugin_about ./export_hermes_plugin_pattern",
        "my-notes",
    );
    assert_eq!(
        desk.check_with(
            "go/bin/gofmt",
            "-l main.go .build/go/pkg export_hermes_plugin_about export_hermes_plugin_pattern",
            "my-notes"
        ),
        ""
    );

    let (task, past) = ("changelog ".repeat(99_900), "an earlier task ".repeat(12_000));
    let file = "a line\n".repeat(140_000);
    let case = format!(
        "[[case]]\ntask = '{task}'\nclaimed = true\npast = ['{past}', '{past}']\n\
         files = {{ 'CHANGELOG.md' = {file:?} }}\nprompt-has = ['changelog']"
    );
    desk.write("large.toml", &case);
    assert!(desk.host(0, "plugin test my-notes --cases large.toml").contains("1 passed"));
}

#[test]
fn any_language_builds_with_a_command_and_a_built_file_is_tested() {
    let desk = Desk::new();
    desk.host(0, "plugin new my-notes --lang c");
    desk.host(0, "plugin build my-notes");
    desk.host(0, "plugin test my-notes/my-notes.wasm");
    let build_with = |command: &str| {
        desk.write("my-notes/plugin.toml", &format!("name = 'my-notes'\nbuild = '{command}'"));
    };
    build_with(r#"cp .build/c/core.wasm "$OUT""#);
    assert!(desk.host(0, "plugin test my-notes").contains("4 passed"));
    build_with("true");
    assert!(desk.host(1, "plugin build my-notes").contains("$OUT"));
}

#[test]
fn dev_installs_each_good_save_under_the_grant_that_its_folder_has() {
    let desk = Desk::new();
    let skill = |tools: &str, text: &str| {
        desk.write("notes/.new", &format!("---\nname: notes\nallowed-tools: {tools}\n---\n{text}"));
        fs::rename(desk.0.path().join("notes/.new"), desk.0.path().join("notes/SKILL.md")).unwrap();
    };
    let shown = || desk.host(0, "plugin show notes --json").parse::<Value>().unwrap();
    desk.write("notes/cases.toml", "[[case]]\ntask = '/notes'\nprompt-has = ['Draft']");
    skill("Read", "Draft one.");
    let mut dev = desk
        .command("plugin dev notes")
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(dev.stderr.take().unwrap()).lines().map(Result::unwrap);
    let mut round =
        || lines.by_ref().take_while(|line| !line.starts_with("Waiting")).collect::<String>();
    assert!(round().contains("plugin grant notes"));
    desk.host(0, "plugin grant notes --requested");

    skill("Read", "Draft two.");
    assert!(round().ends_with("Installed notes."));
    let second = shown();
    skill("Read", "This fails its case.");
    assert!(round().contains("stays as it is"));
    assert_eq!(shown()["digest"], second["digest"]);
    skill("Read, Bash", "Draft three.");
    assert!(round().contains("it asks for Bash"));
    assert_eq!(shown()["grant"]["tools"], json!(["Read"]));

    desk.write("other/notes.md", "Somebody else's.");
    desk.host(0, "plugin install other/notes.md");
    skill("Read", "Draft four.");
    assert!(round().contains("a plugin from elsewhere has this name"));
    dev.kill().unwrap();
    dev.wait().unwrap();
}
