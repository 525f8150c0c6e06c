//! The way from a label to a merge, through kills, an outage and a fleet.

use std::time::Duration;

use serde_json::{Value, json};

use super::server::Gitea;
use super::tasks;
use crate::support::script::{bash, calls, running, says, until};
use crate::support::{FIX, Fleet, Served, World, holds, id, wait_until};

/// Returns turns that run a command until it has got through, and then finish until `next` is heard.
fn round(number: u32, command: &str, words: &str, next: &str) -> [Value; 2] {
    let command = bash(&format!("{command}; echo round-{number}-$(echo done)"));
    [until(command, &format!("round-{number}-done")), until(says(words), next)]
}

#[test]
fn an_issue_goes_through_a_question_red_ci_a_review_and_a_conflict_to_a_merge() {
    let fix = "sed -i 's/a - b/a + b/' calc.py; echo \"grep -q 'a + b' calc.py\" > test_add.sh";
    let merge = "git merge origin/main; echo both > notes; git commit -qam 'Merge main, fixes #7'";
    let turns = [
        vec![until(
            calls("mcp__hermes__ask", json!({ "question": "Which sign, @owner?" })),
            "Use a plus",
        )],
        round(0, fix, "Fixed for @stranger. Closes #7\n```commit\nAdd up, and fix #7\n```", "E501")
            .into(),
        round(1, "echo ours > notes", "Tidied.", "calc.py:2").into(),
        round(2, "sed -i 's/b$/b  # sum/' calc.py", "Explained.", "conflicts with its base").into(),
        round(3, merge, "Merged.", "nothing more comes").into(),
    ];
    let mut world = World::scripted(json!(turns.concat())).bare();
    world.write(
        ".hermes-host.toml",
        "verify = 'for test in test_*.sh; do sh $test || exit 1; done'",
    );
    world.write("test_sound.sh", "test -e calc.py\n");
    let gitea = Gitea::serving(&mut world);
    world.config(&gitea.config(""));
    let mut random = fastrand::Rng::with_seed(34);
    let mut served = Some(Served::start(&world, &[]));
    // Each kill falls before, in or after the task that the last event starts.
    let mut crash = || {
        for _ in 0..2 {
            std::thread::sleep(Duration::from_millis(random.u64(0..4000)));
            served.take().unwrap().kill();
            served = Some(Served::start(&world, &[]));
        }
    };
    let (issue, pull) = (gitea.open_issue("stranger", FIX, "It subtracts.<!-- HIDDEN -->"), 2);
    gitea.comment("stranger", issue, "STRANGE words");
    gitea.label(issue);
    crash();
    assert!(!gitea.says(issue, "Which sign").contains("@owner"));
    gitea.comment("stranger", issue, "STRANGE answer");
    gitea.comment("owner", issue, "Use a plus.");
    crash();
    gitea.says(issue, "ready for review");
    let body = gitea.get("/pulls/2")["body"].as_str().unwrap().to_owned();
    holds(&body, &["Check: passed", "without the", "\nCloses #1"]);
    assert!(!body.contains("@stranger") && !body.contains("Closes #7"), "{body}");

    let wait_for_round = |round: u32| {
        wait_until("the round", || {
            let comment = gitea.says(issue, &format!("round {round} of 3"));
            assert!(!comment.contains("failed") && !comment.contains("could not"), "{comment}");
            comment.contains("ready for review")
        });
        let pushed = tasks(&world).pop().unwrap()["landed"]["commit"].clone();
        wait_until("the push", || gitea.head_of(pull) == pushed);
    };
    for commit in [gitea.get("/branches/main")["commit"]["id"].clone(), gitea.head_of(pull)] {
        gitea.fail_check(&commit, "flaky", "BROKEN everywhere");
    }
    gitea.fail_check(&gitea.head_of(pull), "lint", "E501 line too long");
    crash();
    wait_for_round(1);

    let on_line = json!({ "path": "calc.py", "new_position": 2, "body": "Say what this is." });
    let review = json!({ "event": "REQUEST_CHANGES", "body": "Nearly.", "comments": [on_line] });
    gitea.act("owner", "POST /pulls/2/reviews", review);
    gitea.comment("owner", pull, "And keep it short.");
    gitea.comment("stranger", pull, "STRANGE order");
    crash();
    wait_for_round(2);

    world.shell("echo theirs > notes; git add notes; git commit -qm Notes; git push -q");
    crash();
    wait_for_round(3);
    gitea.merge(pull);
    crash();
    gitea.says(issue, "has been merged");

    let all = tasks(&world);
    assert_eq!(all.iter().map(|task| &task["verdict"]).collect::<Vec<_>>(), ["merged"; 4]);
    holds(&all[2]["taskText"], &["Nearly.", "calc.py:2", "Say what this is.", "keep it short"]);
    assert!(!world.has(all[0]["worktree"].as_str().unwrap()));
    for unheard in ["STRANGE", "HIDDEN", "BROKEN", &gitea.tokens["bot"]] {
        assert!(!world.model_saw(unheard), "{unheard}");
    }
    assert_eq!(gitea.get("/pulls?state=all").as_array().unwrap().len(), 1);
    assert_eq!(gitea.own_comments(pull), [""; 0]);
    wait_until("the issue's end", || gitea.get("/issues/1")["state"] == "closed");
    let merged = world.shell("git pull -q; cat calc.py notes; git log --format=%B");
    holds(&merged, &["a + b  # sum\nboth\n", "Closes #1"]);
    assert!(!merged.contains("fix #7") && !merged.contains("fixes #7"), "{merged}");
    let stats = &world.host(&["memory", "stats"]).json()[0];
    assert_eq!(
        (&stats["mergedPullRequests"], &stats["costPerMergedUsd"]),
        (&json!(1), &stats["costUsd"])
    );
    world.shell(&format!("! grep -rqF {} '../host home' ../user", gitea.tokens["bot"]));
}

