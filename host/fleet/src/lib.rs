//! This crate makes a host one of several. It has the store on PostgreSQL, the placement of tasks'
//! files among hosts, the duties of a member, and the import of a home's past.

mod door;
mod duties;
mod import;
mod placement;
mod plugins;
pub mod postgres;
mod roster;

use std::sync::Arc;

pub use self::duties::Duties;
pub use self::import::import;
use self::placement::AmongHosts;
pub use self::roster::{Roster, drain, find_host};
use crate::postgres::Fleet;
use hermes_config::{Config, ConfigSource, DATABASE_VARIABLE};
use hermes_engine::orchestrator::{Builder, Services, Storage};
use hermes_util::error::{Error, Result};

/// The membership says which store a home works with.
pub enum Membership {
    Alone,
    /// The home works with the fleet of the host that is serving it, if that host is in one.
    AsServed,
    /// The home works with the fleet whose database has this URL.
    At(String),
}

impl Membership {
    /// Builds a host's parts on that store. It also returns the fleet, if there is one.
    pub fn open(&self, builder: Builder) -> Result<(Services, Option<Arc<Fleet>>)> {
        let mut joined = None;
        let services = builder.services_on(|config, observer| {
            let url = match self {
                Self::Alone => None,
                Self::AsServed => door::knock(&config.home)?,
                Self::At(url) => Some(url.clone()),
            };
            let Some(url) = url else { return Ok(Storage::alone(config)) };
            let lease = Config::load(&config.home).unwrap_or_default().serve.lease;
            let home = config.home.in_fleet();
            let fleet = Arc::new(Fleet::new(&home, &url, lease, config.redactor.clone())?);
            let password_variable = fleet.password_variable();
            let config = ConfigSource { home, password_variable, ..config };
            let placement = AmongHosts {
                fleet: fleet.clone(),
                config: config.clone(),
                observer: observer.clone(),
            };
            joined = Some(fleet.clone());
            Ok(Storage { config, store: fleet, placement: Arc::new(placement) })
        })?;
        Ok((services, joined))
    }
}

/// Refuses a command that needs a fleet on a host that is in none.
pub fn require(fleet: &Option<Arc<Fleet>>) -> Result<&Fleet> {
    fleet.as_deref().ok_or_else(|| {
        Error::Usage(format!(
            "this host is in no fleet. Pass the database's URL to --database, or set {DATABASE_VARIABLE}"
        ))
    })
}
