//! This module limits what an installation through the API may reach. The sender is not on the
//! host's machine, so it is not lent that machine's files, keys or private addresses, beyond what
//! `[serve]` allows a task.

use std::net::IpAddr;
use std::path::Path;

use axum::http::StatusCode;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use reqwest::Url;
use serde::Deserialize;
use utoipa::ToSchema;

use super::context::{Api, Reply};
use crate::problem::Problem;
use hermes_core::repo_url::check_repo_url;
use hermes_distribution::is_repository;
use hermes_util::error::AtPath;
use hermes_util::files::expand_tilde;
use hermes_wasm::Origin;
use hermes_wasm::skill::{SKILL_FILE, is_plain_path};

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Upload {
    /// The file has a name such as `notes.wasm` or `notes.md`.
    name: String,
    base64: String,
}

impl Upload {
    pub fn is_part_of_folder(&self) -> bool {
        self.name.eq_ignore_ascii_case(SKILL_FILE)
    }

    /// Saves the upload in the folder, and returns the path of the copy.
    pub fn save_in(&self, folder: &Path) -> Reply<String> {
        let has_known_end =
            [".wasm", ".md"].iter().any(|end| self.name.to_lowercase().ends_with(end));
        if !has_known_end
            || !is_plain_path(&self.name)
            || self.name.contains('/')
            || self.name.len() > 200
        {
            return Err(Problem::bad_request(
                "the file must be a .wasm or .md file, with no folder in its name",
            ));
        }
        let bytes = BASE64_STANDARD.decode(&self.base64);
        let bytes = bytes.map_err(|_| Problem::bad_request("the file's `base64` is not base64"))?;
        // A `SKILL.md` with no name of its own takes its folder's.
        let folder = folder.join("skill");
        let path = folder.join(&self.name);
        std::fs::create_dir(&folder).and_then(|()| std::fs::write(&path, bytes)).at(&path)?;
        Ok(path.to_string_lossy().into())
    }
}

impl Api {
    /// Returns the source as it is to be fetched.
    pub(super) fn allowed_source(&self, origin: &Origin) -> Reply<String> {
        let source = origin.source.as_str();
        // `repos` allows repositories, and no file or download that its globs happen to match.
        let is_listed = is_repository(origin)
            && check_repo_url(source).is_ok()
            && self.check_repo(source).is_ok();
        if is_listed || is_public(source) {
            return Ok(source.into());
        }
        let path = self.roots.0[0].join(expand_tilde(source.as_ref()));
        match path.canonicalize() {
            Ok(real) if self.roots.hold(&real) => Ok(real.to_string_lossy().into()),
            // A missing path gets the same answer as one outside the roots, so that the answer does
            // not tell which files there are.
            _ => Err(Problem::new(StatusCode::FORBIDDEN, OUT_OF_REACH)),
        }
    }
}

/// Says whether the source names a server that has to prove its name by TLS.
fn is_public(source: &str) -> bool {
    let secure = source.strip_prefix("oci://").or(source.strip_prefix("https://"));
    let secure = secure.or(source.strip_prefix("git+https://"));
    let Some(url) = secure.and_then(|rest| format!("https://{rest}").parse::<Url>().ok()) else {
        return false;
    };
    let host = url.host_str().unwrap_or_default().trim_end_matches('.');
    host.contains('.') && host.parse::<IpAddr>().is_err() && !host.ends_with(".localhost")
}

const OUT_OF_REACH: &str = "that source is not there, or may not be reached through the API. Give an \
    https:// or oci:// address with a domain name, a repository that `repos` under [serve] allows, or \
    a path inside the host's roots; or send the file itself";

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_named_server_behind_tls_is_public() {
        for source in
            ["https://example.org/a.wasm", "oci://example.org/a:1", "git+https://example.org/a"]
        {
            assert!(is_public(source), "{source}");
        }
        for source in [
            "http://example.org/a.wasm",
            "https://localhost/a",
            "https://localhost./a",
            "oci://localhost:1/a",
            "https://127.0.0.1/a",
            "https://2130706433/a",
            "https://[::1]/a",
            "https://example.org@127.1/a",
            "ssh://example.org/a",
            "git@example.org:a",
            "file:///a",
            "a.wasm",
        ] {
            assert!(!is_public(source), "{source}");
        }
    }
}
