//! This crate serves those who write plugins, and those who weigh one up before they install it.

mod build;
mod c;
mod cases;
mod checks;
mod compare;
mod component;
mod go;
mod javascript;
mod lint;
mod project;
mod scaffold;
mod stage_cases;
mod toolchain;

pub use self::build::{build, build_if_stale, last_saved};
pub use self::cases::test;
pub use self::checks::Failure;
pub use self::compare::{Comparison, compare, predecessor};
pub use self::lint::{lint, time_classify};
pub use self::project::{JsBackend, Kind, Language, Project};
pub use self::scaffold::scaffold;
