//! This module handles a plugin's file: where it is, what it is called, and its bytes and their
//! digest.

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use sha2::{Digest, Sha256};

use super::entry::check_name;
use crate::skill::{SHARED_CODE, is_markdown};
use hermes_config::SandboxLimits;
use hermes_util::error::Result;
use hermes_util::text::one_line;

pub fn plugin_files(folder: &Path) -> std::io::Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        // Hidden files are editors' and file systems' companions, such as `._a.wasm`.
        let is_text = is_markdown(&path) && !stem(&path).eq_ignore_ascii_case("readme");
        let is_plugin = is_text || path.extension().is_some_and(|end| end == "wasm");
        if is_plugin && !stem(&path).starts_with('.') {
            paths.push(path);
        }
    }
    // Of two files with one name, the component comes later, and counts.
    paths.sort_by_key(|path| !is_markdown(path));
    Ok(paths)
}

pub fn stem(path: &Path) -> String {
    one_line(&path.file_stem().unwrap_or_default().to_string_lossy(), 100)
}

pub fn read_file(path: &Path, name: &str, limits: &SandboxLimits) -> Result<Vec<u8>, String> {
    check_name(name)?;
    read_bytes(path, limits)
}

pub fn read_bytes(path: &Path, limits: &SandboxLimits) -> Result<Vec<u8>, String> {
    let unreadable = |error: std::io::Error| format!("it cannot be read: {error}");
    // Opening a pipe would wait for ever, so the kind of file is checked first.
    let metadata = fs::metadata(path).map_err(unreadable)?;
    if !metadata.is_file() {
        return Err("it is not a regular file".into());
    }
    let (size, limit) = (metadata.len(), limits.file_bytes);
    if size > limit {
        return Err(format!("it is {size} bytes, more than {limit} (limits.file-bytes)"));
    }
    let mut wasm = Vec::with_capacity(size as usize);
    let file = fs::File::open(path).map_err(unreadable)?;
    file.take(limit).read_to_end(&mut wasm).map_err(unreadable)?;
    Ok(wasm)
}

pub fn check_header(wasm: &[u8]) -> Result<(), &'static str> {
    match wasm {
        [0, b'a', b's', b'm', _, _, 0, 0, ..] => {
            Err("it is a core module, not a component. Build it for wasm32-wasip2")
        }
        [0, b'a', b's', b'm', ..] => Ok(()),
        _ => Err("it is not a WebAssembly file"),
    }
}

pub fn digest(wasm: &[u8]) -> String {
    // Most of the file is the same in all Markdown patterns, and that part is hashed once.
    static SHARED: LazyLock<Sha256> = LazyLock::new(|| Sha256::new_with_prefix(SHARED_CODE));
    let hash = match wasm.strip_prefix(SHARED_CODE) {
        Some(rest) => SHARED.clone().chain_update(rest).finalize(),
        None => Sha256::digest(wasm),
    };
    format!("sha256:{}", hex::encode(hash))
}
