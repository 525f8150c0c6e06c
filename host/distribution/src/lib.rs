//! This crate fetches, publishes, signs, installs and grants plugins.

mod batch;
mod change;
mod collection;
mod download;
mod fetch;
mod grants;
mod installer;
mod login;
mod oci;
mod repository;
mod set;
mod shelf;
mod signature;
mod update;

pub use self::collection::Collection;
pub use self::fetch::{Fetched, Found, fetch, find, name_in};
pub use self::grants::{GrantWish, IN_THE_SANDBOX, LEAVES_THE_MACHINE, OUTSIDE, as_requested};
pub use self::installer::{Installed, Installer, Wanted, refusal, tell_of};
pub use self::oci::publish;
pub use self::repository::is_repository;
pub use self::set::PluginSet;
pub use self::signature::{check_policy, sign, spoken_signer};
