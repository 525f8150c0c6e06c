//! Gives a plugin its grant, takes that away, and turns the plugin off and on.

use super::installer::{Installer, mistake};
use super::shelf::Shelf;
use hermes_config::{
    GrantRecord, remove_grant, write_disabled, write_grant, write_sandboxed_grant,
};
use hermes_core::remedy::Remedy;
use hermes_core::tools::{has_shell, unique};
use hermes_engine::tasks::{KeptVersions, Refusal};
use hermes_util::error::Result;
use hermes_wasm::grant::Grant;
use hermes_wasm::{Plugin, Source};

/// A wish holds what the operator has said that a plugin is to have.
#[derive(Clone, Default)]
pub struct GrantWish {
    /// If this is set, the grant starts from all that the plugin asks for, and not from what it
    /// has.
    pub requested: bool,
    pub tools: Option<Vec<String>>,
    pub max_cost_usd: Option<f64>,
    pub origins: Option<Vec<String>>,
    pub hosts: Option<Vec<String>>,
    pub models: Option<Vec<String>>,
    pub runners: Option<Vec<String>>,
    pub toolboxes: Option<Vec<String>>,
    pub unasked: Option<Vec<String>>,
    pub sandbox: bool,
    pub follow_updates: bool,
}

impl GrantWish {
    fn names_powers(&self) -> bool {
        let lists = [
            &self.tools, &self.origins, &self.hosts, &self.models, &self.runners, &self.toolboxes,
            &self.unasked,
        ];
        self.requested || self.max_cost_usd.is_some() || lists.iter().any(|list| list.is_some())
    }
}

impl Installer<'_> {
    /// Grants what is wished. What the wish does not mention stays as it was, unless it was granted
    /// to other bytes.
    pub fn grant(self, plugin: &Plugin, wish: GrantWish) -> Result<(), Refusal> {
        let name = &plugin.name;
        let refuse = |why: &str| Refusal::Invalid(format!("cannot grant {name}: {why}"));
        let mistake = |why: &str, remedy| Err(mistake("grant", name, why, remedy));
        let offered = &plugin.loaded.as_ref().map_err(|why| refuse(why))?.tools;
        let is_unknown =
            |name: &&String| !name.is_empty() && offered.iter().all(|it| it.name != **name);
        if let Some(tool) = wish.unasked.iter().flatten().find(is_unknown) {
            return Err(refuse(&format!("it has no tool {tool:?}. `plugin show` lists its tools")));
        }
        if wish.toolboxes.is_some() && plugin.kind() != "pattern" {
            return Err(refuse("only a pattern's runs get toolboxes. Name the pattern first"));
        }
        if wish.origins.is_some() && !plugin.reaches_services() {
            let kind = plugin.kind();
            let why = format!(
                "a {kind} gets no network of its own. Origins are for plugins that reach a service"
            );
            return mistake(&why, Remedy::GrantHosts);
        }
        if (wish.hosts.is_some() || wish.sandbox) && plugin.kind() != "pattern" {
            return mistake("hosts and the sandbox are for patterns", Remedy::GrantOrigins);
        }
        let current = plugin.current_record();
        let amends_grant = current.is_some() && (wish.follow_updates || wish.sandbox);
        if !wish.names_powers() && !amends_grant {
            return mistake("say what it gets", Remedy::ChooseGrant);
        }
        let base = if wish.requested { as_requested(plugin) } else { current.unwrap_or_default() };
        let names = |tools: Vec<String>| {
            tools.iter().map(|it| it.trim().to_owned()).filter(|it| !it.is_empty()).collect()
        };
        let record = GrantRecord {
            tools: wish.tools.map(names).or(base.tools),
            max_cost_usd: wish.max_cost_usd.or(base.max_cost_usd),
            models: wish.models.or(base.models),
            runners: wish.runners.or(base.runners),
            origins: wish.origins.or(base.origins),
            hosts: wish.hosts.map(names).or(base.hosts),
            toolboxes: wish.toolboxes.map(names).or(base.toolboxes),
            unasked: wish.unasked.map(names).or(base.unasked),
            digest: (!wish.follow_updates).then(|| plugin.pin()),
            signer: plugin.receipt.signer.clone().filter(|_| wish.follow_updates),
        };
        record.check().map_err(|why| refuse(&why))?;
        match wish.sandbox {
            true => write_sandboxed_grant(self.home, name, &record)?,
            false => write_grant(self.home, name, &record)?,
        }
        match wish.follow_updates && plugin.source != Source::Bundled {
            true => self.grantee(name).appoint(plugin)?,
            false => self.grantee(name).forget()?,
        }
        if !offered.is_empty() || record.toolboxes.as_ref().is_some_and(|all| !all.is_empty()) {
            (self.tell)(LEAVES_THE_MACHINE);
        }
        if record.tools.as_deref().is_some_and(has_shell) {
            (self.tell)(&bash_note(wish.sandbox || self.config.sandboxes(name)));
        }
        Ok(())
    }

    /// Returns whether the plugin is still there. One that is gone may have left a grant behind, in
    /// `config.toml` or with the tasks that have begun with it.
    pub async fn revoke(self, name: &str) -> Result<bool> {
        let is_kept = KeptVersions::new(self.store).revoke(name).await?;
        let plugin = match self.find(name).await {
            Ok(plugin) => plugin,
            Err(_) if is_kept || self.config.plugin(name).grant().is_some() => {
                remove_grant(self.home, name)?;
                return Ok(false);
            }
            Err(unknown) => return Err(unknown),
        };
        match plugin.source {
            // With no record, a bundled pattern would have all that it asks for.
            Source::Bundled => {
                let Grant { tools, max_cost_usd, .. } = Grant::none();
                let (tools, max_cost_usd, digest) =
                    (Some(tools), Some(max_cost_usd), Some(plugin.pin()));
                write_grant(
                    self.home,
                    name,
                    &GrantRecord {
                        tools,
                        max_cost_usd,
                        digest,
                        origins: Some(Vec::new()),
                        models: Some(Vec::new()).filter(|_| !plugin.grant().models.is_empty()),
                        hosts: plugin.requested_hosts().map(|_| Vec::new()),
                        ..GrantRecord::default()
                    },
                )?;
            }
            Source::File(_) => {
                remove_grant(self.home, name)?;
                self.grantee(name).forget()?;
                self.forget_kept_grant(&plugin)?;
                Shelf::open(self.home, name).await?.forget_grant(&plugin)?;
            }
        }
        Ok(true)
    }

    pub async fn set_disabled(self, name: &str, is_disabled: bool) -> Result<()> {
        if self.find(name).await?.config.disabled == is_disabled {
            return Ok(());
        }
        write_disabled(self.home, name, is_disabled)
    }
}

