//! This module is a sandbox's first process. When it ends, the kernel ends all the others.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, IoSlice, Read};
use std::mem::MaybeUninit;
use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::{AsFd, BorrowedFd, FromRawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::io::{Errno, FdFlags};
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags};
use rustix::process::{Pid, Resource, Signal, WaitOptions};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

use super::confine::lower_limit;
use super::memory;
use crate::layout::{CONFINE, ORDERS_VARIABLE, Orders, TETHER_VARIABLE};

/// Runs the program, and returns its exit code.
pub fn run(command: &[OsString]) -> io::Result<u8> {
    let variable = |name| std::env::var(name).map_err(io::Error::other);
    let orders: Orders = serde_json::from_str(&variable(ORDERS_VARIABLE)?)?;
    let number = variable(TETHER_VARIABLE)?.parse().map_err(io::Error::other)?;
    // SAFETY: the host opened this descriptor for this process, and nothing else here uses it.
    let mut tether = unsafe { UnixStream::from_raw_fd(number) };
    close_others_on_exec()?;

    let listen = |port: &u16| TcpListener::bind((Ipv4Addr::LOCALHOST, *port));
    let listeners = orders.ports.iter().map(listen).collect::<io::Result<Vec<_>>>()?;
    let root = File::open("/")?;
    filter_system_calls()?;
    make_links(&orders);
    let program = match spawn(command, &orders) {
        Ok(program) => program,
        Err(error) => {
            greet(&tether, error.raw_os_error().unwrap_or(libc::EINVAL), &[])?;
            return Ok(127);
        }
    };
    let listening = listeners.iter().map(AsFd::as_fd);
    greet(&tether, 0, &[root.as_fd()].into_iter().chain(listening).collect::<Vec<_>>())?;
    drop(listeners);
    if orders.max_memory_mib > 0 {
        let agent = orders.is_agent.then_some(program);
        std::thread::Builder::new().spawn(move || memory::watch(orders.max_memory_mib, agent))?;
    }

    std::thread::Builder::new().spawn(move || {
        // The tether closes when the host lets go, or dies.
        _ = tether.read(&mut [0]);
        _ = rustix::process::kill_process(program, Signal::TERM);
    })?;
    loop {
        match rustix::process::wait(WaitOptions::empty()) {
            Ok(Some((ended, status))) if ended == program => {
                let signalled = status.terminating_signal().map(|signal| 128 + signal);
                return Ok(status.exit_status().or(signalled).unwrap_or(1) as u8);
            }
            Ok(_) | Err(Errno::INTR) => {}
            Err(error) => return Err(error.into()),
        }
    }
}

/// Makes each link that is missing. One that stays from an earlier run has the same target.
fn make_links(orders: &Orders) {
    for (link, target) in &orders.links {
        _ = link.parent().map(std::fs::create_dir_all);
        _ = std::os::unix::fs::symlink(target, link);
    }
}

fn spawn(words: &[OsString], orders: &Orders) -> io::Result<Pid> {
    let (program, arguments) = words.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    let mut command =
        Command::new(if orders.is_agent { program.as_os_str() } else { CONFINE.as_ref() });
    if !orders.is_agent {
        command.arg(program);
    }
    command.args(arguments).env_remove(ORDERS_VARIABLE).env_remove(TETHER_VARIABLE);
    let max_processes = orders.max_processes;
    let prepare = move || {
        // SAFETY: `signal` is async-signal-safe.
        unsafe { libc::signal(libc::SIGTERM, libc::SIG_DFL) };
        // Set in here, the limit counts only the sandbox's processes.
        lower_limit(Resource::Nproc, max_processes)
    };
    // SAFETY: this process has one thread so far.
    unsafe { command.pre_exec(prepare) };
    Ok(Pid::from_child(&command.spawn()?))
}

/// A descriptor that the host's own parent left open would lead out of the sandbox.
fn close_others_on_exec() -> io::Result<()> {
    for entry in std::fs::read_dir("/proc/self/fd")? {
        if let Ok(number @ 3..) = entry?.file_name().to_string_lossy().parse() {
            // SAFETY: the descriptor is open, and this process has one thread, so it stays open.
            rustix::io::fcntl_setfd(unsafe { BorrowedFd::borrow_raw(number) }, FdFlags::CLOEXEC)?;
        }
    }
    Ok(())
}

fn greet(tether: &UnixStream, error_number: i32, descriptors: &[BorrowedFd<'_>]) -> io::Result<()> {
    let mut space = vec![MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(descriptors.len()))];
    let mut extra = SendAncillaryBuffer::new(&mut space);
    extra.push(SendAncillaryMessage::ScmRights(descriptors));
    let number = error_number.to_ne_bytes();
    rustix::net::sendmsg(tether, &[IoSlice::new(&number)], &mut extra, SendFlags::empty())?;
    Ok(())
}

/// Shuts what no namespace covers: the user's keyrings, and a virtual machine's sockets to its
/// host. `io_uring` could open such a socket unseen.
pub fn filter_system_calls() -> io::Result<()> {
    let compile = || -> Result<BpfProgram, seccompiler::BackendError> {
        let is_vsock = SeccompCondition::new(
            0,
            SeccompCmpArgLen::Dword,
            SeccompCmpOp::Eq,
            libc::AF_VSOCK as u64,
        )?;
        let mut rules =
            BTreeMap::from([(libc::SYS_socket, vec![SeccompRule::new(vec![is_vsock])?])]);
        for call in
            [libc::SYS_add_key, libc::SYS_keyctl, libc::SYS_request_key, libc::SYS_io_uring_setup]
        {
            rules.insert(call, Vec::new());
        }
        if cfg!(target_arch = "x86_64") {
            let as_x32 = rules.clone().into_iter().map(|(call, rules)| (call | X32_BIT, rules));
            rules.extend(as_x32);
        }
        let refuse = SeccompAction::Errno(libc::ENOSYS as u32);
        SeccompFilter::new(rules, SeccompAction::Allow, refuse, std::env::consts::ARCH.try_into()?)?
            .try_into()
    };
    seccompiler::apply_filter(&compile().map_err(io::Error::other)?).map_err(io::Error::other)
}

/// With this bit, a call has a second number.
const X32_BIT: i64 = 0x4000_0000;
