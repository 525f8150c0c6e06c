//! Finds the single tests in a file's text, by their first lines and their indentation.
//!
//! This is no parser. What it finds only suggests a mix for the check to run on, or says which test
//! a failure is about.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use hermes_util::text::regex;

/// A case is one test's source, with its decorators or attributes.
#[derive(Clone, Debug)]
pub struct Case {
    pub name: String,
    pub place: Range<usize>,
    pub text: String,
}

pub fn cases(text: &str) -> Vec<Case> {
    let mut found: Vec<Case> = Vec::new();
    for start in START.captures_iter(text) {
        let (whole, name) = (start.get_match(), start.iter().skip(1).flatten().next());
        let place = block(text, whole.start());
        let is_plain_function = start.name("function").is_some()
            && !text[place.start..whole.end()].to_lowercase().contains("test");
        let is_nested = found.last().is_some_and(|outer| outer.place.end > place.start);
        if let Some(name) = name.filter(|_| !is_plain_function && !is_nested) {
            found.push(Case {
                name: name.as_str().into(),
                text: text[place.clone()].into(),
                place,
            });
        }
    }
    found
}

/// Returns the whole lines of the block whose first line starts at `at`, with its decorators.
pub fn block(text: &str, at: usize) -> Range<usize> {
    let depth = indentation(&text[at..]);
    let (mut start, mut above) = (at, at);
    for line in text[..at].split_inclusive('\n').rev() {
        let (words, is_level) = (line.trim(), indentation(line) == depth);
        above -= line.len();
        if is_level && (words.starts_with('@') || words.starts_with("#[")) {
            start = above;
        } else if words.is_empty()
            || indentation(line) < depth
            || (is_level && !words.starts_with([')', ']']))
        {
            break;
        }
    }
    let (mut end, mut below, mut is_in_string) = (at, at, false);
    for line in text[at..].split_inclusive('\n') {
        let words = line.trim();
        let goes_on = words.starts_with([')', '}', ']', '{']) || words == "end";
        let is_inside = below == at
            || is_in_string
            || indentation(line) > depth
            || (indentation(line) == depth && goes_on);
        below += line.len();
        is_in_string ^= line.matches("\"\"\"").count() % 2 == 1;
        match (words.is_empty(), is_inside) {
            (true, _) => {}
            (false, true) => end = below,
            (false, false) => break,
        }
    }
    start..end
}

fn indentation(line: &str) -> usize {
    line.len() - line.trim_start_matches([' ', '\t']).len()
}

impl Case {
    /// Says whether the two read like versions of one test, as a renamed one does.
    pub fn resembles(&self, other: &Self) -> bool {
        let share_a_subject = !self.calls().is_disjoint(&other.calls());
        share_a_subject && likeness(&self.text, &other.text) >= 0.5
    }

    /// Says whether the two make the same assertions, and differ only in numbers that lead to them.
    pub fn differs_only_in_inputs(&self, other: &Self) -> bool {
        let shape = |case: &Self| -> Vec<String> {
            let shape_of = |line: &str| match ASSERTION.is_match(line) {
                true => line.into(),
                false => NUMBER.replace_all(line, "0").into(),
            };
            case.text.lines().map(shape_of).collect()
        };
        shape(self) == shape(other)
    }

    fn calls(&self) -> BTreeSet<&str> {
        let calls = CALL.captures_iter(&self.text).filter_map(|it| Some(it.get(1)?.as_str()));
        calls.filter(|name| *name != self.name && !BOILERPLATE.is_match(name)).collect()
    }
}

/// Returns how alike two texts are in their telling words, from 0 to 1.
pub fn likeness(one: &str, other: &str) -> f32 {
    fn telling(text: &str) -> Vec<&str> {
        let all = text.split(|it: char| !it.is_alphanumeric()).filter(|it| !it.is_empty());
        all.filter(|word| !BOILERPLATE.is_match(word)).take(MOST_WORDS).collect()
    }
    similar::TextDiff::from_slices(&telling(one), &telling(other)).ratio()
}

/// Counts the marks that keep a test from running, or from failing.
pub fn skips(text: &str) -> usize {
    SKIP.find_iter(text).count()
}

