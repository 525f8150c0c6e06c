//! Handles a source inside a git repository.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use reqwest::Url;

use hermes_git::Foreign;
use hermes_util::url::is_loopback;
use hermes_wasm::Origin;
use hermes_wasm::skill::{MOST_FILES, SKILL_FILE, is_plain_path};

pub struct Address {
    url: String,
    /// The path is empty for the top of the repository.
    path: String,
    /// `None` stands for the repository's default branch.
    reference: Option<String>,
}

/// This is a commit's files on disk.
pub struct Copied {
    pub top: PathBuf,
    /// The address leads to this file or folder.
    pub place: PathBuf,
    /// This is the source with its commit.
    pub pinned: String,
    pub notes: Vec<String>,
}

pub fn is_repository(origin: &Origin) -> bool {
    matches!(Address::of(origin), Ok(Some(_)))
}

impl Address {
    /// Returns a source's address, or `None` if the source is no repository.
    pub fn of(origin: &Origin) -> Result<Option<Self>> {
        let Origin { source, path, reference } = origin.clone();
        let has_flags = path.is_some() || reference.is_some();
        let (source, fragment) = match source.rsplit_once('#') {
            Some(parts) if !Path::new(&source).exists() => parts,
            _ => (&*source, ""),
        };
        let url = source.strip_prefix("git+").unwrap_or(source);
        let is_local_repository =
            Path::new(url).is_dir() && (url.ends_with(".git") || !fragment.is_empty());
        let mut address = match url.parse::<Url>().ok().filter(|_| url.contains("://")) {
            Some(parsed) if parsed.scheme() == "oci" => {
                ensure!(!has_flags, "a path and a ref are for a git repository. Leave them out");
                return Ok(None);
            }
            Some(parsed) => {
                let is_git = has_flags
                    || url != source
                    || !parsed.scheme().starts_with("http")
                    || parsed.path().trim_end_matches('/').ends_with(".git");
                match Self::of_page(&parsed) {
                    Some(address) => address,
                    None if is_git => Self::top_of(checked(&parsed)?),
                    None => return Ok(None),
                }
            }
            None if is_ssh_shorthand(url) => Self::top_of(url.into()),
            None if has_flags || is_local_repository => {
                Self::top_of(std::path::absolute(url)?.to_string_lossy().into())
            }
            None => return Ok(None),
        };
        // `URL#REF:PATH` is how `plugin show` gives a source.
        let (ref_in_fragment, path_in_fragment) =
            fragment.split_once(':').unwrap_or((fragment, ""));
        let given = |text: &str| Some(text.to_owned()).filter(|text| !text.is_empty());
        address.reference = reference.or(address.reference).or(given(ref_in_fragment));
        address.path = folder_or_file(&path.or(given(path_in_fragment)).unwrap_or(address.path))?;
        Ok(Some(address))
    }

    fn top_of(url: String) -> Self {
        Self { url, path: String::new(), reference: None }
    }

    /// Reads the URL that a browser shows for a repository, or for a folder or a file in one.
    fn of_page(page: &Url) -> Option<Self> {
        let host = page.host_str().filter(|host| ["github.com", "gitlab.com"].contains(host))?;
        let parts: Vec<_> = page.path_segments()?.filter(|it| !["", "-"].contains(it)).collect();
        let (reference, path) = match parts[..] {
            _ if page.scheme() != "https" || !page.username().is_empty() => return None,
            [_, _] => (None, String::new()),
            [_, _, "tree" | "blob", reference, ref path @ ..] => (Some(reference), path.join("/")),
            _ => return None,
        };
        let url = format!("https://{host}/{}/{}.git", parts[0], parts[1].trim_end_matches(".git"));
        Some(Self { url, path: path.replace("%20", " "), reference: reference.map(Into::into) })
    }

