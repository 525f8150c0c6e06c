//! Makes a plugin of each member of a collection.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use anyhow::{Result, bail, ensure};

use super::layout::{Layout, Part};
use hermes_util::text::{one_line, suggestion};
use hermes_wasm::skill::{Skill, Surroundings, read_in};
use hermes_wasm::{Membership, Receipt};

pub struct Collection {
    pub name: String,
    /// The receipt says where the whole collection is from.
    pub receipt: Receipt,
    pub members: Vec<Member>,
    /// The notes say what could not be read.
    pub notes: Vec<String>,
    elsewhere: Vec<String>,
    /// Each kind of thing that the host has no use for comes with the parts that have one.
    unused: BTreeMap<&'static str, Vec<String>>,
}

pub struct Member {
    pub skill: Skill,
    /// The path is relative to the top of the collection.
    pub path: String,
    /// It belongs to the Claude Code plugin of this name.
    pub part: String,
    pub notes: Vec<String>,
}

const MOST_MEMBERS: usize = 1000;

impl Collection {
    /// Returns `None` for a folder that holds nothing of the kind. Links may lead anywhere in `top`.
    pub fn read(folder: &Path, top: &Path, receipt: Receipt) -> Result<Option<Self>> {
        let Layout { name, parts, elsewhere } = Layout::of(folder)?;
        let count: usize = parts.iter().map(|part| part.members.len()).sum();
        ensure!(
            count <= MOST_MEMBERS,
            "it has more than {MOST_MEMBERS} skills. Name a folder in it"
        );
        let name = name.unwrap_or(folder.file_name().unwrap_or_default().to_string_lossy().into());
        let name = name.trim_start_matches('.').into();
        let mut collection = Self {
            name,
            receipt,
            members: Vec::new(),
            notes: Vec::new(),
            elsewhere,
            unused: BTreeMap::new(),
        };
        let mut seen = HashSet::new();
        for part in &parts {
            for kind in &part.unused {
                let owner = part.name.clone().unwrap_or(collection.name.clone());
                collection.unused.entry(kind).or_default().push(owner);
            }
            let is_new =
                |path: &&std::path::PathBuf| seen.insert(path.canonicalize().unwrap_or_default());
            // A link to another member must not take that member's place.
            let (links, plain): (Vec<_>, Vec<_>) =
                part.members.iter().partition(|it| it.is_symlink());
            for path in plain.into_iter().chain(links).filter(is_new) {
                collection.add(part, path, folder, top);
            }
        }
        Ok((count > 0 || !collection.left_out(&[]).is_empty()).then_some(collection))
    }

    fn add(&mut self, part: &Part, place: &Path, folder: &Path, top: &Path) {
        let path = place.strip_prefix(folder).unwrap_or(place).components().as_path();
        let path = path.to_string_lossy().into_owned();
        match read_in(place, Surroundings { top: Some(top), plugin: Some(&part.folder) }) {
            Ok(reading) => {
                let part = part.name.clone().unwrap_or(self.name.clone());
                self.members.push(Member {
                    skill: reading.skill,
                    path,
                    part,
                    notes: reading.notes,
                });
            }
            Err(why) => self.notes.push(format!("{path} is left out: {why:#}")),
        }
    }

    /// Says what is left out of the chosen parts. With none chosen, all are.
    pub fn left_out(&self, only: &[String]) -> Vec<String> {
        let is_chosen = |part: &&String| {
            let mut own = self.members.iter().filter(|member| member.part == **part);
            only.is_empty() || own.any(|member| only.iter().any(|name| member.is_among(name)))
        };
        let mut lines = self.notes.clone();
        for (kind, parts) in &self.unused {
            let parts: Vec<_> = parts.iter().filter(is_chosen).cloned().collect();
            lines.extend(
                (!parts.is_empty())
                    .then(|| format!("the {kind} of {} are left out", some_of(&parts))),
            );
        }
        if only.is_empty() && !self.elsewhere.is_empty() {
            let names = some_of(&self.elsewhere);
            lines.push(format!("these live elsewhere, and are left out: {names}. Install each from its own repository"));
        }
        lines
    }

    /// Refuses a name that is neither a member's nor a part's.
    pub fn check_names(&self, names: &[String]) -> Result<()> {
        let is_unknown = |name: &&String| !self.members.iter().any(|it| it.is_among(name));
        let Some(name) = names.iter().find(is_unknown) else { return Ok(()) };
        ensure!(
            !self.elsewhere.contains(name),
            "{name} lives in another repository. Install it from there"
        );
        let guess =
            suggestion(name, self.members.iter().flat_map(|it| [&*it.skill.card.name, &it.part]));
        bail!(
            "nothing in it is named {:?}.{guess} `plugin check` lists what it holds",
            one_line(name, 100)
        )
    }

    /// Returns the receipt of one member, in a collection that is installed under this name.
    pub fn receipt_of(&self, member: &Member, name: &str, only: &[String]) -> Receipt {
        let (name, path, only) = (name.into(), member.path.clone(), only.into());
        let collection = Some(Membership { name, path, alias: member.alias(), only });
        Receipt { collection, ..self.receipt.clone() }
    }
}

impl Member {
    pub fn alias(&self) -> String {
        format!("{}:{}", one_line(&self.part, 100), self.skill.card.name)
    }

    /// Says whether the name stands for this member, alone or with others.
    pub fn is_among(&self, name: &str) -> bool {
        [&self.skill.card.name, &self.part, &self.alias()].iter().any(|own| *own == name)
    }
}

pub fn some_of(names: &[String]) -> String {
    hermes_util::text::first_few(names.iter().map(|name| one_line(name, 100)), 12)
}
