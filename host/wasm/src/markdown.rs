//! This module holds what the host does for a Markdown pattern beyond what it does for any
//! component.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::entry::{Plugin, Source};
use super::file::{digest, read_bytes};
use super::guest::Guest;
use crate::skill::{Package, SHARED_CODE, Skill, from_text, is_markdown};
use hermes_core::plan::Plan;

/// The code of Markdown patterns is compiled and linked once for all that have the same code.
#[derive(Default)]
pub(super) struct SharedCode(Mutex<HashMap<String, Arc<OnceCell<Guest>>>>);

impl SharedCode {
    pub fn place_of(&self, code: &[u8]) -> Arc<OnceCell<Guest>> {
        // Nearly all Markdown patterns have this release's code, and comparing is quicker than
        // hashing.
        let key = if code == SHARED_CODE { String::new() } else { digest(code) };
        self.0.lock().entry(key).or_default().clone()
    }
}

impl Plugin {
    /// Some of a Markdown pattern's tools depend on its grant, which no component sees.
    pub fn fit_tools(&self, plan: &mut Plan) {
        if let Some(card) = self.card() {
            plan.allowed_tools = card.tools.planned(&self.grant().tools);
        }
    }

    /// Says whether the plugin has this name, or has it in its collection, as `COLLECTION:NAME`.
    pub fn is_called(&self, name: &str) -> bool {
        let alias = self.receipt.collection.as_ref().map(|it| &it.alias);
        [&self.name].into_iter().chain(alias).any(|own| own.eq_ignore_ascii_case(name))
    }

    /// Returns a Markdown pattern's text, with its front matter.
    pub fn skill_text(&self) -> Option<&str> {
        self.loaded.as_ref().ok()?.document.as_deref()
    }

    /// Returns a Markdown pattern's text and files. They may be large, so they are read only when
    /// they are needed.
    pub fn skill(&self) -> Result<Option<Skill>, String> {
        let (Some(_), Source::File(path)) = (self.card(), &self.source) else { return Ok(None) };
        let wasm = read_bytes(path, &self.config.limits)?;
        if digest(&wasm) != self.digest {
            return Err("its file has been replaced since it was loaded".into());
        }
        if is_markdown(path) {
            return Ok(Some(
                from_text(&wasm, &self.name).map_err(|error| format!("{error:#}"))?.skill,
            ));
        }
        Ok(Package::open(&wasm)?.map(Package::into_skill))
    }
}
