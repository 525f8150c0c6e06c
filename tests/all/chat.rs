//! These tests cover tasks from Telegram messages, against the stand-in for the Bot API.

use serde_json::{Value, json};

use crate::support::script::*;
use crate::support::{FIX, Served, World, holds, id, repository, wait_until};
use crate::telegram::{BOT_ID, Bot, OWNER};

const STRANGER: i64 = 666;
const GROUP: i64 = -100;
const TOPIC: i64 = 9;

/// Starts a bot whose default inbox is the project, with these further lines in the inbox's table.
fn start_bot(world: &mut World, top: &str, inbox: &str) -> Bot {
    let bot = Bot::start(world, top);
    edit_config(world, "approvers =", &format!("users = [{OWNER}], approvers ="));
    let (config, dir) = (world.read("../host home/config.toml"), world.dir.display());
    world.config(&format!("{config}\n[plugins.telegram.inbox]\ndir = '{dir}'\n{inbox}"));
    bot
}

fn edit_config(world: &World, old: &str, new: &str) {
    world.config(&world.read("../host home/config.toml").replace(old, new));
}

fn private(user: i64, text: &str) -> Value {
    json!({ "from": { "id": user }, "chat": { "id": user, "type": "private" }, "text": text })
}

fn in_topic(user: i64, text: &str) -> Value {
    json!({
        "from": { "id": user }, "chat": { "id": GROUP, "type": "supergroup" }, "text": text,
        "is_topic_message": true, "message_thread_id": TOPIC,
        "reply_to_message": { "from": { "id": BOT_ID }, "forum_topic_created": { "name": "shop" } },
    })
}

fn replying(mut message: Value, author: i64, line: &str) -> Value {
    message["reply_to_message"] = json!({ "from": { "id": author }, "text": line });
    message
}

/// Returns the tasks, oldest first.
fn tasks(served: &Served) -> Vec<Value> {
    served.get("/v1/tasks")["tasks"].as_array().unwrap().iter().rev().cloned().collect()
}

#[test]
fn a_message_starts_a_task_and_a_reply_continues_it() {
    let turns =
        json!([bash("echo x > fixed"), says("Mended."), bash("echo x > notes"), says("Noted.")]);
    let mut world = World::scripted(turns);
    let bot = start_bot(&mut world, "", "cost-cap = 0.75\nverify = 'test -e fixed'");
    world.write("../elsewhere/file", "");
    let served = Served::start(&world, &["--root", "../elsewhere"]);

    bot.gets(private(OWNER, FIX));
    let ending = bot.hears(OWNER, "Mended.");
    holds(&ending, &["completed ($0.0", "check passed", "added fixed"]);
    bot.gets(replying(private(OWNER, "now add notes"), BOT_ID, &ending));
    holds(bot.hears(OWNER, "Noted."), &["completed", "added notes"]);

    let [first, second] = &tasks(&served)[..] else { panic!("two tasks were expected") };
    assert_eq!(second["parentId"], first["taskId"]);
    holds(&world.requests().last().unwrap()["messages"], &["echo x > fixed", "now add notes"]);
    holds(bot.chat(OWNER), &["(cap $0.75"]);
    bot.hears(OWNER, &format!("[{}] queued", &id(first)[..8]));
    holds(served.process.stderr(), &["a message from telegram:42"]);
    assert!(bot.chat(GROUP).is_empty());
}

#[test]
fn by_default_a_message_works_in_a_worktree_and_in_the_sandbox() {
    let mut world = World::scripted(json!([bash("echo x > fixed"), says("Mended.")])).bare();
    world.commit_all();
    let bot = start_bot(&mut world, "", "");
    let _served = Served::start(&world, &[]);
    bot.gets(private(OWNER, FIX));
    holds(bot.hears(OWNER, "Mended."), &["completed", "added fixed"]);
    let spawned = &world.events("spawned")[0];
    assert!(spawned["sandboxed"] == true && spawned["worktree"].is_string() && !world.has("fixed"));
}

