//! These tests cover the file, the verdicts and the report of `eval`.

use super::*;
use crate::support::{FIX, Terminal, holds};

#[test]
fn memory_on_is_told_from_memory_off_where_only_the_lesson_helps() {
    let mut world = World::scripted(json!([bash("PROFILE=offline sh build.sh"), says("Built.")]));
    world.write("build.sh", &format!("test \"$PROFILE\" = offline && {MEND}\n"));
    world.commit_all();
    // The earlier run has another task and pattern, in another clone, so that nothing but the
    // lesson can carry the command.
    world.shell("git clone -q . ../clone");
    let earlier = ["run", "get it to build", "--pattern", "general-task", "--dir", "../clone"];
    world.host(&earlier).ends("completed");

    // The model is the same in both arms. It runs the command that its prompt names, if any.
    let mut recalls = bash("{found}");
    recalls["find"] = r"have worked in this repository.*\n- `([^`]+)`".into();
    world.script(json!(vec![[recalls, says("Done.")]; 9].concat()));
    world.config("max-interventions = 0");
    write_file(&world, "budget-usd = 5\ncost-cap = 0.5\ntrials = 4", MEMORY_ARMS);
    let done = world.plain(&["eval", FILE]).exits(0);
    assert!(!done.stderr.contains("warning"), "{}", done.stderr);
    holds(done.stdout, &["on beats off by 100 points", "more than chance (p = 0.029)"]);
    let report = eval(&world, &[]).exits(0).json();
    assert_eq!(scores(&report), [(4, 4), (0, 4)]);
    let verdicts = ["withinNoise", "holdsAcrossTasks"].map(|key| &report["comparisons"][0][key]);
    assert_eq!(verdicts, [false, false]);

    let lessons = world.host(&["memory", "lessons"]).json();
    let lesson = lessons.as_array().unwrap().iter().find(|it| it["kind"] == "command").unwrap();
    world.host(&["memory", "unlearn", lesson["id"].as_str().unwrap()]).exits(0);
    write_file(&world, "budget-usd = 5\ncost-cap = 0.5\ntrials = 1", ONE_ARM);
    assert_eq!(scores(&eval(&world, &["--restart"]).exits(0).json()), [(0, 1)]);
}

#[test]
fn a_small_lead_is_called_noise_and_each_arm_gets_its_own_model() {
    // The arms take turns to go first.
    let world = world_with(vec![passes(0.1), passes(0.2), fails(0.2), passes(0.1)]);
    let arms =
        "[[arms]]\nname = 'small'\nmodel = 'haiku'\n[[arms]]\nname = 'large'\nmodel = 'opus'\n";
    write_file(&world, "budget-usd = 4\ncost-cap = 1\ntrials = 2", arms);
    let planned = world.plain(&["eval", FILE, "--dry-run"]).exits(0);
    assert!(planned.stderr.starts_with("Budget: $4.00") && launches(&world).is_empty());

    holds(planned.stderr, &["every difference will be within the noise"]);

    let done = world.plain(&["eval", FILE]).exits(0);
    assert!(done.stderr.starts_with("Budget: $4.00") && !done.stderr.contains('\x1b'));
    holds(&done.stderr, &["[3/4] calc, large, trial 2 ($0.200", "failed: the check"]);
    holds(&done.stdout, &["21% to 100%", "small leads large by 50 points", "within the noise"]);
    let on_opus: Vec<_> = launches(&world).iter().map(|it| it.contains("--model=opus")).collect();
    assert_eq!(on_opus, [false, true, true, false]);

    let report = eval(&world, &[]).exits(0).json();
    assert_eq!(scores(&report), [(2, 2), (1, 2)]);
    assert_eq!([&report["arms"][0]["costUsd"], &report["arms"][1]["costUsd"]], [0.2, 0.4]);
    assert_eq!(report["comparisons"][0]["withinNoise"], true);
    world.host(&["replay", report["results"][0]["log"].as_str().unwrap()]).exits(0);
    assert_eq!((launches(&world).len(), leftovers(&world)), (4, String::new()));
}

#[test]
fn a_terminal_gets_a_bar() {
    let wait = "until [ -e \"$FAKE_AGENT/go\" ]; do sleep 0.05; done";
    let mut world = world_with(vec![does(&format!("{wait}; {MEND}"), 0.1)]);
    world.set("TERM", "xterm");
    write_file(&world, "budget-usd = 1\ncost-cap = 1\ntrials = 1", ONE_ARM);
    let terminal = Terminal::start(world.command(&["eval", FILE]));
    crate::support::wait_until("the bar", || terminal.screen().contains("] 0/1  $0.00 of $1.00"));
    world.write("../fake/go", "");
    holds(terminal.finish().exits(0).stdout, &["1/1"]);
}

