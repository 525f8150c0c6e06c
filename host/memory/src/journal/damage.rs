//! This module finds what a crash or an editor may have done to the file.

use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::fs::FileExt;

use super::Journal;
use hermes_util::plain_text::without_bom;

impl Journal {
    /// Says whether the file ends, after this offset, in a line that was cut short.
    pub fn is_cut_after(&self, offset: u64) -> io::Result<bool> {
        let Some(file) = self.open()? else { return Ok(false) };
        // With this lock, no host is half way through a line.
        file.lock_shared()?;
        let end = self.lines(offset)?.try_fold(offset, |_, line| line.map(|it| it.span.end))?;
        let mut rest = [b' '; 4096];
        file.read_at(&mut rest, end)?;
        let rest = String::from_utf8_lossy(&rest);
        Ok(!without_bom(&rest).trim().is_empty())
    }

    pub fn is_utf16(&self) -> io::Result<bool> {
        let mut mark = [0; 2];
        self.open()?.map(|file| file.read_at(&mut mark, 0)).transpose()?;
        Ok(matches!(mark, [0xff, 0xfe] | [0xfe, 0xff]))
    }

    /// Says whether some event is in an encoding other than UTF-8, such as Windows-1252.
    pub fn has_lossy_event(&self) -> io::Result<bool> {
        self.lines(0)?
            .try_fold(false, |has, line| line.map(|it| has || (it.is_lossy && it.event.is_some())))
    }

    /// Returns the number of the line that starts at an offset.
    pub fn line_at(&self, offset: u64) -> io::Result<usize> {
        let Some(file) = self.open()? else { return Ok(1) };
        let (mut before, mut number) = (BufReader::new(file.take(offset)), 1);
        while before.skip_until(b'\n')? > 0 {
            number += 1;
        }
        Ok(number)
    }
}
