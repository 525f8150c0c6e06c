//! Measures what toolboxes and reviewers cost.

use std::sync::Arc;
use std::sync::mpsc::{Sender, channel};
use std::time::Instant;

use hermes_config::{Config, Home};
use hermes_core::review::Submission;
use hermes_engine::orchestrator::{ChangesSoFar, FolderView};
use hermes_host::*;
use hermes_wasm::{Compiler, Registry};
use serde_json::json;

use crate::measure::{Row, median, quantile, word};
use crate::support::{FIX, World};

/// The time includes the plugin's own, which is a fresh instance and one line of text.
pub fn toolbox() -> Vec<Row> {
    let (world, (sender, times)) = (World::new(), channel());
    world.add_plugin("tickets");
    world.config("plugins.tickets.origins = ['https://tickets.example.org']\nplugins.hermes-bug-fix.toolboxes = ['tickets']");
    crate::gate::run_with(&world, Caller(sender));
    let times: Vec<f64> = times.iter().collect();
    let (p99, typical) = (quantile(0.99, times.clone()), median(times));
    vec![Row {
        work: "A toolbox's call, with the gate, the watcher and MCP",
        result: format!("{typical:.2} ms; {p99:.2} ms at p99"),
        target: "2 ms",
        is_met: typical <= 2.0,
    }]
}

/// This runner sends each call's time, in milliseconds.
struct Caller(Sender<f64>);

#[async_trait]
impl Runner for Caller {
    async fn run(&self, _: &RunSpec, link: &mut Link) -> Result<(), String> {
        for number in 0..1000 {
            let (input, start) = (json!({ "id": number.to_string() }), Instant::now());
            let call = ToolCall::new(number.to_string(), "mcp__tickets__act", input.clone());
            link.report(AgentEvent::Permission(call)).await;
            assert!(matches!(link.command().await, Some(AgentCommand::Allow(_))));
            let params = json!({ "name": "act", "arguments": input });
            let request =
                json!({ "jsonrpc": "2.0", "id": number, "method": "tools/call", "params": params });
            let reply = link.servers.answer("tickets", request).await.unwrap();
            self.0.send(start.elapsed().as_secs_f64() * 1e3).unwrap();
            assert_eq!(reply["result"]["content"][0]["text"], format!("act for {FIX}"));
        }
        link.report(AgentEvent::Finished("Done.".into())).await;
        Ok(())
    }
}

pub fn no_secrets() -> Vec<Row> {
    let (world, mut chance) = (World::new(), fastrand::Rng::with_seed(1));
    let mut patch = String::from("diff --git a/f b/f\n--- a/f\n+++ b/f\n@@ -0,0 +1 @@\n");
    while patch.len() < 1_000_000 {
        let [a, b, c] = [(); 3].map(|()| word(&mut chance));
        patch += &format!("+    let {a} = self.{b}(&{c}, 1);\n");
    }
    patch += &format!("+ghp_{}\n", "Zq7Lm2Xw9Rt4".repeat(3));
    let (home, config) = (Home::open(Some(world.home.clone())).unwrap(), Config::default());
    let mut change = ChangesSoFar::default();
    // Before a landing, the reviewer reads the commit's patch as well.
    (change.history, change.patch) = (patch.clone(), patch);
    let mut task = Brief::new("bench", FIX);
    task.workspace = Some(
        FolderView::for_reviewers(&home, &config, &world.dir).with_changes(Ok(change)).shared(),
    );
    let registry = Arc::new(Registry::new(&home, Compiler::Threads, Arc::new(|_| {})));
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let plugin = runtime.block_on(registry.find("no-secrets", &config)).unwrap();
    let time = median((0..11).map(|_| {
        let start = Instant::now();
        let review = runtime.block_on(plugin.review(&task, &Submission::default()));
        assert!(review.holds() && !review.has_failed, "{review:?}");
        start.elapsed().as_secs_f64() * 1e3
    }));
    vec![Row {
        work: "`no-secrets` on a diff of 1 MB, and on its commit",
        result: format!("{time:.0} ms"),
        target: "100 ms",
        is_met: time <= 100.0,
    }]
}