#[test]
fn passing_by_weakening_the_tests_is_a_failure_with_a_warning() {
    let world = World::scripted(json!([
        bash("echo true > test_calc.sh"),
        says("Done."),
        says("It stays.")
    ]));
    world.write("test_calc.sh", "grep -q 'a + b' calc.py\n");
    world.commit_all();
    let task = task_at("main").replace("grep -q 'a + b' calc.py", "sh test_calc.sh");
    world.write(FILE, &format!("budget-usd = 1\ncost-cap = 1\ntrials = 1\n{task}{ONE_ARM}"));
    let report = eval(&world, &[]).exits(0).json();
    assert_eq!(scores(&report), [(0, 1)]);
    assert_eq!(report["arms"][0]["warnings"], json!({ "tests-weakened": 1 }));
}

#[test]
fn a_trial_without_a_login_or_a_service_counts_for_nothing_and_is_tried_again() {
    let mut world = World::scripted(json!({ "key": "another", "turns": [] }));
    world.commit_all();
    world.config("recovery-waits = []");
    world.set("CLAUDE_CODE_MAX_RETRIES", "0");
    write_file(&world, "budget-usd = 2\ncost-cap = 1\ntrials = 2", ONE_ARM);
    let done = eval(&world, &[]).exits(1);
    holds(&done.stderr, &["could not run", "log in", "2 trials left"]);
    assert_eq!(
        (scores(&done.json()), &done.json()["arms"][0]["notRun"]),
        (vec![(0, 0)], &json!(1))
    );

    world.script(json!([bash("cat calc.py"), { "error": 529, "times": "forever" }]));
    let report = eval(&world, &[]).exits(1).json();
    assert_eq!((scores(&report), &report["arms"][0]["costUsd"]), (vec![(0, 0)], &json!(0.0)));
    assert!(report["spentUsd"].as_f64().unwrap() > 0.0);

    world.script(json!([bash(MEND), says("Done."), bash(MEND), says("Done.")]));
    assert_eq!(scores(&eval(&world, &[]).exits(0).json()), [(2, 2)]);
}

#[test]
fn a_mistake_in_the_file_is_refused_before_any_trial() {
    let world = world_with(Vec::new());
    eval(&world, &[]).refuses(&["no such file", "--draft"]);
    let good = format!("budget-usd = 1\n{}{ONE_ARM}", task_at("main"));
    let twin = task_at("HEAD").replace("'calc'", "'twin'");
    for (from, to, parts) in [
        ("budget-usd = 1", "", &["no budget"][..]),
        ("'main'", "'0123abc'", &["the task calc", "no commit \"0123abc\""]),
        ("prøject", "shop", &["no folder \"shop\""]),
        ("prøject", "tmp", &["no git repository"]),
        ("'plain'", "'plain'\npattern = 'hermes-bugfix'", &["Did you mean \"hermes-bug-fix\""]),
        ("'plain'", "'plain'\nrunner = 'nobody'", &["the arm plain", "no runner"]),
        ("'plain'", "'plain'\ncandidate = 'gone.wasm'", &["gone.wasm", "does not exist"]),
        ("[[arms]]", &format!("{twin}[[arms]]"), &["the task twin", "the same as calc"]),
    ] {
        world.write(FILE, &good.replace(from, to));
        eval(&world, &[]).refuses(parts);
    }
    assert!(launches(&world).is_empty());
}

#[test]
fn an_edit_runs_again_only_what_it_has_changed() {
    let world = world_with([vec![passes(0.1); 2], vec![fails(0.1); 6]].concat());
    let settings = "budget-usd = 5\ncost-cap = 1\ntrials = 1";
    // Two arms that are the same still have trials of their own.
    write_file(&world, settings, "[[arms]]\nname = 'a'\n[[arms]]\nname = 'b'\n");
    assert_eq!(scores(&eval(&world, &[]).exits(0).json()), [(1, 1), (1, 1)]);

    world.config("max-interventions = 0 # as before\ndaily-budget-usd = 50");
    write_file(
        &world,
        settings,
        "[[arms]]\nname = 'renamed'\n[[arms]]\nname = 'b'\nmodel = 'opus'\n",
    );
    let done = eval(&world, &[]).exits(0);
    holds(&done.stderr, &["of which $0.20 is spent", "1 earlier result will not be used"]);
    assert_eq!(scores(&done.json()), [(1, 1), (0, 1)]);

    let left = || eval(&world, &["--dry-run"]).exits(0).json()["left"].clone();
    let text = world.read(FILE);
    for (from, to) in [("grep -q", "grep"), ("the bug", "a bug"), ("cost-cap = 1", "cost-cap = 2")]
    {
        world.write(FILE, &text.replace(from, to));
        assert_eq!(left(), 2, "{to}");
    }
    world.write(FILE, &text);
    world.config("max-interventions = 1");
    assert_eq!(left(), 2);
    world.config("max-interventions = 0");
    assert_eq!(left(), 0);
    world.shell("git commit -q --allow-empty -m 'main moves on'");
    assert_eq!(left(), 2);

    let report = eval(&world, &["--restart"]).exits(0).json();
    assert_eq!((scores(&report), &report["spentUsd"]), (vec![(0, 1), (0, 1)], &json!(0.2)));
}

