//! Makes what the command line says of itself: the examples in `--help`, completions and man pages.

use std::fs;
use std::path::{Path, PathBuf};

use clap::{Command, CommandFactory, ValueHint};
use clap_complete::Shell;
use clap_mangen::Man;

use super::args::Cli;
use hermes_util::error::{AtPath, Result};

pub fn command() -> Command {
    let first = list(EXAMPLES.iter().take(3));
    let program = with_examples(Cli::command(), "");
    let template = format!(
        "{{about-with-newline}}\n{{usage-heading}} {{usage}}\n\n{}Options:\n{{options}}{{after-help}}",
        grouped(&program)
    );
    program.help_template(template).after_help(format!("{first}\n\n{EXIT_CODES}"))
}

/// Lists the commands under their headings, which clap cannot do.
fn grouped(program: &Command) -> String {
    let line = |name: &str| {
        let about = program.find_subcommand(name).and_then(Command::get_about);
        format!("  {name:12} {}\n", about.map(ToString::to_string).unwrap_or_default())
    };
    let group = |(title, names): &(&str, &str)| {
        format!("{title}:\n{}\n", names.split(' ').map(line).collect::<String>())
    };
    GROUPS.iter().map(group).collect()
}

const GROUPS: [(&str, &str); 7] = [
    ("Every day", "run submit review diff land continue"),
    ("Getting started", "demo init doctor serve page"),
    ("While a task runs", "follow answer approve deny nudge cancel"),
    ("After a task", "history show retry undo discard prune"),
    ("Plugins and memory", "plugin memory route"),
    ("Running a host for others", "token schedule fleet"),
    ("Measuring and troubleshooting", "eval replay sandbox completions"),
];

pub fn completions(shell: Shell) -> String {
    let mut script = Vec::new();
    let mut offered = with_hints(without_hidden(&Cli::command()));
    clap_complete::generate(shell, &mut offered, "hermes-host", &mut script);
    // For bash, clap_complete spells the program's hyphen in two ways, and so finds no subcommand.
    String::from_utf8_lossy(&script).replace("hermes__subcmd__host", "hermes__host")
}

/// Writes a page for the program and for each of its commands, and returns their paths.
pub fn write_man_pages(folder: &Path) -> Result<Vec<PathBuf>> {
    fs::create_dir_all(folder).at(folder)?;
    let mut program = command().disable_help_subcommand(true);
    program.build();

    let (mut pages, mut unwritten) = (Vec::new(), vec![&program]);
    while let Some(command) = unwritten.pop() {
        let page = Man::new(command.clone()).source(SOURCE_OF_PAGES);
        pages.push(page.generate_to(folder).at(folder)?);
        unwritten.extend(command.get_subcommands().filter(|it| !it.is_hide_set()));
    }
    Ok(pages)
}

/// Returns the program without its hidden commands, which clap_complete would offer too.
fn without_hidden(program: &Command) -> Command {
    Command::new("hermes-host")
        .version(env!("CARGO_PKG_VERSION"))
        .args(program.get_arguments().cloned())
        .subcommands(program.get_subcommands().filter(|it| !it.is_hide_set()).cloned())
}

/// Keeps shells from offering any file where a folder, or no path at all, belongs.
fn with_hints(command: Command) -> Command {
    let command = command.mut_args(|argument| match argument.get_value_names() {
        Some([name]) if name == "DIR" => argument.value_hint(ValueHint::DirPath),
        _ if argument.get_action().takes_values()
            && argument.get_num_args().is_none_or(|count| count.takes_values())
            && argument.get_value_hint() == ValueHint::Unknown =>
        {
            argument.value_hint(ValueHint::Other)
        }
        _ => argument,
    });
    command.mut_subcommands(with_hints)
}

/// Gives each subcommand the examples that start with its words.
fn with_examples(command: Command, path: &str) -> Command {
    command.mut_subcommands(|subcommand| {
        let path = format!("{path}{} ", subcommand.get_name());
        let own = EXAMPLES.iter().filter(|example| format!("{example} ").starts_with(&path));
        with_examples(subcommand.after_help(list(own)), &path)
    })
}

fn list<'a>(examples: impl Iterator<Item = &'a &'a str>) -> String {
    examples.fold("Examples:".into(), |text, example| format!("{text}\n  hermes-host {example}"))
}

const SOURCE_OF_PAGES: &str = concat!("hermes-host ", env!("CARGO_PKG_VERSION"));

const EXIT_CODES: &str =
    "Exit codes: 0 completed, 1 failed, 2 usage or configuration, 3 aborted, 4 awaiting-confirm";

