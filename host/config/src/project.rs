//! Reads `.hermes-host.toml`, which holds a repository's own settings. None of them widens a grant
//! or the sandbox.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobSet};
use serde::{Deserialize, Deserializer};

use super::problem::{config_error, explain};
use hermes_util::error::Result;
use hermes_util::plain_text::decode_text;

pub const PROJECT_FILE: &str = ".hermes-host.toml";

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ProjectConfig {
    /// This command, or list of commands, runs at the top of the repository before the agent. If it
    /// fails, no agent starts.
    #[serde(deserialize_with = "command")]
    pub setup: Option<String>,
    /// This command, or list of commands, is the check, unless the task or `config.toml` names
    /// another. It runs at the top of the repository.
    #[serde(deserialize_with = "command")]
    pub verify: Option<String>,
    /// `verify` writes its JUnit XML to this file, or to the files that this glob matches.
    pub report: Option<String>,
    /// A worktree gets these untracked files, and the ignored ones that `.worktreeinclude` names.
    pub copy: Vec<String>,
    /// The files that match these globs count as tests, beside the usual ones.
    pub tests: PathGlobs,
    /// An agent must ask before it changes the files that match these globs.
    pub protected: PathGlobs,
    /// The file's text is kept as it was read.
    #[serde(skip)]
    pub text: String,
}

/// These globs start at the top of a repository. As in `.gitignore`, one with no slash matches at
/// any depth, and one that matches a folder matches all that is in it.
#[derive(Clone, Default, Deserialize)]
#[serde(try_from = "Vec<String>")]
pub struct PathGlobs {
    set: GlobSet,
    /// The globs with a slash lie in these folders, as far as the globs spell them out.
    stems: Vec<PathBuf>,
}

impl ProjectConfig {
    /// Reads the folder's settings, or returns the defaults if it has no such file.
    pub fn load(root: &Path) -> Result<Self> {
        let path = root.join(PROJECT_FILE);
        let refuse = |problem: &str| config_error(&path, problem);
        // The parser quotes what it cannot read, so a link must not lead it to another file.
        match path.canonicalize() {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Self::default()),
            Ok(real) if real.starts_with(root) && real.is_file() => {}
            _ => return Err(refuse("it must be a plain file inside the repository")),
        }
        let mut bytes = Vec::new();
        let read = File::open(&path)
            .and_then(|file| file.take(LONGEST as u64 + 1).read_to_end(&mut bytes));
        read.map_err(|error| refuse(&error.to_string()))?;
        Self::parse(bytes, &path)
    }

    /// `path` is for messages.
    pub fn parse(bytes: Vec<u8>, path: &Path) -> Result<Self> {
        let refuse = |problem: &str| config_error(path, problem);
        let text = decode_text(&bytes, LONGEST).map_err(|fault| refuse(&fault.to_string()))?;
        let config: Self = toml::from_str(&text).map_err(|error| refuse(&explain(&error)))?;
        let is_outside =
            |path: &&String| path.split('/').any(|it| it == "..") || path.starts_with('~');
        if let Some(entry) = config.copy.iter().find(is_outside) {
            return Err(refuse(&format!(
                "`copy` has {entry:?}. Name only files inside the repository"
            )));
        }
        let report =
            config.report.as_deref().map(|it| it.trim().trim_start_matches("./").to_owned());
        if let Some(path) = report.iter().find(|it| is_outside(it) || it.starts_with('/')) {
            return Err(refuse(&format!(
                "`report` is {path:?}. Give a path inside the repository, from its top"
            )));
        }
        let report = report.filter(|path| !path.is_empty());
        Ok(Self { text: String::from_utf8_lossy(&bytes).into(), report, ..config })
    }
}

impl PathGlobs {
    pub fn matches(&self, path: &Path) -> bool {
        path.ancestors().any(|path| !path.as_os_str().is_empty() && self.set.is_match(path))
    }

    /// Says whether matching files may lie inside this folder.
    pub fn reach_into(&self, folder: &Path) -> bool {
        self.stems.iter().any(|stem| stem.starts_with(folder))
    }
}

impl TryFrom<Vec<String>> for PathGlobs {
    type Error = globset::Error;

    fn try_from(globs: Vec<String>) -> Result<Self, globset::Error> {
        let (mut set, mut stems) = (GlobSet::builder(), Vec::new());
        for glob in &globs {
            let glob = glob.trim().trim_end_matches('/');
            let anchored = glob.trim_start_matches("./").trim_start_matches('/');
            let whole = if glob.contains('/') { anchored.into() } else { format!("**/{glob}") };
            stems.push(
                whole.split('/').take_while(|part| !part.contains(['*', '?', '[', '{'])).collect(),
            );
            set.add(GlobBuilder::new(&whole).literal_separator(true).build()?);
        }
        Ok(Self { set: set.build()?, stems })
    }
}

/// Reads one command, or a list of commands that must all succeed.
fn command<'de, D: Deserializer<'de>>(input: D) -> Result<Option<String>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "a command in quotes, or a list of commands")]
    enum Commands {
        One(String),
        Several(Vec<String>),
    }
    let command = match Commands::deserialize(input)? {
        // A line that fails must not be hidden by the next.
        Commands::One(lines) if lines.trim().contains('\n') => format!("set -e\n{lines}"),
        Commands::One(command) => command,
        Commands::Several(commands) => {
            commands.iter().map(|it| format!("( {it} )")).collect::<Vec<_>>().join(" && ")
        }
    };
    Ok((!command.trim().is_empty()).then_some(command))
}

const LONGEST: usize = 100_000;
