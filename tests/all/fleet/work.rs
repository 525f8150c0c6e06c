//! These tests cover a task's way through several hosts, and its changes afterwards.

use serde_json::json;

use super::*;
use crate::support::{Running, holds};

#[test]
fn one_host_takes_a_task_another_runs_it_and_a_third_follows_and_approves() {
    let look = "env > seen; cat /proc/*/environ /proc/*/cmdline >> seen 2>/dev/null; true";
    let world = World::scripted(json!([
        bash(look),
        bash("sed -i 's/a - b/a + b/' calc.py && git commit -qam fix"),
        says("Fixed it."),
        bash("cat calc.py > copy.py"),
        says("Copied it."),
    ]));
    let request = with(by_url(&world), "labels", json!(["gpu"]));
    let config =
        "serve.repos = ['file:///**']\ngate.rules = [{ command = 'sed *', tier = 'confirm' }]";
    let fleet = Fleet::new(world.bare(), config);
    let [taker, runner, watcher] = [
        ("a", fleet.launch("a", &[])),
        ("b", fleet.launch("b", &["--label", "gpu", "--label", "large"])),
        ("c", fleet.launch("c", &NO_TASKS)),
    ]
    .map(|(name, process)| fleet.serving(name, process));

    let id = taker.submit(request);
    let follower = Running::start(&mut fleet.command("c", &["follow", &id, "--url", &watcher.url]));
    wait_until("the question", || watcher.task(&id)["question"].is_object());
    assert_eq!(
        [&listed(&watcher, &taker)["running"], &listed(&watcher, &runner)["running"]],
        [0, 1]
    );
    holds(watcher.get(&format!("/v1/tasks/{id}/diff")), &["seen"]);
    fleet.on("c", &["approve", &id]).exits(0);
    holds(follower.finish().exits(0).stderr, &["sed -i", "Fixed it."]);

    // Nobody has asked for the sandbox, and nothing in it knows the database.
    let account = watcher.get(&format!("/v1/tasks/{id}/account"));
    holds(&account["events"], &["\"sandboxed\":true"]);
    let patch = taker.get(&format!("/v1/tasks/{id}/diff"))["patch"].to_string();
    holds(&patch, &["+    return a + b"]);
    let seen = std::fs::read(format!("{}/seen", account["worktree"].as_str().unwrap())).unwrap();
    let seen = String::from_utf8_lossy(&seen);
    assert!(seen.contains("PATH=") && !seen.contains("the-password"));
    holds(fleet.on("a", &["memory", "search", FIX]).exits(0).stdout, &[&id]);

    let mut logs = runner.process.stderr();
    fleet.kill(runner);
    fleet.world.shell("rm -rf ../b ../b-worktrees");
    let branch = act(&watcher, &id, "land", json!({}))["branch"].clone();
    let landed =
        |file: &str| fleet.world.shell(&format!("git -C ../shop.git show {branch}:{file}"));
    holds(landed("calc.py"), &["a + b"]);

    let body = json!({ "text": "copy it", "labels": [] });
    let next = act(&watcher, &id, "continue", body)["taskId"].as_str().unwrap().to_owned();
    holds(&watcher.reaches(&next, "completed")["worktree"], &["/a-worktrees/"]);
    assert_eq!(act(&watcher, &next, "land", json!({}))["branch"], branch);
    holds(landed("copy.py"), &["a + b"]);

    logs += &(taker.process.stderr() + &watcher.process.stderr());
    assert!(!logs.contains("the-password"), "{logs}");
    fleet.world.shell("! grep -rq the-password ../a ../c ../requests.jsonl");
}

#[test]
fn a_task_with_a_folder_stays_with_its_host_whichever_is_asked() {
    let fleet = working(&["echo one > one", "echo two > two", "echo three > three"]);
    fleet.world.commit_all();
    let elsewhere = fleet.world.root.join("user");
    let (owner, other) =
        (fleet.serve("a", &[]), fleet.serve("b", &["--root", elsewhere.to_str().unwrap()]));
    let id = owner.submit(FIX);
    other.reaches(&id, "completed");
    let next = follow_up(&other, &id);
    other.reaches(&next, "completed");
    assert_eq!(fleet.database.ask("SELECT count(DISTINCT host) FROM hermes.tasks"), "1");

    act(&other, &next, "undo", json!({}));
    assert!(fleet.world.has("one") && !fleet.world.has("two"));
    let branch = act(&other, &id, "land", json!({}))["branch"].clone();
    assert_eq!(fleet.world.shell(&format!("git show {branch}:one")), "one\n");
    let refusal = other.post(&format!("/v1/tasks/{next}/land"), json!({})).1;
    assert_eq!([&refusal["code"], &refusal["remedy"]["kind"]], ["conflict", "redo"]);
    fleet.on("b", &["retry", &id]).refuses(&["another host", "--url"]);

    owner.process.signal(rustix::process::Signal::TERM);
    owner.process.finish().exits(0);
    holds(other.get(&format!("/v1/tasks/{id}/diff")), &["+one"]);
    let (status, refusal) = other.post(&format!("/v1/tasks/{id}/undo"), json!({}));
    assert_eq!(status, 409);
    holds(refusal, &["only on the host", "Start `serve` there"]);
    let again = act(&other, &id, "retry", json!({}))["taskId"].as_str().unwrap().to_owned();
    assert_eq!(other.task(&again)["status"], "queued");
    let _owner = fleet.serve("a", &[]);
    other.reaches(&again, "completed");
}

