//! Compares what a case expected with what the plugin did.

use std::collections::BTreeMap;
use std::fmt::Debug;

use serde::Serialize;

#[derive(Serialize)]
pub struct Failure {
    pub what: String,
    pub expected: String,
    pub actual: String,
}

#[derive(Default)]
pub struct Checks(pub Vec<Failure>);

impl Checks {
    pub fn equal<T: PartialEq + Debug>(&mut self, what: &str, expected: &Option<T>, actual: &T) {
        if let Some(expected) = expected.as_ref().filter(|expected| *expected != actual) {
            self.fail(what, format!("{expected:?}"), format!("{actual:?}"));
        }
    }

    pub fn holds(&mut self, what: &str, parts: &[String], actual: &str) {
        for part in parts.iter().filter(|part| !actual.contains(*part)) {
            self.fail(what, format!("text with {part:?}"), format!("{actual:?}"));
        }
    }

    /// Checks that the tools are the expected ones, in any order.
    pub fn same_tools(&mut self, what: &str, expected: &Option<Vec<String>>, actual: &[String]) {
        let sorted = |mut tools: Vec<String>| {
            tools.sort();
            tools
        };
        self.equal(what, &expected.clone().map(sorted), &sorted(actual.into()));
    }

    pub fn has_hints(
        &mut self,
        what: &str,
        expected: &BTreeMap<String, String>,
        actual: &[(String, String)],
    ) {
        for (key, value) in expected {
            let found = actual.iter().find(|(name, _)| name == key).map(|(_, value)| value);
            self.equal(&format!("{what} {key}"), &Some(Some(value)), &found);
        }
    }

    pub fn fail(&mut self, what: &str, expected: String, actual: String) {
        self.0.push(Failure { what: what.into(), expected, actual });
    }
}