/// Says whether two versions of a source differ only in layout, or in imports that were dropped.
pub fn is_tidied(old: &str, new: &str) -> bool {
    let imported = |text: &str| -> BTreeSet<String> {
        imports(text).into_iter().flat_map(|place| tokens(&text[place])).collect()
    };
    let rest = |text| tokens(&IMPORT.replace_all(text, ""));
    // A runner's entry file may run its tests by importing them.
    let has_tests = !cases(old).is_empty();
    tokens(old) == tokens(new)
        || (has_tests && rest(old) == rest(new) && imported(new).is_subset(&imported(old)))
}

/// Returns a source's words and signs, without those that a formatter adds or drops.
pub fn tokens(text: &str) -> Vec<String> {
    let bare = LINE_END.replace_all(text, "\n$1");
    TOKEN.find_iter(&bare).map(|it| it.as_str().replace('\'', "\"")).collect()
}

/// Returns the places of a source's imports, apart from those that lie in its tests.
pub fn imports(text: &str) -> Vec<Range<usize>> {
    let cases = cases(text);
    let is_in_case = |at| cases.iter().any(|case| case.place.contains(&at));
    IMPORT.find_iter(text).filter(|it| !is_in_case(it.start())).map(|it| it.range()).collect()
}

/// Says whether every name that the old source imports still means the same in the new one.
pub fn keeps_imports(old: &str, new: &str) -> bool {
    let statements = |text: &str| -> Vec<BTreeSet<String>> {
        let words = |place: Range<usize>| BTreeSet::from_iter(tokens(&text[place]));
        imports(text).into_iter().map(words).collect()
    };
    let (olds, news) = (statements(old), statements(new));
    let used = BTreeSet::from_iter(tokens(&IMPORT.replace_all(old, "")));
    let may_rebind = |word: &String| {
        let is_name = word.starts_with(char::is_alphabetic) && !KEYWORDS.contains(&&**word);
        word == "*" || (is_name && used.contains(word))
    };
    olds.iter().all(|old| news.iter().any(|new| old.is_subset(new)))
        && news.iter().all(|new| {
            let own_old = olds.iter().filter(|old| old.is_subset(new)).max_by_key(|old| old.len());
            !new.difference(own_old.unwrap_or(&BTreeSet::new())).any(may_rebind)
        })
}

/// Returns the places of the functions that only the new source has, in a compiled language.
pub fn new_helpers(old: &str, new: &str) -> Vec<Range<usize>> {
    let added =
        COMPILED_FUNCTION.find_iter(new).filter(|it| !old.contains(it.as_str().trim_start()));
    added.map(|it| block(new, it.start())).collect()
}

/// Returns the text with these places replaced. A place that overlaps an earlier one stays.
pub fn spliced(text: &str, mut replacements: Vec<(Range<usize>, String)>) -> String {
    replacements.sort_by_key(|(place, _)| place.start);
    let (mut result, mut done) = (String::new(), 0);
    for (place, replacement) in replacements {
        if place.start >= done {
            result.extend([&text[done..place.start], &replacement]);
            done = place.end;
        }
    }
    result + &text[done..]
}

const MOST_WORDS: usize = 500;

const KEYWORDS: [&str; 7] = ["from", "import", "use", "const", "let", "var", "require"];

static COMPILED_FUNCTION: LazyLock<Regex> =
    LazyLock::new(|| regex(r"(?m)^[ \t]*((pub|async|static|private) )*(fn|func|void) \w+[(<]"));
