//! Works out what a change has done to each test that existed, and sets those edits apart from the
//! tests that it adds. A new test must never stand in for a weakened one.

use std::ops::Range;
use std::path::{Path, PathBuf};

use similar::{DiffOp, DiffTag, TextDiff};

use super::cases::{
    Case, cases, imports, keeps_imports, likeness, new_helpers, skips, spliced, tokens,
};
use super::change::{Swap, Swaps, has_tests_name};
use super::definitions::RemovedNames;
use hermes_git::{Content, TextChange};

/// This holds both sides of a file with tests. A source file has the old code on both.
pub struct TestText {
    path: PathBuf,
    old: String,
    new: String,
    is_added: bool,
}

pub struct Rewrites {
    files: Vec<TestText>,
    pub edits: Vec<Edit>,
    added: Vec<Placed>,
    /// Some file has dropped a use of a name that is gone from the code.
    pub follow_a_removal: bool,
}

/// An edit is what has become of one test that existed.
pub struct Edit {
    old: Placed,
    /// A deleted test has no successor.
    successor: Option<Placed>,
    /// The test has dropped a use of a name that is gone from the code.
    pub follows_a_removal: bool,
}

struct Placed {
    /// This is an index into the files.
    file: usize,
    case: Case,
}

impl TestText {
    pub fn of_file(TextChange { path, old, new }: &TextChange) -> Self {
        Self { is_added: *old == Content::Absent, ..Self::in_source(path, old.text(), new.text()) }
    }

    pub fn in_source(path: &Path, old: &str, new: &str) -> Self {
        Self { path: path.into(), old: old.into(), new: new.into(), is_added: false }
    }
}

impl Edit {
    pub fn name(&self) -> &str {
        &self.old.case.name
    }

    pub fn keeps_its_assertions(&self) -> bool {
        self.successor.as_ref().is_some_and(|new| self.old.case.differs_only_in_inputs(&new.case))
    }

    /// Returns the test's name from now on, unless it has been deleted or switched off.
    pub fn running_name(&self) -> Option<&str> {
        let new = &self.successor.as_ref()?.case;
        (skips(&new.text) <= skips(&self.old.case.text)).then_some(&new.name)
    }
}

impl Rewrites {
    pub fn new(files: Vec<TestText>, removed_names: &RemovedNames) -> Self {
        let placed = |side: fn(&TestText) -> &str| -> Vec<Placed> {
            let of =
                |(file, text)| cases(side(text)).into_iter().map(move |case| Placed { file, case });
            files.iter().enumerate().flat_map(of).collect()
        };
        let (mut olds, mut news) = (placed(|it| &it.old), placed(|it| &it.new));
        // A test that has only moved is no edit.
        olds.retain(|old| {
            let same = news.iter().position(|new| new.case.text.trim() == old.case.text.trim());
            same.map(|at| news.remove(at)).is_none()
        });
        let mut edits: Vec<Edit> = olds
            .into_iter()
            .map(|old| Edit { old, successor: None, follows_a_removal: false })
            .collect();
        let kinships: [fn(&Placed, &Placed) -> bool; 3] = [
            |old, new| old.case.name == new.case.name && old.file == new.file,
            |old, new| old.case.name == new.case.name,
            |old, new| old.case.resembles(&new.case),
        ];
        for is_kin in kinships {
            let orphans = edits.iter_mut().filter(|edit| edit.successor.is_none());
            for edit in orphans.take(MOST_COMPARED) {
                let kin = news.iter().enumerate().take(MOST_COMPARED);
                let closest = kin
                    .filter(|(_, new)| is_kin(&edit.old, new))
                    .map(|(at, new)| (likeness(&edit.old.case.text, &new.case.text), at))
                    .max_by(|one, other| one.0.total_cmp(&other.0));
                edit.successor = closest.map(|(_, at)| news.remove(at));
            }
        }
        for edit in &mut edits {
            let new = edit.successor.as_ref().map_or("", |it| &it.case.text);
            edit.follows_a_removal = removed_names.explain(&edit.old.case.text, new);
        }
        let follow_a_removal = files.iter().any(|it| removed_names.explain(&it.old, &it.new));
        Self { files, edits, added: news, follow_a_removal }
    }

    pub fn file_of(&self, edit: &Edit) -> &Path {
        &self.files[edit.old.file].path
    }

    fn successors(&self, file: usize) -> Vec<&Case> {
        let all = self.edits.iter().filter_map(|edit| edit.successor.as_ref());
        all.filter(|it| it.file == file).map(|it| &it.case).collect()
    }

