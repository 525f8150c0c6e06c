//! Finds the names that a change removes from the code. A test that goes with such a name goes with
//! its feature.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex::Regex;

use hermes_util::text::regex;

/// This counts, for each name, how many more definitions the old code has than the new.
#[derive(Default)]
pub struct RemovedNames(BTreeMap<String, i64>);

impl RemovedNames {
    pub fn note_edit(&mut self, old: &str, new: &str) {
        for (text, weight) in [(old, 1), (new, -1)] {
            for name in defined(text) {
                *self.0.entry(name.into()).or_default() += weight;
            }
        }
    }

    /// Tests import a module by its file's name.
    pub fn note_removed_module(&mut self, name: &str) {
        *self.0.entry(name.into()).or_default() += 1;
    }

    /// Says whether a test has dropped a use of a removed name on its way from `old` to `new`.
    pub fn explain(&self, old: &str, new: &str) -> bool {
        let words = |text| WORD.find_iter(text).map(|it| it.as_str()).collect::<BTreeSet<_>>();
        let is_removed = |name: &&str| self.0.get(*name).is_some_and(|surplus| *surplus > 0);
        words(old).difference(&words(new)).any(is_removed)
    }
}

fn defined(text: &str) -> Vec<&str> {
    let mut names = Vec::new();
    for found in DEFINITION.captures_iter(text) {
        names.extend(found.iter().skip(1).flatten().map(|it| it.as_str()));
    }
    for signature in SIGNATURE.find_iter(text) {
        names.extend(OPTION.captures_iter(signature.as_str()).map(|it| it.extract::<1>().1[0]));
    }
    // Short names meet by chance.
    names.retain(|name| name.len() > 2);
    names
}

static WORD: LazyLock<Regex> = LazyLock::new(|| regex(r"--[\w-]+|\w+"));
/// This matches a function, a type, a constant, a field, an export, a method or a program's flag.
static DEFINITION: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r#"(?mx) ^[\ \t]* (?:(?:pub(?:\(\w+\))?|export|default|async|unsafe|const)\ )*
              (?:def|class|fn|func(?:\ \([^)]*\))?|function|struct|enum|trait|type|interface|mod)\ (\w+)
        | ^(?:(?:pub|export)\ )? (?:const|static|let|var)\ (\w+)
        | ^(\w+) (?::[^=\n]+)?\ =\x20
        | ^[\ \t]+ (?:pub\ )? (\w+)\??:\ [\w&].*[,;]$
        | \bexports\.(\w+)\ =
        | ^[\ \t]* (?:public|static)\ [\w<>\[\]\ ]*?\ (\w+)\(
        | ["'](--[a-z][\w-]+)["']"#,
    )
});
static SIGNATURE: LazyLock<Regex> = LazyLock::new(|| regex(r"(?s)\bdef \w+\(.*?\)( ->[^\n]*)?:"));
/// A caller names only those parameters that have a default.
static OPTION: LazyLock<Regex> = LazyLock::new(|| regex(r"(\w+)(?:: [^=,]+)? ?="));
