//! Finds the top-level sections of a component without parsing what is in them.

use wasmparser::BinaryReader;

pub struct Section<'a> {
    pub id: u8,
    /// The section's id is at this offset in the file.
    pub start: usize,
    pub contents: &'a [u8],
}

impl<'a> Section<'a> {
    pub fn reader(&self) -> BinaryReader<'a> {
        BinaryReader::new(self.contents, 0)
    }

    /// Returns the name and data of a custom section.
    pub fn custom(&self) -> Option<(&'a str, &'a [u8])> {
        let mut reader = Some(self.reader()).filter(|_| self.id == 0)?;
        let name = reader.read_string().ok()?;
        Some((name, &self.contents[reader.current_position()..]))
    }
}

/// Returns the sections, or `None` unless the bytes are a component whose sections are all whole.
pub fn sections(wasm: &[u8]) -> Option<Vec<Section<'_>>> {
    let mut reader = BinaryReader::new(wasm, 0);
    reader.read_bytes(8).ok().filter(|header| wasmparser::Parser::is_component(header))?;
    let mut sections = Vec::new();
    while !reader.eof() && sections.len() < MOST_SECTIONS {
        let (start, id) = (reader.current_position(), reader.read_u8().ok()?);
        let size = reader.read_var_u32().ok()?;
        sections.push(Section { id, start, contents: reader.read_bytes(size as usize).ok()? });
    }
    reader.eof().then_some(sections)
}

const MOST_SECTIONS: usize = 100_000;
