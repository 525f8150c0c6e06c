//! This module gives each test a folder of its own, in which git knows nothing of this machine.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Once;

/// This script gives a repository ignored files that are the only copy, and some that are not.
pub const PRIVATE: &str = "printf '.env\\n*.db\\ndata/\\nout/\\nnode_modules/\\n*.log\\n' > .gitignore
    git add -A; git commit -qm ignore
    printf 'API_KEY=canary-0123456789\\nPORT=3000\\n' > .env; chmod 600 .env; printf '\\0many rows' > dev.db
    mkdir -p data/raw node_modules/left-pad; chmod 700 data; echo 1,2 > data/raw/a.csv; ln -s raw data/latest
    echo module-code > node_modules/left-pad/index.js";

pub struct Project {
    pub dir: PathBuf,
    _scratch: tempfile::TempDir,
}

impl Project {
    /// Makes a repository that has `calc.py` in a first commit on `main`. The folder above it is
    /// the test's too.
    pub fn new() -> Self {
        isolate_from_this_machine();
        let scratch = tempfile::tempdir().unwrap();
        let dir = scratch.path().canonicalize().unwrap().join("prøject");
        let project = Self { dir, _scratch: scratch };
        project.write("calc.py", "def add(a, b):\n    return a - b\n");
        project.shell("git init -qb main; git add -A; git commit -qm first");
        project
    }

    pub fn add_remote(&self) {
        self.shell(
            "git init -q --bare ../remote; git remote add origin ../remote; git push -qu origin main",
        );
    }

    #[track_caller]
    pub fn shell(&self, script: &str) -> String {
        shell(&self.dir, script)
    }

    pub fn write(&self, path: &str, text: &str) {
        fs::create_dir_all(self.dir.join(path).parent().unwrap()).unwrap();
        fs::write(self.dir.join(path), text).unwrap();
    }

    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.dir.join(path)).unwrap_or_default()
    }

    pub fn has(&self, path: &str) -> bool {
        self.dir.join(path).exists()
    }

    /// Lists the type, mode, target and content of every file.
    pub fn files(&self) -> String {
        self.shell(
            "find . -name .git -prune -o ! -type d -printf '%y %m %p %l\\n' | sort | cat -v
             find . -name .git -prune -o -type f -print0 | sort -z | xargs -0r sha1sum | cat -v",
        )
    }

    /// Lists the files, and all that git shows of the repository but for the branch `agents-own`,
    /// which stays.
    pub fn everything(&self) -> String {
        self.files()
            + &self.shell(
                "git for-each-ref | grep -v agents-own; git symbolic-ref HEAD; git stash list; git worktree list
                 git ls-files --stage; git status --porcelain; cat .git/config",
            )
    }

    /// Returns the names of the files that a commit changes.
    pub fn files_of(&self, commit: &str) -> String {
        self.shell(&format!("git diff --name-only {commit}~ {commit}"))
    }
}

/// Runs a script that must succeed, and returns what it printed.
#[track_caller]
pub fn shell(dir: &Path, script: &str) -> String {
    let mut bash = Command::new("bash");
    let done = bash.args(["-ec", script]).current_dir(dir).stdin(Stdio::null()).output().unwrap();
    assert!(done.status.success(), "{script}\n{}", String::from_utf8_lossy(&done.stderr));
    String::from_utf8_lossy(&done.stdout).into()
}

#[track_caller]
pub fn holds(text: impl ToString, parts: &[&str]) {
    let text = text.to_string();
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in: {text}");
    }
}

/// Asserts an error whose message, with its causes, holds these parts.
#[track_caller]
pub fn refuses<T>(result: Result<T, impl std::fmt::Display>, parts: &[&str]) {
    let Err(error) = result else { panic!("it was not refused with {parts:?}") };
    holds(format!("{error:#}"), parts);
}

/// The code under test passes this process's environment on to git, so all but `PATH` and `TMPDIR`
/// is replaced.
fn isolate_from_this_machine() {
    static ISOLATED: Once = Once::new();
    ISOLATED.call_once(|| {
        let home = Path::new(env!("CARGO_TARGET_TMPDIR")).join("empty-home");
        fs::create_dir_all(&home).unwrap();
        let inherited = std::env::vars_os().map(|(name, _)| name);
        let unwanted: Vec<_> =
            inherited.filter(|name| name != "PATH" && name != "TMPDIR").collect();
        let own = [
            ("HOME", home.to_str().unwrap()),
            ("GIT_CONFIG_NOSYSTEM", "1"),
            ("GIT_CONFIG_GLOBAL", "/dev/null"),
            ("GIT_AUTHOR_NAME", "Test"),
            ("GIT_AUTHOR_EMAIL", "test@example.com"),
            ("GIT_COMMITTER_NAME", "Test"),
            ("GIT_COMMITTER_EMAIL", "test@example.com"),
        ];
        // SAFETY: Every test begins by making a project, so the others wait at `call_once`. Until
        // then they read variables only through `std::env`, which takes a lock.
        unsafe {
            unwanted.iter().for_each(|name| std::env::remove_var(name));
            own.iter().for_each(|(name, value)| std::env::set_var(name, value));
        }
    });
}
