//! Carries out the calls of tools that the host serves itself.
//!
//! An agent usually asks for permission first, and the judge's yes leaves a pass for that very call.
//! A call that comes without a pass goes to the judge then, so none gets round the gate.

use parking_lot::Mutex;

use super::judge::Judge;
use crate::orchestrator::plan::ServedTools;
use hermes_agents::served::ServedCall;
use hermes_core::agent::ToolCall;
use hermes_core::state::Subject;
use hermes_core::toolbox::Tool;
use hermes_util::text::{one_line, printable};

pub struct Serving {
    pub tools: ServedTools,
    max_questions: u32,
    passes: Mutex<Vec<Pass>>,
}

pub struct Pass {
    call: ToolCall,
    /// A question has been answered before its call is allowed, since that may take hours.
    answer: Option<Result<String, String>>,
}

impl Serving {
    pub fn new(tools: ServedTools, max_questions: u32) -> Self {
        Self { tools, max_questions, passes: Mutex::default() }
    }

    pub fn is_question(&self, call: &ToolCall) -> bool {
        self.tools.find(&call.tool).is_some_and(|served| served.toolbox.is_none())
    }

    pub fn give_pass(&self, call: &ToolCall, answer: Option<Result<String, String>>) {
        self.passes.lock().push(Pass { call: call.clone(), answer });
    }

    pub fn take_pass(&self, call: &ServedCall) -> Option<Pass> {
        let mut passes = self.passes.lock();
        let fits = |pass: &Pass| pass.call.tool == call.tool && pass.call.input == call.input;
        passes.iter().position(fits).map(|position| passes.remove(position))
    }
}

impl Judge {
    pub async fn serve(&self, Pass { call, answer }: Pass) -> Result<String, String> {
        if let Some(answer) = answer {
            return answer;
        }
        let served = self.serving.tools.find(&call.tool).ok_or("there is no such tool")?;
        let toolbox = served.toolbox.as_ref().ok_or("the question was not put")?;
        toolbox.call(&self.brief, &served.tool.name, &call.input).await
    }

    /// Puts the agent's question to the operator, and returns what the agent is to read.
    pub(super) async fn ask_for_agent(&self, call: &ToolCall) -> Result<String, String> {
        Tool::ask().check_input(&call.input)?;
        let most = self.serving.max_questions;
        if self.evidence.notes.lock().questions_asked >= most {
            return Err(format!("A run may ask {most} questions. Decide yourself, and say how."));
        }
        let text = printable(call.text("question").unwrap_or_default());
        let choices = call.input["choices"].as_array().into_iter().flatten();
        let choices = choices.filter_map(|it| it.as_str()).map(|it| one_line(it, 200)).collect();
        let question = self.operator.question(Subject::Agent(text.clone()), text.clone(), choices);
        let answer = self.operator.ask(question).await;
        let mut notes = self.evidence.notes.lock();
        notes.questions_asked += 1;
        notes.unanswered = answer.by.is_empty().then_some(text);
        Ok(answer.for_agent())
    }
}
