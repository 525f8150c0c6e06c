//! This crate starts and ends every process of a task. Its OS sandbox puts bubblewrap around each,
//! and gives it a proxy as its only network.
//!
//! One [`Sandbox`] serves one run. Each process that the launcher starts in it gets namespaces of
//! its own, and this binary as their first process (`inside`). There are two ranks within. The
//! *agent* holds its login and may call the model. A *command* is anything else: what the agent
//! runs, MCP servers, set-up and checks. Landlock keeps commands away from the agent.
//!
//! Nothing that a sandboxed process can write is trusted afterwards, nor used as a mount's source.

mod agent;
mod caches;
mod environment;
mod folder;
mod git;
mod hints;
#[cfg(target_os = "linux")]
mod inside;
mod interior;
pub mod launch;
mod layout;
mod mounts;
mod network;
mod probe;
mod proxy;
mod scratch;
mod start;
mod toolchains;

use std::ffi::OsString;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio_util::task::TaskTracker;

pub use self::agent::{AgentAccess, ModelRoute};
use self::caches::Cache;
pub use self::caches::{prune_caches, remove_caches};
use self::environment::Environment;
use self::folder::Survey;
pub use self::git::Abandoned;
use self::git::Repositories;
#[cfg(target_os = "linux")]
pub use self::inside::run_if_asked;
use self::interior::Interior;
pub use self::layout::{
    AGENT_HOME, AGENT_SCRATCH, CONFINE, KEEP_VARIABLE, PATH_SCRIPT, SHELL, SHELL_PREFIX,
    UNTRUSTED_STATUS,
};
use self::mounts::Mounts;
pub use self::network::Network;
use self::probe::Programs;
pub use self::probe::{installed_helper, probe};
use self::proxy::Proxy;
use self::scratch::Scratch;
pub(crate) use self::start::Tether;
use self::toolchains::Toolchains;
use hermes_config::SandboxAccess;
use hermes_util::files::{expand_tilde, make_private_dir};
use hermes_util::path::without_dots;
use hermes_util::text::short_digest;
use hermes_util::tree::{copy_tree, remove_tree};

#[cfg(not(target_os = "linux"))]
pub fn run_if_asked() -> Option<std::process::ExitCode> {
    None
}

/// A policy holds what one run's sandbox is made from.
pub struct Policy {
    /// The helper is the `hermes-host` binary. A program that embeds the library may have none.
    pub helper: Option<PathBuf>,
    pub host_home: PathBuf,
    /// This is the real path of the folder to work in.
    pub dir: PathBuf,
    /// This folder is writable. It is `dir`, or the top of its repository.
    pub reach: PathBuf,
    pub checkout: Checkout,
    /// The project is the user's own folder. Tasks with the same one share package caches.
    pub project: PathBuf,
    /// A pattern that is not bundled shares its caches with no other.
    pub added_pattern: Option<String>,
    /// The agent's sessions are kept under this id.
    pub task_id: String,
    /// The task starts with the sessions of the task that is named here.
    pub continues: Option<String>,
    pub access: SandboxAccess,
    /// These variables stay outside, even if `access` lists them.
    pub hidden_variables: Vec<String>,
    pub overseer: Arc<dyn Overseer>,
}

/// This says whose the writable folder is.
#[derive(Clone, Copy, PartialEq)]
pub enum Checkout {
    Users,
    /// The host has made this worktree for a task.
    Worktree,
    /// The host is about to throw this worktree away, with all that git has done in it.
    Bench,
}

/// An overseer is the operator's side of a sandbox.
#[async_trait]
pub trait Overseer: Send + Sync {
    /// Says whether a host that is not listed may be reached. The overseer is asked once for each
    /// host.
    async fn allows(&self, host: &str) -> bool;

    /// Hears each piece of news once.
    fn hear(&self, news: News);
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum News {
    Reached {
        host: String,
    },
    /// `why` is a sentence that names the setting which would allow it.
    Refused {
        host: String,
        why: String,
    },
    /// The sandbox has changed something in the folder, or has not let git change something.
    Note(String),
    /// Work that git has done inside has not come out.
    Stranded(String),
}

impl fmt::Display for News {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Reached { host } => write!(out, "sandbox: reached {host}"),
            Self::Refused { why, .. } | Self::Note(why) | Self::Stranded(why) => {
                write!(out, "sandbox: {why}")
            }
        }
    }
}

#[derive(Clone)]
pub struct Sandbox {
    shared: Arc<Shared>,
    /// If this handle starts the agent, the agent gets this access.
    agent: Option<Arc<AgentAccess>>,
    /// This handle's commands write to this folder in place of the task's.
    copy: Option<PathBuf>,
}

