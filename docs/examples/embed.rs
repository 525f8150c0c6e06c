//! Embeds the host with a pattern of its own, and runs one task in the current folder:
//!
//!     cargo run --example embed -- "explain calc.py"
//!
//! The task runs in the sandbox, which needs bubblewrap, and `hermes-host` of this version on PATH.

use hermes_host::{
    Brief, Claim, Error, Manifest, MemoryHit, Orchestrator, Pattern, Plan, Progress, Task,
    async_trait,
};

const TOOLS: &[&str] = &["Read", "Grep", "Glob"];

struct Explain;

#[async_trait]
impl Pattern for Explain {
    async fn classify(&self, task: &Brief) -> Result<Option<Claim>, String> {
        Ok(task.text.starts_with("explain ").then(|| Claim::new(0.9, "it asks for an explanation")))
    }

    async fn prepare(&self, task: &Brief, _past: &[MemoryHit]) -> Result<Plan, String> {
        let mut plan = Plan::new(&task.text, TOOLS);
        plan.system_prompt = "Read the code first, and answer in five sentences or fewer.".into();
        Ok(plan)
    }
}

#[tokio::main]
async fn main() -> Result<(), Error> {
    let host = Orchestrator::builder()
        .pattern("explain", Manifest::new(TOOLS, 0.50), Explain)
        .observer(|progress| {
            if let Progress::Recorded(event) = progress {
                eprintln!("{}", event.kind);
            }
        })
        .build()?;

    let text = std::env::args().nth(1).unwrap_or("explain this project".into());
    let outcome = host.run(Task::new(text, ".")).await?;
    // An agent's words are untrusted, so they are escaped on their way to a terminal.
    println!("{} by {}: {:?}", outcome.status, outcome.pattern, outcome.summary);
    Ok(())
}
