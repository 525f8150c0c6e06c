use hermes_plugin_sdk::{About, Pattern, Plan, Task, Value, workspace};

use crate::code_change::CodeChange;
use crate::code_question::CodeQuestion;
use crate::code_review::CodeReview;
use crate::dependency_upgrade::DependencyUpgrade;
use crate::hermes_bug_fix::BugFix;

fn plan<P: About + Pattern>(task: Task) -> Result<Plan, String> {
    let (plan, listed) = (P::prepare(task, Vec::new())?, P::describe().tools);
    assert!(plan.allowed_tools.iter().all(|tool| listed.contains(tool)));
    Ok(plan)
}

/// Returns the package managers whose commands an upgrade asks for, in a workspace of these files.
fn managers(files: &'static [(&str, &str)]) -> Result<String, String> {
    // Each thread has a workspace of its own.
    let find = move || {
        files.iter().for_each(|(path, text)| workspace::set_file(path, text));
        let tools = plan::<DependencyUpgrade>(Task::new("upgrade"))?.allowed_tools;
        assert!(!tools.contains(&"Bash".into()));
        let mut names = vec!["npm", "pnpm", "yarn", "cargo", "pip", "uv", "poetry"];
        names.retain(|name| tools.contains(&format!("Bash({name}:*)")));
        Ok(names.join(" "))
    };
    std::thread::spawn(find).join().unwrap()
}

#[test]
fn an_upgrade_asks_only_for_the_projects_own_package_managers() {
    let cases: &[(&[_], _)] = &[
        (&[("package.json", "{}")], "npm"),
        (&[("package.json", "{}"), ("yarn.lock", "")], "yarn"),
        (&[("package.json", r#"{"packageManager":"pnpm@9.1.0"}"#)], "pnpm"),
        (&[("pnpm-lock.yaml", ""), ("packages/ui/package.json", "{}")], "pnpm"),
        (&[("Cargo.toml", ""), ("node_modules/left-pad/package.json", "{}")], "cargo"),
        (&[("pyproject.toml", ""), ("uv.lock", ""), ("docs/requirements.txt", "")], "uv"),
        (&[("pyproject.toml", "[tool.ruff]\n[tool.poetry]\n")], "poetry"),
        (&[("api/requirements-dev.txt", ""), ("apps/web/package-lock.json", "")], "npm pip"),
    ];
    for (files, wanted) in cases {
        assert_eq!(managers(files).as_deref(), Ok(*wanted), "{files:?}");
    }
    assert!(managers(&[("go.mod", "")]).unwrap_err().contains("--pattern code-change"));
}

#[test]
fn questions_and_reviews_can_neither_edit_nor_be_sent_back_by_the_check() {
    for plan in [plan::<CodeQuestion>, plan::<CodeReview>].map(|plan| plan(Task::new("look"))) {
        let plan = plan.unwrap();
        let reads = |tool: &String| {
            let program =
                tool.strip_prefix("Bash(").and_then(|it| it.split([' ', ':', ')']).next());
            match program {
                Some(name) => {
                    ["git", "cd", "ls", "head", "tail", "wc", "echo", "true"].contains(&name)
                }
                None => ["Read", "Grep", "Glob"].contains(&tool.as_str()),
            }
        };
        assert!(plan.allowed_tools.iter().all(reads));
        assert_eq!(plan.hint("check"), Some("none"));
    }
}

#[test]
fn a_review_takes_a_base_and_asks_for_findings() {
    let review = |base| plan::<CodeReview>(Task::new("review").with_param("base", base));
    assert_eq!(review("").unwrap().prompt, "review");
    let plan = review("origin/main~2").unwrap();
    assert!(plan.prompt.contains("git diff --merge-base origin/main~2"));
    let schema: Value = plan.hint("result-schema").unwrap().parse().unwrap();
    assert_eq!(schema["required"][0], "findings");
    assert!(review("--stat").is_err() && review("main or dev").is_err());
}

#[test]
fn changes_are_expected_of_an_edit_and_not_of_a_chore() {
    let expects =
        |text| plan::<CodeChange>(Task::new(text)).unwrap().hint("expects-changes").is_some();
    assert!(expects("ok, let's add a --quiet flag") && expects("Implement the following plan:"));
    assert!(!expects("commit this") && !expects("run the tests") && !expects("rename the branch"));
}

#[test]
fn proof_is_expected_of_a_bug_fix_and_not_of_a_correction_of_wording() {
    let expects = |text| plan::<BugFix>(Task::new(text)).unwrap().hint("expects-proof").is_some();
    assert!(expects("fix the date parser") && expects("fix the typo that crashes the parser"));
    assert!(!expects("chore: fix typo in safety comment") && !expects("Fix the README"));
}
