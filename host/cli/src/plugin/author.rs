//! Implements `plugin new`, `build`, `test`, `check` and `compare`.

use std::path::{Path, PathBuf};

use serde_json::json;

use super::inspect::{Inspected, inspect, inspect_at};
use super::provenance::show_signer;
use crate::FAILED;
use crate::output::{Output, count, log};
use hermes_author::{Comparison, Failure, JsBackend, Kind, Language, Project};
use hermes_config::Config;
use hermes_engine::routing::Routing;
use hermes_store::Store;
use hermes_util::error::{Error, Result};
use hermes_util::text::{dollars, one_line, shell_path, short_id};
use hermes_wasm::skill::is_markdown;
use hermes_wasm::{Origin, Registry, View, stem};

pub fn new(dir: &Path, language: Language, kind: Kind, output: Output) -> Result<u8> {
    let (name, folder) = (hermes_author::scaffold(dir, language, kind)?, shell_path(dir));
    let component = match language {
        Language::Markdown => folder.clone(),
        _ => shell_path(&dir.join(format!("{name}.wasm"))),
    };
    output.print(&json!({ "name": name, "dir": dir.to_string_lossy() }), || {
        format!(
            "Made {name}. Next:\n  hermes-host plugin test {folder}\n  hermes-host plugin install {component}\n  \
             hermes-host plugin grant {name} --requested"
        )
    });
    Ok(0)
}

pub async fn build(
    registry: &Registry,
    config: &Config,
    dir: &Path,
    backend: Option<JsBackend>,
    output: Output,
) -> Result<u8> {
    let mut project = Project::open(dir)?;
    project.js_backend = backend.unwrap_or(project.js_backend);
    let path = match hermes_author::build(&project) {
        Ok(path) => path,
        Err(error) => return Ok(build_failed(&error)),
    };
    if let Err(reason) = inspect(registry, &path, config).await?.0.pass_trial().await {
        return Ok(build_failed(&anyhow::anyhow!("the host cannot use the component: {reason}")));
    }
    output.print(&json!({ "path": path.to_string_lossy() }), || path.display().to_string());
    Ok(0)
}

/// Tests a plugin's folder, or a file that has been built in some other way.
pub async fn test(
    registry: &Registry,
    target: &Path,
    cases: Option<PathBuf>,
    output: Output,
) -> Result<u8> {
    if target.is_file() && !is_markdown(target) {
        let cases = cases.unwrap_or_else(|| target.with_file_name("cases.toml"));
        return run_cases(registry, &stem(target), &cases, target, output).await;
    }
    let project = Project::open(target)?;
    let cases = cases.unwrap_or_else(|| project.cases());
    match hermes_author::build_if_stale(&project) {
        Ok(component) => run_cases(registry, &project.name, &cases, &component, output).await,
        Err(error) => Ok(build_failed(&error)),
    }
}

pub async fn run_cases(
    registry: &Registry,
    name: &str,
    cases: &Path,
    component: &Path,
    output: Output,
) -> Result<u8> {
    let results = hermes_author::test(registry, name, cases, component).await?;
    let failed = results.iter().filter(|(_, failures)| !failures.is_empty()).count();
    let cases: Vec<_> = results
        .iter()
        .map(|(name, failures)| json!({ "name": name, "failures": failures }))
        .collect();
    output.print(
        &json!({ "passed": results.len() - failed, "failed": failed, "cases": cases }),
        || {
            let detail = |Failure { what, expected, actual }: &Failure| {
                format!("  {what}\n    expected: {expected}\n    actual:   {actual}\n")
            };
            let case = |(name, failures): &(String, Vec<Failure>)| {
                format!(
                    "{} {name}\n{}",
                    if failures.is_empty() { "ok    " } else { "FAILED" },
                    failures.iter().map(detail).collect::<String>()
                )
            };
            format!(
                "{}\n{} passed, {failed} failed",
                results.iter().map(case).collect::<String>(),
                results.len() - failed
            )
        },
    );
    Ok(if failed == 0 { 0 } else { FAILED })
}

