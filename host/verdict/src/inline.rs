//! Handles what belongs to the check but lies in a source file: Rust's test modules, doctests, test
//! functions that the report names, and comments that silence a checker.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;
use similar::{DiffTag, TextDiff};

use super::cases::{block, cases, spliced};
use super::report::Report;
use hermes_util::text::regex;

/// This finds the tests in one source file.
#[derive(Clone, Copy)]
pub struct Inline<'a> {
    extension: &'a str,
    reports: &'a [Report],
}

impl<'a> Inline<'a> {
    pub fn new(path: &'a Path, reports: &'a [Report]) -> Self {
        Self { extension: path.extension().and_then(|it| it.to_str()).unwrap_or(""), reports }
    }

    /// Returns the code of one version with the tests of another.
    pub fn mix(self, code: &str, tests: &str) -> String {
        let text_at = |text: &str, place: &Range<usize>| text[place.clone()].to_owned();
        let mut replacements = Vec::new();
        let (own, others) = (self.test_items(code), self.test_items(tests));
        let [own_text, mut other_text] = [(code, &own), (tests, &others)]
            .map(|(text, items)| items.iter().map(|it| text_at(text, it)).collect::<String>());
        if own_text != other_text {
            if own.is_empty() {
                replacements.push((code.len()..code.len(), format!("\n{other_text}")));
            }
            // A macro must be defined before its use, so all tests go where the last one was.
            for place in own.into_iter().rev() {
                replacements.push((place, std::mem::take(&mut other_text)));
            }
        }
        let other_comments = self.comments(tests);
        for (owner, place) in self.comments(code) {
            let Some(other) = other_comments.get(&owner) else { continue };
            let other = text_at(tests, other);
            if self.examples(&code[place.clone()]) != self.examples(&other) {
                replacements.push((place, other));
            }
        }
        spliced(code, replacements)
    }

    /// Returns the places of the items at the top level that are tests, or that only tests use.
    fn test_items(self, text: &str) -> Vec<Range<usize>> {
        let mut items: Vec<Range<usize>> = Vec::new();
        let starts = if self.extension == "rs" { &RUST_TEST } else { &TEST_ITEM };
        for start in starts.find_iter(text).map(|it| it.start()) {
            if items.last().is_some_and(|earlier| earlier.end > start) {
                continue;
            }
            let place = match self.extension {
                "rs" => rust_item(text, start),
                _ => Some(block(text, start)).filter(|it| self.is_reported(&text[it.clone()])),
            };
            items.extend(place);
        }
        items
    }

    /// A function such as `test_connection` may be code, so only a report can tell.
    fn is_reported(self, item: &str) -> bool {
        let mut reported = self.reports.iter().flat_map(|report| report.tests());
        let cases = cases(item);
        reported.any(|(_, test)| cases.iter().any(|case| test.is_called(&case.name)))
    }

    /// Returns the documentation of each item, by the item's name and its number among namesakes.
    fn comments(self, text: &str) -> BTreeMap<(String, usize), Range<usize>> {
        let comment = match self.extension {
            "rs" if text.contains("```") => &RUST_COMMENT,
            "py" if text.contains(">>>") => &PYTHON_STRING,
            _ => return BTreeMap::new(),
        };
        let owners: Vec<_> = OWNER.find_iter(text).collect();
        let owned = |place: Range<usize>| {
            let next = owners.partition_point(|it| it.start() < place.start);
            let owner = match self.extension {
                "rs" if text[place.clone()].trim_start().starts_with("//!") => None,
                "rs" => owners.get(next),
                _ => owners[..next].last(),
            };
            (owner.map_or("", |it| it.as_str()).to_owned(), place)
        };
        let mut found = BTreeMap::new();
        for (owner, place) in comment.find_iter(text).map(|it| owned(it.range())) {
            let namesakes = found.range((owner.clone(), 0)..(owner.clone(), usize::MAX)).count();
            found.insert((owner, namesakes), place);
        }
        found
    }

    /// Returns the doctests in a comment, or in a page of documentation.
    pub fn examples(self, text: &str) -> Vec<&str> {
        let example = if self.extension == "rs" { &RUST_EXAMPLE } else { &PYTHON_EXAMPLE };
        example.find_iter(text).map(|it| it.as_str()).collect()
    }
}

/// Returns the whole lines of the Rust item whose attribute starts at `start`.
fn rust_item(text: &str, start: usize) -> Option<Range<usize>> {
    let mut depth = 0;
    for token in RUST_TOKEN.find_iter(&text[start..]) {
        match token.as_str() {
            "{" | "(" | "[" => depth += 1,
            "}" | ")" | "]" => depth -= 1,
            _ => {}
        }
        if depth == 0 && matches!(token.as_str(), "}" | ";") {
            let rest = text[start + token.end()..].split_inclusive('\n').next().unwrap_or("");
            return Some(block(text, start).start..start + token.end() + rest.len());
        }
    }
    None
}

