//! This module makes a pattern of Markdown: Agent Skills, slash commands and subagent files.
//!
//! [`read`] makes a [`Skill`] of a folder or a file. [`Skill::component`] puts it in a `.wasm`, and
//! [`Package`] finds it there again.

mod card;
mod contents;
mod files;
mod folder;
mod front_matter;
mod inline;
mod package;
mod tools;

pub use self::card::Card;
pub use self::contents::Contents;
pub use self::files::{File, MOST_FILES, is_plain_path};
pub use self::folder::{Reading, Surroundings, from_text, is_markdown, is_skill, read, read_in};
pub use self::package::{Package, SHARED_CODE};

/// This file holds the text of a skill that is a folder.
pub const SKILL_FILE: &str = "SKILL.md";
/// This variable stands for the folder of the Claude Code plugin that a skill is a part of.
const ROOT_VARIABLE: &str = "${CLAUDE_PLUGIN_ROOT}";

#[derive(Clone, Debug, PartialEq)]
pub struct Skill {
    pub card: Card,
    /// The document is the Markdown with its front matter, with no BOM and with plain line ends.
    pub document: String,
    /// The skill brings these files besides its document, in the order of their paths.
    pub files: Vec<File>,
}
