//! This crate decides whether a run, or one of its tool calls, may go ahead, must be confirmed, or
//! is refused. It reads files and asks git, but changes nothing. Read [`Gate`] first.

mod budget;
mod changes;
mod commands;
mod files;
mod git;
mod lasting;
mod options;
mod paths;
mod programs;
mod resolve;
mod rules;
mod scopes;
mod shell;
#[cfg(test)]
mod tests;
mod wildcards;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use self::changes::Change;
use self::lasting::Lasting;
use self::paths::{Access, Places};
pub use self::resolve::real as real_path;
use self::rules::Rules;
use hermes_config::{GateConfig, Home, PROJECT_FILE, PathGlobs, Tier};
use hermes_core::agent::{ToolCall, mcp_server_of};
use hermes_core::tools::{CommandScope, SHELL, command_scopes, tool_names};
use hermes_util::path::without_dots;
use hermes_util::text::one_line;

/// Reads a script as the gate would, and judges nothing. The fuzz target calls this function.
#[doc(hidden)]
pub fn read_script(script: &str, cwd: &Path) {
    shell::commands(script, shell::Context::new(cwd), &budget::Budget::default());
}

#[derive(Clone, Debug, PartialEq)]
pub struct Verdict {
    pub tier: Tier,
    pub reason: String,
}

impl Verdict {
    const AUTO: Self = Self { tier: Tier::Auto, reason: String::new() };

    pub fn is_auto(&self) -> bool {
        self.tier == Tier::Auto
    }

    pub fn confirm(reason: impl Into<String>) -> Self {
        Self { tier: Tier::Confirm, reason: reason.into() }
    }

    pub fn refuse(reason: impl Into<String>) -> Self {
        Self { tier: Tier::Refuse, reason: reason.into() }
    }

    /// Returns the stricter of the two verdicts.
    fn and(self, other: Self) -> Self {
        if other.tier > self.tier { other } else { self }
    }
}

/// A scope holds one run's circumstances. All its paths are real ones.
pub struct Scope {
    pub dir: PathBuf,
    pub host_home: PathBuf,
    pub extra_plugins: Option<PathBuf>,
    pub user_home: Option<PathBuf>,
    /// Tools are listed with their scopes.
    pub tools: Vec<String>,
    pub granted: bool,
}

pub struct Gate {
    places: Places,
    lasting: Lasting,
    rules: Rules,
    tools: Vec<String>,
    scopes: Option<Vec<CommandScope>>,
    granted: bool,
    /// This holds the top of the repository, and the files in it that an agent must ask to change.
    protected: (PathBuf, PathGlobs),
    /// This folder holds the files that the pattern brings.
    skill_folder: Option<PathBuf>,
    is_guarded: Box<dyn Fn(&Path) -> bool + Send + Sync>,
    /// The host serves these tools itself. Each comes with whether it needs approval.
    served: BTreeMap<String, bool>,
}

impl Scope {
    pub fn new(home: &Home, dir: &Path, tools: Vec<String>, granted: bool) -> Self {
        Self {
            dir: dir.into(),
            host_home: home.root().into(),
            extra_plugins: home.extra_plugins().map(Into::into),
            user_home: std::env::home_dir().and_then(|home| home.canonicalize().ok()),
            tools,
            granted,
        }
    }
}

impl Gate {
    /// What exists at this moment counts as having been there before the run.
    pub fn new(config: &GateConfig, scope: Scope) -> Result<Self, globset::Error> {
        let Scope { dir, host_home, extra_plugins, user_home, tools, granted } = scope;
        let places = Places { dir, host_home, extra_plugins, user_home };
        let (rules, lasting) = (Rules::new(config, &places)?, Lasting::new(&places));
        Ok(Self {
            rules,
            lasting,
            places,
            scopes: command_scopes(&tools),
            tools: tool_names(&tools),
            granted,
            protected: Default::default(),
            skill_folder: None,
            is_guarded: Box::new(|_| false),
            served: BTreeMap::new(),
        })
    }

    pub fn protecting(self, root: &Path, globs: PathGlobs) -> Self {
        Self { protected: (root.into(), globs), ..self }
    }

