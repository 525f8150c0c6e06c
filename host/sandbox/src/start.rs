//! Starts one process in a sandbox, and holds on to it.

use std::io::{self, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;

use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags};
use tokio::io::Interest;
use tokio::process::{Child, ChildStdin, ChildStdout, Command};
use tokio::task::JoinSet;

use super::Sandbox;
use super::agent::AgentAccess;
use super::interior::Interior;
use super::layout::{
    AGENT_HOME, AGENT_ONLY, AGENT_RUNTIME, AGENT_SCRATCH, HELPER, INIT_ARGUMENT, ORDERS_VARIABLE,
    Orders, TETHER_VARIABLE,
};
use super::mounts::{Mount, Mounts};
use super::proxy::Entrance;
use super::toolchains::share_program;
use crate::launch::lookup::find_program;

/// A tether is the host's hold on a sandboxed process. Dropping it ends the process and its
/// network.
pub struct Tether {
    socket: Arc<tokio::net::UnixStream>,
    /// The host's ends of the agent's stdin and stdout stay here until the process has them.
    stdio: Option<(OwnedFd, OwnedFd)>,
    listeners: JoinSet<()>,
}

impl Sandbox {
    /// Arguments and variables that the caller adds go to the program.
    pub(crate) fn command(&self, binary: &Path, dir: &Path) -> Command {
        let shared = &self.shared;
        let mut mounts = shared.mounts.clone();
        if let Some(copy) = &self.copy {
            mounts.make_read_only(&shared.policy.reach);
            mounts.set(copy, Mount::Writable(copy.clone()));
        }
        let found = find_program(binary);
        let variables = match &self.agent {
            Some(access) => {
                let others = access.programs.iter().filter_map(|it| find_program(it));
                for program in found.clone().into_iter().chain(others) {
                    share_program(&mut mounts, &program);
                }
                add_agent(&mut mounts, access, shared.agent_home());
                mounts.pin_read_only();
                shared.environment.for_agent(access)
            }
            None => shared.environment.for_commands.clone(),
        };
        let mut command = Command::from(shared.programs.bubblewrap.command(&mounts));
        let orders = serde_json::to_string(&self.orders()).unwrap_or_default();
        command.envs(variables).env(ORDERS_VARIABLE, orders);
        command.arg("--chdir").arg(dir).args([HELPER, INIT_ARGUMENT]);
        // The agent's own PATH lacks some folders.
        command.arg(found.as_deref().filter(|_| self.agent.is_some()).unwrap_or(binary));
        command
    }

    /// Ties a command to the host. This must be called just before the command is spawned.
    pub(crate) fn tether(&self, command: &mut Command) -> io::Result<Tether> {
        let (socket, inner) = UnixStream::pair()?;
        command.env(TETHER_VARIABLE, inner.as_raw_fd().to_string());
        let hand_over = move || {
            rustix::io::fcntl_setfd(&inner, rustix::io::FdFlags::empty())?;
            // Bubblewrap does not pass SIGTERM on: it dies, and all inside is killed. So it ignores
            // the signal, and the process inside sends it when the tether closes.
            // SAFETY: `signal` is async-signal-safe.
            unsafe { libc::signal(libc::SIGTERM, libc::SIG_IGN) };
            Ok(())
        };
        // SAFETY: the closure makes only async-signal-safe system calls.
        unsafe { command.pre_exec(hand_over) };

        // Unlike a pipe, a socket cannot be opened again through /proc, by a file tool for one.
        let mut stdio = None;
        if self.agent.is_some() {
            let ((stdin, its_stdin), (stdout, its_stdout)) =
                (UnixStream::pair()?, UnixStream::pair()?);
            command.stdin(Stdio::from(OwnedFd::from(its_stdin)));
            command.stdout(Stdio::from(OwnedFd::from(its_stdout)));
            stdio = Some((stdin.into(), stdout.into()));
        }
        socket.set_nonblocking(true)?;
        Ok(Tether {
            socket: Arc::new(tokio::net::UnixStream::from_std(socket)?),
            stdio,
            listeners: JoinSet::new(),
        })
    }

    /// Waits until the program runs inside, and serves its network from then on.
    pub(crate) async fn attach(&self, tether: &mut Tether, child: &mut Child) -> io::Result<()> {
        let mut descriptors = tether.greeting().await?.into_iter();
        let root = descriptors.next().ok_or_else(|| io::Error::other(NO_GREETING))?;
        self.shared.running.spawn(hang_up_of(tether.socket.clone()));
        let interior = Arc::new(Interior::new(root, self.orders().shared_folders));
        if self.agent.is_some() {
            self.shared.agent_interiors.lock().push(Arc::downgrade(&interior));
        }
        let places = Entrance::places();
        for listener in descriptors.map(std::net::TcpListener::from) {
            listener.set_nonblocking(true)?;
            let entrance = Entrance {
                proxy: self.shared.proxy.clone(),
                agent: self.agent.clone(),
                interior: interior.clone(),
                places: places.clone(),
            };
            tether.listeners.spawn(entrance.serve(tokio::net::TcpListener::from_std(listener)?));
        }
        if let Some((stdin, stdout)) = tether.stdio.take() {
            child.stdin = Some(ChildStdin::from_std(stdin.into())?);
            child.stdout = Some(ChildStdout::from_std(stdout.into())?);
        }
        Ok(())
    }

