//! Shows questions as buttons. A button's data is the question's id and one of `yes`, `no` or a
//! number.

use hermes_plugin_sdk::adapter::{Answer, Approver, Question, storage};
use hermes_plugin_sdk::{Value, json, serde_json};

use crate::settings::{approvers, status_chat};
use crate::updates::{self, Kind};
use crate::{Telegram, bot};

impl Approver for Telegram {
    fn ask(question: Question) -> Result<(), String> {
        let Question { id, task_id, text, context } = question;
        if approvers().is_empty() {
            return Err(
                "nobody could answer. List user ids in settings.approvers in config.toml".into()
            );
        }
        let values = |wanted: &'static str| {
            context.iter().filter(move |(key, _)| key == wanted).map(|(_, value)| value)
        };
        let button = |label: &str, answer: &str| json!({ "text": label, "callback_data": format!("{id}:{answer}") });
        let choices: Vec<&String> = values("choice").take(MOST_CHOICES).collect();
        let is_agents = values("from").any(|asker| asker == "agent");
        let numbered = choices.iter().enumerate().map(|(index, name)| (index.to_string(), name));
        let rows: Vec<_> = if is_agents {
            let offers = numbered.map(|(index, name)| vec![button(name, &index)]);
            offers.chain([vec![button("Decide yourself", "no")]]).collect()
        } else {
            let others =
                numbered.skip(1).map(|(index, name)| button(&format!("Use {name}"), &index));
            let usual = vec![button("Approve", "yes"), button("Deny", "no")];
            [usual].into_iter().chain(others.map(|button| vec![button])).collect()
        };
        // A name may be too long for a button's 64 bytes.
        if !choices.is_empty() {
            storage::set(&choices_key(&id), json!(choices).to_string().as_bytes())?;
        }
        let fate = if is_agents { "The agent goes on" } else { "Denied" };
        let expiry: String = values("expires-at")
            .map(|time| format!("\n{fate} at {time} if nobody answers."))
            .collect();
        let text = format!("[{}] {text}{expiry}", task_id.chars().take(8).collect::<String>());
        let origin = values("reply-to").next().filter(|address| has_approvers(address));
        bot::send_about_task(origin.map(String::as_str), &text, Some(json!(rows)))
            .map_err(|refusal| refusal.text)
    }

    fn answers(cursor: String) -> Result<(Vec<Answer>, String), String> {
        let (presses, next) = updates::after(Kind::Press, &cursor)?;
        Ok((presses.iter().filter_map(answer).collect(), next))
    }
}

/// Says whether the address is a topic of the status chat, or an approver's own chat with the bot.
fn has_approvers(address: &str) -> bool {
    let (chat, _) = bot::split(address);
    status_chat().is_ok_and(|status| bot::split(&status).0 == chat)
        || approvers().iter().any(|user| user == chat)
}

fn answer(press: &Value) -> Option<Answer> {
    let (id, button) = press["data"].as_str()?.split_once(':')?;
    let context = match button {
        "yes" | "no" => Vec::new(),
        index => {
            let choices: Vec<String> =
                serde_json::from_slice(&storage::get(&choices_key(id))?).ok()?;
            vec![("choice".into(), choices.get(index.parse::<usize>().ok()?)?.clone())]
        }
    };
    Some(Answer {
        question_id: id.into(),
        approved: button != "no",
        by: press["from"]["id"].to_string(),
        context,
    })
}

fn choices_key(id: &str) -> String {
    format!("choices/{id}")
}

const MOST_CHOICES: usize = 20;
