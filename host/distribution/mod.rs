//! How plugins travel: fetching, publishing and signing them, and replacing one with another.

mod change;
mod download;
mod fetch;
mod login;
mod oci;
mod repository;
mod shelf;
mod signature;

pub use self::change::Change;
pub use self::download::verify_digest;
pub use self::fetch::{Fetched, fetch, name_in};
pub use self::oci::publish;
pub use self::shelf::Shelf;
pub use self::signature::{check_policy, sign, spoken_signer};
