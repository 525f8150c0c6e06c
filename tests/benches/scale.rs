//! Measures a host with a long queue, and one with a long past.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::time::Instant;

use reqwest::Method;
use serde_json::json;

use crate::measure::{Row, median, process};
use crate::support::script::held;
use crate::support::{Served, World};

pub fn submits() -> Vec<Row> {
    let world = World::faked(held(1));
    world.config("stuck-timeout = 0");
    let served = Served::start(&world, &["--concurrency", "4"]);
    let rates: [f64; 10] = std::array::from_fn(|batch| {
        let started = Instant::now();
        for number in 0..1000 {
            served.submit(format!("fix bug {batch}-{number}"));
        }
        1000.0 / started.elapsed().as_secs_f64()
    });
    let (first, last) = (rates[0], rates[9]);
    vec![Row {
        work: "10,000 submits for one folder",
        result: format!("{first:.0}/s for the first thousand, {last:.0}/s for the last"),
        target: "As fast at the end, within a tenth",
        is_met: last >= 0.9 * first,
    }]
}

pub fn stats() -> Vec<Row> {
    let world = World::new();
    let mut memory = BufWriter::new(File::create(world.home.join("memory.jsonl")).unwrap());
    for id in 0..1_000_000 {
        let pattern = format!("pattern-{}", id % 5);
        for (kind, payload) in [
            (
                "classified",
                json!({ "pattern": pattern, "taskText": format!("fix bug {}", id % 999) }),
            ),
            ("completed", json!({ "summary": "Done.", "costUsd": 0.1, "durationMs": id })),
        ] {
            let event = json!({ "taskId": id.to_string(), "kind": kind, "payload": payload, "occurredAt": "2026-01-01T00:00:00Z" });
            writeln!(memory, "{event}").unwrap();
        }
    }
    memory.flush().unwrap();
    let indexing = process(&mut world.command(&["memory", "stats"]));
    let served = Served::start(&world, &[]);
    assert_eq!(served.get("/v1/stats")["patterns"][0]["runs"], 200_000);
    let [stats, metrics] = ["/v1/stats", "/metrics"].map(|route| {
        median((0..31).map(|_| {
            let started = Instant::now();
            let reply = served.request(Method::GET, route).send().unwrap();
            reply.error_for_status().unwrap().text().unwrap();
            started.elapsed().as_secs_f64() * 1e3
        }))
    });
    vec![Row {
        work: "`/v1/stats` and `/metrics` at 1,000,000 tasks",
        result: format!(
            "{stats:.1} ms and {metrics:.1} ms. Building the index takes {:.0} s",
            indexing.ms / 1e3
        ),
        target: "100 ms",
        is_met: stats.max(metrics) <= 100.0,
    }]
}
