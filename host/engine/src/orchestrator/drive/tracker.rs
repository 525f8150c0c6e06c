//! Notes when the task is at work, and has the folder looked at before and after. Whatever changes
//! at any other time is not the task's.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::{Duration, SystemTime};

use anyhow::Context;
use parking_lot::Mutex;
use tokio_util::task::TaskTracker;

use hermes_agents::{Abilities, RunSpec};
use hermes_core::agent::{AgentEvent, ToolCall};
use hermes_gate::real_path;
use hermes_git::{Alarm, Author, BEAT, Pulse, Scope, Snapshot, Span, TaskSnapshots, off_thread};
use hermes_sandbox::launch::Keepers;
use hermes_util::files::expand_tilde;
use hermes_util::path::without_dots;

/// A tracker does nothing for a task that has no snapshots.
#[derive(Clone)]
pub struct Tracker(Option<Arc<Following>>);

struct Following {
    snapshots: TaskSnapshots,
    keepers: Keepers,
    is_sandboxed: bool,
    dir: PathBuf,
    state: Mutex<State>,
    /// These looks at the folder run in the background, with nothing waiting for them.
    looks: TaskTracker,
    alarm: Arc<tokio::sync::Mutex<Alarm>>,
    pulse: Option<Pulse>,
}

#[derive(Default)]
struct State {
    spans: Vec<Span>,
    has_worked_since_check: bool,
    /// No call or check has been at work since a full look began. The alarm does not hear all that
    /// one can do, such as deleting an inner repository's history.
    is_looked_at: bool,
}

impl Tracker {
    pub fn new(snapshots: Option<TaskSnapshots>, spec: &RunSpec) -> Self {
        let Some(snapshots) = snapshots else { return Self(None) };
        let spans = snapshots.abandoned_spans();
        snapshots.note_spans(&spans);
        let following = Arc::new(Following {
            pulse: snapshots.start_pulse(),
            keepers: spec.launcher.keepers.clone(),
            is_sandboxed: spec.is_sandboxed(),
            dir: spec.dir.clone(),
            state: Mutex::new(State { spans, ..State::default() }),
            looks: TaskTracker::new(),
            alarm: Arc::default(),
            snapshots,
        });
        tokio::spawn(keep_time(Arc::downgrade(&following)));
        Self(Some(following))
    }

    /// Until an agent shows that it reports its calls, its whole process counts as one command.
    pub fn session_began(&self) {
        if let Some(own) = &self.0 {
            own.open(WHOLE_AGENT, Scope::command(own.committer(true)), SystemTime::now());
        }
    }

    pub fn trust_reports(&self) {
        if let Some(own) = self.0.as_ref().filter(|own| own.is_open(WHOLE_AGENT)) {
            own.edit(|spans| spans.retain(|span| span.id != WHOLE_AGENT || span.until.is_some()));
            // This look arms the alarm while the model thinks, so the first call need not wait.
            let early = own.clone();
            own.looks.spawn(async move { early.look().await });
        }
    }

    /// Opens a span for a call that is about to be allowed.
    pub async fn before_call(&self, call: &ToolCall) {
        if let Some(own) = &self.0
            && let Some(scope) = own.scope_of(call)
        {
            own.open(&call.id, scope, own.look().await);
        }
    }

    pub fn hear(&self, event: &AgentEvent, abilities: Abilities) {
        let Some(own) = &self.0 else { return };
        match event {
            // The call may be running already.
            AgentEvent::Call(call) if !abilities.veto => {
                if let Some(scope) = own.scope_of(call) {
                    own.open(&call.id, scope, SystemTime::now() - NEWS_DELAY);
                }
            }
            AgentEvent::Permission(call) => {
                self.trust_reports();
                if own.is_open(&call.id) {
                    own.edit(|spans| spans.retain(|span| span.id != call.id));
                }
            }
            // A call that changes several files is allowed in parts, and has one result.
            AgentEvent::Result { id, .. } => {
                own.end(|span| span.split('#').next() == Some(id) || span == id)
            }
            AgentEvent::Background { commands: 0, .. } => own.end(|span| span == BACKGROUND),
            AgentEvent::Background { .. } if !own.is_open(BACKGROUND) => {
                own.open(BACKGROUND, Scope::command(own.committer(false)), SystemTime::now());
            }
            _ => {}
        }
    }

    /// Closes every span, since the agent is gone with all that it had started.
    pub async fn session_ended(&self) {
        if let Some(own) = &self.0 {
            own.close(|_| true);
            own.looks.close();
            own.looks.wait().await;
        }
    }

