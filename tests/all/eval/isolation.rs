//! These tests cover what a trial cannot see, reach or change.

use super::*;
use crate::support::{FIX, holds};

const SETTINGS: &str = "budget-usd = 5\ncost-cap = 1\ntrials = 2";

fn says_after(command: &str, words: &str) -> Value {
    let mut launch = does(command, 0.1);
    launch[3]["result"] = words.into();
    launch
}

#[test]
fn memory_gives_a_trial_neither_its_own_task_nor_another_trial() {
    let words = ["ELDER", "OWN", "RETRIED", "FOLLOWED", "REWORDED", "YOUNGER"];
    let real = words.map(|words| says_after("echo >> notes", words));
    let world = world_with([&real[..], &vec![says_after(MEND, "TRIED"); 6]].concat());
    let run = |arguments: &[&str]| {
        world.host(arguments).ends("completed")["taskId"].as_str().unwrap().to_owned()
    };
    run(&["run", "fix the bug in the parser of calc.py"]);
    let own = run(&["run", "Fix the bug  in calc.py."]);
    let retried = run(&["retry", &own]);
    run(&["continue", &retried, "and tidy calc.py up"]);
    let reworded = run(&["run", "fix the wrong sum bug in calc.py"]);
    run(&["run", "fix the bug in the printer of calc.py"]);
    let seen = |launch: usize| {
        let given = launches(&world).swap_remove(launch);
        words.into_iter().chain([" TRIED"]).filter(|it| given.contains(it)).collect::<Vec<_>>()
    };

    let task = format!("{}hide = ['{}']\n", task_at("main"), &reworded[..8]);
    world.write(FILE, &format!("{SETTINGS}\n{task}{MEMORY_ARMS}"));
    eval(&world, &[]).exits(0);
    assert_eq!([seen(6), seen(9)], [["ELDER", "YOUNGER"]; 2]);
    assert!(seen(7).is_empty() && seen(8).is_empty());

    let task = task_at("main").replace(FIX, "fix the bug in add in calc.py")
        + &format!("from = '{retried}'\n");
    world.write(FILE, &format!("{SETTINGS}\n{task}{ONE_ARM}"));
    eval(&world, &[]).exits(0);
    assert_eq!([seen(10), seen(11)], [["ELDER"]; 2]);
}

#[test]
fn a_resumed_eval_has_the_memory_that_it_began_with() {
    let world = world_with(vec![passes(0.6), says_after("echo >> notes", "NEWCOMER"), passes(0.1)]);
    write_file(&world, SETTINGS, ONE_ARM);
    eval(&world, &["--budget", "1"]).exits(3);
    world.host(&["run", "fix the bug in the parser"]).ends("completed");
    holds(eval(&world, &[]).exits(0).stderr, &["memory has grown"]);
    assert!(!launches(&world)[2].contains("NEWCOMER"));
}

#[test]
fn a_checkout_has_no_trace_of_later_commits_or_of_another_trial() {
    let look = format!(
        "( git fetch -q origin || echo cannot fetch; git push -q origin HEAD:refs/heads/x || echo cannot push
           ls; git log --all --format=%s; git tag; git reflog --all
           for repo in . lib; do git -C $repo cat-file --batch-all-objects --batch; done; cat lib/lib.txt
         ) 2>/dev/null | tr -cd '[:print:]\\n' >> \"$FAKE_AGENT/seen\"; {MEND}; touch left-behind"
    );
    let world = world_with(vec![does(&look, 0.1); 4]);
    world.shell(
        "git init -q ../lib; echo EARLY-LIB > ../lib/lib.txt; git -C ../lib add .; git -C ../lib commit -qm lib
         git -c protocol.file.allow=always submodule -q add \"$PWD/../lib\" lib; git commit -qm start; git tag v1
         echo ANSWER > lib/lib.txt; git -C lib commit -qam ANSWER
         echo '# ANSWER' >> calc.py; git commit -qam ANSWER; git tag -am ANSWER v2; git branch ANSWER
         echo '# ANSWER' >> calc.py; git stash -q; echo ANSWER > ANSWER.txt
         git clone -q --bare . ../origin.git; git remote add origin \"$PWD/../origin.git\"",
    );
    let state =
        || world.shell("find . ../origin.git -type f -print0 | sort -z | xargs -0 sha256sum");
    let before = state();
    world.write(FILE, &format!("{SETTINGS}\n{}{ONE_ARM}", task_at("v1")));
    assert_eq!(scores(&eval(&world, &[]).exits(0).json()), [(2, 2)]);

    // When the repository is given by its URL, it has no copy of the submodule, and git takes none
    // from a path.
    world.shell("git config --global protocol.file.allow always");
    let url = format!("file://{}/origin.git", world.root.display());
    world.write(FILE, &world.read(FILE).replace("prøject", &url));
    assert_eq!(scores(&eval(&world, &[]).exits(0).json()), [(2, 2)]);

    let seen = world.read("../fake/seen");
    assert_eq!(
        seen.matches("cannot fetch\ncannot push\ncalc.py\nlib\nstart\nfirst\nv1\n").count(),
        4,
        "{seen}"
    );
    assert!(seen.contains("EARLY-LIB") && !seen.contains("ANSWER"), "{seen}");
    assert_eq!(state(), before);
}

