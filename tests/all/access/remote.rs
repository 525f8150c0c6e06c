//! These tests run commands with `--url`, from a client that has a home and a folder of its own.

use std::fs;

use rustix::process::Signal;
use serde_json::{Value, json};

use super::{id, working};
use crate::support::script::*;
use crate::support::{Done, FIX, Running, Served, World, holds, wait_until};

struct Client {
    world: World,
    url: String,
}

impl Client {
    fn of(served: &Served) -> Self {
        let mut world = World::new();
        world.set("HERMES_HOST_TOKEN", &served.token);
        Self { world, url: served.url.clone() }
    }

    fn start(&self, words: &[&str]) -> Running {
        Running::start(self.world.command(words).args(["--url", &self.url]))
    }

    fn host(&self, words: &[&str]) -> Done {
        self.start(&[&["--json"], words].concat()).finish()
    }

    /// Asserts that the command does on the client what it does in the host's own home, both with
    /// and without `--json`.
    #[track_caller]
    fn matches(&self, host: &World, words: &[&str], code: i32) {
        for words in [words, &[&["--json"], words].concat()] {
            let (local, remote) =
                (host.plain(words).exits(code), self.start(words).finish().exits(code));
            assert_eq!(local.stdout, remote.stdout, "{words:?}");
            if code == 2 {
                assert_eq!(local.stderr, remote.stderr, "{words:?}");
            }
        }
    }
}

#[test]
fn reading_commands_print_what_they_print_on_the_host() {
    let mut world = World::scenario("tool-loop");
    world.config("schedules.new-year = { cron = '0 0 1 1 *', text = 'hum', dir = '~' }");
    let served = Served::start(&world, &[]);
    let client = Client::of(&served);
    let text = format!("{FIX} {}", "and say why ".repeat(100));
    let outcome = client.host(&["run", &text]).ends_after("completed", &["loop"]);
    let short = &id(&outcome)[..8];
    // Recall would otherwise favour the tasks of the folder that the command runs in.
    world.dir = client.world.dir.clone();
    world.write("tasks.txt", "fix the bug\n\nwater the plants\n");
    for words in [
        &["history"][..],
        &["history", "--pattern", "none"],
        &["history", "--limit", "0"],
        &["show", short],
        &["diff", short],
        &["replay", short],
        &["route", FIX],
        &["route", "--each", "tasks.txt"],
        &["memory", "stats"],
        &["memory", "stats", "--since", "2d", "--by", "token"],
        &["memory", "stats", "--until", "2020-01-01"],
        &["memory", "search", "zebra", "--pattern", "hermes-bug-fix"],
        &["prune", "--dry-run"],
        &["schedule", "list"],
        &["follow", short],
    ] {
        client.matches(&world, words, 0);
    }
    holds(client.host(&["replay", short]).stdout, &["\"loop\""]);
    for words in [
        &["show", "a/b?c#d"][..],
        &["show", ".."],
        &["diff", short, "--attempt", "7"],
        &["undo", "none"],
        &["land", short],
        &["discard", short],
        &["retry", "none"],
        &["cancel", short],
        &["route", " "],
        &["run", " "],
        &["memory", "forget", "none"],
        &["memory", "stats", "--since", "soon"],
    ] {
        client.matches(&world, words, 2);
    }
}

#[test]
fn a_change_is_continued_landed_undone_and_forgotten_from_afar() {
    let world = working(&[
        "printf 'caf\\351\\n' > menu",
        "echo 2 > two",
        "echo 3 > three",
        "echo 4 > four",
    ]);
    world.commit_all();
    let served = Served::start(&world, &[]);
    let client = Client::of(&served);
    let first = client.host(&["run", FIX, "--worktree"]).ends("completed");
    let short = &id(&first)[..8];
    let patch =
        client.world.shell(&format!("hermes-host diff {short} --url {} | cksum", served.url));
    assert_eq!(patch, world.shell(&format!("hermes-host diff {short} | cksum")));

    let next =
        client.host(&["continue", short, "go on", "--verify", "false", "--max-interventions", "0"]);
    let next = next.ends("failed");
    assert_eq!([&next["parentId"], &next["worktree"]], [&first["taskId"], &first["worktree"]]);
    let landing = client.host(&["land", &id(&next)[..8]]).exits(0);
    holds(&landing.stderr, &["ended as failed"]);
    assert_eq!(landing.json(), world.host(&["land", id(&next)]).json());
    assert_eq!(client.host(&["undo", &id(&next)[..8]]).exits(0).json()["undone"], true);

    let again = client.host(&["retry", short]).ends("completed");
    let local = world.host(&["retry", short]).ends("completed");
    let fields = |outcome: &Value| outcome.as_object().unwrap().keys().cloned().collect::<Vec<_>>();
    assert_eq!(fields(&again), fields(&local));
    assert_eq!(client.host(&["discard", short]).exits(0).json()["worktree"], first["worktree"]);
    holds(&client.host(&["prune", "--unlanded"]).exits(0).json()["worktrees"], &[id(&again)]);
    for _ in 0..2 {
        assert_eq!(client.host(&["memory", "forget", short]).exits(0).json()["taskId"], id(&first));
    }
    world.host(&["show", short]).refuses(&["no task"]);
    assert_eq!(client.world.host(&["history"]).json(), json!([]));
}

