use hermes_plugin_sdk::{Advice, Task, ToolCall, Value, Watcher, json, workspace};

use crate::code_question::CodeQuestion;
use crate::code_review::CodeReview;
use crate::write_tests::WriteTests;

fn consult<W: Watcher>(tool: &str, input: Value, notes: &str) -> (bool, String) {
    let call = ToolCall { tool: tool.into(), input: input.to_string(), context: Vec::new() };
    let (advice, notes) = W::before_call(Task::new(""), call, Vec::new(), notes.into());
    (matches!(advice, Advice::Proceed), notes)
}

fn allows<W: Watcher>(tool: &str, input: Value) -> bool {
    consult::<W>(tool, input, "").0
}

fn fill_workspace() {
    for path in ["src/cart.py", "tests/test_cart.py", "main.go", "README.md"] {
        workspace::set_file(path, "");
    }
}

#[test]
fn only_test_files_are_written_wherever_the_project_lies() {
    fill_workspace();
    let tests = [
        "tests/helpers.py", "tests/unit/deep/a.py", "src/test_cart.py", "src/cart.spec.ts",
        "src/__tests__/cart.js", "src/CartTest.java", "main_test.go", "conftest.py", "spec/a.rb",
    ];
    let others = [
        "src/cart.py", "src/latest.py", "src/contest.py", "src/special.py", "main.go", "new.py",
        "lib/new.py", "tests/../src/cart.py", "README.md",
    ];
    for folder in ["", "/home/ann/shop/", "/home/ann/tests/shop/", "/home/ann/src/shop-test/"] {
        let file = |path: &str| json!({ "file_path": format!("{folder}{path}") });
        let (may_read, notes) = consult::<WriteTests>("Read", file("src/cart.py"), "");
        assert!(may_read);
        let writes = |path| consult::<WriteTests>("Write", file(path), &notes).0;
        tests.iter().for_each(|path| assert!(writes(path), "{folder}{path}"));
        others.iter().for_each(|path| assert!(!writes(path), "{folder}{path}"));
    }
    let writes_first = |path| allows::<WriteTests>("Write", json!({ "file_path": path }));
    assert!(writes_first("/srv/shop/tests/unit/a.py") && writes_first("/srv/shop/spec/a.rb"));
    assert!(!writes_first("/srv/tests/shop/main.go") && !writes_first("/srv/shop/new.py"));
    assert!(!allows::<WriteTests>("Edit", json!({})));
}

#[test]
fn a_rust_file_may_change_only_in_its_test_module() {
    let (code, module) =
        ("fn one() -> u8 { 1 }\n", "\n#[cfg(test)]\nmod tests {\n    // here\n}\n");
    workspace::set_file("src/bare.rs", code);
    workspace::set_file("src/tested.rs", &format!("#[cfg(test)]\nmod more;\n{code}{module}"));
    let edits = |file: &str, old: &str, new: &str| {
        let path = format!("/home/ann/shop/src/{file}");
        let input = json!({ "file_path": path, "old_string": old, "new_string": new });
        allows::<WriteTests>("Edit", input)
    };
    assert!(edits("tested.rs", "// here", "#[test] fn it() {}"));
    assert!(edits("bare.rs", "{ 1 }\n", &format!("{{ 1 }}\n{module}")));
    assert!(!edits("tested.rs", "{ 1 }", "{ 2 }"));
    assert!(!edits("bare.rs", "{ 1 }\n", &format!("{{ 2 }}\n{module}")));
}

#[test]
fn the_shell_may_run_tests_but_not_plainly_write_other_files() {
    fill_workspace();
    let runs = |command| allows::<WriteTests>("Bash", json!({ "command": command }));
    for command in [
        "pytest -q 2>&1 | tail -20",
        "go test ./... >/tmp/out.txt 2>/dev/null",
        "python3 -c 'print(1 > 0)' && grep -i total src/cart.py",
        "sed -n 1,20p src/cart.py",
        "sed -i 's/a/b/' tests/test_cart.py",
        "cd tests && touch __init__.py",
        "cat > tests/test_a.py <<'END'\nassert total > 0 # it's so\nEND\npytest",
        "cp src/cart.py /tmp/cart.py; rm -rf .coverage .pytest_cache",
    ] {
        assert!(runs(command), "{command}");
    }
    for command in [
        "echo x >> src/cart.py",
        "echo x>main.go",
        "sed -i.bak -e 's/a/b/' -e 's/c/d/' src/cart.py",
        "cat <<END > tests/a.py\nx\nEND\nrm main.go",
        "pytest; echo x | tee -a \"src/cart.py\"",
        "cd tests && cp a.py ../src/cart.py",
        "echo x > /tmp/shop/src/cart.py",
        "git apply fix.patch",
    ] {
        assert!(!runs(command), "{command}");
    }
}

#[test]
fn git_may_not_write_a_file_in_a_question_or_a_review() {
    for allows in [allows::<CodeQuestion>, allows::<CodeReview>] {
        let runs = |command| allows("Bash", json!({ "command": command }));
        for command in ["git diff @{upstream} 2>&1", "git log --oneline 2>/dev/null; git status"] {
            assert!(runs(command), "{command}");
        }
        for command in ["git diff > a.patch", "git log --output=a", "git show '--out'put a"] {
            assert!(!runs(command), "{command}");
        }
        assert!(allows("Grep", json!({ "pattern": "a > $b" })));
    }
}