    fn orders(&self) -> Orders {
        let (shared, agent) = (&self.shared, self.agent.as_deref());
        let variables = &shared.environment.for_commands;
        let folders = agent.iter().flat_map(|access| &access.shared_folders);
        Orders {
            is_agent: agent.is_some(),
            ports: shared.proxy.ports(agent),
            command_variables: variables.keys().cloned().collect(),
            added_variables: shared.environment.only_for_commands.clone(),
            links: shared.toolchains.links.clone(),
            command_home: variables.get("HOME").cloned().unwrap_or_default().into(),
            command_path: variables
                .get("PATH")
                .map(|it| it.to_string_lossy().into())
                .unwrap_or_default(),
            shared_folders: folders.map(|folder| Path::new(AGENT_HOME).join(folder)).collect(),
            shell_folder: agent
                .and_then(|access| Some(Path::new(AGENT_HOME).join(access.shell_folder.as_ref()?))),
            max_processes: shared.policy.access.max_processes,
            max_memory_mib: shared.policy.access.max_memory_mib,
        }
    }
}

impl Tether {
    /// Has SIGTERM sent to the program. Its network stays up while it ends.
    pub fn let_go(&self) {
        _ = rustix::net::shutdown(&*self.socket, rustix::net::Shutdown::Write);
    }

    /// Receives the one message from inside: an error's number, or 0 with the root and the
    /// listeners.
    async fn greeting(&self) -> io::Result<Vec<OwnedFd>> {
        let receive = || {
            let mut number = [0; 4];
            let mut space =
                [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MOST_DESCRIPTORS))];
            let mut extra = RecvAncillaryBuffer::new(&mut space);
            let mut buffers = [IoSliceMut::new(&mut number)];
            rustix::net::recvmsg(&*self.socket, &mut buffers, &mut extra, CLOSE_ON_EXEC)?;
            match (i32::from_ne_bytes(number), extra.drain().next()) {
                (0, Some(RecvAncillaryMessage::ScmRights(descriptors))) => {
                    Ok(descriptors.collect())
                }
                (0, _) => Err(io::Error::other(NO_GREETING)),
                (number, _) => Err(io::Error::from_raw_os_error(number)),
            }
        };
        self.socket.async_io(Interest::READABLE, receive).await
    }
}

impl Drop for Tether {
    fn drop(&mut self) {
        self.let_go();
    }
}

/// Waits for the end of the sandbox's first process, which is the end of all the others.
async fn hang_up_of(socket: Arc<tokio::net::UnixStream>) {
    _ = socket.async_io(Interest::READABLE, || Ok(rustix::io::read(&*socket, &mut [0])?)).await;
}

fn add_agent(mounts: &mut Mounts, access: &AgentAccess, home: PathBuf) {
    mounts.set(AGENT_HOME, Mount::Writable(home));
    mounts.set(AGENT_RUNTIME, Mount::Temporary);
    access.network.certificates.iter().for_each(|file| mounts.share_found(file));
    if let Some(scratch) = &access.scratch {
        mounts.set(AGENT_SCRATCH, Mount::ReadOnly(scratch.clone()));
    }
    for folder in access.system_settings.iter().filter(|folder| folder.exists()) {
        let place = Path::new(AGENT_ONLY).join(folder.strip_prefix("/").unwrap_or(folder));
        mounts.set(&place, Mount::ReadOnly(folder.clone()));
        mounts.set(folder, Mount::Link(place));
    }
    let settings =
        access.settings.iter().map(|(file, place)| (file, place, Mount::ReadOnly(file.clone())));
    let logins =
        access.logins.iter().map(|(file, place)| (file, place, Mount::Writable(file.clone())));
    for (file, place, mount) in settings.chain(logins) {
        if file.exists() && !mounts.is_untrusted(file) {
            mounts.set(Path::new(AGENT_HOME).join(place), mount);
        }
    }
}

const NO_GREETING: &str = "its sandbox did not come up";
/// One message can carry at most this many descriptors.
const MOST_DESCRIPTORS: usize = 253;

#[cfg(target_os = "linux")]
const CLOSE_ON_EXEC: RecvFlags = RecvFlags::CMSG_CLOEXEC;
#[cfg(not(target_os = "linux"))]
const CLOSE_ON_EXEC: RecvFlags = RecvFlags::empty();
