//! Implements `init`, which sees that a home can run tasks, and gives a repository its own
//! settings.

mod guess;
mod report;

use std::fs;
use std::io::Write;
use std::path::Path;

use serde_json::json;

use self::guess::{Commands, guess, manifest};
use self::report::reporting;
use super::host::own_binary;
use super::output::{Output, log};
use super::terminal::Terminal;
use hermes_config::{Config, Home, PROJECT_FILE, write_sandbox_off};
use hermes_engine::orchestrator::way_out_of_sandbox;
use hermes_git::top_of;
use hermes_sandbox::probe;
use hermes_util::error::{AtPath, Result};

pub async fn init(home: &Home, output: Output) -> Result<u8> {
    let mut wrote = Vec::new();
    let state = settle_sandbox(home).await?;
    let mut text = match state {
        SandboxState::On => "The sandbox works, and is on.".into(),
        SandboxState::Off => format!("The sandbox is off, as {} says.", home.config().display()),
        SandboxState::JustSwitchedOff => {
            wrote.push(home.config());
            format!("Set sandbox = false in {}.", home.config().display())
        }
        SandboxState::CannotStart => "No task starts until the sandbox works or is off.".into(),
    };

    let here = std::env::current_dir().at(".".as_ref())?;
    if let Some(root) =
        top_of(&here).filter(|root| root.join(PROJECT_FILE).symlink_metadata().is_err())
    {
        let (path, commands) = (root.join(PROJECT_FILE), guess(root));
        fs::File::create_new(&path)
            .and_then(|mut file| file.write_all(project_file(root, commands).as_bytes()))
            .at(&path)?;
        text += &format!("\nWrote {}. Check its commands, which are guesses.", path.display());
        let config = Config::load(home)?;
        if commands.verify.is_some() && !config.sandbox && !config.trusts(root) {
            text += " Without the sandbox, they run only with --trust-folder.";
        }
        wrote.push(path);
    }
    let wrote: Vec<_> = wrote.iter().map(|path| path.to_string_lossy()).collect();
    let run = format!("{} run \"fix the bug in …\"", home.command());
    text += &match top_of(&here) {
        Some(_) => format!("\nNext: {run} --worktree"),
        None => format!(
            "\nThis folder is in no git repository, so it gets no {PROJECT_FILE}.\nNext: {run}"
        ),
    };
    output.print(&json!({ "wrote": wrote }), || text);
    Ok(0)
}

enum SandboxState {
    On,
    Off,
    JustSwitchedOff,
    CannotStart,
}

/// Only a person can choose to do without a sandbox that cannot start.
async fn settle_sandbox(home: &Home) -> Result<SandboxState> {
    if !Config::load(home)?.sandbox {
        return Ok(SandboxState::Off);
    }
    let Err(why) = probe(own_binary()).await else { return Ok(SandboxState::On) };
    log(&format!("warning: {why}"));
    let question = "Switch the sandbox off? An agent with Bash could then do all that you can.";
    if let Some(terminal) = Terminal::open()
        && terminal.confirm(question).await
    {
        write_sandbox_off(home)?;
        return Ok(SandboxState::JustSwitchedOff);
    }
    log(&way_out_of_sandbox(home, None).to_string());
    Ok(SandboxState::CannotStart)
}

fn project_file(root: &Path, Commands { setup, verify }: Commands) -> String {
    let reporting = verify.and_then(|it| reporting(it, &manifest(root)));
    let line = |key: &str, command: Option<&str>| match command {
        Some(command) => format!("{key} = \"{command}\""),
        None => format!("# {key} = \"\""),
    };
    format!(
        "# Settings for hermes-host. The two commands run only in the sandbox, or in a trusted folder.\n\n\
         # Runs before the agent starts.\n{}\n\n\
         # Must succeed for a task to count as done.\n{}\n\n\
         # The JUnit XML that the check writes, by which a task is judged test by test.\n{}\n\n\
         # Ignored files that a worktree needs.\n# copy = [\".env\"]\n\n\
         # Files that count as tests, beside the usual ones.\n# tests = [\"checks/**\"]\n\n\
         # Files that an agent must ask to change.\n# protected = [\"db/migrations\"]\n",
        line("setup", setup),
        line("verify", reporting.as_ref().map(|it| &*it.verify).or(verify)),
        line("report", reporting.as_ref().map(|it| it.report)),
    )
}
