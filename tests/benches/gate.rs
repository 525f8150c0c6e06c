//! Measures how long a runner waits for the host's decision on a call, with the bug fix's watcher.

use std::sync::mpsc::{Sender, channel};
use std::time::Instant;

use hermes_host::*;
use serde_json::json;

use crate::measure::{Row, Used, median, quantile, word};
use crate::support::{FIX, World};

pub fn gate() -> Vec<Row> {
    let (sender, waits) = channel();
    run_with(&World::new(), Caller(sender));
    let waits: Vec<f64> = waits.iter().collect();
    let (p99, typical) = (quantile(0.99, waits.clone()), median(waits));
    vec![Row {
        work: "Gate and watcher, for each tool call",
        result: format!("{p99:.2} ms at p99; median {typical:.2} ms"),
        target: "1 ms at p99",
        is_met: p99 <= 1.0,
    }]
}

pub fn bounds() -> Vec<Row> {
    let (mut slowest, mut largest) = (0.0, 0.0);
    for (command, is_ordinary) in worst_commands() {
        let (world, (sender, costs)) = (World::new(), channel());
        world.shell("git init -qb topic");
        run_with(&world, OneCall { command, is_ordinary, sender });
        let Used { ms, megabytes } = costs.recv().unwrap();
        (slowest, largest) = (ms.max(slowest), megabytes.max(largest));
    }
    vec![Row {
        work: "The gate on the worst commands of up to 1 MB",
        result: format!("{slowest:.0} ms and {largest:.0} MB at most"),
        target: "1 s, 100 MB",
        is_met: slowest <= 1000.0 && largest <= 100.0,
    }]
}

/// Returns the commands that are hardest for the gate, each with whether it must be let through.
fn worst_commands() -> Vec<(String, bool)> {
    let fill = |unit: &str| unit.repeat(990_000 / unit.len());
    let document = |text: String| (format!("cat > big <<END\n{text}\nEND"), true);
    let mut commands = vec![document(fill("$b ")), document(fill("| $b | $(CC) |\n"))];
    let pushes = (0..1900).map(|number| format!("git push origin b{number};")).collect();
    let involved = [
        format!("a='{}'; echo {}", "x ".repeat(2000), "$a ".repeat(20_000)),
        format!("echo {}|", "| cat ".repeat(10_000)),
        format!("echo {}|", "| cat ".repeat(1400)),
        format!("rm {}", fill(&("a/".repeat(2000) + " "))),
        format!("ls {}", fill("/*/*a* ")),
        format!("{}'{}'", "eval ".repeat(11), fill("x")),
        pushes,
    ];
    let repeated = ["$(", "{a,b}", "a ", "a=(", "\"$b", "<<a ", "cd a;", "[[ a && ", "`"].map(fill);
    commands.extend(involved.into_iter().chain(repeated).map(|command| (command, false)));
    commands
}

pub fn run_with(world: &World, runner: impl Runner + 'static) {
    let host = Orchestrator::builder().home(&world.home).runner("claude", runner);
    let run = async { host.build()?.run(Task::new(FIX, &world.dir)).await };
    let outcome = tokio::runtime::Runtime::new().unwrap().block_on(run).unwrap();
    assert_eq!(outcome.status, Status::Completed, "{outcome:?}");
}

/// This runner sends the wait for one decision, and how far the process's memory rose meanwhile.
struct OneCall {
    command: String,
    is_ordinary: bool,
    sender: Sender<Used>,
}

#[async_trait]
impl Runner for OneCall {
    async fn run(&self, _: &RunSpec, link: &mut Link) -> Result<(), String> {
        let call = ToolCall::new("1", "Bash", json!({ "command": self.command }));
        // This write resets the process's peak memory.
        std::fs::write("/proc/self/clear_refs", "5").unwrap();
        let (before, asked) = (peak_megabytes(), Instant::now());
        link.report(AgentEvent::Permission(call)).await;
        let is_allowed = matches!(link.command().await, Some(AgentCommand::Allow(_)));
        let ms = asked.elapsed().as_secs_f64() * 1e3;
        self.sender.send(Used { ms, megabytes: peak_megabytes() - before }).unwrap();
        assert!(is_allowed || !self.is_ordinary);
        link.report(AgentEvent::Finished("Done.".into())).await;
        Ok(())
    }
}

fn peak_megabytes() -> f64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    peak.trim_end_matches("kB").trim().parse::<f64>().unwrap() / 1024.0
}

/// This runner sends each call's wait, in milliseconds.
struct Caller(Sender<f64>);

#[async_trait]
impl Runner for Caller {
    async fn run(&self, _: &RunSpec, link: &mut Link) -> Result<(), String> {
        let mut chance = fastrand::Rng::with_seed(1);
        for (number, (tool, key, text)) in CALLS.iter().cycle().take(5000).enumerate() {
            let input = json!({ *key: text.replace("NAME", &word(&mut chance)) });
            let call = ToolCall::new(number.to_string(), *tool, input);
            link.report(AgentEvent::Call(call.clone())).await;
            // With a real agent too, the host has dealt with earlier events when the request comes.
            tokio::task::yield_now().await;
            let asked = Instant::now();
            link.report(AgentEvent::Permission(call.clone())).await;
            assert!(matches!(link.command().await, Some(AgentCommand::Allow(_))));
            self.0.send(asked.elapsed().as_secs_f64() * 1e3).unwrap();

            let output = (0..250).map(|_| word(&mut chance) + " ").collect();
            link.report(AgentEvent::Result { id: call.id, output, failed: false }).await;
        }
        link.report(AgentEvent::Finished("Done.".into())).await;
        Ok(())
    }
}

const CALLS: [(&str, &str, &str); 8] = [
    ("Read", "file_path", "src/NAME.py"),
    ("Grep", "pattern", "def NAME"),
    ("Edit", "file_path", "src/NAME.py"),
    ("Bash", "command", "cd src && python3 -m pytest tests/test_NAME.py -x 2>&1 | tail -20"),
    ("Bash", "command", "find . -name '*.py' -exec grep -l NAME {} + | xargs wc -l > /tmp/NAME"),
    ("Bash", "command", "sh -c 'for f in src/*.py; do sed -i s/NAME/x/ \"$f\"; done'"),
    ("Bash", "command", "python3 - <<'END'\nimport NAME\nprint(NAME.add(2, 3))\nEND"),
    ("Bash", "command", "git add src/NAME.py && git commit -m 'Fix NAME' && git status --short"),
];
