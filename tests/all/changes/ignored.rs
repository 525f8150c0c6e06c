//! Files that git ignores are often the only copy.

use serde_json::{Value, json};

use super::{add_remote, changed, column, files, id, landed_files, warnings, working};
use crate::support::script::*;
use crate::support::{World, holds};

const PRIVATE: &str = "printf '.env\\n*.db\\ndata/\\nout/\\nnode_modules/\\n*.log\\n' > .gitignore
    git add -A; git commit -qm ignore
    printf 'API_KEY=canary-0123456789\\nPORT=3000\\n' > .env; chmod 600 .env; printf '\\0many rows' > dev.db
    mkdir -p data/raw node_modules/left-pad; chmod 700 data; echo 1,2 > data/raw/a.csv; ln -s raw data/latest
    echo module-code > node_modules/left-pad/index.js";

#[test]
fn undo_restores_them_and_no_patch_or_commit_has_them() {
    let world = working(&[
        "rm -r dev.db data; echo MORE=1 >> .env; mkdir out; echo r > out/report; echo x > new",
    ]);
    world.shell(PRIVATE);
    let before = files(&world);
    let outcome = world.run(&[]).ends("completed");
    let after = files(&world);
    assert_eq!((changed(&outcome), warnings(&outcome)), (vec!["new"], vec![]));
    let ignored = column(&outcome["changes"]["ignored"], "path");
    assert_eq!(ignored, [".env", "data/latest", "data/raw/a.csv", "dev.db"]);
    holds(world.plain(&["show", id(&outcome)]).stdout, &["deleted dev.db, which git ignores"]);
    assert!(!world.plain(&["diff", id(&outcome)]).exits(0).stdout.contains("canary"));
    assert_eq!(landed_files(&world, &world.host(&["land", id(&outcome)]).exits(0).json()), "new\n");
    // Another task's snapshots go, and with them all that no task needs.
    world.shell(
        "mkdir -p ../host\\ home/snapshots/tasks/other; cd ../host\\ home/snapshots/tasks
        cp */area.json other; touch -d 2001-01-01 other",
    );
    assert_eq!(world.host(&["prune"]).exits(0).json()["tasks"], json!(["other"]));
    for expected in [&before, &after, &before] {
        world.host(&["undo", id(&outcome)]).exits(0);
        assert_eq!(files(&world), *expected);
    }
    assert_eq!(world.shell("stat -c %a data; ls"), "700\ncalc.py\ndata\ndev.db\nnode_modules\n");
    let stored = "cd ../host\\ home/snapshots/objects/*/; git cat-file --batch --batch-all-objects";
    assert!(!world.shell(stored).contains("module-code"));
}

#[test]
fn their_content_is_published_under_no_other_name() {
    for leak in [
        "mv .env .env.bak",
        "cp .env settings.txt",
        "mv .env notes; echo more >> notes",
        "sed s/3000/4000/ .env > .env.prod",
        "cat .env >> calc.py",
        "cp dev.db fixture.bin",
        "git add -f .env; git commit -qm x; cp .env copy",
    ] {
        let world = working(&[&format!("{leak}; echo x > new")]);
        world.shell(PRIVATE);
        add_remote(&world);
        let before = files(&world);
        let outcome = world.run(&["--verify", "true", "--land=push"]).ends("completed");
        assert_eq!(
            (changed(&outcome), warnings(&outcome)),
            (vec!["new"], vec!["withheld"]),
            "{leak}"
        );
        let landed = world.host(&["land", id(&outcome), "--push"]).exits(0).json();
        assert_eq!(landed_files(&world, &landed), "new\n", "{leak}");
        assert!(!world.shell("git -C ../remote log --all -p").contains("canary"), "{leak}");
        world.host(&["undo", id(&outcome)]).exits(0);
        assert_eq!(files(&world), before, "{leak}");
    }
}

#[test]
fn a_follow_up_publishes_nothing_that_was_withheld() {
    let world = working(&[
        "mv .env env.txt; echo 1 > a",
        "echo 2 > b",
        "mv env.txt settings.txt; echo 3 > c",
    ]);
    world.shell(PRIVATE);
    let mut task = world.run(&[]).ends("completed");
    for _ in 0..2 {
        task = world.host(&["continue", id(&task), "more"]).ends("completed");
    }
    assert_eq!((changed(&task), warnings(&task)), (vec!["c"], vec!["withheld"]));
    let landed = world.host(&["land", id(&task)]).exits(0).json();
    assert!(!world.shell(&format!("git log -p {}", landed["commit"])).contains("canary"));
}

