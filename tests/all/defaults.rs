//! These tests cover what a new user gets with no `init` and no `config.toml`, and each way back
//! from those defaults.

use reqwest::Method;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::script::*;
use crate::support::{FIX, Served, World, holds, id, wait_until};

const UNCLAIMED: &str = "water the plants";

/// Makes a repository whose fake agent notes each launch in `seen`, wherever it works. All else is
/// as by default.
fn repository_with(config: &str) -> World {
    let world = World::faked(running(&["echo ran >> seen"; 12])).bare();
    world.config(&format!("sandbox = false\n{config}"));
    world.write("shop/file", "");
    world.write(".gitignore", "ignored\n");
    world.commit_all();
    world
}

/// Says whether the task that a request makes completes in a worktree.
#[track_caller]
fn gets_worktree(served: &Served, path: &str, request: Value) -> bool {
    let (status, reply) = served.post(path, request);
    assert_eq!(status, 202, "{reply}");
    served.reaches(id(&reply), "completed")["worktree"].is_string()
}

#[test]
fn run_works_in_place_and_in_the_sandbox_with_no_set_up() {
    let look = "printenv DEPLOY_TOKEN; cat ~/.netrc; sed -i 's/a - b/a + b/' calc.py";
    let mut world = World::scripted(json!([bash(look), says("Fixed.")])).bare();
    world.set("DEPLOY_TOKEN", "canary-in-a-variable");
    world.write("../user/.netrc", "canary-in-a-file");
    world.write(".hermes-host.toml", "verify = 'grep -q \"a + b\" calc.py'");
    world.commit_all();

    let outcome = world.run(&[]).ends("completed");
    assert_eq!((&outcome["verified"], &outcome["worktree"]), (&json!(true), &Value::Null));
    holds(world.read("calc.py"), &["a + b"]);
    assert!(world.model_saw(".netrc: No such file") && !world.model_saw("canary-in-a"));
    assert!(!world.has("../host home/config.toml"));
}

#[test]
fn serve_gives_any_task_a_pattern_a_worktree_and_the_sandbox_and_resumes_it() {
    let wait = bash("echo watered > plants; python3 -c 'import time; time.sleep(1000)'");
    let world = World::scripted(json!([wait, says("Watered.")])).bare();
    world.commit_all();
    world.write("calc.py", "my own draft\n");
    let served = Served::start(&world, &[]);
    let submitted = world.host(&["submit", UNCLAIMED]).exits(0);
    holds(&submitted.stderr, &["uncommitted edits are left behind", "--in-place"]);
    assert!(!submitted.stderr.contains("no pattern"), "{}", submitted.stderr);
    let task = submitted.json();
    wait_until("the agent", || world.has(&format!("../host home-worktrees/{}/plants", id(&task))));
    served.process.signal(Signal::KILL);
    served.process.finish();

    let served = Served::start(&world, &[]);
    let ended = served.reaches(id(&task), "completed");
    assert_eq!(ended["pattern"], "general-task");
    assert_eq!(world.events("spawned")[0]["sandboxed"], true);
    assert_eq!(world.events("resumed").len(), 1);
    assert_eq!(world.shell("git status --porcelain"), " M calc.py\n");
    let landed = world.host(&["land", id(&task)]).exits(0).json();
    let branch = landed["branch"].as_str().unwrap();
    assert_eq!(world.shell(&format!("git diff --name-only main {branch}")), "plants\n");
}

#[test]
fn a_fix_that_changes_nothing_fails_unless_strict_is_turned_off() {
    let world = World::scripted(json!(vec![says("Nothing is wrong."); 12])).bare();
    holds(&world.run(&[]).ends("failed")["summary"], &["`strict`"]);
    let lenient = world.run(&["--no-strict"]).ends("completed");
    assert_eq!(lenient["warnings"][0]["kind"], "no-change");
    world.run(&["--strict", "--no-strict"]).refuses(&["cannot be used with"]);

    let served = Served::start(&world, &[]);
    served.reaches(&served.submit(FIX), "failed");
    served.reaches(&served.submit(json!({ "text": FIX, "noStrict": true })), "completed");
    world.host(&["submit", FIX, "--no-strict", "--follow"]).ends("completed");
    let token = world.host(&["token", "create", "ci", "--role", "submit"]).exits(0).json();
    let narrow = Served { token: token["token"].as_str().unwrap().into(), ..served };
    let (status, refusal) = narrow.post("/v1/tasks", json!({ "text": FIX, "noStrict": true }));
    assert_eq!(status, 403);
    holds(refusal, &["cannot turn `strict` off"]);

    world.config("strict = false");
    world.run(&[]).ends("completed");
}

