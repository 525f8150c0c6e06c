//! This module describes the files that a skill brings, and how a run gets them.

use std::fs::OpenOptions;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use super::Skill;
use hermes_util::files::make_private_dir;
use hermes_util::plain_text::decode_text;

pub const MOST_FILES: usize = 2000;
/// This limit holds for all of a skill's files together.
pub const MOST_BYTES: u64 = 32 << 20;

#[derive(Clone, Debug, PartialEq)]
pub struct File {
    /// The path is relative to the skill's folder.
    pub path: String,
    pub is_program: bool,
    pub bytes: Vec<u8>,
}

impl File {
    /// A script runs even if it has lost its mode, or gained Windows line ends, on its way here.
    pub(super) fn new(path: String, is_executable: bool, bytes: Vec<u8>) -> Self {
        let text = decode_text(&bytes, bytes.len()).ok();
        match text.filter(|text| text.starts_with("#!") || path.ends_with(".sh")) {
            Some(script) => Self { path, is_program: true, bytes: script.into() },
            None => Self { path, is_program: is_executable, bytes },
        }
    }

    /// Says whether the file is a program, or one that an interpreter runs.
    pub fn is_script(&self) -> bool {
        let endings = [".py", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl"];
        self.is_program || endings.iter().any(|end| self.path.ends_with(end))
    }
}

impl Skill {
    /// Writes the skill's text and files, read-only, into a new folder, for a task in `project`.
    pub fn unpack(&self, folder: &Path, project: &Path) -> io::Result<()> {
        let write = |path: &Path, is_program: bool, bytes: &[u8]| {
            make_private_dir(path.parent().unwrap_or(folder))?;
            let mode = if is_program { 0o500 } else { 0o400 };
            OpenOptions::new().write(true).create_new(true).mode(mode).open(path)?.write_all(bytes)
        };
        let text = self.card.with_variables(&self.document, folder, project);
        write(&self.card.text_in(folder), false, text.as_bytes())?;
        self.files.iter().try_for_each(|it| write(&folder.join(&it.path), it.is_program, &it.bytes))
    }
}

/// Says whether a path stays inside whichever folder it is joined to.
pub fn is_plain_path(path: &str) -> bool {
    !path.contains('\0') && path.split('/').all(|part| !["", ".", ".."].contains(&part))
}
