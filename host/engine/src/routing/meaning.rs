//! Routes by meaning a task that no pattern claims.
//!
//! Some models put unrelated texts at a cosine of 0, and some at 0.8. So each cosine is measured
//! from the usual cosine between the task and texts that do not fit it.

use super::route::Route;
use hermes_memory::Meaning;
use hermes_util::text::one_line;
use hermes_wasm::Plugin;

/// Routes a task by its meaning. The patterns in `described` may get the task for their
/// descriptions, and those in `all` may get it for what the operator has taught. The reasoning goes
/// on from "no pattern claims it".
pub async fn route(
    meaning: &Meaning,
    text: &str,
    described: &[&Plugin],
    all: &[Plugin],
) -> Option<Route> {
    let embedded = meaning.embed(text).await?;
    let descriptions: Vec<String> = described.iter().map(|plugin| description(plugin)).collect();
    let cosines = embedded.compare_with(&descriptions).await?;
    let mut ranked: Vec<(f32, &Plugin)> =
        cosines.into_iter().zip(described.iter().copied()).collect();
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
    let others = ranked.iter().skip(1).map(|(cosine, _)| *cosine);
    let usual = median(others.chain([embedded.with_unrelated()]).collect());
    let nearness = |cosine: f32| (cosine - usual) / (1.0 - usual).max(0.01);

    if let Some((example, pattern, cosine)) = embedded.nearest_taught().await
        && nearness(cosine) >= NEAR_A_TASK
        && all.iter().any(|plugin| plugin.name == pattern && plugin.pattern().is_ok())
    {
        let reasoning = format!(
            ", but the operator chose this one for \"{}\", which means much the same",
            one_line(&example, 100)
        );
        return Some(Route::new(&pattern, nearness(cosine).min(1.0) / 2.0, reasoning));
    }
    for (score, plugin) in &mut ranked {
        *score = nearness(*score) * plugin.config.weight.unwrap_or(1.0);
    }
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
    let (best, plugin) = ranked.first()?;
    let next = ranked.get(1).map_or(0.0, |(score, _)| *score);
    let reasoning = ", but this one's description is nearest in meaning";
    (*best >= NEAR_A_DESCRIPTION && best - next >= LEAD)
        .then(|| Route::new(&plugin.name, best.min(1.0) / 2.0, reasoning))
}

/// Says whether a pattern is meant to get tasks that do not name it.
pub fn takes_unnamed_tasks(plugin: &Plugin) -> bool {
    match plugin.card() {
        Some(card) => !card.is_named_only,
        None => plugin.is_added() || !["general-task", "reviewed-change"].contains(&&*plugin.name),
    }
}

fn description(plugin: &Plugin) -> String {
    let own = plugin.loaded.as_ref().map_or("", |usable| &usable.manifest.description);
    // The host's own name says nothing of what a pattern is for.
    format!("{}: {own}", plugin.name.trim_start_matches("hermes-").replace(['-', '_'], " "))
}

fn median(mut numbers: Vec<f32>) -> f32 {
    numbers.sort_by(f32::total_cmp);
    numbers[(numbers.len() - 1) / 2]
}

const NEAR_A_TASK: f32 = 0.4;
/// A description is worded less like a task than another task is.
const NEAR_A_DESCRIPTION: f32 = 0.25;
/// The best pattern must lead by this much. Between two that fit alike, the operator is the one to
/// choose.
const LEAD: f32 = 0.05;
