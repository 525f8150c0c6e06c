//! Measures what it costs to call a plugin once, to load plugins, and to compile them.

use std::fs;
use std::time::Instant;

use wasmtime::component::{Component, ComponentType, Lift, Linker, Lower};
use wasmtime::{Config, Enabled, Engine, PoolingAllocationConfig, Store};

use crate::measure::{Row, by_turns, median, process};
use crate::support::{FIX, Running, World, built, repository};

/// This bundled pattern has the most cues.
const PATTERN: &str = "plugins/hermes-bug-fix.wasm";
const TASK: &str = "add a dark mode to the settings screen";

pub fn sandbox() -> Vec<Row> {
    let (world, file) = (World::new(), repository(PATTERN));
    let [ours, floor, extism] = by_turns(7, |side| match side {
        0 => world.host(&["plugin", "check", file.to_str().unwrap()]).json()["classifyMicros"]
            .as_f64()
            .unwrap(),
        1 => bare_wasmtime().unwrap(),
        _ => extism(&world),
    });
    vec![
        Row {
            work: "A fresh sandbox and `classify`, Rust guest",
            result: format!(
                "{ours:.0} µs; {:.2} × bare pooled wasmtime's {floor:.0} µs",
                ours / floor
            ),
            // The target of 30 µs assumes a floor of 14 µs.
            target: "30 µs, or 2.1 × the floor",
            is_met: ours <= 30.0 || ours <= 2.1 * floor,
        },
        Row {
            work: "The same, against a fresh Extism instance and one call",
            result: format!("{:.3} × Extism's {extism:.0} µs", ours / extism),
            target: "0.1 ×",
            is_met: ours <= 0.1 * extism,
        },
    ]
}

pub fn route() -> Vec<Row> {
    let world = World::new();
    let warm = || median((0..31).map(|_| process(&mut world.command(&["route", FIX])).ms));
    let bundled = warm();
    // Ties go by name, so each of these would win if it had a grant.
    for number in 0..100 {
        fs::write(world.home.join(format!("plugins/a{number}.wasm")), version_of_pattern(number))
            .unwrap();
    }
    let hundred = warm();
    assert_eq!(world.host(&["route", FIX]).stdout.matches("passed over").count(), 100);
    let [route, list] = by_turns(5, |side| {
        let home = tempfile::tempdir().unwrap();
        let mut command = world.command(&[["route", FIX], ["plugin", "list"]][side]);
        process(command.arg("--home").arg(home.path())).ms
    });
    vec![
        Row {
            work: "`route`, warm cache",
            result: format!("{bundled:.0} ms"),
            target: "25 ms",
            is_met: bundled <= 25.0,
        },
        Row {
            work: "The same, with 100 more plugins",
            result: format!("{hundred:.0} ms"),
            target: "100 ms",
            is_met: hundred <= 100.0,
        },
        Row {
            work: "The first command in a new home",
            result: format!(
                "`route` {route:.0} ms; `plugin list`, which also compiles the adapters, {list:.0} ms"
            ),
            target: "1.5 s",
            is_met: route.max(list) <= 1500.0,
        },
    ]
}

/// Returns the pattern with a custom section, so that it has a digest and compiled code of its own.
pub fn version_of_pattern(number: u8) -> Vec<u8> {
    [&fs::read(repository(PATTERN)).unwrap()[..], b"\0\x03\x01v", &[number]].concat()
}

/// Returns Extism's median microseconds from compiled code, with a guest that does less than ours.
fn extism(world: &World) -> f64 {
    let guest = world.root.join("extism_guest.wasm");
    fs::write(&guest, wat::parse_str(include_str!("extism_guest.wat")).unwrap()).unwrap();
    let python = built("tools").join("extism/bin/python");
    assert!(python.exists(), "Extism is missing. Run scripts/benchmark, which installs it");
    let mut command = world.program(python);
    command.arg(repository("tests/benches/extism_calls.py")).arg(guest).args([TASK, "null"]);
    Running::start(&mut command).finish().exits(0).stdout.trim().parse().unwrap()
}

/// Returns the median microseconds of our own guest with no WASI, no limits and no async.
fn bare_wasmtime() -> wasmtime::Result<f64> {
    let mut pool = PoolingAllocationConfig::new();
    pool.linear_memory_keep_resident(2 << 20)
        .table_keep_resident(64 << 10)
        .pagemap_scan(Enabled::Auto);
    let engine = Engine::new(Config::new().allocation_strategy(pool))?;
    let (component, mut linker) =
        (Component::from_file(&engine, repository(PATTERN))?, Linker::new(&engine));
    linker.define_unknown_imports_as_traps(&component)?;
    let linked = linker.instantiate_pre(&component)?;
    let interface = component.get_export_index(None, "hermes:plugin/pattern@1.2.0");
    let classify = component.get_export_index(interface.as_ref(), "classify").unwrap();

    let task = Task { id: "bare".into(), text: TASK.into(), context: Vec::new() };
    let call = |_| {
        let (started, mut store) = (Instant::now(), Store::new(&engine, ()));
        let instance = linked.instantiate(&mut store)?;
        instance
            .get_typed_func::<_, (Option<Claim>,)>(&mut store, classify)?
            .call(&mut store, (&task,))?;
        drop(store);
        Ok(started.elapsed().as_secs_f64() * 1e6)
    };
    Ok(median((0..5000).map(call).collect::<wasmtime::Result<Vec<_>>>()?))
}

#[derive(ComponentType, Lower)]
#[component(record)]
struct Task {
    id: String,
    text: String,
    context: Vec<(String, String)>,
}

#[derive(ComponentType, Lift)]
#[component(record)]
#[allow(dead_code, reason = "the guest's type has these fields")]
struct Claim {
    confidence: f32,
    reasoning: String,
}
