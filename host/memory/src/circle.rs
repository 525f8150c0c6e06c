//! Decides whose tasks a run may be told of, so that one client's work stays out of another's prompt.

use serde::{Deserialize, Serialize};

use super::identity::{Identity, is_url_mark, marks_of};
use hermes_core::history::TaskRecord;

/// A circle holds the tasks of one repository, and those whose repository is not recorded. For a
/// task that a token has submitted, it leaves out the tasks of other tokens.
#[derive(Clone)]
pub struct Circle(Source);

/// A source says where a task comes from.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Source {
    marks: Vec<String>,
    token: Option<String>,
}

impl Circle {
    pub fn new(repository: &Identity, token: Option<String>) -> Self {
        Self(Source { marks: repository.sought(), token })
    }

    pub fn holds(&self, task: &TaskRecord) -> bool {
        self.admits(&Source::of(task))
    }

    pub(super) fn admits(&self, source: &Source) -> bool {
        let tokens = self.0.token.as_ref().zip(source.token.as_ref());
        tokens.is_none_or(|(own, other)| own == other)
            && (source.marks.is_empty() || self.is_repository_of(source))
    }

    /// Two projects that were started from one template share their first commit. So where both
    /// have an origin, only that counts.
    pub(super) fn is_repository_of(&self, source: &Source) -> bool {
        let have_origins = self.0.has_origin() && source.has_origin();
        let mut shared = source.marks.iter().filter(|mark| self.0.marks.contains(mark));
        shared.any(|mark| !have_origins || is_url_mark(mark))
    }
}

impl Source {
    pub fn of(task: &TaskRecord) -> Self {
        let has_place = !task.repository.is_empty() || task.repo.is_some() || !task.dir.is_empty();
        Self {
            marks: if has_place { marks_of(task) } else { Vec::new() },
            token: task.token.clone(),
        }
    }

    fn has_origin(&self) -> bool {
        self.marks.iter().any(|mark| is_url_mark(mark))
    }
}
