//! Hands listed users' requests to the host, and tells them what became of each.

use hermes_plugin_sdk::adapter::{Inbox, Message, Receipt};
use hermes_plugin_sdk::{Value, json};

use crate::requests::{self, Request};
use crate::updates::{self, Kind};
use crate::{Telegram, bot, settings, skip};

impl Inbox for Telegram {
    fn messages(cursor: String) -> Result<(Vec<Message>, String), String> {
        if settings::users().is_empty() {
            return Err(
                "nobody could send a task. List user ids in settings.users in config.toml".into()
            );
        }
        let (written, next) = updates::after(Kind::Message, &cursor)?;
        if written.is_empty() {
            return Ok((Vec::new(), next));
        }
        let me = bot::call("getMe", &json!({})).map_err(|refusal| refusal.text)?;
        Ok((written.iter().filter_map(|message| for_host(message, &me)).collect(), next))
    }

    fn acknowledge(message: Message, receipt: Receipt) -> Result<(), String> {
        let Some((_, address)) = message.context.iter().find(|(key, _)| key == "reply-to") else {
            return Ok(());
        };
        match bot::send(address, &receipt.line, None) {
            Err(refusal) if refusal.is_unreachable => skip(&refusal.text),
            sent => sent.map_err(|refusal| refusal.text),
        }
    }
}

fn for_host(message: &Value, me: &Value) -> Option<Message> {
    let (chat, address) = (message["chat"]["id"].to_string(), address(message));
    let mut context = vec![("reply-to".into(), address.clone())];
    let (action, task, text) = match requests::read(message, me)? {
        Request::Submit { inbox, text } => {
            let usual = || settings::inbox_of(&address).or_else(|| settings::inbox_of(&chat));
            context
                .extend(inbox.map(String::from).or_else(usual).map(|name| ("inbox".into(), name)));
            ("submit", None, text)
        }
        Request::Reply { task, text } => ("reply", Some(task), text),
        Request::Cancel { task } => ("cancel", Some(task), ""),
        Request::Help => {
            // Failing here would hold up the messages that do ask for something.
            _ = bot::send(&address, HELP, None);
            return None;
        }
    };
    Some(Message {
        // Each bot numbers its private chats' messages for itself.
        id: format!("{}/{chat}/{}", me["id"], message["message_id"]),
        by: message["from"]["id"].to_string(),
        action: action.into(),
        text: text.into(),
        task_id: task.map(String::from),
        context,
    })
}

/// Replies in an ordinary group have a thread's id too, which `sendMessage` does not take.
fn address(message: &Value) -> String {
    let chat = &message["chat"]["id"];
    if message["is_topic_message"] == true {
        format!("{chat}/{}", message["message_thread_id"])
    } else {
        chat.to_string()
    }
}

const HELP: &str = "/task TEXT starts a task, and /task in:NAME TEXT starts it in a named inbox.\n\
    Reply to a line about a task to nudge it or, once it has ended, to continue it.\n\
    Reply with /cancel to cancel it.\n\
    Only text that you wrote yourself is read: no files, pictures or forwarded messages.";
