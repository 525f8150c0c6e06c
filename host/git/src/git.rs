//! Runs git from a blocking thread, within a time limit.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Output, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use futures_util::future::try_join_all;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;
use tokio::runtime::Handle;
use tokio::sync::OnceCell;

use hermes_util::blocking::blocking;
use hermes_util::clock::{spoken, within};
use hermes_util::text::one_line;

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
}

impl Git {
    /// Sets git up with no hooks and no file monitor.
    pub fn new(dir: &Path) -> Self {
        let git = Self { dir: dir.into(), variables: Vec::new(), settings: Vec::new() };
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

    pub fn command(&self, arguments: &[impl AsRef<OsStr>]) -> Command {
        let mut command = Command::new("git");
        command.current_dir(&self.dir).args(arguments);
        // The host itself may have been started by git, as in a hook.
        for inherited in
            ["DIR", "WORK_TREE", "INDEX_FILE", "COMMON_DIR", "OBJECT_DIRECTORY", "DIFF_OPTS"]
        {
            command.env_remove(format!("GIT_{inherited}"));
        }
        let always = [
            ("GIT_TERMINAL_PROMPT", "0"),
            ("GIT_OPTIONAL_LOCKS", "0"),
            ("GIT_NO_REPLACE_OBJECTS", "1"),
        ];
        command.envs(always).envs(self.variables.iter().cloned());
        // Unlike `-c`, these variables take any key. The user's own settings come first.
        let own: usize =
            std::env::var("GIT_CONFIG_COUNT").ok().and_then(|it| it.parse().ok()).unwrap_or(0);
        for (number, (key, value)) in (own..).zip(&self.settings) {
            command
                .env(format!("GIT_CONFIG_KEY_{number}"), key)
                .env(format!("GIT_CONFIG_VALUE_{number}"), value);
        }
        command.env("GIT_CONFIG_COUNT", (own + self.settings.len()).to_string());
        command
    }

    /// Runs git, and returns what it printed.
    pub fn run(&self, arguments: &[impl AsRef<OsStr>]) -> Result<Vec<u8>> {
        self.feed(arguments, &[])
    }

    pub fn feed(&self, arguments: &[impl AsRef<OsStr>], input: &[u8]) -> Result<Vec<u8>> {
        run(self.command(arguments), input)
    }

    /// Runs git, and returns what it printed as text without its last newline.
    pub fn text(&self, arguments: &[impl AsRef<OsStr>]) -> Result<String> {
        Ok(line(&self.run(arguments)?))
    }
}

pub fn run(command: Command, input: &[u8]) -> Result<Vec<u8>> {
    Handle::current().block_on(printed(command, input))
}

/// Runs the commands side by side, and returns what each of them printed.
pub fn run_all<const COUNT: usize>(commands: [Option<Command>; COUNT]) -> Result<[Vec<u8>; COUNT]> {
    let each = commands.map(async |command| match command {
        Some(command) => printed(command, &[]).await,
        None => Ok(Vec::new()),
    });
    let mut outputs = Handle::current().block_on(try_join_all(each))?.into_iter();
    Ok(std::array::from_fn(|_| outputs.next().unwrap_or_default()))
}

async fn printed(command: Command, input: &[u8]) -> Result<Vec<u8>> {
    printed_within(TIME_LIMIT, command, input).await
}

pub async fn printed_within(limit: Duration, command: Command, input: &[u8]) -> Result<Vec<u8>> {
    check_version().await?;
    execute(limit, command, input).await
}

/// Refuses a git that would ignore the settings by which the host keeps hooks from running.
/// A git that is missing is no danger, and fails where it is needed.
pub async fn check_version() -> Result<()> {
    static NEW_ENOUGH: OnceCell<()> = OnceCell::const_new();
    let mut command = Command::new("git");
    command.arg("version").current_dir("/");
    let ask = async || match execute(TIME_LIMIT, command, &[]).await {
        Ok(printed) if is_new_enough(&line(&printed)) => Ok(()),
        Ok(printed) => Err(Some(one_line(&line(&printed), 60))),
        Err(_) => Err(None),
    };
    if let Err(Some(found)) = NEW_ENOUGH.get_or_try_init(ask).await {
        let (major, minor) = OLDEST_VERSION;
        bail!(
            "the git on PATH is too old ({found}), and would run a repository's hooks outside the \
             sandbox. Install git {major}.{minor} or later"
        );
    }
    Ok(())
}

fn is_new_enough(printed: &str) -> bool {
    let mut numbers = printed.split([' ', '.']).filter_map(|part| part.parse::<u32>().ok());
    numbers.next().zip(numbers.next()).is_some_and(|version| version >= OLDEST_VERSION)
}

async fn execute(limit: Duration, mut command: Command, input: &[u8]) -> Result<Vec<u8>> {
    let own = command.as_std();
    let words = [own.get_program()].into_iter().chain(own.get_args().take(1));
    let name = words.map(OsStr::to_string_lossy).collect::<Vec<_>>().join(" ");
    // Ctrl-C is for the host, which still has a snapshot to take.
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0);
    let mut child =
        command.kill_on_drop(true).spawn().with_context(|| format!("cannot start `{name}`"))?;
    let mut stdin = child.stdin.take().context("it has no input")?;
    let feed = async move { _ = stdin.write_all(input).await };
    let ended = within(limit, async { tokio::join!(feed, child.wait_with_output()).1 }).await;
    let Output { status, stdout, stderr } =
        ended.with_context(|| format!("`{name}` took over {}", spoken(limit)))??;
    if !status.success() {
        bail!("`{name}` failed: {}", one_line(&String::from_utf8_lossy(&stderr), 400));
    }
    Ok(stdout)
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

/// Names the first few paths for a message.
pub fn named(paths: &[PathBuf]) -> String {
    let first: Vec<_> = paths.iter().take(20).map(|path| path.to_string_lossy()).collect();
    match paths.len() - first.len() {
        0 => first.join(", "),
        more => format!("{} and {more} more", first.join(", ")),
    }
}

const TIME_LIMIT: Duration = Duration::from_mins(5);
/// This version of git is the first that takes both `GIT_CONFIG_COUNT` and `GIT_CONFIG_GLOBAL`.
const OLDEST_VERSION: (u32, u32) = (2, 32);