#[test]
fn a_fleet_takes_each_event_once_waits_out_an_outage_and_stops_at_its_limits() {
    let mut world =
        World::faked(running(&["echo 1 > a", "echo 2 > a", "echo 3 > a", "echo 4 > a"]));
    let mut gitea = Gitea::serving(&mut world);
    let keys = "sandbox = false\npattern = 'general-task'\nmax-rounds = 1\ncost-cap = 0.2";
    let fleet = Fleet::new(world, &gitea.config(keys));
    let issue = gitea.open_issue("owner", "Count", "");
    gitea.label(issue);
    gitea.stop();
    let (a, _b) = (fleet.serve("a", &[]), fleet.serve("b", &[]));
    let problems = || a.get("/v1/host")["problems"].to_string();
    wait_until("the problem", || problems().contains("The forge shop does not work"));
    gitea.start();
    gitea.says(issue, "ready for review");
    gitea.comment("owner", 2, "More.");
    gitea.says(issue, "starts a follow-up.\n\nhermes-host · http");
    // The comment names the round before it starts, so only the task shows that it has.
    let has_tasks = |count: usize| {
        wait_until("the round", || a.get("/v1/tasks")["tasks"].as_array().unwrap().len() == count);
    };
    has_tasks(2);
    gitea.says(issue, "round 1 of 1");
    gitea.comment("owner", 2, "Still more.");
    gitea.says(2, "max-rounds");
    assert_eq!(a.get("/v1/forges")[0]["pullRequests"][0]["hasStopped"], true);

    // A new label gives the rounds and the budget afresh, and what was waiting is taken up.
    for host in ["a", "b"] {
        let path = format!("../{host}/config.toml");
        fleet
            .world
            .write(&path, &fleet.world.read(&path).replace("max-rounds = 1", "max-rounds = 9"));
    }
    gitea.unlabel(issue);
    gitea.label(issue);
    for (tasks, round) in [(3, "round 1 of 9"), (4, "round 2 of 9")] {
        has_tasks(tasks);
        gitea.says(issue, round);
        gitea.comment("owner", 2, "And again.");
    }
    gitea.says(issue, "cost-cap");
    gitea.act("owner", "PATCH /pulls/2", json!({ "state": "closed" }));
    gitea.says(issue, "closed unmerged");
    let listed = a.get("/v1/tasks");
    let verdicts: Vec<_> =
        listed["tasks"].as_array().unwrap().iter().map(|it| &it["verdict"]).collect();
    assert_eq!(verdicts, ["closed"; 4]);
    assert_eq!(gitea.get("/pulls?state=all").as_array().unwrap().len(), 1);
}

