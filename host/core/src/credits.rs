//! This module holds what a plugin says about where it is from. Nobody has checked those claims.

use serde::Serialize;

use hermes_util::text::one_line;

#[derive(Clone, Debug, Default, Serialize, utoipa::ToSchema)]
pub struct Credits {
    pub homepage: Option<String>,
    pub license: Option<String>,
    pub author: Option<String>,
}

impl Credits {
    /// Reads the credits from a manifest's `extra`.
    pub fn declared(extra: &[(String, String)]) -> Self {
        let value = |keys: &[&str]| {
            let (_, value) = extra.iter().find(|(key, _)| keys.contains(&key.as_str()))?;
            Some(one_line(value, 200)).filter(|value| !value.is_empty())
        };
        Self {
            homepage: value(&["homepage"]),
            license: value(&["license", "licence"]),
            author: value(&["author"]),
        }
    }

    /// Returns a line for each credit that is given.
    pub fn describe(&self) -> String {
        let all =
            [("author:", &self.author), ("licence:", &self.license), ("homepage:", &self.homepage)];
        let line = |(label, value): (&str, &Option<String>)| {
            Some(format!("{label:9} {}\n", value.as_ref()?))
        };
        all.into_iter().filter_map(line).collect()
    }
}
