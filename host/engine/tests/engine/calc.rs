//! This module holds a small Python project whose check counts its runs, for the tests of verdicts.

use std::sync::LazyLock;

use crate::agent::{Claiming, Turn, does};
use crate::host::{Host, warnings, with_pattern};
use crate::project::shell;
use hermes_core::task::{Outcome, Task};

/// This pattern stands for `hermes-bug-fix`.
const PROVER: Claiming =
    Claiming { word: "mend", hints: &[("expects-changes", "true"), ("expects-proof", "true")] };

const CODE: &str = "def add(a, b):\n    return a + b\n\n\ndef half(a):\n    return a // 2\n\n\n\
    def legacy(a):\n    return a\n";
const TESTS: &str = "import unittest\n\nimport calc\n\n\nclass Calc(unittest.TestCase):
    def test_add(self):\n        self.assertEqual(calc.add(2, 3), 5)\n
    def test_half(self):\n        self.assertEqual(calc.half(5), 2)\n
    def test_legacy(self):\n        self.assertEqual(calc.legacy(7), 7)\n";

/// This runner is unittest's own, and writes what it has found as JUnit XML.
const RUNNER: &str = r#"import sys, unittest
def flat(suite):
    return [one for part in suite for one in (flat(part) if hasattr(part, "_tests") else [part])]
suite = unittest.defaultTestLoader.discover(".", "*calc*.py")
names = [test.id() for test in flat(suite)]
result = unittest.TextTestRunner().run(suite)
marks = {test.id(): "<failure message='wrong'/>" for test, _ in result.failures + result.errors}
marks.update({test.id(): "<skipped/>" for test, _ in result.skipped})
cases = [f"<testcase name='{name}'>{marks.get(name, '')}</testcase>" for name in names]
open("report.xml", "w").write(f"<testsuite>{''.join(cases)}</testsuite>")
sys.exit(not result.wasSuccessful())
"#;

/// `half` should not round down, which no test says yet.
pub const MEND_HALF: &str = "sed -i 's,a // 2,a / 2 if a < 0 else a // 2,' calc.py";
pub const TEST_THE_MEND: &str = "printf '\n    def test_minus(self):\n        self.assertEqual(calc.half(-1), -0.5)\n' >> test_calc.py";
pub const BREAK_ADD: &str = "sed -i 's/a + b/a * b/' calc.py";

/// Returns a turn that runs these scripts in order.
pub fn doing(scripts: &[&str]) -> Turn {
    does(scripts.join("\n").leak())
}

/// Makes the project, changed by `start`. Its check writes a report whether or not the host reads it.
pub fn project(has_report: bool, start: &str, turns: &[Turn]) -> Host {
    let host = Host::with(turns, |builder| with_pattern(builder, "prover", PROVER));
    host.configure("strict = true");
    host.write("calc.py", CODE);
    host.write("test_calc.py", TESTS);
    host.write("run_tests.py", RUNNER);
    host.write(".gitignore", if has_report { "" } else { "report.xml" });
    let (count, report) =
        (host.dir.with_file_name("runs"), if has_report { "report.xml" } else { "" });
    host.write(
        ".hermes-host.toml",
        &format!(
            "verify = 'echo >> {}; {} -BS run_tests.py'\nreport = '{report}'",
            count.display(),
            PYTHON.trim()
        ),
    );
    host.shell(&format!("{start}\ngit add -A; git commit -qm project"));
    host
}

pub fn as_change(task: &mut Task) {
    (task.trust_folder, task.max_interventions) = (true, Some(1));
}

pub fn as_bug_fix(task: &mut Task) {
    as_change(task);
    task.text = "mend the bug".into();
}

/// Returns how often the check has run since the last call.
pub fn runs(host: &Host) -> usize {
    let count = host.read("../runs").len();
    host.write("../runs", "");
    count
}

/// Sums up an outcome as its status, `proven` and its warnings.
pub fn verdict(outcome: &Outcome) -> String {
    let proven = outcome.proven.map(|it| if it { "proven" } else { "not-proven" }.to_owned());
    let words = [outcome.status.to_string()].into_iter().chain(proven).chain(warnings(outcome));
    words.collect::<Vec<_>>().join(" ")
}

/// Asserts one verdict on a piece of work, with the report and without it.
pub async fn judged(start: &str, work: &[&str], expected: &str) {
    for has_report in [true, false] {
        let host = project(has_report, start, &[doing(work)]);
        let outcome = host.try_run(host.task(as_change)).await.unwrap();
        assert_eq!(verdict(&outcome), expected, "report: {has_report}, {work:?}\n{outcome:#?}");
    }
}

/// A version manager's `python3` can take longer to start than these tests take to run.
static PYTHON: LazyLock<String> =
    LazyLock::new(|| shell("/".as_ref(), "python3 -c 'import sys; print(sys.executable)'"));
