//! Asks the person at the terminal.

use std::io::{IsTerminal, Write};

use async_trait::async_trait;
use rustix::termios::{QueueSelector, tcflush};
use tokio::sync::{Mutex, mpsc};

use super::output::{Style, log_styled};
use hermes_core::approver::{Answer, Approver, Question};

pub struct Terminal(());

/// Typed lines are read from the first question on. Holding the lock keeps questions apart.
static LINES: Mutex<Option<mpsc::UnboundedReceiver<String>>> = Mutex::const_new(None);

impl Terminal {
    /// Returns `None` unless somebody can both see a question and type an answer.
    pub fn open() -> Option<Self> {
        let is_attended = std::io::stdin().is_terminal() && std::io::stderr().is_terminal();
        is_attended.then_some(Self(()))
    }

    pub async fn confirm(&self, question: &str) -> bool {
        matches!(self.ask(question, "[y/N] ").await.to_lowercase().as_str(), "y" | "yes")
    }

    async fn answer_agent(&self, Question { text, choices, .. }: &Question) -> Answer {
        let numbered =
            choices.iter().zip(1..).map(|(choice, number)| format!("\n  {number}. {choice}"));
        let question = format!("The agent asks: {text}{}", numbered.collect::<String>());
        let said = self.ask(&question, "Your answer, or Enter to let it decide: ").await;
        let chosen = said.parse::<usize>().ok().and_then(|it| choices.get(it.checked_sub(1)?));
        let choice = chosen.cloned().or(Some(said).filter(|said| !said.is_empty()));
        Answer { choice: choice.clone(), ..Answer::new(choice.is_some(), "terminal") }
    }

    /// Returns the line that is typed in answer.
    pub async fn ask(&self, question: &str, prompt: &str) -> String {
        self.ask_unless_closed(question, prompt).await.unwrap_or_default()
    }

    /// Returns `None` once the terminal has no more to say, as after Ctrl-D.
    pub async fn ask_unless_closed(&self, question: &str, prompt: &str) -> Option<String> {
        let mut lines = LINES.lock().await;
        // What was typed before the question appeared is no answer to it.
        _ = tcflush(std::io::stdin(), QueueSelector::IFlush);
        let lines = lines.get_or_insert_with(read_lines);
        while lines.try_recv().is_ok() {}
        log_styled(Style::Bold, question);
        _ = write!(std::io::stderr(), "{prompt}");
        Some(lines.recv().await?.trim().into())
    }
}

#[async_trait]
impl Approver for Terminal {
    async fn answer(&self, question: &Question) -> Answer {
        match question.from_agent {
            true => self.answer_agent(question).await,
            false => Answer::new(self.confirm(&question.text).await, "terminal"),
        }
    }
}

fn read_lines() -> mpsc::UnboundedReceiver<String> {
    let (sender, receiver) = mpsc::unbounded_channel();
    std::thread::spawn(move || {
        std::io::stdin().lines().map_while(Result::ok).try_for_each(|line| sender.send(line))
    });
    receiver
}
