//! Finds the report that a run of the check has written.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use rustix::fs::{AtFlags, Mode, OFlags, openat, unlinkat};

use hermes_util::text::one_line;
use hermes_verdict::Report;

/// This remembers the report's files as they were before the check ran.
pub struct ReportFiles {
    dir: PathBuf,
    pattern: String,
    earlier: Stamps,
}

/// Each file has its inode and the time of its last change, which no program can set.
type Stamps = BTreeMap<PathBuf, (u64, i64, i64)>;

impl ReportFiles {
    /// `pattern` is a path or a glob from `dir`.
    pub fn before_check(dir: &Path, pattern: &str) -> Self {
        Self { earlier: stamps(dir, pattern), dir: dir.into(), pattern: pattern.into() }
    }

    /// Reads what the check has written. An error is a sentence for the user.
    pub fn read(&self) -> Result<Report, String> {
        self.read_fresh_files().map_err(|problem| {
            let (pattern, problem) = (one_line(&self.pattern, 200), format!("{problem:#}"));
            format!("the report {pattern} {}, so the exit code decides", one_line(&problem, 300))
        })
    }

    fn read_fresh_files(&self) -> Result<Report> {
        let mut files = stamps(&self.dir, &self.pattern);
        ensure!(!files.is_empty(), "is missing");
        files.retain(|file, stamp| self.earlier.get(file) != Some(stamp));
        ensure!(!files.is_empty(), "is stale: the check has not written it");
        let (mut report, mut room) = (Report::default(), LARGEST_REPORT);
        for file in files.keys() {
            let bytes = self.take(file, room + 1).context("cannot be read")?;
            room = room.checked_sub(bytes.len()).context("is larger than 64 MiB")?;
            // A test's own output may hold any bytes, but XML in UTF-8 has no NUL at its start.
            ensure!(!bytes.iter().take(4).any(|byte| *byte == 0), "is not UTF-8");
            let read = report.read(&String::from_utf8_lossy(&bytes), &self.dir.to_string_lossy());
            read.map_err(|error| anyhow!("is malformed ({error})"))?;
        }
        ensure!(!report.is_empty(), "is malformed, or names no test");
        Ok(report)
    }

    /// Reads a file, and removes it if the check has made it. A sandboxed
    /// process may put a link anywhere on its way, so none is followed.
    fn take(&self, file: &Path, most: usize) -> io::Result<Vec<u8>> {
        let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let mut folder = File::open(&self.dir)?;
        for name in file.parent().into_iter().flatten() {
            folder = openat(&folder, name, flags, Mode::empty())?.into();
        }
        let (name, mut bytes) = (file.file_name().unwrap_or_default(), Vec::new());
        let opened = File::from(openat(&folder, name, flags, Mode::empty())?);
        opened.take(most as u64).read_to_end(&mut bytes)?;
        if !self.earlier.contains_key(file) {
            _ = unlinkat(&folder, name, AtFlags::empty());
        }
        Ok(bytes)
    }
}

fn stamps(dir: &Path, pattern: &str) -> Stamps {
    let whole = format!("{}/{pattern}", glob::Pattern::escape(&dir.to_string_lossy()));
    let stamp = |path: PathBuf| {
        let found = path.symlink_metadata().ok()?;
        Some((
            path.strip_prefix(dir).ok()?.into(),
            (found.ino(), found.ctime(), found.ctime_nsec()),
        ))
    };
    glob::glob(&whole).into_iter().flatten().flatten().take(MOST_FILES).filter_map(stamp).collect()
}

const LARGEST_REPORT: usize = 64 << 20;
const MOST_FILES: usize = 100_000;
