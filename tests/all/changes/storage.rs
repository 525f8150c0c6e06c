//! These tests cover `undo` and `prune` on disks that are full, read-only or blind to case, and
//! under kills.

use std::os::unix::process::ExitStatusExt;

use serde_json::json;

use super::{files, id, working};
use crate::support::script::*;
use crate::support::{BINARY, FIX, Running, World, built, holds, rig};

/// Runs a script with mounts of its own. In the script, `task` runs a task and prints its id.
fn with_mounts(world: &World, script: &str) -> String {
    let script = format!(
        r#"host() {{ {BINARY} "$@"; }}
           task() {{ host --json run '{FIX}' | python3 -c 'import json, sys; print(json.load(sys.stdin)["taskId"])'; }}
           {script}"#
    );
    let mut command = world.program("unshare");
    command.args(["--map-root-user", "--mount", "bash", "-ec", &script]);
    Running::start(&mut command).finish().exits(0).stdout
}

#[test]
fn an_undo_that_a_full_disk_has_stopped_can_be_finished() {
    let world = working(&["echo short > large; echo x > new"]);
    world.shell("seq 200000 > large; mkdir ../small");
    let printed = with_mounts(
        &world,
        "mount -t tmpfs -o size=4m none ../small; cp -a . ../small; cd ../small; id=$(task)
         cat /dev/zero > filler 2>/dev/null || truncate -s -200K filler
         host undo $id 2>&1 && exit 1
         cat large; rm filler; host undo $id > /dev/null; seq 200000 | cmp - large; ls -A",
    );
    holds(&printed, &["No space", "`undo` again", "\nshort\n.git\ncalc.py\nlarge\n"]);
}

#[test]
fn prune_frees_a_full_disk() {
    let world =
        working(&["head -c 8000000 /dev/urandom > old", "head -c 2000000 /dev/urandom > new"]);
    let printed = with_mounts(
        &world,
        r#"H=$HERMES_HOST_HOME; cp -a "$H" ../copy; mount -t tmpfs -o size=80m none "$H"; cp -a ../copy/. "$H"
           old=$(task); rm old; touch -d 2001-01-01 "$H/snapshots/tasks/$old"
           python3 -c 'import sqlite3, sys; sqlite3.connect(sys.argv[1]).executescript(sys.argv[2])' "$H/store.db" \
             "UPDATE tasks SET state = json_set(state, '$.record.occurredAt', '2001-01-01T00:00:00Z')"
           new=$(task)
           cat /dev/zero > "$H/filler" 2>/dev/null || true
           host prune > /dev/null
           df --output=avail "$H" | tail -1; host undo $new > /dev/null; ls"#,
    );
    let (free, left) = printed.trim().split_once('\n').unwrap();
    assert!(free.parse::<u32>().unwrap() > 7000, "{printed}");
    assert_eq!(left, "calc.py");
}

#[test]
fn on_a_disk_that_ignores_case_a_rename_is_a_rename() {
    let world = working(&["git mv button.js Button.js; mv src tmp; mv tmp Src"]);
    world.shell(
        "mkdir src ../disk; echo a > src/a; echo b > button.js; git add -A; git commit -qm more
        git config core.ignoreCase true",
    );
    let (python, disk) = (built("tools/python/bin/python"), rig("folding_disk.py"));
    let printed = with_mounts(
        &world,
        &format!(
            r#"{} {} . ../disk; trap 'cd /; umount -l {}/disk' EXIT; cd ../disk; id=$(task)
               host land $id > /dev/null; git ls-tree -r --name-only $(git branch --list 'hermes/*')
               host undo $id > /dev/null; ls; cat button.js src/a"#,
            python.display(),
            disk.display(),
            world.root.display()
        ),
    );
    assert_eq!(printed, "Button.js\nSrc/a\ncalc.py\nbutton.js\ncalc.py\nsrc\nb\na\n");
}

#[test]
fn read_only_folders_stop_neither_undo_nor_discard() {
    let work = "mkdir -p mod/deep; echo x > mod/deep/a; echo y > old/b; chmod -R a-w mod old";
    let mut world = working(&[work, work]);
    world.shell("mkdir old; echo b > old/b; git add -A; git commit -qm old");
    world.wrapper = ["unshare", "--map-user=1000", "--map-group=1000"].map(String::from).into();
    let state = || files(&world) + &world.shell("stat -c '%a %n' *");
    let before = state();
    world.host(&["undo", id(&world.run(&[]).ends("completed"))]).exits(0);
    assert_eq!(state(), before);
    let outcome = world.run(&["--worktree"]).ends("completed");
    world.host(&["discard", id(&outcome)]).exits(0);
    assert!(!world.has(outcome["worktree"].as_str().unwrap()));
}

#[test]
fn prune_can_be_killed_at_any_point() {
    let work = "rm -r src";
    // The last round's limit is never reached.
    for removals in [1, 2, 3, 5, 8, 13, 21, 34, 55, 1000] {
        let world = working(&["echo x > new", work, work]);
        world.shell("mkdir src; for n in $(seq 30); do echo $n > src/$n; done; git add -A; git commit -qm src");
        let old = world.run(&["--worktree"]).ends("completed");
        world.host(&["land", id(&old)]).exits(0);
        let before = files(&world);
        let kill = format!("inject=unlink,unlinkat,rename,renameat:signal=KILL:when={removals}");
        let mut prune = world.program("strace");
        prune.args(["-f", "-b", "execve", "-o", "/dev/null", "-e", &kill]);
        let status = prune.args([BINARY, "prune", "--older-than", "0s"]).output().unwrap().status;
        assert!(status.success() || status.signal() == Some(9), "{status}");
        assert!(removals > 13 || !status.success());

        let outcome = world.run(&[]).ends("completed");
        world.host(&["undo", id(&outcome)]).exits(0);
        assert_eq!(files(&world), before, "after {removals}");
        world.host(&["prune", "--older-than", "0s"]).exits(0);
        let left =
            "find ../host\\ home/snapshots ../host\\ home-worktrees -type f ! -name '*.lock'";
        assert_eq!(world.shell(left), "", "after {removals}");
    }
}

#[test]
fn prune_clears_the_sandboxes_caches_that_are_not_in_use() {
    let world = World::faked(quick(0));
    world
        .shell("hermes-host sandbox . -- sh -c 'mkdir -p $GOMODCACHE/a; chmod -R a-w $GOMODCACHE'");
    assert_eq!(world.host(&["prune"]).exits(0).json()["caches"], 0);
    let busy = world.start(&[
        "sandbox",
        ".",
        "--",
        "sh",
        "-c",
        "touch begun; until [ -e go ]; do sleep 0.1; done",
    ]);
    crate::support::wait_until("the sandbox", || world.has("begun"));
    let prune = || world.host(&["prune", "--older-than", "0s"]).exits(0).json()["caches"].clone();
    assert_eq!(prune(), json!(0));
    world.write("go", "");
    busy.finish().exits(0);
    assert_eq!(prune(), json!(1));
    assert_eq!(world.shell("ls -A ../host\\ home/sandbox/caches"), "");
}
