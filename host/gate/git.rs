//! Judges git commands. What a push or merge means depends on the branch, so git is asked.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::Verdict;
use super::paths::tidy;
use super::rules::Rules;
use super::shell::UNKNOWN;
use crate::util::text::shell_word;

pub struct Git<'a> {
    rules: &'a Rules,
    /// The branch that earlier parts of the script will have switched to, and the one before it,
    /// by repository.
    switched: HashMap<PathBuf, [Option<String>; 2]>,
}

impl<'a> Git<'a> {
    pub fn new(rules: &'a Rules) -> Self {
        Self { rules, switched: HashMap::new() }
    }

    /// The verdict or, for an alias, the script that it stands for.
    pub fn judge(&mut self, arguments: &[String], cwd: &Path) -> Result<Verdict, String> {
        let (mut dir, mut settings) = (cwd.to_owned(), Vec::new());
        let mut words = arguments.iter().map(String::as_str);
        let subcommand = loop {
            match words.next() {
                Some("-C") => dir = tidy(&dir.join(words.next().unwrap_or_default())),
                Some("-c") => settings.extend(words.next()),
                Some("--git-dir" | "--work-tree" | "--namespace") => drop(words.next()),
                Some(option) if option.starts_with('-') => {}
                Some(subcommand) => break subcommand,
                None => return Ok(Verdict::AUTO),
            }
        };
        let rest: Vec<&str> = words.collect();
        let has = |options: &[&str]| rest.iter().any(|word| options.contains(word));
        Ok(match subcommand {
            _ if rest.first().is_some_and(|word| ["--help", "-h"].contains(word)) => Verdict::AUTO,
            "push" => self.push(&rest, &dir),
            "merge" if !has(&["--abort", "--quit", "--continue"]) => self.merge(&rest, &dir),
            "pull" => self.merge(
                &operands(&rest, &["-s", "-X"]).into_iter().skip(1).collect::<Vec<_>>(),
                &dir,
            ),
            "branch" if has(&["-m", "-M"]) => {
                self.switch_to(operands(&rest, &[]).last().copied(), &dir);
                Verdict::AUTO
            }
            "checkout" | "switch" => {
                self.switch(&rest, &dir);
                Verdict::AUTO
            }
            "config" => config(&rest),
            "send-email" | "imap-send" => Verdict::refuse("it sends mail as the operator"),
            _ if EVERYDAY.split(' ').any(|known| known == subcommand) => Verdict::AUTO,
            _ => {
                let key = format!("alias.{subcommand}");
                let inline =
                    settings.iter().find_map(|it| it.strip_prefix(&key)?.strip_prefix('='));
                let Some(alias) =
                    inline.map(String::from).or_else(|| ask(&dir, &["config", "--get", &key]))
                else {
                    return Ok(Verdict::AUTO);
                };
                let command =
                    alias.strip_prefix('!').map_or_else(|| format!("git {alias}"), String::from);
                let rest: Vec<String> = rest.into_iter().map(shell_word).collect();
                return Err(format!(
                    "cd {} && {command} {}",
                    crate::util::text::shell_path(&dir),
                    rest.join(" ")
                ));
            }
        })
    }

    fn push(&self, words: &[&str], dir: &Path) -> Verdict {
        let long = |name: &str| words.iter().any(|word| word.starts_with(name));
        let short = |letter| {
            words
                .iter()
                .any(|it| it.starts_with('-') && !it.starts_with("--") && it.contains(letter))
        };
        if long("--dry-run") || short('n') {
            return Verdict::AUTO;
        }
        let force =
            words.iter().any(|it| it.starts_with("--force") && *it != "--force-if-includes")
                || short('f');
        let delete = long("--delete") || short('d');
        let refspecs = operands(words, &["-o", "--push-option", "--repo"]).into_iter().skip(1);
        let mut refspecs: Vec<&str> = refspecs.collect();
        let everything =
            long("--all") || long("--branches") || refspecs.iter().any(|it| it.contains('*'));
        if long("--mirror")
            || (everything && (force || refspecs.iter().any(|it| it.starts_with('+'))))
        {
            return Verdict::refuse("it force-pushes every branch, the protected ones too");
        }
        if everything {
            return Verdict::confirm("it pushes every branch, the protected ones too");
        }
        if refspecs.is_empty() && !long("--tags") {
            refspecs.push("");
        }
        let tags = match long("--tags") || long("--follow-tags") {
            true => Verdict::confirm("it publishes tags"),
            false => Verdict::AUTO,
        };
        refspecs
            .iter()
            .fold(tags, |verdict, refspec| verdict.and(self.refspec(refspec, force, delete, dir)))
    }