struct Shared {
    policy: Policy,
    programs: Programs,
    mounts: Mounts,
    environment: Environment,
    toolchains: Toolchains,
    proxy: Arc<Proxy>,
    /// While the cache is held, `prune` leaves it alone.
    cache: Cache,
    /// The tracker has one task for each process that has not ended.
    running: TaskTracker,
    /// The leftovers are taken when the sandbox closes.
    leftovers: Mutex<Option<(Scratch, Repositories)>>,
    /// Each interior shows the files as one of the agent's processes sees them, for as long as that
    /// process runs.
    agent_interiors: Mutex<Vec<Weak<Interior>>>,
}

impl Sandbox {
    /// Opens a sandbox. An error names the cause and the cure, and nothing may run after one.
    pub async fn open(policy: Policy) -> Result<Self, String> {
        let opened = tokio::task::spawn_blocking(|| Shared::open(policy)).await;
        let shared = opened.map_err(|error| error.to_string())??;
        Ok(Self { shared: Arc::new(shared), agent: None, copy: None })
    }

    /// Waits for the last process to end, and carries what git did inside over to the repository.
    /// After a crash, [`Abandoned`] does that.
    pub async fn close(&self) {
        let shared = self.shared.clone();
        shared.proxy.close();
        shared.running.close();
        shared.running.wait().await;
        let close = move || {
            let leftovers = shared.leftovers.lock().take();
            if let Some((scratch, repositories)) = leftovers {
                let Shared { policy, cache, .. } = &*shared;
                match policy.checkout {
                    Checkout::Bench => scratch.remove(),
                    _ => repositories.finish(scratch, &|news| policy.overseer.hear(news)),
                }
                if policy.checkout == Checkout::Users {
                    shared.toolchains.refills().for_each(|it| policy.overseer.hear(News::Note(it)));
                } else {
                    toolchains::keep_outputs(cache, &policy.reach);
                }
            }
        };
        _ = tokio::task::spawn_blocking(close).await;
    }

    /// Returns a handle that starts the agent. Any other handle starts commands.
    pub fn for_agent(&self, access: AgentAccess) -> Result<Self, String> {
        let home = self.shared.agent_home();
        for folder in access
            .shared_folders
            .iter()
            .chain(&access.shell_folder)
            .map(|it| home.join(it))
            .chain([home.clone()])
        {
            make_private_dir(&folder).map_err(|error| cannot_make(&folder, &error))?;
        }
        Ok(Self { shared: self.shared.clone(), agent: Some(Arc::new(access)), copy: None })
    }

    /// Returns a handle whose commands write to a copy, and can only read the task's folder. No
    /// sandboxed process has had the copy so far.
    pub fn with_copy(&self, folder: &Path) -> Self {
        Self { copy: Some(folder.into()), ..self.clone() }
    }

    /// Returns the words that start a git which can read only the writable folder, without its git
    /// data, and can write only to `vault`.
    pub fn confined_git(&self, vault: &Path) -> Vec<OsString> {
        let (shared, mut mounts) = (&self.shared, Mounts::system(1));
        mounts.set(&shared.policy.reach, mounts::Mount::ReadOnly(shared.policy.reach.clone()));
        mounts.set(vault, mounts::Mount::Writable(vault.into()));
        if let Some((_, repositories)) = &*shared.leftovers.lock() {
            repositories.hide(&mut mounts);
        }
        git::words_for_git(&shared.programs.bubblewrap, mounts)
    }

    /// Says whether closing the sandbox will change the repository.
    pub fn has_used_git(&self) -> bool {
        self.shared.leftovers.lock().as_ref().is_some_and(|(_, all)| all.have_changed())
    }

    /// Says whether a file tool that opens or searches `path` would come upon what only the agent
    /// itself may see. Links are followed as they lie inside.
    pub fn guards(&self, path: &Path) -> bool {
        let path = match path.strip_prefix("~") {
            Ok(rest) => Path::new(AGENT_HOME).join(rest),
            Err(_) => self.shared.policy.dir.join(path),
        };
        let running: Vec<_> =
            self.shared.agent_interiors.lock().iter().filter_map(Weak::upgrade).collect();
        // A tool may tidy a path before it opens it.
        running.is_empty()
            || running.iter().any(|it| it.guards(&path) || it.guards(&without_dots(&path)))
    }
}

impl fmt::Debug for Sandbox {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Sandbox").field("dir", &self.shared.policy.dir).finish_non_exhaustive()
    }
}

/// Erases what a task's agent has kept of its sessions.
pub fn remove_sessions(host_home: &Path, task_id: &str) -> std::io::Result<()> {
    remove_tree(&sessions_of(host_home, task_id))
}

fn sessions_of(host_home: &Path, task_id: &str) -> PathBuf {
    // An imported task's id may be any text.
    host_home.join("sandbox/sessions").join(short_digest(task_id))
}

