//! `memory`.

use serde_json::json;

use super::args::Memory;
use super::output::{Output, count, table};
use super::{FLUSH_TIME, history};
use crate::memory::{PatternStats, Query};
use crate::orchestrator::{Orchestrator, brief};
use crate::store::run_log_path;
use crate::util::error::{Error, Result};

pub async fn memory(host: &Orchestrator, command: Memory, output: Output) -> Result<u8> {
    let config = host.config()?;
    match command {
        Memory::Search { text, pattern, limit } => {
            let dir = std::env::current_dir().unwrap_or_default();
            let query = Query {
                text: &text,
                pattern: pattern.as_deref(),
                dir: &dir.to_string_lossy(),
                limit,
            };
            let (hits, _) =
                host.recall(&config, &brief("search", &text, &config.runner), &query).await?;
            history::warn_of_malformed(host)?;
            output.print(&hits, || match hits.is_empty() {
                true if pattern.is_some() => history::NONE_OF_THAT_PATTERN.into(),
                true => "Nothing is remembered yet.".into(),
                false => hits
                    .iter()
                    .map(|hit| {
                        let why = match hit.score > 0.0 {
                            true => format!("score {:.2}", hit.score),
                            false => "recent, not ranked".into(),
                        };
                        format!("{} ({why})\n{}\n\n", hit.task_id, hit.body)
                    })
                    .collect(),
            });
            return Ok(0);
        }
        Memory::Stats => {
            host.ledger.settle_orphans()?;
            history::warn_of_malformed(host)?;
            let stats = host.memory.ask(|index| index.stats(false))?;
            output.print(&stats, || {
                table(
                    &["PATTERN", "RUNS", "SUCCESS", "COST", "INTERVENTIONS", "RECOVERED"],
                    stats.iter().map(row),
                )
            });
            return Ok(0);
        }
        Memory::Import { file } => {
            let counts = host.memory.import(&file)?;
            if counts.imported + counts.known == 0 {
                return Err(Error::Usage(format!(
                    "{} holds no event. Pass a memory.jsonl: one JSON event on each line, in UTF-8",
                    file.display()
                )));
            }
            counts
                .forgotten
                .iter()
                .for_each(|id| _ = std::fs::remove_file(run_log_path(&host.home, id)));
            let (known, malformed) = (counts.known, count(counts.malformed, "malformed line"));
            output.print(&counts, || {
                format!(
                    "Imported {}; {known} were here already; skipped {malformed}.",
                    count(counts.imported, "event")
                )
            });
        }
        Memory::Forget { task } => {
            host.ledger.settle_orphans()?;
            let task = history::find(host, &task)?;
            let id = &task.task_id;
            if host.store.job(id)?.is_some() || host.ledger.is_live(id) {
                return Err(Error::Usage(format!("the task {id} has not ended. Cancel it first")));
            }
            host.memory.forget(&task)?;
            _ = std::fs::remove_file(run_log_path(&host.home, id));
            output.print(&json!({ "taskId": id, "forgotten": true }), || format!("Forgot {id}."));
        }
    }
    host.delivery.follow(&config)?;
    host.flush(FLUSH_TIME).await;
    Ok(0)
}

fn row(it: &PatternStats) -> Vec<String> {
    vec![
        crate::util::text::one_line(&it.pattern, 40),
        it.runs.to_string(),
        format!("{:.0}%", it.success_rate * 100.0),
        format!("${:.2}", it.cost_usd),
        it.interventions.to_string(),
        format!("{} of {}", it.recoveries, it.nudges),
    ]
}
