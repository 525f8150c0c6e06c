//! Implements `plugin check`, which says what is wrong with a pattern that works, and how quick it
//! is.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use hermes_core::parameters::Parameter;
use hermes_core::pattern::{Brief, Manifest};
use hermes_core::plan::Plan;
use hermes_core::task::new_task_id;
use hermes_core::tools::is_covered;
use hermes_util::clock::spoken;
use hermes_wasm::Plugin;

/// No honest pattern is right for most of these.
const UNRELATED_TASKS: [&str; 10] = [
    "fix the crash when the list is empty",
    "research options for hosting a mailing list",
    "summarise Tuesday's meeting",
    "translate this page into Finnish",
    "what is a good recipe for lentils?",
    "rename the photos by date",
    "add a dark mode to the settings screen",
    "write a birthday poem",
    "draft the changelog",
    "明日の予定を教えて",
];

pub async fn lint(plugin: &Plugin) -> Vec<String> {
    let (Ok(usable), Ok(pattern)) = (&plugin.loaded, plugin.pattern()) else { return Vec::new() };
    let (manifest, mut warnings, mut claims, mut longest_plan) =
        (&usable.manifest, BTreeSet::new(), 0, 0);
    let own_words = format!("{} {}", plugin.name, manifest.description);
    let value = |it: &Parameter| (it.name.clone(), it.default.clone().unwrap_or("example".into()));
    let values = manifest.params.iter().map(value).collect();
    for (index, text) in UNRELATED_TASKS.into_iter().chain([&*own_words]).enumerate() {
        let task = Brief::for_runner(&new_task_id(), text, "claude").with_parameters(&values);
        match pattern.classify(&task).await {
            Ok(claim) => claims += usize::from(claim.is_some() && index < UNRELATED_TASKS.len()),
            Err(problem) => {
                warnings.insert(format!("it fails to classify {text:?}: {problem}"));
                break;
            }
        }
        let plan = match pattern.prepare(&task, &[]).await {
            Ok(plan) => plan,
            // Declining a task that is not its own is no fault.
            Err(_) if plugin.declines(&task).await => continue,
            Err(problem) => {
                warnings.insert(format!("it fails to plan {text:?}: {problem}"));
                break;
            }
        };
        longest_plan = longest_plan.max(plan.prompt.len() + plan.system_prompt.len());
        warnings.extend(beyond_manifest(&plan, manifest));
    }
    if claims * 10 >= UNRELATED_TASKS.len() * 7 {
        warnings.insert(format!(
            "it claims nearly everything: {claims} of {} unrelated tasks",
            UNRELATED_TASKS.len()
        ));
    }
    warnings.extend(near_limits(plugin, longest_plan));
    warnings.into_iter().collect()
}

fn beyond_manifest(plan: &Plan, manifest: &Manifest) -> Vec<String> {
    let mut warnings = Vec::new();
    for tool in plan.allowed_tools.iter().filter(|tool| !is_covered(tool, &manifest.tools)) {
        warnings.push(format!("it plans the tool {tool}, which is beyond its manifest"));
    }
    for (key, name) in &plan.hints {
        if key == "model" && !manifest.models.contains(name) {
            warnings.push(format!("it hints the model {name:?}, which its manifest does not list"));
        }
    }
    if let Some(cost) = plan.max_cost_usd
        && manifest.max_cost_usd.is_none_or(|most| cost > most)
    {
        warnings.push(format!("it plans a cost cap of ${cost:.2}, which is beyond its manifest"));
    }
    warnings
}

/// Warns of each limit of which the plugin's calls so far have used more than half.
fn near_limits(plugin: &Plugin, longest_plan: usize) -> Vec<String> {
    let guest = plugin.loaded.as_ref().ok().and_then(|usable| usable.guest.as_ref());
    let usage = guest.map(|guest| guest.usage()).unwrap_or_default();
    let (limits, mut warnings) = (plugin.config.limits, Vec::new());
    let sizes = [
        ("memory-bytes", usage.memory_bytes as u64, limits.memory_bytes as u64),
        ("log-bytes", usage.log_bytes as u64, limits.log_bytes as u64),
        ("return-bytes", longest_plan as u64, limits.return_bytes as u64),
        ("file-bytes", plugin.size, limits.file_bytes),
    ];
    for (name, used, limit) in sizes.into_iter().filter(|(_, used, limit)| *used > limit / 2) {
        warnings.push(format!("it comes near a limit: {used} of {limit} (limits.{name})"));
    }
    if usage.time > limits.call_timeout(true) / 2 {
        warnings.push(format!(
            "it comes near a limit: {} of {} (limits.call-timeout)",
            spoken(usage.time),
            spoken(limits.call_timeout(true))
        ));
    }
    warnings
}

/// Returns the median time of a fresh sandbox and one `classify`, which every routed task pays.
pub async fn time_classify(plugin: &Plugin) -> Option<Duration> {
    let (pattern, mut times) = (plugin.pattern().ok()?, Vec::new());
    let (tasks, start) =
        (UNRELATED_TASKS.map(|text| Brief::for_runner("check", text, "claude")), Instant::now());
    for task in tasks.iter().cycle().take_while(|_| start.elapsed() < TIMED_FOR) {
        let called = Instant::now();
        pattern.classify(task).await.ok()?;
        times.push(called.elapsed());
    }
    times.sort_unstable();
    times.get(times.len() / 2).copied()
}

const TIMED_FOR: Duration = Duration::from_millis(100);