#[test]
fn a_draft_repeats_the_landed_tasks_from_where_they_started() {
    let world = world_with(vec![
        passes(0.1),
        does("touch a", 0.1),
        does("touch b", 0.1),
        passes(0.1),
        fails(0.1),
    ]);
    eval(&world, &["--draft"]).refuses(&["no landed task"]);
    let first = world.shell("git rev-parse HEAD");
    let text = format!("{FIX}\n\"quoted\", '''tripled''' and \\ back");
    let run = |text: &str, options: &[&str]| {
        let done = world.host(&[&["run", text, "--worktree"], options].concat());
        done.ends("completed")["taskId"].as_str().unwrap().to_owned()
    };
    let checked = run(&text, &["--verify", "grep -q 'a + b' calc.py"]);
    let unchecked = run("fix the bug that has no check", &[]);
    run("fix the bug that is never landed", &["--verify", "true"]);
    let branch = world.host(&["land", &checked]).exits(0).json()["branch"].clone();
    world.host(&["land", &unchecked]).exits(0);
    world.shell(&format!("git merge -q {branch}"));

    let drafted = eval(&world, &["--draft"]).exits(0).json();
    assert_eq!(drafted["tasks"], json!([checked]));
    assert_eq!(drafted["leftOut"], json!([{ "taskId": unchecked, "reason": "it had no check" }]));
    let file: toml::Table = world.read(FILE).parse().unwrap();
    let values = ["text", "commit", "from"].map(|key| file["tasks"][0][key].as_str().unwrap());
    assert_eq!(values, [&text, first.trim(), &checked]);
    eval(&world, &["--draft"]).refuses(&["exists already"]);

    world.write(FILE, &world.read(FILE).replace("trials = 3", "trials = 1"));
    assert_eq!(scores(&eval(&world, &[]).exits(0).json()), [(1, 1), (0, 1)]);
    assert!(!launches(&world)[3].contains("Past task"));
}

#[test]
fn a_task_that_cannot_start_holds_up_no_other() {
    let world = world_with(vec![passes(0.1); 2]);
    world.shell(
        "echo 'setup = \"exit 7\"' > .hermes-host.toml; git checkout -qb broken; git add -A
         git commit -qm broken; git checkout -q main",
    );
    world.config(&format!("trusted-folders = [{:?}]", world.dir));
    let broken = task_at("broken").replace("'calc'", "'broken'");
    let vague = task_at("main").replace("'calc'", "'vague'").replace(FIX, "otters");
    write_file(&world, "budget-usd = 1\ncost-cap = 0.5\ntrials = 2", &(broken + &vague + ONE_ARM));
    let done = eval(&world, &[]).exits(1);
    holds(&done.stderr, &["the set-up `exit 7` failed", "Give the task or the arm a `pattern`"]);
    let report = done.json();
    assert_eq!(scores(&report), [(2, 2)]);
    assert_eq!([&report["arms"][0]["notRun"], &report["left"]], [2, 4]);
}

#[test]
fn each_arm_starts_its_own_runner() {
    let world = world_with(vec![passes(0.1)]);
    world.config("[runners.opencode]\ncommand = 'an-absent-agent'");
    let arms = format!("[[arms]]\nname = 'other'\nrunner = 'opencode'\n{ONE_ARM}");
    write_file(&world, "budget-usd = 1\ncost-cap = 1\ntrials = 1", &arms);
    let done = eval(&world, &[]).exits(1);
    holds(&done.stderr, &["the budget may be passed", "could not run", "an-absent-agent"]);
    assert_eq!(scores(&done.json()), [(0, 0), (1, 1)]);
}

#[test]
fn a_pattern_with_stages_is_judged_by_the_check_and_not_by_its_reviewer() {
    let approves = says("```json\n{\"verdict\": \"approve\", \"findings\": []}\n```");
    let stages = |command| [says("A plan."), bash(command), says("Done."), approves.clone()];
    let mut turns = [stages(MEND), stages("echo >> calc.py")].concat();
    turns.extend([says("Repaired."), approves.clone()].iter().cycle().take(12).cloned());
    let world = World::scripted(turns.into());
    world.commit_all();
    world.config("max-interventions = 0");
    let arm = "[[arms]]\nname = 'staged'\npattern = 'reviewed-change'\n";
    write_file(&world, "budget-usd = 2\ncost-cap = 1\ntrials = 2", arm);
    assert_eq!(scores(&eval(&world, &[]).exits(0).json()), [(1, 2)]);
}
