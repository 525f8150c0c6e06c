//! Judges a shell script, looking through the programs that only run another.

use std::path::Path;

use super::budget::Budget;
use super::changes::{self, Change};
use super::files::Files;
use super::git::{Effect, Git};
use super::options::{Options, after_options};
use super::paths::Access;
use super::shell::{self, Context, Simple, UNKNOWN};
use super::{Gate, Verdict, programs};
use hermes_util::text::base_name;

pub fn judge(gate: &Gate, cwd: &Path, script: &str) -> Verdict {
    let budget = &Budget::default();
    let mut context = Context::new(cwd);
    context.set("HERMES_HOST_HOME", &gate.places.host_home.to_string_lossy(), budget);
    if let Some(home) = &gate.places.user_home {
        context.set("HOME", &home.to_string_lossy(), budget);
    }
    let files = Files { gate, budget };
    let mut judge = Judge { gate, budget, files, git: Git::new(gate, budget), depth: 0 };
    let verdict = judge.script(script, context);
    let unfinished = match budget.is_spent() {
        true => Verdict::confirm("the command is too long or too involved to judge; split it up"),
        false => judge.git.unanswered(),
    };
    unfinished.and(verdict)
}

struct Judge<'a> {
    gate: &'a Gate,
    budget: &'a Budget,
    files: Files<'a>,
    git: Git<'a>,
    depth: u32,
}

