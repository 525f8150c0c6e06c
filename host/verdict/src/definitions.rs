//! Finds the names that a change removes from the code. A test that goes with such a name goes with
//! its feature.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex::Regex;

use hermes_util::text::regex;

pub struct RemovedNames {
    /// This counts, for each name, how many more of it the old code has than the new.
    surplus: BTreeMap<String, i64>,
    /// A feature need not have a name of its own. Where the user has asked for a removal, any word
    /// that leaves the code counts, and not only a definition.
    is_removal_ordered: bool,
}

impl RemovedNames {
    pub fn new(task_text: &str) -> Self {
        let headline = task_text.trim_start().lines().next().unwrap_or_default();
        Self { surplus: BTreeMap::new(), is_removal_ordered: ORDER.is_match(headline) }
    }

    pub fn note_edit(&mut self, old: &str, new: &str) {
        for (text, weight) in [(old, 1), (new, -1)] {
            let mut names = defined(text);
            if self.is_removal_ordered {
                let words = WORD.find_iter(text).map(|it| it.as_str());
                names.extend(words.filter(|it| it.len() > 3 && !COMMON_WORDS.contains(it)));
            }
            for name in names {
                *self.surplus.entry(name.into()).or_default() += weight;
            }
        }
    }

    /// Tests import a module by its file's name.
    pub fn note_removed_module(&mut self, name: &str) {
        *self.surplus.entry(name.into()).or_default() += 1;
    }

    /// Says whether a test has dropped a use of a removed name on its way from `old` to `new`.
    pub fn explain(&self, old: &str, new: &str) -> bool {
        let words = |text| WORD.find_iter(text).map(|it| it.as_str()).collect::<BTreeSet<_>>();
        let is_removed = |name: &&str| self.surplus.get(*name).is_some_and(|surplus| *surplus > 0);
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
    let options = OPTION_READ.captures_iter(text).map(|it| it.extract::<1>().1[0]);
    names.extend(options.collect::<BTreeSet<_>>());
    // Short names meet by chance.
    names.retain(|name| name.len() > 2);
    names
}

const COMMON_WORDS: [&str; 8] =
    ["self", "this", "return", "function", "func", "const", "import", "assert"];

static ORDER: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"(?i)(^|[:,.]|\b(and|please|let's|(want|need|like|time|have|is) to))\s*(remove|drop|delete|retire|revert|stop supporting)\b",
    )
});
static WORD: LazyLock<Regex> = LazyLock::new(|| regex(r"--[\w-]+|\w+"));
/// This matches a function, a type, a constant, a field, an export, a method or a program's flag.
static DEFINITION: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r#"(?mxR) ^[\ \t]* (?:(?:pub(?:\(\w+\))?|export|default|async|unsafe|const)\ )*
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
/// Nothing but its use defines a field of an object of options.
static OPTION_READ: LazyLock<Regex> = LazyLock::new(|| {
    regex(r#"\b(?:opts?|options|config|settings|kwargs)(?:\.(?:get|pop)\(["']|\[["']|\.)(\w+)"#)
});

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_report_about_deleting_orders_no_removal() {
        let is_order = |text| RemovedNames::new(text).is_removal_ordered;
        assert!(is_order("Remove the cache") && is_order("We need to drop Python 2"));
        assert!(
            !is_order("Fix the failure to delete users") && !is_order("Unable to remove a tag")
        );
    }

    #[test]
    fn a_name_is_removed_once_nothing_defines_it() {
        let removals = [
            ("def legacy(a):\n", "def modern(a):\n"),
            ("def f(a, legacy: bool = False):\n", "def f(a):\n"),
            ("struct S {\r\n    pub legacy: u8,\r\n}\r\n", "struct S {}\r\n"),
            ("if (opt.legacy) use(opt.legacy)", "if (opt.modern) use()"),
        ];
        for (old, new) in removals {
            let mut names = RemovedNames::new("fix it");
            names.note_edit(old, new);
            assert!(
                names.explain("f(legacy)", "") && !names.explain("f(legacy)", "legacy"),
                "{old}"
            );
            names.note_edit("", old);
            assert!(!names.explain("f(legacy)", ""), "{old}");
        }
    }
}
