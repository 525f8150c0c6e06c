//! Chooses the skills that join another pattern's run. They bring knowledge, and never a power.

use std::path::Path;

use futures_util::future::join_all;

use super::Routing;
use hermes_config::Config;
use hermes_core::event::Progress;
use hermes_core::pattern::Brief;
use hermes_core::plan::Plan;
use hermes_core::task::Task;
use hermes_core::tools::SHELL;
use hermes_util::error::{Error, Result};
use hermes_util::text::{one_line, suggestion};
use hermes_wasm::Plugin;

/// This holds all that has a say in a run's skills.
pub struct SkillWishes<'a> {
    pub task: &'a Task,
    pub brief: &'a Brief,
    pub pattern: &'a Plugin,
    pub plan: &'a Plan,
    /// The run has these tools.
    pub tools: &'a [String],
    /// An earlier stage, or the task that this one continues, was offered these.
    pub earlier: &'a [String],
}

const MOST_MATCHES: usize = 3;
/// Once a run has this many skills, no more join for being named by another.
const ENOUGH: usize = 16;

impl Routing {
    pub async fn skills(&self, wishes: SkillWishes<'_>, config: &Config) -> Result<Vec<Plugin>> {
        let SkillWishes { task, brief, pattern, plan, tools, earlier } = wishes;
        let granted = self.registry.granted_skills(config).await?;
        let mut chosen = named_skills(&task.skills, &granted)?;
        if !tools.iter().any(|tool| tool == "Read" || tool == SHELL) {
            if !chosen.is_empty() {
                (self.observer)(Progress::Warning("this run has no tool to read its skills with"));
            }
            return Ok(Vec::new());
        }
        // A pattern with no grant gets nothing from outside its folder, unless the operator says so.
        if pattern.grant().granted {
            let hinted = plan.skills().chain(earlier.iter().map(String::as_str));
            chosen.extend(hinted.filter_map(|name| granted.iter().find(|it| it.is_called(name))));
            chosen.insert(0, pattern);
            add_mentioned(&mut chosen, &granted);
            chosen.extend(best_matches(&granted, pattern, brief).await);
            add_mentioned(&mut chosen, &granted);
        }
        let mut skills: Vec<Plugin> = Vec::new();
        for skill in chosen {
            if skill.name != pattern.name && skills.iter().all(|it| it.name != skill.name) {
                skills.push(skill.clone());
            }
        }
        Ok(skills)
    }
}

/// Finds the skills that the operator has named, or says which is not to be had.
pub fn named_skills<'a>(names: &[String], granted: &'a [Plugin]) -> Result<Vec<&'a Plugin>> {
    let find = |name: &String| {
        granted.iter().find(|skill| skill.is_called(name)).ok_or_else(|| {
            let guess = suggestion(name, granted.iter().map(|skill| skill.name.as_str()));
            Error::Usage(format!(
                "no granted skill is named {:?}.{guess} `plugin list` shows the skills, and `plugin \
                 grant` lets one join a run",
                one_line(name, 100)
            ))
        })
    };
    names.iter().map(find).collect()
}

async fn best_matches<'a>(
    granted: &'a [Plugin],
    pattern: &Plugin,
    brief: &Brief,
) -> Vec<&'a Plugin> {
    // The pattern's own name says nothing of what else would help.
    let words =
        brief.text.trim_start().split_once(char::is_whitespace).unwrap_or((&brief.text, ""));
    let is_named = words.0.strip_prefix('/').is_some_and(|name| pattern.is_called(name));
    let mut brief = brief.clone();
    if is_named {
        brief.text = words.1.into();
    }
    let fit = async |skill: &'a Plugin| {
        Some((skill.pattern().ok()?.classify(&brief).await.ok()??.confidence, skill))
    };
    let others = granted.iter().filter(|skill| skill.name != pattern.name);
    let mut fits: Vec<_> = join_all(others.map(fit)).await.into_iter().flatten().collect();
    fits.sort_by(|a, b| b.0.total_cmp(&a.0));
    fits.into_iter().take(MOST_MATCHES).map(|(_, skill)| skill).collect()
}

/// Adds the skills that the chosen ones name, and those that these name in turn.
fn add_mentioned<'a>(chosen: &mut Vec<&'a Plugin>, granted: &'a [Plugin]) {
    let mut done = 0;
    while let Some(skill) = chosen.get(done) {
        let text = skill.skill_text().unwrap_or_default();
        for other in granted.iter().filter(|it| it.card().is_some_and(|card| !card.is_named_only)) {
            let is_new = chosen.iter().all(|it| it.name != other.name);
            if is_new && chosen.len() < ENOUGH && mentions(text, other) {
                chosen.push(other);
            }
        }
        done += 1;
    }
}

/// A name of one word, such as `pdf`, counts only where it is plainly a skill's.
fn mentions(text: &str, skill: &Plugin) -> bool {
    let is_in_name = |letter: char| letter.is_alphanumeric() || letter == '-' || letter == '_';
    let is_at = |(start, name): (usize, &str)| {
        let (before, after) = (&text[..start], &text[start + name.len()..]);
        let is_whole = !before.ends_with(is_in_name) && !after.starts_with(is_in_name);
        let line = before.rsplit('\n').next().unwrap_or_default();
        let is_plainly_a_skill = [" /", "`/", "../"].iter().any(|mark| before.ends_with(mark))
            || before.trim_end_matches(['`', '*', '"', ' ']).ends_with("skill")
            || after.trim_start_matches(['`', '*', '"', ' ']).starts_with("skill")
            || line.starts_with("skills:");
        is_whole && (name.contains(['-', ':']) || is_plainly_a_skill)
    };
    let alias = skill.receipt.collection.as_ref().map(|it| &it.alias);
    [&skill.name].into_iter().chain(alias).any(|name| text.match_indices(name.as_str()).any(is_at))
}

/// Returns what the agent is told of its skills, each of which is in its own folder within `shelf`.
pub fn describe_skills(skills: &[Plugin], shelf: &Path) -> String {
    let line = |skill: &Plugin| {
        let card = skill.card()?;
        let alias = skill.receipt.collection.as_ref().map(|it| format!(" (or {})", it.alias));
        Some(format!(
            "\n- {}{}, in {}: {}",
            skill.name,
            alias.unwrap_or_default(),
            card.text_in(&shelf.join(&skill.name)).display(),
            one_line(&card.description, 1024)
        ))
    };
    match skills.iter().filter_map(line).collect::<String>() {
        lines if lines.is_empty() => lines,
        lines => format!("{ABOUT_SKILLS}{lines}"),
    }
}

const ABOUT_SKILLS: &str = "\n\nThese skills may help with the task. To use or invoke one, read its \
    file and follow it. Its scripts and references are beside that file, read-only. A skill gives \
    you no further tool, and nobody is there for it to ask.";
