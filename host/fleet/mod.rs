//! Being one host of several: joining, the duties of a member, and moving a home's past in.
//!
//! The fleet's tables are in `store`, and what it means for a task's files is in `tasks`.

mod door;
mod duties;
mod import;
mod plugins;
mod roster;

use std::sync::Arc;

pub use self::duties::Duties;
pub use self::import::{Side, import};
pub use self::roster::{Roster, drain, find_host};
use crate::config::{Config, DATABASE_VARIABLE, Home};
use crate::store::{Fleet, Sqlite, Store};
use crate::util::error::{Error, Result};
use crate::util::redact::Redactor;

/// Which store a home works with.
#[derive(Clone, Default)]
pub enum Membership {
    #[default]
    Alone,
    /// The fleet of the host that serves the home now, if that is in one.
    AsServed,
    /// The fleet whose database has this URL.
    At(String),
}

impl Membership {
    pub fn open_store(&self, home: Home, redactor: &Redactor) -> Result<(Home, Arc<dyn Store>)> {
        let url = match self {
            Self::Alone => None,
            Self::AsServed => door::knock(&home)?,
            Self::At(url) => Some(url.clone()),
        };
        let Some(url) = url else {
            return Ok((home.clone(), Arc::new(Sqlite::new(&home, redactor.clone()))));
        };
        let (lease, home) = (Config::load(&home).unwrap_or_default().serve.lease, home.in_fleet());
        Ok((home.clone(), Arc::new(Fleet::new(&home, &url, lease, redactor.clone())?)))
    }
}

pub fn fleet_of(store: &dyn Store) -> Result<&Fleet> {
    store.fleet().ok_or_else(|| {
        Error::Usage(format!(
            "this host is in no fleet. Pass the database's URL to --database, or set {DATABASE_VARIABLE}"
        ))
    })
}
