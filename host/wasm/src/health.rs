//! Remembers which calls into a plugin have failed, where every process of the host can see it.
//!
//! Each export has a file for as long as its last call has failed. The files belong to one version
//! of the plugin with one set of settings, so a cure starts with none.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use hermes_util::files::make_private_dir;
use hermes_util::redact::Redactor;
use hermes_util::text::{one_line, short_digest};

#[derive(Clone)]
pub struct Health {
    folder: PathBuf,
    /// Each export's file was last removed at this time. A removal for each call would slow routing.
    cleared: Arc<Mutex<HashMap<&'static str, Instant>>>,
}

impl Health {
    pub fn of(failures: &Path, name: &str, version: &str) -> Self {
        let folder = failures.join(short_digest(&format!("{name} {version}")));
        Self { folder, cleared: Arc::default() }
    }

    /// `function` is the name of the binding, such as `call_classify`. A host that cannot write here
    /// still reports each failure as it happens.
    pub fn note<T>(&self, function: &'static str, result: &Result<T, String>) {
        let name = || function.strip_prefix("call_").unwrap_or(function).replace('_', "-");
        let mut cleared = self.cleared.lock();
        if let Err(why) = result {
            cleared.remove(function);
            let why = one_line(&Redactor::new().text(why), 500);
            _ = make_private_dir(&self.folder)
                .and_then(|()| fs::write(self.folder.join(name()), why));
        } else if cleared.get(function).is_none_or(|time| time.elapsed() > CLEAR_EVERY) {
            cleared.insert(function, Instant::now());
            _ = fs::remove_file(self.folder.join(name()));
        }
    }

    pub fn failure(&self) -> Option<String> {
        let file = fs::read_dir(&self.folder).ok()?.flatten().map(|entry| entry.path()).min()?;
        let (function, why) = (file.file_name()?.display(), fs::read_to_string(&file).ok()?);
        Some(format!("its last `{function}` has failed: {}", one_line(&why, 500)))
    }
}

const CLEAR_EVERY: Duration = Duration::from_secs(1);