#[test]
fn in_a_topic_a_task_is_approved_nudged_and_cancelled() {
    let sleeps = bash("touch asleep; python3 -c 'import time; time.sleep(1000)'");
    let mut world = World::scripted(json!([bash("touch one.lock"), sleeps, sleeps]));
    let bot = start_bot(&mut world, "gate.rules = [{ path = '*.lock', tier = 'confirm' }]", "");
    let served = Served::start(&world, &[]);

    bot.gets(in_topic(OWNER, &format!("/task@Hermes_Bot {FIX}")));
    let started = bot.hears(GROUP, "started");
    bot.press(0, "Approve", OWNER);
    wait_until("the next command", || world.has("asleep"));
    bot.gets(replying(in_topic(STRANGER, "/cancel"), BOT_ID, &started));
    bot.gets(replying(in_topic(OWNER, "try harder"), BOT_ID, &started));
    wait_until("the nudge", || world.model_saw("the operator says: try harder"));
    bot.gets(replying(in_topic(OWNER, "/cancel"), BOT_ID, &started));
    for line in ["] nudged", "] cancelled", "] aborted"] {
        bot.hears(GROUP, line);
    }
    assert!(world.has("one.lock") && tasks(&served).len() == 1);
    assert!(bot.chat(GROUP).iter().all(|sent| sent["message_thread_id"] == TOPIC));
}

#[test]
fn only_what_a_listed_user_asks_of_the_bot_starts_a_task() {
    let mut world = World::faked(quick(2));
    world.write("../docs/page", "");
    let docs = world.root.join("docs");
    let bot =
        start_bot(&mut world, "", &format!("[plugins.telegram.inboxes.docs]\ndir = {docs:?}"));
    edit_config(
        &world,
        "users =",
        &format!("inbox-of = {{ '{GROUP}/{TOPIC}' = 'docs' }}, users ="),
    );
    let served = Served::start(&world, &[]);

    let mut forwarded = private(OWNER, FIX);
    forwarded["forward_origin"] = json!({ "type": "hidden_user" });
    for message in [
        private(STRANGER, FIX),
        in_topic(STRANGER, &format!("/task {FIX}")),
        in_topic(OWNER, FIX),
        in_topic(OWNER, &format!("/task@another_bot {FIX}")),
        replying(in_topic(OWNER, FIX), STRANGER, "[12345678] completed"),
        forwarded,
        private(OWNER, "/task"),
        private(OWNER, "/cancel ffff"),
        private(OWNER, &format!("in:/etc {FIX}")),
    ] {
        bot.gets(message);
    }
    bot.hears(OWNER, "refused: there is no inbox \"/etc\". Name one of these: default, docs");
    holds(bot.chat(OWNER), &["/task TEXT starts a task", "no task has the id"]);
    assert!(
        tasks(&served).is_empty() && bot.chat(STRANGER).is_empty() && bot.chat(GROUP).is_empty()
    );

    bot.gets(in_topic(OWNER, &format!("/task {FIX} --dir /")));
    bot.hears(GROUP, "completed");
    bot.gets(private(OWNER, &format!("/task in:docs\n{FIX}")));
    bot.hears(OWNER, "completed");
    let places: Vec<Value> = tasks(&served).iter().map(|task| task["dir"].clone()).collect();
    assert_eq!(places, [json!(docs), json!(docs)]);
}

#[test]
fn a_message_that_comes_again_after_a_kill_starts_no_second_task() {
    let mut world = World::faked(quick(2));
    let bot = start_bot(&mut world, "", "cost-cap = 1.0");
    let served = Served::start(&world, &[]);
    let message = bot.gets(private(OWNER, FIX));
    bot.hears(OWNER, "completed");
    bot.hears(OWNER, "queued");
    served.kill();

    bot.gets(message.clone());
    let served = Served::start(&world, &[]);
    let receipts = || json!(bot.chat(OWNER)).to_string().matches("] queued").count();
    wait_until("a second receipt", || receipts() == 2);
    edit_config(&world, "cost-cap = 1.0", "cost-cap = 2.0");
    bot.gets(message);
    bot.hears(OWNER, "has already started a task");
    assert_eq!(tasks(&served).len(), 1);
}

