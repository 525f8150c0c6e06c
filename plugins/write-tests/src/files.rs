//! Which files are tests.

use hermes_plugin_sdk::{ToolCall, workspace};

/// Words of a folder's or a file's name, as in `__tests__`, `cart.spec.ts` and `CartTest.java`.
const TEST_WORDS: &[&str] = &[
    "test", "tests", "spec", "specs", "testdata", "conftest", "unittest", "unittests", "e2e",
    "fixtures", "mocks", "snapshots", "cypress",
];
/// Output that a test run leaves behind.
const SCRATCH_WORDS: &[&str] = &["coverage", "htmlcov", "pycache"];
const TEST_MODULE: &[u8] = b"#[cfg(test)]";

pub fn is_test(path: &str) -> bool {
    has_word(&in_project(path), TEST_WORDS)
}

/// Where a command may put what is no part of the project.
pub fn is_scratch(path: &str) -> bool {
    let inside = in_project(path);
    let is_temporary = ["/tmp/", "/dev/", "$TMPDIR/"].iter().any(|place| path.starts_with(place));
    (is_temporary && inside.len() <= 1 && !is_listed(&inside)) || has_word(&inside, SCRATCH_WORDS)
}

/// Rust keeps unit tests in the file that they test, by custom at its end. So a call may change a
/// Rust file if all before its test module stays as it is.
pub fn edits_inline_tests(path: &str, call: &ToolCall) -> bool {
    let edit = || {
        let before = workspace::read_file(&joined(&in_project(path))).ok()?.into_bytes();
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
    path.ends_with(".rs") && edit() == Some(true)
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

/// The parts of a path from the task's folder on, so that a project in `~/tests/shop` is not all
/// tests. A plugin is not told where that folder is. So of an absolute path, this takes the longest
/// tail that starts at something in the folder and, for a new folder, the last part or two.
fn in_project(path: &str) -> Vec<&str> {
    let mut parts = Vec::new();
    for part in path.split('/') {
        match part {
            "" | "." => {}
            ".." => _ = parts.pop(),
            name => parts.push(name),
        }
    }
    if !path.starts_with(['/', '$']) {
        return parts;
    }
    let tails = || (0..parts.len()).map(|start| &parts[start..]);
    let exists = |tail: &&[&str]| workspace::read_file(&joined(tail)).is_ok();
    let is_new_test_folder = |tail: &&[&str]| tail.len() <= 3 && has_word(&tail[..1], TEST_WORDS);
    let tail = (tails().find(exists))
        .or_else(|| tails().find(|tail| is_listed(tail)))
        .or_else(|| tails().find(is_new_test_folder))
        .or_else(|| tails().next_back());
    tail.unwrap_or_default().to_vec()
}

/// Whether the first part is in the task's folder.
fn is_listed(parts: &[&str]) -> bool {
    let entries = workspace::list_folder(".").unwrap_or_default();
    entries.iter().any(|entry| parts.first() == Some(&entry.name.as_str()))
}

fn joined(parts: &[&str]) -> String {
    parts.iter().fold(String::from("."), |path, part| path + "/" + part)
}

fn has_word(names: &[&str], words: &[&str]) -> bool {
    names.iter().any(|name| words.iter().any(|word| name_has(name.as_bytes(), word.as_bytes())))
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
