//! Decides what to do when an agent gives up or dies. The runners carry the decision out.

use std::time::Duration;

use super::pipes::Exit;
use super::setback::{Cure, Setback};
use super::{RunSpec, Session};
use hermes_core::agent::AgentEvent;
use hermes_util::text::one_line;

impl Setback {
    /// A process that ends by itself before it has begun would do so again.
    pub fn exited(exit: &Exit, had_begun: bool) -> Self {
        let cure = if had_begun || exit.was_killed { Cure::NewProcess } else { Cure::Nothing };
        let advice = match exit.was_killed {
            true => "It may have run out of memory: free some, or run fewer tasks at once.",
            false => "Check the agent's installation with `hermes-host doctor`.",
        };
        Self { cause: format!("The agent exited with no result ({exit})"), cure, advice }
    }
}

#[derive(Debug, PartialEq)]
pub enum Remedy {
    /// The runner is to say this message in the same session after the delay, in a new process if
    /// the old one is gone.
    GoOn {
        delay: Duration,
        message: &'static str,
    },
    StartAfresh,
    /// The runner is to end the run with this message.
    GiveUp(String),
}

impl Remedy {
    /// Returns what the host is told of this remedy.
    pub fn announcement(&self, setback: &Setback) -> AgentEvent {
        let notice =
            |action| AgentEvent::Notice(format!("{}; {action}", one_line(&setback.cause, 800)));
        match self {
            Self::GoOn { delay, .. } if setback.cure == Cure::Waiting => {
                AgentEvent::Retrying { delay: *delay, reason: one_line(&setback.cause, 300) }
            }
            Self::GoOn { .. } => notice("resuming its session"),
            Self::StartAfresh => notice("starting afresh"),
            Self::GiveUp(message) => AgentEvent::Failed(message.clone()),
        }
    }
}

/// A recovery counts the remedies of one run.
pub struct Recovery {
    waits: Vec<Duration>,
    tried: Vec<Cure>,
    /// These fields hold the causes since the model last answered, and how many of them were waited
    /// out.
    causes: Vec<String>,
    waits_in_a_row: usize,
}

impl Recovery {
    pub fn new(waits: &[Duration]) -> Self {
        Self { waits: waits.into(), tried: Vec::new(), causes: Vec::new(), waits_in_a_row: 0 }
    }

    /// The model has answered, so the next outage is a new one.
    pub fn progressed(&mut self) {
        self.causes.clear();
        self.waits_in_a_row = 0;
    }

    pub fn remedy(&mut self, setback: &Setback) -> Remedy {
        let tries = self.tried.iter().filter(|cure| **cure == setback.cure).count();
        let at_once = |message| Remedy::GoOn { delay: Duration::ZERO, message };
        let remedy = match setback.cure {
            Cure::Waiting if tries < MOST_WAITS && self.waits_in_a_row < self.waits.len() => {
                self.waits_in_a_row += 1;
                Remedy::GoOn { delay: self.waits[self.waits_in_a_row - 1], message: AFTER_OUTAGE }
            }
            Cure::Nudge if tries < MOST_NUDGES => at_once(AFTER_BAD_TURN),
            Cure::NewProcess if tries < MOST_NEW_PROCESSES => at_once(AFTER_DEATH),
            Cure::FreshSession if tries == 0 => Remedy::StartAfresh,
            _ => return Remedy::GiveUp(self.last_words(setback, tries)),
        };
        self.tried.push(setback.cure);
        self.causes.push(setback.cause.clone());
        remedy
    }

    /// A remedy may fail for a reason of its own, which must not hide why it was needed.
    fn last_words(&self, setback: &Setback, tries: usize) -> String {
        let mut words = format!("{}.", setback.cause);
        match (setback.cure, tries) {
            (_, 0) => {}
            (Cure::FreshSession, _) => words += " One fresh session has already been tried.",
            _ => words += &format!(" The host has tried {} times.", tries + 1),
        }
        let began_otherwise =
            self.tried[self.tried.len() - self.causes.len()..].first() != Some(&setback.cure);
        if let Some(first) = self.causes.first().filter(|_| began_otherwise) {
            words += &format!(" Before that: {first}.");
        }
        format!("{words} {}", setback.advice)
    }
}

/// Returns what a session that replaces another is told: the task, what has changed, and the last
/// message.
pub async fn fresh_prompt(spec: &RunSpec, last_message: Option<&str>) -> String {
    let mut prompt = format!("{}\n\n{FRESH_START}", spec.prompt);
    if let Some(changes) = &spec.describe_changes {
        let changes = changes.describe().await;
        if !changes.trim().is_empty() {
            prompt += &format!("\n\nWhat has changed so far:\n\n{changes}");
        }
    }
    let opening = match &spec.session {
        Session::Resume { message, .. } => Some(message.as_str()),
        Session::New(_) => None,
    };
    let later = last_message.filter(|message| Some(*message) != opening);
    for message in opening.into_iter().chain(later).filter(|message| *message != spec.prompt) {
        prompt += &format!("\n\nIt was also sent this, which still holds:\n\n{message}");
    }
    prompt
}

/// A run waits at most this many times, over all of its outages.
const MOST_WAITS: usize = 30;
const MOST_NUDGES: usize = 2;
const MOST_NEW_PROCESSES: usize = 3;
const AFTER_OUTAGE: &str = "Supervisor: the model service was out of reach. Go on with the task.";
const AFTER_BAD_TURN: &str =
    "Supervisor: your last turn was cut short. Go on with the task, in smaller steps.";
const AFTER_DEATH: &str = "Supervisor: your process died, perhaps for lack of memory, and so did \
    your commands. Check what your last step did, and go on with the task.";
const FRESH_START: &str = "An earlier session on this task was cut off. Look at what it has done to \
    the files before you go on.";

#[cfg(test)]
mod tests {
    use super::*;

    fn setback(cause: &str, cure: Cure) -> Setback {
        Setback { cause: cause.into(), cure, advice: "Advice." }
    }

    fn tries(cure: Cure, between: impl Fn(&mut Recovery)) -> usize {
        let mut recovery = Recovery::new(&[Duration::from_secs(1); 4]);
        let goes_on = |_: &usize| {
            between(&mut recovery);
            !matches!(recovery.remedy(&setback("Cause", cure)), Remedy::GiveUp(_))
        };
        (0..1000).take_while(goes_on).count()
    }

    #[test]
    fn each_cure_is_bounded_even_if_the_model_answers_in_between() {
        let cures =
            [Cure::Waiting, Cure::Nudge, Cure::NewProcess, Cure::FreshSession, Cure::Nothing];
        assert_eq!(cures.map(|cure| tries(cure, |_| {})), [4, 2, 3, 1, 0]);
        assert_eq!(cures.map(|cure| tries(cure, Recovery::progressed)), [30, 2, 3, 1, 0]);
    }

    #[test]
    fn the_last_words_keep_the_first_cause() {
        let mut recovery = Recovery::new(&[]);
        recovery.remedy(&setback("It died", Cure::NewProcess));
        let expected = Remedy::GiveUp("No start. Before that: It died. Advice.".into());
        assert_eq!(recovery.remedy(&setback("No start", Cure::Nothing)), expected);
    }
}