#[test]
fn content_that_the_repository_has_anyway_is_no_secret() {
    let world = working(&[
        "cp .env.example .env.test; git mv calc.py sums.py; touch empty; echo PORT=3000 > port",
    ]);
    world.shell("echo DATABASE_URL=postgres://localhost/dev > .env.example");
    world.shell(PRIVATE);
    world.shell(
        "cp .env.example .env; cp calc.py out.log; echo '# compiled' >> out.log; touch empty.db",
    );
    let outcome = world.run(&[]).ends("completed");
    let expected = vec![".env.test", "calc.py", "empty", "port", "sums.py"];
    assert_eq!((changed(&outcome), warnings(&outcome)), (expected, vec![]));
}

#[test]
fn a_tracked_file_in_an_ignored_folder_is_a_file_like_any_other() {
    let world = working(&[
        "echo more >> data/README; (echo Run; echo 'source .venv/bin/activate') > setup.md",
    ]);
    world.shell(PRIVATE);
    world.shell("echo about > data/README; git add -f data/README; git commit -qm about; echo 'source .venv/bin/activate' > out.log");
    let outcome = world.run(&[]).ends("completed");
    assert_eq!(changed(&outcome), ["data/README", "setup.md"]);
    assert_eq!((warnings(&outcome), &outcome["changes"]["ignored"]), (vec![], &Value::Null));
}

#[test]
fn a_file_that_is_moved_beside_ignored_ones_is_a_part_of_the_change() {
    let world = working(&["git mv calc.py pkg/calc.py"]);
    world.shell("mkdir -p pkg/__pycache__; touch pkg/__pycache__/old.pyc");
    let before = files(&world);
    let outcome = world.run(&["--verify", "test -f pkg/calc.py", "--land"]).ends("completed");
    let tree = world.shell(&format!("git ls-tree -r --name-only {}", outcome["landed"]["commit"]));
    assert_eq!(tree, "pkg/calc.py\n");
    world.host(&["undo", id(&outcome)]).exits(0);
    assert_eq!(files(&world), before);
}

#[test]
fn later_writes_to_a_log_or_to_the_tasks_own_output_stop_no_undo() {
    let world = working(&[
        "echo a >> server.log; mkdir out; echo a > out/report; echo a >> dev.db; echo x > new",
    ]);
    world.shell(PRIVATE);
    world.write("server.log", "started\n");
    let outcome = world.run(&[]).ends("completed");
    world.shell("echo b >> server.log; echo b > out/report; echo b >> dev.db");
    world.host(&["undo", id(&outcome)]).refuses(&["later edits to dev.db."]);
    world.shell("mv dev.db ..");
    world.host(&["undo", id(&outcome)]).exits(0);
    assert_eq!(world.read("server.log") + &world.read("out/report"), "started\na\nb\nb\n");
}

/// `data` and `dev.db` are past the limits, and `lib` is a repository of its own.
fn with_unrecorded(turns: Value) -> World {
    let world = World::scripted(turns).bare();
    world.config("[snapshots]\nmax-file-bytes = 1000\nmax-ignored-files = 5");
    world.commit_all();
    world.shell(PRIVATE);
    world.shell(
        "seq 1000 > dev.db; for n in $(seq 9); do echo row $n > data/raw/$n.csv; done
         git init -q lib; echo code > lib/code; git -C lib add code; git -C lib commit -qm lib",
    );
    world
}

#[test]
fn the_gate_asks_before_what_no_snapshot_holds_is_destroyed() {
    let destructive = [
        "rm dev.db", "echo > dev.db", "rm -rf data", "rm data/raw/*.csv", "rm -rf *", "rm -rf lib",
        "git clean -ffd", "git mv data moved",
    ];
    let harmless =
        "cat dev.db; echo x > data/new.csv; rm lib/code .env; rm -rf node_modules; echo x > new";
    let turns = destructive.map(bash).into_iter().flat_map(|turn| [turn, reads("calc.py")]);
    let world = with_unrecorded(turns.chain([bash(harmless), says("Done.")]).collect());
    let outcome = world.run(&["--max-interventions", "20"]).ends("completed");
    assert_eq!(warnings(&outcome), ["denied"; 8], "{outcome}");
    holds(&outcome["warnings"], &["dev.db", "too large", "lib/.git"]);
    assert_eq!(changed(&outcome), ["lib/code", "new"]);
    world.shell("test -s dev.db; test -s data/raw/9.csv; git -C lib log");
}