#[test]
fn an_empty_name_turns_the_fallback_off() {
    let world = World::new().bare();
    assert_eq!(world.host(&["route", UNCLAIMED]).exits(0).json()["pattern"], "general-task");
    world.config("fallback-pattern = ''");
    assert_eq!(world.host(&["route", UNCLAIMED]).json()["pattern"], "unknown");
    let _served = Served::start(&world, &[]);
    holds(world.host(&["submit", UNCLAIMED]).exits(0).stderr, &["no pattern claims"]);
}

#[test]
fn the_command_for_an_unclaimed_task_keeps_its_attachments_and_options() {
    let world = World::faked(quick(2));
    world.write("../the build.log", "the linker is sad");
    let options = ["--attach", "../the build.log", "--no-strict", "--priority=-1"];
    let first = world.host(&[&["run", UNCLAIMED], &options[..]].concat()).ends("awaiting-confirm");
    holds(&first["summary"], &["--attach", "--no-strict", "--priority=-1"]);
    let retried = world.host(&["retry", id(&first)]).ends("awaiting-confirm");
    for (runs, outcome) in [(1, first), (2, retried)] {
        let command = outcome["summary"].as_str().unwrap().lines().last().unwrap();
        holds(world.shell(&format!("cd /; {command}")), &["completed: general-task"]);
        assert_eq!(world.read("../fake/log.jsonl").matches("the linker is sad").count(), runs);
    }
}

#[test]
fn where_the_sandbox_cannot_start_nothing_is_made_and_each_way_out_is_named() {
    let mut world = World::faked(quick(1)).bare();
    world.commit_all();
    // This script acts as a bubblewrap that the system does not let work.
    world.write("../bin/bwrap", "#!/bin/sh\necho 'bwrap: No permissions' >&2; exit 1\n");
    world.shell("chmod +x ../bin/bwrap");
    let path = format!("{}:{}", world.root.join("bin").display(), std::env::var("PATH").unwrap());
    world.set("PATH", &path);
    let advice = ["No permissions", "apt install", "--no-sandbox", "sandbox = false at the top of"];

    holds(&world.run(&[]).ends("failed")["summary"], &advice);
    holds(&world.host(&["doctor"]).exits(1).json()["problems"], &advice);
    let served = Served::start(&world, &[]);
    wait_until("the warning", || served.process.stderr().contains("No sandboxed task starts"));
    holds(&served.get("/v1/host")["problems"], &advice);
    holds(&served.reaches(&served.submit(FIX), "failed")["summary"], &advice);
    assert_eq!(world.shell("git branch --format='%(refname:short)'"), "main\n");

    world.config("sandbox = false\nplugins.hermes-bug-fix.sandbox = true");
    holds(&world.run(&[]).ends("failed")["summary"], &["under [plugins.hermes-bug-fix]"]);
    world.config("sandbox = false");
    assert_eq!(served.get("/v1/host")["problems"], json!([]));
    holds(&world.run(&["--sandbox"]).ends("failed")["summary"], &["The task itself asks"]);
    assert!(world.events("spawned").is_empty());

    world.config("");
    world.run(&["--no-sandbox", "--pattern", "general-task"]).ends("completed");
}

#[test]
fn the_demo_needs_neither_bubblewrap_nor_git() {
    let mut world = World::new().bare();
    world.shell("mkdir ../bin; ln -s $(command -v sh bash cat) ../bin");
    world.set("PATH", world.root.join("bin").to_str().unwrap());
    let outcomes = world.host(&["demo"]).exits(0).json();
    assert_eq!([0, 1].map(|task| &outcomes[task]["status"]), ["completed"; 2]);
}

