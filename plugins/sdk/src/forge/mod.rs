//! This module lets a plugin connect a forge or a tracker.
//!
//! Implement [`About`](crate::About) and [`Forge`], and name the type in
//! [`export_forge!`](crate::export_forge). [`export_forge_toolbox!`](crate::export_forge_toolbox)
//! then gives the agent read-only tools, with no more code.

#[doc(hidden)]
pub mod tools;

pub use bindings::exports::hermes::plugin::forge::{
    Check, CheckState, Guest as Forge, Issue, Labelling, ListedIssue, Proposal, PullRequest,
    PullState, Remark, Subject,
};

use crate::Value;

/// A page is a part of a list, with the name of the next part if there is one.
pub type Page<T> = (Vec<T>, Option<String>);

/// An address is a repository's URL, taken apart.
#[derive(Debug, PartialEq)]
pub struct Address {
    /// The forge's pages start here. For an SSH address, this is HTTPS on the same host.
    pub site: String,
    pub owner: String,
    pub name: String,
}

impl Address {
    pub fn of(repo: &str) -> Result<Self, String> {
        let url = repo.trim_end_matches('/').trim_end_matches(".git");
        let url = match url.split_once("://") {
            Some(("http" | "https", _)) => url.to_owned(),
            other => {
                let rest = other.map_or(url, |(_, rest)| rest);
                let separator = if other.is_some() { '/' } else { ':' };
                let (server, path) = rest.split_once(separator).unwrap_or_default();
                let host = server.rsplit('@').next().and_then(|it| it.split(':').next());
                format!("https://{}/{path}", host.unwrap_or_default())
            }
        };
        match url.rsplitn(3, '/').collect::<Vec<_>>()[..] {
            [name, owner, site] if site.contains("://") && !owner.is_empty() => {
                Ok(Self { site: site.into(), owner: owner.into(), name: name.into() })
            }
            _ => Err(format!("{repo} names no repository. Write it like https://HOST/OWNER/NAME")),
        }
    }
}

impl Subject {
    pub fn id(&self) -> &str {
        let (Self::Issue(id) | Self::PullRequest(id)) = self;
        id
    }
}

impl Remark {
    /// Makes a plain comment.
    pub fn new(id: String, author: String, text: String) -> Self {
        Self { id, author, text, kind: "comment".into(), path: None, line: None, extra: Vec::new() }
    }
}

impl Check {
    /// Returns a value that `checks` has put in `extra`, or else nothing.
    pub fn value(&self, key: &str) -> &str {
        self.extra.iter().find(|(name, _)| name == key).map_or("", |(_, value)| value)
    }
}

/// Returns a JSON string or number as text, and nothing for any other value.
pub fn text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Number(number) => number.to_string(),
        _ => String::new(),
    }
}

/// Returns a JSON list's items, and none for any other value.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

#[doc(hidden)]
pub mod bindings {
    wit_bindgen::generate!({
        path: "../../wit",
        inline: "package hermes:sdk-forge; world forging { export hermes:plugin/forge@1.2.0; }",
        world: "hermes:sdk-forge/forging",
        with: { "hermes:plugin/types@1.2.0": crate::bindings::hermes::plugin::types },
        pub_export_macro: true,
        export_macro_name: "export_forge_world",
    });
}

/// Exports a type that implements [`About`](crate::About) and [`Forge`].
#[macro_export]
macro_rules! export_forge {
    ($plugin:ident) => {
        #[cfg(target_arch = "wasm32")]
        $crate::describing::export_about_world!($plugin with_types_in $crate::describing);
        #[cfg(target_arch = "wasm32")]
        $crate::forge::bindings::export_forge_world!($plugin with_types_in $crate::forge::bindings);
    };
}

/// Also exports a [`Forge`] as a toolbox that reads issues, pull requests and the logs of CI.
#[macro_export]
macro_rules! export_forge_toolbox {
    ($plugin:ident) => {
        impl $crate::toolbox::Toolbox for $plugin {
            fn tools() -> Vec<$crate::toolbox::Tool> {
                $crate::forge::tools::list()
            }

            fn call(task: $crate::Task, name: String, input: String) -> Result<String, String> {
                $crate::forge::tools::call::<Self>(&task, &name, &input)
            }
        }

        $crate::export_toolbox!(also $plugin);
    };
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_of_url_names_its_site() {
        for (repo, site) in [
            ("https://a.test/acme/shop.git", "https://a.test"),
            ("http://a.test:3000/git/acme/shop/", "http://a.test:3000/git"),
            ("git@a.test:acme/shop.git", "https://a.test"),
            ("ssh://git@a.test:2222/acme/shop", "https://a.test"),
        ] {
            let expected = Address { site: site.into(), owner: "acme".into(), name: "shop".into() };
            assert_eq!(Address::of(repo), Ok(expected));
        }
        assert!(Address::of("https://a.test/shop").is_err());
        assert!(Address::of("/srv/git/shop.git").is_err());
    }
}
