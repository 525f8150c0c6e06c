//! This module gives each test a private world: a home, a project, and a model or a fake agent.

mod fleet;
pub mod guest;
pub mod postgres;
mod process;
mod registry;
mod relaxed;
pub mod script;
mod served;
mod stand_in;
mod terminal;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::OnceLock;
use std::time::Duration;

pub use fleet::Fleet;
pub use process::{Done, Running, is_alive, wait_until};
pub use registry::{Registry, digest, free_address};
use serde::Deserialize;
use serde_json::{Value, json};
pub use served::{Served, client};
pub use stand_in::{Heard, StandIn};
pub use terminal::Terminal;

pub const BINARY: &str = env!("CARGO_BIN_EXE_hermes-host");
pub const FIX: &str = "fix the bug in calc.py";
/// With these options a stall is soon nudged, and the stalls of a busy machine end no run.
pub const IMPATIENT: [&str; 6] =
    ["--stuck-timeout", "2s", "--request-timeout", "2s", "--max-interventions", "50"];

pub struct World {
    model: Option<Running>,
    pub root: PathBuf,
    pub home: PathBuf,
    pub dir: PathBuf,
    pub variables: Vec<(String, String)>,
    /// These words start the command that runs the host, if the host is not run directly.
    pub wrapper: Vec<String>,
    /// Every [`run`](Self::run) gets these options.
    pub run_options: Vec<&'static str>,
    /// In a bare world, `config.toml` holds only what the test writes.
    is_bare: bool,
    _scratch: tempfile::TempDir,
}

impl World {
    /// Makes a world whose config turns the safe defaults off. [`bare`](Self::bare) leaves them on.
    pub fn new() -> Self {
        let scratch = tempfile::tempdir().unwrap();
        let root = scratch.path().canonicalize().unwrap();
        let (home, dir) = (root.join("host home"), root.join("prøject"));
        let (variables, wrapper, run_options) = Default::default();
        let mut world = Self {
            model: None,
            root,
            home,
            dir,
            variables,
            wrapper,
            run_options,
            is_bare: false,
            _scratch: scratch,
        };
        for folder in ["user", "tmp", "host home/plugins"] {
            fs::create_dir_all(world.root.join(folder)).unwrap();
        }
        world.write("calc.py", "def add(a, b):\n    return a - b\n");
        world.set("PATH", &std::env::var("PATH").unwrap());
        // The last variable also keeps the CLI's messaging socket out of the machine's shared
        // folder.
        for (name, folder) in [
            ("HOME", "user"),
            ("TMPDIR", "tmp"),
            ("HERMES_HOST_HOME", "host home"),
            ("XDG_RUNTIME_DIR", "tmp"),
        ] {
            world.set(name, world.root.join(folder).to_str().unwrap());
        }
        world.set("HERMES_HOST_CLAUDE_BIN", "no-agent-in-this-test");
        world.share_compiled_code();
        world.config("");
        world
    }

    /// Removes `config.toml`, so that the world has the defaults that a new user has.
    pub fn bare(mut self) -> Self {
        fs::remove_file(self.home.join("config.toml")).unwrap();
        self.is_bare = true;
        self
    }

    /// Makes a world with the real CLI, on one of the scripts in `tests/rig/scripts`.
    pub fn scenario(name: &str) -> Self {
        let mut world = Self::new();
        world.play(name);
        world
    }

    pub fn play(&mut self, scenario: &str) {
        let script = fs::read(rig(&format!("scripts/{scenario}.json"))).unwrap();
        self.script(serde_json::from_slice(&script).unwrap());
    }

    /// Makes a world with the real CLI, on a script or a bare list of turns.
    pub fn scripted(script: Value) -> Self {
        let mut world = Self::new();
        world.script(script);
        world
    }

