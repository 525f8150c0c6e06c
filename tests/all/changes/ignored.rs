//! Files that git ignores are often the only copy.

use serde_json::{Value, json};

use super::{changed, column, files, id, landed_files, warnings, working};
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
    for (expected, undone) in [(&before, true), (&after, false), (&before, true)] {
        assert_eq!(world.host(&["undo", id(&outcome)]).exits(0).json()["undone"], undone);
        assert_eq!(files(&world), *expected);
    }
    assert_eq!(world.shell("stat -c %a data; ls"), "700\ncalc.py\ndata\ndev.db\nnode_modules\n");
    let stored = "cd ../host\\ home/snapshots/objects/*/; git cat-file --batch --batch-all-objects";
    assert!(!world.shell(stored).contains("module-code"));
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
    // A step that differs each time keeps the supervisor from interrupting the next call as a loop.
    let steps = destructive.iter().zip('m'..);
    let turns =
        steps.flat_map(|(command, letter)| [bash(command), bash(&format!("echo {letter}"))]);
    let world = with_unrecorded(turns.chain([bash(harmless), says("Done.")]).collect());
    let outcome = world.run(&[]).ends("completed");
    assert_eq!(warnings(&outcome), ["denied"; 8], "{outcome}");
    holds(&outcome["warnings"], &["dev.db", "too large", "lib/.git"]);
    assert_eq!(changed(&outcome), ["lib/code", "new"]);
    world.shell("test -s dev.db; test -s data/raw/9.csv; git -C lib log");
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
