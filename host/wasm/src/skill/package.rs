//! This module packs a skill into a component, which holds the shared code and then the skill in
//! custom sections.

use wasm_encoder::{ComponentSection, CustomSection};

use super::Skill;
use super::card::Card;
use super::files::{File, MOST_FILES, is_plain_path};
use crate::sections::sections;

pub const SHARED_CODE: &[u8] = include_bytes!("../../bundled/markdown-pattern.wasm");

const CARD: &str = "hermes:skill/card";
const DOCUMENT: &str = "hermes:skill/document";
/// In a section's name, the file's path follows either of these prefixes.
const FILE: &str = "hermes:skill/file/";
const PROGRAM: &str = "hermes:skill/program/";

impl Skill {
    /// The same skill gives the same bytes, wherever and whenever it was read.
    pub fn component(&self) -> Vec<u8> {
        let mut wasm = with_text(SHARED_CODE, &self.card, &self.document);
        for File { path, is_program, bytes } in &self.files {
            append(
                &mut wasm,
                &format!("{}{path}", if *is_program { PROGRAM } else { FILE }),
                bytes,
            );
        }
        wasm
    }
}

fn with_text(code: &[u8], card: &Card, document: &str) -> Vec<u8> {
    let mut wasm = code.to_vec();
    append(&mut wasm, CARD, serde_json::json!(card).to_string().as_bytes());
    append(&mut wasm, DOCUMENT, document.as_bytes());
    wasm
}

fn append(wasm: &mut Vec<u8>, name: &str, data: &[u8]) {
    CustomSection { name: name.into(), data: data.into() }.append_to_component(wasm);
}

/// A package gives the parts of a component that holds a skill.
pub struct Package<'a> {
    /// The code is a whole component by itself, and is all that there is to compile.
    pub code: &'a [u8],
    pub card: Card,
    pub document: &'a str,
    files: Vec<PackedFile<'a>>,
}

struct PackedFile<'a> {
    path: &'a str,
    is_program: bool,
    bytes: &'a [u8],
}

impl<'a> Package<'a> {
    /// Returns `None` for a file that holds no skill. Anybody may have made these bytes, so the
    /// paths in them are checked.
    pub fn open(wasm: &'a [u8]) -> Result<Option<Self>, String> {
        let sections = sections(wasm).unwrap_or_default();
        let Some(first) = sections.iter().position(|it| matches!(it.custom(), Some((CARD, _))))
        else {
            return Ok(None);
        };
        let damaged = |what: &str| format!("the skill in it is damaged: {what}. Build it again");
        let (mut card, mut document, mut files) = (None, None, Vec::new());
        for section in &sections[first..] {
            let (name, bytes) = section.custom().ok_or_else(|| damaged("code follows it"))?;
            if name == CARD {
                card = serde_json::from_slice(bytes).ok();
            } else if name == DOCUMENT {
                document = std::str::from_utf8(bytes).ok();
            } else if let Some(path) = name.strip_prefix(FILE).or(name.strip_prefix(PROGRAM)) {
                if !is_plain_path(path) {
                    return Err(damaged(&format!("the path {path:?} leads out of its folder")));
                }
                files.push(PackedFile { path, is_program: name.starts_with(PROGRAM), bytes });
            }
        }
        if files.len() > MOST_FILES {
            return Err(damaged(&format!("it has more than {MOST_FILES} files")));
        }
        let is_safe = |card: &Card| card.text_path.as_deref().is_none_or(is_plain_path);
        Ok(Some(Self {
            code: &wasm[..sections[first].start],
            card: card.filter(is_safe).ok_or_else(|| damaged("its card cannot be read"))?,
            document: document.ok_or_else(|| damaged("its text cannot be read"))?,
            files,
        }))
    }

    /// Returns a component that loads as this one does, and has none of the skill's files.
    pub fn without_files(&self) -> Vec<u8> {
        with_text(self.code, &self.card, self.document)
    }

    pub fn into_skill(self) -> Skill {
        let own = |PackedFile { path, is_program, bytes }| File {
            path: path.into(),
            is_program,
            bytes: bytes.into(),
        };
        let files = self.files.into_iter().map(own).collect();
        Skill { card: self.card, document: self.document.into(), files }
    }
}
