//! This module handles the URL of a repository that a task names, and the globs that allow it.

use globset::Glob;

use hermes_util::text::one_line;

/// Refuses what git could take for an option or a program, and what could mislead a glob.
pub fn check_repo_url(url: &str) -> Result<(), String> {
    let (start, path) = split(url);
    let is_web = start.starts_with("http");
    let login = start.rsplit("://").next().and_then(|rest| rest.rsplit_once('@'));
    if login.is_some_and(|(login, _)| is_web || login.contains(':')) {
        return Err(
            "the repository's URL holds a login, which the agent could read. Leave it out, \
                    and give it to git's credential helper"
                .into(),
        );
    }
    let is_local = url.starts_with('/') || url.starts_with("file://");
    let has_known_form = match start.split_once("://") {
        Some((scheme, _)) => PROTOCOLS.split(':').any(|known| known == scheme),
        None => is_local || (start.ends_with(':') && !path.starts_with(':')),
    };
    let is_plain = url.len() <= LONGEST_URL
        && !url.starts_with('-')
        && !url.contains(|letter: char| {
            letter.is_control() || (!is_local && " ?#\\".contains(letter))
        })
        && !url
            .to_lowercase()
            .replace("%2e", ".")
            .replace("%2f", "/")
            .split(['/', ':'])
            .any(|part| part == "..");
    match has_known_form && is_plain && !path.is_empty() {
        true => Ok(()),
        false => Err(format!(
            "\"{}\" is not a repository's URL. Write it like https://github.com/acme/shop, \
             git@github.com:acme/shop.git or /srv/git/shop.git",
            one_line(url, 100)
        )),
    }
}

/// A `*` in the glob's host never reaches into the URL's path.
pub fn is_match(glob: &str, url: &str) -> Result<bool, globset::Error> {
    let matches =
        |glob, text| Ok::<_, globset::Error>(Glob::new(glob)?.compile_matcher().is_match(text));
    match (split(bare(glob)), split(bare(url))) {
        (("", whole), _) => Ok(matches(whole, bare(url))? || matches(glob, url)?),
        ((host, path), (own_host, own_path)) => {
            Ok(matches(host, own_host)? & matches(path, own_path)?)
        }
    }
}

/// Returns the URL without the endings that make no difference to a forge.
pub fn bare(url: &str) -> &str {
    url.trim_end_matches('/').trim_end_matches(".git")
}

/// Says whether two URLs lead to one repository on a forge, by whichever protocol and login.
pub fn is_same_repository(one: &str, other: &str) -> bool {
    let has_web_ports = one.starts_with("http") && other.starts_with("http");
    let place = |url: &str| {
        let (start, path) = split(bare(url));
        let server = start.rsplit(['@', '/']).next().unwrap_or_default();
        let host =
            if has_web_ports { server } else { server.split(':').next().unwrap_or_default() };
        (host.to_lowercase(), path.trim_start_matches('/').to_lowercase())
    };
    place(one) == place(other)
}

/// Returns the part that names the server, and the path on that server.
fn split(url: &str) -> (&str, &str) {
    let end = match (url.find("://"), url.find(['/', ':'])) {
        (Some(scheme), _) => url[scheme + 3..].find('/').map_or(url.len(), |at| scheme + 3 + at),
        (None, Some(at)) if url[at..].starts_with(':') => at + 1,
        _ => 0,
    };
    url.split_at(end)
}

/// The protocols are written as `GIT_ALLOW_PROTOCOL` takes them.
pub const PROTOCOLS: &str = "https:http:ssh:git:file";
const LONGEST_URL: usize = 2000;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_plain_urls_are_taken() {
        for url in [
            "https://a.test/b/c.git", "ssh://git@a.test:22/b", "git@a.test:b/c", "/srv/my git/b",
            "file:///b",
        ] {
            assert_eq!(check_repo_url(url), Ok(()), "{url}");
        }
        for url in [
            "",
            "shop",
            "--upload-pack=x:y",
            "ext::sh -c x",
            "fd::3",
            "ftp://a.test/b",
            "https://a.test",
            "https://a.test/b/../c",
            "https://a.test/b/%2E%2e%2fc",
            "git@a.test:../c",
            "https://b.test#.a.test/c",
            "https://a.test/b\n",
            "https://SECRET@a.test/b",
            "ssh://me:SECRET@a.test/b",
        ] {
            assert!(check_repo_url(url).is_err_and(|why| !why.contains("SECRET")), "{url}");
        }
    }

    #[test]
    fn a_glob_keeps_to_its_host() {
        for (glob, url, expected) in [
            ("https://a.test/acme/*", "https://a.test/acme/group/shop.git", true),
            ("https://a.test/acme/*", "https://a.test/acme-evil/shop", false),
            ("https://a.test/acme/shop", "https://a.test/acme/shop.git", true),
            ("https://a.test/acme/*.git", "https://a.test/acme/shop", true),
            ("https://*.a.test/*", "https://git.a.test/shop", true),
            ("https://*.a.test/*", "https://evil.test/x.a.test/shop", false),
            ("git@a.test:acme/*", "git@a.test:acme/shop", true),
            ("/srv/*", "/srv/shop.git", true),
            ("*", "https://a.test/shop", true),
        ] {
            assert_eq!(is_match(glob, url).unwrap(), expected, "{glob} {url}");
        }
    }
}
