//! Judges a shell script, looking through the programs that only run another.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use globset::Glob;

use super::git::Git;
use super::paths::{Access, meanings, tidy};
use super::shell::{self, Context, Simple, UNKNOWN};
use super::{Gate, Verdict, programs};
use crate::util::text::base_name;

pub fn judge(gate: &Gate, cwd: &Path, script: &str) -> Verdict {
    let text = |path: &PathBuf| path.to_string_lossy().into_owned();
    let mut variables = HashMap::from([("HERMES_HOST_HOME".into(), text(&gate.places.host_home))]);
    variables.extend(gate.places.user_home.iter().map(|home| ("HOME".into(), text(home))));
    let mut judge = Judge { gate, git: Git::new(&gate.rules), depth: 0 };
    judge.script(script, Context { cwd: cwd.into(), variables })
}

struct Judge<'a> {
    gate: &'a Gate,
    git: Git<'a>,
    depth: u32,
}

impl Judge<'_> {
    fn script(&mut self, script: &str, context: Context) -> Verdict {
        let Some(commands) = shell::commands(script, context) else { return too_involved() };
        commands.iter().fold(Verdict::AUTO, |verdict, command| {
            let touch = |words: &[String], access| self.paths(words, &command.context.cwd, access);
            let redirects =
                touch(&command.reads, Access::Read).and(touch(&command.writes, Access::Write));
            verdict.and(redirects).and(self.command(&command.words, command))
        })
    }

    fn command(&mut self, words: &[String], whole: &Simple) -> Verdict {
        let Some((program, arguments)) = words.split_first() else { return Verdict::AUTO };
        if self.depth >= DEEPEST {
            return too_involved();
        }
        self.depth += 1;
        let (name, cwd) = (base_name(program), &whole.context.cwd);
        let (own, inner) = match self.inner(name, arguments, whole) {
            Some(inner) => (Verdict::AUTO, inner),
            None if name == "git" => match self.git.judge(arguments, cwd) {
                Ok(verdict) => (verdict, self.files(name, words, whole)),
                Err(alias) => (Verdict::AUTO, self.script(&alias, whole.context.clone())),
            },
            None => (programs::judge(name, arguments), self.files(name, words, whole)),
        };
        self.depth -= 1;
        inner.and(self.gate.rules.for_command(words).unwrap_or(own))
    }

    /// The verdict on what this program runs, if it runs something else.
    fn inner(&mut self, name: &str, arguments: &[String], whole: &Simple) -> Option<Verdict> {
        let context = || whole.context.clone();
        let after = |flags: &[&str]| {
            let position = arguments.iter().position(|word| flags.contains(&word.as_str()))?;
            Some(&arguments[position + 1..])
        };
        match name {
            "sh" | "bash" | "zsh" | "dash" | "ksh" | "su" | "fish" => {
                let is_c = |word: &String| {
                    word.starts_with('-') && !word.starts_with("--") && word.contains('c')
                };
                let inline = arguments
                    .iter()
                    .skip_while(|word| !is_c(word))
                    .find(|word| !word.starts_with('-'));
                match inline.or(whole.input.as_ref()) {
                    _ if arguments.first().is_some_and(|word| word == "-n") => Some(Verdict::AUTO),
                    Some(script) => Some(self.script(script, context())),
                    None => Some(self.command(operands(arguments, "-o"), whole)),
                }
            }
            "eval" | "watch" => Some(self.script(&operands(arguments, "-n").join(" "), context())),
            "ssh" => {
                let remote = operands(arguments, "-i -p -o -l -F -J -L -R -D").get(1..)?.join(" ");
                let script = Some(&remote).filter(|it| !it.is_empty()).or(whole.input.as_ref())?;
                Some(self.script(
                    script,
                    Context { cwd: format!("/{UNKNOWN}").into(), ..Context::default() },
                ))
            }
            "find" => {
                let command = after(&["-exec", "-execdir", "-ok"])?;
                Some(self.command(command, whole).and(self.paths(
                    arguments,
                    &whole.context.cwd,
                    Access::Read,
                )))
            }
            "command" if after(&["-v", "-V"]).is_some() => Some(Verdict::AUTO),
            _ if name.starts_with("python") && arguments.first()? == "-m" => {
                Some(self.command(&arguments[1..], whole))
            }
            _ => {
                let (wrapper, valued) = WRAPPERS.iter().find(|(wrapper, _)| {
                    let mut parts = wrapper.split(' ');
                    parts.next() == Some(name)
                        && parts.all(|part| {
                            part == "_" || arguments.first().is_some_and(|it| it == part)
                        })
                })?;
                let rest = match wrapper.split_once(' ') {
                    Some((_, "_")) => operands(arguments, valued).get(1..)?,
                    Some(_) => operands(&arguments[1..], valued),
                    None => operands(arguments, valued),
                };
                let settings = rest.iter().take_while(|word| word.contains('=')).count();
                Some(self.command(&rest[settings..], whole))
            }
        }
    }

    /// Any word may be a path. For the programs that change files, it is known which are.
    fn files(&self, name: &str, words: &[String], whole: &Simple) -> Verdict {
        let (cwd, arguments) = (&whole.context.cwd, &words[1..]);
        let in_place = arguments.iter().any(|word| {
            word.starts_with("--in-place")
                || (word.starts_with('-') && !word.starts_with("--") && word.contains('i'))
        });
        let all_but_last = &arguments[..arguments.len().saturating_sub(1)];
        let last = &arguments[all_but_last.len()..];
        let changed = match name {
            "echo" | "printf" => return Verdict::AUTO,
            "rm" => self.paths(arguments, cwd, Access::Remove),
            "mv" => self.paths(all_but_last, cwd, Access::Remove).and(self.paths(
                last,
                cwd,
                Access::Write,
            )),
            "cp" | "ln" | "install" | "rsync" => self.paths(last, cwd, Access::Write),
            "tee" | "touch" | "chmod" | "truncate" | "unlink" | "shred" => {
                self.paths(arguments, cwd, Access::Write)
            }
            "sed" | "perl" if in_place => self.paths(last, cwd, Access::Write),
            _ => Verdict::AUTO,
        };
        let host_home = self.gate.places.host_home.to_string_lossy() + "/";
        let is_interpreter =
            ["python", "node", "perl", "ruby"].iter().any(|it| name.starts_with(it));
        let mut code = arguments.iter().chain(&whole.input).filter(|_| is_interpreter);
        let named = code.find(|code| code.contains(&*host_home)).map(|_| host_home.into_owned());
        let program = words.first().filter(|program| program.contains('/'));
        let mentioned: Vec<String> =
            program.into_iter().chain(arguments).cloned().chain(named).collect();
        changed.and(self.paths(&mentioned, cwd, Access::Read))
    }

    fn paths(&self, words: &[String], cwd: &Path, access: Access) -> Verdict {
        let mut verdict = Verdict::AUTO;
        for word in words {
            let word = match word.split_once('=') {
                Some((_, value)) if word.starts_with('-') || word.starts_with("of=") => value,
                _ if word.starts_with('-') => continue,
                _ => word,
            };
            if word.is_empty() || word.len() > LONGEST_PATH || word.contains('\n') {
                continue;
            }
            let path = tidy(&cwd.join(word));
            let home = self.home_matching(&path);
            let mut paths = meanings(cwd, word.as_ref());
            paths.extend(home.into_iter().chain([path]));
            paths.dedup();
            for path in paths {
                verdict = verdict.and(self.gate.path(&path, access, Verdict::AUTO));
            }
        }
        verdict
    }

    /// The part of the way to the host's home that a path with wildcards would match.
    fn home_matching(&self, path: &Path) -> Option<PathBuf> {
        path.to_string_lossy().find(['*', '?'])?;
        let pairs = path.iter().zip(&self.gate.places.host_home);
        let matching = pairs.map(|(glob, part)| {
            let glob = glob.to_string_lossy();
            let is_hidden = part.as_encoded_bytes().starts_with(b".") && !glob.starts_with('.');
            (!is_hidden && Glob::new(&glob).ok()?.compile_matcher().is_match(part)).then_some(part)
        });
        matching.collect()
    }
}

/// The words after the leading options. `valued` lists the options that take a value.
fn operands<'a>(mut words: &'a [String], valued: &str) -> &'a [String] {
    while let Some(option) = words.first().filter(|word| word.starts_with('-')) {
        let length = 1 + usize::from(valued.split(' ').any(|it| it == option));
        words = words.get(length..).unwrap_or_default();
    }
    words
}

fn too_involved() -> Verdict {
    Verdict::confirm("the command is too long or too deeply nested to judge; split it up")
}

/// Programs that run their operands, and their options that take a value. A second word is a
/// subcommand, or `_` for one operand of their own.
const WRAPPERS: &[(&str, &str)] = &[
    ("sudo", "-u -g -D -h -p"),
    ("doas", "-u"),
    ("env", "-u -C"),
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
    ("xargs", "-I -n -P -L -d -a -s"),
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
const LONGEST_PATH: usize = 4096;
