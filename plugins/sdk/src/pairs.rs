//! This module covers the keys that the host knows in a task's context, a manifest's `extra` and a
//! plan's hints.

use crate::{Manifest, Plan, Task};

impl Task {
    /// Returns a fact from the host, such as `runner`, `stage`, `check` or `earlier`.
    pub fn fact(&self, key: &str) -> Option<&str> {
        value_of(&self.context, key)
    }

    /// Returns a parameter that the manifest declares. An empty value counts as none.
    pub fn param(&self, name: &str) -> Option<&str> {
        self.fact(&param_key(name)).filter(|value| !value.is_empty())
    }

    /// Adds a fact to the task's context, for tests.
    pub fn with_fact(mut self, key: &str, value: &str) -> Self {
        set(&mut self.context, key, value);
        self
    }

    /// Gives the task a parameter, for tests.
    pub fn with_param(self, name: &str, value: &str) -> Self {
        self.with_fact(&param_key(name), value)
    }
}

impl Manifest {
    /// Declares a parameter that every task must give.
    pub fn with_param(mut self, name: &str, description: &str) -> Self {
        set(&mut self.extra, &param_key(name), description);
        self
    }

    /// Declares a parameter that a task may leave out. The default may be empty.
    pub fn with_optional_param(self, name: &str, description: &str, default: &str) -> Self {
        let mut manifest = self.with_param(name, description);
        set(&mut manifest.extra, &(param_key(name) + ".default"), default);
        manifest
    }

    /// Declares one more model that the pattern's plans may hint.
    pub fn with_model(mut self, model: &str) -> Self {
        self.extra.push(("model".into(), model.into()));
        self
    }
}

/// This choice says what a stage does about the task's check, in place of sending the agent back
/// until the check passes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Check {
    /// The check does not run.
    Skip,
    /// The check runs, and its result is reported.
    Once,
}

impl Plan {
    /// Returns the value of one of the plan's hints.
    pub fn hint(&self, key: &str) -> Option<&str> {
        value_of(&self.hints, key)
    }

    /// Sets a hint, in place of any earlier one with that key.
    pub fn with_hint(mut self, key: &str, value: &str) -> Self {
        set(&mut self.hints, key, value);
        self
    }

    /// Asks for these tools only. The manifest must list each.
    pub fn with_tools(self, tools: &[&str]) -> Self {
        Self { allowed_tools: tools.iter().map(|&tool| tool.into()).collect(), ..self }
    }

    /// Asks for a model that the manifest declares.
    pub fn with_model(self, model: &str) -> Self {
        self.with_hint("model", model)
    }

    /// Has the agent answer in JSON that fits this JSON Schema.
    pub fn with_result_schema(self, schema: &str) -> Self {
        self.with_hint("result-schema", schema)
    }

    pub fn with_check(self, check: Check) -> Self {
        let value = match check {
            Check::Skip => "none",
            Check::Once => "once",
        };
        self.with_hint("check", value)
    }

    /// Names the first stage of a workflow.
    pub fn with_stage_name(self, name: &str) -> Self {
        self.with_hint("stage", name)
    }

    /// Has the host send back an agent that changed nothing.
    pub fn expecting_changes(self) -> Self {
        self.with_hint("expects-changes", "true")
    }

    /// Has the host send back an agent that brings no test which fails without its change.
    pub fn expecting_proof(self) -> Self {
        self.with_hint("expects-proof", "true")
    }
}

pub(crate) fn value_of<'a>(pairs: &'a [(String, String)], key: &str) -> Option<&'a str> {
    pairs.iter().find(|pair| pair.0 == key).map(|pair| pair.1.as_str())
}

fn set(pairs: &mut Vec<(String, String)>, key: &str, value: &str) {
    match pairs.iter_mut().find(|pair| pair.0 == key) {
        Some(pair) => pair.1 = value.into(),
        None => pairs.push((key.into(), value.into())),
    }
}

fn param_key(name: &str) -> String {
    String::from("param.") + name
}

#[cfg(test)]
mod tests {
    use crate::{Check, Recipe, Task};

    const RECIPE: Recipe = Recipe {
        name: "notes",
        version: "1",
        description: "",
        tools: &["Read", "Write"],
        max_cost_usd: 1.0,
        instructions: "",
    };

    #[test]
    fn a_manifest_declares_parameters_and_several_models() {
        let manifest =
            RECIPE.manifest().with_param("to", "Who").with_optional_param("cc", "", "me");
        let extra = manifest.with_model("small").with_model("large").extra;
        let extra: Vec<_> = extra.iter().map(|(key, value)| format!("{key}={value}")).collect();
        assert_eq!(
            extra,
            ["param.to=Who", "param.cc=", "param.cc.default=me", "model=small", "model=large"]
        );
    }

    #[test]
    fn an_empty_parameter_is_none() {
        let task = Task::new("").with_param("to", "Ann").with_param("cc", "");
        assert_eq!(
            (task.param("to"), task.param("cc"), task.fact("to")),
            (Some("Ann"), None, None)
        );
    }

    #[test]
    fn a_stage_keeps_its_plans_tools_and_latest_hints() {
        let plan = RECIPE.plan(Task::new("go"), &[]).with_tools(&["Read"]);
        let stage = plan.with_check(Check::Once).with_check(Check::Skip).into_stage("look");
        assert_eq!(stage.allowed_tools, ["Read"]);
        assert_eq!(stage.hints, [("check".into(), "none".into())]);
    }
}
