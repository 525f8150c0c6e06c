//! Has a component review a change, and validates what it says.

use super::Plugin;
use super::bindings::exports::hermes::plugin::reviewer::{self, Advice, Finding, Opinion};
use super::guest::{Guest, call};
use super::sandbox::Reach;
use hermes_core::pattern::Brief;
use hermes_core::review::{Review, ReviewAdvice, ReviewFinding, Submission};
use hermes_util::text::one_line;

impl Plugin {
    pub fn is_reviewer(&self) -> bool {
        self.loaded
            .as_ref()
            .is_ok_and(|it| it.guest.as_ref().is_some_and(|it| it.reviewer.is_some()))
    }

    /// The task's workspace shows the change. A reviewer that fails, in any way, holds it.
    pub async fn review(&self, task: &Brief, submission: &Submission) -> Review {
        let Opinion { advice, findings, .. } = match self.opinion(task, submission).await {
            Ok(opinion) => opinion,
            Err(why) => return Review::failed(&self.name, &one_line(&why, LONGEST_TEXT)),
        };
        let advice = match advice {
            Advice::Proceed => ReviewAdvice::Proceed,
            Advice::SendBack => ReviewAdvice::SendBack,
            Advice::Ask => ReviewAdvice::Ask,
            Advice::Hold => ReviewAdvice::Hold,
        };
        let safe = |Finding { path, line, message, .. }| {
            let path = path.map(|path| one_line(&path, LONGEST_TEXT));
            ReviewFinding::new(path, line, one_line(&message, LONGEST_TEXT))
        };
        let omitted = findings.len().checked_sub(MOST_FINDINGS).filter(|more| *more > 0);
        let omitted =
            omitted.map(|more| ReviewFinding::new(None, None, format!("And {more} more.")));
        let findings = findings.into_iter().take(MOST_FINDINGS).map(safe).chain(omitted);
        Review::new(&self.name, advice, findings.collect())
    }

    async fn opinion(&self, task: &Brief, submission: &Submission) -> Result<Opinion, String> {
        let guest = self.loaded.as_ref()?.guest.as_ref().filter(|guest| guest.reviewer.is_some());
        let guest = guest.ok_or_else(|| format!("it is a {} plugin", self.kind()))?;
        if self.has_changed() {
            return Err("its file has changed since it was granted. Grant it again".into());
        }
        let opinion = guest.review(task, submission).await?;
        if opinion.is_err() {
            guest.health().note("call_review", &opinion);
        }
        opinion
    }
}

impl Guest {
    /// The inner error is the reviewer's own.
    pub(super) async fn review(
        &self,
        task: &Brief,
        submission: &Submission,
    ) -> Result<Result<Opinion, String>, String> {
        let Submission { is_landing, pattern, summary, check, proven, warnings } =
            submission.clone();
        let submission = reviewer::Submission {
            moment: if is_landing { "landing" } else { "finish" }.into(),
            warnings: warnings.into_iter().map(|it| (it.kind.to_string(), it.detail)).collect(),
            extra: Vec::new(),
            pattern,
            summary,
            check,
            proven,
        };
        let reach = task.workspace.clone().map_or(Reach::Nothing, Reach::Workspace);
        call!(self, reach, reviewer.call_review(&task.into(), &submission))
    }
}

const MOST_FINDINGS: usize = 50;
const LONGEST_TEXT: usize = 500;