impl Judge<'_> {
    fn script(&mut self, script: &str, context: Context) -> Verdict {
        let mut verdict = Verdict::AUTO;
        for command in shell::commands(script, context, self.budget) {
            if let Some(mark) = &command.branch_mark {
                self.git.note_branch(mark, &command.context);
            }
            verdict = verdict.and(self.files.redirections(&command));
            verdict = verdict.and(self.command(&command.words, &command));
        }
        verdict
    }

    fn command(&mut self, words: &[String], whole: &Simple) -> Verdict {
        let Some((program, arguments)) = words.split_first() else { return Verdict::AUTO };
        if !self.budget.require(self.depth < DEEPEST && words.len() <= MOST_WORDS)
            || !self.budget.has_time()
        {
            return Verdict::AUTO;
        }
        self.depth += 1;
        let name = base_name(program);
        let (own, inner) = match self.inner(name, arguments, whole) {
            Some(inner) => (Verdict::AUTO, inner),
            None if name == "git" => match self.git.judge(arguments, whole) {
                Effect::Judged(verdict) => (verdict, self.files.command(name, words, whole)),
                Effect::Runs { script, context } => (Verdict::AUTO, self.script(&script, context)),
            },
            None => {
                self.git.note_program(name, arguments, &whole.context);
                let own = programs::judge(name, arguments);
                (
                    own.and(self.files.losses(name, arguments, whole)),
                    self.files.command(name, words, whole),
                )
            }
        };
        self.depth -= 1;
        inner.and(self.gate.rules.for_command(words).unwrap_or(own))
    }

    /// Returns the verdict on what this program runs, if it runs something else.
    fn inner(&mut self, name: &str, arguments: &[String], whole: &Simple) -> Option<Verdict> {
        match name {
            "sh" | "bash" | "zsh" | "dash" | "ksh" | "su" | "fish" => {
                Some(self.shell(arguments, whole))
            }
            "eval" | "watch" => {
                let script = after_options(arguments, "-n").join(" ");
                Some(self.script(&script, whole.context.clone()))
            }
            "ssh" => {
                let operands = after_options(arguments, "-i -p -o -l -F -J -L -R -D");
                let remote = operands.get(1..)?.join(" ");
                let script = if remote.is_empty() { whole.input.as_deref()? } else { &remote };
                Some(self.script(script, Context::remote()))
            }
            "find" => self.find(arguments, whole),
            "xargs" => Some(self.xargs(arguments, whole)),
            "command" if arguments.iter().any(|it| it == "-v" || it == "-V") => Some(Verdict::AUTO),
            _ if name.starts_with("python") && arguments.first()? == "-m" => {
                Some(self.command(&arguments[1..], whole))
            }
            _ => self.wrapped(name, arguments, whole),
        }
    }

    fn shell(&mut self, arguments: &[String], whole: &Simple) -> Verdict {
        let is_c =
            |word: &String| word.starts_with('-') && !word.starts_with("--") && word.contains('c');
        let inline = arguments.iter().position(is_c).map(|at| after_options(&arguments[at..], ""));
        let mut context = whole.context.clone();
        match (inline, &whole.input) {
            _ if arguments.first().is_some_and(|word| word == "-n") => Verdict::AUTO,
            (Some([script, parameters @ ..]), _) => {
                for (number, value) in parameters.iter().enumerate().take(10) {
                    context.set(&number.to_string(), value, self.budget);
                }
                self.script(script, context)
            }
            (_, Some(script)) => self.script(script, context),
            _ => self.command(after_options(arguments, "-o"), whole),
        }
    }

    fn find(&mut self, arguments: &[String], whole: &Simple) -> Option<Verdict> {
        let is_action = |word: &String| ["-exec", "-execdir", "-ok"].contains(&word.as_str());
        let deletes = arguments.iter().any(|word| word == "-delete");
        if !deletes && !arguments.iter().any(is_action) {
            return None;
        }
        let found = changes::found_by(arguments, &whole.context.cwd);
        let mut verdict = self.files.mentioned(arguments, &whole.context.cwd, Access::Read);
        for path in found.iter().filter(|_| deletes) {
            verdict = verdict.and(self.files.loss(path, Change::Remove, &whole.context));
        }
        for action in arguments.split(is_action).skip(1) {
            let command = action.split(|word| word == ";" || word == "+").next().unwrap_or(action);
            verdict = verdict.and(self.with_each(command, Some("{}"), &found, whole));
        }
        Some(verdict)
    }

    fn xargs(&mut self, arguments: &[String], whole: &Simple) -> Verdict {
        let command = after_options(arguments, XARGS_VALUED);
        let own = Options::parse(&arguments[..arguments.len() - command.len()], XARGS_VALUED);
        let items = match (whole.piped_from.as_deref(), &whole.input) {
            (Some([program, arguments @ ..]), _) if base_name(program) == "find" => {
                changes::found_by(arguments, &whole.context.cwd)
            }
            (_, Some(text)) => {
                let items = text.split_whitespace();
                items.take_while(|it| self.budget.take_text(it.len())).map(String::from).collect()
            }
            _ => vec![UNKNOWN.into()],
        };
        self.with_each(command, own.value("-I"), &items, whole)
    }

    /// Judges a command with each item in place of `mark`, or with all of them at its end.
    fn with_each(
        &mut self,
        command: &[String],
        mark: Option<&str>,
        items: &[String],
        whole: &Simple,
    ) -> Verdict {
        let Some(mark) = mark else { return self.command(&[command, items].concat(), whole) };
        let mut verdict = Verdict::AUTO;
        for item in items.iter().take_while(|_| self.budget.has_time()) {
            let is_affordable = |word: &&String| {
                self.budget.take_text(word.len() + word.matches(mark).count() * item.len())
            };
            let words = command.iter().take_while(is_affordable).map(|it| it.replace(mark, item));
            verdict = verdict.and(self.command(&words.collect::<Vec<_>>(), whole));
        }
        verdict
    }

    fn wrapped(&mut self, name: &str, arguments: &[String], whole: &Simple) -> Option<Verdict> {
        let (wrapper, valued) = WRAPPERS.iter().find(|(wrapper, _)| {
            let mut parts = wrapper.split(' ');
            parts.next() == Some(name)
                && parts.all(|part| part == "_" || arguments.first().is_some_and(|it| it == part))
        })?;
        let mut rest = match wrapper.split_once(' ') {
            Some((_, "_")) => after_options(arguments, valued).get(1..)?,
            Some(_) => after_options(&arguments[1..], valued),
            None => after_options(arguments, valued),
        };
        let mut context = whole.context.clone();
        let own = Options::parse(&arguments[..arguments.len() - rest.len()], valued);
        if let Some(folder) = own.value("-C -D --chdir") {
            context.enter(folder, self.budget);
        }
        while let Some((name, value)) = rest.first().and_then(|word| word.split_once('=')) {
            context.set(name, value, self.budget);
            rest = &rest[1..];
        }
        let (input, piped_from) = (whole.input.clone(), whole.piped_from.clone());
        Some(self.command(rest, &Simple { input, piped_from, context, ..Simple::default() }))
    }
}

const XARGS_VALUED: &str = "-I -n -P -L -d -a -s";
/// These programs run their operands. Each comes with its options that take a value. A second word
/// is a subcommand, or `_` for one operand of the program's own.
const WRAPPERS: &[(&str, &str)] = &[
    ("sudo", "-u -g -D -h -p"),
    ("doas", "-u"),
    ("env", "-u -C --unset --chdir"),
    ("busybox", ""),
    ("command", ""),
    ("builtin", ""),
    ("exec", "-a"),
    ("nohup", ""),
    ("setsid", ""),
    ("time", "-f -o"),
    ("nice", "-n"),
    ("ionice", "-c -n"),
    ("stdbuf", "-i -o -e"),
    ("timeout _", "-s -k --signal --kill-after"),
    ("flock _", "-w"),
    ("npx", "-p --package"),
    ("bunx", ""),
    ("uvx", "--from --with"),
    ("uv run", "--with --python"),
    ("pipx run", ""),
    ("poetry run", ""),
    ("bundle exec", ""),
    ("npm exec", ""),
    ("pnpm exec", ""),
    ("pnpm dlx", ""),
];
const DEEPEST: u32 = 12;
const MOST_WORDS: usize = 20_000;
