//! Measures `replay` over a long stream, made of the claude CLI's recorded lines and this project's
//! sources.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;

use serde_json::{Value, json};

use crate::measure::{Row, process, word};
use crate::support::{World, repository, rig};

pub fn replay() -> Vec<Row> {
    let world = World::new();
    let [short, long] = [10, 1000].map(|megabytes| {
        write_stream(&world.dir.join("stream.jsonl"), megabytes * 1_000_000);
        let used = process(&mut world.command(&["replay", "stream.jsonl", "--json"]));
        let lines =
            world.shell("wc -l < stream.jsonl; hermes-host replay stream.jsonl | grep -c loop");
        let counts: Vec<usize> = lines.lines().map(|count| count.parse().unwrap()).collect();
        // A few of the planted loops repeat a text that reads like a running job, and so do not
        // count as loops.
        assert!(counts[1] >= counts[0] / 2 / 55, "loops were missed: {counts:?}");
        used
    });
    let speed = 1000.0 / (long.ms / 1e3);
    vec![Row {
        work: "`replay` of 1 GB",
        result: format!(
            "{speed:.0} MB/s, in {:.0} MB ({:.0} MB for 10 MB)",
            long.megabytes, short.megabytes
        ),
        target: "100 MB/s, flat memory",
        is_met: speed >= 100.0 && long.megabytes <= 1.25 * short.megabytes,
    }]
}

/// Writes a stream of commands that each print up to 60 lines of source. Of every 50, the last
/// three are a loop.
fn write_stream(path: &Path, bytes: usize) {
    let recorded = fs::read_to_string(rig("streams/bug-fix.jsonl")).unwrap();
    let line_with = |text: &str| -> Value {
        recorded.lines().find(|line| line.contains(text)).unwrap().parse().unwrap()
    };
    let (mut call, mut result) = (line_with(r#""name":"Bash""#), line_with("AssertionError"));
    let files = fs::read_dir(repository("tests/all")).unwrap();
    let sources: String =
        files.filter_map(|file| fs::read_to_string(file.ok()?.path()).ok()).collect();
    let sources: Vec<&str> = sources.lines().collect();

    let (mut chance, mut written) = (fastrand::Rng::with_seed(1), 0);
    let mut file = BufWriter::new(File::create(path).unwrap());
    for number in 0.. {
        if number % 50 < 48 {
            let (start, length) = (chance.usize(..sources.len() - 60), chance.usize(1..=60));
            let command = format!("sed -n '{start},+{length}p' {}.rs", word(&mut chance));
            call["message"]["content"][0]["input"]["command"] = command.into();
            result["message"]["content"][0]["content"] =
                sources[start..][..length].join("\n").into();
            result["message"]["content"][0]["is_error"] = false.into();
        }
        call["message"]["id"] = json!(format!("msg_{number}"));
        call["message"]["content"][0]["id"] = json!(format!("toolu_{number}"));
        result["message"]["content"][0]["tool_use_id"] = json!(format!("toolu_{number}"));
        let lines = format!("{call}\n{result}\n");
        file.write_all(lines.as_bytes()).unwrap();
        written += lines.len();
        if written >= bytes {
            break;
        }
    }
    // Otherwise the disk's writing would compete with the replay.
    file.into_inner().unwrap().sync_all().unwrap();
}
