//! This reviewer sends back a change that adds a private key or a well-known kind of token.

mod keys;
mod tokens;

use std::collections::HashSet;

use hermes_plugin_sdk::reviewer::{
    Advice, ChangedLine, Finding, Opinion, Reviewer, Submission, changed_lines,
};
use hermes_plugin_sdk::{About, Manifest, Task, workspace};

pub struct NoSecrets;

hermes_plugin_sdk::export_reviewer!(NoSecrets);

impl About for NoSecrets {
    fn describe() -> Manifest {
        hermes_plugin_sdk::adapter_manifest!(origins: [], secrets: [])
    }
}

impl Reviewer for NoSecrets {
    fn review(_task: Task, _submission: Submission) -> Result<Opinion, String> {
        let findings = findings(&workspace::diff()?, &workspace::history()?);
        Ok(Opinion::on(findings, Advice::SendBack))
    }
}

struct Secret<'a> {
    line: ChangedLine<'a>,
    /// This much of the secret tells it from others.
    value: &'a str,
    /// The name gives nothing of use away.
    name: String,
}

fn findings(diff: &str, history: &str) -> Vec<Finding> {
    let (added, removed): (Vec<_>, Vec<_>) = secrets(diff).partition(|it| it.line.is_added);
    // A secret that the project had already has only been moved.
    let mut known: HashSet<_> = removed.iter().map(|secret| secret.value).collect();
    let mut findings = Vec::new();
    for Secret { line, name, .. } in added.iter().filter(|secret| known.insert(secret.value)) {
        findings.push(line.finding(format!("This adds {name}. {CURE}")));
    }
    for Secret { line, name, .. } in
        secrets(history).filter(|secret| secret.line.is_added && known.insert(secret.value))
    {
        findings.push(line.finding(format!("An earlier commit adds {name}. {HISTORY_CURE}")));
    }
    findings
}

fn secrets(diff: &str) -> impl Iterator<Item = Secret<'_>> {
    let mut keys = keys::Finder::default();
    changed_lines(diff).flat_map(move |line| keys.read(line).into_iter().chain(tokens::find(line)))
}

const CURE: &str = "Read it from the environment, or have a test make its own.";
const HISTORY_CURE: &str = "Rewrite that commit, since a push would publish it.";

#[cfg(test)]
mod tests {
    use super::*;

    const BODY: &str = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7VJTUt9Us8cKj";

    fn patch(lines: &str) -> String {
        format!("diff --git a/f b/f\n--- a/f\n+++ b/f\n@@ -1 +1 @@\n{lines}\n")
    }

    /// Secrets are put together here, so that no scanner takes this file for a leak.
    fn github() -> String {
        format!("ghp_{}", &BODY[..36])
    }

    fn header(kind: &str) -> String {
        format!("-----BEGIN {kind}PRIVATE KEY-----")
    }

    #[test]
    fn each_kind_is_found_on_its_line_and_is_not_repeated() {
        for secret in [
            format!("token = '{}'", github()),
            format!("https://x:{}@example.org", github()),
            format!("\"a\\n{}\"", github()),
            format!("id: AKIA{}", BODY[..16].to_uppercase()),
            format!("sk-ant-api03-{BODY}"),
            format!("{}\n+{BODY}", header("OPENSSH ")),
            format!("{}\n+Proc-Type: 4,ENCRYPTED\n+\n+{BODY}", header("RSA ")),
            format!("\"{}\\n{BODY}\\n\"", header("")),
        ] {
            let found = findings(&patch(&format!(" same\n+{secret}")), "");
            assert_eq!(found.len(), 1, "{secret}");
            assert_eq!((found[0].path.as_deref(), found[0].line), (Some("f"), Some(2)));
            assert!(!found[0].message.contains(&BODY[..8]));
        }
    }

    #[test]
    fn what_only_speaks_of_a_secret_or_moves_one_is_let_be() {
        for lines in [
            format!("+if text.starts_with(\"{}\") {{\n+    return true;", header("")),
            format!("+ghp_{}", "x".repeat(36)),
            format!("+AKIA{}", "IOSFODNN7EXAMPLE"),
            "+npm_config_registry_for_the_scope_of_the_company = 1".into(),
            format!("+sha512-abc{}", github()),
            format!("-a = {0}\n+b = {0}", github()),
        ] {
            assert_eq!(findings(&patch(&lines), "").len(), 0, "{lines}");
        }
    }

    #[test]
    fn a_secret_that_a_later_commit_removes_is_still_found() {
        let history = patch(&format!("-{}", github())) + &patch(&format!("+{}", github()));
        assert!(findings("", &history)[0].message.starts_with("An earlier commit"));
    }
}
