//! The portable fallback is a process group. It misses what leaves the group, and does not notice a
//! killed host.

use std::fs::File;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use rustix::io::{FdFlags, fcntl_setfd};
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::process::{Child, Command};

pub struct Leash(Option<Pid>);

impl Leash {
    pub fn spawn(
        mut command: Command,
        presence: Option<Arc<File>>,
        _deadline: Option<super::Deadline>,
    ) -> io::Result<(Child, Self)> {
        // The commands inherit the lease's lock, so the lease lasts while any of them lives.
        if let Some(lock) = presence {
            let inherit = move || Ok(fcntl_setfd(&*lock, FdFlags::empty())?);
            // SAFETY: `fcntl` may be called between fork and exec.
            unsafe { command.pre_exec(inherit) };
        }
        let child = command.process_group(0).spawn()?;
        let group = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
        Ok((child, Self(group)))
    }
}

impl Drop for Leash {
    fn drop(&mut self) {
        if let Some(group) = self.0.filter(|group| kill_process_group(*group, Signal::TERM).is_ok())
        {
            std::thread::spawn(move || {
                std::thread::sleep(Duration::from_millis(super::GRACE_MS.into()));
                _ = kill_process_group(group, Signal::KILL);
            });
        }
    }
}
