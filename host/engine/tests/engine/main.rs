//! These tests route, run and review tasks on SQLite and real git. A native runner stands for the
//! agent, and runs shell scripts.

mod agent;
mod calc;
mod checks;
mod endings;
mod forgetting;
#[path = "../../../wasm/tests/wasm/guest.rs"]
mod guest;
mod host;
mod landing;
mod limits;
mod plans;
#[path = "../../../git/tests/git/project.rs"]
#[allow(dead_code, reason = "the tests of hermes-git use the rest")]
mod project;
mod proof;
mod pruning;
mod queue;
mod routing;
mod weakening;
