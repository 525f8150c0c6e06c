//! Remembers that a program's version will do, since asking it takes a process of its own.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::lookup::find_program;
use hermes_util::files::make_private_dir;
use hermes_util::text::short_digest;

pub struct Vetting {
    /// The mark is a file in the cache, whose name stands for one program in its current state.
    mark: PathBuf,
    /// A script or a version manager's shim may start anything, so what it has said holds only for a moment.
    is_wrapper: bool,
}

/// This holds the mark of the wrapper that has passed last, and the time when it passed.
static LAST_WRAPPER: Mutex<Option<(PathBuf, Instant)>> = Mutex::new(None);

impl Vetting {
    /// Returns `None` if the program cannot be read. `demand` is what the version is held to.
    pub fn of(program: &Path, demand: &str, cache: &Path) -> Option<Self> {
        let path = find_program(program)?.canonicalize().ok().filter(|path| path.is_file())?;
        let is_shim = SHIMS.iter().any(|name| path.ends_with(name));
        let (mut file, mut magic) = (File::open(path).ok()?, [0; 4]);
        file.read_exact(&mut magic).ok()?;
        let it = file.metadata().ok()?;
        let identity = (it.dev(), it.ino(), it.len(), it.ctime(), it.ctime_nsec(), demand);
        let name = format!("{}.vetted", short_digest(&format!("{identity:?}")));
        Some(Self { mark: cache.join(name), is_wrapper: is_shim || magic != *b"\x7fELF" })
    }

    pub fn is_wrapper(&self) -> bool {
        self.is_wrapper
    }

    pub fn has_passed(&self) -> bool {
        if !self.is_wrapper {
            return self.mark.exists();
        }
        let last = LAST_WRAPPER.lock();
        last.as_ref().is_some_and(|(mark, time)| *mark == self.mark && time.elapsed() < MOMENT)
    }

    /// Records that the program has passed. If the mark cannot be written, the program is asked
    /// again.
    pub fn pass(self) {
        if self.is_wrapper {
            *LAST_WRAPPER.lock() = Some((self.mark, Instant::now()));
        } else {
            _ = self.mark.parent().map(make_private_dir);
            _ = File::create(&self.mark);
        }
    }
}

const SHIMS: [&str; 4] = ["mise", "proto-shim", "snap", "volta-shim"];
const MOMENT: Duration = Duration::from_secs(2);

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn only_a_binary_that_is_no_shim_passes_for_good() {
        let folder = tempfile::tempdir().unwrap();
        let (at, cache) = (|name| folder.path().join(name), folder.path().join("cache"));
        for name in ["binary", "mise"] {
            std::fs::copy("/bin/sh", at(name)).unwrap();
        }
        std::os::unix::fs::symlink(at("mise"), at("shim")).unwrap();
        std::fs::write(at("script"), "#!/bin/sh").unwrap();
        let vetting = |name, demand| Vetting::of(&at(name), demand, &cache).unwrap();

        for name in ["shim", "script"] {
            vetting(name, "1").pass();
            assert!(vetting(name, "1").is_wrapper() && !cache.exists());
        }
        assert!(!vetting("binary", "1").has_passed());
        vetting("binary", "1").pass();
        assert!(vetting("binary", "1").has_passed() && !vetting("binary", "2").has_passed());
    }
}
