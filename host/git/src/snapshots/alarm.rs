//! Tells when nothing at all has changed since the last look at a folder, which spares most calls
//! the wait for another look. Where the system cannot tell, every look is taken in full.

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::area::Area;
use super::look::Scan;
use super::spans::has_own_clock;

#[derive(Default)]
pub struct Alarm {
    events: Option<OwnedFd>,
    /// The newest watch has this number. The system numbers watches in rising order.
    newest: i32,
    /// The alarm is armed from the start of the last look, if every folder was watched by then.
    armed_since: Option<SystemTime>,
}

impl Alarm {
    /// Returns the time of the last look, unless something may have changed since.
    pub fn quiet_since(&mut self) -> Option<SystemTime> {
        let mut unread = [0; 16 << 10];
        while self.events.as_ref().is_some_and(|it| rustix::io::read(it, &mut unread).is_ok()) {
            self.armed_since = None;
        }
        self.armed_since
    }

    /// Disarms the alarm for a look that is about to begin, and may fail.
    pub(super) fn disarm(&mut self) {
        self.quiet_since();
        self.armed_since = None;
    }

    pub(super) fn is_set_up(&self) -> bool {
        self.events.is_some()
    }

    /// Watches the folders that a look has found. A change in a newly watched folder may have
    /// slipped by.
    pub(super) fn arm(&mut self, area: &Area, seen: &Scan) {
        let earlier = self.newest;
        // What is too large to record is also too large to watch, and a server's own writes ring no alarm.
        let can_watch = seen.ignored.too_large.is_empty() && !has_own_clock(&area.root);
        let is_complete =
            can_watch && folders(area, seen).all(|folder| self.watch(&folder).is_some());
        self.armed_since = (is_complete && self.newest == earlier).then_some(seen.taken_at);
    }

    #[cfg(target_os = "linux")]
    fn watch(&mut self, folder: &Path) -> Option<()> {
        use rustix::fs::inotify::{CreateFlags, WatchFlags, add_watch, init};
        if self.events.is_none() {
            self.events = init(CreateFlags::NONBLOCK | CreateFlags::CLOEXEC).ok();
        }
        let reading = WatchFlags::ACCESS | WatchFlags::OPEN | WatchFlags::CLOSE_NOWRITE;
        let number =
            add_watch(self.events.as_ref()?, folder, WatchFlags::ALL_EVENTS - reading).ok()?;
        self.newest = self.newest.max(number);
        Some(())
    }

    #[cfg(not(target_os = "linux"))]
    fn watch(&mut self, _folder: &Path) -> Option<()> {
        None
    }
}

/// A commit or a checkout writes to git's own folder too.
fn folders<'a>(area: &'a Area, seen: &'a Scan) -> impl Iterator<Item = PathBuf> + 'a {
    let git = area.repository.iter().map(|repository| repository.git_dir.clone());
    seen.folders.keys().chain([&area.prefix]).map(|folder| area.root.join(folder)).chain(git)
}