#[test]
fn a_poll_for_buttons_keeps_the_messages_that_it_finds() {
    let mut world = World::faked(quick(2));
    let bot = start_bot(&mut world, "", "");
    // `run` reads no inbox, and its second poll confirms the message to Telegram.
    bot.gets(private(OWNER, FIX));
    let run = world.start(&["run", "water the plants"]);
    wait_until("the message's end at Telegram", || bot.has_nothing_left());
    bot.press(0, "Use research-doc", OWNER);
    run.finish().ends("completed");
    assert_eq!(world.events("spawned").len(), 1);

    let _served = Served::start(&world, &[]);
    bot.hears(OWNER, "completed");
}

#[test]
fn a_channel_reaches_no_further_than_it_is_granted() {
    let mut world = World::faked(quick(3));
    let bot = start_bot(&mut world, "", "");
    let served = Served::start(&world, &[]);
    served.submit(FIX);
    let reply = replying(private(OWNER, "go on"), BOT_ID, &bot.hears(GROUP, "completed"));
    bot.gets(reply.clone());
    bot.hears(OWNER, "set steers-all = true under [plugins.telegram]");
    edit_config(&world, "approves = true", "approves = true\nsteers-all = true");
    bot.gets(reply);
    bot.hears(OWNER, "completed");
    served.kill();

    let config = world.read("../host home/config.toml");
    world.config(config.split("[plugins.telegram.inbox]").next().unwrap());
    bot.gets(private(OWNER, FIX));
    let served = Served::start(&world, &[]);
    let asked = served.submit("water the plants");
    bot.press(0, "Use research-doc", OWNER);
    served.reaches(&asked, "completed");
    assert_eq!(tasks(&served).len(), 3);
}

#[test]
fn a_mistake_in_an_inbox_is_named() {
    let world = World::new();
    for (table, parts) in [
        ("inbox = { pattern = 'x' }", ["[plugins.telegram]: inbox:", "`dir` or `repo`"]),
        ("inboxes.docs = { dir = 'docs' }", ["inboxes.docs", "must start with /"]),
        ("inboxes.'a b' = { dir = '/' }", ["a b", "one word"]),
        ("inbox = { dir = '/', costcap = 1 }", ["costcap", "cost-cap"]),
    ] {
        world.config(&format!("[plugins.telegram]\n{table}"));
        world.run(&[]).refuses(&parts);
    }
}

#[test]
fn an_inbox_may_name_a_repository_and_land_there() {
    let mut world = World::faked(quick(1));
    world.commit_all();
    world.shell("git clone -q --bare . ../remote.git");
    let url = format!("file://{}/remote.git", world.root.display());
    let table =
        format!("[plugins.telegram.inboxes.shop]\nrepo = '{url}'\nverify = 'true'\nland = 'push'");
    let bot = start_bot(&mut world, "", &table);
    let _served = Served::start(&world, &[]);
    bot.gets(private(OWNER, &format!("in:shop {FIX}")));
    bot.hears(OWNER, "landed on");
    wait_until("the push", || world.shell("git -C ../remote.git branch").contains("hermes/"));
}

#[test]
fn an_inbox_that_cannot_work_is_warned_of() {
    let mut world = World::new();
    let _bot = start_bot(&mut world, "", "[plugins.old.inbox]\ndir = '/'");
    let old = repository("tests/fixtures/releases/1.0.0/home/plugins/channel.wasm");
    std::fs::copy(old, world.home.join("plugins/old.wasm")).unwrap();
    edit_config(&world, "['telegram']", "['telegram', 'old']");
    edit_config(&world, &format!("users = [{OWNER}],"), "");
    let served = Served::start(&world, &[]);
    for cure in ["List user ids in settings.users", "it takes no tasks. Remove its inbox"] {
        wait_until(cure, || served.process.stderr().contains(cure));
    }
}

#[test]
fn a_retry_from_elsewhere_is_not_the_inboxs_task() {
    let mut world = World::faked(quick(2));
    let bot = start_bot(&mut world, "", "");
    let served = Served::start(&world, &[]);
    bot.gets(private(OWNER, FIX));
    bot.hears(OWNER, "completed");
    let first = &world.host(&["history"]).json()[0]["taskId"];
    served
        .post(&format!("/v1/tasks/{}/retry", first.as_str().unwrap()), json!({ "costCapUsd": 50 }));
    bot.gets(replying(private(OWNER, "go on"), BOT_ID, &bot.hears(GROUP, "completed")));
    bot.hears(OWNER, "set steers-all = true");
}
