//! This module defines the values that a pattern takes from `--param`.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::reason::{Reason, ReasonCode};
use crate::remedy::Remedy;
use hermes_util::text::{one_line, suggestion};

/// A parameter is a value that a pattern takes with a task. The pattern finds it in the task's
/// context, as `param.NAME`.
#[derive(Clone, Debug, PartialEq, Serialize, utoipa::ToSchema)]
#[non_exhaustive]
pub struct Parameter {
    /// A name consists of ASCII letters, digits, `-` and `_`.
    pub name: String,
    /// The description says what the parameter means.
    pub description: String,
    /// Without a default, every task must give a value.
    pub default: Option<String>,
}

pub type Values = BTreeMap<String, String>;

impl Parameter {
    /// Makes a parameter that every task must give.
    pub fn new(name: impl Into<String>, description: impl Into<String>) -> Self {
        Self { name: name.into(), description: description.into(), default: None }
    }

    /// Returns the parameters that a manifest's `extra` declares.
    #[doc(hidden)]
    pub fn declared(extra: &[(String, String)]) -> Vec<Self> {
        let mut all = BTreeMap::<&str, Self>::new();
        for (key, value) in extra {
            let Some(rest) = key.strip_prefix(PREFIX) else { continue };
            let (name, part) = rest.split_once('.').unwrap_or((rest, ""));
            let parameter = all.entry(name).or_insert_with(|| Self::new(name, ""));
            match part {
                "" => parameter.description.clone_from(value),
                "default" => parameter.default = Some(value.clone()),
                _ => {}
            }
        }
        all.into_values().collect()
    }
}

/// Returns the given values and the defaults, or says what is missing or unknown.
pub fn complete(pattern: &str, declared: &[Parameter], given: &Values) -> Result<Values, Reason> {
    let invalid = |cause: String| Reason::new(ReasonCode::InvalidTask, cause);
    let names = || declared.iter().map(|parameter| parameter.name.as_str());
    if let Some(unknown) = given.keys().find(|key| !names().any(|name| name == *key)) {
        let (guess, known) = (suggestion(unknown, names()), names().collect::<Vec<_>>().join(", "));
        return Err(match known.is_empty() {
            true => invalid(format!("the pattern {pattern} takes no parameter."))
                .with(Remedy::DropParameter { name: unknown.clone() }),
            false => invalid(format!(
                "the pattern {pattern} has no parameter {unknown:?}.{guess} It takes: {known}"
            )),
        });
    }
    let value = |Parameter { name, description, default }: &Parameter| {
        let missing = || {
            invalid(format!("the pattern {pattern} needs the parameter {name} ({description})."))
                .with(Remedy::GiveParameter { name: name.clone() })
        };
        Ok((name.clone(), given.get(name).or(default.as_ref()).cloned().ok_or_else(missing)?))
    };
    declared.iter().map(value).collect()
}

pub fn as_context(values: &Values) -> impl Iterator<Item = (String, String)> {
    values.iter().map(|(name, value)| (format!("{PREFIX}{name}"), value.clone()))
}

pub fn check_values(values: &Values) -> Result<(), String> {
    if values.len() > MOST_PARAMETERS || values.values().any(|value| value.len() > LONGEST_VALUE) {
        return Err(format!(
            "a task takes at most {MOST_PARAMETERS} parameters of {LONGEST_VALUE} bytes. Put more in a file"
        ));
    }
    values.keys().try_for_each(|name| check_label("parameter", name))
}

/// Checks the name of a parameter or a stage.
pub fn check_label(what: &str, name: &str) -> Result<(), String> {
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "-_".contains(letter);
    match (1..=40).contains(&name.len()) && name.chars().all(is_plain) {
        true => Ok(()),
        false => Err(format!(
            "\"{}\" cannot name a {what}. Use up to 40 ASCII letters, digits, '-' and '_'",
            one_line(name, 60)
        )),
    }
}

const PREFIX: &str = "param.";
pub const MOST_PARAMETERS: usize = 50;
const LONGEST_VALUE: usize = 10_000;