#[test]
fn a_remote_run_previews_waits_and_is_cancelled_like_a_local_one() {
    let world = World::faked(held(1));
    let served = Served::start(&world, &[]);
    let client = Client::of(&served);
    client.matches(&world, &["run", FIX, "--dry-run", "--cost-cap", "0.5"], 0);
    assert_eq!(served.get("/v1/tasks")["tasks"], json!([]));
    client.host(&["run", FIX, "--claude-bin", "other"]).refuses(&["its own agent"]);
    let waiting = client.host(&["run", "hum"]);
    holds(&waiting.stderr, &[&format!("--url {}", served.url)]);
    waiting.ends("awaiting-confirm");

    let run = client.start(&["--json", "run", FIX]);
    wait_until("the agent", || world.has("started"));
    run.signal(Signal::INT);
    assert_eq!(served.task(id(&run.finish().ends("aborted")))["status"], "aborted");
}

#[test]
fn a_remote_folder_is_the_hosts_and_may_be_one_of_its_worktrees() {
    let world = working(&["pwd >> seen"; 7]);
    world.write("shop/file", "");
    world.commit_all();
    let served = Served::start(&world, &[]);
    let mut client = Client::of(&served);
    let dir_of = |client: &Client, words: &[&str]| {
        let outcome = client.host(words).ends("completed");
        served.task(id(&outcome))["dir"].clone()
    };
    let shop = json!(world.dir.join("shop"));
    assert_eq!(dir_of(&client, &["run", FIX, "--dir", "shop"]), shop);
    assert_eq!(dir_of(&client, &["submit", FIX, "--follow", "--dir", "shop"]), shop);
    client.host(&["run", FIX, "--dir", "nowhere"]).refuses(&["prøject/nowhere"]);
    client.host(&["submit", FIX]).refuses(&["outside the roots"]);

    let inside = client.host(&["run", FIX, "--worktree"]).ends("completed")["worktree"].clone();
    assert_eq!(dir_of(&client, &["run", FIX, "--dir", inside.as_str().unwrap()]), inside);
    // A worktree is no way into a repository that is outside the roots.
    client.world.commit_all();
    let elsewhere = world.run(&["--worktree", "--dir", client.world.dir.to_str().unwrap()]);
    let outside = elsewhere.ends("completed")["worktree"].clone();
    client.host(&["run", FIX, "--dir", outside.as_str().unwrap()]).refuses(&["outside the roots"]);

    // For a host on this machine, `submit` means the folder that it is run in.
    world.write("typo/.git/HEAD", "");
    world.write("typo/.hermes-host.toml", "verfy = 'true'");
    client.world.dir = world.dir.join("typo");
    client.host(&["submit", FIX]).refuses(&["verfy"]);
    std::fs::remove_dir_all(&client.world.dir).unwrap();
    client.world.dir = world.dir.join("shop");
    assert_eq!(dir_of(&client, &["submit", FIX, "--follow"]), shop);
}

#[test]
fn the_variable_moves_only_the_commands_that_have_always_read_it() {
    let world = World::new();
    let line = |number| {
        let payload = json!({ "pattern": "p", "taskText": "hum" });
        let (id, time) = (format!("old-{number}"), "2026-01-01T00:00:00Z");
        format!(
            "{}\n",
            json!({ "taskId": id, "kind": "completed", "payload": payload, "occurredAt": time })
        )
    };
    fs::write(world.home.join("memory.jsonl"), (0..450).map(line).collect::<String>()).unwrap();
    let served = Served::start(&world, &[]);
    let mut client = Client::of(&served);
    client.matches(&world, &["history", "--limit", "410"], 0);
    client.matches(&world, &["show", "old-"], 2);

    client.world.set("HERMES_HOST_URL", &served.url);
    assert_eq!(client.world.host(&["history"]).exits(0).json(), json!([]));
    client.world.host(&["run", "hum"]).ends("awaiting-confirm");
    assert_eq!(served.get("/v1/tasks")["tasks"][0]["taskId"], "old-449");
    client.world.host(&["follow", "old-7"]).ends("completed");
}
