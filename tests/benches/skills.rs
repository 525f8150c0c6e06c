//! Measures what it costs to install a Markdown pattern, and to hold a vote among many.

use crate::measure::{Row, by_turns, cpu_time, median, process, word};
use crate::snapshot::write_agent;
use crate::support::{FIX, World};

const SKILLS: usize = 500;

pub fn skills() -> Vec<Row> {
    let (world, mut chance) = (World::new(), fastrand::Rng::with_seed(1));
    let mut words =
        |count: usize| (0..count).map(|_| word(&mut chance)).collect::<Vec<_>>().join(" ");
    let (mut installs, mut config, mut task) = (Vec::new(), String::new(), String::new());
    for number in 0..SKILLS {
        // Each skill has a text of 8 kB, and 24 kB of files.
        let (name, about) = (format!("skill-{number}"), words(40));
        let text = format!("---\nname: {name}\ndescription: {about}\n---\n{}", words(1000));
        world.write(&format!("{name}/SKILL.md"), &text);
        world.write(&format!("{name}/references/more.md"), &words(2000));
        world.write(&format!("{name}/scripts/run.py"), &words(1000));
        installs.push(process(&mut world.command(&["plugin", "install", &name])).ms);
        config += &format!("[plugins.{name}]\ntools = ['Bash', 'Read']\n");
        task = about[..8 * 8].into();
    }
    world.config(&config);
    assert_eq!(world.host(&["route", &task]).json()["pattern"], format!("skill-{}", SKILLS - 1));

    let (first, install) = (installs[0], median(installs));
    let route = median((0..31).map(|_| process(&mut world.command(&["route", &task])).ms));
    vec![
        Row {
            work: "Installing a Markdown pattern",
            result: format!(
                "{install:.0} ms; a home's first, which compiles the shared code, {first:.0} ms"
            ),
            target: "100 ms",
            is_met: install <= 100.0,
        },
        Row {
            work: "`route`, with 500 Markdown patterns",
            result: format!("{route:.0} ms"),
            target: "150 ms",
            is_met: route <= 150.0,
        },
    ]
}

/// The agent is a shell script, so that its own time does not hide the host's.
pub fn large_skills() -> Vec<Row> {
    let (worlds, mut chance) = ([World::new(), World::new()], fastrand::Rng::with_seed(1));
    let crowded = &worlds[0];
    for number in 0..10 {
        let (name, about) = (format!("large-{number}"), word(&mut chance));
        let text = format!("---\nname: {name}\ndescription: {about}\n---\nRead the data.");
        crowded.write(&format!("../{name}/SKILL.md"), &text);
        // The limit of 32 MiB covers the text too.
        let mut data = vec![0; (32 << 20) - 4096];
        chance.fill(&mut data);
        std::fs::write(crowded.root.join(&name).join("data.bin"), data).unwrap();
        crowded.host(&["plugin", "install", &format!("../{name}")]).exits(0);
        crowded.host(&["plugin", "grant", &name, "--requested"]).exits(0);
    }
    for world in &worlds {
        write_agent(world, "echo $$ > calc.py");
    }
    let run = ["run", FIX, "--claude-bin", "../agent"];
    let [with, without] = by_turns(41, |side| cpu_time(&mut worlds[side].command(&run)));
    vec![Row {
        work: "The CPU time of an unrelated run, beside ten skills of 32 MiB",
        result: format!("{with:.0} ms: {:.2} × the {without:.0} ms without them", with / without),
        target: "1.1 ×",
        is_met: with <= 1.1 * without,
    }]
}