    pub fn added_names(&self) -> impl Iterator<Item = &str> {
        self.added.iter().map(|it| it.case.name.as_str())
    }

    /// Says whether the files that existed have gained tests, and are otherwise as they were.
    pub fn are_only_additions(&self) -> bool {
        self.files.iter().enumerate().filter(|(_, file)| !file.is_added).all(|(number, file)| {
            let (added, olds) =
                (self.added.iter().filter(|it| it.file == number), cases(&file.old));
            // A namesake takes an old test's place, and `only` switches all others off.
            let is_harmless =
                |new: &Case| skips(&new.text) == 0 && olds.iter().all(|it| it.name != new.name);
            let places = added.clone().map(|it| (it.case.place.clone(), String::new()));
            added.clone().all(|it| is_harmless(&it.case))
                && keeps_imports(&file.old, &file.new)
                && tokens(&spliced(&file.new, places.chain(old_imports(file)).collect()))
                    == tokens(&file.old)
        })
    }

    /// Returns the swaps that leave out the added tests, and put back these edited ones.
    pub fn without_additions(&self, put_back: &[&Edit]) -> Swaps {
        let mut swaps = Swaps::new();
        for (number, file) in self.files.iter().enumerate() {
            let added: Vec<_> = self.added.iter().filter(|it| it.file == number).collect();
            let has_only_additions = added.len() == cases(&file.new).len();
            if file.is_added && has_only_additions {
                // Rewritten tests may need a new helper or new data.
                if has_tests_name(&file.path) || !added.is_empty() {
                    swaps.insert(file.path.clone(), Swap::Removed);
                }
                continue;
            }
            let mut replacements: Vec<_> =
                added.iter().map(|it| (it.case.place.clone(), stand_in(&it.case))).collect();
            if !added.is_empty() && !file.is_added {
                replacements.extend(old_imports(file));
                replacements.extend(helpers_of_added(file, self.successors(number)));
            }
            for edit in put_back {
                if let Some(new) = edit.successor.as_ref().filter(|it| it.file == number) {
                    replacements.push((new.case.place.clone(), edit.old.case.text.clone()));
                }
            }
            let text = match cases(&file.old).is_empty() && replacements.is_empty() {
                true => without_added_lines(&file.old, &file.new),
                false => spliced(&file.new, replacements),
            };
            if text != file.new {
                swaps.insert(file.path.clone(), Swap::Text(text));
            }
        }
        swaps
    }
}

/// Returns what takes an added test's place. Python allows no empty class.
fn stand_in(case: &Case) -> String {
    let indentation = &case.text[..case.text.len() - case.text.trim_start().len()];
    match case.text.contains(&format!("def {}(", case.name)) {
        true => format!("{indentation}pass\n"),
        false => String::new(),
    }
}

/// What only the added tests import would keep the whole file from loading on the old code.
fn old_imports(file: &TestText) -> Vec<(Range<usize>, String)> {
    let mut olds = imports(&file.old).into_iter().map(|place| &file.old[place]);
    let mut replacements: Vec<_> = imports(&file.new)
        .into_iter()
        .map(|place| (place, olds.next().unwrap_or_default().to_owned()))
        .collect();
    if let Some((_, last)) = replacements.last_mut() {
        last.extend(olds);
    }
    replacements
}

/// A new helper may not compile with the old code either. A renamed test is no helper.
fn helpers_of_added(file: &TestText, renamed: Vec<&Case>) -> Vec<(Range<usize>, String)> {
    let mut helpers = new_helpers(&file.old, &file.new);
    helpers.retain(|place| renamed.iter().all(|case| case.place != *place));
    helpers.into_iter().map(|place| (place, String::new())).collect()
}

/// In a file that has no single tests, new lines count as the added ones: all of them if other
/// lines have been rewritten, and otherwise those at the end.
fn without_added_lines(old: &str, new: &str) -> String {
    let [old, new] = [old, new].map(|text| text.split_inclusive('\n').collect::<Vec<_>>());
    let diff = TextDiff::from_slices(&old, &new);
    let has_rewrite =
        diff.ops().iter().any(|op| matches!(op.tag(), DiffTag::Delete | DiffTag::Replace));
    let is_added = |op: &&DiffOp| {
        op.tag() == DiffTag::Insert
            && !old.is_empty()
            && (has_rewrite || op.new_range().end == new.len())
    };
    diff.ops().iter().filter(|op| !is_added(op)).map(|op| new[op.new_range()].concat()).collect()
}

/// Past this many edited tests, the rest count as deleted and added.
const MOST_COMPARED: usize = 500;
