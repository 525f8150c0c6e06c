//! `init`: sets a home up for unattended work, and gives a repository its own settings.

mod guess;

use std::fs;
use std::io::Write;

use serde_json::json;

use self::guess::{Commands, guess};
use super::host::own_binary;
use super::output::{Output, log};
use crate::config::{Config, Home, PROJECT_FILE, add_missing_keys};
use crate::launch::sandbox::probe;
use crate::util::error::{AtPath, Result};
use crate::workspace::top_of;

pub async fn init(home: &Home, output: Output) -> Result<u8> {
    let mut keys = vec![
        ("fallback-pattern", "general-task".into()),
        ("strict", true.into()),
        ("serve.resume", true.into()),
    ];
    match probe(own_binary()).await {
        Ok(()) => keys.push(("sandbox", true.into())),
        Err(why) => log(&format!("note: the sandbox is not turned on. {why}")),
    }
    let added = add_missing_keys(home, keys)?;
    let (mut wrote, mut text) =
        (Vec::new(), format!("{} has all its settings already.", home.config().display()));
    if !added.is_empty() {
        text = format!("Added to {}:\n  {}", home.config().display(), added.join("\n  "));
        wrote.push(home.config());
    }

    let here = std::env::current_dir().at(".".as_ref())?;
    if let Some(root) =
        top_of(&here).filter(|root| root.join(PROJECT_FILE).symlink_metadata().is_err())
    {
        let (path, commands) = (root.join(PROJECT_FILE), guess(root));
        fs::File::create_new(&path)
            .and_then(|mut file| file.write_all(project_file(commands).as_bytes()))
            .at(&path)?;
        text += &format!("\nWrote {}. Check its commands, which are guesses.", path.display());
        let config = Config::load(home)?;
        if commands.verify.is_some() && !config.sandbox && !config.trusts(root) {
            text += " They run only with --sandbox or --trust-folder.";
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

fn project_file(Commands { setup, verify }: Commands) -> String {
    let line = |key: &str, command: Option<&str>| match command {
        Some(command) => format!("{key} = \"{command}\""),
        None => format!("# {key} = \"\""),
    };
    format!(
        "# Settings for hermes-host. The two commands run only in the sandbox, or in a trusted folder.\n\n\
         # Runs before the agent starts.\n{}\n\n\
         # Must succeed for a task to count as done.\n{}\n\n\
         # Ignored files that a worktree needs.\n# copy = [\".env\"]\n\n\
         # Files that count as tests, beside the usual ones.\n# tests = [\"checks/**\"]\n\n\
         # Files that an agent must ask to change.\n# protected = [\"db/migrations\"]\n",
        line("setup", setup),
        line("verify", verify),
    )
}
