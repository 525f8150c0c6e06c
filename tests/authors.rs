//! From nothing to an installed plugin, with each language's real toolchain, outside the checkout.

use std::fs;
use std::path::Path;
use std::process::Command;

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
        // A broken one must not matter to any build.
        let path =
            format!("{}:{}", self.0.path().join("bin").display(), std::env::var("PATH").unwrap());
        command
            .env("PATH", path)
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

    fn walk_through(&self, language: &str) {
        self.host(0, &format!("plugin new my-notes --lang {language}"));
        assert!(self.host(0, "plugin build my-notes --json").starts_with(r#"{"path":"#));
        assert!(self.host(0, "plugin test my-notes").contains("3 passed, 0 failed"));
        assert!(
            self.host(0, "plugin check my-notes/my-notes.wasm --json").contains(r#""warnings":[]"#)
        );
        self.host(0, "plugin install my-notes/my-notes.wasm");
        assert!(self.host(0, "route changelog").starts_with("my-notes (0.80)"));
    }
}

#[test]
fn rust_in_all_three_kinds_with_failures_that_explain_themselves() {
    let desk = Desk::new();
    desk.walk_through("rust");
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

    for kind in ["memory", "channel"] {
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
fn python_with_hints_that_check() {
    let desk = Desk::new();
    desk.walk_through("python");
    let mypy = Path::new(env!("CARGO_TARGET_TMPDIR")).join("../tools/python/bin/mypy");
    let checked = Command::new(mypy)
        .args(["--strict", "--follow-imports=silent", "app.py"])
        .current_dir(desk.0.path().join("my-notes"))
        .status();
    assert!(checked.unwrap().success());
}

#[test]
fn c_even_with_a_wasm_opt_on_the_path() {
    let desk = Desk::new();
    fs::create_dir(desk.0.path().join("bin")).unwrap();
    std::os::unix::fs::symlink("/bin/false", desk.0.path().join("bin/wasm-opt")).unwrap();
    desk.walk_through("c");
}