    pub fn script(&mut self, script: Value) {
        let script = if script.is_array() { json!({ "turns": script }) } else { script };
        let (file, log) = (self.root.join("script.json"), self.root.join("requests.jsonl"));
        fs::write(&file, script.to_string()).unwrap();
        fs::write(&log, "").unwrap();
        let mut model =
            Running::start(Command::new(rig("mock_model.py")).arg(file).arg("--log").arg(log));
        self.set("ANTHROPIC_BASE_URL", &format!("http://127.0.0.1:{}", model.first_line()));
        self.model = Some(model);
        self.set("ANTHROPIC_API_KEY", "dummy-key");
        self.set("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1");
        self.set("HERMES_HOST_CLAUDE_BIN", built("tools/claude/claude").to_str().unwrap());
    }

    /// Makes a world with `tests/rig/fake_agent.py`, which takes a list of steps for each launch.
    pub fn faked(launches: Value) -> Self {
        let mut world = Self::new();
        world.write(
            "../fake/script.json",
            &json!({ "version": "2.1.358", "launches": launches }).to_string(),
        );
        world.set("FAKE_AGENT", world.root.join("fake").to_str().unwrap());
        world.set("HERMES_HOST_CLAUDE_BIN", rig("fake_agent.py").to_str().unwrap());
        world
    }

    pub fn set(&mut self, name: &str, value: &str) {
        self.unset(name);
        self.variables.push((name.into(), value.into()));
    }

    pub fn unset(&mut self, name: &str) {
        self.variables.retain(|(known, _)| known != name);
    }

    /// Prepares a program to run in the project's folder, with nothing of this machine's
    /// environment.
    pub fn program(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .env_clear()
            .envs(self.variables.clone())
            .current_dir(&self.dir)
            .stdin(Stdio::null());
        command
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let words: Vec<&str> = self.wrapper.iter().map(String::as_str).chain([BINARY]).collect();
        let mut command = self.program(words[0]);
        command.args(&words[1..]).args(arguments);
        command
    }

    pub fn start(&self, arguments: &[&str]) -> Running {
        Running::start(self.command(&["--json"]).args(arguments))
    }

    /// Runs a command with `--json`.
    pub fn host(&self, arguments: &[&str]) -> Done {
        self.start(arguments).finish()
    }

    /// Runs a command as a person would.
    pub fn plain(&self, arguments: &[&str]) -> Done {
        Running::start(&mut self.command(arguments)).finish()
    }

    pub fn run(&self, options: &[&str]) -> Done {
        self.host(&[&["run", FIX], options, &self.run_options].concat())
    }

    /// Runs a script that must succeed, with `hermes-host` on its PATH.
    pub fn shell(&self, script: &str) -> String {
        let script =
            format!("PATH={}:$PATH\n{script}", Path::new(BINARY).parent().unwrap().display());
        Running::start(self.program("bash").args(["-ec", &script])).finish().exits(0).stdout
    }

    /// Makes the project a repository, with all its files in a first commit on `main`.
    pub fn commit_all(&self) {
        self.shell(
            "git config --global user.name Test; git config --global user.email test@example.com
             git init -qb main; git add -A; git commit -qm first",
        );
    }

    /// Has the user's git sign its commits with a new SSH key, and trust that key.
    pub fn sign_commits(&self) {
        self.shell(
            r#"ssh-keygen -qt ed25519 -N '' -f ~/signing-key; echo "* $(cat ~/signing-key.pub)" > ~/signers
               git config --global gpg.format ssh; git config --global gpg.ssh.allowedSignersFile ~/signers
               git config --global user.signingKey ~/signing-key; git config --global commit.gpgSign true"#,
        );
    }

    /// Unless the world is bare, each safe default that the text does not mention is turned off.
    pub fn config(&self, text: &str) {
        fs::write(self.home.join("config.toml"), self.config_text(text)).unwrap();
    }

    /// Returns `config.toml` as the test and the host have written it.
    pub fn own_config(&self) -> String {
        relaxed::without_relaxing(&self.read("../host home/config.toml"))
    }

    fn config_text(&self, text: &str) -> String {
        if self.is_bare { text.into() } else { relaxed::relaxed(text) }
    }

    /// Adds the pattern of `tests/probe` under this name.
    pub fn add_probe(&self, name: &str) {
        fs::copy(probe(), self.home.join(format!("plugins/{name}.wasm"))).unwrap();
    }