/// Returns the new text without the edits that do nothing but silence a linter or a type checker.
pub fn without_new_silencers(old: &str, new: &str) -> String {
    if SILENCER.find_iter(new).count() <= SILENCER.find_iter(old).count() {
        return new.into();
    }
    let [old, new] = [old, new].map(|text| text.split_inclusive('\n').collect::<Vec<_>>());
    let (diff, mut result) = (TextDiff::from_slices(&old, &new), String::new());
    for (tag, old_lines, new_lines) in diff.ops().iter().map(|op| op.as_tag_tuple()) {
        let (was, is) = (old[old_lines].concat(), new[new_lines].concat());
        let bare = SILENCER.replace_all(&is, "");
        let only_silences = tag != DiffTag::Equal
            && bare != is
            && bare.split_whitespace().eq(was.split_whitespace());
        result += if only_silences { &was } else { &is };
    }
    result
}

static RUST_TEST: LazyLock<Regex> =
    LazyLock::new(|| regex(r"(?m)^#\[(cfg\((all\()?test\b|(\w+::)?test\b)"));
static TEST_ITEM: LazyLock<Regex> =
    LazyLock::new(|| regex(r"(?m)^((async )?def test|class \w*Test|(it|test|describe)[.(])"));
/// Brackets in a string or a comment open nothing.
static RUST_TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r###"(?s)r##".*?"##|r#".*?"#|\br".*?"|"(\\.|[^"\\])*"|'(\\.|[^'\\])'|//[^\n]*|/\*.*?\*/|[\[\]{}();]"###,
    )
});
static OWNER: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"(?m)^[ \t]*((pub(\(\w+\))?|async|const|unsafe) )*(def|class|fn|struct|enum|trait|type|mod|impl|macro_rules!) ?\w*",
    )
});
static RUST_COMMENT: LazyLock<Regex> =
    LazyLock::new(|| regex(r"(?m)(^[ \t]*///.*\n)+|(^[ \t]*//!.*\n)+"));
static RUST_EXAMPLE: LazyLock<Regex> = LazyLock::new(|| regex(r"(?s)```.*?```"));
static PYTHON_STRING: LazyLock<Regex> = LazyLock::new(|| regex(r#"(?s)""".*?"""|'''.*?'''"#));
/// An example runs from its prompt to the next empty line.
static PYTHON_EXAMPLE: LazyLock<Regex> = LazyLock::new(|| regex(r">>> .*(\n[ \t]*\S.*)*"));
static SILENCER: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"(?x) \#\ ?(type:\ ?ignore | noqa | (mypy|pyright|pylint|ruff|flake8):).*
        | /[/*]\ ?(@ts-(ignore|nocheck|expect-error) | eslint-disable | biome-ignore | nolint).*
        | \#!?\[allow\(.*\)\]",
    )
});

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rusts_tests_and_doctests_are_swapped_whatever_their_strings_hold() {
        let source = |code, example, test| {
            format!(
                "/// ```\n/// {example}\n/// ```\npub fn f() {{ {code} }}\n\n#[cfg(test)]\nmod tests {{\n    \
                 const S: &str = r#\"\n}}\"#;\n    fn t() {{ {test}; '}}' }}\n}}\n\nfn after() {{}}\n"
            )
        };
        let inline = Inline::new(Path::new("lib.rs"), &[]);
        assert_eq!(inline.mix(&source(1, 2, 3), &source(4, 5, 6)), source(1, 5, 6));
        assert_eq!(
            inline.mix("fn f() {}\n", "#[test]\nfn t() {}\n"),
            "fn f() {}\n\n#[test]\nfn t() {}\n"
        );
    }

    #[test]
    fn a_docstring_is_a_test_only_where_its_examples_differ() {
        let source = |code, prose, value| {
            format!(
                "def f():\n    \"\"\"{prose}\n\n    >>> f()\n    {value}\n    \"\"\"\n    {code}\n"
            )
        };
        let inline = Inline::new(Path::new("calc.py"), &[]);
        assert_eq!(inline.mix(&source(1, 2, 3), &source(4, 2, 6)), source(1, 2, 6));
        assert_eq!(inline.mix(&source(1, 2, 3), &source(4, 5, 3)), source(1, 2, 3));
    }

    #[test]
    fn a_silencer_on_new_code_belongs_to_that_code() {
        let new = "# mypy: ignore-errors\na = 1\nx\nb = 2  # type: ignore\ny\nc = 3  # noqa\n";
        assert_eq!(
            without_new_silencers("a = 1\nx\nb = 2\ny\n", new),
            "a = 1\nx\nb = 2\ny\nc = 3  # noqa\n"
        );
    }
}