    /// Returns the address as it is recorded.
    pub fn origin(&self) -> Origin {
        let mut source = self.url.clone();
        if let Some(mut url) = source.parse::<Url>().ok().filter(Url::has_host) {
            _ = url.set_password(None);
            // Over HTTP, a user's name is often a token.
            if url.scheme() != "ssh" {
                _ = url.set_username("");
            }
            source = url.into();
        }
        Origin { source, path: Some(self.path.clone()), reference: self.reference.clone() }
    }

    pub fn copy_into(&self, scratch: &Path, most_bytes: u64) -> Result<Copied> {
        let reference = self.reference.as_deref().unwrap_or("HEAD");
        let foreign = Foreign::fetch(&self.url, reference, &scratch.join("git"))?;
        let source = self.origin().source;
        // A skill at the top is named after its repository, if it has no name of its own.
        let last = source.trim_end_matches('/').rsplit(['/', ':']).next().unwrap_or_default();
        let name = Some(last.trim_end_matches(".git")).filter(|name| is_plain_path(name));
        let top = scratch.join("files").join(name.unwrap_or("skill"));
        // The skill's own limits apply to the copy. The limits here only bound the copying.
        let notes = foreign.copy(&self.path, &top, 10 * MOST_FILES, most_bytes)?;
        let (place, pinned) = match self.path.as_str() {
            "" => (top.clone(), format!("{source}#{}", foreign.commit)),
            path => (top.join(path), format!("{source}#{}:{path}", foreign.commit)),
        };
        Ok(Copied { top: top.canonicalize()?, place, pinned, notes })
    }
}

fn checked(url: &Url) -> Result<String> {
    match url.scheme() {
        "https" | "ssh" | "file" => Ok(url.as_str().into()),
        "http" if is_loopback(url.host_str().unwrap_or_default()) => Ok(url.as_str().into()),
        _ => bail!("give a file, an https:// or ssh:// URL, or an oci:// reference"),
    }
}

/// Says whether a source has a form such as `git@example.org:team/skills`.
fn is_ssh_shorthand(source: &str) -> bool {
    let login = source.split_once(':').map(|(login, _)| login);
    login.is_some_and(|it| it.contains('@') && !it.contains('/')) && !Path::new(source).exists()
}

/// A `SKILL.md` stands for its folder.
fn folder_or_file(typed: &str) -> Result<String> {
    let mut parts: Vec<_> = typed.split('/').filter(|part| !["", "."].contains(part)).collect();
    ensure!(
        !parts.contains(&".."),
        "the path starts at the top of the repository, and has no `..`"
    );
    parts.pop_if(|last| last.eq_ignore_ascii_case(SKILL_FILE));
    Ok(parts.join("/"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn recorded(source: &str) -> Option<String> {
        let Origin { source, path, reference } =
            Address::of(&Origin::at(source.into())).unwrap()?.origin();
        Some(format!("{source} {} {}", reference.unwrap_or("-".into()), path.unwrap()))
    }

    #[test]
    fn a_repository_is_known_by_its_address_and_recorded_without_a_login() {
        for (typed, wanted) in [
            ("https://github.com/a/b", "https://github.com/a/b.git - "),
            ("https://github.com/a/b/tree/v1/x/y/", "https://github.com/a/b.git v1 x/y"),
            ("https://gitlab.com/a/b/-/blob/v1/x/SKILL.md", "https://gitlab.com/a/b.git v1 x"),
            ("https://me:secret@example.org/b.git", "https://example.org/b.git - "),
            ("git+https://token@example.org/b", "https://example.org/b - "),
            ("ssh://git@example.org/b", "ssh://git@example.org/b - "),
            ("git@example.org:a/b#v1", "git@example.org:a/b v1 "),
            ("https://example.org/b.git#:x/y", "https://example.org/b.git - x/y"),
        ] {
            assert_eq!(recorded(typed).as_deref(), Some(wanted));
        }
        for typed in ["https://github.com/a/b/releases/download/v1/b.wasm", "oci://a/b:1", "b.md"] {
            assert_eq!(recorded(typed), None);
        }
        assert!(Address::of(&Origin::at("http://example.org/b.git".into())).is_err());
    }
}
