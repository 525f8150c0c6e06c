use super::*;

/// Returns the call at which a loop is first reported when `round` is played `rounds` times.
fn caught_at(rounds: u32, round: impl Fn(&mut Run, u32)) -> Option<u64> {
    let mut run = Run::new();
    (1..=rounds).for_each(|number| round(&mut run, number));
    run.findings().first().map(|finding| finding.tool_call)
}

fn word(number: u32) -> String {
    number
        .to_string()
        .bytes()
        .map(|digit| char::from(digit - b'0' + b'k'))
        .cycle()
        .take(5)
        .collect()
}

fn edit(run: &mut Run, text: String, output: &str) {
    run.call("Edit", json!({ "file_path": "a.py", "new_string": text }), output);
}

#[test]
fn waiting_on_a_live_job_is_healthy() {
    assert_eq!(caught_at(8, |run, _| run.bash("sleep 60; check", "running")), None);
    let apart = |run: &mut Run, _| {
        run.say("Still waiting.");
        run.bash("sleep 60", "");
        run.bash("cat status", "not yet");
    };
    assert_eq!(caught_at(15, apart), None);
    assert_eq!(caught_at(100, |run, n| run.bash("tail -1 log", &format!("{n}% done"))), None);
    let growing = |run: &mut Run, n| {
        run.call(
            "read_output",
            json!({}),
            &(1..=n).map(|i| format!("line {i}\n")).collect::<String>(),
        )
    };
    assert_eq!(caught_at(50, growing), None);
}

#[test]
fn fruitless_polling_is_a_loop() {
    assert_eq!(caught_at(100, |run, _| run.call("poll_log", json!({}), "no new output")), Some(3));
    assert_eq!(caught_at(100, |run, _| run.bash("sleep 60; check", "running")), Some(31));
    assert_eq!(
        caught_at(100, |run, n| run.bash("status", &format!("idle at 10:00:{n:02}, took {n}ms"))),
        Some(3)
    );
}

#[test]
fn editing_testing_paging_and_parallel_reads_are_healthy() {
    let edit_and_test = |run: &mut Run, n| {
        run.say("Again.");
        edit(run, format!("limit = {n}"), "updated");
        run.bash("pytest", &format!("!{} failed", 30 - n));
    };
    assert_eq!(caught_at(20, edit_and_test), None);
    assert_eq!(caught_at(50, |run, n| edit(run, word(n), "updated")), None);
    assert_eq!(
        caught_at(50, |run, n| run.call(
            "Read",
            json!({ "file_path": "a", "offset": n * 100 }),
            &word(n)
        )),
        None
    );
    assert_eq!(caught_at(50, |run, n| run.bash(&format!("git add {}", word(n)), "")), None);
    let parallel = |run: &mut Run, _| {
        let ids: Vec<_> =
            (1..=5).map(|n| run.start(None, "Read", json!({ "file_path": word(n) }))).collect();
        ids.into_iter()
            .rev()
            .for_each(|id| run.finish(id, "# licence header, the same in each file"));
    };
    assert_eq!(caught_at(1, parallel), None);
}

#[test]
fn cycles_of_any_length_are_loops() {
    let short = |run: &mut Run, _| {
        run.call("Read", json!({ "file_path": "a.py" }), "code");
        edit(run, "x".into(), "!not found");
        run.bash("pytest", "!1 failed");
    };
    assert_eq!(caught_at(4, short), Some(8));
    assert_eq!(
        caught_at(200, |run, n| run.bash(&format!("cat {}", word(n % 40)), &word(n % 40 + 50))),
        Some(45)
    );
}

