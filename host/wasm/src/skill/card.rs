//! This module reads what a skill says about itself.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use yaml_rust2::Yaml;

use super::front_matter::{FrontMatter, text_of};
use super::tools::{Tools, unread_tools_key};
use super::{ROOT_VARIABLE, SKILL_FILE};
use hermes_util::text::{clip, one_line};

/// A card is stored in built files, so it may only gain fields.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Card {
    pub name: String,
    pub tools: Tools,
    pub has_files: bool,
    /// A skill that brings its whole Claude Code plugin has its text at this path among those files.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub text_path: Option<String>,
    version: Option<String>,
    pub description: String,
    homepage: Option<String>,
    license: Option<String>,
    author: Option<String>,
    model: Option<String>,
    /// If this is true, the skill claims no task.
    pub is_named_only: bool,
    /// The skill's arguments have these names, if it is known to take any.
    arguments: Option<Vec<String>>,
    /// The text after the front matter starts at this offset.
    body_start: usize,
}

impl Card {
    /// `file_name` stands in for a missing name. What is not taken as written goes into `notes`.
    pub(super) fn read(
        document: &str,
        file_name: &str,
        has_files: bool,
        notes: &mut Vec<String>,
    ) -> Result<Self, String> {
        let front = FrontMatter::read(document)?;
        let body = document[front.end..].trim();
        if body.is_empty() {
            return Err("it has no instructions. Write them below any front matter".into());
        }
        let own_name = text_of(&front.value("name"));
        let names = own_name.as_deref().into_iter().chain([file_name]);
        let first_line = || body.lines().next().unwrap_or_default().trim_matches(['#', ' ']).into();
        let mut description: String = front.prose("description").unwrap_or_else(first_line);
        description.extend(front.prose("when-to-use").map(|when| format!(" {when}")));
        // Only a slash command has no name of its own.
        let takes_arguments =
            own_name.is_none() || front.has("argument-hint") || front.has("arguments");

        for key in ["hooks", "mcpservers", "permissionmode"] {
            notes.extend(front.has(key).then(|| format!("its `{key}` has no effect here")));
        }
        let tools = Tools::read(&front, body, has_files, notes);
        if !tools.are_named() {
            notes.extend(unread_tools_key(document, &front));
        }
        let short =
            |keys: &[&str]| Some(one_line(&keys.iter().find_map(|it| front.text(it))?, 200));
        Ok(Self {
            name: names.map(plain_name).find(|it| !it.is_empty()).unwrap_or(file_name.into()),
            tools,
            has_files,
            text_path: None,
            version: short(&["version"]),
            description: clip(&description, LONGEST_DESCRIPTION).into(),
            homepage: short(&["homepage", "repository"]),
            license: short(&["license", "licence"]),
            author: short(&["author"]),
            model: model(&front, notes),
            is_named_only: front
                .text("disable-model-invocation")
                .is_some_and(|it| ["true", "yes"].contains(&&*it.to_lowercase())),
            arguments: takes_arguments.then(|| argument_names(&front.value("arguments"))),
            body_start: front.end,
        })
    }

    /// Returns where the text is once the skill has been unpacked into `folder`.
    pub fn text_in(&self, folder: &Path) -> PathBuf {
        folder.join(self.text_path.as_deref().unwrap_or(SKILL_FILE))
    }

    /// Fills in the variables that only the host knows. `project` is the task's folder.
    pub fn with_variables(&self, text: &str, folder: &Path, project: &Path) -> String {
        let own = self.text_in(folder);
        text.replace("${CLAUDE_SKILL_DIR}", &own.parent().unwrap_or(folder).to_string_lossy())
            .replace(ROOT_VARIABLE, &folder.to_string_lossy())
            .replace("${CLAUDE_PROJECT_DIR}", &project.to_string_lossy())
            .replace("${CLAUDE_EFFORT}", "medium")
    }

    /// Returns the settings that the shared code reads. Files built by any release need these keys.
    pub fn settings(&self, document: &str, installed_as: &str) -> BTreeMap<String, String> {
        let body = document.get(self.body_start..).unwrap_or_default();
        let or_empty = |text: &Option<String>| text.clone().unwrap_or_default();
        let all = [
            ("name", self.name.clone()),
            ("installed-as", installed_as.into()),
            ("version", or_empty(&self.version)),
            ("description", self.description.clone()),
            ("homepage", or_empty(&self.homepage)),
            ("license", or_empty(&self.license)),
            ("author", or_empty(&self.author)),
            ("model", or_empty(&self.model)),
            ("tools", self.tools.requested().join("\n")),
            ("named-only", self.is_named_only.to_string()),
            ("takes-arguments", self.arguments.is_some().to_string()),
            ("arguments", self.arguments.as_deref().unwrap_or_default().join("\n")),
            ("has-files", self.has_files.to_string()),
            ("text", body.trim_start_matches('\n').trim_end().into()),
        ];
        all.into_iter().map(|(key, value)| (format!("skill.{key}"), value)).collect()
    }
}

/// "PDF Processing" becomes `pdf-processing`, which can follow a slash.
fn plain_name(name: &str) -> String {
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "-_.".contains(letter);
    if name.chars().all(is_plain) {
        return name.trim_start_matches(['-', '_', '.']).into();
    }
    let words = name.split(|letter: char| !letter.is_ascii_alphanumeric());
    words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-").to_lowercase()
}

fn model(front: &FrontMatter, notes: &mut Vec<String>) -> Option<String> {
    let model = text_of(&front.value("model"))?;
    if ["inherit", "default"].iter().any(|it| it.eq_ignore_ascii_case(&model)) {
        return None;
    }
    let is_name = model.len() <= 100
        && model.starts_with(|letter: char| letter.is_ascii_alphanumeric())
        && model
            .chars()
            .all(|letter| letter.is_ascii_alphanumeric() || "-_.:/@[]".contains(letter));
    if !is_name {
        notes.push(format!("\"{}\" is no model's name, and is left out", one_line(&model, 60)));
    }
    is_name.then_some(model)
}

fn argument_names(value: &Yaml) -> Vec<String> {
    match value {
        Yaml::Array(items) => items.iter().filter_map(text_of).collect(),
        Yaml::String(text) => text.replace(',', " ").split_whitespace().map(Into::into).collect(),
        _ => Vec::new(),
    }
}

/// This limit is twice what the specification allows. Every task is compared with the description.
const LONGEST_DESCRIPTION: usize = 2048;
