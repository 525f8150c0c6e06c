//! These tests cover kills of the real binary, and files of the home that go missing or bad.

use std::fs;
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::script::*;
use crate::support::{FIX, Served, World, holds, wait_until};

const MEMORY: &str = "../host home/memory.jsonl";

#[test]
fn under_random_kills_each_task_ends_once_and_starts_at_most_once() {
    let world = World::new();
    let agent = format!(
        "#!/bin/sh\n[ $1 = --version ] && exit\necho >> starts\necho '{}'\n",
        success(0.01)
    );
    world.write("agent", &agent);
    world.shell("chmod +x agent");
    let (mut chance, mut accepted) = (fastrand::Rng::with_seed(1), Vec::new());
    let serve = || Served::start(&world, &["--claude-bin", "./agent", "--concurrency", "2"]);
    for _ in 0..15 {
        let served = serve();
        for text in [FIX, FIX, "water the plants"] {
            let dir = accepted.len().to_string();
            world.write(&format!("{dir}/starts"), "");
            let id = served.submit(json!({ "text": text, "dir": dir }));
            let action = if text == FIX { "cancel" } else { "deny" };
            let mut is_stopped = false;
            if text != FIX {
                served.reaches(&id, "awaiting-confirm");
            }
            if text != FIX || chance.u8(..4) == 0 {
                is_stopped = served.post(&format!("/v1/tasks/{id}/{action}"), json!({})).0 == 200;
            }
            accepted.push((id, is_stopped));
        }
        world.write(&format!("{}/starts", accepted.len()), "");
        accepted.push((
            served.submit(json!({ "text": FIX, "dir": accepted.len().to_string() })),
            false,
        ));
        std::thread::sleep(Duration::from_millis(chance.u64(..60)));
        served.kill();
    }
    let served = serve();
    let endings = |id: &str| -> Vec<Value> {
        let own = world.lines(MEMORY).into_iter().filter(|event| event["taskId"] == id);
        let statuses = own.map(|event| event["payload"]["status"].clone());
        statuses.filter(|status| status.is_string() && status != "awaiting-confirm").collect()
    };
    for (number, (id, is_stopped)) in accepted.iter().enumerate() {
        wait_until("an ending", || !endings(id).is_empty());
        assert_eq!(endings(id), [served.task(id)["status"].clone()]);
        assert!(!is_stopped || endings(id) == ["aborted"]);
        assert!(world.read(&format!("{number}/starts")).len() <= 1);
    }
}

#[test]
fn a_task_does_not_run_twice_when_memory_missed_its_start() {
    let world = World::faked(held(2));
    let served = Served::start(&world, &[]);
    fs::create_dir(world.home.join("memory.jsonl")).unwrap();
    let id = served.submit(FIX);
    wait_until("the agent", || world.has("started"));
    served.kill();
    let served = Served::start(&world, &[]);
    served.reaches(&id, "failed");
    assert_eq!(world.read("started").len(), 1);

    fs::remove_dir(world.home.join("memory.jsonl")).unwrap();
    wait_until("the record", || !world.events("failed").is_empty());
    let kinds: Vec<_> = world.lines(MEMORY).iter().map(|event| event["kind"].clone()).collect();
    assert_eq!(kinds, ["queued", "classified", "gated", "spawned", "failed"]);
}

#[test]
fn a_kill_during_the_checkout_does_not_fail_the_task() {
    let world = World::faked(quick(1));
    world.write(".gitattributes", "calc.py filter=slow");
    let wait = format!(
        "cd '{}'; touch checkout; until [ -e go ]; do sleep 0.1; done; cat",
        world.dir.display()
    );
    world.write("../user/.gitconfig", &format!("[filter \"slow\"]\nsmudge = \"{wait}\""));
    world.shell(
        "git init -q; git add .; git -c user.name=t -c user.email=t@example.org commit -qm t",
    );
    let served = Served::start(&world, &[]);
    let id = served.submit(json!({ "text": FIX, "worktree": true }));
    wait_until("the checkout", || world.has("checkout"));
    served.kill();
    let served = Served::start(&world, &[]);
    world.write("go", "");
    let task = served.reaches(&id, "completed");
    holds(world.read(&format!("{}/calc.py", task["worktree"].as_str().unwrap())), &["def add"]);
    assert_eq!(world.shell("git worktree list").lines().count(), 2);
}

