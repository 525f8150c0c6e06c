//! On Linux a small keeper process stands between the host and the program.
//!
//! The keeper is a subreaper, so every orphan below it becomes its child, whatever session it has
//! moved to. It watches a pipe that only the host holds open, so it acts even after the host got
//! SIGKILL. It signals nothing but its own children, and ends with the program's exit status.
//!
//! The keeper is a fork of a threaded process, and never calls `exec`, so that embedders need no
//! helper binary. Its code must therefore not allocate, lock or panic.

use std::fs::File;
use std::io::{self, PipeWriter};
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, RawFd};
use std::ptr::null_mut;
use std::sync::Arc;

use libc::{c_int, pid_t};
use rustix::fs::{Mode, OFlags, RawDir};
use tokio::process::{Child, Command};

use super::Deadline;

/// Closing this pipe tells the keeper to end everything.
pub struct Leash {
    _held_open: PipeWriter,
}

impl Leash {
    pub fn spawn(
        mut command: Command,
        presence: Option<Arc<File>>,
        deadline: Option<Deadline>,
    ) -> io::Result<(Child, Self)> {
        let (watched, held) = io::pipe()?;
        let split = move || {
            let presence = presence.as_ref().map(AsRawFd::as_raw_fd);
            split(watched.as_raw_fd(), presence, deadline.as_ref().map(Deadline::timer))
        };
        // SAFETY: `split` makes only async-signal-safe system calls.
        unsafe { command.pre_exec(split) };
        Ok((command.spawn()?, Self { _held_open: held }))
    }
}

/// Returns in the process that will become the program. Its parent stays behind as the keeper.
fn split(leash: RawFd, presence: Option<RawFd>, timer: Option<RawFd>) -> io::Result<()> {
    // SAFETY: these are system calls on local values, in a process that has one thread.
    unsafe {
        let (mut all, mut before) = (MaybeUninit::zeroed(), MaybeUninit::zeroed());
        libc::sigfillset(all.as_mut_ptr());
        libc::sigprocmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
        // With the keeper in a session of its own, the terminal's Ctrl-C reaches only the host.
        libc::setsid();
        libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1);
        match libc::fork() {
            -1 => Err(io::Error::last_os_error()),
            0 => {
                libc::setpgid(0, 0);
                libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGTERM);
                libc::sigprocmask(libc::SIG_SETMASK, before.as_ptr(), null_mut());
                Ok(())
            }
            program => {
                libc::prctl(libc::PR_SET_NAME, c"run-keeper".as_ptr());
                libc::dup2(leash, LEASH);
                libc::dup2(presence.unwrap_or(leash), PRESENCE);
                libc::dup2(timer.unwrap_or(leash), TIMER);
                close_from(TIMER + 1);
                let status = watch(program);
                sweep(program);
                libc::_exit(match libc::WIFSIGNALED(status) {
                    true => 128 + libc::WTERMSIG(status),
                    false => libc::WEXITSTATUS(status),
                })
            }
        }
    }
}

/// The host's files must not stay open here: others wait for their end, or for their locks.
fn close_from(first: c_int) {
    // SAFETY: nothing in this process uses these descriptors again.
    unsafe {
        if libc::syscall(libc::SYS_close_range, first, c_int::MAX, 0) != 0 {
            (first..1 << 16).for_each(|descriptor| _ = libc::close(descriptor));
        }
    }
}

/// Waits for the program, and ends it if the host lets go or its time is up. It returns the
/// program's wait status.
fn watch(program: pid_t) -> c_int {
    // SAFETY: these are system calls on local values. `program` is an unreaped child, so its id is
    // ours.
    unsafe {
        let mut child_ended = MaybeUninit::zeroed();
        libc::sigaddset(child_ended.as_mut_ptr(), libc::SIGCHLD);
        let signals = libc::signalfd(-1, child_ended.as_ptr(), libc::SFD_NONBLOCK);
        let mut watched =
            [LEASH, TIMER, signals].map(|fd| libc::pollfd { fd, events: libc::POLLIN, revents: 0 });
        let mut since_term_ms: Option<u16> = None;
        loop {
            let mut status = 0;
            match libc::waitpid(-1, &mut status, libc::WNOHANG) {
                0 => {}
                ended if ended == program || ended < 0 => return status,
                _ => continue,
            }
            if let Some(waited) = &mut since_term_ms {
                if *waited >= super::GRACE_MS {
                    libc::kill(program, libc::SIGKILL);
                }
                pause(waited);
                continue;
            }
            libc::poll(watched.as_mut_ptr(), 3, if signals < 0 { PAUSE_MS.into() } else { -1 });
            let mut drained = [0_u8; 1024];
            libc::read(signals, drained.as_mut_ptr().cast(), drained.len());
            if watched[0].revents != 0 || watched[1].revents != 0 {
                libc::kill(program, libc::SIGTERM);
                since_term_ms = Some(0);
            }
        }
    }
}

/// Ends what is left. A child's death hands its own children to the keeper, so the sweep goes in
/// rounds.
fn sweep(program: pid_t) {
    let (mut waited, mut next_request) = (0, 0);
    while waited < LONGEST_SWEEP_MS {
        // SAFETY: `waitpid` and `kill` take no pointers but a null one.
        unsafe {
            loop {
                match libc::waitpid(-1, null_mut(), libc::WNOHANG) {
                    0 => break,
                    ..0 => return,
                    _ => {}
                }
            }
            let is_polite = waited < POLITE_MS;
            let signal = if is_polite { libc::SIGTERM } else { libc::SIGKILL };
            let signal_if_child = |pid| {
                if libc::waitpid(pid, null_mut(), libc::WNOHANG) == 0 {
                    libc::kill(pid, signal);
                }
            };
            if !is_polite || waited >= next_request {
                next_request = waited + REQUEST_EVERY_MS;
                if each_process(signal_if_child).is_err() {
                    libc::kill(-program, signal);
                }
            }
        }
        pause(&mut waited);
    }
}

fn each_process(visit: impl Fn(pid_t)) -> rustix::io::Result<()> {
    let folder = rustix::fs::open(c"/proc", OFlags::RDONLY | OFlags::DIRECTORY, Mode::empty())?;
    let mut buffer = [MaybeUninit::uninit(); 4096];
    let mut entries = RawDir::new(folder, &mut buffer);
    while let Some(entry) = entries.next() {
        if let Some(pid @ 1..) = entry?.file_name().to_str().ok().and_then(|name| name.parse().ok())
        {
            visit(pid);
        }
    }
    Ok(())
}

/// Sleeps, and adds that time to `waited_ms`. Most processes end at once, so the first pauses are short.
fn pause(waited_ms: &mut u16) {
    let length = (*waited_ms / 8).clamp(1, PAUSE_MS);
    // SAFETY: with no descriptors, `poll` only sleeps.
    unsafe { libc::poll(null_mut(), 0, length.into()) };
    *waited_ms = waited_ms.saturating_add(length);
}

const LEASH: c_int = 0;
const PRESENCE: c_int = 1;
const TIMER: c_int = 2;
const PAUSE_MS: u16 = 10;
const POLITE_MS: u16 = 250;
const REQUEST_EVERY_MS: u16 = 100;
/// A process that not even SIGKILL ends, such as one that runs as root, is given up on.
const LONGEST_SWEEP_MS: u16 = 5000;
