//! A user works beside the agent. These tests use the real CLI, and the defaults of a new home.

use rustix::process::Signal;
use serde_json::{Value, json};

use super::{add_remote, changed, everything, id, landed_files, warnings};
use crate::support::script::*;
use crate::support::{FIX, Served, World, holds, wait_until};

const REPAIR: &str = "sed -i 's/a - b/a + b/' calc.py";
const WAIT: &str = "touch begun; until [ -e go ]; do sleep 0.1; done";

fn project() -> World {
    let world = World::new().bare();
    world.write("notes.md", "old notes\n");
    world.write(".gitignore", "begun\ngo\n");
    world.commit_all();
    world
}

/// The user runs a script while the model thinks, and then the model gives this turn.
fn after_user(world: &World, script: &str, mut turn: Value) -> Value {
    let (dir, home) = (world.dir.display(), world.root.join("user"));
    turn["meanwhile"] =
        format!("cd '{dir}'; export HOME='{}'; sleep 0.3; {script}", home.display()).into();
    turn
}

fn edits() -> Value {
    calls("Edit", json!({ "file_path": "calc.py", "old_string": "a - b", "new_string": "a + b" }))
}

#[test]
fn what_the_user_edits_and_commits_during_a_run_is_left_alone() {
    let mut world = project();
    let first = "echo mine >> notes.md; mkdir output; echo 1,2 > output/results.csv";
    let second = "echo private > draft; git add draft; git commit -qm draft; rm notes.md";
    world.script(json!([
        reads("calc.py"),
        after_user(&world, first, edits()),
        bash("echo x > made"),
        reads("calc.py"),
        after_user(&world, second, says("Fixed.")),
    ]));
    let done = world.plain(&["run", FIX]).exits(0);
    holds(&done.stderr, &["not by the task: draft, notes.md, output/results.csv"]);
    let outcome = &world.host(&["history"]).json()[0];
    assert_eq!((changed(outcome), warnings(outcome)), (vec!["calc.py", "made"], vec![]));
    let landed = world.host(&["land", id(outcome)]).exits(0).json();
    assert_eq!(landed_files(&world, &landed), "calc.py\nmade\n");
    assert!(!world.shell(&format!("git log {}", landed["commit"])).contains("draft"));
    world.host(&["undo", id(outcome)]).exits(0);
    let left = world.shell("git status --porcelain; git log --format=%s");
    assert_eq!(left, " D notes.md\n?? output/\ndraft\nfirst\n");
}

#[test]
fn a_task_whose_only_change_is_disputed_is_not_failed_for_changing_nothing() {
    let mut world = project();
    let late_repair = format!("(until [ -e ../go ]; do sleep 0.1; done; {REPAIR}; sleep 600) &");
    world.script(json!([
        bash(&format!("nohup sh -c {:?} >/dev/null 2>&1", late_repair)),
        after_user(
            &world,
            "touch ../go; until grep -q 'a + b' calc.py; do sleep 0.1; done",
            says("Fixed.")
        ),
    ]));
    let outcome = world.run(&["--no-sandbox"]).ends("completed");
    assert_eq!(warnings(&outcome), ["shared-edits"]);
}

#[test]
fn a_file_that_both_have_changed_is_named_and_refused() {
    let mut world = project();
    world.shell("seq 10 | sed 's/^/# /' >> calc.py; git commit -qam longer");
    world.script(json!([
        reads("calc.py"),
        after_user(&world, "echo '# mine' >> calc.py", bash(&format!("{REPAIR}; echo x > made"))),
        says("Fixed."),
    ]));
    let outcome = world.run(&["--verify", "true", "--land"]).ends("completed");
    assert_eq!(
        (warnings(&outcome), &outcome["landed"]),
        (vec!["shared-edits", "unproven"], &Value::Null)
    );
    let diff = world.plain(&["diff", id(&outcome)]).exits(0);
    holds(&diff.stderr, &["calc.py"]);
    assert!(diff.stdout.contains("+    return a + b") && !diff.stdout.contains("mine"));
    let before = everything(&world);
    for command in ["undo", "land"] {
        world.host(&[command, id(&outcome)]).refuses(&["somebody else", "calc.py"]);
    }
    assert_eq!(everything(&world), before);
    world.shell("mv calc.py ../aside");
    world.host(&["undo", id(&outcome)]).exits(0);
    holds(world.read("calc.py"), &["a - b", "# mine"]);
    assert!(!world.has("made"));
}

#[test]
fn another_attempt_keeps_a_commit_that_the_user_made_during_a_command() {
    for options in [&[][..], &["--no-sandbox"]] {
        let mut world = project();
        let second =
            json!({ "match": "an earlier attempt", "turns": [bash(REPAIR), says("Fixed.")] });
        let first = json!([bash(&format!("echo x > wrong; {WAIT}")), says("Fixed.")]);
        world.script(json!({ "turns": first, "routes": [second] }));
        let check =
            ["--verify", "grep -q + calc.py", "--attempts", "2", "--max-interventions", "0"];
        let run = world.start(&[&["run", FIX][..], &check, options].concat());
        wait_until("the command", || world.has("begun"));
        world.shell("echo mine > thesis; git add thesis; git commit -qm thesis; touch go");
        // Outside the sandbox, the command itself might have made that commit.
        let outcome = run.finish().ends(if options.is_empty() { "completed" } else { "failed" });
        assert_eq!(world.shell("cat thesis; git log --format=%s"), "mine\nthesis\nfirst\n");
        match options.is_empty() {
            true => assert_eq!(changed(&outcome), ["calc.py"]),
            false => holds(&outcome["warnings"], &["shared-edits", "thesis"]),
        }
    }
}

