//! Finds out which package managers a project uses.

use hermes_plugin_sdk::json_text;
use hermes_plugin_sdk::workspace::{self, Entry};

pub struct Manager {
    pub name: &'static str,
    language: Language,
    commands: &'static [&'static str],
}

#[derive(Clone, Copy, PartialEq)]
enum Language {
    JavaScript,
    Rust,
    Python,
}

const NPM: Manager =
    Manager { name: "npm", language: Language::JavaScript, commands: &["Bash(npm:*)"] };
const PNPM: Manager =
    Manager { name: "pnpm", language: Language::JavaScript, commands: &["Bash(pnpm:*)"] };
const YARN: Manager =
    Manager { name: "yarn", language: Language::JavaScript, commands: &["Bash(yarn:*)"] };
const CARGO: Manager =
    Manager { name: "cargo", language: Language::Rust, commands: &["Bash(cargo:*)"] };
const UV: Manager = Manager { name: "uv", language: Language::Python, commands: &["Bash(uv:*)"] };
const POETRY: Manager =
    Manager { name: "poetry", language: Language::Python, commands: &["Bash(poetry:*)"] };
/// Unlike the other managers, pip has no `run`, so the tests need commands of their own.
const PIP: Manager = Manager {
    name: "pip",
    language: Language::Python,
    commands: &[
        "Bash(pip:*)",
        "Bash(pip-compile:*)",
        "Bash(pytest:*)",
        "Bash(python3 -m venv:*)",
        "Bash(python3 -m pip:*)",
        "Bash(python3 -m pytest:*)",
        "Bash(python3 -m unittest:*)",
        "Bash(.venv/bin/pip:*)",
        "Bash(.venv/bin/python -m pytest:*)",
        "Bash(.venv/bin/python -m unittest:*)",
    ],
};
pub const ALL: &[&Manager] = &[&NPM, &PNPM, &YARN, &CARGO, &UV, &POETRY, &PIP];

/// In a folder, the first of these files for each language decides the manager.
const LOCK_FILES: &[(&str, &Manager)] = &[
    ("pnpm-lock.yaml", &PNPM),
    ("yarn.lock", &YARN),
    ("package-lock.json", &NPM),
    ("npm-shrinkwrap.json", &NPM),
    ("Cargo.lock", &CARGO),
    ("uv.lock", &UV),
    ("poetry.lock", &POETRY),
];
/// These folders hold other people's packages, or built ones.
const SKIPPED: &[&str] =
    &["node_modules", "target", "vendor", "venv", "dist", "build", "fixtures", "testdata"];
const DEEPEST: usize = 2;
/// This number is well within the host's limit on calls.
const MOST_FOLDERS: usize = 200;

pub struct Project {
    pub manager: &'static Manager,
    /// This file shows that the project uses the manager.
    pub file: String,
}

pub fn add_commands(tools: &mut Vec<String>, managers: &[&Manager]) {
    for command in managers.iter().flat_map(|manager| manager.commands) {
        if !tools.iter().any(|tool| tool == command) {
            tools.push(String::from(*command));
        }
    }
}

/// Looks from the top down. A package below one of the same language belongs to that one, unless
/// it has a lock file of its own.
pub fn find() -> Result<Vec<Project>, String> {
    let mut projects = Vec::new();
    // Each entry holds a folder, its depth, and the languages of the packages above it.
    let mut folders = vec![(String::new(), 0, Vec::new())];
    for next in 0..MOST_FOLDERS {
        let Some((folder, depth, mut above)) = folders.get(next).cloned() else { break };
        let entries = match workspace::list_folder(folder.strip_suffix('/').unwrap_or(".")) {
            Ok(entries) => entries,
            Err(why) if depth == 0 => return Err(format!("cannot list the task's folder: {why}")),
            Err(_) => continue,
        };
        for language in [Language::JavaScript, Language::Rust, Language::Python] {
            let project = match locked(&folder, &entries, language) {
                None if !above.contains(&language) => unlocked(&folder, &entries, language),
                locked => locked,
            };
            if let Some(project) = project {
                above.push(language);
                projects.push(project);
            }
        }
        for Entry { name, is_folder, .. } in &entries {
            let is_skipped = name.starts_with('.') || SKIPPED.contains(&name.as_str());
            if *is_folder && !is_skipped && depth < DEEPEST {
                folders.push((format!("{folder}{name}/"), depth + 1, above.clone()));
            }
        }
    }
    Ok(projects)
}

fn locked(folder: &str, entries: &[Entry], language: Language) -> Option<Project> {
    let (name, manager) = LOCK_FILES.iter().find(|(name, manager)| {
        manager.language == language && entries.iter().any(|entry| entry.name == *name)
    })?;
    Some(Project { manager, file: String::from(folder) + name })
}

fn unlocked(folder: &str, entries: &[Entry], language: Language) -> Option<Project> {
    entries.iter().filter(|entry| !entry.is_folder).find_map(|Entry { name, .. }| {
        let file = String::from(folder) + name;
        let text = || workspace::read_file(&file).unwrap_or_default();
        let manager = match (language, name.as_str()) {
            (Language::JavaScript, "package.json") => named_in_package(&text()),
            (Language::Rust, "Cargo.toml") => &CARGO,
            (Language::Python, "pyproject.toml") => named_in_pyproject(&text()),
            (Language::Python, "setup.py") => &PIP,
            (Language::Python, _) if name.starts_with("requirements") && name.ends_with(".txt") => {
                &PIP
            }
            _ => return None,
        };
        Some(Project { manager, file })
    })
}

fn named_in_package(package: &str) -> &'static Manager {
    let named = json_text(package, "packageManager").unwrap_or_default();
    [&PNPM, &YARN].into_iter().find(|manager| named.starts_with(manager.name)).unwrap_or(&NPM)
}

fn named_in_pyproject(pyproject: &str) -> &'static Manager {
    let mut lines = pyproject.as_bytes().split(|&byte| byte == b'\n');
    let named = lines.find_map(|line| {
        let tool = line.strip_prefix(b"[tool.")?;
        [&POETRY, &UV].into_iter().find(|manager| tool.starts_with(manager.name.as_bytes()))
    });
    named.unwrap_or(&PIP)
}