impl Shared {
    fn open(policy: Policy) -> Result<Self, String> {
        let programs = Programs::find(policy.helper.as_deref())?;
        let home = user_home();
        let real_home = home.canonicalize().unwrap_or(home.clone());
        if real_home.starts_with(&policy.reach) || policy.host_home.starts_with(&policy.reach) {
            return Err(format!(
                "A sandbox cannot have {} as its folder, because your home or the host's is in it. \
                 Give the project's own folder.",
                policy.dir.display()
            ));
        }
        if policy.dir.starts_with(&policy.host_home) {
            return Err("A sandbox cannot have a folder in the host's home. Give another.".into());
        }
        let cache =
            Cache::open(&policy.host_home, &policy.project, policy.added_pattern.as_deref())
                .map_err(|error| cannot_make(&policy.host_home.join("sandbox"), &error))?;
        // The trial run and the preparations each take some milliseconds.
        let (tried, prepared) = std::thread::scope(|scope| {
            let trial = scope.spawn(|| programs.try_once());
            let prepared = prepare(&policy, &programs, &home, &cache);
            (trial.join().unwrap_or_else(|_| Err("The sandbox's trial crashed.".into())), prepared)
        });
        let Prepared { scratch, repositories, mounts, toolchains } = prepared?;
        if let Err(why) = tried {
            scratch.remove();
            return Err(why);
        }
        Ok(Self {
            environment: Environment::new(&policy, &home, &mounts, &toolchains),
            proxy: Proxy::new(&policy, &toolchains.mirrors, repositories.crypt_keys.clone()),
            leftovers: Mutex::new(Some((scratch, repositories))),
            agent_interiors: Mutex::default(),
            running: TaskTracker::new(),
            cache,
            toolchains,
            policy,
            programs,
            mounts,
        })
    }

    fn agent_home(&self) -> PathBuf {
        sessions_of(&self.policy.host_home, &self.policy.task_id)
    }
}

struct Prepared {
    scratch: Scratch,
    repositories: Repositories,
    mounts: Mounts,
    toolchains: Toolchains,
}

fn prepare(
    policy: &Policy,
    programs: &Programs,
    home: &Path,
    cache: &Cache,
) -> Result<Prepared, String> {
    let root = policy.host_home.join("sandbox");
    for abandoned in Abandoned::all(&policy.host_home) {
        if abandoned.was_in(&policy.reach) {
            programs.try_once()?;
            abandoned.finish(&|news| policy.overseer.hear(news));
        }
    }
    let sessions = sessions_of(&policy.host_home, &policy.task_id);
    let earlier = policy.continues.as_ref().map(|id| sessions_of(&policy.host_home, id));
    if let Some(earlier) = earlier.filter(|earlier| earlier.exists() && !sessions.exists()) {
        copy_tree(&earlier, &sessions).map_err(|error| cannot_make(&sessions, &error))?;
    }
    let scratch = Scratch::new(&root, home).map_err(|error| cannot_make(&root, &error))?;

    let mut mounts = Mounts::system(policy.access.max_temp_mib).with_helper(&programs.helper);
    mounts.add_run(&scratch, home, &cache.common(), policy);
    for path in &policy.access.write {
        mounts.share_writable(&expand_tilde(path));
    }
    for path in &policy.access.read {
        mounts.share(&expand_tilde(path));
    }
    let mut toolchains = Toolchains::open(policy, &scratch, cache, &mut mounts)
        .map_err(|error| cannot_make(&root, &error))?;
    if policy.checkout != Checkout::Users {
        toolchains::lend_outputs(cache, &policy.reach);
    }
    let survey = Survey::of(&policy.reach);
    let copies = survey.separate_shared_files(&mut mounts)?;
    if copies > 0 {
        let note = format!(
            "Files that were hard links to files elsewhere are now copies ({copies}), so that the task cannot change those."
        );
        policy.overseer.hear(News::Note(note));
    }
    let repositories = Repositories::open(policy, survey.repositories, &scratch, &mut mounts)
        .map_err(|error| format!("The sandbox cannot protect the folder's git data: {error}."))?;
    let lent = git::lend_hook_environments(&policy.reach, &scratch, &mut mounts);
    toolchains.variables.extend(lent.map_err(|error| cannot_make(&root, &error))?);
    Ok(Prepared { scratch, repositories, mounts, toolchains })
}

/// Returns the user's home. Commands see an empty folder at the same path, because toolchains know
/// their place by that path.
fn user_home() -> PathBuf {
    let home = std::env::home_dir().filter(|home| home.is_absolute() && home.parent().is_some());
    home.unwrap_or_else(|| "/home/agent".into())
}

fn cannot_make(path: &Path, error: &std::io::Error) -> String {
    format!(
        "The sandbox cannot write to {}: {error}. Check its permissions and the free space.",
        path.display()
    )
}
