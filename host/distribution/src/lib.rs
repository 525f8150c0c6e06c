//! This crate fetches, publishes, signs, installs and grants plugins.

mod change;
mod download;
mod fetch;
mod grants;
mod installer;
mod login;
mod oci;
mod repository;
mod shelf;
mod signature;
mod update;

pub use self::fetch::{Fetched, fetch, name_in};
pub use self::grants::{GrantWish, IN_THE_SANDBOX, LEAVES_THE_MACHINE, OUTSIDE, as_requested};
pub use self::installer::{Installer, Wanted, fetch_aloud, refusal};
pub use self::oci::publish;
pub use self::repository::is_repository;
pub use self::signature::{check_policy, sign, spoken_signer};