#[test]
fn what_a_script_destroys_all_the_same_is_named() {
    let world = with_unrecorded(json!([bash("sh ./tidy.sh"), says("Done.")]));
    world.write("tidy.sh", "echo > dev.db; mv data/raw/3.csv kept.csv; rm -rf lib");
    let outcome = world.run(&["--no-sandbox"]).ends("completed");
    holds(&outcome["warnings"], &["lost", "data, dev.db, lib/.git", "withheld", "kept.csv"]);
    assert_eq!(changed(&outcome), ["lib/code"]);
    world.host(&["undo", id(&outcome)]).exits(0);
    assert_eq!(world.read("kept.csv"), "row 3\n");
}

#[test]
fn what_is_too_large_to_record_is_neither_published_nor_deleted() {
    let script =
        "git add -f data/raw/1.csv; cp data/raw/2.csv copy.csv; echo x > new; echo more >> big.log";
    let world = with_unrecorded(json!([bash("sh ./tidy.sh"), says("Done.")]));
    world.write("tidy.sh", script);
    world.shell("seq 1000 > big.log");
    let outcome = world.run(&[]).ends("completed");
    assert_eq!((changed(&outcome), warnings(&outcome)), (vec!["new"], vec!["withheld"]));
    holds(&outcome["warnings"], &["copy.csv, data/raw/1.csv"]);
    world.host(&["undo", id(&outcome)]).exits(0);
    assert_eq!((&*world.read("data/raw/1.csv"), world.has("copy.csv")), ("row 1\n", false));
}

#[test]
fn the_rules_at_the_end_say_which_of_the_tasks_own_files_are_ignored() {
    let world = World::scripted(json!([
        bash("echo KEY=made-up-by-the-agent > .env; mkdir -p node_modules/x; echo x > node_modules/x/i.js"),
        bash("echo x > made.gen; echo x > forced.gen"),
        bash("printf '.env\\nnode_modules\\n*.gen\\n' > .gitignore"),
        bash("git add -f forced.gen; git commit -qm forced"),
        says("Done."),
    ]))
    .bare();
    world.config("gate.rules = [{ command = 'git add', tier = 'auto' }]");
    world.commit_all();
    let outcome = world.run(&[]).ends("completed");
    assert_eq!((changed(&outcome), warnings(&outcome)), (vec![".gitignore", "forced.gen"], vec![]));
    world.host(&["undo", id(&outcome)]).exits(0);
    assert_eq!(world.shell("ls -A"), ".git\ncalc.py\nnode_modules\n");
}

#[test]
fn a_file_that_the_task_stops_ignoring_and_edits_is_not_left_out_in_silence() {
    let world = working(&["sed -i /data/d .gitignore; echo 3,4 >> data/raw/a.csv"]);
    world.shell(PRIVATE);
    let outcome = world.run(&[]).ends("completed");
    assert_eq!(changed(&outcome), [".gitignore"]);
    holds(&outcome["warnings"], &["withheld", "data/raw/a.csv"]);
}

#[test]
fn prune_keeps_a_worktree_with_a_result_or_an_edited_copy() {
    let world = working(&[
        "mkdir out; echo 1,2 > out/report.csv",
        "echo x > new",
        "mkdir -p node_modules/a __pycache__; touch node_modules/a/b __pycache__/c.pyc; echo x > new",
    ]);
    world.write(".hermes-host.toml", "copy = ['.env']");
    world.shell(PRIVATE);
    let [result, edited, spent] =
        [(); 3].map(|()| world.run(&["--worktree", "--pattern", "general-task"]).ends("completed"));
    for task in [&edited, &spent] {
        world.host(&["land", id(task)]).exits(0);
    }
    world.write(&format!("{}/.env", edited["worktree"].as_str().unwrap()), "API_KEY=rotated");
    let pruned = world.host(&["prune"]).exits(0).json();
    assert_eq!(pruned["worktrees"], json!([spent["worktree"]]));
    holds(&pruned["kept"], &[id(&result), "out/report.csv", id(&edited), ".env"]);
}
