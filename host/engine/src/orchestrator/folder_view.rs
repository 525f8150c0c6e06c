//! This module shows a pattern or a reviewer its task's folder. It can read no more there than an
//! agent's Read can without a grant.

use std::fmt;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::{Dir, Mode, OFlags, open, openat};
use serde_json::json;

use hermes_agents::deny::DenyRules;
use hermes_config::{Config, Home, Tier};
use hermes_core::agent::ToolCall;
use hermes_core::changes::FileChange;
use hermes_core::folder::{FolderEntry, Workspace};
use hermes_gate::{Gate, Scope};
use hermes_git::{Moment, TaskSnapshots, off_thread};
use hermes_util::plain_text::without_bom;
use hermes_util::text::one_line;
use hermes_wasm::Plugin;

#[derive(Clone)]
pub struct FolderView {
    dir: PathBuf,
    /// The rules decide what can be seen. An error says why nothing can.
    rules: Arc<Result<Rules, String>>,
    /// This holds the changes so far, or says why they are not known.
    changes: Result<ChangesSoFar, String>,
}

struct Rules {
    gate: Gate,
    deny: DenyRules,
}

#[derive(Clone, Default)]
pub struct ChangesSoFar {
    pub files: Vec<FileChange>,
    pub patch: String,
    /// Before a landing, this has the patch of each commit that is not yet published.
    pub history: String,
}

impl FolderView {
    /// Opens a view, or returns `None` for a pattern that does not read its workspace. `dir` is a
    /// real path.
    pub fn open(home: &Home, config: &Config, plugin: &Plugin, dir: &Path) -> Option<Self> {
        plugin.pattern().ok().filter(|pattern| pattern.reads_workspace())?;
        Some(Self::new(home, config, dir, &plugin.name, plugin.grant().granted))
    }

    /// The operator has listed each reviewer, which counts as its grant.
    pub fn for_reviewers(home: &Home, config: &Config, dir: &Path) -> Self {
        Self::new(home, config, dir, "a reviewer", true)
    }

    fn new(home: &Home, config: &Config, dir: &Path, name: &str, is_granted: bool) -> Self {
        let rules = || {
            let gate = Gate::new(&config.gate, Scope::new(home, dir, vec!["Read".into()], false));
            let gate = gate.map_err(|error| error.to_string())?;
            match gate.misplacement(name, is_granted) {
                Some(reason) => Err(reason),
                None => Ok(Rules { gate, deny: DenyRules::load(dir)? }),
            }
        };
        Self { dir: dir.into(), rules: Arc::new(rules()), changes: Ok(ChangesSoFar::default()) }
    }

    pub fn shared(self) -> Arc<dyn Workspace> {
        Arc::new(self)
    }

    pub fn with_changes(self, changes: Result<ChangesSoFar, String>) -> Self {
        Self { changes, ..self }
    }

    /// Returns the view with the changes up to the end of the last stage, or up to now. Git is asked
    /// at once, outside the pattern's time limit.
    pub async fn changed_until(self, snapshots: Option<TaskSnapshots>, end: Moment) -> Self {
        let view = self.clone();
        let look = move || {
            let snapshots = snapshots.ok_or_else(|| anyhow::anyhow!("the task has no snapshot"))?;
            let before = snapshots.get(Moment::Before)?;
            let after =
                if end == Moment::Latest { snapshots.take(end)? } else { snapshots.get(end)? };
            let files =
                view.visible(&snapshots, snapshots.differences(&before, &after)?.into_values());
            let mut patch = snapshots.text_patch([&before, &after], &files, LONGEST_PATCH)?;
            patch.truncate(patch.floor_char_boundary(LONGEST_PATCH));
            Ok(ChangesSoFar { files, patch, history: String::new() })
        };
        self.with_changes(off_thread(look).await.map_err(|error| format!("{error:#}")))
    }

    /// Returns those of the changed files that the pattern may read.
    pub fn visible(
        &self,
        snapshots: &TaskSnapshots,
        files: impl IntoIterator<Item = FileChange>,
    ) -> Vec<FileChange> {
        files
            .into_iter()
            .filter(|file| self.admit(&snapshots.root().join(&file.path)).is_ok())
            .collect()
    }

