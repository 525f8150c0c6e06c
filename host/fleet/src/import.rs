//! This module implements `fleet import`, which copies into the fleet what a home has from working
//! alone. The home keeps it all.

use std::time::{Duration, SystemTime};

use serde::Serialize;

use super::plugins::{Shelf, belongs_to_a_namesake};
use crate::postgres::Fleet;
use hermes_config::Home;
use hermes_core::state::{Phase, TaskState};
use hermes_engine::orchestrator::Services;
use hermes_git::Moment;
use hermes_store::{Counts, NO_QUOTA, PluginData};
use hermes_util::error::{Error, Result};
use hermes_wasm::digest;

/// All counts are of what the fleet did not have yet.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Moved {
    pub events: usize,
    /// This many tasks came with their requests, and with their logs and diffs unless those were
    /// pruned.
    pub tasks: usize,
    pub plugins: usize,
    pub grants: usize,
    /// The fleet has another version of these files, and keeps its own.
    pub left_out: Vec<String>,
}

/// `alone` and `shared` are one home's parts, on its own store and on the fleet's.
pub async fn import(fleet: &Fleet, alone: &Services, shared: &Services) -> Result<Moved> {
    alone.tasks.recover().await?;
    if alone.store.counts().await? != Counts::default() {
        return Err(Error::Usage(
            "this home has tasks of its own that have not ended. Let `serve` finish them without \
             --database, or cancel them, and import again"
                .into(),
        ));
    }
    let mut moved = Moved::default();
    if alone.memory.path().exists() {
        moved.events = shared.tasks.import(&alone.memory.path()).await?.imported;
    }
    let unpruned = alone.store.idle_since(SystemTime::now() + Duration::from_hours(24)).await?;
    let all = [unpruned, alone.store.pruned().await?].concat();
    for id in shared.store.unknown(all).await? {
        // The fleet's memory lacks a task that has been forgotten there.
        let Some(record) = shared.memory.task(&id).await?.filter(|it| !it.is_open()) else {
            continue;
        };
        let state = alone.store.task(&id).await?.unwrap_or_else(|| TaskState::from_memory(record));
        let (state, log) =
            (TaskState { phase: Phase::Ended, ..state }, alone.store.whole_log(&id).await?);
        if fleet.adopt_with_log(state.clone(), &log).await? {
            if let Some(name) = state.worktree_name() {
                fleet.become_keeper(name).await?;
            }
            let present = if state.record.is_undone { Moment::Before } else { Moment::After };
            shared.tasks.placement.share(&state, present).await?;
            copy_missing(&*alone.tasks.prompt_data(&id), &*shared.tasks.prompt_data(&id)).await?;
            moved.tasks += 1;
        }
    }
    // Without these, the fleet would take every labelled issue a second time.
    for name in alone.config.load()?.forges.keys() {
        copy_missing(&*alone.tasks.forge_data(name), &*shared.tasks.forge_data(name)).await?;
    }
    import_plugins(&alone.config.home, fleet, &mut moved).await?;
    Ok(moved)
}

async fn copy_missing(from: &dyn PluginData, to: &dyn PluginData) -> Result<()> {
    for key in from.keys(String::new()).await? {
        if let (Some(value), None) = (from.get(key.clone()).await?, to.get(key.clone()).await?) {
            to.set(key, value, NO_QUOTA).await?;
        }
    }
    Ok(())
}

async fn import_plugins(home: &Home, fleet: &Fleet, moved: &mut Moved) -> Result<()> {
    let (shelf, theirs) = (Shelf::new(home), fleet.files().await?);
    let ours = shelf.digests().await?;
    for path in ours.keys().cloned() {
        let Some(bytes) = shelf.read(&path)? else { continue };
        let own = digest(&bytes);
        if theirs.get(&path) == Some(&own) {
            continue;
        }
        let fits = !belongs_to_a_namesake(&path, &ours, &theirs, &Default::default());
        if fits && fleet.swap_file(&path, None, Some((&own, &bytes))).await? {
            moved.plugins += usize::from(path.starts_with("plugins/"));
            moved.grants += usize::from(path.starts_with("grants/"));
        } else if !path.starts_with("installs/") {
            moved.left_out.push(path);
        }
    }
    Ok(())
}
