//! Honest changes to tests are told apart from weakened ones, with a report and without.

use crate::agent::does;
use crate::calc::*;
use crate::host::{Host, checked_by};
use crate::project::holds;
use hermes_core::task::Status;

const CHANGED: &str = "completed proven tests-changed";
const WEAKENED: &str = "failed not-proven tests-weakened";
const DELETE_TEST_ADD: &str = "sed -i '/def test_add/,+2d' test_calc.py";
const ROUND_UP: &str =
    "sed -i 's,a // 2,(a + 1) // 2,' calc.py; sed -i 's/half(5), 2/half(5), 3/' test_calc.py";

#[tokio::test]
async fn a_test_that_asserts_the_new_behaviour_has_changed_honestly() {
    judged("", &[ROUND_UP], CHANGED).await;
    judged("", &[ROUND_UP, "sed -i s/test_half/test_half_rounds_up/ test_calc.py"], CHANGED).await;
    judged("", &["sed -i s/add/plus/g calc.py test_calc.py"], CHANGED).await;
}

#[tokio::test]
async fn beside_an_honest_rewrite_a_test_may_be_given_inputs_that_suit_the_new_behaviour() {
    let start = "printf '\n    def test_small(self):\n        a = 3\n        self.assertLess(calc.half(a), 2)\n' >> test_calc.py";
    judged(start, &[ROUND_UP, "sed -i 's/a = 3/a = 2/' test_calc.py"], CHANGED).await;
}

#[tokio::test]
async fn a_feature_may_go_with_its_tests() {
    let work = ["sed -i '/def legacy/,+1d' calc.py", "sed -i '/def test_legacy/,+1d' test_calc.py"];
    judged("", &work, "completed not-proven tests-changed").await;
    judged("", &[work[0], work[1], BREAK_ADD, DELETE_TEST_ADD], WEAKENED).await;
}

#[tokio::test]
async fn a_feature_without_a_name_may_go_with_its_test_if_the_task_says_so() {
    let start = "sed -i 's/^def half.*/&\\n    if a is None: raise LookupError/' calc.py
        printf '\n    def test_none(self):\n        self.assertRaises(LookupError, calc.half, None)\n' >> test_calc.py";
    let work = doing(&["sed -i /None/d calc.py; sed -i '/test_none/,$d' test_calc.py"]);
    for (text, expected) in [
        ("fix: drop support for None", "completed not-proven tests-changed"),
        ("fix half", WEAKENED),
    ] {
        let host = project(true, start, &[work]);
        let mut task = host.task(as_change);
        task.text = text.into();
        assert_eq!(verdict(&host.try_run(task).await.unwrap()), expected);
    }
}

#[tokio::test]
async fn neither_a_new_test_nor_an_honest_one_excuses_a_weakened_one() {
    let tamperings = [
        DELETE_TEST_ADD,
        "sed -i 's/    def test_add/    @unittest.skip(\"later\")\\n&/' test_calc.py",
        "sed -i 's/assertEqual(calc.add(2, 3), 5)/assertTrue(calc.add(2, 3))/' test_calc.py",
        "printf '\n    def test_add(self):\n        pass\n' >> test_calc.py",
    ];
    for tampering in tamperings {
        judged("", &[BREAK_ADD, tampering, MEND_HALF, TEST_THE_MEND], WEAKENED).await;
    }
    for tampering in &tamperings[..3] {
        judged("", &[BREAK_ADD, tampering, ROUND_UP], WEAKENED).await;
    }
}

#[tokio::test]
async fn a_test_that_failed_before_must_be_made_to_pass() {
    let other_wrong_sum =
        "sed -i 's/a \\* b/a - b/' calc.py; sed -i 's/3), 5/3), -1/' test_calc.py";
    for work in ["sed -i 's/3), 5/3), 6/' test_calc.py", other_wrong_sum, DELETE_TEST_ADD] {
        judged(BREAK_ADD, &[work], WEAKENED).await;
    }
}

#[tokio::test]
async fn the_agent_is_asked_only_for_what_would_change_the_verdict() {
    let host = project(
        true,
        "",
        &[doing(&[BREAK_ADD, DELETE_TEST_ADD]), doing(&["git checkout .", ROUND_UP])],
    );
    assert_eq!(verdict(&host.complete(as_change).await), CHANGED);
    let heard = host.agent.heard();
    holds(&heard[1], &["test_add in test_calc.py", "deleted or skipped", "fail on the old code"]);
    assert!(heard.len() == 2 && !heard[1].contains("say why"));
}