#[test]
fn a_queued_task_works_in_place_only_if_it_or_the_config_says_so() {
    let world = repository_with("");
    let served = Served::start(&world, &[]);
    let submit = |request| gets_worktree(&served, "/v1/tasks", request);
    assert!(submit(json!({ "text": FIX })) && submit(json!({ "text": FIX, "dir": "shop" })));
    assert!(submit(json!({ "text": FIX, "worktree": false, "base": "main" })));
    assert!(
        world.host(&["run", FIX, "--url", &served.url]).ends("completed")["worktree"].is_string()
    );
    assert_eq!(world.shell("git status --porcelain"), "");

    assert!(!submit(json!({ "text": FIX, "worktree": false })));
    assert!(!submit(json!({ "text": FIX, "inPlace": true })));
    world.host(&["submit", FIX, "--in-place", "--follow"]).ends("completed");
    world.host(&["run", FIX, "--in-place", "--url", &served.url]).ends("completed");
    world.config("sandbox = false\n[serve]\nworktree = false");
    assert_eq!(served.get("/v1/host")["worktree"], false);
    assert!(!submit(json!({ "text": FIX })) && submit(json!({ "text": FIX, "worktree": true })));
    assert_eq!(world.read("seen").lines().count(), 5);

    world.host(&["submit", FIX, "--in-place", "--base", "main"]).refuses(&["cannot be used with"]);
    let (status, refusal) =
        served.post("/v1/tasks", json!({ "text": FIX, "inPlace": true, "worktree": true }));
    assert_eq!(status, 400);
    holds(refusal, &["`inPlace` does not go with"]);
}

#[test]
fn a_folder_that_no_commit_holds_is_worked_in_as_it_is() {
    let world = repository_with("");
    world.shell("mkdir ignored untracked 'sh*'; git init -q unborn; mkdir ../plain");
    let served = Served::start(&world, &["--root", world.root.to_str().unwrap()]);
    let other =
        served.reaches(&served.submit(json!({ "text": FIX, "dir": world.dir })), "completed");
    for (folder, note) in [
        ("ignored", "git has no commit of that folder"),
        ("untracked", "git has no commit of that folder"),
        ("sh*", "git has no commit of that folder"),
        ("unborn", "no commit yet"),
        ("../plain", ""),
        (other["worktree"].as_str().unwrap(), "another task's worktree"),
    ] {
        let done = world.host(&["submit", FIX, "--dir", folder, "--follow"]);
        holds(&done.stderr, &[note]);
        assert_eq!(done.ends("completed")["worktree"], Value::Null, "{folder}");
        assert!(world.has(&format!("{folder}/seen")), "{folder}");
    }
}

#[test]
fn a_retry_and_a_follow_up_keep_their_tasks_place() {
    let world = repository_with("");
    let served = Served::start(&world, &[]);
    let [apart, in_place] =
        [json!({ "text": FIX }), json!({ "text": FIX, "inPlace": true })].map(|request| {
            let task = served.submit(request);
            served.reaches(&task, "completed");
            task
        });
    let ran = world.run(&[]).ends("completed");
    let then = |task: &str, action: &str, request| {
        gets_worktree(&served, &format!("/v1/tasks/{task}/{action}"), request)
    };
    let more = || json!({ "text": "go on" });
    assert!(then(&apart, "retry", json!({})) && then(&apart, "continue", more()));
    assert!(!then(&in_place, "retry", json!({})) && !then(&in_place, "continue", more()));
    assert!(!then(id(&ran), "continue", more()));

    let retry =
        |options: &[&str]| world.host(&[&["retry", &apart], options].concat()).ends("completed");
    assert!(retry(&[])["worktree"].is_string() && retry(&["--in-place"])["worktree"].is_null());
    world.write("../plain/file", "");
    assert!(retry(&["--dir", "../plain"])["worktree"].is_null());
    world.host(&["continue", &apart, "go on", "--in-place"]).refuses(&["works where its task did"]);
}

#[test]
fn a_key_gives_the_same_task_although_the_default_has_changed_meanwhile() {
    let world = repository_with("serve.worktree = false");
    let served = Served::start(&world, &["--concurrency", "0"]);
    let send = || {
        let request = served.request(Method::POST, "/v1/tasks").header("idempotency-key", "once");
        request.json(&json!({ "text": FIX })).send().unwrap().json::<Value>().unwrap()
    };
    let first = send();
    world.config("");
    assert_eq!(id(&send()), id(&first));
}

#[test]
fn a_schedules_task_gets_a_worktree_unless_its_table_objects() {
    for (option, has_worktree) in
        [("", true), ("worktree = false", false), ("in-place = true", false)]
    {
        let world = repository_with("");
        let table =
            format!("cron = '* * * * * *'\ntext = '{FIX}'\ndir = {:?}\n{option}", world.dir);
        world.config(&format!("sandbox = false\n[schedules.often]\n{table}"));
        let _served = Served::start(&world, &[]);
        wait_until("a firing", || !world.events("completed").is_empty());
        assert_eq!(world.events("spawned")[0]["worktree"].is_string(), has_worktree, "{option}");
        assert_eq!(world.has("seen"), !has_worktree, "{option}");
    }
}
