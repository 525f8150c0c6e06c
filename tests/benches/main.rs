//! Makes the speed table of `docs/figures.md`. Run it with `scripts/benchmark`, on an idle Linux
//! machine.

mod agent;
mod checks;
mod contract;
mod fleet;
mod gate;
mod measure;
mod os_sandbox;
mod plugins;
mod replay;
mod scale;
mod search;
mod serve;
mod skills;
mod snapshot;
#[path = "../all/support/mod.rs"]
#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
mod support;

use std::process::ExitCode;

use self::measure::Row;

type Part = (&'static str, fn() -> Vec<Row>);

const PARTS: [Part; 25] = [
    ("run", agent::run),
    ("second-task", agent::second_task),
    ("os-sandbox", os_sandbox::run),
    ("nudge", agent::nudge),
    ("gate", gate::gate),
    ("gate-bounds", gate::bounds),
    ("sandbox", plugins::sandbox),
    ("route", plugins::route),
    ("toolbox", contract::toolbox),
    ("no-secrets", contract::no_secrets),
    ("skills", skills::skills),
    ("large-skills", skills::large_skills),
    ("replay", replay::replay),
    ("search", search::search),
    ("meaning", search::by_meaning),
    ("snapshot", snapshot::snapshot),
    ("large-change", snapshot::large_change),
    ("checks", checks::checks),
    ("submits", scale::submits),
    ("stats", scale::stats),
    ("serve", serve::serve),
    ("fleet-throughput", fleet::throughput),
    ("fleet-kills", fleet::kills),
    ("fleet-events", fleet::events),
    ("fleet-load", fleet::load),
];
/// The parts whose names start like these take many minutes.
const ON_REQUEST: [&str; 2] = ["serve", "fleet"];

fn main() -> ExitCode {
    let named: Vec<String> = std::env::args().skip(1).filter(|word| word != "--bench").collect();
    let names = PARTS.map(|(name, _)| name);
    if let Some(unknown) = named.iter().find(|name| !names.contains(&name.as_str())) {
        eprintln!("No part is named {unknown:?}. There are: {}", names.join(", "));
        return ExitCode::from(2);
    }
    let is_wanted = |name: &str| match named.is_empty() {
        true => !ON_REQUEST.iter().any(|start| name.starts_with(start)),
        false => named.iter().any(|it| it == name),
    };

    println!("| Work | Result | Target | Met |\n|---|---|---|---|");
    let mut all_met = true;
    for row in PARTS.iter().filter(|(name, _)| is_wanted(name)).flat_map(|(_, part)| part()) {
        let Row { work, result, target, is_met } = row;
        println!("| {work} | {result} | {target} | {} |", if is_met { "Yes" } else { "NO" });
        all_met &= is_met;
    }
    ExitCode::from(u8::from(!all_met))
}
