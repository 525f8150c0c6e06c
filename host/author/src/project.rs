//! Reads a plugin's folder, and what `plugin.toml` says of it.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use hermes_util::error::{Error, Result};
use hermes_util::plain_text::{TextFault, USUAL_LIMIT, read_text};

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Language {
    Rust,
    Js,
    Ts,
    Python,
    Go,
    C,
    Markdown,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Kind {
    Pattern,
    Memory,
    Channel,
    Toolbox,
    Reviewer,
    Forge,
}

#[derive(Clone, Copy, Default, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum JsBackend {
    #[default]
    Quickjs,
    Starlingmonkey,
}

/// A project is a plugin's folder, as its `plugin.toml` describes it.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Project {
    #[serde(skip)]
    pub(super) dir: PathBuf,
    /// Only a Markdown file that is built by itself is named here.
    #[serde(skip)]
    pub(super) file: Option<PathBuf>,
    pub name: String,
    pub(super) lang: Option<Language>,
    /// This shell command builds the plugin, in place of a language's own toolchain.
    pub(super) build: Option<String>,
    #[serde(default = "usual_world")]
    pub(super) world: String,
    #[serde(default)]
    pub js_backend: JsBackend,
}

fn usual_world() -> String {
    "pattern-plugin".into()
}

impl Project {
    pub fn open(dir: &Path) -> Result<Self> {
        let cure = "Pass a folder that `plugin new` made";
        let dir = dir
            .canonicalize()
            .map_err(|error| Error::Usage(format!("{}: {error}. {cure}", dir.display())))?;
        if hermes_wasm::skill::is_skill(&dir) && !dir.join("plugin.toml").exists() {
            return Self::of_skill(dir);
        }
        let project: Self = read_toml(&dir.join("plugin.toml"), cure)?;
        hermes_wasm::check_name(&project.name)
            .map_err(|why| Error::Usage(format!("plugin.toml: {why}")))?;
        Ok(Self { dir, ..project })
    }

    /// A skill's folder, or a Markdown file, describes itself.
    fn of_skill(path: PathBuf) -> Result<Self> {
        let refuse = |why: String| Error::Usage(format!("{}: {why}", path.display()));
        let reading =
            hermes_wasm::skill::read(&path).map_err(|error| refuse(format!("{error:#}")))?;
        let name = reading.skill.card.name;
        hermes_wasm::check_name(&name).map_err(refuse)?;
        let (dir, file) = match path.parent().filter(|_| path.is_file()) {
            Some(parent) => (parent.into(), Some(path.clone())),
            None => (path, None),
        };
        let (world, js_backend) = Default::default();
        Ok(Self { dir, file, name, lang: Some(Language::Markdown), build: None, world, js_backend })
    }

    pub fn cases(&self) -> PathBuf {
        self.dir.join("cases.toml")
    }

    pub(super) fn component(&self) -> PathBuf {
        self.dir.join(format!("{}.wasm", self.name))
    }
}

pub fn read_toml<T: serde::de::DeserializeOwned>(path: &Path, cure: &str) -> Result<T> {
    let refuse = |why: String| Error::Usage(format!("{}: {why}", path.display()));
    let text = read_text(path, USUAL_LIMIT).map_err(|error| match &error.fault {
        TextFault::Unreadable(cause) => refuse(format!("{cause}. {cure}")),
        _ => error.into(),
    })?;
    toml::from_str(&text).map_err(|error| refuse(hermes_config::explain(&error)))
}