/// Returns a grant of what the current manifest asks for, spelled out so that an upgrade cannot
/// widen it.
pub fn as_requested(plugin: &Plugin) -> GrantRecord {
    let manifest = plugin.loaded.as_ref().ok().map(|usable| &usable.manifest);
    let current = plugin.current_record().unwrap_or_default();
    let asked = manifest.into_iter().flat_map(|manifest| &manifest.models);
    let models = unique(current.models.iter().flatten().chain(asked).cloned());
    GrantRecord {
        models: Some(models).filter(|models| !models.is_empty()),
        tools: manifest.map(|manifest| manifest.tools.clone()),
        max_cost_usd: manifest.and_then(|manifest| manifest.max_cost_usd),
        origins: manifest
            .map(|manifest| manifest.origins.clone())
            .filter(|origins| !origins.is_empty() && plugin.reaches_services()),
        hosts: plugin.requested_hosts(),
        digest: Some(plugin.pin()),
        signer: None,
        ..current
    }
}

/// Says what a pattern can do once it has been granted Bash.
fn bash_note(is_sandboxed: bool) -> String {
    match is_sandboxed {
        true => IN_THE_SANDBOX.into(),
        false => format!(
            "{OUTSIDE} Grant it in the sandbox (--sandbox) to keep it to its task's folder."
        ),
    }
}

pub const IN_THE_SANDBOX: &str = "note: in the sandbox, a pattern with Bash can read, change and delete \
    anything in the task's folder, commit there, and send what it reads to the model and to the \
    allowed hosts. It cannot see your other files or your keys, or push.";
pub const OUTSIDE: &str = "note: with Bash and no sandbox, a pattern can do all that you can.";
pub const LEAVES_THE_MACHINE: &str = "note: whatever the agent passes to a toolbox's tools, such as \
    the content of your files, can leave this machine for the toolbox's origins.";
