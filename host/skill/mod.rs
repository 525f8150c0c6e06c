//! Markdown as a pattern: Agent Skills, slash commands and subagent files.
//!
//! [`read`] makes a [`Skill`] of a folder or a file. [`Skill::component`] puts it in a `.wasm`, and
//! [`Package`] finds it there again.

mod card;
mod files;
mod folder;
mod front_matter;
mod package;
mod tools;

pub use self::card::Card;
pub use self::files::{File, MOST_FILES, is_plain_path};
pub use self::folder::{Reading, from_text, is_markdown, is_skill, read};
pub use self::package::{Package, SHARED_CODE};

/// The text of a skill's folder.
pub const SKILL_FILE: &str = "SKILL.md";
/// Stands for the folder of a skill's files, in its text and in its plans.
pub const FOLDER_VARIABLE: &str = "${CLAUDE_SKILL_DIR}";

#[derive(Clone, Debug, PartialEq)]
pub struct Skill {
    pub card: Card,
    /// The Markdown with its front matter, with no BOM and with plain line ends.
    pub document: String,
    /// All that it brings besides, by path.
    pub files: Vec<File>,
}
