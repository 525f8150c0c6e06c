//! Decides which files are tests.

use hermes_plugin_sdk::{ToolCall, workspace};

/// These words mark a test in a folder's or a file's name, as in `__tests__`, `cart.spec.ts` and
/// `CartTest.java`.
const TEST_WORDS: &[&str] = &[
    "test", "tests", "spec", "specs", "testdata", "conftest", "unittest", "unittests", "e2e",
    "fixtures", "mocks", "snapshots", "cypress",
];
/// A test run leaves these files and folders behind.
const LEFTOVERS: &[&str] = &["coverage", ".coverage", "htmlcov", "__pycache__", ".pytest_cache"];
const TEST_MODULE: &[u8] = b"#[cfg(test)]";

/// This type stands for the task's folder. Only the part of a path inside the folder counts, so
/// that a project in `~/tests/shop` is not all tests. A plugin is not told where the folder is, but
/// the agent's calls show it.
pub struct Folder {
    /// The path ends in a slash, or is empty while it is unknown.
    pub path: String,
}

impl Folder {
    /// Takes the folder's place from the first absolute path that ends in one of its files.
    pub fn learn(&mut self, file: &str) {
        if self.path.is_empty() && file.starts_with('/') {
            let parts = parts(file);
            if let Some(start) = (0..parts.len()).find(|&start| is_file(&parts[start..])) {
                self.path = joined("", &parts[..start]) + "/";
            }
        }
    }

    pub fn has_test_at(&self, path: &str) -> bool {
        has_test_word(&self.inside(path))
    }

    /// Says whether the path is a place where a command may put what is no part of the project.
    pub fn has_scratch_at(&self, path: &str) -> bool {
        let inside = self.inside(path);
        let is_temporary = ["/tmp/", "/dev/", "$TMPDIR/"].iter().any(|it| path.starts_with(it));
        let is_outside = match self.path.as_str() {
            "" => !is_listed(&inside),
            folder => !path.starts_with(folder),
        };
        (is_temporary && is_outside) || inside.iter().any(|part| LEFTOVERS.contains(part))
    }

    /// Rust keeps unit tests in the file that they test, by custom at its end. So a call may change
    /// a Rust file if all before its test module stays as it is.
    pub fn has_inline_tests_for(&self, path: &str, call: &ToolCall) -> bool {
        let keeps_the_code = || {
            let before = workspace::read_file(&joined(".", &self.inside(path))).ok()?.into_bytes();
            let after = match call.text("content") {
                Some(content) => content.into_bytes(),
                None => {
                    let (old, new) = (call.text("old_string")?, call.text("new_string")?);
                    let at = position(&before, old.as_bytes())?;
                    [&before[..at], new.as_bytes(), &before[at + old.len()..]].concat()
                }
            };
            Some(before_tests(&before) == before_tests(&after))
        };
        path.ends_with(".rs") && keeps_the_code() == Some(true)
    }

    fn inside<'a>(&self, path: &'a str) -> Vec<&'a str> {
        if !path.starts_with(['/', '$']) {
            return parts(path);
        }
        if let Some(rest) = path.strip_prefix(&self.path).filter(|_| !self.path.is_empty()) {
            return parts(rest);
        }
        // The rest is a guess. It starts at the first part that is in the task's folder, or else
        // takes the file and the folder that holds it.
        let mut parts = parts(path);
        let start = (0..parts.len()).find(|&start| is_listed(&parts[start..]));
        parts.split_off(start.unwrap_or(parts.len().saturating_sub(2)))
    }
}

fn before_tests(source: &[u8]) -> &[u8] {
    // The attribute may also stand on an import, or on a module that has a file of its own.
    let opens_module = |at: &usize| {
        source[*at..].strip_prefix(TEST_MODULE).is_some_and(|rest| {
            let item = rest.trim_ascii_start();
            item.starts_with(b"mod ") && item.iter().find(|it| b"{;".contains(it)) != Some(&b';')
        })
    };
    source[..(0..source.len()).find(opens_module).unwrap_or(source.len())].trim_ascii_end()
}

fn parts(path: &str) -> Vec<&str> {
    let mut parts = Vec::new();
    for part in path.split('/') {
        match part {
            "" | "." => {}
            ".." => _ = parts.pop(),
            name => parts.push(name),
        }
    }
    parts
}

fn is_file(parts: &[&str]) -> bool {
    workspace::read_file(&joined(".", parts)).is_ok()
}

/// Says whether the first part is in the task's folder.
fn is_listed(parts: &[&str]) -> bool {
    let entries = workspace::list_folder(".").unwrap_or_default();
    entries.iter().any(|entry| parts.first() == Some(&entry.name.as_str()))
}

fn joined(start: &str, parts: &[&str]) -> String {
    parts.iter().fold(String::from(start), |path, part| path + "/" + part)
}

fn has_test_word(names: &[&str]) -> bool {
    names
        .iter()
        .any(|name| TEST_WORDS.iter().any(|word| name_has(name.as_bytes(), word.as_bytes())))
}

/// A word ends where the letters do, or at a capital: `latest` has no `test`, and `TestCart` has.
fn name_has(name: &[u8], word: &[u8]) -> bool {
    name.windows(word.len()).enumerate().any(|(at, window)| {
        let starts = at == 0
            || !name[at - 1].is_ascii_alphabetic()
            || (window[0].is_ascii_uppercase() && window[1].is_ascii_lowercase());
        let ends = !name.get(at + word.len()).is_some_and(u8::is_ascii_lowercase);
        starts && ends && window.eq_ignore_ascii_case(word)
    })
}

fn position(text: &[u8], part: &[u8]) -> Option<usize> {
    (0..text.len()).find(|&at| text[at..].starts_with(part))
}
