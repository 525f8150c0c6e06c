//! Every Markdown pattern shares this code.
//!
//! A skill's `.wasm` is this component with the skill in custom sections. The host hands those over
//! as the settings `skill.*`, so the code is the same for all skills, and is compiled once.

mod arguments;
mod claim;

use hermes_plugin_sdk::{
    About, Claim, Manifest, MemoryHit, Pattern, Plan, Task, past_tasks, setting,
};

use self::arguments::{Call, without_commands};

pub struct MarkdownPattern;

hermes_plugin_sdk::export_pattern!(MarkdownPattern);

impl About for MarkdownPattern {
    fn describe() -> Manifest {
        let extra = ["homepage", "license", "author", "model"].into_iter();
        Manifest {
            name: field("name"),
            version: field("version"),
            description: field("description"),
            tools: list("tools"),
            max_cost_usd: Some(USUAL_COST_USD),
            http_origins: Vec::new(),
            secrets: Vec::new(),
            extra: extra.filter_map(pair).collect(),
        }
    }
}

impl Pattern for MarkdownPattern {
    fn classify(task: Task) -> Option<Claim> {
        if field("named-only") == "true" {
            return None;
        }
        claim::by_description(&field("name"), &field("description"), &task.text)
    }

    fn prepare(task: Task, past: Vec<MemoryHit>) -> Result<Plan, String> {
        let text = field("text").replace("${CLAUDE_SESSION_ID}", &task.id);
        if text.trim().is_empty() {
            return Err("this host has given it no text. It needs hermes-host 1.1".into());
        }
        let call = Call::read(&task.text, &field("installed-as"));

        let mut system_prompt = String::from(UNATTENDED);
        if text.contains("!`") || text.contains("```!") {
            system_prompt += NOT_RUN;
        }
        if field("has-files") == "true" {
            system_prompt += ITS_FILES;
        }
        let prompt = match call.fill(&text, &list("arguments")) {
            (filled, has_place) if has_place || call.arguments.is_empty() => filled,
            (filled, _) if call.is_by_name => {
                [&filled, "\n\nARGUMENTS: ", &without_commands(call.arguments)].concat()
            }
            (text, _) => {
                system_prompt += "\n\nFollow these instructions for the task:\n\n";
                system_prompt += text.trim_end();
                call.arguments.into()
            }
        };
        Ok(Plan {
            prompt,
            system_prompt: system_prompt + &past_tasks(&past),
            allowed_tools: list("tools"),
            // A text has no opinion on money, so the grant alone decides.
            max_cost_usd: None,
            hints: pair("model").into_iter().collect(),
        })
    }
}

fn field(key: &str) -> String {
    setting(&["skill.", key].concat()).unwrap_or_default()
}

fn list(key: &str) -> Vec<String> {
    field(key).lines().map(String::from).collect()
}

fn pair(key: &str) -> Option<(String, String)> {
    Some((key.to_owned(), field(key))).filter(|(_, value)| !value.is_empty())
}

const USUAL_COST_USD: f64 = 2.0;

const UNATTENDED: &str = "You are doing one task in the current folder, and nobody is there to \
    answer questions. Where the instructions have you ask, take the reading that is easiest to \
    undo, and say which you took. If they need a tool that you lack, say so. End with a short \
    summary of what really happened.";
const NOT_RUN: &str = "\n\nCommands that the instructions mark with `!` have not been run for you. \
    Run those that you need yourself.";
/// The host puts the folder's path in place of the variable.
const ITS_FILES: &str = "\n\nThe instructions come with files, which are in ${CLAUDE_SKILL_DIR} \
    and are read-only. Look there for any script, reference or asset of theirs, whichever path they \
    give for it. Use those files by their full paths, and keep your own work in the current folder.";
