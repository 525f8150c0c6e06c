//! Follows `docs/getting-started.md`, and holds what each command prints to what the page shows.

use std::fs;

use regex::Regex;
use serde_json::json;

use crate::support::script::{bash, calls, reads, says};
use crate::support::{World, repository};

#[test]
fn each_command_of_the_tutorial_prints_what_the_page_shows() {
    let page = fs::read_to_string(repository("docs/getting-started.md")).unwrap();
    let world = newcomer();
    for script in blocks(&page, "sh") {
        world.shell(script);
    }

    let mut ids = TaskIds::default();
    let mut commands = Vec::new();
    for block in blocks(&page, "console") {
        for (command, shown) in exchanges(block) {
            let printed = world.shell(&format!("exec 2>&1\n{}", ids.made_real(command)));
            ids.learn(&shown, &printed);
            let printed = printed
                .replace(world.dir.to_str().unwrap(), "/home/you/stats")
                .replace(world.home.to_str().unwrap(), "/home/you/.hermes-host");
            let shown = ids.made_real(&shown);
            assert_eq!(steady(&printed), steady(&shown), "`{command}` printed:\n{printed}");
            commands.push(command);
        }
    }

    for name in ["init", "run", "diff", "undo", "land"] {
        let start = format!("hermes-host {name}");
        assert!(commands.iter().any(|it| it.starts_with(&start)), "the page lacks `{start}`");
    }
    assert!(world.shell("git show main:stats.py").contains("len(numbers)"));
}

/// Sets up a user with an empty folder and a git identity, whose model fixes the bug each time it
/// is asked.
fn newcomer() -> World {
    let edit =
        json!({ "file_path": "stats.py", "old_string": "/ 2", "new_string": "/ len(numbers)" });
    let summary = says("average() divided by 2. It now divides by the count of numbers.");
    let fix = [reads("stats.py"), calls("Edit", edit), bash("python3 -m unittest"), summary];
    let mut world = World::scripted(json!([fix.clone(), fix].concat())).bare();
    let usual_home = world.root.join("user/.hermes-host");
    fs::rename(&world.home, &usual_home).unwrap();
    world.home = usual_home;
    world.unset("HERMES_HOST_HOME");
    world.shell(
        "rm calc.py; git config --global user.name You; git config --global user.email you@example.com",
    );
    world
}

fn blocks<'a>(page: &'a str, language: &str) -> Vec<&'a str> {
    let opening = format!("```{language}\n");
    page.split(&opening).skip(1).map(|rest| rest.split_once("```").unwrap().0).collect()
}

/// Returns each command after a `$`, with the lines below it.
fn exchanges(block: &str) -> Vec<(&str, String)> {
    let mut exchanges: Vec<(&str, String)> = Vec::new();
    for line in block.lines() {
        match line.strip_prefix("$ ") {
            Some(command) => exchanges.push((command, String::new())),
            None => exchanges.last_mut().unwrap().1 += &format!("{line}\n"),
        }
    }
    exchanges
}

/// This list pairs each task's id on the page with the id that the task has in this run.
#[derive(Default)]
struct TaskIds(Vec<(String, String)>);

impl TaskIds {
    fn learn(&mut self, shown: &str, printed: &str) {
        let outcome = Regex::new(r"\(task ([0-9a-f-]+)\)").unwrap();
        if let (Some(shown), Some(real)) = (outcome.captures(shown), outcome.captures(printed)) {
            self.0.push((shown[1].into(), real[1].into()));
            self.0.push((shown[1][..8].into(), real[1][..8].into()));
        }
    }

    fn made_real(&self, text: &str) -> String {
        let mut text = text.to_owned();
        for (shown, real) in &self.0 {
            text = text.replace(shown, real);
        }
        text
    }
}

/// Returns the text without what differs between runs.
fn steady(text: &str) -> String {
    let mut text = text.trim_end().to_owned();
    for (varying, name) in [
        (r"\$\d+\.\d{3}", "COST"),
        // A step has no cost beside it until the agent has reported one.
        (r"(?m)^ {8}", "COST  "),
        (r"127\.0\.0\.1:\d+", "MODEL"),
        (r"\d{4}-\d\d-\d\d \d\d:\d\d", "TIME"),
        (r", (\d+(m|s|ms) ?)+,", ", DURATION,"),
        (r" as [0-9a-f]{8}\.", " as COMMIT."),
    ] {
        text = Regex::new(varying).unwrap().replace_all(&text, name).into_owned();
    }
    text
}
