//! Checks that the git on `PATH` obeys the host's precautions.

use tokio::process::Command;
use tokio::sync::OnceCell;

use super::call::{Call, CallError};
use super::git::{TIME_LIMIT, line};
use hermes_util::clock::within;
use hermes_util::text::one_line;

/// Refuses a git that would ignore the settings by which the host keeps hooks from running.
/// A git that is missing is no danger, and fails where it is needed.
pub async fn check_version() -> Result<(), CallError> {
    static NEW_ENOUGH: OnceCell<()> = OnceCell::const_new();
    let ask = async || match printed_version().await {
        Some(version) if is_new_enough(&version) => Ok(()),
        too_old_or_missing => Err(too_old_or_missing),
    };
    if let Err(Some(version)) = NEW_ENOUGH.get_or_try_init(ask).await {
        let (major, minor) = OLDEST_VERSION;
        let (found, needed) = (one_line(&version, 60), format!("{major}.{minor}"));
        return Err(CallError::TooOld { found, needed });
    }
    Ok(())
}

async fn printed_version() -> Option<String> {
    let mut command = Command::new("git");
    command.arg("version").current_dir("/");
    let call = Call::new("git version".into(), command, TIME_LIMIT);
    Some(line(&within(TIME_LIMIT, call.execute()).await?.ok()?))
}

fn is_new_enough(printed: &str) -> bool {
    let mut numbers = printed.split([' ', '.']).filter_map(|part| part.parse::<u32>().ok());
    numbers.next().zip(numbers.next()).is_some_and(|version| version >= OLDEST_VERSION)
}

/// This version of git is the first that takes both `GIT_CONFIG_COUNT` and `GIT_CONFIG_GLOBAL`.
const OLDEST_VERSION: (u32, u32) = (2, 32);