/// The first three examples introduce the program.
const EXAMPLES: &[&str] = &[
    "demo",
    "run 'fix the bug in calc.py' --verify 'python3 -m unittest'",
    "review",
    "history",
    "review --list --hours 72",
    "run - --pattern general-task --worktree --cost-cap 1 < task.txt",
    "run --dry-run 'research queue libraries'",
    "run -- '- fix the bug, in a task that starts with a dash'",
    "retry 3f2a9c1d --cost-cap 5",
    "init",
    "run 'fix the date parser' --base main --attempts 3 --no-strict",
    "diff 3f2a9c1d",
    "continue 3f2a9c1d 'also cover leap years'",
    "land 3f2a9c1d --pr",
    "undo 3f2a9c1d",
    "discard 3f2a9c1d",
    "prune --dry-run",
    "route 'summarise the meeting in notes.txt'",
    "route --each tasks.txt --json",
    "history --pattern hermes-bug-fix --limit 5",
    "show 3f2a9c1d",
    "replay 3f2a9c1d stream.jsonl",
    "eval shop.toml --draft",
    "eval shop.toml --dry-run",
    "eval shop.toml --budget 25",
    "serve --root ~/projects --concurrency 4",
    "submit 'fix the flaky login test' --dir ~/projects/shop --follow",
    "submit 'review my uncommitted changes' --in-place",
    "submit --each TODO.md --cost-cap 2",
    "submit 'use the new parser' --after 3f2a9c1d",
    "follow 3f2a9c1d",
    "cancel 3f2a9c1d",
    "nudge 3f2a9c1d 'leave the schema as it is'",
    "answer 3f2a9c1d 'keep the old name as an alias'",
    "approve 3f2a9c1d",
    "approve 3f2a9c1d --pattern general-task",
    "deny 3f2a9c1d --reason 'push to a branch instead'",
    "page",
    "token create ci --role submit",
    "token list",
    "token revoke ci",
    "token whoami --url https://hermes.example.org",
    "history --url https://hermes.example.org",
    "submit 'upgrade the dependencies' --repo https://github.com/acme/shop --land=pr",
    "schedule list",
    "serve --database postgresql:///hermes --label gpu",
    "submit 'train the model' --repo https://github.com/acme/shop --label gpu --priority 5",
    "fleet status",
    "fleet drain build1:7465",
    "fleet resume build1:7465",
    "fleet remove build1:7465",
    "fleet time-zone Europe/Berlin",
    "fleet import --database postgresql:///hermes",
    "fleet export memory.jsonl",
    "doctor",
    "sandbox . -- npm test",
    "sandbox 3f2a9c1d -- cargo build",
    "completions bash >> ~/.bash_completion",
    "completions zsh > \"${fpath[1]}/_hermes-host\"",
    "completions fish > ~/.config/fish/completions/hermes-host.fish",
    "man-pages ~/.local/share/man/man1",
    "memory search 'login test' --pattern hermes-bug-fix",
    "memory stats",
    "memory stats --since 30d --by repository",
    "memory lessons",
    "memory unlearn 3f2a9c1d",
    "memory embed",
    "memory import old/memory.jsonl",
    "memory forget 3f2a9c1d",
    "plugin list",
    "plugin show notes",
    "plugin new notes --lang js",
    "plugin build notes",
    "plugin test notes",
    "plugin dev notes",
    "plugin check notes/notes.wasm",
    "plugin compare notes/notes.wasm",
    "plugin install notes/notes.wasm",
    "plugin install oci://registry.example.org/team/notes:1.0",
    "plugin install .claude/skills/release-notes",
    "plugin install .claude/commands/review.md --name review",
    "plugin install https://example.org/team/skills.git --path pdf --ref v2",
    "plugin install https://example.org/team/market.git --only commit-commands",
    "plugin export > plugins.toml",
    "plugin sync plugins.toml",
    "plugin update notes --dry-run",
    "plugin rollback notes",
    "plugin publish notes.wasm oci://registry.example.org/team/notes:1.0 --sign ~/.ssh/id_ed25519",
    "plugin grant notes --requested",
    "plugin grant notes --tools Read,Grep,Glob --max-cost 1",
    "plugin grant notes --tools Bash,Read,Edit --hosts docs.example.org",
    "plugin revoke notes",
    "plugin disable notes",
    "plugin enable notes",
    "plugin ping telegram",
    "plugin remove notes",
];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_example_parses_and_every_command_has_one() {
        for example in EXAMPLES {
            let words = shlex::split(example.split(['<', '>']).next().unwrap()).unwrap();
            command().try_get_matches_from([vec![String::new()], words].concat()).unwrap();
        }
        let top = command();
        let mut listed: Vec<_> = GROUPS.iter().flat_map(|(_, names)| names.split(' ')).collect();
        let mut all: Vec<_> =
            top.get_subcommands().filter(|it| !it.is_hide_set()).map(Command::get_name).collect();
        listed.sort_unstable();
        all.sort_unstable();
        assert_eq!(listed, all);
        for command in top.get_subcommands().flat_map(|it| it.get_subcommands().chain([it])) {
            assert!(command.get_after_help().unwrap().to_string().contains('\n'), "{command}");
            assert!(command.get_arguments().all(|it| it.get_help().is_some()), "{command}");
        }
    }
}
