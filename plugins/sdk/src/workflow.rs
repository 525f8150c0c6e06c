//! This module lets a pattern run a task in several stages.

pub use staging::exports::hermes::plugin::workflow::{
    Conclusion, Decision, Guest as Workflow, Report, Stage,
};

use crate::Plan;
use crate::pairs::value_of;

impl Plan {
    /// Turns this plan into a later stage, in a fresh session. The plan's cost cap is dropped,
    /// because all stages share that of the first.
    pub fn into_stage(self, name: &str) -> Stage {
        Stage {
            name: name.into(),
            prompt: self.prompt,
            system_prompt: self.system_prompt,
            allowed_tools: self.allowed_tools,
            hints: self.hints,
            continues: None,
            approval: None,
        }
    }
}

impl Stage {
    /// Goes on with the session of the latest stage of that name.
    pub fn continuing(self, earlier: &str) -> Self {
        Self { continues: Some(earlier.into()), ..self }
    }

    /// Makes the stage start only once the operator has said yes to the question.
    pub fn after_approval(self, question: &str) -> Self {
        Self { approval: Some(question.into()), ..self }
    }
}

impl Report {
    /// Makes the report of a stage that only spoke, for tests.
    pub fn new(name: &str, number: u32, summary: &str) -> Self {
        Self {
            name: name.into(),
            number,
            summary: summary.into(),
            answer: None,
            changes: Vec::new(),
            check: None,
            warnings: Vec::new(),
            extra: Vec::new(),
        }
    }

    /// Returns what the check printed, if it failed.
    pub fn check_output(&self) -> Option<&str> {
        value_of(&self.extra, "check-output")
    }
}

#[doc(hidden)]
pub mod staging {
    wit_bindgen::generate!({
        path: "../../wit",
        inline: "package hermes:sdk-staging; world staging { export hermes:plugin/workflow@1.2.0; }",
        world: "hermes:sdk-staging/staging",
        with: {
            "hermes:plugin/types@1.2.0": crate::bindings::hermes::plugin::types,
            "hermes:plugin/workspace@1.2.0": crate::workspace::reading::hermes::plugin::workspace,
        },
        pub_export_macro: true,
        export_macro_name: "export_workflow_world",
    });
}

/// Exports a type that implements [`Workflow`].
#[macro_export]
macro_rules! export_workflow {
    ($workflow:ident) => {
        #[cfg(target_arch = "wasm32")]
        $crate::staging::export_workflow_world!($workflow with_types_in $crate::staging);
    };
}
