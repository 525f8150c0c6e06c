//! Works out what a listed user's message asks for.

use hermes_plugin_sdk::Value;

pub enum Request<'a> {
    Submit {
        inbox: Option<&'a str>,
        text: &'a str,
    },
    Reply {
        task: &'a str,
        text: &'a str,
    },
    Cancel {
        task: &'a str,
    },
    /// The message is meant for the bot, which cannot tell what to do with it.
    Help,
}

/// Returns `None` for talk among people, or with another bot. `bot` is what `getMe` gives.
pub fn read<'a>(message: &'a Value, bot: &Value) -> Option<Request<'a>> {
    let is_private = message["chat"]["type"] == "private";
    // In a topic, a message that replies to nothing has the topic's opening in this place.
    let replied = message.get("reply_to_message").filter(|it| it["forum_topic_created"].is_null());
    let is_reply_to_bot = replied.is_some_and(|it| it["from"]["id"] == bot["id"]);
    let help = (is_private || is_reply_to_bot).then_some(Request::Help);
    // Forwarded words are somebody else's.
    let Some(text) = message["text"].as_str().filter(|_| message["forward_origin"].is_null())
    else {
        return help;
    };
    let task = replied.filter(|_| is_reply_to_bot).and_then(task_named_in);

    let Some(Command { name, addressee, rest }) = command(text) else {
        return match task {
            Some(task) => Some(Request::Reply { task, text }),
            None if is_private && replied.is_none() => Some(submission(text)),
            None => help,
        };
    };
    let own_name = bot["username"].as_str().unwrap_or_default();
    if addressee.is_some_and(|it| !it.eq_ignore_ascii_case(own_name)) {
        return None;
    }
    match name.to_ascii_lowercase().as_str() {
        "task" => Some(submission(rest)),
        "cancel" if rest.is_empty() => {
            Some(task.map_or(Request::Help, |task| Request::Cancel { task }))
        }
        "cancel" => Some(Request::Cancel { task: rest }),
        "help" | "start" => Some(Request::Help),
        _ => help,
    }
}

/// A command has the form `/name@addressee rest`.
struct Command<'a> {
    name: &'a str,
    addressee: Option<&'a str>,
    rest: &'a str,
}

fn command(text: &str) -> Option<Command<'_>> {
    let (word, rest) = first_word(text);
    let word = word.strip_prefix('/')?;
    let (name, addressee) =
        word.split_once('@').map_or((word, None), |(name, to)| (name, Some(to)));
    // A text may also start with a path.
    let is_name = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    is_name.then_some(Command { name, addressee, rest })
}

fn submission(text: &str) -> Request<'_> {
    let (word, rest) = first_word(text);
    // A phone makes the first letter of a message a capital.
    let inbox = word.strip_prefix("in:").or(word.strip_prefix("In:"));
    match if inbox.is_some() { rest } else { text } {
        "" => Request::Help,
        text => Request::Submit { inbox, text },
    }
}

/// Each of the bot's lines about a task starts with its short id in brackets.
fn task_named_in(message: &Value) -> Option<&str> {
    Some(message["text"].as_str()?.strip_prefix('[')?.split_once(']')?.0)
}

fn first_word(text: &str) -> (&str, &str) {
    let (word, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
    (word, rest.trim())
}
