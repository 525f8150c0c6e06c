//! Finds the skills, commands and subagents in a marketplace, a Claude Code plugin or any folder.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use hermes_util::json::one_or_many;
use hermes_util::plain_text::{USUAL_LIMIT, read_text};
use hermes_wasm::skill::{is_markdown, is_skill};

#[derive(Default)]
pub struct Layout {
    /// The name is the one in the manifest, if there is one.
    pub name: Option<String>,
    pub parts: Vec<Part>,
    /// The marketplace lists these plugins, which live in other repositories.
    pub elsewhere: Vec<String>,
}

/// A part is one Claude Code plugin, or all of a plain folder.
pub struct Part {
    pub name: Option<String>,
    pub folder: PathBuf,
    /// Each is a skill's folder or a Markdown file.
    pub members: Vec<PathBuf>,
    /// The part has these things too, for which the host has no use.
    pub unused: BTreeSet<&'static str>,
}

/// A marketplace's entry for a plugin has the same fields as the plugin's own manifest.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Manifest {
    name: Option<String>,
    source: Value,
    #[serde(deserialize_with = "one_or_many")]
    skills: Option<Vec<String>>,
    #[serde(deserialize_with = "one_or_many")]
    commands: Option<Vec<String>>,
    #[serde(deserialize_with = "one_or_many")]
    agents: Option<Vec<String>>,
    #[serde(flatten)]
    other: BTreeMap<String, Value>,
}

#[derive(Deserialize)]
struct Marketplace {
    name: Option<String>,
    plugins: Vec<Manifest>,
    #[serde(default)]
    metadata: Value,
}

/// Each has a key in a manifest, a usual place, and a name in a summary.
const UNUSED: [(&str, &str, &str); 4] = [
    ("hooks", "hooks/hooks.json", "hooks"),
    ("mcpServers", ".mcp.json", "MCP servers"),
    ("lspServers", ".lsp.json", "language servers"),
    ("outputStyles", "output-styles", "output styles"),
];
const MANIFEST: &str = ".claude-plugin/plugin.json";
/// Skills and commands are looked for this many folders down.
const DEEPEST: usize = 5;

impl Layout {
    /// `top` is a real path.
    pub fn of(top: &Path) -> Result<Self> {
        let own: Option<Manifest> = read_json(&top.join(MANIFEST))?;
        let mut layout = Self::default();
        match read_json::<Marketplace>(&top.join(".claude-plugin/marketplace.json"))? {
            Some(marketplace) => layout.add_marketplace(top, marketplace)?,
            None if own.is_some() => layout.parts.push(Part::of_plugin(top, Manifest::default())?),
            None => layout.add_folder(top)?,
        }
        layout.name = own.and_then(|manifest| manifest.name).or(layout.name);
        Ok(layout)
    }

    fn add_marketplace(&mut self, top: &Path, marketplace: Marketplace) -> Result<()> {
        self.name = marketplace.name;
        let base = top.join(marketplace.metadata["pluginRoot"].as_str().unwrap_or_default());
        for entry in marketplace.plugins {
            let places =
                entry.source.as_str().into_iter().flat_map(|it| [base.join(it), top.join(it)]);
            match places
                .filter_map(|place| place.canonicalize().ok())
                .find(|it| it.starts_with(top))
            {
                Some(folder) => self.parts.push(Part::of_plugin(&folder, entry)?),
                None => self.elsewhere.extend(entry.name),
            }
        }
        Ok(())
    }

    fn add_folder(&mut self, top: &Path) -> Result<()> {
        let mut members = skills_in(top, DEEPEST);
        let is_of_commands = top.ends_with("commands") || top.ends_with("agents");
        let folders =
            ["commands", "agents", ".claude/commands", ".claude/agents"].map(|it| top.join(it));
        for folder in folders.into_iter().chain(is_of_commands.then(|| top.into())) {
            members.extend(texts_in(&folder, DEEPEST));
        }
        let unused = unused_in(top, &[]);
        self.parts.push(Part { name: None, folder: top.into(), members, unused });
        Ok(())
    }
}

impl Part {
    fn of_plugin(folder: &Path, entry: Manifest) -> Result<Self> {
        let own: Manifest = read_json(&folder.join(MANIFEST))?.unwrap_or_default();
        let unused = unused_in(folder, &[&entry, &own]);
        let places = |listed: Option<Vec<String>>, usual: &str| {
            listed.unwrap_or(vec![usual.into()]).into_iter().map(|place| folder.join(place))
        };
        // A marketplace may share one folder's skills out among its entries.
        let mut skills: Vec<_> = places(entry.skills, "skills").collect();
        skills.extend(own.skills.iter().flatten().map(|place| folder.join(place)));
        let mut members: Vec<_> = skills.iter().flat_map(|it| skills_in(it, DEEPEST)).collect();
        let commands = places(entry.commands.or(own.commands), "commands");
        for place in commands.chain(places(entry.agents.or(own.agents), "agents")) {
            members.extend(texts_in(&place, DEEPEST));
        }
        if members.is_empty() && is_skill(folder) {
            members.push(folder.into());
        }
        Ok(Self { name: entry.name.or(own.name), folder: folder.into(), members, unused })
    }
}

fn unused_in(folder: &Path, manifests: &[&Manifest]) -> BTreeSet<&'static str> {
    let is_there = |(key, place, _): &&(&str, &str, &str)| {
        folder.join(place).exists() || manifests.iter().any(|it| it.other.contains_key(*key))
    };
    UNUSED.iter().filter(is_there).map(|(_, _, name)| *name).collect()
}

fn skills_in(folder: &Path, depth: usize) -> Vec<PathBuf> {
    match depth {
        _ if !folder.is_dir() => Vec::new(),
        _ if is_skill(folder) => vec![folder.into()],
        0 => Vec::new(),
        _ => entries(folder).iter().flat_map(|entry| skills_in(entry, depth - 1)).collect(),
    }
}

fn texts_in(place: &Path, depth: usize) -> Vec<PathBuf> {
    let is_readme = place.file_stem().is_some_and(|name| name.eq_ignore_ascii_case("readme"));
    match place.is_dir() {
        true if depth == 0 || is_skill(place) => Vec::new(),
        true => entries(place).iter().flat_map(|entry| texts_in(entry, depth - 1)).collect(),
        false if is_markdown(place) && !is_readme => vec![place.into()],
        false => Vec::new(),
    }
}

/// A link to a folder is followed only if that is a skill, so no walk goes round in circles.
fn entries(folder: &Path) -> Vec<PathBuf> {
    let is_wanted = |path: &PathBuf| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let is_hidden = name.starts_with('.') && ![".claude", ".agents"].contains(&&*name);
        !is_hidden && name != "node_modules" && (!path.is_symlink() || is_skill(path))
    };
    let all = std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut wanted: Vec<_> = all.filter(is_wanted).collect();
    wanted.sort();
    wanted
}

fn read_json<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    if !path.is_file() {
        return Ok(None);
    }
    let name = path.file_name().unwrap_or_default().display();
    let parsed = serde_json::from_str(&read_text(path, USUAL_LIMIT)?);
    parsed.map(Some).with_context(|| format!("its {name} is not valid"))
}
