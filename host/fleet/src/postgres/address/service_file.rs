//! This module reads `pg_service.conf`, which gives a name to a set of keywords.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};

/// The user's file is searched first, and then the system's.
pub fn read(service: &str) -> Result<BTreeMap<String, String>> {
    let named = std::env::var_os("PGSERVICEFILE").map(PathBuf::from);
    let in_home = std::env::home_dir().map(|home| home.join(".pg_service.conf"));
    let folder = std::env::var_os("PGSYSCONFDIR").map_or(SYSTEM_FOLDER.into(), PathBuf::from);
    let of_system = Some(folder.join("pg_service.conf")).filter(|path| path.exists());
    for path in named.or(in_home.filter(|path| path.exists())).into_iter().chain(of_system) {
        let section = std::fs::read_to_string(&path).map_err(Into::into);
        let section = section.and_then(|text| section_of(&text, service));
        if let Some(keywords) =
            section.with_context(|| format!("cannot read {}", path.display()))?
        {
            return Ok(keywords);
        }
    }
    bail!("no service file defines [{service}]. Check `service`, PGSERVICE and PGSERVICEFILE")
}

fn section_of(text: &str, service: &str) -> Result<Option<BTreeMap<String, String>>> {
    let heading = format!("[{service}]");
    let mut lines = (1..).zip(text.lines().map(str::trim));
    if !lines.any(|(_, line)| line.starts_with(&heading)) {
        return Ok(None);
    }
    let mut keywords = BTreeMap::new();
    for (number, line) in lines.take_while(|(_, line)| !line.starts_with('[')) {
        match line.split_once('=') {
            _ if line.is_empty() || line.starts_with('#') => {}
            Some(("service", _)) => bail!("line {number} names a service inside a service"),
            Some((key, value)) => drop(keywords.entry(key.into()).or_insert_with(|| value.into())),
            None => bail!("line {number} is not written like key=value"),
        }
    }
    Ok(Some(keywords))
}

/// Debian's libpq looks in this folder.
const SYSTEM_FOLDER: &str = "/etc/postgresql-common";