pub async fn check(
    registry: &Registry,
    config: &Config,
    origin: &Origin,
    output: Output,
) -> Result<u8> {
    let plugin = match inspect_at(registry, origin, config).await? {
        Inspected::Plugin(plugin, _) => plugin,
        Inspected::Collection(all) => return Ok(super::collection::check(&all, output)),
    };
    let (view, refusal) = (View::new(&plugin), plugin.pass_trial().await.err());
    let (mut all, warnings) = (json!(view), hermes_author::lint(&plugin).await);
    all["refusal"] = json!(refusal);
    all["warnings"] = json!(warnings);
    let mut text = view.describe();
    show_signer(&plugin, config, &mut all, &mut text);
    if let Some(time) = hermes_author::time_classify(&plugin).await {
        all["classifyMicros"] = json!(time.as_nanos() as f64 / 1000.0);
        text += &format!("classify: {} µs, with its fresh sandbox\n", time.as_micros());
    }
    text.extend(warnings.iter().map(|warning| format!("warning:  {warning}\n")));
    text.extend(
        refusal.iter().filter(|_| plugin.loaded.is_ok()).map(|why| format!("refused:  {why}\n")),
    );
    output.print(&all, || text);
    Ok(if refusal.is_none() { 0 } else { FAILED })
}

pub async fn compare(
    routing: &Routing,
    store: &dyn Store,
    file: &Path,
    name: Option<String>,
    limit: usize,
    output: Output,
) -> Result<u8> {
    let config = routing.config.load()?;
    let (mut candidate, wasm) = inspect(&routing.registry, file, &config).await?;
    let installed = routing.registry.patterns(&config).await?;
    let name = match name {
        Some(name) => Some(name),
        None => {
            hermes_author::predecessor(&candidate, &installed)?.map(|plugin| plugin.name.clone())
        }
    };
    // Under an installed plugin's name, the candidate has that plugin's settings and tasks.
    if let Some(name) = name.filter(|_| candidate.loaded.is_ok()) {
        candidate = routing.registry.inspect(&name, file, Ok(&wasm), &config).await;
    }
    candidate
        .pattern()
        .map_err(|why| Error::Usage(format!("only a working pattern can be compared: {why}")))?;
    let comparison = hermes_author::compare(routing, store, &config, candidate, limit).await?;
    output.print(&comparison, || describe(&comparison));
    Ok(0)
}

fn describe(Comparison { replaces, tasks, routes, plans, watcher }: &Comparison) -> String {
    let line = |id: &str, task: &str, change: String| {
        format!("  {} {}: {change}\n", short_id(id), one_line(task, 50))
    };
    let place = match replaces {
        Some(name) => format!("It would replace {name}."),
        None => {
            "It would be a new pattern. To compare it with an installed one, pass --name.".into()
        }
    };
    let mut text = format!(
        "{place}\nOf {}, with all that it asks for granted:\n\n{} would change route\n",
        count(*tasks, "recorded task"),
        routes.len()
    );
    text.extend(routes.iter().map(|it| {
        line(&it.task_id, &it.task_text, format!("{} -> {}", it.change.from, it.change.to))
    }));
    text += &format!("\n{} would gain tools or cost\n", plans.len());
    for it in plans {
        let (from, to) =
            (dollars(it.change.cost_from_usd.or(Some(0.0))), dollars(it.change.cost_to_usd));
        let gains = format!("gains [{}], cap {from} -> {to}", it.change.gained_tools.join(", "));
        text += &line(
            &it.task_id,
            &it.task_text,
            it.change.error.as_ref().map_or(gains, |why| format!("no plan: {why}")),
        );
    }
    text += &format!("\nits watcher would have stepped in {}\n", count(watcher.len(), "time"));
    for it in watcher {
        let place =
            it.change.tool_call.map_or("the finish".into(), |number| format!("call {number}"));
        text += &line(
            &it.task_id,
            &it.task_text,
            format!("{} at {place}: {}", it.change.advice, it.change.message),
        );
    }
    text
}

pub fn build_failed(error: &anyhow::Error) -> u8 {
    let causes: Vec<String> = error.chain().rev().map(ToString::to_string).collect();
    log(&format!("error: the build failed: {}", causes.join("; ")));
    FAILED
}