    fn admit(&self, path: &Path) -> Result<(), String> {
        let Rules { gate, deny } = (*self.rules).as_ref()?;
        let verdict =
            gate.judge(&ToolCall::new("", "Read", json!({ "file_path": path.to_string_lossy() })));
        match deny.against_reading(path) {
            // The gate's own words would blame a missing grant, and no grant opens this path.
            _ if verdict.tier == Tier::Refuse => {
                Err("it is outside the task's folder, or a rule refuses it".into())
            }
            _ if !verdict.is_auto() => Err(verdict.reason),
            Some(rule) => Err(format!("the user's rule {rule} denies it")),
            None => Ok(()),
        }
    }

    /// Returns the real path, and the file there.
    fn open_inside(&self, written: &str) -> Result<(PathBuf, File), String> {
        self.admit(Path::new(written))?;
        let real = self.dir.join(written).canonicalize().map_err(|error| error.to_string())?;
        let inside = real.strip_prefix(&self.dir).map_err(|_| "it is outside the task's folder")?;
        self.admit(&real)?;
        let file = open_without_links(&self.dir, inside).map_err(|error| error.to_string())?;
        Ok((real, file.into()))
    }

    fn list(&self, path: &str) -> Result<Vec<FolderEntry>, String> {
        let (real, folder) = self.open_inside(path)?;
        let listing = Dir::new(folder)
            .and_then(|all| all.take(MOST_ENTRIES + 1).collect::<Result<Vec<_>, _>>());
        let listing = listing.map_err(|error| io::Error::from(error).to_string())?;
        if listing.len() > MOST_ENTRIES {
            return Err(format!("it has more than {MOST_ENTRIES} entries"));
        }
        let names = listing.iter().filter_map(|entry| entry.file_name().to_str().ok());
        let entry = |name: &str| {
            self.admit(&real.join(name)).ok()?;
            let metadata = real.join(name).metadata().ok()?;
            let size = if metadata.is_file() { metadata.len() } else { 0 };
            Some(FolderEntry::new(name.into(), metadata.is_dir(), size))
        };
        let mut entries: Vec<_> =
            names.filter(|name| ![".", ".."].contains(name)).filter_map(entry).collect();
        entries.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(entries)
    }

    fn read(&self, path: &str, most_bytes: usize) -> Result<Option<String>, String> {
        let (_, file) = self.open_inside(path)?;
        match file.metadata().map_err(|error| error.to_string())? {
            metadata if !metadata.is_file() => return Err("it is not a regular file".into()),
            metadata if metadata.len() > most_bytes as u64 => return Ok(None),
            _ => {}
        }
        let mut bytes = Vec::new();
        file.take(most_bytes as u64).read_to_end(&mut bytes).map_err(|error| error.to_string())?;
        Ok(Some(without_bom(&String::from_utf8_lossy(&bytes)).into()))
    }
}

impl Workspace for FolderView {
    fn list_folder(&self, path: &str) -> Result<Vec<FolderEntry>, String> {
        self.list(path).map_err(|why| format!("cannot list {}: {why}", one_line(path, 200)))
    }

    fn read_file(&self, path: &str, most_bytes: usize) -> Result<Option<String>, String> {
        self.read(path, most_bytes)
            .map_err(|why| format!("cannot read {}: {why}", one_line(path, 200)))
    }

    fn changes(&self) -> Result<Vec<FileChange>, String> {
        Ok(self.changes.as_ref()?.files.clone())
    }

    fn diff(&self) -> Result<String, String> {
        Ok(self.changes.as_ref()?.patch.clone())
    }

    fn history(&self) -> Result<String, String> {
        Ok(self.changes.as_ref()?.history.clone())
    }
}

// Nothing in a view changes after it is made, so no panic can leave it half changed.
impl std::panic::RefUnwindSafe for FolderView {}

impl fmt::Debug for FolderView {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("FolderView").field(&self.dir).finish()
    }
}

/// Opens a path without following links, because while a watcher reads, the agent could put a link
/// in the place of what has been judged. A pipe must not keep this function waiting either.
fn open_without_links(dir: &Path, inside: &Path) -> io::Result<OwnedFd> {
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let top = open(dir, flags, Mode::empty())?;
    Ok(inside.iter().try_fold(top, |folder, part| openat(folder, part, flags, Mode::empty()))?)
}

const MOST_ENTRIES: usize = 10_000;
const LONGEST_PATCH: usize = 1 << 20;
