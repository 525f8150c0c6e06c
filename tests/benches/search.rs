//! Measures `memory search` in a large memory.

use std::fs::File;
use std::io::{BufWriter, Write};

use serde_json::{Value, json};

use crate::measure::{Row, Used, median, process, quantile, word};
use crate::support::{Heard, StandIn, World};

pub fn search() -> Vec<Row> {
    let mut task = tasks();
    let [(_, small), (indexing, large)] =
        [LARGE / 10, LARGE].map(|count| searches(count, &mut task));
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

/// The stand-in endpoint does no work to speak of, so its time is left in.
pub fn by_meaning() -> Vec<Row> {
    let mut task = tasks();
    let (world, endpoint) = (remembering(LARGE, &mut task), StandIn::start(random_vectors));
    world.config(&format!("[embeddings]\nurl = '{}'\nmodel = 'random'", endpoint.url));
    process(&mut world.command(&["memory", "embed"]));
    let asked = endpoint.heard().len();
    let all: Vec<Used> = (0..31).map(|_| search_in(&world, &task())).collect();
    assert_eq!(endpoint.heard().len(), asked + all.len(), "each search embeds only its own text");
    let (typical, worst) = (median(times(&all)), quantile(1.0, times(&all)));
    let megabytes = quantile(1.0, all.iter().map(|it| it.megabytes));
    vec![Row {
        work: "`memory search` by meaning at 100,000 tasks of 384 dimensions",
        result: format!("{typical:.0} ms (worst {worst:.0} ms), in {megabytes:.0} MB"),
        target: "100 ms beside the endpoint's time",
        is_met: typical <= 100.0,
    }]
}

fn random_vectors(request: &Heard, _: &[Heard]) -> (u16, Value) {
    let item = |text: &Value| {
        let mut chance =
            fastrand::Rng::with_seed(crc32fast::hash(text.to_string().as_bytes()).into());
        json!({ "embedding": Value::from_iter((0..384).map(|_| chance.i8(..))) })
    };
    let texts = request.body["input"].as_array().unwrap();
    (200, json!({ "data": Value::from_iter(texts.iter().map(item)) }))
}

fn times(all: &[Used]) -> impl Iterator<Item = f64> {
    all.iter().map(|it| it.ms)
}

/// Measures the first search, which builds the index, and 31 more.
fn searches(count: usize, task: &mut impl FnMut() -> String) -> (Used, Vec<Used>) {
    let world = remembering(count, task);
    (search_in(&world, &task()), (0..31).map(|_| search_in(&world, &task())).collect())
}

fn search_in(world: &World, text: &str) -> Used {
    process(&mut world.command(&["memory", "search", text, "--pattern", "p"]))
}

fn remembering(count: usize, task: &mut impl FnMut() -> String) -> World {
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
    world
}

/// Returns a maker of task texts. Each text is "fix the" and then ten words of 20,000, drawn by
/// Zipf's law.
fn tasks() -> impl FnMut() -> String {
    let mut chance = fastrand::Rng::with_seed(1);
    let words: Vec<String> = (0..20_000).map(|_| word(&mut chance)).collect();
    move || {
        let mut draw = || &words[(words.len() as f64).powf(chance.f64()) as usize - 1];
        (0..10).fold("fix the".to_owned(), |text, _| text + " " + draw())
    }
}

const LARGE: usize = 100_000;