#[test]
fn a_pull_request_that_was_opened_by_hand_is_followed_outside_the_users_folder() {
    let mut world = World::faked(running(&["echo 1 > a", "echo 2 >> a"]));
    let gitea = Gitea::serving(&mut world);
    world.config(&gitea.config(""));
    let first = world.run(&["--pattern", "general-task"]).ends("completed");
    let landed = world.host(&["land", id(&first), "--pr"]).exits(0).json();
    assert_eq!(landed["pullRequest"], format!("{}/acme/shop/pulls/1", gitea.url));
    let _served = Served::start(&world, &[]);
    gitea.comment("owner", 1, "Go on.");
    wait_until("the follow-up", || gitea.head_of(1) != landed["commit"]);
    gitea.merge(1);
    wait_until("the verdict", || tasks(&world)[1]["discarded"] == true);
    assert_eq!(tasks(&world)[0]["verdict"], "merged");
    assert_eq!(world.shell("git fetch -q; git show origin/main:a; cat a"), "1\n2\n1\n");
}

#[test]
fn a_pull_request_outlasts_its_closing_a_failed_round_and_edits_of_its_description() {
    let turns = [
        round(0, "echo one > first", "Added.", "Break it"),
        round(1, "touch broken", "Broken.", "Never mind"),
        round(2, "echo two > second", "Added again.", "nothing more comes"),
    ];
    let mut world = World::scripted(json!(turns.concat())).bare();
    world.write(".hermes-host.toml", "verify = 'test ! -e broken'");
    let gitea = Gitea::serving(&mut world);
    world.config(&gitea.config("pattern = 'code-change'"));
    let _served = Served::start(&world, &[]);
    let (issue, pull) = (gitea.open_issue("owner", "Add a file", ""), 2);
    gitea.label(issue);
    gitea.says(issue, "ready for review");
    gitea.act("owner", "PATCH /pulls/2", json!({ "state": "closed" }));
    gitea.says(issue, "closed unmerged");
    gitea.act("owner", "PATCH /pulls/2", json!({ "state": "open", "body": "My own notes." }));
    gitea.says(issue, "ready for review");

    gitea.comment("owner", pull, "Thanks! 👍");
    gitea.comment("owner", pull, "Break it.");
    gitea.says(issue, "The follow-up has failed");
    gitea.comment("owner", pull, "Never mind, add another file.");
    wait_until("the round", || gitea.says(issue, "round 2 of 3").contains("ready for review"));
    let body = gitea.get("/pulls/2")["body"].as_str().unwrap().to_owned();
    holds(&body, &["My own notes.", "Address the comments of owner", "Closes #1"]);
    assert!(!body.contains("failed") && !world.model_saw("Thanks!"), "{body}");
    gitea.merge(pull);
    gitea.says(issue, "has been merged");
    assert_eq!(
        world.shell("git pull -q; git log --format= --name-only -- broken first second"),
        "second\nfirst\n"
    );
    assert_eq!(world.host(&["memory", "stats"]).json()[0]["mergedPullRequests"], 1);
}
