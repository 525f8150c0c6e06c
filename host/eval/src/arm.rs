//! Sets up one arm, with its patterns loaded and its settings fixed.

use std::io::Write;
use std::path::Path;

use serde_json::{Value, json};
use tempfile::NamedTempFile;

use super::file::ArmEntry;
use hermes_author::predecessor;
use hermes_config::Config;
use hermes_distribution::{Fetched, check_policy, fetch, name_in};
use hermes_engine::orchestrator::Services;
use hermes_util::files::{expand_tilde, make_private_dir};
use hermes_util::text::suggestion;
use hermes_wasm::grant::Grant;
use hermes_wasm::{Origin, Plugin, check_name};

pub struct Arm {
    /// If the arm has a candidate, `pattern` is the name under which the candidate runs.
    pub entry: ArmEntry,
    pub(super) config: Config,
    pub(super) patterns: Vec<Plugin>,
    /// Its trials have the reviewers and toolboxes that any run has.
    pub(super) other_plugins: Vec<Plugin>,
    /// The candidate is kept as it was read, so that an edit half way changes no trial.
    candidate: Option<NamedTempFile>,
}

/// All arms start from what this holds.
#[derive(Clone, Copy)]
pub struct Common<'a> {
    pub services: &'a Services,
    pub config: &'a Config,
    pub installed: &'a [Plugin],
    /// The eval file lies in this folder.
    pub folder: &'a Path,
    /// If this is set, a candidate gets the grant of the pattern whose place it takes.
    pub lends_grants: bool,
}

impl Arm {
    pub async fn resolve(entry: &ArmEntry, common: Common<'_>) -> Result<Self, String> {
        let Common { services, config, installed, folder, .. } = common;
        let runner = entry.runner.as_ref().unwrap_or(&config.runner);
        services.intake.runners.find(runner, config).map_err(|error| error.to_string())?;
        let mut other_plugins =
            services.registry.scan(config).await.map_err(|it| it.to_string())?;
        other_plugins.retain(|plugin| installed.iter().all(|it| it.name != plugin.name));
        let mut arm = Self {
            other_plugins,
            entry: entry.clone(),
            config: config.clone().for_trials(),
            patterns: installed.into(),
            candidate: None,
        };
        if let Some(path) = &entry.candidate {
            let added = arm.add_candidate(&folder.join(expand_tilde(path)), common).await;
            added.map_err(|why| format!("its candidate cannot be used: {why:#}"))?;
        }
        Ok(arm)
    }

    /// Returns the pattern of this name, if it works.
    pub fn pattern(&self, name: &str) -> Result<&Plugin, String> {
        let Some(plugin) = self.patterns.iter().find(|plugin| plugin.name == name) else {
            let guess = suggestion(name, self.patterns.iter().map(|plugin| &*plugin.name));
            return Err(format!(
                "no pattern is named {name:?}.{guess} `plugin list` has them, and a file goes in `candidate`"
            ));
        };
        plugin.pattern().map_err(|why| format!("the pattern {name} cannot be used: {why}"))?;
        Ok(plugin)
    }

    pub fn candidate_grant(&self) -> Option<Grant> {
        self.candidate.as_ref()?;
        Some(self.pattern(self.entry.pattern.as_ref()?).ok()?.grant())
    }

    /// Returns everything about one of the arm's patterns that bears on how a trial goes.
    pub(super) fn describe(&self, plugin: &Plugin) -> Value {
        let Plugin { name, digest, config, .. } = plugin;
        let table = json!([config.settings(), config.verify, config.runner, config.weight]);
        json!([name, digest, plugin.grant(), table, self.config.sandboxes(name)])
    }

    /// Loads the candidate as if it were installed, so that it has the grant that it would have
    /// then.
    async fn add_candidate(&mut self, path: &Path, common: Common<'_>) -> anyhow::Result<()> {
        let Common { services, config, installed, .. } = common;
        let source = path.to_string_lossy().into_owned();
        let limits = config.plugin(&name_in(&source)).limits;
        let Fetched { wasm, name, .. } = fetch(&Origin::at(source), limits).await?;
        check_policy(config, None)?;
        let folder = services.config.home.evals();
        let mut copy = make_private_dir(&folder).and_then(|()| NamedTempFile::new_in(&folder))?;
        copy.write_all(&wasm)?;
        let load = async |name: &str, config: &Config| {
            services.registry.inspect(name, copy.path(), Ok(&wasm), config).await
        };

        let name = match &self.entry.pattern {
            Some(name) => name.clone(),
            None => predecessor(&load(&name, config).await, installed)
                .map_err(|_| {
                    anyhow::anyhow!("it could replace several patterns. Name one in `pattern`")
                })?
                .map_or(name, |plugin| plugin.name.clone()),
        };
        check_name(&name).map_err(|why| anyhow::anyhow!("{why}, with `pattern`"))?;
        let replaced = installed.iter().find(|plugin| plugin.name == name).map(Plugin::grant);
        let lendable = replaced.filter(|grant| grant.granted);
        if let Some(grant) = lendable.clone().filter(|_| common.lends_grants) {
            self.config.set_grant(&name, grant.into_record());
        }
        let candidate = load(&name, &self.config).await;
        candidate.pattern().map_err(|why| anyhow::anyhow!(why))?;
        check_tools(&candidate, lendable.is_some())?;

        self.patterns.retain(|plugin| plugin.name != name);
        self.patterns.push(candidate);
        (self.entry.pattern, self.candidate) = (Some(name), Some(copy));
        Ok(())
    }
}

/// Without a grant, a candidate that asks for more than reading would start no trial.
fn check_tools(candidate: &Plugin, can_borrow: bool) -> anyhow::Result<()> {
    let (grant, name) = (candidate.grant(), &candidate.name);
    let Ok(usable) = &candidate.loaded else { return Ok(()) };
    let missing = grant.missing(&usable.manifest.tools);
    if grant.granted || missing.is_empty() || candidate.leaves_tools_open() {
        return Ok(());
    }
    let cure = match can_borrow {
        true => format!("To lend it the grant of the installed {name}, pass --lend-grants"),
        false => "Install it and grant them, or name the pattern that it would replace in \
                  `pattern` and pass --lend-grants"
            .into(),
    };
    anyhow::bail!("it asks for {}, which it has not been granted. {cure}", missing.join(", "))
}
