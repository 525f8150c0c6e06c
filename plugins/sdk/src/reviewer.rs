//! This module lets a plugin judge the change of any pattern's run.
//!
//! Implement [`About`](crate::About) and [`Reviewer`], and name the type in
//! [`export_reviewer!`](crate::export_reviewer). [`workspace`](crate::workspace) has the diff and the
//! folder, and [`changed_lines`] reads a diff.

pub use bindings::exports::hermes::plugin::reviewer::{
    Advice, Finding, Guest as Reviewer, Opinion, Submission,
};

impl Opinion {
    /// Gives this advice if there are any findings, and otherwise lets the change proceed.
    pub fn on(findings: Vec<Finding>, advice: Advice) -> Self {
        let advice = if findings.is_empty() { Advice::Proceed } else { advice };
        Self { advice, findings, extra: Vec::new() }
    }
}

/// A diff adds or removes this line.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ChangedLine<'a> {
    pub path: &'a str,
    /// The line has this number in the new file, or was removed before the line that has it.
    pub number: u32,
    pub is_added: bool,
    pub text: &'a str,
}

impl ChangedLine<'_> {
    /// Makes a finding about this line.
    pub fn finding(&self, message: impl Into<String>) -> Finding {
        let (path, line) = (Some(self.path.into()), Some(self.number));
        Finding { path, line, message: message.into(), extra: Vec::new() }
    }
}

/// Returns the lines that a diff adds or removes.
pub fn changed_lines(diff: &str) -> impl Iterator<Item = ChangedLine<'_>> {
    let (mut path, mut number, mut is_in_header) = ("", 0_u32, true);
    diff.lines().filter_map(move |line| {
        if line.starts_with("diff --") {
            is_in_header = true;
        } else if line.starts_with("@@") {
            (number, is_in_header) = (first_new_line(line).unwrap_or(1), false);
        } else if is_in_header {
            path = path_in(line).unwrap_or(path);
        } else if line.starts_with(' ') {
            number = number.saturating_add(1);
        } else if let Some(text) = line.strip_prefix(['+', '-']) {
            let changed = ChangedLine { path, number, is_added: line.starts_with('+'), text };
            number = number.saturating_add(changed.is_added.into());
            return Some(changed);
        }
        None
    })
}

fn first_new_line(hunk_header: &str) -> Option<u32> {
    hunk_header.split_once(" +")?.1.split([',', ' ']).next()?.parse().ok()
}

fn path_in(header: &str) -> Option<&str> {
    let name = header.strip_prefix("+++ ").or(header.strip_prefix("--- "))?;
    let name = name.trim_end_matches('\t').trim_matches('"');
    name.strip_prefix("a/").or(name.strip_prefix("b/"))
}

#[doc(hidden)]
pub mod bindings {
    wit_bindgen::generate!({
        path: "../../wit",
        inline: "package hermes:sdk-reviewer; world reviews { export hermes:plugin/reviewer@1.2.0; }",
        world: "hermes:sdk-reviewer/reviews",
        with: { "hermes:plugin/types@1.2.0": crate::bindings::hermes::plugin::types },
        pub_export_macro: true,
        export_macro_name: "export_reviewer_world",
    });
}

/// Exports a type that implements [`About`](crate::About) and [`Reviewer`].
#[macro_export]
macro_rules! export_reviewer {
    ($plugin:ident) => {
        #[cfg(target_arch = "wasm32")]
        $crate::describing::export_about_world!($plugin with_types_in $crate::describing);
        #[cfg(target_arch = "wasm32")]
        $crate::reviewer::bindings::export_reviewer_world!($plugin with_types_in $crate::reviewer::bindings);
    };
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_that_looks_like_a_header_is_still_a_line() {
        let diff = "diff --git a/a b b/a b\n--- a/a b\t\n+++ b/a b\t\n@@ -7,2 +9,3 @@ x +1\n same\n\
                    -old\n+++ b/other\n+new\ndiff --git a/c b/c\n--- a/c\n+++ /dev/null\n\
                    @@ -1 +0,0 @@\n-gone\n";
        let lines: Vec<_> =
            changed_lines(diff).map(|it| (it.path, it.number, it.is_added, it.text)).collect();
        let expected = [
            ("a b", 10, false, "old"),
            ("a b", 10, true, "++ b/other"),
            ("a b", 11, true, "new"),
            ("c", 0, false, "gone"),
        ];
        assert_eq!(lines, expected);
    }
}
