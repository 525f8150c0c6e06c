//! Files that git ignores are often the only copy.

use crate::project::{PRIVATE, holds, refuses};
use crate::rig::Rig;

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
        let rig = Rig::new(PRIVATE);
        rig.add_remote();
        let before = rig.files();
        let task = rig.run(&format!("{leak}; echo x > new"));
        assert_eq!(task.changed(), ["new"], "{leak}");
        assert_eq!(task.warning_kinds(), ["withheld"], "{leak}");
        let commit = task.land(&[]).unwrap();
        task.push(&commit).unwrap();
        assert_eq!(rig.files_of(&commit), "new\n", "{leak}");
        let published = rig.shell("git -C ../remote log --all -p");
        assert!(published.contains("b/new") && !published.contains("canary"), "{leak}");
        task.undo().unwrap();
        assert_eq!(rig.files(), before, "{leak}");
    }
}

#[test]
fn a_follow_up_publishes_nothing_that_was_withheld() {
    let rig = Rig::new(PRIVATE);
    let first = rig.run("mv .env env.txt; echo 1 > a");
    let second = rig.start(Some(&first)).command("echo 2 > b").end();
    let third = rig.start(Some(&second)).command("mv env.txt settings.txt; echo 3 > c").end();
    assert_eq!(third.changed(), ["c"]);
    assert_eq!(third.warning_kinds(), ["withheld"]);
    let commit = third.land(&[&first, &second]).unwrap();
    assert!(!rig.shell(&format!("git log -p {commit}")).contains("canary"));
}

#[test]
fn content_that_the_repository_has_anyway_is_no_secret() {
    let rig = Rig::new("echo DATABASE_URL=postgres://localhost/dev > .env.example");
    rig.shell(PRIVATE);
    rig.shell(
        "cp .env.example .env; cp calc.py out.log; echo '# compiled' >> out.log; touch empty.db",
    );
    let task = rig.run(
        "cp .env.example .env.test; git mv calc.py sums.py; touch empty; echo PORT=3000 > port",
    );
    assert_eq!(task.changed(), [".env.test", "calc.py", "empty", "port", "sums.py"]);
    assert_eq!(task.warning_text(), "");
}

#[test]
fn a_tracked_file_in_an_ignored_folder_is_a_file_like_any_other() {
    let rig = Rig::new(PRIVATE);
    rig.shell(
        "echo about > data/README; git add -f data/README; git commit -qm about
         echo 'source .venv/bin/activate' > out.log",
    );
    let task = rig
        .run("echo more >> data/README; (echo Run; echo 'source .venv/bin/activate') > setup.md");
    assert_eq!(task.changed(), ["data/README", "setup.md"]);
    assert_eq!((&*task.warning_text(), task.changes.ignored.len()), ("", 0));
}

#[test]
fn later_writes_to_a_log_or_to_the_tasks_own_output_stop_no_undo() {
    let rig = Rig::new(PRIVATE);
    rig.write("server.log", "started\n");
    let task = rig.run(
        "echo a >> server.log; mkdir out; echo a > out/report; echo a >> dev.db; echo x > new",
    );
    rig.shell("echo b >> server.log; echo b > out/report; echo b >> dev.db");
    refuses(task.undo(), &["later edits to dev.db."]);
    rig.shell("mv dev.db ..");
    task.undo().unwrap();
    assert_eq!(rig.read("server.log") + &rig.read("out/report"), "started\na\nb\nb\n");
}

#[test]
fn what_is_destroyed_and_was_too_large_to_record_is_named() {
    let mut rig = Rig::new(PRIVATE);
    (rig.limits.max_file_bytes, rig.limits.max_ignored_files) = (1000, 5);
    rig.shell(
        "seq 1000 > dev.db; for n in $(seq 9); do echo row $n > data/raw/$n.csv; done
         git init -q lib; echo code > lib/code; git -C lib add code; git -C lib commit -qm lib",
    );
    let task = rig.run("echo > dev.db; mv data/raw/3.csv kept.csv; rm -rf lib");
    holds(task.warning_text(), &["lost", "data, dev.db, lib/.git", "withheld", "kept.csv"]);
    assert_eq!(task.changed(), ["lib/code"]);
    task.undo().unwrap();
    assert_eq!(rig.read("kept.csv"), "row 3\n");
}

#[test]
fn a_file_that_the_task_stops_ignoring_and_edits_is_not_left_out_in_silence() {
    let rig = Rig::new(PRIVATE);
    let task = rig.run("sed -i /data/d .gitignore; echo 3,4 >> data/raw/a.csv");
    assert_eq!(task.changed(), [".gitignore"]);
    holds(task.warning_text(), &["withheld", "data/raw/a.csv"]);
}

#[test]
fn undo_leaves_a_file_that_the_agent_only_stopped_ignoring() {
    let rig = Rig::new("echo .env > .gitignore; echo secret > .env");
    let task = rig.run("rm .gitignore");
    assert_eq!(task.changed(), [".gitignore"]);
    task.undo().unwrap();
    assert_eq!(rig.read(".env") + &rig.read(".gitignore"), "secret\n.env\n");
}
