//! These tests run the bundled Telegram channel against a stand-in for the Bot API.

use std::sync::{Arc, Mutex};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::script::*;
use crate::support::{FIX, Served, StandIn, World, holds, wait_until};

const TOKEN: &str = "12345:not-a-real-token";
pub const OWNER: i64 = 42;
pub const BOT_ID: i64 = 12345;

#[derive(Default)]
struct Updates {
    /// No poll has confirmed these updates.
    left: Vec<Value>,
    count: i64,
}

impl Updates {
    fn add(&mut self, kind: &str, content: Value) {
        self.count += 1;
        self.left.push(json!({ "update_id": self.count + 500, kind: content }));
    }

    /// As at Telegram, an offset discards all that is before it, and kinds that are not asked for are lost.
    fn poll(&mut self, request: &Value) -> Value {
        let kinds = request["allowed_updates"].as_array().unwrap();
        self.left.retain(|update| {
            update["update_id"].as_i64() >= request["offset"].as_i64()
                && kinds.iter().any(|kind| update.get(kind.as_str().unwrap()).is_some())
        });
        json!(self.left)
    }
}

pub struct Bot {
    api: StandIn,
    updates: Arc<Mutex<Updates>>,
    /// The next requests get these statuses. The last one stays if it is 500.
    faults: Arc<Mutex<Vec<u16>>>,
}

impl Bot {
    pub fn start(world: &mut World, more: &str) -> Self {
        let (updates, faults) =
            (Arc::<Mutex<Updates>>::default(), Arc::<Mutex<Vec<u16>>>::default());
        let (pending, planned) = (updates.clone(), faults.clone());
        let api = StandIn::start(move |request, _| {
            let mut planned = planned.lock().unwrap();
            let fault = if *planned == [500] { Some(500) } else { planned.pop() };
            let refusal = json!({ "ok": false, "description": request.path, "parameters": { "retry_after": 1 } });
            let result = || match request.path.rsplit('/').next() {
                Some("getUpdates") => pending.lock().unwrap().poll(&request.body),
                Some("getMe") => json!({ "id": BOT_ID, "username": "hermes_bot" }),
                _ => json!(true),
            };
            match fault {
                _ if !request.path.starts_with(&format!("/bot{TOKEN}/")) => (401, refusal),
                Some(status) => (status, refusal),
                None => (200, json!({ "ok": true, "result": result() })),
            }
        });
        world.set("BOT", TOKEN);
        world.config(&format!(
            "channels = ['telegram']\n{more}\n[plugins.telegram]\norigins = ['{0}']\napproves = true\nsecrets.bot-token.env = 'BOT'
             settings = {{ status-chat = '-100', firehose-chat = '7', approvers = [{OWNER}], api-base = '{0}' }}",
            api.url
        ));
        Self { api, updates, faults }
    }

    pub fn chat(&self, id: i64) -> Vec<Value> {
        self.api
            .took("sendMessage")
            .into_iter()
            .map(|it| it.body)
            .filter(|it| it["chat_id"] == id)
            .collect()
    }

    /// Waits for a message that holds this text, and returns all its text.
    pub fn hears(&self, chat: i64, text: &str) -> String {
        let find = || {
            let mut texts =
                self.chat(chat).into_iter().map(|it| it["text"].as_str().unwrap().to_owned());
            texts.find(|it| it.contains(text))
        };
        wait_until(text, || find().is_some());
        find().unwrap()
    }

    /// Somebody writes to the bot. Returns the message with its id, which it keeps if it has one.
    pub fn gets(&self, mut message: Value) -> Value {
        let mut updates = self.updates.lock().unwrap();
        if message["message_id"].is_null() {
            message["message_id"] = updates.count.into();
        }
        updates.add("message", message.clone());
        message
    }

    pub fn has_nothing_left(&self) -> bool {
        self.updates.lock().unwrap().left.is_empty()
    }

    fn questions(&self) -> Vec<Value> {
        self.chat(-100).into_iter().filter(|it| it.get("reply_markup").is_some()).collect()
    }

