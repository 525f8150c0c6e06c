//! Implements `init`, which sees that a home can run tasks, and gives a repository its own
//! settings.

mod choose;
mod ci;
mod guess;
mod node;
mod python;

use std::fs;
use std::io::Write;
use std::path::Path;

use serde_json::json;

use self::choose::{Attempt, choose};
use self::guess::{Guess, guesses};
use super::host::own_binary;
use super::output::{Output, log};
use super::signal::stop_signal;
use super::terminal::Terminal;
use super::trying::{Tried, order_for};
use hermes_config::{Config, Home, PROJECT_FILE, write_sandbox_off};
use hermes_engine::orchestrator::way_out_of_sandbox;
use hermes_engine::workbench::Workshop;
use hermes_git::top_of;
use hermes_sandbox::probe;
use hermes_util::error::{AtPath, Error, Result};

pub async fn init(workshop: &Workshop, should_try: bool, output: Output) -> Result<u8> {
    let (home, mut wrote, mut tried) = (&workshop.config.home, Vec::new(), Vec::new());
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
    match top_of(&here).map(|root| (root, root.join(PROJECT_FILE))) {
        Some((root, path)) if path.symlink_metadata().is_err() => {
            let guesses = guesses(root);
            let attempt = match state {
                _ if guesses.is_empty() => Err(None),
                SandboxState::CannotStart => Err(Some("the sandbox cannot start".into())),
                _ if should_try => try_guesses(workshop, root, &guesses).await?.map_err(Some),
                _ => Err(Some("you passed --no-try".into())),
            };
            let guess = attempt.as_ref().map(|it| &it.guess).ok().or(guesses.first());
            let content = project_file(guess.unwrap_or(&Guess::default()));
            fs::File::create_new(&path)
                .and_then(|mut file| file.write_all(content.as_bytes()))
                .at(&path)?;
            text += &format!("\nWrote {}. ", path.display());
            text += &match attempt {
                Ok(Attempt { set_up, steps, check, .. }) => {
                    tried = set_up.into_iter().chain(steps).chain(check).collect();
                    describe(&tried, home)
                }
                Err(Some(why)) => format!(
                    "Check its commands, which are guesses. They were not tried, because {why}."
                ),
                Err(None) => "No way to test this project was found. Set `verify` in it.".into(),
            };
            let config = Config::load(home)?;
            if !guesses.is_empty() && !config.sandbox && !config.trusts(root) {
                text += " Without the sandbox, they run only with --trust-folder.";
            }
            wrote.push(path);
        }
        Some(_) => {
            text += &format!(
                "\n{PROJECT_FILE} is there already. `{} doctor` tries its commands.",
                home.command()
            );
        }
        None => {}
    }
    let wrote: Vec<_> = wrote.iter().map(|path| path.to_string_lossy()).collect();
    let run = format!("{} run \"fix the bug in …\"", home.command());
    text += &match top_of(&here) {
        Some(_) => format!("\nNext: {run} --worktree"),
        None => format!(
            "\nThis folder is in no git repository, so it gets no {PROJECT_FILE}.\nNext: {run}"
        ),
    };
    output.print(&json!({ "wrote": wrote, "tried": tried }), || text);
    Ok(0)
}

/// The inner error says why the guesses cannot be tried.
async fn try_guesses(
    workshop: &Workshop,
    root: &Path,
    guesses: &[Guess],
) -> Result<Result<Attempt, String>> {
    let order = match order_for(root, &workshop.config.load()?).await {
        Ok(order) => order,
        Err(why) => return Ok(Err(why)),
    };
    log("Trying commands on a copy of your last commit. Your own folder stays as it is.");
    tokio::select! {
        chosen = choose(workshop, &order, guesses) => Ok(match chosen {
            Ok(attempt) => attempt.ok_or_else(|| "there is none".into()),
            Err(error) => Err(format!("of this: {error:#}")),
        }),
        () = stop_signal() => {
            Err(Error::Usage("stopped, with nothing written. `init --no-try` only guesses".into()))
        }
    }
}

fn describe(tried: &[Tried], home: &Home) -> String {
    let is_set_up = tried.iter().all(|it| it.purpose != "set-up" || it.passed);
    let mut text = String::from(match is_set_up {
        true => "Its commands have been tried.",
        false => "Its set-up has failed, so its check is untried, and no task can start here.",
    });
    for tried in tried {
        text += &match (tried.purpose, tried.passed) {
            ("set-up" | "check", _) => format!("\n{}", tried.describe()),
            (_, true) => {
                format!("\n`{}` {}, and is a part of the check.", tried.command, tried.outcome())
            }
            (_, false) => {
                format!("\n`{}` {}, and is left out of the check.", tried.command, tried.outcome())
            }
        };
    }
    let check = tried.iter().find(|it| it.purpose == "check");
    if check.is_none_or(|it| !it.passed || it.tests == Some(0)) {
        let doctor = format!("{} doctor", home.command());
        text += &format!(
            "\nThe project has no passing tests yet. Mend the cause or {PROJECT_FILE}, then run: {doctor}"
        );
    }
    text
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

fn project_file(guess: &Guess) -> String {
    let quoted = |text: &String| toml::Value::from(text.as_str()).to_string();
    let line = |key: &str, values: &[String]| match values {
        [] => format!("# {key} = \"\""),
        [only] => format!("{key} = {}", quoted(only)),
        _ => format!(
            "{key} = [\n{}]",
            values.iter().map(|it| format!("  {},\n", quoted(it))).collect::<String>()
        ),
    };
    let verify: Vec<_> = guess.steps.iter().chain(&guess.test).cloned().collect();
    format!(
        "# Settings for hermes-host. The two commands run only in the sandbox, or in a trusted folder.\n\n\
         # Runs before the agent starts.\n{}\n\n\
         # Must succeed for a task to count as done.\n{}\n\n\
         # The JUnit XML that the check writes, by which a task is judged test by test.\n{}\n\n\
         # Ignored files that a worktree needs.\n# copy = [\".env\"]\n\n\
         # Files that count as tests, beside the usual ones.\n# tests = [\"checks/**\"]\n\n\
         # Files that an agent must ask to change.\n# protected = [\"db/migrations\"]\n",
        line("setup", &guess.setup),
        line("verify", &verify),
        line("report", &Vec::from_iter(guess.report.map(String::from))),
    )
}
