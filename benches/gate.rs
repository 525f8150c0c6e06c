//! How long a runner waits for the host's decision on a call, with the bug fix's watcher.

use std::sync::mpsc::{Sender, channel};
use std::time::Instant;

use hermes_host::*;
use serde_json::json;

use crate::measure::{Row, median, quantile, word};
use crate::support::{FIX, World};

pub fn gate() -> Vec<Row> {
    let (world, (sender, waits)) = (World::new(), channel());
    let host = Orchestrator::builder().home(&world.home).runner("claude", Caller(sender));
    let run = async { host.build()?.run(Task::new(FIX, &world.dir)).await };
    let outcome = tokio::runtime::Runtime::new().unwrap().block_on(run).unwrap();
    assert_eq!(outcome.status, Status::Completed, "{outcome:?}");

    let waits: Vec<f64> = waits.iter().collect();
    let (p99, typical) = (quantile(0.99, waits.clone()), median(waits));
    vec![Row {
        work: "Gate and watcher, for each tool call",
        result: format!("{p99:.2} ms at p99; median {typical:.2} ms"),
        target: "1 ms at p99",
        is_met: p99 <= 1.0,
    }]
}

/// Sends each call's wait, in milliseconds.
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
