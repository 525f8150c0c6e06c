//! Carries the objects of Git LFS from a stand-in to its repository.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::Path;

use sha2::{Digest, Sha256};

use super::locate::is_real_folder;

pub const OBJECTS: &str = "lfs/objects";

/// The sandbox's processes have ended. An object is stored under the hash of what it really holds.
pub fn carry_over(stand_in: &Path, common_dir: &Path) -> io::Result<()> {
    let (source, target) = (stand_in.canonicalize()?.join(OBJECTS), common_dir.join(OBJECTS));
    let mut due = Vec::from_iter(is_real_folder(&source).then_some(source.clone()));
    while let Some(folder) = due.pop() {
        for entry in fs::read_dir(folder)? {
            let (kind, path) = entry.and_then(|it| Ok((it.file_type()?, it.path())))?;
            let is_known = path.strip_prefix(&source).is_ok_and(|name| target.join(name).exists());
            if kind.is_dir() {
                due.push(path);
            } else if kind.is_file() && !is_known {
                store(&path, &target)?;
            }
        }
    }
    Ok(())
}

fn store(object: &Path, objects: &Path) -> io::Result<()> {
    fs::create_dir_all(objects)?;
    let (mut original, mut copy) = (File::open(object)?, tempfile::NamedTempFile::new_in(objects)?);
    let (mut hash, mut buffer) = (Sha256::new(), vec![0; 1 << 16]);
    while let length @ 1.. = original.read(&mut buffer)? {
        hash.update(&buffer[..length]);
        copy.write_all(&buffer[..length])?;
    }
    let id = hex::encode(hash.finalize());
    let folder = objects.join(&id[..2]).join(&id[2..4]);
    fs::create_dir_all(&folder)?;
    copy.persist(folder.join(id))?;
    Ok(())
}
