//! Works out where a push goes, as git does from its arguments and settings.

use super::repository::{Head, Repository};
use super::settings::{Settings, short};
use crate::Verdict;
use crate::budget::Budget;
use crate::options::Options;
use crate::shell::UNKNOWN;

pub const VALUED: &str = "-o --push-option --repo --receive-pack --exec --recurse-submodules";

pub fn judge(repository: &Repository, options: &Options, budget: &Budget) -> Verdict {
    if options.has("-n --dry-run") {
        return Verdict::AUTO;
    }
    let settings = &repository.settings();
    let mut verdict = Verdict::AUTO;
    for head in &repository.heads() {
        let remote = options.operands.first().copied().or(options.value("--repo"));
        let remote = remote.unwrap_or_else(|| default_remote(head, settings));
        let force = options.has("-f --force") || options.has("--force-with-lease");
        let push = Push { repository, options, settings, budget, head, remote, force };
        verdict = verdict.and(push.judge());
    }
    verdict
}

fn default_remote<'a>(head: &Head, settings: &'a Settings) -> &'a str {
    let of_branch = |key| match head {
        Head::Branch(branch) => settings.get(&format!("branch.{branch}.{key}")),
        _ => None,
    };
    let chosen = of_branch("pushRemote").or(settings.get("remote.pushDefault"));
    chosen.or(of_branch("remote")).unwrap_or(settings.only_remote().unwrap_or("origin"))
}

struct Push<'a> {
    repository: &'a Repository<'a>,
    options: &'a Options<'a>,
    settings: &'a Settings,
    budget: &'a Budget,
    head: &'a Head,
    remote: &'a str,
    force: bool,
}