    /// Makes the gate ask before these paths are deleted or overwritten, because no snapshot holds
    /// them.
    pub fn minding(mut self, irreplaceable: Vec<PathBuf>) -> Self {
        self.lasting.irreplaceable = irreplaceable;
        self
    }

    /// Lets file tools read in `skill_folder`, even with no grant. They may change nothing there.
    pub fn sharing(self, skill_folder: Option<PathBuf>) -> Self {
        Self { skill_folder, ..self }
    }

    /// File tools are refused the paths for which `is_guarded` holds, whatever the rules say.
    pub fn guarding(self, is_guarded: impl Fn(&Path) -> bool + Send + Sync + 'static) -> Self {
        Self { is_guarded: Box::new(is_guarded), ..self }
    }

    /// Adds the tools that the host serves itself, each with whether it needs approval.
    pub fn serving(mut self, served: BTreeMap<String, bool>) -> Self {
        self.tools.extend(served.keys().cloned());
        Self { served, ..self }
    }

    pub fn judge_spawn(&self, pattern: &str) -> Verdict {
        let refusal = self.misplacement(pattern, self.granted).map(Verdict::refuse);
        refusal.or_else(|| self.rules.for_pattern(pattern)).unwrap_or(Verdict::AUTO)
    }

    /// Returns the reason, if there is one, why this pattern may not be let into the task's folder
    /// at all.
    pub fn misplacement(&self, pattern: &str, granted: bool) -> Option<String> {
        let Places { dir, host_home, user_home, .. } = &self.places;
        if dir.starts_with(host_home) {
            return Some(
                "the task's folder is inside the host's home. Pass another to --dir".into(),
            );
        }
        let mut homes = [host_home].into_iter().chain(user_home);
        let home = homes.find(|home| !granted && home.starts_with(dir))?;
        Some(format!(
            "{pattern} has no grant, and the task's folder contains the home folder {}. Pass a \
             narrower folder to --dir",
            home.display()
        ))
    }

    /// Judges a tool call. It looks at the file system and asks git about branches, so it may block
    /// for a moment.
    pub fn judge(&self, call: &ToolCall) -> Verdict {
        if !self.tools.contains(&call.tool) {
            return Verdict::refuse(format!("{} is not among this task's tools", call.tool));
        }
        let cwd = self.places.dir.join(call.cwd.as_deref().unwrap_or_default());
        let field = |key| call.text(key).filter(|text| !text.trim().is_empty());
        let file = call.file().unwrap_or(".");
        let mut kind = Verdict::AUTO;
        let subject = match call.tool.as_str() {
            "Bash" | "Monitor" => self.script(&cwd, call.text("command").unwrap_or_default()),
            "Read" | "NotebookRead" | "LS" => self.file(&cwd, file, Access::Read),
            _ if call.writes_file() => self.file(&cwd, file, Access::Write),
            "Grep" => self.search(&cwd, field("path"), field("glob")),
            "Glob" => self.search(&cwd, field("path"), field("pattern")),
            "Agent" if field("isolation") == Some("remote") => {
                kind = Verdict::confirm("a remote subagent works where the gate cannot see it");
                Verdict::AUTO
            }
            tool => {
                kind = match self.served.get(tool) {
                    Some(true) => Verdict::confirm("the tool does not say that it only reads"),
                    Some(false) => Verdict::AUTO,
                    None => judge_kind(tool),
                };
                Verdict::AUTO
            }
        };
        subject.and(self.rules.for_tool(&call.tool).unwrap_or(kind))
    }

    fn script(&self, cwd: &Path, script: &str) -> Verdict {
        let may_write = self.tools.iter().any(|tool| tool == "Write");
        match self.scopes.as_ref().map(|scopes| scopes::judge(scopes, script, may_write)) {
            Some(refusal) if !refusal.is_auto() => refusal,
            _ => commands::judge(self, cwd, script),
        }
    }

    fn search(&self, cwd: &Path, folder: Option<&str>, glob: Option<&str>) -> Verdict {
        let folder = folder.unwrap_or(".").trim();
        let reach = glob.map(|glob| resolve::glob_root(glob.trim())).map(|root| {
            match root.starts_with(['/', '~']) {
                true => root,
                false => format!("{folder}/{root}"),
            }
        });
        let verdict = self.file(cwd, folder, Access::Read);
        reach.map_or(Verdict::AUTO, |reach| self.file(cwd, &reach, Access::Read)).and(verdict)
    }

