//! Follows the commands that move HEAD or make branches, and judges those that merge.

use super::repository::{Head, Repository};
use super::settings::{Edit, Settings, short};
use crate::Verdict;
use crate::options::Options;
use crate::shell::UNKNOWN;

impl Repository<'_> {
    /// Follows `checkout` and `switch`.
    pub fn switch(&mut self, options: &Options) {
        let named = &options.operands[..options.before_separator.unwrap_or(options.operands.len())];
        let start = named.first().copied();
        if let Some(name) = options.value("-B -C --force-create") {
            self.create(name, start, options);
            self.move_to(vec![Head::on(name)]);
        } else if let Some(name) = options.value("-b -c --create --orphan") {
            self.create_and_switch(name, start, options);
        } else if options.has("-d --detach") {
            self.move_to(vec![Head::Detached]);
        } else if let ([name], [_]) = (named, &options.operands[..]) {
            match name.split_once('/') {
                Some((_, own)) if options.has("-t --track") => {
                    self.create_and_switch(own, start, options)
                }
                _ if options.has("-p --patch") => {}
                _ => self.switch_to(name),
            }
        }
    }

    pub fn create_and_switch(&mut self, name: &str, start: Option<&str>, options: &Options) {
        // Git refuses a name that is taken. In a chain of `&&`, nothing more would then run.
        if self.has_branch(name) && self.condition.is_none() {
            return self.perhaps_move_to(Head::on(name));
        }
        self.create(name, start, options);
        self.move_to(vec![Head::on(name)]);
    }

    pub fn switch_to(&mut self, name: &str) {
        if let Some(heads) = self.earlier(name) {
            return self.move_to(heads);
        }
        let is_branch = || {
            name.contains(UNKNOWN)
                || self.rules.protects(name)
                || self.has_branch(name)
                || self.has_remote_branch(name)
        };
        let commit = format!("{name}^{{commit}}");
        if ["HEAD", "@", "."].contains(&name) {
            return;
        }
        if is_branch() {
            self.move_to(vec![Head::on(name)]);
        } else if self.ask(&["rev-parse", "--verify", "--end-of-options", &commit]).is_some() {
            self.move_to(vec![Head::Detached]);
        } else if self.changes.has_fetched && !name.contains('.') && !self.dir.join(name).exists() {
            self.move_to(vec![Head::on(name)]);
        }
    }

    /// A new branch may track the one that it starts from, and a push may then go there.
    fn create(&mut self, name: &str, start: Option<&str>, options: &Options) {
        let settings = self.settings();
        let mode = match options.value("--track") {
            _ if options.has("--no-track") => "false",
            Some("inherit") => "inherit",
            _ if options.has("-t --track") => "always",
            _ => settings.get("branch.autoSetupMerge").unwrap_or("true"),
        };
        let start = start.map_or_else(|| self.current_name(), String::from);
        let upstream = match mode {
            "false" | "simple" => None,
            "inherit" => settings.upstream(&start),
            "always" => settings.on_remote(&start).or(Some(&start)),
            _ if start.contains(UNKNOWN) && !options.operands.is_empty() => Some(start.as_str()),
            _ => settings.on_remote(&start),
        };
        if let Some(upstream) = upstream {
            self.track(name, Some(upstream));
        }
        self.changes.branches.push(name.into());
    }

    pub fn track(&mut self, branch: &str, upstream: Option<&str>) {
        self.changes.edits.push(Edit::set(format!("branch.{branch}.merge"), upstream));
    }

    pub fn current_name(&self) -> String {
        match &self.heads()[..] {
            [Head::Branch(name)] => name.to_string(),
            [Head::Detached] => "HEAD".into(),
            _ => UNKNOWN.into(),
        }
    }

    /// Judges `git branch`.
    pub fn branch(&mut self, options: &Options) -> Verdict {
        let (upstream, renames) =
            (options.value("-u --set-upstream-to"), options.has("-m -M --move"));
        if upstream.is_some() || options.has("--unset-upstream") {
            let branch =
                options.operands.first().map_or_else(|| self.current_name(), |it| it.to_string());
            let settings = self.settings();
            self.track(&branch, upstream.map(|name| settings.on_remote(name).unwrap_or(name)));
        } else if renames && let Some((new, old)) = options.operands.split_last() {
            let current = self.current_name();
            let old = old.first().copied().unwrap_or(&current);
            self.track(new, self.settings().upstream(old));
            self.changes.branches.push(new.to_string());
            if old == current {
                self.move_to(vec![Head::on(new)]);
            }
        } else if let [name, start @ ..] = &options.operands[..]
            && !options.has("-d -D -l -a -r --delete --list --contains --merged --no-merged")
        {
            self.create(name, start.first().copied(), options);
            if options.has("-f --force") {
                let start = start.first().map_or_else(|| self.current_name(), |it| it.to_string());
                return self.merge_into(&Head::on(name), &[&start]);
            }
        }
        Verdict::AUTO
    }

    /// Judges a merge into the current branch. With no source, the branch's upstream is merged.
    pub fn merge(&self, sources: &[&str]) -> Verdict {
        let sources = if sources.is_empty() { &["@{u}"] } else { sources };
        let heads = self.heads();
        heads.iter().map(|head| self.merge_into(head, sources)).fold(Verdict::AUTO, Verdict::and)
    }

    pub fn merge_into(&self, head: &Head, sources: &[&str]) -> Verdict {
        match head {
            Head::Branch(branch) if self.rules.protects(branch) => {
                let settings = self.settings();
                match sources.iter().all(|source| self.is_own(source, branch, &settings)) {
                    true => Verdict::AUTO,
                    false => {
                        Verdict::confirm(format!("it merges into the protected branch {branch}"))
                    }
                }
            }
            Head::Unknown if sources != ["@{u}"] => {
                Verdict::confirm("it merges, and the gate cannot tell into which branch")
            }
            _ => Verdict::AUTO,
        }
    }

    /// A branch's own past, or its copy on a remote, adds nothing to it.
    fn is_own(&self, source: &str, branch: &str, settings: &Settings) -> bool {
        let source = source.split(['~', '^']).next().unwrap_or(source);
        if let Some(heads) = self.earlier(source) {
            return heads == [Head::on(branch)];
        }
        let (name, suffix) = source.split_at(source.find("@{").unwrap_or(source.len()));
        let is_itself = ["", "@", "HEAD", branch].contains(&short(name));
        match suffix.to_lowercase().as_str() {
            "" => is_itself || settings.on_remote(name) == Some(branch),
            "@{u}" | "@{upstream}" | "@{push}" if is_itself && settings.are_known() => {
                let is_local = settings.get(&format!("branch.{branch}.remote")) == Some(".");
                settings.upstream(branch).is_none_or(|it| !is_local && self.rules.protects(it))
            }
            _ => false,
        }
    }

    /// `git rebase UPSTREAM BRANCH` switches first, and brings in commits as a merge does.
    pub fn rebase(&mut self, options: &Options) -> Verdict {
        if let Some(branch) = options.operands.get(1) {
            self.switch_to(branch);
        }
        match options.value("--onto").or(options.operands.first().copied()) {
            Some(base) if self.is_ancestor(base) => Verdict::AUTO,
            base => self.merge(base.as_slice()),
        }
    }

    /// Says whether a commit is an ancestor of HEAD. It can tell only for a commit named by its
    /// hash, while HEAD is still where it is on disk.
    fn is_ancestor(&self, name: &str) -> bool {
        let hash = name.split(['~', '^']).next().unwrap_or(name);
        hash.len() >= 7
            && hash.bytes().all(|byte| byte.is_ascii_hexdigit())
            && self.changes.has_not_moved()
            && self.ask(&["merge-base", "--is-ancestor", name, "HEAD"]).is_some()
    }

    /// A refspec such as `topic:main` moves a local branch.
    pub fn fetch(&mut self, refspecs: &[&str]) -> Verdict {
        self.changes.has_fetched = true;
        let mut verdict = Verdict::AUTO;
        for (source, target) in refspecs.iter().filter_map(|it| it.split_once(':')) {
            let (source, target) = (source.trim_start_matches('+'), short(target));
            self.changes.branches.push(target.into());
            if self.rules.protects(target) {
                verdict = verdict.and(self.merge_into(&Head::on(target), &[source]));
            }
        }
        verdict
    }
}