    /// Presses a button of the question with this number, counted from 0.
    pub fn press(&self, question: usize, label: &str, user: i64) {
        wait_until("a question", || self.questions().len() > question);
        let rows = self.questions()[question]["reply_markup"]["inline_keyboard"].clone();
        let button = rows
            .as_array()
            .unwrap()
            .iter()
            .flat_map(|row| row.as_array().unwrap())
            .find(|it| it["text"] == label)
            .unwrap();
        assert!(button["callback_data"].as_str().unwrap().len() <= 64);
        let press = json!({ "id": "p", "from": { "id": user }, "data": button["callback_data"] });
        self.updates.lock().unwrap().add("callback_query", press);
    }
}

#[test]
fn a_call_runs_on_the_owners_button_and_not_on_a_strangers() {
    let long = "😀".repeat(5000);
    let mut world =
        World::scripted(json!([bash("touch one.lock"), bash("touch two.lock"), says(&long)]));
    let bot = Bot::start(&mut world, "gate.rules = [{ path = '*.lock', tier = 'confirm' }]");
    *bot.faults.lock().unwrap() = vec![502, 429];
    let run = world.start(&["run", FIX]);
    bot.press(0, "Approve", 666);
    bot.press(0, "Deny", OWNER);
    bot.press(0, "Approve", OWNER);
    bot.press(1, "Approve", OWNER);
    bot.hears(7, "touch one.lock");
    let done = run.finish();
    assert!(!done.stderr.contains("not-a-real-token"), "{}", done.stderr);
    done.ends("completed");

    assert!(!world.has("one.lock") && world.has("two.lock"));
    assert_eq!(world.events("gated")[2]["by"], "telegram:42");
    let _next_host = Served::start(&world, &[]);
    bot.hears(-100, "completed ($0.018); warning: denied; added two.lock");
    holds(
        bot.chat(-100),
        &["started hermes-bug-fix", "denied by telegram:42", "approved by telegram:42"],
    );
    let is_fit = |it: &Value| {
        it["text"].as_str().unwrap().encode_utf16().count() <= 4096
            && it.get("parse_mode").is_none()
    };
    assert!(bot.chat(-100).iter().chain(&bot.chat(7)).all(is_fit));
}

#[test]
fn status_lines_and_answers_outlast_an_outage_and_a_killed_host() {
    let mut world = World::faked(quick(2));
    let bot = Bot::start(&mut world, "");
    let served = Served::start(&world, &[]);
    let unrouted = served.submit("water the plants");
    wait_until("a poll", || !bot.api.took("getUpdates").is_empty());
    *bot.faults.lock().unwrap() = vec![500];
    served.reaches(&served.submit(FIX), "completed");
    let backlog = || world.host(&["plugin", "show", "telegram"]).json()["backlog"].as_u64();
    wait_until("the backlog", || backlog() >= Some(2));
    served.process.signal(Signal::KILL);
    served.process.finish();
    assert!(backlog() >= Some(2));

    bot.press(0, "Use research-doc", OWNER);
    bot.faults.lock().unwrap().clear();
    let served = Served::start(&world, &[]);
    assert_eq!(served.reaches(&unrouted, "completed")["pattern"], "research-doc");
    bot.hears(-100, &format!("[{}] completed", &unrouted[..8]));
    holds(bot.chat(-100), &["started hermes-bug-fix", "started research-doc"]);
    assert_eq!(bot.questions().len(), 1);
    let polls = bot.api.took("getUpdates");
    assert!(polls.iter().all(|poll| poll.body["allowed_updates"] == json!(["callback_query"])));
}

#[test]
fn without_approves_nobody_is_asked_and_ping_tells_a_bad_token() {
    let mut world = World::new();
    let bot = Bot::start(&mut world, "");
    world.config(&world.read("../host home/config.toml").replace("approves = true", ""));
    world.host(&["run", "water the plants"]).ends("awaiting-confirm");
    world.host(&["plugin", "ping", "telegram"]).exits(0);
    assert!(bot.questions().is_empty());
    world.set("BOT", "999:another-token");
    let error = world.host(&["plugin", "ping", "telegram"]).exits(1).json()["error"].to_string();
    assert!(error.contains("Check the bot-token") && !error.contains("another-token"), "{error}");
}

#[test]
fn a_firehose_under_pressure_says_how_much_it_dropped() {
    let flood = json!({ "raw": format!("{}\n", call_line("a")), "times": 3000 });
    let mut world = World::faked(json!([[init(), flood, success(0.1)]]));
    let bot = Bot::start(&mut world, "");
    let served = Served::start(&world, &[]);
    served.reaches(&served.submit(FIX), "completed");
    bot.hears(7, "events were dropped");
}
