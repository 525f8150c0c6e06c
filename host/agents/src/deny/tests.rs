use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::{DenyRules, sources};
use hermes_core::agent::ToolCall;

struct Folders {
    root: PathBuf,
    _scratch: tempfile::TempDir,
}

impl Folders {
    fn new() -> Self {
        let scratch = tempfile::Builder::new().prefix("a [b]*{c}").tempdir().unwrap();
        Self { root: scratch.path().canonicalize().unwrap(), _scratch: scratch }
    }

    fn write(&self, path: &str, text: &str) {
        fs::create_dir_all(self.root.join(path).parent().unwrap()).unwrap();
        fs::write(self.root.join(path), text).unwrap();
    }

    fn deny(&self, file: &str, rules: &[&str]) {
        self.write(file, &json!({ "permissions": { "deny": rules } }).to_string());
    }

    fn rules(&self, dir: &str) -> DenyRules {
        let dir = self.root.join(dir);
        DenyRules::from_sources(&dir, sources::find(&dir, Some(self.root.join("user")))).unwrap()
    }
}

#[track_caller]
fn check_reading(rules: &DenyRules, denied: &str, allowed: &str) {
    for (paths, is_denied) in [(denied, true), (allowed, false)] {
        for path in paths.split(' ') {
            assert_eq!(rules.against_reading(Path::new(path)).is_some(), is_denied, "{path}");
        }
    }
}

#[test]
fn paths_mean_what_they_mean_to_the_claude_cli() {
    let folders = Folders::new();
    folders.deny("user/settings.json", &["Read(/own/**)", "Read(user.pem)"]);
    let rules = [
        "Read(./.env)", "Read(/a/**)", "Read(b/**)", "Read(c/x)", "Read(*.pem)", "Read(!ok.pem)",
        "Read(!user.pem)",
    ];
    folders.deny("p/.claude/settings.json", &rules);
    folders.write("p/.env", "");
    std::os::unix::fs::symlink(".env", folders.root.join("p/link")).unwrap();
    check_reading(
        &folders.rules("p"),
        ".env sub/.env sub/../.ENV link a/x b/x sub/b/y/z c/x sub/k.pem user.pem ../user/own/x",
        ".envrc sub/a/x sub/c/x ok.pem own/x ../.env",
    );
}

#[test]
fn a_folder_in_a_worktree_has_the_rules_of_the_main_checkout() {
    let folders = Folders::new();
    folders.deny("main/.claude/settings.local.json", &["Read(/sub/key)", "Read(./sub/deep/x)"]);
    folders.write("main/.git/worktrees/w/commondir", "../..\n");
    folders.write("w/.git", "gitdir: ../main/.git/worktrees/w\n");
    folders.write("w/sub/.claude/settings.json", "{}");
    let rules = folders.rules("w/sub");
    check_reading(&rules, "key deep/x ../../main/sub/key", "../key x");
}

#[test]
fn calls_are_matched_by_tool_command_file_and_domain() {
    let folders = Folders::new();
    let rules = "Bash(curl:*),Bash(git push *),Bash(make clean),Read(.env),Edit(*.lock),mcp__docs,WebSearch,WebFetch(domain:*.example.com)";
    folders.deny("user/settings.json", &rules.split(',').collect::<Vec<_>>());
    folders.write("p/sub/.env", "TOKEN=1");
    let rules = folders.rules("p");
    let denies =
        |tool: &str, input: Value| rules.against_call(&ToolCall::new("", tool, input)).is_some();
    for command in [
        "curl",
        "ls && A=1 timeout 5 /usr/bin/curl x",
        "echo $(curl x)",
        "sh -c 'git  push'",
        "make clean",
        "cat '.env'",
        "cd sub; head <.env",
        "echo x >>a.lock",
        "sed -i s/a/b/ a.lock",
        "cp x a.lock",
    ] {
        assert!(denies("Bash", json!({ "command": command })), "{command}");
    }
    for command in [
        "curly",
        "man curl",
        "git pushy",
        "make clean all",
        "echo .env >> .gitignore",
        "cp a.lock x",
    ] {
        assert!(!denies("Bash", json!({ "command": command })), "{command}");
    }
    for (tool, key, denied, allowed) in [
        ("Read", "file_path", ".env", "a.lock"),
        ("Write", "file_path", "a.lock", "a.py"),
        ("Edit", "file_path", ".env", "a.py"),
        ("Grep", "pattern", "TOK.N", "other"),
        ("WebFetch", "url", "https://A.example.com./x", "https://example.org/a.example.com"),
    ] {
        assert!(
            denies(tool, json!({ key: denied })) && !denies(tool, json!({ key: allowed })),
            "{tool}"
        );
    }
    assert!(denies("WebSearch", json!({})) && denies("mcp__docs__wipe", json!({})));
    assert!(!denies("mcp__docs2__wipe", json!({})));
}
