//! This module reads the values of a task's flags.

use clap::builder::{PossibleValuesParser, TypedValueParser};

use super::request::is_amount;
use crate::landing::{LandingWish, Reach};
use crate::parameters::check_label;
use hermes_util::files::expand_tilde;

pub fn dollars(text: &str) -> Result<f64, String> {
    let amount = text.trim_start_matches('$').parse().ok().filter(|usd| is_amount(*usd));
    amount.ok_or_else(|| "give an amount above 0, such as 2.50".into())
}

pub fn label(text: &str) -> Result<String, String> {
    check_label("label", text).map(|()| text.into())
}

/// Resolves a relative path from the current folder. Anything else is checked with the rest of the
/// task.
pub(super) fn repo_url(text: &str) -> std::io::Result<String> {
    let path = expand_tilde(text.as_ref());
    match !text.starts_with('/') && path.is_dir() {
        true => Ok(path.canonicalize()?.to_string_lossy().into()),
        false => Ok(text.into()),
    }
}

pub(super) fn landing() -> impl TypedValueParser<Value = LandingWish> {
    PossibleValuesParser::new(["commit", "push", "pr"])
        .map(|name| LandingWish::Reach(Reach::new(name == "push", name == "pr")))
}

pub(super) fn parameter(text: &str) -> Result<(String, String), String> {
    let (key, value) = text.split_once('=').ok_or("write it as KEY=VALUE, such as base=main")?;
    Ok((key.trim().into(), value.into()))
}
