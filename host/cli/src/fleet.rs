//! Implements `fleet`.

use std::path::{Path, PathBuf};

use clap::Subcommand;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::json;

use super::host::{Global, builder};
use super::output::{Output, count, log, table};
use super::remote::Remote;
use super::target::Place;
use hermes_config::Home;
use hermes_fleet::postgres::{Fleet, FleetHost};
use hermes_fleet::{Roster, drain, find_host, import, require};
use hermes_util::clock::spoken;
use hermes_util::error::{AtPath, Error, Result};
use hermes_util::files::{expand_tilde, private_file};
use hermes_util::text::{one_line, short_id};

#[derive(Subcommand)]
pub enum FleetCommand {
    /// List the hosts, with their labels, load and last heartbeat
    Status(Place),
    /// Let a host finish its tasks and start no more
    Drain(Chosen),
    /// Let a drained host start tasks again
    Resume(Chosen),
    /// Take a host that is gone off the list, and with it its daily budget
    Remove {
        /// The host's name or id
        host: String,
    },
    /// Set the zone in which the fleet's days begin and its schedules fire
    TimeZone {
        /// Such as Europe/Berlin or UTC
        zone: String,
    },
    /// Copy this home's own history, plugins and grants into the fleet
    Import,
    /// Write the fleet's memory as a memory.jsonl
    Export {
        /// A file that does not exist yet
        file: PathBuf,
    },
}

#[derive(clap::Args)]
pub struct Chosen {
    /// The host's name or id
    host: String,
    #[command(flatten)]
    place: Place,
}

pub async fn fleet(command: FleetCommand, global: &Global, output: Output) -> Result<u8> {
    let (services, joined) = global.membership().open(builder(global))?;
    let fleet = || require(&joined);
    match command {
        FleetCommand::Status(Place { url }) => {
            let roster: Roster = match url {
                None => Roster::of(fleet()?).await?,
                url => Remote::new(&services.config.home, url)?.get(&["fleet"], &()).await?,
            };
            output.print(&roster, || describe(&roster));
        }
        FleetCommand::Drain(chosen) => {
            let host = set_draining(&services.config.home, fleet(), chosen, true).await?;
            let running = count(host.running as usize, "task");
            output.print(&host, || {
                format!("{} starts no more tasks. It still has {running}.", host.name)
            });
        }
        FleetCommand::Resume(chosen) => {
            let host = set_draining(&services.config.home, fleet(), chosen, false).await?;
            output.print(&host, || format!("{} starts tasks again.", host.name));
        }
        FleetCommand::Remove { host } => {
            let host = find_host(fleet()?, &host).await?;
            if host.is_alive {
                return Err(Error::Usage(format!(
                    "{} is alive. Drain and stop it first",
                    host.name
                )));
            }
            fleet()?.remove_host(&host.id).await?;
            output.print(&host, || format!("Removed {}.", host.name));
        }
        FleetCommand::TimeZone { zone } => {
            let known = TimeZone::get(&zone).ok().and_then(|it| Some(it.iana_name()?.to_owned()));
            let zone = known.ok_or_else(|| {
                let zone = one_line(&zone, 60);
                Error::Usage(format!(
                    "there is no zone \"{zone}\". Write it like Europe/Berlin or UTC"
                ))
            })?;
            fleet()?.set_time_zone(&zone).await?;
            output.print(&json!({ "timeZone": zone }), || {
                format!("The fleet's days begin in {zone}.")
            });
        }
        FleetCommand::Import => {
            let alone = builder(global).services()?;
            let moved = import(fleet()?, &alone, &services).await?;
            for path in &moved.left_out {
                log(&format!("warning: the fleet has another {path}, and keeps it"));
            }
            output.print(&moved, || {
                format!(
                    "Imported {}, the logs of {}, {} and {}.",
                    count(moved.events, "event"),
                    count(moved.tasks, "task"),
                    count(moved.plugins, "plugin"),
                    count(moved.grants, "grant"),
                )
            });
        }
        FleetCommand::Export { file } => {
            fleet()?;
            // Recovery also erases what other hosts have forgotten.
            services.tasks.recover().await?;
            export(&services.memory.path(), &expand_tilde(&file))?;
            output.print(&json!({ "wrote": [file] }), || format!("Wrote {}.", file.display()));
        }
    }
    Ok(0)
}

async fn set_draining(
    home: &Home,
    fleet: Result<&Fleet>,
    chosen: Chosen,
    is_draining: bool,
) -> Result<FleetHost> {
    if let url @ Some(_) = chosen.place.url {
        let path = ["fleet", "hosts", &chosen.host, if is_draining { "drain" } else { "resume" }];
        return Remote::new(home, url)?.post(&path, &json!({})).await;
    }
    drain(fleet?, &chosen.host, is_draining).await
}

fn export(memory: &Path, file: &Path) -> Result<()> {
    if file.exists() {
        return Err(Error::Usage(format!("{} exists. Name a new file", file.display())));
    }
    let mut target = private_file().create_new(true).write(true).open(file).at(file)?;
    if memory.exists() {
        std::io::copy(&mut std::fs::File::open(memory).at(memory)?, &mut target).at(file)?;
    }
    target.sync_all().at(file)
}

fn describe(roster: &Roster) -> String {
    if !roster.is_fleet {
        return "That host works alone. `serve --database URL` makes it one of a fleet.".into();
    }
    let budget = roster.daily_budget_usd.map_or("none".into(), |usd| format!("${usd:.2}"));
    format!(
        "{}\nDaily budget: {budget}. Time zone: {}.",
        table(
            &["ID", "NAME", "STATE", "TASKS", "LABELS", "HEARTBEAT"],
            roster.hosts.iter().map(row)
        )
        .trim_end(),
        roster.time_zone.as_deref().unwrap_or_default()
    )
}

fn row(host: &FleetHost) -> Vec<String> {
    let state = match (host.is_alive, host.is_draining) {
        (false, _) => "gone",
        (true, true) => "draining",
        (true, false) => "ready",
    };
    let heard = host.last_heartbeat.parse().unwrap_or_default();
    let silence = Timestamp::now().duration_since(heard).as_secs().max(0) as u64;
    vec![
        short_id(&host.id),
        one_line(&host.name, 80),
        state.into(),
        format!("{} of {}", host.running, host.concurrency),
        one_line(&host.labels.join(", "), 80),
        format!("{} ago", spoken(std::time::Duration::from_secs(silence))),
    ]
}
