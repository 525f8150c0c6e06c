//! This module reads and writes `memory.jsonl` itself. Whole lines are appended under a lock, and a
//! line never moves.

mod damage;
mod import;

use std::borrow::Cow;
use std::collections::HashSet;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;

use sha2::{Digest, Sha256};

pub use self::import::Imported;
use hermes_core::event::Event;
use hermes_core::record::{Record, erased_line, is_erased};
use hermes_util::files::{append_lines, private_file};
use hermes_util::plain_text::without_bom;

#[derive(Clone)]
pub struct Journal {
    path: PathBuf,
}

pub struct Line {
    pub span: Range<u64>,
    /// A malformed line has no event.
    pub event: Option<Event>,
    /// A line is lossy if bytes that are not UTF-8 were replaced in it.
    is_lossy: bool,
}

/// A cursor marks the place after one event. It notices if the file does not hold that event there
/// any more.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Cursor(pub String);

impl Journal {
    pub fn new(path: PathBuf) -> Self {
        Self { path }
    }

    pub fn append(&self, events: &[Event]) -> io::Result<()> {
        let mut file = private_file().read(true).append(true).open(&self.path)?;
        file.lock()?;
        let written = append_lines(&mut file, events);
        file.unlock().and(written)?;
        file.sync_data()
    }

    /// Appends those of the events that an interrupted try has not appended already.
    pub fn append_once(&self, mut events: Vec<Event>) -> io::Result<()> {
        let length = |event| serde_json::to_vec(event).map_or(0, |line| line.len() as u64 + 2);
        let tail = self.stamp()?.0.saturating_sub(events.iter().map(length).sum());
        let mut present = HashSet::new();
        for line in self.lines(tail)? {
            present.extend(line?.event.map(|event| event.text("eventId").to_owned()));
        }
        events.retain(|event| !present.contains(event.text("eventId")));
        self.append(&events)
    }

    /// Returns the lines from an offset on, except for blank ones and one that is still being
    /// written.
    pub fn lines(
        &self,
        mut offset: u64,
    ) -> io::Result<impl Iterator<Item = io::Result<Line>> + use<>> {
        let mut reader = self.open()?.map(|file| BufReader::with_capacity(64 << 10, file));
        if let Some(reader) = &mut reader {
            reader.seek(SeekFrom::Start(offset))?;
        }
        let mut next = move || {
            let Some(reader) = &mut reader else { return Ok(None) };
            loop {
                let (start, mut bytes) = (offset, Vec::new());
                offset += reader.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut bytes)? as u64;
                let text = String::from_utf8_lossy(&bytes);
                let event = serde_json::from_str(without_bom(&text)).ok();
                if event.is_none() && !bytes.ends_with(b"\n") && offset - start < LONGEST_LINE {
                    return Ok(None);
                }
                if !without_bom(&text).trim().is_empty() {
                    return Ok(Some(Line {
                        span: start..offset,
                        event,
                        is_lossy: matches!(text, Cow::Owned(_)),
                    }));
                }
            }
        };
        Ok(std::iter::from_fn(move || next().transpose()))
    }

    pub fn events_of(&self, task_id: &str, span: Range<u64>) -> io::Result<Vec<Event>> {
        let lines = self
            .lines(span.start)?
            .take_while(|line| line.as_ref().map_or(true, |it| it.span.start < span.end));
        let events = lines.filter_map(|line| line.map(|line| line.event).transpose());
        events.filter(|event| event.as_ref().map_or(true, |it| it.task_id == task_id)).collect()
    }

    /// Says whether the file still has the cursor's event, and returns the events after it, each
    /// with its own cursor. If the file lacks that event, all of the file's events are returned.
    pub fn after(
        &self,
        cursor: &Cursor,
    ) -> io::Result<(bool, impl Iterator<Item = (Event, Cursor)> + use<>)> {
        let events = |offset| {
            let with_cursor = |Line { span, event, .. }| {
                event.map(|event| (Cursor::at(span.start, &event), event))
            };
            io::Result::Ok(self.lines(offset)?.map_while(Result::ok).filter_map(with_cursor))
        };
        let mut rest = events(cursor.offset())?;
        let is_in_place = rest.next().is_some_and(|(found, _)| found == *cursor);
        if !is_in_place {
            rest = events(0)?;
        }
        Ok((
            is_in_place,
            rest.filter(|(_, event)| !is_erased(event)).map(|(cursor, event)| (event, cursor)),
        ))
    }

    /// Returns the cursor after the newest event.
    pub fn end(&self) -> io::Result<Cursor> {
        Ok(self.after(&Cursor::default())?.1.last().map(|(_, cursor)| cursor).unwrap_or_default())
    }

    /// Returns the file's length and time of change. A missing file counts as an empty one.
    pub fn stamp(&self) -> io::Result<(u64, i64)> {
        let Some(file) = self.open()? else { return Ok((0, 0)) };
        // A write sets the time before the length, and half way it would look like an edit.
        file.lock_shared()?;
        let metadata = file.metadata();
        let metadata = file.unlock().and(metadata)?;
        let seconds = metadata.mtime().wrapping_mul(1_000_000_000);
        Ok((metadata.len(), seconds.wrapping_add(metadata.mtime_nsec())))
    }

    /// Returns a digest that stands for this very file up to an offset. It is made from the file's
    /// identity and a sample of its bytes.
    pub fn fingerprint(&self, offset: u64) -> io::Result<String> {
        let Some(file) = self.open()?.filter(|_| offset > 0) else { return Ok(String::new()) };
        let mut digest = Sha256::new().chain_update(file.metadata()?.ino().to_le_bytes());
        let mut sample = vec![0; offset.min(4096) as usize];
        let last = offset - sample.len() as u64;
        for start in [0, last / 2, last] {
            let length = file.read_at(&mut sample, start)?;
            digest.update(&sample[..length]);
        }
        Ok(hex::encode(digest.finalize()))
    }

    /// Overwrites a task's lines where they stand, so that cursors and other writers are unharmed.
    pub fn erase(&self, task_id: &str, within: Range<u64>) -> io::Result<()> {
        let file = File::options().write(true).open(&self.path)?;
        for line in self.lines(within.start)? {
            let Line { span, event: Some(event), .. } = line? else { continue };
            if span.start >= within.end {
                break;
            }
            if event.task_id != task_id || matches!(Record::read(&event), Record::Forgotten(_)) {
                continue;
            }
            file.write_all_at(&erased_line(event, (span.end - span.start) as usize), span.start)?;
        }
        file.sync_data()
    }

    fn open(&self) -> io::Result<Option<File>> {
        match File::open(&self.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            other => other.map(Some),
        }
    }
}

impl Cursor {
    /// Makes a cursor from only those parts of a line that erasing leaves as they were.
    fn at(offset: u64, event: &Event) -> Self {
        Self(format!(
            "{offset} {} {}",
            hex::encode(&Sha256::digest(&event.task_id)[..8]),
            event.occurred_at
        ))
    }

    /// Returns where the line of the cursor's event starts.
    pub fn offset(&self) -> u64 {
        self.0.split(' ').next().and_then(|offset| offset.parse().ok()).unwrap_or(0)
    }

    /// Returns when the cursor's event occurred.
    pub fn time(&self) -> Option<&str> {
        self.0.splitn(3, ' ').nth(2)
    }
}

const LONGEST_LINE: u64 = 16 << 20;