    fn file(&self, cwd: &Path, written: &str, access: Access) -> Verdict {
        if written.len() > resolve::LONGEST_PATH {
            return Verdict::refuse("no file has so long a path");
        }
        let in_home = written.trim().starts_with("~/") || written.trim() == "~";
        if [written, written.trim()]
            .iter()
            .any(|it| (self.is_guarded)(&if in_home { it.into() } else { cwd.join(it) }))
        {
            return Verdict::refuse(
                "it leads to what only the agent itself may see in the sandbox",
            );
        }
        let has_shell = self.scopes.is_none() && self.tools.iter().any(|tool| tool == SHELL);
        let judge = |path: &PathBuf| {
            // Where a link leads is itself something from outside, so the agent is not told.
            let outside = || format!("{} leads outside the task's folder", one_line(written, 200));
            let is_skills = self.skill_folder.as_ref().is_some_and(|it| path.starts_with(it));
            match is_skills || path.starts_with(&self.places.dir) {
                true if is_skills && access != Access::Read => {
                    Verdict::refuse("the pattern's own files are only for reading")
                }
                true if access == Access::Read => self.path(path, access, Verdict::AUTO),
                true => self.path(path, access, self.lasting.judge(path, Change::Rewrite)),
                false if !self.granted => {
                    Verdict::refuse(outside() + ", and this pattern has no grant")
                }
                // A shell could do as much without being asked.
                false if has_shell && (access == Access::Read || self.lasting.is_scratch(path)) => {
                    self.path(path, access, Verdict::AUTO)
                }
                false => self.path(path, access, Verdict::confirm(outside())),
            }
        };
        let written = self.places.expand_tilde(written.trim());
        let by_name = self.path(&without_dots(&cwd.join(&written)), access, Verdict::AUTO);
        resolve::meanings(cwd, &written).iter().map(judge).fold(by_name, Verdict::and)
    }

    /// The operator's rules replace the built-in ones, except for the host's own home.
    fn path(&self, path: &Path, access: Access, otherwise: Verdict) -> Verdict {
        if self.places.is_hosts(path, access) {
            return Verdict::refuse("it touches the host's own home folder");
        }
        self.rules.for_path(path).unwrap_or_else(|| {
            otherwise.and(self.places.judge(path, access)).and(self.protection(path, access))
        })
    }

    fn protection(&self, path: &Path, access: Access) -> Verdict {
        let (root, globs) = &self.protected;
        let Ok(inside) = path.strip_prefix(root) else { return Verdict::AUTO };
        let is_protected =
            globs.matches(inside) || (access == Access::Remove && globs.reach_into(inside));
        match is_protected && access != Access::Read {
            true => Verdict::confirm(format!("{PROJECT_FILE} protects {}", inside.display())),
            false => Verdict::AUTO,
        }
    }
}

/// Judges a tool whose input the gate does not look into.
fn judge_kind(tool: &str) -> Verdict {
    if ORDINARY_TOOLS.split(' ').any(|ordinary| ordinary == tool) {
        return Verdict::AUTO;
    }
    if mcp_server_of(tool).is_none() {
        return Verdict::confirm(format!("the gate does not know what {tool} does"));
    }
    // The operator has set up and granted this very tool, so only its name can speak against it.
    let name = tool.rsplit("__").next().unwrap_or(tool);
    let verb_ends = |letter: char| !letter.is_ascii_lowercase();
    let words = || name.split(['_', '-']).map(|word| word.split(verb_ends).next().unwrap_or(word));
    let is_reading = words().any(|word| ["get", "list", "search", "read", "fetch"].contains(&word));
    match words().find(|word| !is_reading && OUTWARD_VERBS.split(' ').any(|verb| verb == *word)) {
        Some(verb) => Verdict::confirm(format!("its name says that it may {verb} something")),
        None => Verdict::AUTO,
    }
}

const ORDINARY_TOOLS: &str = "Agent WebFetch WebSearch ToolSearch TodoWrite TaskCreate TaskGet \
    TaskList TaskUpdate TaskOutput TaskStop BashOutput KillShell";
const OUTWARD_VERBS: &str = "send post publish deploy delete merge push reply comment restart";
