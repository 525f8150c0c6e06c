//! A night of twelve runs, and its review at a terminal. `page` reviews the same night.

use serde_json::{Value, json};

use crate::support::script::*;
use crate::support::{Served, Terminal, World, holds, wait_until};

pub struct Night {
    pub world: World,
    pub served: Served,
}

/// Returns the turns of an agent that mends a file, with a test that proves it.
fn mends(file: &str, word: &str) -> Value {
    let command = format!("echo {word} > {file}; echo 'grep -q {word} {file}' > test_{word}.sh");
    json!([bash(&command), says("Mended."), bash("echo more > more"), forever(says("Added more."))])
}

impl Night {
    pub fn pass() -> Self {
        let does = |command| json!([bash(command), forever(says("Done."))]);
        let ask =
            calls("mcp__hermes__ask", json!({ "question": "Which colour?", "choices": ["Red"] }));
        // They end in this order, and the briefing has the newest of each kind first.
        let runs = [
            ("Mend ALPHA", mends("a", "alpha")),
            ("Mend BETA", mends("b", "beta")),
            ("Mend GAMMA", mends("c", "gamma")),
            ("Mend DELTA", mends("d", "delta")),
            ("Mend RIVAL", mends("d", "rival")),
            ("Add UNPROVEN", does("echo 'x = 1  # HACK' > unproven.py")),
            ("Mend STALE", mends("e", "stale")),
            ("Mend REFUSED", mends("f", "refused")),
            ("Mend WEAKENED", does("echo broken > sound; echo true > test_sound.sh")),
            ("Mend FAILING", does("echo broken > sound")),
            (
                "Mend HOPELESS",
                json!([{ "error": 400, "message": "the prompt is too long", "times": "forever" }]),
            ),
            ("Add ASKING", json!([ask, forever(says("Nothing to do for that colour."))])),
        ];
        let world = World::scripted(by_task(&runs)).bare();
        world.write(
            ".hermes-host.toml",
            "verify = 'for test in test_*.sh; do sh $test || exit 1; done'",
        );
        world.shell("for file in a b c d e f; do echo wrong > $file; done; echo sound > sound");
        world.write("test_sound.sh", "grep -q sound sound\n");
        world.add_bare_remote();
        world.shell("cd ../remote.git/hooks; printf '#!/bin/sh\\n! grep -q refused || test -e open' > pre-receive; chmod +x pre-receive");
        world.add_plugin("critic");
        world.config("reviewers = ['critic']\nplugins.critic.settings = { minds = 'HACK', advice = 'proceed' }");
        let served = Served::start(&world, &[]);
        let submit = |(text, _): &(&str, Value)| {
            let land = text.contains("REFUSED").then_some("push");
            served.submit(json!({ "text": text, "pattern": "code-change", "land": land, "maxInterventions": 1 }))
        };
        let last = runs.iter().map(submit).collect::<Vec<_>>().remove(runs.len() - 1);
        wait_until("the question", || served.task(&last)["question"].is_object());
        world.shell("echo mine > e; git commit -qam Mine; git push -q origin main; touch ../remote.git/open");
        Self { world, served }
    }

    /// Checks that nothing waits, and that the remote has just the work that was meant to be pushed.
    pub fn has_been_cleared(&self) {
        let briefing = self.world.host(&["review"]).exits(0).json();
        for list in ["questions", "review", "failures"] {
            assert_eq!(briefing[list], json!([]), "{list}");
        }
        let changed = "cd ../remote.git; for it in $(git for-each-ref --format='%(refname)' refs/heads/hermes); do git diff --name-only main...$it | xargs; done";
        let pushed = "a test_alpha.sh\nb test_beta.sh\nd test_delta.sh\nc more test_gamma.sh\nf test_refused.sh\n";
        assert_eq!(self.world.shell(changed), pushed);
        assert_eq!(
            self.world.shell("git status --porcelain; git branch --list 'hermes/*' | wc -l").trim(),
            "5"
        );
    }
}

#[test]
fn a_morning_of_twelve_runs_is_cleared_at_a_terminal() {
    let night = Night::pass();
    let Night { world, served } = &night;
    assert_eq!(world.host(&["review"]).exits(0).json(), served.get("/v1/briefing"));
    let printed = world.plain(&["review"]).exits(0).stdout;
    let order = [
        "Questions: 1", "Which colour?", "Doubtful: 4", "It conflicts with main", "Failed: 1",
        "Unproven: 1", "Proven: 5",
    ];
    assert!(order.map(|text| printed.find(text).expect(&printed)).is_sorted(), "{printed}");
    holds(
        &printed,
        &[
            "prøject  $0.0",
            "weakened the tests",
            "Its check fails",
            "Proven: the task's tests fail",
            " --push\n",
            " answer ",
        ],
    );
    assert_eq!(printed.matches("It conflicts with").count(), 3, "{printed}");

    let walk = |replies: &[(&str, &str)]| {
        let mut command = world.program("sh");
        command.args(["-c", "exec \"$0\" review >&2", crate::support::BINARY]);
        let mut terminal = Terminal::start(command);
        replies.iter().for_each(|(about, line)| terminal.replies(about, line));
        terminal.finish().exits(0).stderr
    };
    // Quitting at a question sends the agent nothing.
    walk(&[("1 of 12", "Q")]);
    let sure = ("Delete its worktree", "y");
    let screen = walk(&[
        ("1 of 12", "1"),
        ("FAILING", "x"),
        sure,
        ("WEAKENED", "d"),
        ("+true", "x"),
        sure,
        ("REFUSED", "p"),
        ("STALE", "x"),
        sure,
        ("HOPELESS", "x"),
        ("UNPROVEN", "s"),
        ("RIVAL", "x"),
        sure,
        ("DELTA", "p"),
        ("GAMMA", "c"),
        ("What next?", "add more"),
        ("BETA", "p"),
        ("ALPHA", "p"),
    ]);
    holds(screen, &["Queued as task"]);
    wait_until("the follow-up and the answered task", || {
        let briefing = served.get("/v1/briefing");
        briefing["running"] == json!([]) && briefing["queued"] == 0
    });
    assert!(world.model_saw("answers: Red"));
    walk(&[("ASKING", "x"), ("GAMMA", "p"), ("UNPROVEN", "x"), sure]);
    night.has_been_cleared();
}
