//! This Telegram channel sends status lines to one chat and the firehose to another, shows
//! questions as buttons, and takes tasks from messages.

mod bot;
mod buttons;
mod inbox;
mod requests;
mod settings;
mod updates;

use hermes_plugin_sdk::adapter::{Channel, Event};
use hermes_plugin_sdk::{About, Level, Manifest, Value, log, setting};

pub struct Telegram;

hermes_plugin_sdk::export_channel!(Telegram);
hermes_plugin_sdk::export_approver!(Telegram);
hermes_plugin_sdk::export_inbox!(Telegram);

impl About for Telegram {
    fn describe() -> Manifest {
        hermes_plugin_sdk::adapter_manifest!(origins: [bot::API], secrets: ["bot-token"])
    }
}

impl Channel for Telegram {
    fn status(event: Event, line: String) -> Result<(), String> {
        match bot::send_about_task(event.fields()["replyTo"].as_str(), &line, None) {
            Err(refusal) if refusal.is_final && event.kind != "ping" => skip(&refusal.text),
            sent => sent.map_err(|refusal| refusal.text),
        }
    }

    /// Sends one message for a whole batch, since a chat takes few messages.
    fn firehose(events: Vec<Event>) -> Result<(), String> {
        let Some(chat) = setting("firehose-chat") else { return Ok(()) };
        let lines: Vec<String> = events.iter().filter_map(line).collect();
        if lines.is_empty() {
            return Ok(());
        }
        let share = (bot::LONGEST_MESSAGE / lines.len()).saturating_sub(1).min(500);
        let text = lines.iter().map(|line| bot::clip(line, share)).collect::<Vec<_>>().join("\n");
        match bot::send(&chat, &text, None) {
            Err(refusal) if refusal.is_final => skip(&refusal.text),
            sent => sent.map_err(|refusal| refusal.text),
        }
    }
}

fn skip(reason: &str) -> Result<(), String> {
    log(Level::Warn, &format!("a message is skipped: {reason}"));
    Ok(())
}

fn line(event: &Event) -> Option<String> {
    let fields = event.fields();
    let detail = match event.kind.as_str() {
        "cost" => return None,
        "dropped" => return Some(format!("({} events were dropped)", fields["count"])),
        _ => ["headline", "text", "output", "summary", "reason", "pattern"]
            .iter()
            .find_map(|key| fields.get(key).and_then(Value::as_str)),
    };
    let id: String = event.task_id.chars().take(4).collect();
    Some(format!("{id} {}: {}", event.kind, detail.unwrap_or_default().replace('\n', " ")))
}
