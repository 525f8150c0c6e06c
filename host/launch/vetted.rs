//! Remembers that a program's version will do, since asking it takes a process of its own.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::lookup::find_program;
use crate::util::files::make_private_dir;
use crate::util::text::short_digest;

pub struct Vetting {
    /// A file in the cache, whose name stands for one program as it is now.
    mark: PathBuf,
    /// A script may start anything, so what it has said holds only for a moment.
    is_script: bool,
}

/// The mark of the script that has passed last, and when that was.
static LAST_SCRIPT: Mutex<Option<(PathBuf, Instant)>> = Mutex::new(None);

impl Vetting {
    /// `demand` is what the version is held to. `None` if the program cannot be read.
    pub fn of(program: &Path, demand: &str, cache: &Path) -> Option<Self> {
        let path = find_program(program).filter(|path| path.is_file())?;
        let (mut file, mut magic) = (File::open(path).ok()?, [0; 4]);
        file.read_exact(&mut magic).ok()?;
        let it = file.metadata().ok()?;
        let identity = (it.dev(), it.ino(), it.len(), it.ctime(), it.ctime_nsec(), demand);
        let name = format!("{}.vetted", short_digest(&format!("{identity:?}")));
        Some(Self { mark: cache.join(name), is_script: magic != *b"\x7fELF" })
    }

    pub fn is_script(&self) -> bool {
        self.is_script
    }

    pub fn has_passed(&self) -> bool {
        if !self.is_script {
            return self.mark.exists();
        }
        let last = LAST_SCRIPT.lock();
        last.as_ref().is_some_and(|(mark, time)| *mark == self.mark && time.elapsed() < MOMENT)
    }

    /// If this cannot be written, the program is asked again.
    pub fn pass(self) {
        if self.is_script {
            *LAST_SCRIPT.lock() = Some((self.mark, Instant::now()));
        } else {
            _ = self.mark.parent().map(make_private_dir);
            _ = File::create(&self.mark);
        }
    }
}

const MOMENT: Duration = Duration::from_secs(2);
