//! `memory`.

use serde_json::json;

use super::args::Memory;
use super::output::{Output, count, table};
use super::{FLUSH_TIME, history};
use crate::memory::{Index, PatternStats, Query, recall};
use crate::model::pattern::Brief;
use crate::orchestrator::Services;
use crate::util::error::{Error, Result};

pub async fn memory(services: Services, command: Memory, output: Output) -> Result<u8> {
    let Services { config, memory, tasks, planner, delivery, .. } = services;
    let config = config.load()?;
    match command {
        Memory::Search { text, pattern, limit } => {
            let dir = std::env::current_dir().unwrap_or_default();
            let brief = Brief::for_runner("search", &text, &config.runner);
            let query =
                Query { text, pattern: pattern.clone(), dir: dir.to_string_lossy().into(), limit };
            let wanted = query.clone();
            let from_file = memory.ask(move |index| recall(index, &wanted)).await?;
            let hits = planner.recall(&config, &brief, query, from_file).await;
            history::warn_of_malformed(&memory).await?;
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
            tasks.recover_or_warn().await;
            history::warn_of_malformed(&memory).await?;
            let stats = memory.ask(Index::stats).await?;
            output.print(&stats, || {
                table(
                    &["PATTERN", "RUNS", "SUCCESS", "COST", "INTERVENTIONS", "RECOVERED"],
                    stats.iter().map(row),
                )
            });
            return Ok(0);
        }
        Memory::Import { file } => {
            let counts = tasks.import(&file).await?;
            if counts.imported + counts.known == 0 {
                return Err(Error::Usage(format!(
                    "{} holds no event. Pass a memory.jsonl: one JSON event on each line, in UTF-8",
                    file.display()
                )));
            }
            let (known, malformed) = (counts.known, count(counts.malformed, "malformed line"));
            output.print(&counts, || {
                format!(
                    "Imported {}; {known} were here already; skipped {malformed}.",
                    count(counts.imported, "event")
                )
            });
        }
        Memory::Forget { task } => {
            let id = tasks.forget(&task).await?;
            output.print(&json!({ "taskId": id, "forgotten": true }), || format!("Forgot {id}."));
        }
    }
    delivery.follow(&config).await?;
    delivery.flush(FLUSH_TIME).await;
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