    /// Puts one of the tests' own plugins in the home, under its own name.
    pub fn add_plugin(&self, name: &str) {
        fs::copy(test_plugin(name), self.home.join(format!("plugins/{name}.wasm"))).unwrap();
    }

    /// Writes a file, relative to the project.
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

    pub fn lines(&self, path: &str) -> Vec<Value> {
        self.read(path).lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
    }

    /// Returns the payloads of one kind of event in memory.
    pub fn events(&self, kind: &str) -> Vec<Value> {
        let events = self.lines("../host home/memory.jsonl").into_iter();
        events.filter(|event| event["kind"] == kind).map(|event| event["payload"].clone()).collect()
    }

    /// Returns the waits that the supervisor was told of in a run, in seconds. Its own tests show
    /// that such a wait is no stall.
    pub fn announced_waits(&self, outcome: &Value) -> Vec<f64> {
        let log = self.lines(&format!("../host home/runs/{}.jsonl", id(outcome)));
        let delays = log.iter().filter_map(|line| line.pointer("/input/agent/retrying/delay"));
        delays.map(|it| Duration::deserialize(it).unwrap().as_secs_f64()).collect()
    }

    /// Returns the bodies of the agent's requests to the model.
    pub fn requests(&self) -> Vec<Value> {
        let requests = self.lines("../requests.jsonl").into_iter();
        requests
            .filter(|request| request["kind"] == "turn")
            .map(|request| request["body"].clone())
            .collect()
    }

    /// Commits all of the project, and pushes it to `../remote.git`.
    pub fn add_bare_remote(&self) {
        self.commit_all();
        self.shell("git init -q --bare ../remote.git; git remote add origin \"$PWD/../remote.git\"; git push -q origin main");
    }

    pub fn model_saw(&self, text: &str) -> bool {
        let quoted = json!(text).to_string();
        self.lines("../requests.jsonl")
            .iter()
            .any(|request| request.to_string().contains(&quoted[1..quoted.len() - 1]))
    }

    pub fn plugin(&self, name: &str) -> Value {
        let list = self.host(&["plugin", "list"]).exits(0).json();
        list.as_array().unwrap().iter().find(|plugin| plugin["name"] == name).unwrap().clone()
    }

    /// Saves each test the compiling of the same components.
    fn share_compiled_code(&self) {
        static CACHE: OnceLock<PathBuf> = OnceLock::new();
        let cache = CACHE.get_or_init(|| {
            let home = Path::new(env!("CARGO_TARGET_TMPDIR")).join("warm-home");
            _ = fs::remove_dir_all(&home);
            fs::create_dir_all(home.join("plugins")).unwrap();
            fs::copy(probe(), home.join("plugins/probe.wasm")).unwrap();
            fs::copy(stager(), home.join("plugins/stager.wasm")).unwrap();
            self.host(&["plugin", "list", "--home", home.to_str().unwrap()]).exits(0);
            home.join("cache")
        });
        assert!(
            Command::new("cp").arg("-Rp").arg(cache).arg(&self.home).status().unwrap().success()
        );
    }
}

pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

pub fn rig(path: &str) -> PathBuf {
    repository("tests/rig").join(path)
}

/// Returns the task's id in an outcome, or in a reply of the API.
pub fn id(task: &Value) -> &str {
    task["taskId"].as_str().unwrap()
}

pub fn probe() -> PathBuf {
    test_plugin("probe")
}

pub fn stager() -> PathBuf {
    test_plugin("stager")
}

pub fn test_plugin(name: &str) -> PathBuf {
    built(&format!("wasm32-wasip2/plugin/{name}.wasm"))
}

/// Returns the path of something that `scripts/test` puts in the target folder.
pub fn built(path: &str) -> PathBuf {
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap().join(path);
    assert!(path.exists(), "{} is missing. Run scripts/test, which makes it", path.display());
    path
}

/// Asserts that a string, or a JSON string, holds each of the parts.
#[track_caller]
pub fn holds(text: impl serde::Serialize, parts: &[&str]) {
    let text = json!(text);
    let text = text.as_str().map_or_else(|| text.to_string(), String::from);
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in: {text}");
    }
}
