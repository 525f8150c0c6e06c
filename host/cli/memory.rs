//! `memory`.

use super::args::Memory;
use super::output::Output;
use crate::error::Result;
use crate::memory::recall;
use crate::orchestrator::Orchestrator;

pub async fn memory(host: &Orchestrator, command: Memory, output: Output) -> Result<u8> {
    let Memory::Search { text, pattern, limit } = command;
    let hits = recall(&host.memory.tasks()?, pattern.as_deref(), &text, limit);
    output.print(&hits, || match hits.is_empty() {
        true => "Nothing is remembered about that.".into(),
        false => hits
            .iter()
            .map(|hit| format!("{} (score {:.2})\n{}\n\n", hit.task_id, hit.score, hit.body))
            .collect(),
    });
    Ok(0)
}