    /// Runs the check within a span. `last_look` is the time of a look that has only just been
    /// taken.
    pub async fn during_check<T>(
        &self,
        last_look: Option<SystemTime>,
        check: impl Future<Output = T>,
    ) -> T {
        let Some(own) = &self.0 else { return check.await };
        own.open(CHECK, Scope::command(Author::Other), last_look.unwrap_or_else(SystemTime::now));
        let _open = Open(own, CHECK);
        let result = check.await;
        let mut state = own.state.lock();
        state.has_worked_since_check =
            state.spans.iter().any(|it| it.until.is_none() && it.id != CHECK);
        result
    }

    /// Notes that the last check has been shown not to change these files.
    pub fn clear_check_of(&self, files: &[PathBuf]) {
        if let Some(own) = self.0.as_ref().filter(|_| !files.is_empty()) {
            own.edit(|spans| {
                let checks = spans.iter_mut().filter(|span| span.id == CHECK);
                checks.for_each(|span| span.scope.leave_out(files));
            });
        }
    }

    /// Tracks work that the host does on the task's behalf, which changes these paths and may move
    /// git.
    pub async fn while_changing<T>(&self, paths: Vec<PathBuf>, work: impl Future<Output = T>) -> T {
        let Some(own) = &self.0 else { return work.await };
        own.open(HOST, Scope::files(paths, Author::Task), own.look().await);
        let result = {
            let _open = Open(own, HOST);
            work.await
        };
        own.look().await;
        result
    }

    /// Returns the task's part of the folder as it is now.
    pub async fn snapshot(&self) -> anyhow::Result<Snapshot> {
        let own = self.0.as_ref().context("the task has no snapshots")?;
        own.try_look().await?;
        let snapshots = own.snapshots.clone();
        off_thread(move || snapshots.last_seen()).await
    }

    /// Ends the watch on the folder, and says whether the last look has seen all that is there.
    pub async fn stop_watching(&self) -> bool {
        let Some(own) = &self.0 else { return false };
        let mut alarm = std::mem::take(&mut *own.alarm.lock().await);
        let is_quiet = alarm.quiet_since().is_some();
        // The system takes some milliseconds to end a watch, which the last snapshot can use.
        tokio::task::spawn_blocking(move || drop(alarm));
        is_quiet && own.state.lock().is_looked_at
    }

    pub fn has_worked_since_check(&self) -> bool {
        self.0.as_ref().is_some_and(|own| own.state.lock().has_worked_since_check)
    }
}

impl Following {
    /// Returns `None` for a call that changes nothing by itself.
    fn scope_of(&self, call: &ToolCall) -> Option<Scope> {
        if CHANGING_NOTHING.split_whitespace().any(|tool| tool == call.tool) {
            return None;
        }
        let cwd = self.dir.join(call.cwd.as_deref().unwrap_or_default());
        let root = self.snapshots.root();
        if let Some(file) = call.file().filter(|_| call.writes_file()) {
            let real = real_path(&cwd.join(expand_tilde(Path::new(file.trim()))));
            return Some(Scope::files([real.strip_prefix(root).ok()?.into()], Author::Other));
        }
        let command = call.text("command").unwrap_or_default();
        let names_git = command.split(|it: char| !it.is_alphanumeric()).any(|word| word == "git");
        let words = command.split(|it: char| it.is_whitespace() || "'\"`;&|<>()=".contains(it));
        let paths =
            words.filter(|word| !word.is_empty()).take(MOST_WORDS).map(|word| cwd.join(word));
        let files = paths
            .filter(|path| path.is_file())
            .filter_map(|path| Some(without_dots(&path).strip_prefix(root).ok()?.into()));
        Some(Scope::command(self.committer(names_git)).naming(files))
    }

    /// Says who counts as the author of a commit that appears while a command runs.
    fn committer(&self, may_run_git: bool) -> Author {
        if self.is_sandboxed {
            // The sandbox's own commits come out only when it closes.
            Author::Other
        } else if may_run_git || self.snapshots.is_of_worktree() {
            Author::Task
        } else {
            Author::Unclear
        }
    }

    /// Returns the time from which changes are still unseen.
    async fn look(&self) -> SystemTime {
        // Whatever makes this look fail makes the last snapshot fail too, or else that snapshot
        // goes by the files' times.
        self.try_look().await.unwrap_or_else(|_| SystemTime::now())
    }

