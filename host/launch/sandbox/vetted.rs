//! Remembers that a program's version will do, since asking it takes a sandbox of its own.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::Sandbox;
use super::lookup::find_program;
use crate::util::files::make_private_dir;
use crate::util::text::short_digest;

/// A file in the home's cache, whose name stands for one program as it is now.
pub struct Vetting(PathBuf);

impl Sandbox {
    /// `demand` is what the version is held to. `None` for a script, which may start anything.
    pub fn vetting(&self, program: &Path, demand: &str) -> Option<Vetting> {
        let path = find_program(program).filter(|path| path.is_file())?;
        let (mut file, mut magic) = (File::open(path).ok()?, [0; 4]);
        file.read_exact(&mut magic).ok().filter(|()| magic == *b"\x7fELF")?;
        let it = file.metadata().ok()?;
        let identity = (it.dev(), it.ino(), it.len(), it.ctime(), it.ctime_nsec(), demand);
        let name = format!("{}.vetted", short_digest(&format!("{identity:?}")));
        Some(Vetting(self.shared.policy.host_home.join("cache").join(name)))
    }
}

impl Vetting {
    pub fn has_passed(&self) -> bool {
        self.0.exists()
    }

    /// If this cannot be written, the program is asked again.
    pub fn pass(&self) {
        _ = self.0.parent().map(make_private_dir);
        _ = File::create(&self.0);
    }
}
