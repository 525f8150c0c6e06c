//! Lands a task that has asked to be landed, if it has earned that.

use super::LandOptions;
use crate::tasks::{Refusal, Tasks};
use hermes_core::changes::WarningKind;
use hermes_core::event::Progress;
use hermes_core::history::TaskRecord;
use hermes_core::landing::{Landed, Reach};
use hermes_core::note::Note;
use hermes_core::state::{Input, TaskState};
use hermes_store::{Line, Selection};
use hermes_util::error::Result;
use hermes_util::text::short_id;

impl Tasks {
    /// Lands a task that has just ended, if it asked for that. Whatever happens is said in the
    /// task's log, and changes no status.
    pub async fn land_as_wished(&self, state: &TaskState) -> Option<Landed> {
        let reach = state.task.land?;
        let tried = match state.bar_to_landing() {
            Some(bar) => Err(bar.to_owned()),
            None => self
                .land_if_all_is_sound(&state.id, reach)
                .await
                .map_err(|refusal| refusal.to_string()),
        };
        if let Err(why) = &tried {
            let flag = if reach == Reach::Commit { String::new() } else { format!(" --{reach}") };
            let command = format!("land {}{flag}", short_id(&state.id));
            let note = Note::NotLanded { cause: why.clone(), command };
            (self.observer)(Progress::Warning(&note.to_string()));
            let event = note.to_event(&state.id);
            self.delivery.publish(|| Some(event.clone()));
            _ = self.store.append_log(&state.id, vec![Line::Event { event }]).await;
        }
        if state.is_landing {
            _ = self.apply(&state.id, Input::LandingTried).await;
        }
        // A push that was refused has still made a branch.
        self.store.task(&state.id).await.ok().flatten()?.record.landed
    }

    /// Lands the tasks whose host has died between their end and their landing.
    pub async fn finish_landings(&self) -> Result<()> {
        for state in self.store.tasks(Selection::Landing).await? {
            if !state.is_landing || self.placement.other_keeper(&state).await?.is_some() {
                continue;
            }
            let record = &state.record;
            if record.is_undone || record.is_discarded || self.is_dismissed(&state.id).await? {
                self.apply(&state.id, Input::LandingTried).await?;
            } else {
                self.land_as_wished(&state).await;
            }
        }
        Ok(())
    }

    /// A follow-up lands with the tasks that it continues, so their warnings hold it back too.
    async fn land_if_all_is_sound(&self, id: &str, reach: Reach) -> Result<(), Refusal> {
        // The reviewers see the whole change again, which a follow-up may have mended.
        let is_doubtful = |task: &TaskRecord| {
            task.warnings
                .iter()
                .any(|it| !it.kind.is_for_reviewer() && it.kind != WarningKind::Held)
                && task.landed.is_none()
                && !task.is_undone
        };
        let thread = self.thread(id).await?;
        if thread[0].lands_after().is_some() {
            return Err(Refusal::Conflict(
                "it continues a forgotten task, and has not been checked without that one's changes"
                    .into(),
            ));
        }
        let built_on = thread[0].run.foundation.iter().flat_map(|it| it.tasks.clone()).collect();
        let built_on = self.store.tasks(Selection::Ids(built_on)).await?;
        let is_turned_down =
            |task: &TaskRecord| task.is_undone || (task.is_discarded && task.landed.is_none());
        if let Some(task) = built_on.iter().find(|task| is_turned_down(&task.record)) {
            let id = short_id(&task.id);
            return Err(Refusal::Conflict(format!(
                "it builds on task {id}, which has been turned down"
            )));
        }
        match built_on.iter().chain(&thread).find(|task| is_doubtful(&task.record)) {
            Some(task) => Err(Refusal::Conflict(format!(
                "task {}, which lands with it, has a warning",
                short_id(&task.id)
            ))),
            None => {
                let options = LandOptions { is_unattended: true, ..reach.into() };
                self.land(id, options).await.map(drop)
            }
        }
    }
}
