//! Finds the tokens that their services mark with a prefix.

use std::ops::RangeInclusive;

use hermes_plugin_sdk::reviewer::ChangedLine;

use crate::Secret;

struct Kind {
    name: &'static str,
    prefixes: &'static [&'static str],
    /// The token has this many characters after its prefix.
    length: RangeInclusive<usize>,
    /// It may have these characters beside letters and digits.
    marks: &'static str,
}

const fn kind(
    name: &'static str,
    prefixes: &'static [&'static str],
    length: RangeInclusive<usize>,
    marks: &'static str,
) -> Kind {
    Kind { name, prefixes, length, marks }
}

const KINDS: [Kind; 13] = [
    kind("a GitHub token", &["ghp_", "gho_", "ghu_", "ghs_", "ghr_"], 36..=255, ""),
    kind("a GitHub token", &["github_pat_"], 60..=255, "_"),
    kind("a GitLab token", &["glpat-"], 20..=255, "_-"),
    kind("an AWS access key", &["AKIA", "ASIA"], 16..=16, ""),
    kind("an Anthropic key", &["sk-ant-"], 40..=255, "_-"),
    kind("an OpenAI key", &["sk-proj-", "sk-svcacct-", "sk-admin-"], 40..=255, "_-"),
    kind("a Slack token", &["xoxb-", "xoxp-", "xoxa-", "xapp-"], 30..=255, "-"),
    kind("a Stripe key", &["sk_live_", "rk_live_"], 24..=255, ""),
    kind("a Google API key", &["AIza"], 35..=35, "_-"),
    kind("an npm token", &["npm_"], 36..=36, ""),
    kind("a PyPI token", &["pypi-AgE"], 50..=1000, "_-"),
    kind("a Hugging Face token", &["hf_"], 34..=34, ""),
    kind("a DigitalOcean token", &["dop_v1_"], 64..=64, ""),
];

/// Documentation puts these in a token's place.
const PLACEHOLDERS: [&str; 5] = ["EXAMPLE", "example", "xxxxx", "XXXXX", "0000000000"];

pub fn find(line: ChangedLine<'_>) -> impl Iterator<Item = Secret<'_>> {
    let bytes = line.text.as_bytes();
    let starts_word = move |start: &usize| match bytes[..*start] {
        [] | [.., b'\\', b'n'] => true,
        [.., before] => !before.is_ascii_alphanumeric(),
    };
    let starts = (0..bytes.len()).filter(move |at| bytes[*at].is_ascii_alphabetic());
    starts.filter(starts_word).filter_map(move |start| {
        let text = &line.text[start..];
        let (kind, value) = KINDS.iter().find_map(|kind| Some((kind, kind.token_at(text)?)))?;
        let name = format!("{} that ends in {}", kind.name, &value[value.len() - 4..]);
        Some(Secret { line, value, name })
    })
}

impl Kind {
    fn token_at<'a>(&self, text: &'a str) -> Option<&'a str> {
        let first = text.as_bytes()[0];
        let mut prefixes = self.prefixes.iter().filter(|prefix| prefix.as_bytes()[0] == first);
        let prefix = prefixes.find(|prefix| text.starts_with(**prefix))?;
        let belongs =
            |letter: &char| letter.is_ascii_alphanumeric() || self.marks.contains(*letter);
        let rest = text[prefix.len()..].chars().take_while(belongs);
        let length = rest.take(self.length.end() + 1).count();
        let token = &text[..prefix.len() + length];
        let is_placeholder = || PLACEHOLDERS.iter().any(|it| token.contains(it));
        (self.length.contains(&length) && !is_placeholder()).then_some(token)
    }
}
