//! This module shows a repository as one git command will find it: what is on disk, and what the
//! commands before it in the same script will have done.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::query::Queries;
use super::settings::{Edit, Settings, short};
use crate::rules::Rules;
use crate::shell::UNKNOWN;

#[derive(Clone, PartialEq)]
pub enum Head {
    Branch(Rc<str>),
    Detached,
    Unknown,
}

impl Head {
    pub fn on(branch: &str) -> Self {
        if branch.contains(UNKNOWN) { Self::Unknown } else { Self::Branch(branch.into()) }
    }
}

/// This holds what earlier commands will have changed. A place in the history is a list of heads,
/// since the shell may have skipped a switch, or git may have refused it.
#[derive(Default)]
pub struct ScriptEffects {
    /// The history lists where HEAD has been since the start of the script. It is empty if HEAD has
    /// not moved.
    history: Vec<Vec<Head>>,
    /// This holds the condition under which the last switches ran, and where HEAD is if they did
    /// not.
    skipped: Option<(usize, Vec<Head>)>,
    pub branches: Vec<String>,
    pub tags: Vec<String>,
    pub edits: Vec<Edit>,
    pub has_fetched: bool,
}

impl ScriptEffects {
    /// Returns the starting state of a repository that the script makes.
    pub fn starting_on(head: Head) -> Self {
        Self { history: vec![vec![head]], has_fetched: true, ..Self::default() }
    }

    pub fn has_not_moved(&self) -> bool {
        self.history.is_empty()
    }

    /// This must be called before each command, with that command's condition.
    pub fn resume(&mut self, condition: Option<usize>) {
        if let Some((_, others)) = self.skipped.take_if(|(known, _)| Some(*known) != condition)
            && let Some(heads) = self.history.last_mut()
        {
            widen(heads, others);
        }
    }
}

pub struct Repository<'a> {
    pub rules: &'a Rules,
    pub queries: &'a Queries<'a>,
    /// Git is asked in this folder.
    pub dir: PathBuf,
    /// A repository is not visible on another machine, or where its folder is not known.
    pub is_visible: bool,
    pub condition: Option<usize>,
    pub changes: &'a mut ScriptEffects,
    pub global_edits: &'a [Edit],
    /// These edits come from `-c` and the environment.
    pub own_edits: &'a [Edit],
}

impl Repository<'_> {
    pub fn ask(&self, arguments: &[&str]) -> Option<Rc<str>> {
        self.is_visible.then(|| self.queries.ask(&self.dir, arguments))?
    }

    pub fn settings(&self) -> Settings {
        // A repository that is yet to be made will have the user's settings.
        let dir = self.dir.ancestors().find(|dir| dir.is_dir()).unwrap_or(Path::new("/"));
        let stored = self.queries.ask(dir, &["config", "--list", "-z"]);
        Settings {
            stored,
            edits: [self.global_edits, &self.changes.edits, self.own_edits].concat(),
        }
    }

    /// Returns every place where HEAD may be.
    pub fn heads(&self) -> Vec<Head> {
        if let Some(heads) = self.changes.history.last() {
            return heads.clone();
        }
        vec![match self.ask(&["symbolic-ref", "--quiet", "HEAD"]) {
            Some(name) => Head::on(short(&name)),
            None if self.ask(&["rev-parse", "--git-dir"]).is_some() => Head::Detached,
            None => Head::Unknown,
        }]
    }

    pub fn move_to(&mut self, heads: Vec<Head>) {
        let current = self.heads();
        if let Some(condition) = self.condition {
            self.changes.skipped.get_or_insert((condition, current.clone()));
        }
        if self.changes.history.is_empty() {
            self.changes.history.push(current);
        }
        self.changes.history.push(heads);
    }

    /// Notes a switch that git may refuse.
    pub fn perhaps_move_to(&mut self, head: Head) {
        let mut heads = self.heads();
        widen(&mut heads, vec![head]);
        self.move_to(heads);
    }

    /// Returns what `-` or `@{-2}` means, if the name has one of those forms.
    pub fn earlier(&self, name: &str) -> Option<Vec<Head>> {
        let steps: usize = match name {
            "-" => 1,
            _ => name.strip_prefix("@{-")?.strip_suffix('}')?.parse().ok()?,
        };
        let history = &self.changes.history;
        if let Some(heads) = history.iter().rev().nth(steps) {
            return Some(heads.clone());
        }
        let on_disk = format!("@{{-{}}}", steps - history.len().saturating_sub(1));
        Some(vec![match self.ask(&["rev-parse", "--symbolic-full-name", &on_disk]).as_deref() {
            Some("") => Head::Detached,
            Some(name) => Head::on(short(name)),
            None => Head::Unknown,
        }])
    }

    pub fn has_branch(&self, name: &str) -> bool {
        self.changes.branches.iter().any(|it| it == name) || self.has_ref("heads", name)
    }

    pub fn has_tag(&self, name: &str) -> bool {
        self.changes.tags.iter().any(|it| it == name) || self.has_ref("tags", name)
    }

    pub fn has_remote_branch(&self, name: &str) -> bool {
        self.has_ref("remotes/*", name)
    }

    fn has_ref(&self, kind: &str, name: &str) -> bool {
        let pattern = format!("refs/{kind}/{name}");
        let listed = self.ask(&["for-each-ref", "--count=100", "--format=%(refname)", &pattern]);
        // A pattern also matches the refs below it.
        listed.is_some_and(|listed| listed.lines().any(|it| it.ends_with(&format!("/{name}"))))
    }
}

/// Past a handful of possibilities, HEAD is as good as unknown.
fn widen(heads: &mut Vec<Head>, others: Vec<Head>) {
    for other in others {
        let other = if heads.len() < MOST_HEADS { other } else { Head::Unknown };
        if !heads.contains(&other) {
            heads.push(other);
        }
    }
}

const MOST_HEADS: usize = 8;
