//! A test must show that a change does something, and finding that out must be cheap.

use crate::agent::{does, says};
use crate::calc::*;
use crate::host::{Host, changed, warnings};
use crate::project::holds;
use hermes_core::task::{Status, Task};

const HOLLOW: &str = "echo 'GUARD = 1' >> calc.py
    printf '\n    def test_fixed(self):\n        self.assertTrue(True)\n' >> test_calc.py";

#[tokio::test]
async fn a_hollow_fix_is_sent_back_once_and_a_real_one_is_proven() {
    for has_report in [true, false] {
        let host = project(has_report, "", &[does(HOLLOW), says("It is fine.")]);
        let outcome = host.complete(as_bug_fix).await;
        assert_eq!(verdict(&outcome), "completed not-proven unproven");
        holds(
            &host.agent.heard()[1],
            &["nothing shows that your change works", "fails on the old code"],
        );
        assert_eq!((host.agent.heard().len(), runs(&host)), (2, 3));

        let host = project(has_report, "", &[does(HOLLOW), doing(&[MEND_HALF, TEST_THE_MEND])]);
        let outcome = host.complete(as_bug_fix).await;
        assert_eq!(
            (&*verdict(&outcome), changed(&outcome)),
            ("completed proven", vec!["calc.py", "test_calc.py"])
        );
        assert_eq!(
            outcome.proof.unwrap().shown.unwrap(),
            "the new test fails without the fix: test_minus"
        );
        assert!(!host.has("report.xml") || !has_report);
    }
}

#[tokio::test]
async fn tests_without_a_fix_or_a_fix_without_tests_prove_nothing() {
    for work in [MEND_HALF, "echo 'assert False' > test_never_run.py"] {
        let outcome = project(true, "", &[does(work)]).complete(as_bug_fix).await;
        assert_eq!(verdict(&outcome), "completed not-proven unproven");
    }
    judged("", &[MEND_HALF], "completed").await;
}

#[tokio::test]
async fn old_code_that_cannot_load_the_new_tests_fails_them() {
    let work = ["echo 'TAU = 6' >> calc.py", "echo 'from calc import TAU' > test_calc_tau.py"];
    judged("", &work, "completed proven").await;
}

#[tokio::test]
async fn a_check_that_failed_before_and_passes_now_is_proof() {
    judged(BREAK_ADD, &["sed -i 's/a \\* b/b + a/' calc.py"], "completed proven").await;
}

#[tokio::test]
async fn a_follow_up_may_bring_the_test_for_its_tasks_fix() {
    let host = project(false, "", &[does(MEND_HALF), says("No test."), does(TEST_THE_MEND)]);
    let first = host.complete(as_bug_fix).await;
    assert_eq!(verdict(&host.follow_up(&first).await), "completed proven");
}

#[tokio::test]
async fn a_flake_neither_fails_nor_proves_a_task() {
    // The runs are: before the task, at the finish, and on the old code.
    for flaky_run in 1..=3 {
        let host = project(false, "", &[does(HOLLOW)]);
        let count = host.dir.with_file_name("runs").display().to_string();
        let check = format!("echo >> {count}; test $(wc -l < {count}) != {flaky_run}");
        let options = |task: &mut Task| {
            as_bug_fix(task);
            task.verify = Some(check);
        };
        let outcome = host.complete(options).await;
        assert_eq!(verdict(&outcome), "completed not-proven unproven", "{flaky_run}");
        assert!(outcome.interventions.is_empty());
    }
}

#[tokio::test]
async fn on_a_red_main_only_the_tasks_own_failures_count() {
    let host = project(
        true,
        BREAK_ADD,
        &[does("sed -i 's,a // 2,a,' calc.py"), does("git checkout calc.py; touch NOTES")],
    );
    let outcome = host.complete(as_change).await;
    assert_eq!(
        (&*verdict(&outcome), outcome.verified),
        ("completed check-failed-before", Some(false))
    );
    holds(
        host.said().join("\n"),
        &["before the task has started", "1 of its tests fail", "test_add"],
    );
    let nudge = &host.agent.heard()[1];
    assert!(nudge.contains("test_half") && !nudge.contains("test_add"), "{nudge}");
}

#[tokio::test]
async fn on_a_red_main_a_bug_fix_must_still_mend_something() {
    let host = project(true, BREAK_ADD, &[does(HOLLOW)]);
    let outcome = host.run(Status::Failed, as_bug_fix).await;
    assert_eq!(warnings(&outcome), ["check-failed-before", "unproven"]);
    assert!(outcome.interventions.is_empty());

    let host = project(true, BREAK_ADD, &[doing(&[MEND_HALF, TEST_THE_MEND])]);
    let outcome = host.complete(as_bug_fix).await;
    assert_eq!(verdict(&outcome), "completed proven check-failed-before");
    assert_eq!(outcome.proof.unwrap().tests.unwrap().new, ["test_calc.Calc.test_minus"]);
}