impl Push<'_> {
    fn judge(&self) -> Verdict {
        let Self { options, settings, .. } = self;
        if options.has("--mirror") || settings.is_on(&format!("remote.{}.mirror", self.remote)) {
            return every_branch(true);
        }
        if options.has("--all --branches") {
            return every_branch(self.force || options.has("--prune"));
        }
        let refspecs = options.operands.get(1..).unwrap_or_default();
        let mut verdict = match refspecs {
            _ if self.publishes_tags() => Verdict::confirm("it publishes tags"),
            _ if !settings.are_known() => unsure(),
            [] if self.remote.contains(UNKNOWN) => unsure(),
            _ => Verdict::AUTO,
        };
        if refspecs.is_empty() && !options.has("--tags") {
            verdict = verdict.and(self.by_default());
        }
        for refspec in refspecs.iter().take_while(|_| self.budget.has_time()) {
            verdict = verdict.and(self.as_written(refspec));
        }
        verdict
    }

    fn publishes_tags(&self) -> bool {
        let has_tags = || {
            let first = self.repository.ask(&["for-each-ref", "--count=1", "refs/tags"]);
            first.is_some_and(|it| !it.is_empty()) || !self.repository.changes.tags.is_empty()
        };
        let follows =
            self.settings.is_on("push.followTags") && !self.options.has("--no-follow-tags");
        self.options.has("--tags")
            || self.options.has("--follow-tags")
            || self.options.operands.get(1) == Some(&"tag")
            || (follows && has_tags())
    }

    fn configured(&self) -> Vec<&str> {
        self.settings.all(&format!("remote.{}.push", self.remote))
    }

    fn mode(&self) -> &str {
        self.settings.get("push.default").unwrap_or("simple")
    }

    /// Judges a push with no refspec on the command line.
    fn by_default(&self) -> Verdict {
        let configured = self.configured();
        if !configured.is_empty() {
            let refspecs = configured.iter().take_while(|_| self.budget.has_time());
            return refspecs.map(|it| self.refspec(it)).fold(Verdict::AUTO, Verdict::and);
        }
        match (self.mode(), self.head) {
            ("nothing", _) => Verdict::AUTO,
            ("matching", _) => every_branch(self.force),
            (_, Head::Branch(branch)) => self.refspec(&self.by_mode(branch)),
            _ => unsure(),
        }
    }

    /// The settings say where a branch goes that is named without a destination.
    fn as_written(&self, refspec: &str) -> Verdict {
        let source = short(refspec.trim_start_matches('+'));
        let plus = if refspec.starts_with('+') { "+" } else { "" };
        if self.options.has("-d --delete") {
            return self.refspec(&format!(":{source}"));
        }
        if refspec.contains([':', '*']) || source == "HEAD" || source == "@" {
            return self.refspec(refspec);
        }
        let mut verdict = Verdict::AUTO;
        for head in self.repository.earlier(source).unwrap_or_else(|| vec![Head::on(source)]) {
            let Head::Branch(branch) = head else { return unsure() };
            let mapped = self.configured().into_iter().find_map(|it| map(it, &branch));
            let mapped = mapped.unwrap_or_else(|| self.by_mode(&branch));
            verdict = verdict.and(self.refspec(&format!("{plus}{mapped}")));
        }
        verdict
    }

    fn by_mode(&self, branch: &str) -> String {
        let target = match self.mode() {
            "upstream" | "tracking" => self.settings.upstream(branch).unwrap_or(branch),
            mode if mode.contains(UNKNOWN) => mode,
            _ => branch,
        };
        format!("{branch}:{target}")
    }

    /// Judges a refspec that no setting changes any further.
    fn refspec(&self, refspec: &str) -> Verdict {
        let force = self.force || refspec.starts_with('+');
        let refspec = refspec.trim_start_matches('+');
        let (source, target) = refspec.rsplit_once(':').unwrap_or((refspec, refspec));
        let branch = match (short(target), self.head) {
            _ if refspec.starts_with('^') => return Verdict::AUTO,
            _ if refspec == ":" || refspec.contains('*') => {
                return every_branch(force || self.options.has("--prune"));
            }
            ("HEAD" | "@", Head::Branch(branch)) => &**branch,
            ("HEAD" | "@" | "", _) => return unsure(),
            (name, _) if name.contains(UNKNOWN) || name.contains("@{") => return unsure(),
            (name, _) => name,
        };
        if !self.repository.rules.protects(branch) {
            return match self.is_tag(branch) {
                true => Verdict::confirm("it publishes tags"),
                false => Verdict::AUTO,
            };
        }
        if source.is_empty() {
            Verdict::refuse(format!("it deletes the protected branch {branch}"))
        } else if force {
            Verdict::refuse(format!("it force-pushes to the protected branch {branch}"))
        } else {
            Verdict::confirm(format!("it pushes to the protected branch {branch}"))
        }
    }

    fn is_tag(&self, name: &str) -> bool {
        let numbers = name.trim_start_matches('v').split('.').take(3);
        let is_version = numbers.filter(|it| it.starts_with(char::is_numeric)).count() == 3;
        is_version || name.starts_with("tags/") || self.repository.has_tag(name)
    }
}

/// Returns what a refspec of the settings makes of a branch, if the refspec covers that branch.
fn map(configured: &str, branch: &str) -> Option<String> {
    let plus = if configured.starts_with('+') { "+" } else { "" };
    let (source, target) = configured.trim_start_matches('+').split_once(':')?;
    let full = format!("refs/heads/{branch}");
    let target = match source.split_once('*') {
        Some((start, end)) => target.replacen('*', full.strip_prefix(start)?.strip_suffix(end)?, 1),
        None if short(source) == branch => target.into(),
        None => return None,
    };
    Some(format!("{plus}{branch}:{target}"))
}

fn every_branch(force: bool) -> Verdict {
    match force {
        true => Verdict::refuse("it force-pushes every branch, the protected ones too"),
        false => Verdict::confirm("it pushes every branch, the protected ones too"),
    }
}

fn unsure() -> Verdict {
    Verdict::confirm("it pushes, and the gate cannot tell to which branch; name it")
}
