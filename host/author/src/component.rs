//! Makes bindings and components, for the languages whose own toolchains cannot.

use std::fs;
use std::path::Path;

use anyhow::Result;
use wasi_preview1_component_adapter_provider::{
    WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME, WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER,
};
use wit_bindgen_core::wit_parser::{Resolve, WorldId};
use wit_bindgen_core::{Files, WorldGenerator};
use wit_component::{ComponentEncoder, StringEncoding, embed_component_metadata};

use super::project::Project;

/// A contract is a project's own copy of the WIT, with the world that it has chosen.
pub struct Contract {
    pub resolve: Resolve,
    pub world: WorldId,
}

impl Contract {
    pub fn of(project: &Project) -> Result<Self> {
        let mut resolve = Resolve::default();
        let (package, _) = resolve.push_dir(project.dir.join("wit"))?;
        let world = resolve.select_world(&[package], Some(&project.world))?;
        Ok(Self { resolve, world })
    }

    /// Replaces all that the folder holds.
    pub fn write_bindings(
        &mut self,
        mut generator: Box<dyn WorldGenerator>,
        folder: &Path,
    ) -> Result<()> {
        let mut files = Files::default();
        generator.generate(&mut self.resolve, self.world, &mut files)?;
        _ = fs::remove_dir_all(folder);
        for (name, bytes) in files.iter() {
            let path = folder.join(name);
            fs::create_dir_all(path.parent().unwrap_or(folder))?;
            fs::write(path, bytes)?;
        }
        Ok(())
    }

    /// Makes a component of a module that does not say which world it is for.
    pub fn wrap(&self, mut module: Vec<u8>) -> Result<Vec<u8>> {
        embed_component_metadata(&mut module, &self.resolve, self.world, StringEncoding::UTF8)?;
        from_module(&module)
    }
}

pub fn from_module(module: &[u8]) -> Result<Vec<u8>> {
    ComponentEncoder::default()
        .module(module)?
        .adapter(WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME, WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER)?
        .validate(true)
        .encode()
}
