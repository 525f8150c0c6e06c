//! This pattern is for the tests of `workspace` and `workflow`.
//!
//! The setting `stages` lists tables with `name`, `tools`, `hints`, `continues` and `approval`, or
//! with `fail`, `answer` or `trap` to end. `looks` lists calls such as `read a.txt`, whose replies go
//! into every prompt. The final summary tells all that each stage's report said.

use hermes_plugin_sdk::{
    About, Advice, Claim, Conclusion, Decision, Manifest, MemoryHit, Pattern, Plan, Recipe, Report,
    Stage, Step, Task, ToolCall, Value, Watcher, Workflow, serde_json, setting, workspace,
};

pub struct Stager;

hermes_plugin_sdk::export_pattern!(Stager);
hermes_plugin_sdk::export_watcher!(Stager);
hermes_plugin_sdk::export_workflow!(Stager);

const RECIPE: Recipe = Recipe {
    name: "stager",
    version: "1.0.0",
    description: "Runs the stages of its settings",
    tools: &["Bash", "Read"],
    max_cost_usd: 1.0,
    instructions: "",
};

impl About for Stager {
    fn describe() -> Manifest {
        RECIPE.manifest()
    }
}

impl Pattern for Stager {
    fn classify(task: Task) -> Option<Claim> {
        task.text.contains("stager").then(|| Claim { confidence: 0.9, reasoning: looks() })
    }

    fn prepare(_: Task, _: Vec<MemoryHit>) -> Result<Plan, String> {
        Ok(plan(&json("stages")[0]))
    }
}

impl Workflow for Stager {
    fn after_stage(_: Task, report: Report, notes: String) -> (Decision, String) {
        let Report { name, number, summary, answer, changes, check, warnings, .. } = &report;
        let files: Vec<_> = changes.iter().map(|change| &change.path).collect();
        let kinds: Vec<_> = warnings.iter().map(|(kind, _)| kind).collect();
        let notes =
            format!("{notes}{number} {name}: {files:?} {check:?} {kinds:?} {answer:?} {summary}\n");
        let next = &json("stages")[*number as usize];
        assert!(next["trap"].is_null(), "on purpose");
        let conclusion =
            Conclusion { summary: notes.clone() + &looks(), answer: text(&next["answer"]) };
        let decision = match text(&next["name"]) {
            Some(name) => Decision::Next(Stage {
                continues: text(&next["continues"]),
                approval: text(&next["approval"]),
                ..plan(next).into_stage(&name)
            }),
            None if next["fail"].is_null() => Decision::Finish(conclusion),
            None => Decision::Fail(conclusion),
        };
        (decision, notes)
    }
}

/// With the setting `gives-up`, the watcher stops a run whose check has failed. With
/// `stops-with-diff`, it stops a run at its finish, and gives the diff as its reason.
impl Watcher for Stager {
    fn before_call(task: Task, _: ToolCall, _: Vec<Step>, notes: String) -> (Advice, String) {
        (advice(&task), notes)
    }

    fn before_finish(task: Task, _: String, _: Vec<Step>, notes: String) -> (Advice, String) {
        if setting("stops-with-diff").is_some() {
            return (Advice::Stop(workspace::diff().unwrap_or_default()), notes);
        }
        (advice(&task), notes)
    }
}

fn advice(task: &Task) -> Advice {
    match (setting("gives-up"), task.fact("check")) {
        (Some(_), Some("failed")) => Advice::Stop(format!(
            "{:?} printed {:?}",
            task.fact("stage"),
            task.fact("check-output")
        )),
        _ => Advice::Proceed,
    }
}

fn plan(stage: &Value) -> Plan {
    let name = text(&stage["name"]).unwrap_or_else(|| "only".into());
    let mut plan = RECIPE.plan(Task::new(&format!("STAGE {name}\n{}", looks())), &[]);
    if let Some(tools) = stage["tools"].as_array() {
        plan.allowed_tools = tools.iter().filter_map(text).collect();
    }
    let hints = stage["hints"].as_object().into_iter().flatten();
    plan.hints = hints.filter_map(|(key, value)| Some((key.clone(), text(value)?))).collect();
    plan.with_stage_name(&name)
}

fn looks() -> String {
    let look = |call: String| {
        let reply = match call.split_once(' ').unwrap_or((&call, "")) {
            ("read", path) => workspace::read_file(path),
            ("list", path) => workspace::list_folder(path).map(|entries| {
                entries
                    .iter()
                    .map(|it| format!("{}{} ", it.name, if it.is_folder { "/" } else { "" }))
                    .collect()
            }),
            ("changes", _) => workspace::changes()
                .map(|all| all.iter().map(|it| format!("{} {} ", it.status, it.path)).collect()),
            _ => workspace::diff(),
        };
        format!("{call} => {reply:?}\n")
    };
    json("looks").as_array().into_iter().flatten().filter_map(text).map(look).collect()
}

fn json(key: &str) -> Value {
    serde_json::from_str(&setting(key).unwrap_or_default()).unwrap_or_default()
}

fn text(value: &Value) -> Option<String> {
    value.as_str().map(Into::into)
}
