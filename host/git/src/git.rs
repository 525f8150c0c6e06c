//! Builds every git command that the host runs, with the same precautions for all.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use tokio::process::Command;

use super::call::Call;
use hermes_util::blocking::blocking;

/// Runs work that calls git, or waits on the disk in other ways.
pub async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    blocking(move || Ok(work())).await?
}

/// A `Git` says where git runs, and with which variables and settings.
#[derive(Clone)]
pub struct Git {
    dir: PathBuf,
    variables: Vec<(&'static str, OsString)>,
    settings: Vec<(String, String)>,
    time_limit: Duration,
    /// If there are any, these words run git in a sandbox. They come before git's own arguments.
    wrapper: Vec<OsString>,
}

impl Git {
    /// Sets git up with no hooks and no file monitor.
    pub fn new(dir: &Path) -> Self {
        let git = Self {
            dir: dir.into(),
            variables: Vec::new(),
            settings: Vec::new(),
            time_limit: TIME_LIMIT,
            wrapper: Vec::new(),
        };
        git.set("core.hooksPath", "/dev/null")
            .set("core.fsmonitor", "false")
            .set("maintenance.auto", "false")
    }

    pub fn with(mut self, variable: &'static str, value: impl AsRef<OsStr>) -> Self {
        self.variables.push((variable, value.as_ref().into()));
        self
    }

    pub fn set(mut self, key: &str, value: &str) -> Self {
        self.settings.push((key.into(), value.into()));
        self
    }

    /// Makes another folder the work tree.
    pub fn in_tree(self, dir: &Path) -> Self {
        Self { dir: dir.into(), ..self.with("GIT_WORK_TREE", dir) }
    }

    /// Keeps git from reaching any remote. A partial clone would fetch a missing object, through a
    /// program that the repository's settings choose.
    pub fn offline(self) -> Self {
        self.with("GIT_NO_LAZY_FETCH", "1").with("GIT_ALLOW_PROTOCOL", "")
    }

    /// Has ssh fail where it would ask a question, which nobody is there to answer.
    pub fn unattended(self) -> Self {
        self.with("SSH_ASKPASS", "false").with("SSH_ASKPASS_REQUIRE", "force")
    }

    /// Gives each call this much time.
    pub fn within(self, time_limit: Duration) -> Self {
        // To the clock, zero would mean no limit.
        Self { time_limit: time_limit.max(Duration::from_millis(1)), ..self }
    }

    /// Runs git through another program, whose last argument is git's path. Neither of them gets
    /// any of the host's variables.
    pub fn through(self, wrapper: Vec<OsString>) -> Self {
        Self { wrapper, ..self }
    }

    /// Returns a bare command, for a caller that keeps the process and ends it itself.
    pub(crate) fn command(&self, arguments: &[impl AsRef<OsStr>]) -> Command {
        let (mut command, inherited_settings) = match self.wrapper.split_first() {
            Some((program, leading)) => {
                let mut command = Command::new(program);
                command.env_clear().args(leading);
                (command, 0)
            }
            None => (Command::new("git"), inherited_setting_count()),
        };
        command.current_dir(&self.dir).args(arguments);
        for variable in LEFT_BY_GIT {
            command.env_remove(variable);
        }
        let always = [
            ("GIT_TERMINAL_PROMPT", "0"),
            ("GIT_OPTIONAL_LOCKS", "0"),
            ("GIT_NO_REPLACE_OBJECTS", "1"),
        ];
        command.envs(always).envs(self.variables.iter().cloned());
        // Unlike `-c`, these variables take any key. The user's own settings come first.
        for (number, (key, value)) in (inherited_settings..).zip(&self.settings) {
            command
                .env(format!("GIT_CONFIG_KEY_{number}"), key)
                .env(format!("GIT_CONFIG_VALUE_{number}"), value);
        }
        command.env("GIT_CONFIG_COUNT", (inherited_settings + self.settings.len()).to_string());
        command
    }

    pub fn call<'a>(&self, arguments: &[impl AsRef<OsStr>]) -> Call<'a> {
        let subcommand = arguments.first().map(|it| it.as_ref().to_string_lossy());
        let name = format!("git {}", subcommand.unwrap_or_default());
        Call::new(name, self.command(arguments), self.time_limit)
    }

    /// Runs git, and returns what it printed.
    pub fn run(&self, arguments: &[impl AsRef<OsStr>]) -> Result<Vec<u8>> {
        Ok(self.call(arguments).wait()?)
    }

    pub fn feed(&self, arguments: &[impl AsRef<OsStr>], input: &[u8]) -> Result<Vec<u8>> {
        Ok(self.call(arguments).feeding(input).wait()?)
    }

    /// Runs git, and returns what it printed as text without its last newline.
    pub fn text(&self, arguments: &[impl AsRef<OsStr>]) -> Result<String> {
        Ok(line(&self.run(arguments)?))
    }
}

fn inherited_setting_count() -> usize {
    std::env::var("GIT_CONFIG_COUNT").ok().and_then(|count| count.parse().ok()).unwrap_or(0)
}

pub fn line(printed: &[u8]) -> String {
    String::from_utf8_lossy(printed).trim_end_matches('\n').into()
}

/// Returns the fields of output that was asked for with `-z`.
pub fn fields(printed: &[u8]) -> impl Iterator<Item = &[u8]> {
    printed.split(|byte| *byte == 0).filter(|field| !field.is_empty())
}

pub fn path(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes).into()
}

/// Writes paths as input for `-z --stdin`.
pub fn path_list(paths: impl IntoIterator<Item: AsRef<Path>>) -> Vec<u8> {
    let mut list = Vec::new();
    for path in paths {
        list.extend(path.as_ref().as_os_str().as_bytes());
        list.push(0);
    }
    list
}

/// Writes one setting as it stands in a config file.
pub fn config_entry(key: &str, value: &str) -> String {
    let quoted = |text: &str| {
        format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"))
    };
    let (section, rest) = key.split_once('.').unwrap_or_default();
    let (subsection, name) = match rest.rsplit_once('.') {
        Some((subsection, name)) => (format!(" {}", quoted(subsection)), name),
        None => (String::new(), rest),
    };
    format!("[{section}{subsection}]\n\t{name} = {}\n", quoted(value))
}

/// Names the first few paths for a message.
pub fn named(paths: &[PathBuf]) -> String {
    hermes_util::text::first_few(paths.iter().map(|path| path.to_string_lossy()), 20)
}

pub const TIME_LIMIT: Duration = Duration::from_mins(5);
/// The host itself may have been started by git, as in a hook. These variables would then point to
/// another repository, or override the host's settings.
pub const LEFT_BY_GIT: [&str; 7] = [
    "GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY",
    "GIT_DIFF_OPTS", "GIT_CONFIG_PARAMETERS",
];
