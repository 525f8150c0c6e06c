//! Questions as buttons. A button's data is the question's id and one of `yes`, `no` or a number.

use hermes_plugin_sdk::adapter::{Answer, Approver, Question, storage};
use hermes_plugin_sdk::{Value, json, serde_json, setting};

use crate::{Telegram, bot, status_chat};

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
        let mut rows = vec![vec![button("Approve", "yes"), button("Deny", "no")]];
        rows.extend(
            choices
                .iter()
                .enumerate()
                .skip(1)
                .map(|(index, name)| vec![button(&format!("Use {name}"), &index.to_string())]),
        );
        // A name may be too long for a button's 64 bytes.
        if !choices.is_empty() {
            storage::set(&choices_key(&id), json!(choices).to_string().as_bytes())?;
        }
        let expiry: String = values("expires-at")
            .map(|time| format!("\nDenied at {time} if nobody answers."))
            .collect();
        let text = format!("[{}] {text}{expiry}", task_id.chars().take(8).collect::<String>());
        bot::send(&status_chat()?, &text, Some(json!(rows))).map_err(|refusal| refusal.text)
    }

    /// Asking from an offset confirms all before it, which is safe once the host has stored it.
    fn answers(cursor: String) -> Result<(Vec<Answer>, String), String> {
        let offset: i64 = cursor.parse().unwrap_or(0);
        let request = json!({ "offset": offset, "limit": 20, "timeout": POLL_SECONDS, "allowed_updates": ["callback_query"] });
        let updates = bot::call("getUpdates", &request).map_err(|refusal| refusal.text)?;
        let updates = updates.as_array().map_or(&[][..], Vec::as_slice);
        let next = updates
            .iter()
            .filter_map(|update| update["update_id"].as_i64())
            .max()
            .map_or(offset, |last| last + 1);
        Ok((
            updates.iter().filter_map(|update| pressed(update.get("callback_query")?)).collect(),
            next.to_string(),
        ))
    }
}

fn pressed(press: &Value) -> Option<Answer> {
    let user = press["from"]["id"].to_string();
    let answer =
        approvers().contains(&user).then(|| answer(press["data"].as_str()?, &user)).flatten();
    let receipt = if answer.is_some() {
        "Passed on. The first answer counts."
    } else {
        "You cannot answer this."
    };
    // The answer stands even if this receipt is lost.
    _ = bot::call(
        "answerCallbackQuery",
        &json!({ "callback_query_id": press["id"], "text": receipt }),
    );
    answer
}

fn answer(data: &str, user: &str) -> Option<Answer> {
    let (id, button) = data.split_once(':')?;
    let context = match button {
        "yes" | "no" => Vec::new(),
        index => {
            let choices: Vec<String> =
                serde_json::from_slice(&storage::get(&choices_key(id))?).ok()?;
            vec![("choice".into(), choices.get(index.parse::<usize>().ok()?)?.clone())]
        }
    };
    Some(Answer { question_id: id.into(), approved: button != "no", by: user.into(), context })
}

fn approvers() -> Vec<String> {
    let list = setting("approvers").unwrap_or_default();
    list.split(|letter: char| "[],\" ".contains(letter))
        .filter(|id| !id.is_empty())
        .map(String::from)
        .collect()
}

fn choices_key(id: &str) -> String {
    format!("choices/{id}")
}

const POLL_SECONDS: u32 = 3;
const MOST_CHOICES: usize = 20;
