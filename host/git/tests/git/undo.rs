//! An undo gives back all that was there before the task, and loses nothing that came later.

use crate::project::refuses;
use crate::rig::Rig;

const USERS_WORK: &str = "echo stashed >> calc.py; git stash -q
    echo staged > staged; git add staged; echo mine >> calc.py; echo draft > notes; chmod 600 notes";

#[test]
fn undo_brings_back_uncommitted_work_and_takes_back_commits() {
    for damage in [
        "git reset -q --hard; git clean -qfd",
        "echo x >> calc.py; git add -A; git commit -qm one; git commit -qm two --allow-empty",
        "git checkout -qb agents-own; echo x >> calc.py; git commit -qam moved",
        "git commit -q --amend -am rewritten",
    ] {
        let rig = Rig::new(USERS_WORK);
        let before = rig.everything();
        let task = rig.run(damage);
        let after = rig.everything();
        task.undo().unwrap();
        assert_eq!(rig.everything(), before, "{damage}");
        task.redo().unwrap();
        assert_eq!(rig.everything(), after, "{damage}");
        task.undo().unwrap();
        assert_eq!(rig.everything(), before, "{damage}");
    }
}

#[test]
fn undo_brings_back_a_popped_stash_and_a_merge_under_way() {
    let conflict =
        "git checkout -qb side; echo a > calc.py; git commit -qam a; git checkout -q main
        echo b > calc.py; git commit -qam b; git merge side || true";
    for (preparation, damage) in [
        ("echo mine >> calc.py; git stash -q", "git stash pop -q"),
        (conflict, "echo c > calc.py; git commit -qam merged"),
    ] {
        let rig = Rig::new(preparation);
        let state = || rig.everything() + &rig.read(".git/MERGE_HEAD");
        let before = state();
        rig.run(damage).undo().unwrap();
        assert_eq!(state(), before);
    }
}

#[test]
fn undo_refuses_where_the_repository_is_no_longer_as_the_task_left_it() {
    for (afterwards, cause) in [
        ("git checkout -qb next", "no longer checked out"),
        ("git commit -qm later --allow-empty", "moved on"),
        ("touch .git/index.lock", "index.lock"),
    ] {
        let rig = Rig::new("");
        let task = rig.run("echo x >> calc.py; git commit -qam work");
        rig.shell(afterwards);
        let before = rig.everything();
        refuses(task.undo(), &[cause]);
        assert_eq!(rig.everything(), before);
    }
}

#[test]
fn undo_needs_neither_a_repository_nor_one_that_survives() {
    for preparation in ["rm -rf .git; echo draft > notes", USERS_WORK] {
        let rig = Rig::new(preparation);
        let before = rig.files();
        let task = rig.run("rm -rf .git calc.py notes; echo x > new");
        assert_eq!(task.changed(), ["calc.py", "new", "notes"]);
        task.undo().unwrap();
        assert_eq!(rig.files(), before);
    }
}

#[test]
fn undo_refuses_to_overwrite_later_work_and_keeps_what_is_unrelated() {
    let rig = Rig::new("");
    let task = rig.run("echo theirs >> calc.py; echo x > new");
    rig.shell("cp calc.py ../kept; echo later >> calc.py; echo later > unrelated");
    let edited = rig.everything();
    refuses(task.undo(), &["later edits", "calc.py"]);
    assert_eq!(rig.everything(), edited);
    rig.shell("cp ../kept calc.py");
    task.undo().unwrap();
    assert_eq!(rig.shell("git status --porcelain"), "?? unrelated\n");
}

#[test]
fn undo_restores_folders_and_names_that_git_cannot_hold() {
    let rig =
        Rig::new("mkdir -m 700 private; mkdir empty unused; echo a > private/a; echo b > .GIT");
    let state = || rig.files() + &rig.shell("find * -type d -printf '%m %p\\n' | sort");
    let before = state();
    rig.run("rm -r private unused .GIT; echo x > empty/new; mkdir -p made/deep").undo().unwrap();
    assert_eq!(state(), before);
}

#[test]
fn a_file_that_has_outgrown_the_limit_gives_no_false_diff_and_blocks_no_undo() {
    let mut rig = Rig::new("echo obsolete > grown");
    rig.limits.max_file_bytes = 100;
    rig.run("echo 1 > a");
    rig.shell("seq 1000 > grown");
    let task = rig.run("rm grown; echo 2 > a");
    assert_eq!(task.changed(), ["a"]);
    assert_eq!(task.warning_kinds(), ["no-snapshot", "lost"]);
    task.undo().unwrap();
    assert_eq!(rig.read("a"), "1\n");
}

#[test]
fn random_damage_is_undone_outside_a_repository() {
    assert_random_damage_is_undone(0, "rm -rf .git");
}

#[test]
fn random_damage_to_a_staged_tree_is_undone() {
    assert_random_damage_is_undone(1, "git add -A");
}

#[test]
fn random_damage_to_a_committed_tree_is_undone() {
    assert_random_damage_is_undone(2, "git add -A; git commit -qm tree");
}

/// Undo and redo must give back the same bytes and modes. `then` runs once a random tree is made.
fn assert_random_damage_is_undone(first_seed: u64, then: &str) {
    for seed in (first_seed..24).step_by(3) {
        let mut random = fastrand::Rng::with_seed(seed);
        let (tree, edits) = (random_edits(&mut random), random_edits(&mut random));
        let damage = random_edits(&mut random) + "echo x > worked";
        // Neither attributes nor settings may change a byte on its way through a snapshot.
        let rig = Rig::new(
            "echo '* text=auto eol=crlf ident' > .gitattributes; git config core.fileMode false",
        );
        rig.shell(&format!("{tree}{then}\n{edits}"));
        let before = rig.files();
        let task = rig.run(&damage);
        let after = rig.files();
        task.undo().unwrap();
        assert_eq!(rig.files(), before, "seed {seed}");
        task.redo().unwrap();
        assert_eq!(rig.files(), after, "seed {seed}");
    }
}

/// Returns shell commands that use few names, so that files, links and folders often take each
/// other's place.
fn random_edits(random: &mut fastrand::Rng) -> String {
    let names = ["a", "b c", "-ø", "*", ":x", "l\n\"m"];
    let mut script = String::new();
    for _ in 0..14 {
        let name = |random: &mut fastrand::Rng| random.choice(names).unwrap();
        let folder = if random.bool() { format!("./{}", name(random)) } else { ".".into() };
        let path = format!("'{folder}/{}'", name(random));
        let room = format!(
            "[ -d '{folder}' -a ! -L '{folder}' ] || {{ rm -f '{folder}'; mkdir '{folder}'; }}"
        );
        let content = random.choice(["", "a\\r\\nb\\n", "\\0\\377\\376", "$Id$ x"]).unwrap();
        let mode = random.choice(["600", "644", "664", "755", "700", "444"]).unwrap();
        let edit = match random.u8(0..6) {
            0 => format!("rm -rf {path}"),
            1 => format!("rm -rf {path}; ln -s nowhere{} {path}", random.u8(0..2)),
            2 => format!("[ -L {path} -o ! -f {path} ] || chmod {mode} {path}"),
            _ => format!("rm -rf {path}; printf '{content}' > {path}; chmod {mode} {path}"),
        };
        script += &format!("{room}\n{edit}\n");
    }
    script
}
