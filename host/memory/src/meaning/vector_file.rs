//! This module caches one model's vectors. A search compares its text with every one of them, so
//! they lie in a flat file, which is read straight through.
//!
//! After a header come records of one size: a text's key, and its vector. The first record is the
//! model's. A key of 0 marks a record that has been erased.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use foldhash::{HashMap, HashSet};

use super::vector::{Model, Vector};
use hermes_util::files::private_file;

#[derive(Clone)]
pub struct VectorFile {
    pub path: PathBuf,
}

/// This holds the file while it is locked.
struct Opened {
    file: File,
    /// Each record has this size. It is `None` if the file has no header that can be read.
    size: Option<u64>,
}

impl VectorFile {
    /// Returns the query's cosine with each text that has a vector from this model, by the text's
    /// key.
    pub fn cosines(&self, model: &Model, query: &Vector) -> io::Result<HashMap<i64, f32>> {
        let mut cosines = HashMap::default();
        let file = match File::open(&self.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(cosines),
            file => file?,
        };
        file.lock_shared()?;
        let opened = Opened::new(file);
        if opened.is_of(model) {
            opened.each_record(|_, key, vector| {
                cosines.extend(query.cosine_with_bytes(vector).map(|cosine| (key, cosine)));
                Ok(())
            })?;
        }
        Ok(cosines)
    }

    /// If the file is another model's, or damaged, it is started afresh.
    pub fn add(&self, model: &Model, vectors: &[(i64, Vector)]) -> io::Result<()> {
        let file = private_file().read(true).write(true).open(&self.path)?;
        file.lock()?;
        let opened = Opened::new(file);
        let (mut bytes, mut end) = (Vec::new(), 0);
        match opened.size.filter(|_| opened.is_of(model)) {
            // A record that a crash has cut short is written over.
            Some(size) => end = HEADER + opened.count(size)? * size,
            None => {
                opened.file.set_len(0)?;
                let first = record(model.name_key, &model.sample);
                bytes = [&FORMAT[..], &(first.len() as u32).to_le_bytes(), &first].concat();
            }
        }
        bytes.extend(vectors.iter().flat_map(|(key, vector)| record(*key, vector)));
        opened.file.write_all_at(&bytes, end)
    }

    /// Overwrites the vectors of all other texts, since a vector gives much of its text away.
    pub fn retain(&self, keys: &HashSet<i64>) -> io::Result<()> {
        let file = match File::options().read(true).write(true).open(&self.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
            file => file?,
        };
        file.lock()?;
        let opened = Opened::new(file);
        if opened.size.is_none() {
            return opened.file.set_len(0);
        }
        opened.each_record(|offset, key, vector| match keys.contains(&key) {
            true => Ok(()),
            false => opened.file.write_all_at(&vec![0; size_of_val(&key) + vector.len()], offset),
        })
    }
}

impl Opened {
    fn new(file: File) -> Self {
        let mut header = [0; HEADER as usize];
        let is_known = file.read_exact_at(&mut header, 0).is_ok() && header.starts_with(FORMAT);
        let size = header.last_chunk().map(|size| u32::from_le_bytes(*size).into());
        Self { file, size: size.filter(|size| is_known && (8..1 << 20).contains(size)) }
    }

    fn is_of(&self, model: &Model) -> bool {
        let mut first = vec![0; self.size.unwrap_or(0) as usize];
        self.file.read_exact_at(&mut first, HEADER).is_ok()
            && split(&first).is_some_and(|(key, sample)| model.is(key, sample))
    }

    fn count(&self, size: u64) -> io::Result<u64> {
        Ok(self.file.metadata()?.len().saturating_sub(HEADER) / size)
    }

    /// Gives the offset, key and vector of each text.
    fn each_record(
        &self,
        mut visit: impl FnMut(u64, i64, &[u8]) -> io::Result<()>,
    ) -> io::Result<()> {
        let Some(size) = self.size else { return Ok(()) };
        let mut reader = BufReader::with_capacity(256 << 10, &self.file);
        reader.seek_relative((HEADER + size) as i64)?;
        let mut record = vec![0; size as usize];
        for number in 1..self.count(size)? {
            reader.read_exact(&mut record)?;
            if let Some((key, vector)) = split(&record).filter(|(key, _)| *key != 0) {
                visit(HEADER + number * size, key, vector)?;
            }
        }
        Ok(())
    }
}

impl Drop for Opened {
    /// Unlocks the file, because a child that is being started would otherwise share the lock for a
    /// moment.
    fn drop(&mut self) {
        _ = self.file.unlock();
    }
}

fn record(key: i64, vector: &Vector) -> Vec<u8> {
    [&key.to_le_bytes()[..], &vector.to_bytes()].concat()
}

fn split(record: &[u8]) -> Option<(i64, &[u8])> {
    record.split_first_chunk().map(|(key, vector)| (i64::from_le_bytes(*key), vector))
}

const FORMAT: &[u8; 8] = b"vectors1";
/// The header holds the format and the size of a record.
const HEADER: u64 = 12;