#[test]
fn a_worktree_that_moves_keeps_its_commits_its_set_up_and_its_undo() {
    let first =
        "echo 1 > committed; git add committed; git commit -qm one; echo 2 > loose; rm calc.py";
    let second =
        "git log --format=%s > history; cat built loose > both; git status --porcelain > status";
    let fleet = working(&[first, second, "cp both again"]);
    fleet.world.write(".gitignore", "built\n");
    fleet.world.write(".hermes-host.toml", "setup = 'echo 0 > built'");
    let request = with(by_url(&fleet.world), "trustFolder", json!(true));
    let (a, b) = (fleet.serve("a", &[]), fleet.serve("b", &[]));
    let only = |host: &Served, other: &Served| {
        for (host, action) in [(host, "resume"), (other, "drain")] {
            fleet.on("a", &["fleet", action, listed(&a, host)["name"].as_str().unwrap()]).exits(0);
        }
    };
    only(&a, &b);
    let id = a.submit(request);
    let old = a.reaches(&id, "completed")["worktree"].as_str().unwrap().to_owned();

    only(&b, &a);
    let next = follow_up(&a, &id);
    let new = a.reaches(&next, "completed")["worktree"].as_str().unwrap().to_owned();
    let read = |root: &str, file: &str| fleet.world.read(&format!("{root}/{file}"));
    assert_eq!([read(&new, "history"), read(&new, "both")], ["one\nfirst\n", "0\n2\n"]);
    holds(read(&new, "status"), &[" D calc.py", "?? loose"]);
    assert_eq!(read(&old, "both"), "");

    // The work moves back to the first host, over the copy that stayed behind there.
    only(&a, &b);
    let last = follow_up(&b, &next);
    b.reaches(&last, "completed");
    assert_eq!(read(&old, "again"), "0\n2\n");
    assert_eq!(fleet.on("b", &["prune"]).exits(0).json()["tasks"], json!([]));
    assert!(!fleet.world.has(&new) && fleet.world.has(&old));
    for task in [&last, &next, &id] {
        act(&b, task, "undo", json!({}));
    }
    assert_eq!(
        fleet.world.shell(&format!("cd '{old}'; git status --porcelain; git log --format=%s")),
        "first\n"
    );
    act(&b, &id, "discard", json!({}));
    assert!(!fleet.world.has(&old));
}

#[test]
fn a_change_too_large_to_move_still_has_its_diff_once_its_host_is_lost() {
    let fleet = working(&["head -c 65M /dev/urandom > noise; echo small > note"]);
    let request = by_url(&fleet.world);
    let (a, b) = (fleet.serve("a", &[]), fleet.serve("b", &NO_TASKS));
    let id = a.submit(request);
    a.reaches(&id, "completed");
    a.process.signal(rustix::process::Signal::TERM);
    holds(a.process.finish().exits(0).stderr, &["stays on this host", "64 MB"]);

    fleet.world.shell(&format!("hermes-host --home ../b diff {id} > ../patch; git apply ../patch"));
    assert_eq!(fleet.world.shell("wc -c < noise; cat note"), format!("{}\nsmall\n", 65 << 20));
    holds(b.post(&format!("/v1/tasks/{id}/land"), json!({})).1, &["only on the host"]);

    fleet.database.ask("DELETE FROM hermes.parcels");
    fleet.on("b", &["diff", &id]).refuses(&["over 256 MB", "Start `serve` there"]);
}

#[test]
fn a_task_that_any_host_has_pruned_keeps_its_request_and_is_pruned_once_on_each() {
    let fleet = working(&["touch one", "touch two"]);
    let (a, b) = (fleet.serve("a", &[]), fleet.serve("b", &NO_TASKS));
    let id = a.submit(json!({ "text": FIX, "costCapUsd": 0.3, "verify": "true" }));
    a.reaches(&id, "completed");
    let prune = |host| fleet.on(host, &["prune", "--older-than", "0s"]).exits(0).json();
    // The first host prunes the task from the database, and the second has the task's snapshots to
    // prune.
    let counts = ["b", "a", "b", "a"].map(|host| prune(host)["tasks"].as_array().unwrap().len());
    assert_eq!(counts, [1, 1, 0, 0]);
    let again = act(&b, &id, "retry", json!({}));
    let again = b.reaches(again["taskId"].as_str().unwrap(), "completed");
    assert_eq!((&again["costCapUsd"], &again["verified"]), (&json!(0.3), &json!(true)));
}

#[test]
fn a_task_starts_from_the_change_that_another_host_has_made_and_lands_it() {
    let fleet = working(&["echo 1 > first", "cp first second"]);
    let request = by_url(&fleet.world);
    let (a, b) = (fleet.serve("a", &["--label", "a"]), fleet.serve("b", &["--label", "b"]));
    let first = a.submit(with(request.clone(), "labels", json!(["a"])));
    let second = a.submit(json!({ "text": request["text"], "after": [first], "labels": ["b"] }));
    b.reaches(&second, "completed");
    let (landed, url) = (act(&a, &second, "land", json!({})), request["repo"].as_str().unwrap());
    let branch = landed["branch"].as_str().unwrap();
    let files = fleet.world.shell(&format!(
        "git fetch -q '{url}' {branch}; git show FETCH_HEAD:first FETCH_HEAD:second"
    ));
    assert_eq!(
        (files.as_str(), &a.task(&first)["landed"]["branch"]),
        ("1\n1\n", &landed["branch"])
    );
}