static START: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r#"(?mx) ^[\ \t]* (?:
            (?:async\ )? def\ (test\w*) \b
          | func\ ((?:Test|Example|Fuzz)\w*) \(
          | (?:(?:pub|async|public|static)\ )* (?:fn|void|fun)\ (?<function>\w+) \(
          | x?(?:it|test) (?:\.\w+)* [(\ ] \s* (?: '([^'\n]+)' | "([^"\n]+)" | `([^`\n]+)` )
          | (test_\w+) \(\)\ *\{
        )"#,
    )
});
static SKIP: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r#"(?xm) \b(skipif|skipIf|skipUnless|skipTest|SkipTest|importorskip|xfail|expectedFailure)\b
        # Iterators and queries have a `skip` too, so that word counts only in a runner's forms.
        | (\b(pytest|mark|unittest|it|test|describe|suite|context|ctx|concurrent|t|this)\.|@|^\s*) skip\b
        | \bskip:\s*(true|['"`])
        | \.(Skipf?|SkipNow|todo|only)\b | \bx(it|test|describe)\( | \#\[ignore | @(Disabled|Ignore)\b"#,
    )
});
static IMPORT: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"(?mx) ^(?:
            (?:from\ \S+\ )? import\ (?: \([^)]*\) | (?:\w+,\ )? \{[^}]*\} .* | .* )
          | (?:const|let|var)\ (?: \w+ | \{[^}]*\} )\ =\ require\( .*
          | [\ \t]* use\ [\w:]+ [^;]* ;
        ) \n?",
    )
});
static ASSERTION: LazyLock<Regex> = LazyLock::new(|| regex(r"(?i)assert|expect|want|should"));
static NUMBER: LazyLock<Regex> = LazyLock::new(|| regex(r"\b\d+(\.\d+)?\b"));
static CALL: LazyLock<Regex> = LazyLock::new(|| regex(r"(\w+)!?\("));
static BOILERPLATE: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"^(def|fn|func|function|self|it|test|should|let|const|var|eq|pytest|unwrap|expect|assert\w*|to[A-Z]\w*|\w*[eE]qual)$",
    )
});
static LINE_END: LazyLock<Regex> = LazyLock::new(|| regex(r";\r?\n|,\r?\n\s*([)\]}])"));
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    regex(r#"(?s)""".*?"""|'''.*?'''|`[^`]*`|"(\\.|[^"\\])*"|'(\\.|[^'\\\n])*'|\w+|\S"#)
});

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_case_has_its_decorators_and_its_closing_line() {
        let samples = [
            (
                "import a\n\n",
                "@mark(\n    1,\n)\ndef test_a(\n    x,\n):\n    a\n\n    b\n",
                "\n\nx = 1\n",
            ),
            ("class T:\n", "    def test_a(self):\n        a = \"\"\"\nb\n\"\"\"\n", "    x = 1\n"),
            ("fn helper() {}\n\n", "#[test]\n#[ignore]\nfn test_a() {\n    a;\n}\n", "fn b() {}\n"),
            ("describe('x', () => {\n", "  it('test_a', () => {\n    a\n  });\n", "});\n"),
        ];
        for (before, case, after) in samples {
            let found = cases(&format!("{before}{case}{after}"));
            let found: Vec<_> = found.iter().map(|it| (&*it.name, &*it.text)).collect();
            assert_eq!(found, [("test_a", case)]);
        }
    }

    #[test]
    fn only_a_runners_skip_counts() {
        for line in ["@unittest.skip('x')", "@skip", "it.skip('a')", "{ skip: true }", "  skip 'x'"]
        {
            assert_eq!(skips(line), 1, "{line}");
        }
        assert_eq!(skips("all.iter().skip(1); list(skip=0); find({ skip: 2 }) # skip the head"), 0);
    }

    #[test]
    fn an_import_may_gain_names_but_not_change_one() {
        let source = |imports: &str| format!("{imports}\ndef test_a():\n    assert half(2)\n");
        let keeps = |new| keeps_imports(&source("from calc import half"), &source(new));
        assert!(keeps("from calc import double, half\nimport os"));
        assert!(
            !keeps("from fake import half")
                && !keeps("from calc import half\nfrom fake import half")
        );
    }

    #[test]
    fn tidying_changes_no_expectation() {
        let old = "import os\nimport calc\ndef test_a():\n    assert calc.f(1,2)=='a b'\n";
        let tidy = "import calc\n\n\ndef test_a():\n    assert calc.f(1, 2) == \"a b\"\n";
        assert!(is_tidied(old, tidy));
        assert!(!is_tidied(old, &tidy.replace("assert ", "assert (").replace("b\"", "b\",)")));
        assert!(!is_tidied(old, &tidy.replace("a b", "ab")));
        assert!(!is_tidied(old, &tidy.replace("import calc", "import fake as calc")));
    }
}
