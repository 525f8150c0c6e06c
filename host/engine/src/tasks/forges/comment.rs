//! Keeps the host's one comment on an issue, and on a pull request, up to date.

use anyhow::{Error, Result};

use super::Poll;
use super::case::{Case, Outstanding, OwnComment, Stop, key_of};
use hermes_core::forge::{Fate, inert, quoted};
use hermes_util::text::{clip, short_digest, short_id};
use hermes_wasm::forge::{Remark, Subject};

/// A standing says how far a case has got.
pub enum Standing {
    Working,
    Asking {
        text: String,
        choices: Vec<String>,
    },
    AwaitsOperator,
    Landed,
    NotLanded(String),
    /// The agent has said this.
    ChangedNothing(String),
    Failed(String),
    Stopped(Stop),
    Ended(Fate),
}

impl Standing {
    pub fn is_final(&self, case: &Case) -> bool {
        match self {
            Self::Ended(_) => true,
            Self::Working | Self::Asking { .. } | Self::AwaitsOperator | Self::NotLanded(_) => {
                false
            }
            Self::Landed | Self::ChangedNothing(_) | Self::Failed(_) | Self::Stopped(_) => {
                case.pull.is_none()
            }
        }
    }

    /// Says whether a pull request's reviewers could not tell this from its commits.
    fn is_news_to_reviewers(&self) -> bool {
        !matches!(self, Self::Working | Self::Landed | Self::Ended(_))
    }
}

pub fn is_own(remark: &Remark) -> bool {
    remark.text.starts_with(MARKER)
}

impl Poll<'_> {
    pub(super) async fn report(&self, case: &mut Case, standing: &Standing) -> Result<()> {
        let text = self.words(case, standing);
        for subject in case.subjects() {
            let is_issue = matches!(subject, Subject::Issue(_));
            if is_issue
                || standing.is_news_to_reviewers()
                || case.comments.contains_key(&key_of(&subject))
            {
                self.put(case, &subject, &text).await?;
            }
        }
        Ok(())
    }

    async fn put(&self, case: &mut Case, subject: &Subject, text: &str) -> Result<()> {
        let (service, digest) = (self.service_of(subject), short_digest(text));
        let mut own = case.comments.get(&key_of(subject)).cloned().unwrap_or_default();
        if own.digest == digest {
            return Ok(());
        }
        if own.marker.is_empty() {
            own.marker = format!("{MARKER}{} -->", uuid::Uuid::new_v4().simple());
        } else if own.id.is_none() {
            // The host may have died just after it had written the comment.
            let remarks = service.remarks(subject).await.map_err(Error::msg)?;
            own.id =
                remarks.into_iter().find(|it| it.text.starts_with(&own.marker)).map(|it| it.id);
        }
        case.comments.insert(key_of(subject), OwnComment { digest: String::new(), ..own.clone() });
        self.save(case).await?;
        let text = format!("{}\n\n{text}", own.marker);
        let id = service.comment(subject, &text, own.id.as_deref()).await.map_err(Error::msg)?;
        case.comments.insert(key_of(subject), OwnComment { id: Some(id), digest, ..own });
        Ok(())
    }

    fn words(&self, case: &Case, standing: &Standing) -> String {
        let quote =
            |text: &str| quoted(&clip(&self.tasks.config.redactor.text(text), LONGEST_QUOTE));
        let again = match case.issue {
            Some(_) => {
                "To have it go on, take the label off the issue and put it on again. Comments on the issue are read only then."
            }
            None => "The operator can go on with `continue` and `land`.",
        };
        let mut text = match standing {
            Standing::Working if case.pull.is_some() => {
                "The agent is working on a follow-up.".into()
            }
            Standing::Working => "The task is queued or running.".into(),
            Standing::Asking { text, choices } => {
                let choices: String =
                    choices.iter().map(|choice| format!("\n- {choice}")).collect();
                let question = quote(&format!("{text}\n{choices}"));
                format!(
                    "The agent asks:\n\n{question}\nA comment by anybody with write access answers it."
                )
            }
            Standing::AwaitsOperator => "The task waits for the host's operator.".into(),
            Standing::Landed if case.pull.is_some() => {
                "The pull request is ready for review. A writer's comment there starts a follow-up."
                    .into()
            }
            Standing::Landed => "The change has been pushed to a branch.".into(),
            Standing::NotLanded(why) => {
                let task = case.tasks.last().map(|id| short_id(id)).unwrap_or_default();
                format!(
                    "The change is made, but could not be proposed yet:\n\n{}\nThe operator can act on \
                     that with `hermes-host land {task} --pr`. {}",
                    quote(why),
                    if case.pull.is_none() { again } else { "" }
                )
            }
            Standing::ChangedNothing(words) if case.pull.is_some() => {
                format!(
                    "The follow-up changed nothing, so the pull request is as it was:\n\n{}",
                    quote(words)
                )
            }
            Standing::ChangedNothing(words) => {
                format!("The agent changed nothing:\n\n{}\n{again}", quote(words))
            }
            Standing::Failed(why) if case.pull.is_some() => {
                format!(
                    "The follow-up has failed, so nothing was pushed. The next one starts without its changes:\n\n{}",
                    quote(why)
                )
            }
            Standing::Failed(why) => format!("The task has failed:\n\n{}\n{again}", quote(why)),
            Standing::Stopped(stop) => format!("{} {again}", self.why_stopped(*stop)),
            Standing::Ended(Fate::Merged) => "The pull request has been merged.".into(),
            Standing::Ended(Fate::Closed) => {
                format!("The pull request was closed unmerged. {again}")
            }
        };
        text += match case
            .outstanding
            .filter(|_| !matches!(standing, Standing::Working | Standing::Ended(_)))
        {
            Some(Outstanding::Conflict) => "\n\nThe branch conflicts with its base.",
            Some(Outstanding::FailedCheck) => {
                "\n\nA check is red. A follow-up starts once the others have reported, or in 20 minutes."
            }
            None => "",
        };
        let facts = [
            case.pull_url.as_deref().map(inert),
            (case.rounds > 0)
                .then(|| format!("round {} of {}", case.rounds, self.table.max_rounds)),
            case.tasks.last().map(|id| format!("task {}", short_id(id))),
        ];
        text += "\n\nhermes-host";
        text.extend(facts.iter().flatten().map(|fact| format!(" · {fact}")));
        text
    }

    fn why_stopped(&self, stop: Stop) -> String {
        match stop {
            Stop::Withdrawn => {
                "The work is cancelled, because the issue was closed or lost its label.".into()
            }
            Stop::EditedByOutsider => {
                "The issue is not taken, because it may have been edited after it \
                was labelled, and its author has no write access. Read it again."
                    .into()
            }
            Stop::NoRoundsLeft => {
                format!(
                    "The host has stopped, because all {} rounds (max-rounds) are used.",
                    self.table.max_rounds
                )
            }
            Stop::NoMoneyLeft => {
                "The host has stopped, because the budget (cost-cap) is spent.".into()
            }
            Stop::TakenOver => {
                "The host has stopped, because its operator has removed the task's work.".into()
            }
        }
    }
}

const MARKER: &str = "<!-- hermes-host ";
const LONGEST_QUOTE: usize = 6000;
