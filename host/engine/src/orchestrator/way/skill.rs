//! Gives a run the files of its Markdown pattern, and of the skills that join it.

use std::path::{Path, PathBuf};

use super::{NoStart, Planned, StageRun};
use crate::routing::{SkillWishes, describe_skills};
use hermes_agents::place_for_skill;
use hermes_core::reason::ReasonCode;
use hermes_util::blocking::blocking;
use hermes_wasm::Plugin;

/// The skills lie side by side in the run's scratch folder, which is outside the task's and is removed
/// with the run.
pub struct Skills {
    /// This real folder holds them all, if there are any.
    pub folder: Option<PathBuf>,
    offered: Vec<Plugin>,
    project: PathBuf,
}

impl Skills {
    pub async fn unpack(
        stage: &StageRun<'_>,
        planned: &Planned,
        tools: &[String],
        project: &Path,
        scratch: &Path,
    ) -> Result<Self, NoStart> {
        let (task, pattern) = (&stage.state.task, &planned.plugin);
        let mut earlier = stage.state.findings.skills.clone();
        if let Some(continued) = &task.continuation {
            let state = stage.worker.store.task(&continued.task_id).await?;
            earlier.extend(state.into_iter().flat_map(|it| it.record.skills));
        }
        let (brief, plan) = (&planned.brief, &planned.prepared.plan);
        let wishes = SkillWishes { task, brief, pattern, plan, tools, earlier: &earlier };
        let offered = stage.worker.routing.skills(wishes, &stage.config).await;
        let offered =
            offered.map_err(|why| NoStart::because(ReasonCode::InvalidTask, format!("{why}.")))?;

        let needs_folder = pattern.card().is_some_and(|card| card.has_files)
            || pattern.skill_text().is_some_and(|text| text.contains("${CLAUDE_"));
        for skill in offered.iter().chain(needs_folder.then_some(pattern)) {
            unpack_one(skill, project, scratch).await?;
        }
        let folder = place_for_skill(scratch).canonicalize().ok();
        Ok(Self { folder, offered, project: project.into() })
    }

    pub fn names(&self) -> Vec<String> {
        self.offered.iter().map(|skill| skill.name.clone()).collect()
    }

    /// Returns the folder of the pattern's own files, if it has one.
    pub fn folder_of(&self, pattern: &Plugin) -> Option<PathBuf> {
        Some(self.folder.as_ref()?.join(&pattern.name)).filter(|folder| folder.exists())
    }

    /// Fills in the variables in a text of the pattern's.
    pub fn fill(&self, pattern: &Plugin, text: String) -> String {
        match pattern.card().zip(self.folder_of(pattern)) {
            Some((card, folder)) => card.with_variables(&text, &folder, &self.project),
            None => text,
        }
    }

    pub fn describe(&self) -> String {
        self.folder
            .as_ref()
            .map(|folder| describe_skills(&self.offered, folder))
            .unwrap_or_default()
    }
}

async fn unpack_one(plugin: &Plugin, project: &Path, scratch: &Path) -> Result<(), NoStart> {
    let scratch = scratch.canonicalize().unwrap_or(scratch.into());
    let (own, project) = (plugin.clone(), project.to_owned());
    let unpack = move || match own.skill()? {
        Some(skill) => skill
            .unpack(&place_for_skill(&scratch).join(&own.name), &project)
            .map_err(|error| format!("{error}. Check TMPDIR")),
        None => Ok(()),
    };
    blocking(move || Ok(unpack())).await?.map_err(|why| {
        let cause = format!("The files of {} cannot be unpacked: {why}. Then retry.", plugin.name);
        NoStart::because(ReasonCode::NoWorkplace, cause)
    })
}
