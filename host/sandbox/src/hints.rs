//! Says what the sandbox has kept from a command that failed, and which line would let it through.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;
use reqwest::Url;

use super::Sandbox;
use super::toolchains::{Source, Withheld};
use hermes_util::files::expand_tilde;
use hermes_util::path::without_dots;
use hermes_util::text::regex;

/// A mark is a point in the sandbox's list of refusals.
#[derive(Clone, Copy)]
pub struct Mark(usize);

impl Sandbox {
    /// Take a mark before a command starts.
    pub fn mark(&self) -> Mark {
        Mark(self.shared.proxy.refusals_since(0).0)
    }

    /// Returns a sentence for each thing that may have made a command fail.
    pub fn hints(&self, start: Mark, command: &str, output: &str) -> Vec<String> {
        let mut hints = self.shared.proxy.refusals_since(start.0).1;
        let text = format!("{command}\n{output}");
        if MAY_NEED_LOGIN.is_match(output) {
            let words: BTreeSet<&str> = text.split(|it: char| !it.is_alphanumeric()).collect();
            let is_named = |it: &&Withheld| it.words.split(' ').any(|word| words.contains(word));
            let withheld = self.shared.toolchains.withheld.iter().filter(is_named);
            hints.extend(withheld.map(|it| it.source.hint()));
        }
        let named =
            PATH.captures_iter(&text).map(|found| found[1].trim_end_matches('.').to_owned());
        let named: BTreeSet<PathBuf> =
            named.take(MOST_PATHS).map(|it| without_dots(&expand_tilde(it.as_ref()))).collect();
        for path in named.iter().filter(|path| self.hides(path)).take(MOST_HINTS) {
            hints.push(format!("The sandbox hides {}. {}", path.display(), cure("read", path)));
        }
        let mut seen = BTreeSet::new();
        hints.retain(|hint| seen.insert(hint.clone()));
        hints.truncate(MOST_HINTS);
        hints
    }

    /// Returns each mirror that the user's settings name, with the place where they name it.
    pub fn mirrors(&self) -> BTreeMap<Url, String> {
        let mirrors = self.shared.toolchains.mirrors.iter();
        mirrors.map(|it| (it.url.clone(), it.source.to_string())).collect()
    }

    /// Returns a sentence for each login of a package manager that stays outside.
    pub fn withheld_logins(&self) -> BTreeSet<String> {
        self.shared.toolchains.withheld.iter().map(|it| it.source.hint()).collect()
    }

    /// A command's output is no reason to advise the sharing of a key or of a whole home.
    fn hides(&self, path: &Path) -> bool {
        let mounts = &self.shared.mounts;
        let is_listed = |list: &[&str]| path.iter().any(|part| list.iter().any(|it| part == *it));
        let is_own = ["/proc", "/dev", "/sys"].iter().any(|folder| path.starts_with(folder));
        let is_shareable = !is_own && !is_listed(&KEYS) && !mounts.is_in_host_home(path);
        is_shareable && mounts.is_vacant(path) && !mounts.is_too_wide(path) && path.exists()
    }
}

impl Source {
    fn hint(&self) -> String {
        let cure = match self {
            Self::File(path) => cure("read", path),
            Self::Variable(name) => cure("env", name.as_ref()),
        };
        format!("The sandbox hides the login in {self}, which a registry may need. {cure}")
    }
}

impl fmt::Display for Source {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => write!(out, "{}", from_home(path).display()),
            Self::Variable(name) => out.write_str(name),
        }
    }
}

fn cure(key: &str, entry: &Path) -> String {
    let entry = toml::Value::from(from_home(entry).to_string_lossy().into_owned());
    format!(
        "To share it with every task, add {key} = [{entry}] under [sandbox-access] in config.toml."
    )
}

fn from_home(path: &Path) -> PathBuf {
    let inner = std::env::home_dir().and_then(|home| path.strip_prefix(home).ok());
    inner.map_or(path.into(), |inner| Path::new("~").join(inner))
}

/// Many registries deny that a private package exists, and pip asks for a name instead of failing.
static MAY_NEED_LOGIN: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"(?i)\bE?40[134]\b|unauthori|authenticat|no token|user for |no matching distribution|could not resolve",
    )
});
static PATH: LazyLock<Regex> =
    LazyLock::new(|| regex(r#"(?:^|[\s'"`‘(=]|file://)(~?/[^\s'"`’:,;()<>]+)"#));

const KEYS: [&str; 6] = [".ssh", ".gnupg", ".aws", ".kube", ".claude", "shadow"];
const MOST_HINTS: usize = 5;
const MOST_PATHS: usize = 1000;
