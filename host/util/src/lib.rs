//! This crate holds small helpers that know nothing of tasks.

pub mod blocking;
pub mod clock;
pub mod error;
#[cfg(feature = "testing")]
pub mod faults;
pub mod files;
pub mod json;
pub mod path;
pub mod plain_text;
pub mod redact;
pub mod share;
pub mod text;
pub mod tree;
pub mod url;

/// Returns settings under which property tests try the same cases on every run.
#[cfg(feature = "testing")]
pub fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config {
        cases,
        rng_seed,
        failure_persistence: None,
        ..Default::default()
    }
}