#[tokio::test]
async fn a_failure_that_has_gone_by_itself_proves_no_later_task() {
    let start =
        "printf '\n    def test_db(self):\n        open(\"%s/../up\")\n' $PWD >> test_calc.py";
    let host =
        project(true, start, &[does("echo '# one' >> calc.py"), does("echo '# two' >> calc.py")]);
    assert_eq!(verdict(&host.complete(as_change).await), "completed check-failed-before");
    host.write("../up", "");
    assert_eq!(verdict(&host.complete(as_change).await), "completed");
}

#[tokio::test]
async fn a_failed_test_in_the_report_counts_whatever_the_exit_code() {
    let host = project(true, "sed -i /sys.exit/d run_tests.py", &[does(BREAK_ADD)]);
    let outcome = host.run(Status::Failed, as_change).await;
    holds(outcome.summary, &["reported failed tests", "test_add"]);
}

#[tokio::test]
async fn a_report_that_cannot_be_used_is_said_and_the_exit_code_decides() {
    let reports = [
        ("true", "is missing"),
        ("echo \"<testsuite>\" > report.xml", "is malformed"),
        ("ln -sf /etc/passwd report.xml", "cannot be read"),
        ("test -e old.xml", "is stale"),
    ];
    for (check, problem) in reports {
        let host = Host::new(&[does("touch a")]);
        let name = if problem == "is stale" { "old.xml" } else { "report.xml" };
        host.write("old.xml", "<testsuite><testcase name='a'><failure/></testcase></testsuite>");
        host.write(".hermes-host.toml", &format!("verify = '{check}'\nreport = '{name}'"));
        let outcome = host.complete(as_change).await;
        assert_eq!((outcome.verified, changed(&outcome)), (Some(true), vec!["a"]));
        holds(
            outcome.proof.unwrap().report_problem.unwrap(),
            &[name, problem, "exit code decides"],
        );
    }
}

#[tokio::test]
async fn tasks_from_one_commit_share_a_baseline_and_cost_one_run_each() {
    let host = project(true, "", &[does("echo \"# $PWD\" >> calc.py"); 10]);
    let in_worktree = |task: &mut Task| (task.trust_folder, task.worktree) = (true, true);
    futures_util::future::join_all((0..10).map(|_| host.complete(in_worktree))).await;
    assert_eq!(runs(&host), 11);
}

#[tokio::test]
async fn files_are_checked_again_only_if_something_has_changed() {
    let host = project(false, "echo '.env\nnode_modules' >> .gitignore", &[does(MEND_HALF)]);
    host.complete(as_change).await;
    assert_eq!(runs(&host), 2);
    for (change, expected) in [
        ("true", 0),
        ("echo A=1 > .env", 1),
        ("mkdir -p node_modules/a", 1),
        ("mkdir node_modules/b", 1),
    ] {
        host.shell(change);
        let outcome = host.run(Status::Failed, as_change).await;
        assert_eq!((outcome.verified, runs(&host)), (Some(true), expected), "{change}");
    }
}

#[tokio::test]
async fn a_worktrees_check_never_passes_on_the_main_checkout() {
    let finder = "import sys, importlib.util as u; sys.meta_path.append(type('F', (), {'find_spec': \
        staticmethod(lambda n, *a, u=u: u.spec_from_file_location(n, '$PWD/lib/calc.py') if n == 'calc' else None)}))";
    for editable_install in ["$PWD/lib", finder] {
        let host = Host::new(&[does("sed -i 's/a - b/a * b/' lib/calc.py")]);
        host.shell(&format!(
            "mkdir lib; git mv calc.py lib; git commit -qm move; python3 -m venv --without-pip ../venv
             echo \"{editable_install}\" > $(echo ../venv/lib/*/site-packages)/calc.pth"
        ));
        let dir = host.dir.display();
        let check = format!(
            "cd {dir} && {dir}/../venv/bin/python -Bc 'import calc; assert calc.add(3, 2) == 1'"
        );
        let options = |task: &mut Task| {
            (task.verify, task.worktree, task.max_interventions) = (Some(check), true, Some(0));
        };
        let outcome = host.run(Status::Failed, options).await;
        holds(&outcome.summary, &["AssertionError"]);
        assert!(!host.said().join("\n").contains("before the task has started"));
    }
}
