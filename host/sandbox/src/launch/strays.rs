//! Notices the processes that a command has left running. They end up as children of the keeper, or
//! of a sandbox's first process. Only Linux shows them.

use std::fs;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

/// This holds the process ids of the keepers that a launcher has started, and that still run.
#[derive(Clone, Debug, Default)]
pub struct Keepers(Arc<Mutex<Vec<Weak<Option<u32>>>>>);

impl Keepers {
    /// The keeper counts until the result is dropped.
    pub(super) fn enter(&self, id: Option<u32>) -> Arc<Option<u32>> {
        let (entry, mut all) = (Arc::new(id), self.0.lock());
        all.retain(|other| other.strong_count() > 0);
        all.push(Arc::downgrade(&entry));
        entry
    }

    /// Says whether a process still runs that a command has left behind, as `server &` does.
    pub fn have_strays(&self, is_sandboxed: bool) -> bool {
        // Bubblewrap and the sandbox's first process stand between the keeper and the program. Each
        // of them has started one child, so any other is a stray.
        let depth = if is_sandboxed { 3 } else { 1 };
        let mut parents: Vec<u32> = self.0.lock().iter().filter_map(|it| *it.upgrade()?).collect();
        let living = if parents.is_empty() { Vec::new() } else { living_processes() };
        for _ in 0..depth {
            let children = living.iter().filter(|it| parents.contains(&it.parent));
            let children: Vec<u32> = children.map(|it| it.id).collect();
            if children.len() > parents.len() {
                return true;
            }
            parents = children;
        }
        false
    }
}

struct Process {
    id: u32,
    parent: u32,
}

fn living_processes() -> Vec<Process> {
    let read = |entry: fs::DirEntry| {
        let id = entry.file_name().to_str()?.parse().ok()?;
        let status = fs::read(entry.path().join("stat")).ok()?;
        // The program's name is in brackets, and may hold anything.
        let status = String::from_utf8_lossy(&status);
        let mut facts = status.rsplit_once(") ")?.1.split(' ');
        let (state, parent) = (facts.next()?, facts.next()?.parse().ok()?);
        (state != "Z").then_some(Process { id, parent })
    };
    fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(read).collect()
}