#[test]
fn a_restart_waits_for_the_lock_of_a_host_that_is_still_dying() {
    let world = World::new();
    Served::start(&world, &[]).kill();
    let lock = fs::File::open(world.home.join("locks/serve")).unwrap();
    lock.lock().unwrap();
    let restart = world.start(&["serve", "--listen", "127.0.0.1:0"]);
    let open_files = || fs::read_dir(format!("/proc/{}/fd", restart.child.id())).unwrap().flatten();
    wait_until("its try", || {
        open_files().any(|it| it.path().read_link().is_ok_and(|it| it.ends_with("locks/serve")))
    });
    lock.unlock().unwrap();
    assert_eq!(Served::from(&world, restart).get("/healthz")["status"], "ok");
}

#[test]
fn a_forgetting_that_was_cut_off_is_finished_by_the_next_command() {
    for next in [&["history"][..], &["memory", "forget"]] {
        let world = World::faked(quick(1));
        let outcome = world.host(&["run", "fix the zebra bug"]).ends("completed");
        let id = outcome["taskId"].as_str().unwrap();
        let intention = json!({ "taskId": id, "kind": "forgotten", "payload": {}, "occurredAt": "2026-01-02T00:00:00Z" });
        world.write(MEMORY, &format!("{}{intention}\n", world.read(MEMORY)));
        let index = || {
            std::os::unix::fs::MetadataExt::ino(
                &world.home.join("memory.index").metadata().unwrap(),
            )
        };
        // While the file is held open, no file that might replace it can get its inode number.
        let (before, _open) = (index(), fs::File::open(world.home.join("memory.index")).unwrap());
        world.host(&[next, &[&id[..8]][..next.len() - 1]].concat()).exits(0);
        assert_eq!(world.shell("grep -rl zebra \"$HERMES_HOST_HOME\" || true"), "");
        assert_eq!(world.host(&["history"]).json(), json!([]));
        assert_eq!(index(), before, "the index was built again");
    }
}

#[test]
fn a_damaged_store_is_named_and_a_lost_one_leaves_no_task_open() {
    let world = World::faked(held(1));
    let served = Served::start(&world, &[]);
    let ids = ["water the plants", FIX, FIX].map(|text| served.submit(text));
    wait_until("the agent", || world.has("started"));
    served.kill();
    world.shell(r#"cd "$HERMES_HOST_HOME"; rm -f store.db-*; yes junk | head -c 9000 > store.db"#);
    holds(&world.host(&["doctor"]).exits(1).json()["problems"], &["store.db is damaged"]);
    assert_eq!(world.host(&["history"]).exits(0).json()[0]["status"], "queued");
    let refusal = world.run(&[]).exits(2).stderr;
    assert!(!refusal.contains("permissions"), "{refusal}");

    world.shell(refusal.split('`').nth(1).unwrap());
    let served = Served::start(&world, &[]);
    for id in ids {
        holds(&served.reaches(&id, "failed")["summary"], &["store.db was lost"]);
    }
    assert_eq!(world.read("started").len(), 1);
}

#[test]
fn a_task_that_cannot_be_read_fails_and_holds_up_no_other() {
    let world = World::faked(quick(1));
    world.config("runner = 'holds-the-queue'");
    let served = Served::start(&world, &[]);
    let [spoiled, sound] = [FIX; 2].map(|text| served.submit(text));
    let store = rusqlite::Connection::open(world.home.join("store.db")).unwrap();
    store.execute("UPDATE tasks SET state = '{' WHERE task_id = ?", [&spoiled]).unwrap();
    world.config("");
    holds(&served.reaches(&spoiled, "failed")["summary"], &["cannot be read"]);
    served.reaches(&sound, "completed");
}
