//! This module turns patches and an agent's edits into numbered lines.

use std::collections::HashMap;
use std::time::Duration;

use diffy::patch_set::{FileOperation, FilePatch, ParseOptions, PatchSet};
use serde::Serialize;
use serde_json::Value;
use similar::{ChangeTag, TextDiff};
use utoipa::ToSchema;

use hermes_core::changes::FileChange;
use hermes_engine::tasks::Diff;
use hermes_util::text::{clip, printable};

#[derive(Serialize, ToSchema)]
pub struct FileDiff {
    #[serde(flatten)]
    change: FileChange,
    #[serde(flatten)]
    body: Lines,
}

#[derive(Default, Serialize, ToSchema)]
pub struct Lines {
    lines: Vec<Line>,
    /// The notes say what the lines do not show, such as a new mode, or that some lines are left
    /// out.
    notes: Vec<String>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = DiffLine)]
struct Line {
    kind: Kind,
    /// The line had this number before the change, if it was there and the number is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    old: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    new: Option<usize>,
    text: String,
}

#[derive(Clone, Copy, PartialEq, Serialize, ToSchema)]
#[schema(as = DiffLineKind)]
#[serde(rename_all = "lowercase")]
enum Kind {
    Same,
    Added,
    Removed,
    /// Unchanged lines are skipped here.
    Gap,
}

/// Returns every changed file, even one that the patch says nothing of.
pub fn by_file(diff: Diff) -> Vec<FileDiff> {
    let (mut bodies, mut room) = (HashMap::<String, Lines>::new(), MOST_LINES);
    for patch in PatchSet::parse_bytes(&diff.exact_patch, ParseOptions::gitdiff()).flatten() {
        // A file that has become a link has two patches.
        let body = bodies.entry(path_of(&patch)).or_default();
        let earlier = body.lines.len();
        body.add_patch(&patch);
        body.cut_to(earlier + room.min(MOST_LINES_OF_A_FILE));
        room -= body.lines.len() - earlier;
    }
    let with_body = |change: FileChange| {
        let mut body = bodies.remove(&change.path).unwrap_or_default();
        if body.lines.is_empty() && body.notes.is_empty() {
            let has_lines = change.added + change.removed > 0;
            body.notes.push(if has_lines { LEFT_OUT } else { NO_LINES }.into());
        }
        body.mark_line_ends();
        FileDiff { change, body }
    };
    diff.files.into_iter().map(with_body).collect()
}

/// Returns what an `Edit`, `MultiEdit` or `Write` call means to do. The edit's place in the file is
/// not known.
pub fn of_call(tool: &str, input: &Value) -> Option<Lines> {
    let edits = match tool {
        "Edit" | "Write" => std::slice::from_ref(input),
        "MultiEdit" => input["edits"].as_array()?,
        _ => return None,
    };
    let mut body = Lines::default();
    for edit in edits {
        let new = edit["new_string"].as_str().or(edit["content"].as_str())?;
        body.add_edit(edit["old_string"].as_str().unwrap_or_default(), new);
        if edit["replace_all"] == true {
            body.notes.push("This replaces every occurrence.".into());
        }
    }
    body.cut_to(MOST_LINES_OF_A_FILE);
    body.mark_line_ends();
    Some(body)
}

fn path_of(patch: &FilePatch<'_, [u8]>) -> String {
    let path = match patch.operation() {
        FileOperation::Delete(path) | FileOperation::Create(path) => path,
        FileOperation::Modify { modified, .. } => modified,
        FileOperation::Rename { to, .. } | FileOperation::Copy { to, .. } => to,
    };
    // The path starts with git's `a/` or `b/`.
    String::from_utf8_lossy(path.get(2..).unwrap_or_default()).into()
}

impl Lines {
    fn add_patch(&mut self, patch: &FilePatch<'_, [u8]>) {
        let modes = [patch.old_mode(), patch.new_mode()];
        match modes.map(|mode| mode.map(|mode| format!("{mode:?}").to_lowercase())) {
            [Some(old), Some(new)] if old != new => {
                self.notes.push(format!("Its mode has changed from {old} to {new}."));
            }
            [None, Some(new)] if new != "regular" => self.notes.push(format!("Its mode is {new}.")),
            _ => {}
        }
        let Some(text) = patch.patch().as_text() else {
            return self.notes.push("It is a binary file.".into());
        };
        for hunk in text.hunks() {
            let (mut old, mut new) = (hunk.old_range().start().., hunk.new_range().start()..);
            if old.start > 1 {
                self.add_gap(&String::from_utf8_lossy(hunk.function_context().unwrap_or_default()));
            }
            for line in hunk.lines() {
                let (kind, old, new, bytes) = match line {
                    diffy::Line::Context(bytes) => (Kind::Same, old.next(), new.next(), bytes),
                    diffy::Line::Delete(bytes) => (Kind::Removed, old.next(), None, bytes),
                    diffy::Line::Insert(bytes) => (Kind::Added, None, new.next(), bytes),
                };
                if kind != Kind::Same && !bytes.ends_with(b"\n") {
                    let side = if kind == Kind::Added { "has" } else { "had" };
                    self.notes.push(format!("It {side} no newline at its end."));
                }
                self.lines.push(Line {
                    kind,
                    old,
                    new,
                    text: String::from_utf8_lossy(bytes).into(),
                });
            }
        }
    }

    fn add_edit(&mut self, old: &str, new: &str) {
        if !self.lines.is_empty() {
            self.add_gap("");
        }
        for change in
            TextDiff::configure().timeout(DIFF_TIME).diff_lines(old, new).iter_all_changes()
        {
            let kind = match change.tag() {
                ChangeTag::Equal => Kind::Same,
                ChangeTag::Delete => Kind::Removed,
                ChangeTag::Insert => Kind::Added,
            };
            self.lines.push(Line { kind, old: None, new: None, text: change.value().into() });
        }
    }

    fn add_gap(&mut self, heading: &str) {
        self.lines.push(Line {
            kind: Kind::Gap,
            old: None,
            new: None,
            text: heading.trim().into(),
        });
    }

    fn cut_to(&mut self, most: usize) {
        if self.lines.len() > most {
            self.notes.push(format!("{} more lines are left out here.", self.lines.len() - most));
            self.lines.truncate(most);
        }
    }

    /// Makes each line fit to show. A carriage return shows only in a file with mixed line ends.
    fn mark_line_ends(&mut self) {
        let is_mixed =
            self.lines.iter().any(|it| it.text.ends_with('\n') && !it.text.ends_with("\r\n"));
        let mut has_long_line = false;
        for Line { text, .. } in &mut self.lines {
            let (bare, mark) = match text.strip_suffix("\r\n") {
                Some(bare) => (bare, if is_mixed { "␍" } else { "" }),
                None => (text.trim_end_matches('\n'), ""),
            };
            let shown = clip(bare, LONGEST_LINE);
            has_long_line |= shown != bare;
            *text = printable(&shown) + mark;
        }
        if has_long_line {
            self.notes.push(format!("Lines are cut at {LONGEST_LINE} characters."));
        }
    }
}

const MOST_LINES: usize = 50_000;
const MOST_LINES_OF_A_FILE: usize = 20_000;
const LONGEST_LINE: usize = 2000;
const DIFF_TIME: Duration = Duration::from_millis(200);
const LEFT_OUT: &str = "Its lines cannot be shown here. The patch has them.";
const NO_LINES: &str = "No line has changed: it is empty, or only its permissions differ.";
