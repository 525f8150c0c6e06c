//! These tests cover tasks that come after others.

use serde_json::{Value, json};

use crate::support::script::*;
use crate::support::{Served, World, holds, id};

/// Makes a world in which each task, known by a word, runs one command.
fn world_with(commands: &[(&'static str, &str)]) -> World {
    // A commit's subject reaches later tasks' prompts, where it must not pass for their word.
    let route = |(word, command): &(&'static str, &str)| {
        let summary = format!("Done.\n```commit\nAdd {}\n```", word.to_lowercase());
        (*word, json!([bash(command), forever(says(&summary))]))
    };
    let routes: Vec<_> = commands.iter().map(route).collect();
    let world = World::scripted(by_task(&routes)).bare();
    world.write(".hermes-host.toml", "verify = 'test ! -e broken'");
    world.add_bare_remote();
    world
}

fn submit(world: &World, word: &str, after: &[&str]) -> String {
    let text = format!("add {word}");
    let mut arguments = vec!["submit", &text, "--pattern", "code-change"];
    arguments.extend(after.iter().flat_map(|id| ["--after", &id[..8]]));
    world.host(&arguments).exits(0).json()["taskId"].as_str().unwrap().into()
}

#[test]
fn each_task_starts_from_those_before_it_across_a_restart_and_lands_with_them() {
    let world = world_with(&[
        ("ROOT", "echo root > root"),
        ("LEFT", "ls > left"),
        ("RIGHT", "ls > right; git add right; git commit -qm 'Own commit'"),
        ("JOIN", "cat left right > join"),
    ]);
    let idle = Served::start(&world, &["--concurrency", "0"]);
    let root = submit(&world, "ROOT", &[]);
    let [left, right] = ["LEFT", "RIGHT"].map(|word| submit(&world, word, &[&root]));
    let join = submit(&world, "JOIN", &[&left, &right]);
    assert_eq!(
        idle.get(&format!("/v1/tasks/{join}/report"))["waitsFor"]["tasks"],
        json!([left, right])
    );
    idle.kill();
    let served = Served::start(&world, &["--concurrency", "4"]);
    let changed = served.reaches(&join, "completed")["changes"]["files"].clone();
    assert_eq!(
        changed.as_array().unwrap().iter().map(|it| &it["path"]).collect::<Vec<_>>(),
        ["join"]
    );

    let land = |id: &str| {
        let done = world.host(&["land", id, "--push"]).exits(0);
        assert!(!done.stderr.contains("has not made"), "{}", done.stderr);
        done.json()["branch"].as_str().unwrap().to_owned()
    };
    let on_remote = |command: String| world.shell(&format!("git -C ../remote.git {command}"));
    let (one, all) = (land(&left), land(&join));
    assert_eq!(on_remote(format!("diff --name-only main {one}")), "left\nroot\n");
    assert_eq!(on_remote(format!("diff --name-only main {all}")), "join\nleft\nright\nroot\n");
    assert_eq!(
        on_remote(format!("show {all}:join")),
        "calc.py\nleft\nroot\ncalc.py\nright\nroot\n"
    );
    assert_eq!(on_remote(format!("rev-list --count main..{all}")), "5\n");
    let branches = [&root, &right].map(|id| served.task(id)["landed"]["branch"].clone());
    assert_eq!(branches, [one, all].map(Value::from));
    assert_eq!(served.get("/v1/briefing")["review"], json!([]));
}

#[test]
fn nothing_runs_after_a_failure_or_a_conflict_and_a_retry_can_come_after_another() {
    let world = world_with(&[
        ("BAD", "touch broken"),
        ("ONE", "echo 1 > file"),
        ("TWO", "echo 2 > file"),
        ("NEXT", "cp file copy"),
    ]);
    let served = Served::start(&world, &[]);
    let [bad, one, two] = ["BAD", "ONE", "TWO"].map(|word| submit(&world, word, &[]));
    let next = submit(&world, "NEXT", &[&bad]);
    let (last, both) = (submit(&world, "NEXT", &[&next]), submit(&world, "NEXT", &[&one, &two]));
    for (id, why) in [(&next, &bad[..8]), (&last, &next[..8]), (&both, "conflicts")] {
        let reason = &served.reaches(id, "failed")["reason"];
        assert_eq!(reason["code"], "earlier-task-failed");
        holds(&reason["cause"], &[why]);
    }
    assert!(!world.model_saw("add NEXT"));
    world.host(&["submit", "add NEXT", "--after", "ffffffff"]).refuses(&["ffffffff"]);

    let retried = world.host(&["retry", &next, "--after", &one[..8]]).ends("completed");
    assert_eq!(world.read(&format!("{}/copy", retried["worktree"].as_str().unwrap())), "1\n");
    world.host(&["discard", &one]).exits(0);
    let landed = world.host(&["land", retried["taskId"].as_str().unwrap()]).exits(0);
    holds(landed.stderr, &[&format!("task {} has been discarded", &one[..8])]);
}

#[test]
fn a_change_is_as_doubtful_as_what_it_builds_on_until_that_has_been_merged() {
    let world =
        world_with(&[("ONE", "echo 1 > file"), ("NEXT", "ls > listing"), ("LATE", "ls > listing")]);
    let served = Served::start(&world, &[]);
    let one = submit(&world, "ONE", &[]);
    let next = submit(&world, "NEXT", &[&one]);
    served.reaches(&next, "completed");
    let entry = || {
        let all = served.get("/v1/briefing")["review"].as_array().unwrap().clone();
        all.into_iter().find(|entry| entry["taskId"] == next).unwrap()
    };
    assert_eq!((&entry()["after"], &entry()["confidence"]), (&json!([one]), &json!("unproven")));
    world.host(&["undo", &one]).exits(0);
    assert_eq!(entry()["confidence"], "doubtful");
    holds(&entry()["verdict"], &["has been turned down"]);
    world.host(&["undo", &one]).exits(0);

    let landed = world.host(&["land", &one]).exits(0).json();
    world.shell(&format!(
        "git merge -q --squash {}; touch later; git add later; git commit -qm Both",
        landed["branch"]
    ));
    let late = served.reaches(&submit(&world, "LATE", &[&one]), "completed");
    assert_eq!(
        world.read(&format!("{}/listing", late["worktree"].as_str().unwrap())),
        "calc.py\nfile\nlater\nlisting\n"
    );
}

#[test]
fn a_thread_is_shown_whole_and_a_finding_that_it_has_mended_holds_no_later_task() {
    let [hack, mend, more] =
        ["echo HACK > a; echo one > b", "echo sound > a", "echo 2 > c"].map(bash);
    let done = || says("Done.");
    let world = World::scripted(json!([hack, done(), done(), mend, done(), more, done()])).bare();
    world.add_bare_remote();
    world.add_plugin("critic");
    world.config(
        "reviewers = ['critic']\nplugins.critic.settings = { minds = 'HACK', advice = 'hold' }",
    );
    let options = ["--pattern", "general-task", "--worktree"];
    let first = world.run(&options).ends("completed");
    world.host(&["land", id(&first)]).refuses(&["a review holds it"]);
    let idle = world.host(&["continue", id(&first), "explain it"]).ends("completed");
    let mended = world.host(&["continue", id(&idle), "mend it"]).ends("completed");
    let entry = &world.host(&["review"]).exits(0).json()["review"][0];
    assert_eq!((id(entry), &entry["earlierIds"][0]), (id(&mended), &first["taskId"]));

    let served = Served::start(&world, &[]);
    let next = served
        .submit(json!({ "text": "add c", "pattern": "general-task", "after": [id(&mended)] }));
    served.reaches(&next, "completed");
    world.host(&["land", &next]).exits(0);
}

#[test]
fn looking_for_conflicts_runs_no_merge_driver_of_the_repository() {
    let world = world_with(&[("ONE", "echo one >> calc.py")]);
    world.shell(
        "echo '* merge=own' > .git/info/attributes; git config merge.own.driver 'touch ~/driven'",
    );
    world.host(&["run", "add ONE", "--pattern", "code-change", "--worktree"]).ends("completed");
    world.shell("echo mine >> calc.py; git commit -qam Mine; git push -q origin main");
    holds(world.plain(&["review"]).exits(0).stdout, &["It conflicts with main"]);
    assert!(!world.has("../user/driven"));
}
