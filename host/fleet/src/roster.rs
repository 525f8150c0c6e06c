//! This module describes the fleet as `fleet status` and the API show it.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::postgres::{Fleet, FleetHost};
use hermes_store::Store;
use hermes_util::error::{Error, Result};
use hermes_util::text::one_line;

#[derive(Default, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Fleet)]
pub struct Roster {
    /// This is false for a host that works alone, and no hosts are then listed.
    pub is_fleet: bool,
    pub hosts: Vec<FleetHost>,
    /// The fleet's days begin and its schedules fire in this time zone.
    pub time_zone: Option<String>,
    /// The daily budget is the lowest that any listed host sets.
    pub daily_budget_usd: Option<f64>,
}

impl Roster {
    pub async fn of(fleet: &Fleet) -> Result<Self> {
        let hosts = fleet.hosts().await?;
        Ok(Self {
            is_fleet: true,
            time_zone: fleet.time_zone().await?.iana_name().map(String::from),
            daily_budget_usd: hosts.iter().filter_map(|it| it.daily_budget_usd).reduce(f64::min),
            hosts,
        })
    }
}

/// Drains a host, or lets it start tasks again.
pub async fn drain(fleet: &Fleet, typed: &str, is_draining: bool) -> Result<FleetHost> {
    let host = find_host(fleet, typed).await?;
    fleet.set_draining(&host.id, is_draining).await?;
    Ok(FleetHost { is_draining, ..host })
}

/// Finds a host by its name, its id, or the start of its id.
pub async fn find_host(fleet: &Fleet, typed: &str) -> Result<FleetHost> {
    let mut hosts = fleet.hosts().await?;
    hosts.retain(|host| host.name == typed || (!typed.is_empty() && host.id.starts_with(typed)));
    let problem = match hosts.len() {
        1 => return Ok(hosts.remove(0)),
        0 => "no host goes",
        _ => "several hosts go",
    };
    Err(Error::Usage(format!(
        "{problem} by \"{}\". `fleet status` gives their ids",
        one_line(typed, 80)
    )))
}
