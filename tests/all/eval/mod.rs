//! These tests cover what `eval` measures, what it spends, and what its trials can see.

mod isolation;
mod measuring;
mod spending;

use serde_json::{Value, json};

use crate::support::script::*;
use crate::support::{Done, World};

const FILE: &str = "../eval.toml";
const ONE_ARM: &str = "[[arms]]\nname = 'plain'\n";
const MEMORY_ARMS: &str = "[[arms]]\nname = 'on'\n[[arms]]\nname = 'off'\nmemory = false\n";
const MEND: &str = "sed -i 's/a - b/a + b/' calc.py";

/// Makes a repository, and a fake agent that gets no second chance from the check.
fn world_with(launches: Vec<Value>) -> World {
    let world = World::faked(launches.into());
    world.commit_all();
    world.config("max-interventions = 0");
    world
}

/// Returns a launch that runs a command, and reports this cost.
fn does(command: &str, usd: f64) -> Value {
    json!([{ "hear": "user" }, init(), { "shell": command }, success(usd)])
}

fn passes(usd: f64) -> Value {
    does(MEND, usd)
}

fn fails(usd: f64) -> Value {
    does("echo '# no fix' >> calc.py", usd)
}

fn task_at(commit: &str) -> String {
    format!(
        "[[tasks]]\nname = 'calc'\nrepo = 'prøject'\ncommit = '{commit}'\n\
         text = 'fix the bug in calc.py'\ncheck = \"grep -q 'a + b' calc.py\"\n"
    )
}

fn write_file(world: &World, settings: &str, arms: &str) {
    world.write(FILE, &format!("{settings}\n{}{arms}", task_at("main")));
}

fn eval(world: &World, options: &[&str]) -> Done {
    world.host(&[&["eval", FILE], options].concat())
}

/// Returns, for each arm, how many trials have passed and how many count.
fn scores(report: &Value) -> Vec<(u64, u64)> {
    let score = |arm: &Value| (arm["passed"].as_u64().unwrap(), arm["trials"].as_u64().unwrap());
    report["arms"].as_array().unwrap().iter().map(score).collect()
}

/// Returns all that the fake agent was given at each launch.
fn launches(world: &World) -> Vec<String> {
    world.read("../fake/log.jsonl").split("{\"type\": \"launch\"").skip(1).map(Into::into).collect()
}

fn leftovers(world: &World) -> String {
    world.shell(
        "cd ..; find 'host home-worktrees' -path '*/trials*'; ls -d 'host home'/evals/*/trial 2>/dev/null || true",
    )
}