#[test]
fn the_agents_commits_in_the_sandbox_are_undone_unless_the_user_has_committed_too() {
    let commits = || bash(&format!("{REPAIR}; git commit -qam repair"));
    let mut world = project();
    world.script(json!([commits(), says("Fixed.")]));
    let before = everything(&world);
    world.host(&["undo", id(&world.run(&[]).ends("completed"))]).exits(0);
    assert_eq!(everything(&world), before);

    let mine = "echo mine > draft; git add draft; git commit -qm draft";
    world.script(json!([after_user(&world, mine, commits()), says("Fixed.")]));
    let outcome = world.run(&["--no-sandbox"]).ends("completed");
    world.host(&["undo", id(&outcome)]).refuses(&["commits on main"]);
    assert_eq!(world.shell("git log --format=%s"), "repair\ndraft\nfirst\n");
}

#[test]
fn a_background_command_is_the_tasks_and_a_stray_process_casts_doubt() {
    let late = "until [ -e go ]; do sleep 0.1; done; echo x > late";
    let background = calls("Bash", json!({ "command": late, "run_in_background": true }));
    let stray = bash(&format!("({late}; sleep 100) > /dev/null 2>&1 &"));
    for (turn, files, doubts) in [
        (background, vec!["calc.py", "late"], vec![]),
        (stray, vec!["calc.py"], vec!["shared-edits"]),
    ] {
        let mut world = project();
        let release = "touch go; until [ -e late ]; do sleep 0.1; done";
        let last = after_user(&world, release, edits());
        world.script(json!([turn, reads("calc.py"), last, says("Fixed."), says("Fixed.")]));
        let outcome = world.run(&[]).ends("completed");
        assert_eq!((changed(&outcome), warnings(&outcome)), (files, doubts));
    }
}

#[test]
fn of_what_changes_during_the_check_only_its_own_work_is_the_tasks() {
    let mut world = project();
    world.script(json!([bash(REPAIR), says("Fixed.")]));
    let check = format!("grep -q + calc.py || exit 1; echo made > generated; {WAIT}");
    let run = world.start(&["run", FIX, "--verify", &check, "--land"]);
    wait_until("the check", || world.has("begun"));
    world.shell("echo dear > diary; echo mine >> notes.md; touch go");
    let outcome = run.finish().ends("completed");
    assert_eq!(landed_files(&world, &outcome["landed"]), "calc.py\ngenerated\n");
    world.host(&["undo", id(&outcome)]).exits(0);
    assert_eq!(world.shell("git status --porcelain"), " M notes.md\n?? diary\n");
}

#[test]
fn a_commit_of_everything_does_not_take_the_agents_edit_away_in_silence() {
    let mut world = project();
    world.script(json!([bash(&format!("{REPAIR}; echo x > made; {WAIT}")), says("Fixed.")]));
    let run = world.start(&["run", FIX]);
    wait_until("the command", || world.has("begun"));
    world.shell("git commit -qam wip; touch go");
    holds(&run.finish().ends("completed")["warnings"], &["shared-edits", "calc.py"]);
}

#[test]
fn what_an_agent_writes_on_its_way_out_is_the_tasks() {
    let world = project();
    let agent = format!(
        "#!/bin/sh\n[ $1 = --version ] && exit\ntrap '' TERM\n{REPAIR}\necho '{}'\n\
         cat > /dev/null\necho bye > late",
        success(0.1)
    );
    world.write("../agent", &agent);
    world.shell("chmod +x ../agent");
    let outcome = world.run(&["--no-sandbox", "--claude-bin", "../agent"]).ends("completed");
    assert_eq!(changed(&outcome), ["calc.py", "late"]);
}

#[test]
fn all_that_changes_after_a_kill_is_the_users() {
    let mut world = project();
    world.shell("echo old > old; git add old; git commit -q --amend -m first");
    world.script(json!([bash(&format!("{REPAIR}; rm old; sleep 0.1; {WAIT}"))]));
    let run = world.start(&["run", FIX]);
    wait_until("the command", || world.has("begun"));
    run.signal(Signal::KILL);
    run.finish();
    world.shell("sleep 0.5; echo a > b; git add b; git commit -qm mine; echo words > thesis.txt; rm notes.md");
    let task = || world.host(&["history"]).json()[0].clone();
    wait_until("the ending", || task()["status"] == "failed");
    assert_eq!((changed(&task()), warnings(&task())), (vec!["calc.py", "old"], vec![]));
    world.host(&["undo", id(&task())]).exits(0);
    assert_eq!(
        world.shell("git status --porcelain; git log --format=%s"),
        " D notes.md\n?? thesis.txt\nmine\nfirst\n"
    );
}

#[test]
fn a_resumed_task_publishes_nothing_that_was_written_while_its_host_was_down() {
    let mut world = project();
    add_remote(&world);
    world.script(json!([bash(&format!("{REPAIR}; sleep 0.1; {WAIT}")), says("Fixed.")]));
    let served = Served::start(&world, &[]);
    let task =
        json!({ "text": FIX, "worktree": false, "verify": "grep -q + calc.py", "land": "push" });
    let id = served.submit(task);
    wait_until("the command", || world.has("begun"));
    served.kill();
    world.shell("sleep 0.5; echo secret > private.txt");
    let served = Served::start(&world, &[]);
    wait_until("the push", || served.task(&id)["landed"]["pushed"] == true);
    assert_eq!(landed_files(&world, &served.task(&id)["landed"]), "calc.py\n");
}
