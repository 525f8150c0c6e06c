//! Judges the files that a shell command names.

use std::path::{Path, PathBuf};

use super::budget::Budget;
use super::changes::{self, Change};
use super::lasting::Lasting;
use super::options::Options;
use super::paths::Access;
use super::resolve::{LONGEST_PATH, meanings};
use super::shell::{Context, Simple};
use super::wildcards::Pattern;
use super::{Gate, Verdict};
use hermes_util::path::without_dots;

#[derive(Clone, Copy)]
pub struct Files<'a> {
    pub gate: &'a Gate,
    pub budget: &'a Budget,
}

impl Files<'_> {
    pub fn redirections(&self, command: &Simple) -> Verdict {
        let Simple { reads, writes, context, .. } = command;
        let mut verdict = self.mentioned(reads, &context.cwd, Access::Read);
        for path in writes {
            verdict = verdict.and(self.named(path, &context.cwd, Access::Write));
            verdict = verdict.and(self.loss(path, Change::Rewrite, context));
        }
        verdict
    }

    /// Judges whether a command touches a special place. Any word may be a path, but for the
    /// programs that change files, the gate knows which words are.
    pub fn command(&self, name: &str, words: &[String], whole: &Simple) -> Verdict {
        if name == "echo" || name == "printf" {
            return Verdict::AUTO;
        }
        let (cwd, arguments) = (&whole.context.cwd, &words[1..]);
        let mut verdict = Verdict::AUTO;
        for (change, path) in changes::by_program(name, arguments, cwd, self.budget) {
            let access = if change == Change::Remove { Access::Remove } else { Access::Write };
            verdict = verdict.and(self.named(&path, cwd, access));
        }
        let host_home = self.gate.places.host_home.to_string_lossy() + "/";
        let mut code = arguments.iter().map(String::as_str).chain(whole.input.as_deref());
        if ["python", "node", "perl", "ruby"].iter().any(|it| name.starts_with(it))
            && code.any(|code| code.contains(&*host_home))
        {
            verdict = verdict.and(self.named(&host_home, cwd, Access::Read));
        }
        let paths = if words[0].contains('/') { words } else { arguments };
        verdict.and(self.mentioned(paths, cwd, Access::Read))
    }

    /// Judges whether a command destroys what no snapshot holds.
    pub fn losses(&self, name: &str, arguments: &[String], whole: &Simple) -> Verdict {
        if name == "rm" && whole.piped_from.as_deref().is_some_and(lists_ignored_files) {
            return Verdict::confirm(
                "it deletes ignored files, and a snapshot holds only some of those",
            );
        }
        let changes = changes::by_program(name, arguments, &whole.context.cwd, self.budget);
        let verdicts =
            changes.iter().map(|(change, path)| self.loss(path, *change, &whole.context));
        verdicts.fold(Verdict::AUTO, Verdict::and)
    }

    pub fn loss(&self, word: &str, change: Change, context: &Context) -> Verdict {
        if word.is_empty() || word.len() > LONGEST_PATH || !self.budget.has_time() {
            return Verdict::AUTO;
        }
        let (Gate { lasting, rules, .. }, path) = (self.gate, context.cwd.join(word));
        if context.is_remote {
            return Lasting::judge_remote(&path, change);
        }
        let reached = lasting.reached(&path, change, self.budget).into_iter();
        let verdicts = reached.take_while(|_| self.budget.has_time());
        let verdicts = verdicts.map(|it| rules.for_path(&it).unwrap_or(lasting.judge(&it, change)));
        verdicts.fold(Verdict::AUTO, Verdict::and)
    }

    /// Judges words that may be paths, or options with a path as their value.
    pub fn mentioned(&self, words: &[String], cwd: &Path, access: Access) -> Verdict {
        let mut verdict = Verdict::AUTO;
        for word in words {
            let word = match word.split_once('=') {
                Some((_, value)) if word.starts_with('-') || word.starts_with("of=") => value,
                _ if word.starts_with('-') => continue,
                _ => word,
            };
            verdict = verdict.and(self.named(word, cwd, access));
        }
        verdict
    }

    fn named(&self, word: &str, cwd: &Path, access: Access) -> Verdict {
        let is_path = !word.is_empty() && word.len() <= LONGEST_PATH && !word.contains('\n');
        if !is_path || !self.budget.has_time() {
            return Verdict::AUTO;
        }
        let path = without_dots(&cwd.join(word));
        let home = self.home_matching(&path);
        let mut paths = meanings(cwd, word.as_ref());
        paths.extend(home.into_iter().chain([path]));
        paths.dedup();
        let verdicts = paths.iter().map(|path| self.gate.path(path, access, Verdict::AUTO));
        verdicts.fold(Verdict::AUTO, Verdict::and)
    }

    /// Returns the part of the way to the host's home that a path with wildcards would match.
    fn home_matching(&self, path: &Path) -> Option<PathBuf> {
        let is_wild = |text: &std::ffi::OsStr| text.to_string_lossy().contains(['*', '?']);
        if !is_wild(path.as_os_str()) {
            return None;
        }
        let matching = path.iter().zip(&self.gate.places.host_home).map(|(glob, part)| {
            (glob == part || (is_wild(glob) && Pattern::new(glob).matches(part))).then_some(part)
        });
        matching.collect()
    }
}

fn lists_ignored_files(words: &[String]) -> bool {
    let options = Options::parse(words, "");
    match options.operands[..] {
        ["git", "ls-files", ..] => options.has("-i --ignored"),
        ["git", "status", ..] => options.has("--ignored"),
        _ => false,
    }
}
