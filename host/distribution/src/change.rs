//! Says how one version of a plugin differs from the one that it replaces.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use semver::Version;
use serde::Serialize;
use similar::TextDiff;

use hermes_core::pattern::Manifest;
use hermes_core::tools::is_covered;
use hermes_wasm::skill::{SKILL_FILE, Skill};
use hermes_wasm::{Plugin, powers};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Change {
    direction: Direction,
    from: String,
    to: String,
    newly_asks_for: Manifest,
    /// The diff covers a Markdown pattern's text and files, in the unified form.
    pub diff: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
enum Direction {
    Upgrade,
    Downgrade,
    /// The versions are the same, or have no order.
    Replacement,
}

impl Change {
    /// `old` is still installed. If it does not load, all that `new` asks for counts as new.
    pub fn between(old: &Plugin, new: &Plugin, new_skill: Option<&Skill>) -> Self {
        let old_skill = old.skill().unwrap_or_default();
        let [old, new] = &[old, new].map(|plugin| {
            plugin.loaded.as_ref().map(|usable| usable.manifest.clone()).unwrap_or_default()
        });
        Self {
            direction: direction(&old.version, &new.version),
            from: old.version.clone(),
            to: new.version.clone(),
            newly_asks_for: beyond(new, old),
            diff: new_skill.map(|new| diff(old_skill.as_ref(), new)),
        }
    }

    pub fn headline(&self) -> String {
        let Self { from, to, .. } = self;
        let step = match self.direction {
            Direction::Upgrade => format!("upgrading from {from} to {to}"),
            Direction::Downgrade => format!("downgrading from {from} to the older {to}"),
            Direction::Replacement if from.is_empty() || to.is_empty() => "replacing it".into(),
            Direction::Replacement if from == to => format!("replacing {from} with another {to}"),
            Direction::Replacement => format!("replacing {from} with {to}"),
        };
        format!("{step}. It newly asks for: {}", powers(&self.newly_asks_for))
    }
}

fn direction(from: &str, to: &str) -> Direction {
    match version(from).zip(version(to)).map(|(from, to)| to.cmp_precedence(&from)) {
        Some(Ordering::Greater) => Direction::Upgrade,
        Some(Ordering::Less) => Direction::Downgrade,
        _ => Direction::Replacement,
    }
}

/// Parses a version, and also takes `v2`, `1.10` and `2026.01.05`.
fn version(text: &str) -> Option<Version> {
    let text = text.trim_start_matches(['v', 'V']);
    let (numbers, rest) = text.split_at(text.find(['-', '+']).unwrap_or(text.len()));
    let numbers: Vec<u64> = numbers.split('.').map(|it| it.parse().ok()).collect::<Option<_>>()?;
    let at = |index: usize| numbers.get(index).copied().unwrap_or(0);
    Version::parse(&format!("{}.{}.{}{rest}", at(0), at(1), at(2))).ok()
}

fn beyond(new: &Manifest, old: &Manifest) -> Manifest {
    let added = |new: &[String], old: &[String]| {
        new.iter().filter(|it| !old.contains(it)).cloned().collect()
    };
    Manifest {
        tools: new.tools.iter().filter(|tool| !is_covered(tool, &old.tools)).cloned().collect(),
        models: added(&new.models, &old.models),
        origins: added(&new.origins, &old.origins),
        secrets: added(&new.secrets, &old.secrets),
        max_cost_usd: new.max_cost_usd.filter(|_| new.max_cost_usd > old.max_cost_usd),
        ..Manifest::default()
    }
}

fn diff(old: Option<&Skill>, new: &Skill) -> String {
    let (old, new) = (old.map(contents).unwrap_or_default(), contents(new));
    let mut patch = String::new();
    for path in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
        let sides = [old.get(path).copied(), new.get(path).copied()];
        let [from, to] = [(0, "a"), (1, "b")].map(|(side, top)| match sides[side] {
            Some(_) => format!("{top}/{}", path.escape_debug()),
            None => "/dev/null".into(),
        });
        match sides.map(|bytes| std::str::from_utf8(bytes.unwrap_or_default())) {
            _ if sides[0] == sides[1] => {}
            [Ok(before), Ok(after)] if !before.contains('\0') && !after.contains('\0') => {
                let lines = TextDiff::configure().timeout(DIFF_TIME).diff_lines(before, after);
                patch += &format!("--- {from}\n+++ {to}\n{}", lines.unified_diff());
            }
            _ => patch += &format!("Binary files {from} and {to} differ\n"),
        }
    }
    patch
}

fn contents(skill: &Skill) -> BTreeMap<&str, &[u8]> {
    let files = skill.files.iter().map(|file| (file.path.as_str(), &file.bytes[..]));
    files.chain([(SKILL_FILE, skill.document.as_bytes())]).collect()
}

/// If a file's diff takes longer than this, it is still right, but may not be the shortest.
const DIFF_TIME: Duration = Duration::from_secs(1);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_are_compared_as_numbers() {
        for (older, newer) in [
            ("1.9", "1.10"),
            ("v1", "1.0.1"),
            ("2.0.0-rc.1", "2.0.0"),
            ("2026.01.09", "2026.02.01"),
        ] {
            assert_eq!(direction(older, newer), Direction::Upgrade);
            assert_eq!(direction(newer, older), Direction::Downgrade);
        }
        for (from, to) in [("1.0", "1.0.0+other"), ("", "1"), ("spring", "autumn")] {
            assert_eq!(direction(from, to), Direction::Replacement);
        }
    }
}