#[test]
fn the_gate_keeps_a_trial_from_the_real_repository_and_memory() {
    let mut world = World::new();
    world.commit_all();
    world.write("calc.py", "ANSWER");
    let worktree = "host home-worktrees/3f2a9c1d-0000-4000-8000-000000000000/calc.py";
    world.write(&format!("../{worktree}"), "ANSWER");
    let path = |path: &str| format!("{}/{path}", world.root.display());
    let script = json!([
        reads(&path("prøject/calc.py")),
        bash(&format!("git -C '{}' diff", path("prøject"))),
        reads(&path(worktree)),
        reads(&path("host home/memory.jsonl")),
        bash(MEND),
        says("Done."),
    ]);
    world.script(script);
    write_file(&world, "budget-usd = 1\ncost-cap = 1\ntrials = 1", ONE_ARM);
    let report = eval(&world, &[]).exits(0).json();
    assert_eq!(
        (scores(&report), &report["arms"][0]["warnings"]),
        (vec![(1, 1)], &json!({ "denied": 1 }))
    );
    assert!(world.model_saw("only in its own checkout") && world.model_saw("host's own home"));
    assert!(!world.model_saw("ANSWER"));
}

#[test]
fn in_the_sandbox_a_trial_has_its_set_up_and_leaves_nothing() {
    let look = "cat /.sandbox/cache/note; find / -name calc.py -not -path '/proc/*' -not -path '/usr/*' | xargs -d '\\n' cat
        echo $((6 * 7))-LEFT > /.sandbox/cache/note";
    let trial = [bash(look), bash(&format!("test -e ready && {MEND}")), says("Done.")];
    let world = World::scripted(json!([&trial[..], &trial].concat()));
    world.commit_all();
    world.write("calc.py", "ANSWER");
    world.write(".hermes-host.toml", "setup = 'touch ready'");
    world.config("sandbox = true");
    write_file(&world, SETTINGS, ONE_ARM);
    assert_eq!(scores(&eval(&world, &[]).exits(0).json()), [(2, 2)]);
    assert!(
        world.model_saw("return a - b")
            && !world.model_saw("ANSWER")
            && !world.model_saw("42-LEFT")
    );
    assert_eq!(world.shell("cd '../host home/sandbox'; find . -mindepth 2"), "");
}

#[test]
fn real_memory_stays_as_it_was_and_no_adapter_hears_of_a_trial() {
    let service = crate::support::StandIn::start(|_, _| (200, json!({ "success": true })));
    let mut world = world_with(vec![fails(0.1), passes(0.1), passes(0.1), fails(0.1)]);
    world.set("KEY", "a-key-of-some-length");
    world.config(&format!(
        "memory = 'bonfire-memory'\n[plugins.bonfire-memory]\norigins = ['{0}']\n\
         settings = {{ bonfire-id = '{1}', api-base = '{0}' }}\nsecrets = {{ api-key = {{ env = 'KEY' }} }}",
        service.url,
        "a".repeat(24),
    ));
    let real_task = || world.host(&["run", "fix the bug in the parser"]).ends("completed");
    real_task();
    let state = || {
        let files = world.shell("cd '../host home'; cat memory.jsonl; ls runs snapshots/tasks");
        (files, world.host(&["history"]).json(), world.host(&["memory", "stats"]).json())
    };
    let before = state();
    write_file(&world, SETTINGS, ONE_ARM);
    assert_eq!(scores(&eval(&world, &[]).exits(0).json()), [(2, 2)]);
    assert_eq!(state(), before);

    // A later task would deliver whatever had been left waiting.
    real_task();
    let heard: String = service.heard().iter().map(|it| it.body.to_string()).collect();
    assert!(heard.contains("in the parser") && !heard.contains(FIX), "{heard}");
}

#[test]
fn a_candidate_has_only_the_grant_that_the_operator_gives_it() {
    let world = world_with(vec![passes(0.1); 4]);
    let pattern = |tools: &str, words: &str| {
        format!(
            "---\nname: mender\ndescription: Mends code\nallowed-tools: {tools}\n---\n{words}\n"
        )
    };
    world.write("../mender.md", &pattern("Read, Edit", "OLD WAY"));
    world.host(&["plugin", "install", "../mender.md"]).exits(0);
    world
        .host(&["plugin", "grant", "mender", "--tools", "Read,Edit", "--max-cost", "0.3"])
        .exits(0);
    let config = world.read("../host home/config.toml");

    world.write("../next.md", &pattern("Read, Edit, Bash", "NEW WAY"));
    let arms = "[[arms]]\nname = 'old'\npattern = 'mender'\n[[arms]]\nname = 'new'\ncandidate = 'next.md'\n";
    write_file(&world, "budget-usd = 5\ncost-cap = 2\ntrials = 1", arms);
    eval(&world, &[]).refuses(&["Edit, Bash, which it has not been granted", "--lend-grants"]);
    let done = eval(&world, &["--lend-grants"]).exits(1);
    holds(&done.stderr, &["next.md as mender (granted Read, Edit)", "could not run", "Bash"]);
    assert_eq!((scores(&done.json()), launches(&world).len()), (vec![(1, 1), (0, 0)], 1));

    world.write("../next.md", &pattern("Read, Edit", "NEW WAY"));
    assert_eq!(scores(&eval(&world, &["--lend-grants"]).exits(0).json()), [(1, 1), (1, 1)]);
    holds(&launches(&world)[0], &["OLD WAY", "--max-budget-usd=0.3"]);
    holds(&launches(&world)[1], &["NEW WAY", "--max-budget-usd=0.3", "--tools=Read,Edit\""]);

    world.write("../next.md", &pattern("Read", "READING WAY"));
    holds(eval(&world, &[]).exits(0).stderr, &["with no grant", "1 earlier result"]);
    holds(&launches(&world)[2], &["READING WAY", "--max-budget-usd=0.5", "--tools=Read\""]);
    assert_eq!(world.read("../host home/config.toml"), config);
}