    async fn try_look(&self) -> anyhow::Result<SystemTime> {
        let asked_at = SystemTime::now();
        let mut alarm = self.alarm.clone().lock_owned().await;
        let time = match alarm.quiet_since() {
            Some(time) => time,
            None => {
                let snapshots = self.snapshots.clone();
                self.state.lock().is_looked_at = true;
                off_thread(move || snapshots.observe(&mut alarm)).await?
            }
        };
        let is_unseen = |span: &Span| span.until.is_none_or(|until| until > asked_at);
        if !self.state.lock().spans.iter().all(is_unseen) {
            self.edit(|spans| spans.retain(is_unseen));
        }
        Ok(time)
    }

    fn open(&self, id: &str, scope: Scope, from: SystemTime) {
        self.edit(|spans| spans.push(Span::open(id, scope, from)));
        let mut state = self.state.lock();
        state.has_worked_since_check |= id != HOST;
        state.is_looked_at = false;
    }

    /// Closes spans, and looks at the folder at once, so that few other changes can get in between.
    fn end(self: &Arc<Self>, is_meant: impl Fn(&str) -> bool) {
        // A file tool starts no process, so it leaves no strays.
        let is_command = |span: &Span| is_meant(&span.id) && !span.scope.is_of_files();
        let may_leave_strays = self.state.lock().spans.iter().any(is_command);
        let Some(closed_at) = self.close(is_meant) else { return };
        let own = self.clone();
        self.looks.spawn(async move {
            if may_leave_strays {
                own.follow_strays(closed_at).await;
            }
            own.look().await;
        });
    }

    /// Closes the matching spans, and returns the time of closing if any was open.
    fn close(&self, is_meant: impl Fn(&str) -> bool) -> Option<SystemTime> {
        let is_due = |span: &Span| span.until.is_none() && is_meant(&span.id);
        let now = self.state.lock().spans.iter().any(is_due).then(SystemTime::now)?;
        let ends_work = self.state.lock().spans.iter().any(|it| is_due(it) && it.id != WHOLE_AGENT);
        self.edit(|spans| {
            spans.iter_mut().filter(|it| is_due(it)).for_each(|it| it.until = Some(now))
        });
        self.state.lock().is_looked_at &= !ends_work;
        Some(now)
    }

    /// Opens a span for processes that were left running. Such a process may be a server that only
    /// waits, so a change counts as its work only in a worktree, where the user is seldom at work.
    async fn follow_strays(&self, since: SystemTime) {
        if self.has_strays().await && !self.is_open(STRAYS) {
            let is_alone = self.snapshots.is_of_worktree();
            self.open(
                STRAYS,
                if is_alone { Scope::command(Author::Other) } else { Scope::unclear() },
                since,
            );
        }
    }

    async fn has_strays(&self) -> bool {
        let (keepers, is_sandboxed) = (self.keepers.clone(), self.is_sandboxed);
        off_thread(move || Ok(keepers.have_strays(is_sandboxed))).await.unwrap_or(false)
    }

    fn is_open(&self, id: &str) -> bool {
        self.state.lock().spans.iter().any(|span| span.id == id && span.until.is_none())
    }

    fn edit(&self, change: impl FnOnce(&mut Vec<Span>)) {
        let mut state = self.state.lock();
        change(&mut state.spans);
        self.snapshots.note_spans(&state.spans);
    }
}

/// This guard closes a span even if the span's work is dropped.
struct Open<'a>(&'a Following, &'static str);

impl Drop for Open<'_> {
    fn drop(&mut self) {
        self.0.close(|id| id == self.1);
    }
}

async fn keep_time(following: Weak<Following>) {
    loop {
        tokio::time::sleep(BEAT).await;
        let Some(own) = following.upgrade() else { return };
        if let Some(pulse) = &own.pulse {
            pulse.beat();
        }
        if own.is_open(STRAYS) && !own.has_strays().await {
            own.end(|id| id == STRAYS);
        }
    }
}

/// Only this many words of a command are tried as the names of files.
const MOST_WORDS: usize = 100;

// No call's id has a space in it.
const WHOLE_AGENT: &str = "the agent";
const BACKGROUND: &str = "in the background";
const STRAYS: &str = "left running";
const CHECK: &str = "the check";
const HOST: &str = "the host";

/// A subagent's own calls are reported one by one.
const CHANGING_NOTHING: &str = "Read NotebookRead LS Grep Glob Agent WebFetch WebSearch ToolSearch \
    TodoWrite TaskCreate TaskGet TaskList TaskUpdate TaskOutput TaskStop BashOutput KillShell";
/// The news of a call may come this late from an agent that does not ask first.
const NEWS_DELAY: Duration = Duration::from_secs(1);