#[test]
fn varied_input_does_not_hide_a_loop() {
    let same_call = |run: &mut Run, n| {
        run.say(&word(n));
        run.call("Bash", json!({ "command": "make", "description": word(n) }), "!no rule");
    };
    assert_eq!(caught_at(8, same_call), Some(3));
    assert_eq!(
        caught_at(20, |run, n| run
            .bash(&format!("cat {}", word(n)), &format!("cat: {}: No such file", word(n)))),
        Some(5)
    );
    assert_eq!(
        caught_at(20, |run, n| run.call("Grep", json!({ "pattern": word(n) }), "No matches found")),
        Some(7)
    );
    assert_eq!(
        caught_at(20, |run, n| run.bash(&format!("retry --id {n}"), &format!("attempt {n}"))),
        Some(12)
    );
    assert_eq!(caught_at(20, |run, n| edit(run, "x".into(), &format!("now {n} lines"))), Some(6));
    let useless_edits = |run: &mut Run, n| {
        edit(run, word(n), "updated");
        run.bash("pytest", "!ImportError");
    };
    assert_eq!(caught_at(20, useless_edits), Some(16));
}

#[test]
fn each_subagent_is_judged_on_its_own() {
    let step = |run: &mut Run, who: &str, command: &str, output: &str| {
        let id = run.start(Some(who), "Bash", json!({ "command": command }));
        run.finish(id, output);
    };
    let beside_a_healthy_one = |run: &mut Run, n| {
        step(run, "stuck", "npm install", "!network error");
        step(run, "healthy", &word(n), &word(n + 50));
    };
    assert_eq!(caught_at(5, beside_a_healthy_one), Some(5));
    assert_eq!(caught_at(10, |run, n| step(run, &word(n), "cat README", "hello")), None);
}

#[test]
fn the_window_resets_and_the_run_goes_on_without_a_person() {
    let mut run = Run::new();
    (0..5).for_each(|_| run.bash("make", "!no rule"));
    assert_eq!(run.kinds(), [Kind::Loop]);
    (1..=3).for_each(|n| run.bash(&word(n), &word(n + 50)));
    assert_eq!(run.actions.last(), Some(&Action::Recovery { step: 1, recovered: true }));
}

#[test]
fn what_only_looks_like_a_write_a_wait_or_a_meter_is_judged_by_its_result() {
    assert_eq!(
        caught_at(30, |run, n| run.bash("sleep 60; tail -3 install.log > seen", &word(n))),
        None
    );
    assert_eq!(caught_at(9, |run, _| run.bash("grep -rn sleep src/", "a.py: sleep(1)")), Some(3));
    assert_eq!(caught_at(9, |run, _| run.bash("cargo test x", "running 0 tests")), Some(3));
    assert_eq!(
        caught_at(99, |run, n| run.bash("./status", &format!("0/100 done (check {n})"))),
        Some(41)
    );
    let two_looks = |run: &mut Run, _| {
        run.bash("sleep 60", "");
        run.bash("pgrep train", "4242");
        run.bash("tail -1 log", "epoch one");
    };
    assert_eq!(caught_at(15, two_looks), None);
}

#[test]
fn one_batch_of_misses_is_no_loop() {
    let batch = |run: &mut Run, _| {
        let ids: Vec<_> =
            (1..=6).map(|n| run.start(None, "Read", json!({ "file_path": word(n) }))).collect();
        ids.into_iter().for_each(|id| run.finish(id, "!File does not exist."));
    };
    assert_eq!((caught_at(1, batch), caught_at(3, batch)), (None, Some(11)));
}

#[test]
fn a_threshold_of_two_is_only_for_the_same_text_or_failing_call() {
    let mut run = Run::with(Settings { loop_threshold: 2, ..settings() });
    (0..2).for_each(|_| run.bash("ls", "a"));
    assert_eq!(run.kinds(), []);
    (0..2).for_each(|_| run.bash("make", "!no rule"));
    (0..2).for_each(|_| run.say("Hm."));
    run.say("Hm.");
    assert_eq!(run.findings().iter().map(|it| it.early).take(1).collect::<Vec<_>>(), [true]);
    assert_eq!(run.kinds(), [Kind::Loop; 2]);
}