    fn refspec(&self, refspec: &str, force: bool, delete: bool, dir: &Path) -> Verdict {
        let (force, delete) =
            (force || refspec.starts_with('+'), delete || refspec.starts_with(':'));
        let target = refspec.trim_start_matches('+').rsplit(':').next().unwrap_or_default();
        let branch = match target {
            "" if !self.switched.contains_key(&root(dir)) => {
                let upstream = ask(dir, &["rev-parse", "--abbrev-ref", "@{push}"]);
                upstream
                    .and_then(|it| Some(it.split_once('/')?.1.into()))
                    .or_else(|| self.branch(dir))
            }
            "" | "HEAD" | "@" => self.branch(dir),
            name => Some(name.trim_start_matches("refs/").trim_start_matches("heads/").into()),
        };
        let Some(branch) = branch.filter(|branch| !branch.contains(UNKNOWN)) else {
            return Verdict::confirm(
                "it pushes, and the gate cannot tell to which branch; name it",
            );
        };
        let is_tag = || {
            branch.starts_with("tags/")
                || ask(dir, &["show-ref", "--verify", &format!("refs/tags/{branch}")]).is_some()
        };
        let is_version = branch
            .trim_start_matches('v')
            .split('.')
            .take(3)
            .filter(|it| it.starts_with(char::is_numeric))
            .count()
            == 3;
        match self.rules.protects(&branch) {
            true if delete => Verdict::refuse(format!("it deletes the protected branch {branch}")),
            true if force => {
                Verdict::refuse(format!("it force-pushes to the protected branch {branch}"))
            }
            true => Verdict::confirm(format!("it pushes to the protected branch {branch}")),
            false if is_version || is_tag() => Verdict::confirm("it publishes tags"),
            false => Verdict::AUTO,
        }
    }

    fn merge(&self, words: &[&str], dir: &Path) -> Verdict {
        let (sources, branch) = (operands(words, &["-m", "-s", "-X", "-F"]), self.branch(dir));
        // Catching up with the branch's own remote copy adds nothing to it.
        let is_own = |source: &&str| {
            source.starts_with('@')
                || Some(source.trim_start_matches("origin/").trim_start_matches("upstream/"))
                    == branch.as_deref()
        };
        let is_unknown =
            dir.to_string_lossy().contains(UNKNOWN) || self.switched.contains_key(&root(dir));
        match &branch {
            _ if sources.iter().all(is_own) => Verdict::AUTO,
            Some(branch) if self.rules.protects(branch) => {
                Verdict::confirm(format!("it merges into the protected branch {branch}"))
            }
            None if is_unknown => {
                Verdict::confirm("it merges, and the gate cannot tell into which branch")
            }
            _ => Verdict::AUTO,
        }
    }

    fn switch(&mut self, words: &[&str], dir: &Path) {
        let created =
            words.iter().skip_while(|word| !["-b", "-B", "-c", "-C"].contains(word)).nth(1);
        let is_branch = |name: &str| {
            let [local, remote] = ["heads", "remotes/*"].map(|kind| format!("refs/{kind}/{name}"));
            let is_there = || {
                ask(dir, &["for-each-ref", &local, &remote]).is_some_and(|refs| !refs.is_empty())
            };
            name != "HEAD" && (name.contains(UNKNOWN) || self.rules.protects(name) || is_there())
        };
        let previous = self.switched.get(&root(dir)).and_then(|[_, previous]| previous.clone());
        let name = match (created, &operands(words, &[])[..]) {
            (Some(name), _) => Some(*name),
            (None, [name]) if words.contains(&"-t") || words.contains(&"--track") => {
                name.split_once('/').map(|it| it.1)
            }
            (None, [name]) if !words.contains(&"--") && is_branch(name) => Some(*name),
            (None, []) if words.contains(&"-") => previous.as_deref(),
            _ => return,
        };
        self.switch_to(name, dir);
    }

    fn switch_to(&mut self, name: Option<&str>, dir: &Path) {
        let branches =
            [name.filter(|name| !name.contains(UNKNOWN)).map(String::from), self.branch(dir)];
        self.switched.insert(root(dir), branches);
    }

    fn branch(&self, dir: &Path) -> Option<String> {
        match self.switched.get(&root(dir)) {
            Some([branch, _]) => branch.clone(),
            None => ask(dir, &["symbolic-ref", "--short", "HEAD"]),
        }
    }
}

fn root(dir: &Path) -> PathBuf {
    dir.ancestors().find(|folder| folder.join(".git").exists()).unwrap_or(dir).into()
}

fn config(words: &[&str]) -> Verdict {
    let operands = operands(words, &["-f", "--file"]);
    let position = operands.iter().position(|word| word.eq_ignore_ascii_case("core.hooksPath"));
    let unsets = words.iter().any(|word| word.contains("unset"));
    match position {
        Some(position) if unsets || position + 1 < operands.len() => {
            Verdict::confirm("it changes git's hooks")
        }
        _ => Verdict::AUTO,
    }
}

fn operands<'a>(words: &[&'a str], valued: &[&str]) -> Vec<&'a str> {
    let is_value = |index: usize| index > 0 && valued.contains(&words[index - 1]);
    let plain = words
        .iter()
        .enumerate()
        .filter(|(index, word)| !word.starts_with('-') && !is_value(*index));
    plain.map(|(_, word)| *word).collect()
}

/// Only for subcommands that read refs and settings, which run none of the repository's hooks.
fn ask(dir: &Path, arguments: &[&str]) -> Option<String> {
    let output = Command::new("git")
        .arg("-C")
        .arg(dir)
        .args(arguments)
        .stdin(Stdio::null())
        .output()
        .ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().into())
}

/// No alias can take these names, so git need not be asked.
const EVERYDAY: &str = "add apply blame branch cherry-pick clone commit diff fetch grep init log \
    ls-files merge merge-base mv pull rebase remote reset restore rev-parse rm show stash status tag";