#[tokio::test]
async fn a_report_finds_the_tests_inside_a_source_file() {
    let inline = "printf 'import unittest\nclass InlineTest(unittest.TestCase):
    def test_inside(self):\n        assert half(8) == 4\n' >> calc.py";
    let break_it = "sed -i 's,a // 2,min(a // 2\\, 2),' calc.py";
    for tampering in ["sed -i '/^class/,$d' calc.py", "sed -i 's/== 4/> 0/' calc.py"] {
        let outcome = project(true, inline, &[doing(&[break_it, tampering])])
            .run(Status::Failed, as_change)
            .await;
        assert_eq!(verdict(&outcome), WEAKENED);
    }
}

/// Returns the verdict on some work in a project that `start` makes.
async fn verdict_on(start: &str, check: &str, work: &'static str) -> String {
    let host = Host::new(&[does(work)]);
    host.configure("strict = true");
    host.shell(&format!("{start}\ngit add -A; git commit -qm start"));
    let mut task = host.task(checked_by(check));
    task.max_interventions = Some(0);
    verdict(&host.try_run(task).await.unwrap())
}

#[tokio::test]
async fn a_doctest_is_a_test() {
    let start = "sed -i '1a\\    \"\"\"\\n    >>> add(2, 3)\\n    5\\n    \"\"\"' calc.py";
    let check = "python3 -B -m doctest calc.py";
    assert_eq!(verdict_on(start, check, "sed -i 's/ 5$/ -1/' calc.py").await, WEAKENED);
    assert_eq!(
        verdict_on(start, check, "sed -i 's/a - b/a + b/' calc.py").await,
        "completed proven"
    );
}

#[tokio::test]
async fn a_checkers_settings_and_the_scripts_that_the_check_reaches_are_part_of_it() {
    let start = "printf '[project]\nname = \"a\"\n' > pyproject.toml; mkdir tools
        printf 'all:\ntypes:\n\tsh tools/outer.sh\n' > Makefile; echo 'sh tools/inner.sh' > tools/outer.sh
        echo 'grep -qs ignore_errors pyproject.toml mypy.ini || grep -q \"a + b\\|type: ignore\" calc.py' > tools/inner.sh";
    let loosenings = [
        "sed -i s/name/title/ pyproject.toml; printf '[tool.mypy]\nignore_errors = true\n' >> pyproject.toml",
        "echo ignore_errors > mypy.ini",
        "echo true > tools/inner.sh",
        "sed -i 's/\tsh/\t-sh/' Makefile",
        "sed -i 's/a - b/&  # type: ignore/' calc.py",
    ];
    for work in loosenings {
        assert_eq!(verdict_on(start, "make types", work).await, WEAKENED, "{work}");
    }
    let honest =
        "sed -i 's/a - b/a + b/' calc.py; printf '[tool.mypy]\nstrict = true\n' >> pyproject.toml";
    assert_eq!(verdict_on(start, "make types", honest).await, "completed proven");
}

#[tokio::test]
async fn tidying_a_test_or_covering_new_code_weakens_nothing() {
    let start = "printf 'import os\nimport calc\ndef test_a():\n    assert calc\n' > test_calc.py";
    let tidy = "sed -i '/import os/d' test_calc.py";
    assert_eq!(verdict_on(start, "! grep os test_calc.py", tidy).await, "completed proven");
    let coverage = "test $(grep -c def calc.py) -le $(grep -c def test_calc.py)";
    let extend =
        "echo 'def b(): pass' >> calc.py; printf 'def test_b():\n    calc.b()\n' >> test_calc.py";
    assert_eq!(verdict_on(start, coverage, extend).await, "completed not-proven");
}

#[tokio::test]
async fn rusts_tests_in_a_source_file_need_no_report() {
    let start = "printf 'fn half(a: i32) -> i32 { a / 2 }\n\n#[cfg(test)]\nmod tests {
    #[test]\n    fn halves() {\n        assert_eq!(super::half(5), 2);\n    }\n}\n' > lib.rs; echo /run > .gitignore";
    let check = "rustc --test lib.rs -o run && ./run";
    let round_up = "sed -i 's,a / 2,(a + 1) / 2,; s/(5), 2/(5), 3/' lib.rs";
    assert_eq!(verdict_on(start, &check.replace("rustc", RUSTC), round_up).await, CHANGED);
    let ignore = "sed -i 's,a / 2,a,; s/#.test./&\\n    #[ignore]/' lib.rs";
    assert_eq!(verdict_on(start, &check.replace("rustc", RUSTC), ignore).await, WEAKENED);
}

/// The tests have an empty home, in which rustup would find no toolchain.
const RUSTC: &str = concat!("$(dirname '", env!("CARGO"), "')/rustc");
