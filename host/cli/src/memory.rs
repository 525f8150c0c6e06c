//! Implements `memory`.

use std::path::Path;

use indicatif::ProgressBar;
use serde_json::json;

use super::args::Memory;
use super::output::{Output, count, table};
use super::target::{Statistics, Target};
use super::{FLUSH_TIME, lessons};
use hermes_core::pattern::MemoryHit;
use hermes_core::verdict::Verdict;
use hermes_engine::orchestrator::Services;
use hermes_memory::{GroupStats, PatternStats, Period, Query, Verdicts, Worth};
use hermes_util::error::{Error, Result};
use hermes_util::share::percent;
use hermes_util::text::one_line;

pub async fn memory(services: Services, command: Memory, output: Output) -> Result<u8> {
    match command {
        Memory::Search { text, pattern, limit, place } => {
            let dir = std::env::current_dir().unwrap_or_default();
            let query = Query { text, pattern, dir: dir.to_string_lossy().into(), limit };
            let hits = Target::new(services, &place)?.search(query).await?;
            output.print(&hits, || match hits.is_empty() {
                true => "No past task that a run here could be given is like that.".into(),
                false => hits.iter().map(describe_hit).collect(),
            });
        }
        Memory::Stats { since, until, by, place } => {
            let period = Period::parse(since.as_deref(), until.as_deref())?;
            let stats = Target::new(services, &place)?.stats(period, by).await?;
            print_stats(&stats, output);
        }
        Memory::Lessons { dir, limit, place } => {
            lessons::list(&Target::new(services, &place)?, dir, limit, output).await?
        }
        Memory::Unlearn { lesson, place } => {
            lessons::unlearn(&Target::new(services, &place)?, &lesson, output).await?
        }
        Memory::Embed => embed(&services, output).await?,
        Memory::Import { file } => import(&services, &file, output).await?,
        Memory::Forget { task, place } => {
            let id = Target::new(services, &place)?.forget(&task).await?;
            output.print(&json!({ "taskId": id, "forgotten": true }), || format!("Forgot {id}."));
        }
    }
    Ok(0)
}

async fn import(services: &Services, file: &Path, output: Output) -> Result<()> {
    let Services { config, tasks, delivery, .. } = services;
    let config = config.load()?;
    let counts = tasks.import(file).await?;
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
    delivery.follow(&config).await?;
    delivery.flush(FLUSH_TIME).await;
    Ok(())
}

async fn embed(Services { config, memory, tasks, .. }: &Services, output: Output) -> Result<()> {
    let meaning = memory.meaning(&config.load()?, &config.redactor).ok_or_else(|| {
        Error::Usage(
            "no endpoint is set. Add `url` and `model` under [embeddings] in config.toml".into(),
        )
    })?;
    tasks.flush().await;
    let bar = ProgressBar::no_length();
    let made = meaning.fill(|done, total| {
        bar.set_length(total as u64);
        bar.set_position(done as u64);
    });
    let made = made.await;
    bar.finish_and_clear();
    let made = made?;
    output.print(&json!({ "embedded": made }), || {
        format!("Made {}. Every task has one now.", count(made, "vector"))
    });
    Ok(())
}

fn describe_hit(hit: &MemoryHit) -> String {
    let why = match hit.score > 0.0 {
        true => format!("score {:.2}", hit.score),
        false => "recent, not ranked".into(),
    };
    format!("{} ({why})\n{}\n\n", hit.task_id, hit.body)
}

fn print_stats(stats: &Statistics, output: Output) {
    match &stats.groups {
        Some(groups) => output.print(groups, || {
            table(&["NAME", "RUNS", "SUCCESS", "COST", "VERDICTS"], groups.iter().map(group_row))
        }),
        None => output.print(&stats.patterns, || {
            table(
                &["PATTERN", "RUNS", "SUCCESS", "COST", "INTERVENTIONS", "RECOVERED", "VERDICTS"],
                stats.patterns.iter().map(row),
            )
        }),
    }
}

fn runs(all: u32, not_started: u32) -> String {
    match not_started {
        0 => all.to_string(),
        _ => format!("{} + {not_started} not started", all - not_started),
    }
}

fn cost(known_usd: f64, unknown: u32, runs: u32) -> String {
    match unknown {
        0 => format!("${known_usd:.2}"),
        _ if unknown == runs => "unknown".into(),
        _ => format!("${known_usd:.2} + {unknown} unknown"),
    }
}

fn group_row(it: &GroupStats) -> Vec<String> {
    vec![
        one_line(it.name.as_deref().unwrap_or("(none)"), 200),
        runs(it.runs, it.not_started),
        percent(it.success_rate, it.runs - it.not_started),
        cost(it.cost_usd, it.unknown_costs, it.runs - it.not_started),
        verdicts(&it.verdicts, &it.worth),
    ]
}

fn row(it: &PatternStats) -> Vec<String> {
    vec![
        one_line(&it.pattern, 40),
        runs(it.runs, it.not_started),
        percent(it.success_rate, it.runs - it.not_started),
        cost(it.cost_usd, it.unknown_costs, it.runs - it.not_started),
        it.interventions.to_string(),
        format!("{} of {}", it.recoveries, it.nudges),
        verdicts(&it.verdicts, &it.worth),
    ]
}

/// Returns a text such as `3 landed, 1 undone`.
fn verdicts(it: &Verdicts, worth: &Worth) -> String {
    let all = [
        (it.merged, Verdict::Merged),
        (it.closed, Verdict::Closed),
        (it.landed, Verdict::Landed),
        (it.undone, Verdict::Undone),
        (it.discarded, Verdict::Discarded),
        (it.unchanged, Verdict::Unchanged),
        (it.tests_weakened, Verdict::TestsWeakened),
    ];
    let some = all.iter().filter(|(runs, _)| *runs > 0);
    let price =
        worth.cost_per_merged_usd.map(|usd| format!("${usd:.2} for each merged pull request"));
    some.map(|(runs, verdict)| format!("{runs} {verdict}"))
        .chain(price)
        .collect::<Vec<_>>()
        .join(", ")
}
