//! `memory search` in a large memory.

use std::fs::File;
use std::io::{BufWriter, Write};

use serde_json::json;

use crate::measure::{Row, Used, median, process, quantile, word};
use crate::support::World;

pub fn search() -> Vec<Row> {
    let mut task = tasks();
    let [(_, small), (indexing, large)] = [10_000, 100_000].map(|count| searches(count, &mut task));
    let times = |all: &[Used]| all.iter().map(|it| it.ms).collect::<Vec<_>>();
    let (typical, worst) = (median(times(&large)), quantile(1.0, times(&large)));
    let (growth, megabytes) =
        (typical / median(times(&small)), quantile(1.0, large.iter().map(|it| it.megabytes)));
    vec![Row {
        work: "`memory search` at 100,000 tasks",
        result: format!(
            "{typical:.0} ms (worst {worst:.0} ms), {growth:.1} × its time at 10,000, in {megabytes:.0} MB. Building the index takes {:.0} s",
            indexing.ms / 1e3
        ),
        target: "50 ms, under 10 ×, 60 MB",
        is_met: typical <= 50.0 && growth < 10.0 && megabytes <= 60.0,
    }]
}

/// The first search, which builds the index, and 31 more.
fn searches(count: usize, task: &mut impl FnMut() -> String) -> (Used, Vec<Used>) {
    let world = World::new();
    let mut memory = BufWriter::new(File::create(world.home.join("memory.jsonl")).unwrap());
    for id in 0..count {
        for (kind, payload) in [
            ("classified", json!({ "pattern": "p", "taskText": task() })),
            ("completed", json!({ "summary": "Done. ".repeat(30), "costUsd": 0.1 })),
        ] {
            let event = json!({ "taskId": id.to_string(), "kind": kind, "payload": payload, "occurredAt": "2026-01-01T00:00:00Z" });
            writeln!(memory, "{event}").unwrap();
        }
    }
    memory.flush().unwrap();
    let mut search =
        || process(&mut world.command(&["memory", "search", &task(), "--pattern", "p"]));
    (search(), (0..31).map(|_| search()).collect())
}

/// Ten words of 20,000, by Zipf's law, after the words "fix the".
fn tasks() -> impl FnMut() -> String {
    let mut chance = fastrand::Rng::with_seed(1);
    let words: Vec<String> = (0..20_000).map(|_| word(&mut chance)).collect();
    move || {
        let mut draw = || &words[(words.len() as f64).powf(chance.f64()) as usize - 1];
        (0..10).fold("fix the".to_owned(), |text, _| text + " " + draw())
    }
}
