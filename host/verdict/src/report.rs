//! Reads a check's report, which is JUnit XML, and compares two of them.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use quick_xml::Reader;
use quick_xml::events::{BytesStart, Event};
use serde::{Deserialize, Serialize};

use hermes_core::proof::TestDifferences;
use hermes_util::text::one_line;

/// A report has each test under its full name.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Report(BTreeMap<String, Test>);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Test {
    /// This name has neither the test's class nor its suite.
    pub name: String,
    pub fate: Fate,
    /// A failed test has the start of its message here.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Fate {
    Passed,
    Failed,
    Skipped,
}

impl Report {
    /// Adds the tests of one file. `folder` is where the check ran, and is left out of their names.
    ///
    /// Runners agree on `testcase` and its children, and on little around them. Node, for one, puts
    /// tests outside any suite.
    pub fn read(&mut self, xml: &str, folder: &str) -> Result<()> {
        let mut reader = Reader::from_str(xml);
        reader.config_mut().expand_empty_elements = true;
        let (mut suites, mut depth) = (Vec::new(), 0);
        let mut open: Option<(String, Test)> = None;
        loop {
            match reader.read_event()? {
                Event::Start(tag) => {
                    depth += 1;
                    let text = |key| attribute(&tag, key).map(|it| it.replace(folder, "."));
                    match (tag.name().as_ref(), &mut open) {
                        ("testsuite", _) => suites.push(one_line(&text("name")?, LONGEST_NAME)),
                        ("testcase", _) => {
                            open = Some(named(&text("name")?, &text("classname")?, &suites));
                        }
                        // Node reports a test that is still to do as both skipped and failed.
                        ("failure" | "error", Some((_, test))) if test.fate != Fate::Skipped => {
                            test.fate = Fate::Failed;
                            test.message = one_line(&text("message")?, LONGEST_MESSAGE);
                        }
                        ("skipped", Some((_, test))) => test.fate = Fate::Skipped,
                        _ => {}
                    }
                }
                Event::Text(text) => {
                    if let Some((_, test)) = &mut open
                        && test.fate == Fate::Failed
                        && test.message.is_empty()
                    {
                        test.message = one_line(text.as_ref(), LONGEST_MESSAGE);
                    }
                }
                Event::End(tag) => {
                    depth -= 1;
                    match tag.name().as_ref() {
                        "testsuite" => drop(suites.pop()),
                        "testcase" => open.take().into_iter().for_each(|it| self.add(it)),
                        _ => {}
                    }
                }
                Event::Eof => break,
                _ => {}
            }
        }
        ensure!(depth == 0, "it breaks off");
        Ok(())
    }

    /// Tests may share a name, and one must not stand for the other.
    fn add(&mut self, (full_name, test): (String, Test)) {
        let twins = self.0.range(format!("{full_name} (")..format!("{full_name} )")).count();
        match self.0.contains_key(&full_name) {
            true => self.0.insert(format!("{full_name} ({})", twins + 2), test),
            false => self.0.insert(full_name, test),
        };
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Returns the full names of the tests that have failed.
    pub fn failures(&self) -> impl Iterator<Item = &str> {
        self.with(Fate::Failed).map(|(full_name, _)| full_name)
    }

    /// Says whether some test has failed for good. A runner that tries one again lists it twice.
    pub(crate) fn has_lasting_failure(&self) -> bool {
        self.failures().any(|name| self.fate(&format!("{name} (2)")) != Some(Fate::Passed))
    }

    pub fn has_passes(&self) -> bool {
        self.with(Fate::Passed).next().is_some()
    }

    pub(crate) fn tests(&self) -> impl Iterator<Item = (&str, &Test)> {
        self.0.iter().map(|(full_name, test)| (full_name.as_str(), test))
    }

    pub(crate) fn with(&self, fate: Fate) -> impl Iterator<Item = (&str, &Test)> {
        self.tests().filter(move |(_, test)| test.fate == fate)
    }

    pub(crate) fn fate(&self, full_name: &str) -> Option<Fate> {
        self.0.get(full_name).map(|test| test.fate)
    }

    /// Returns the tests that fail here, and do not in the other report.
    pub(crate) fn failures_beyond<'a>(
        &'a self,
        other: &'a Self,
    ) -> impl Iterator<Item = (&'a str, &'a Test)> {
        self.with(Fate::Failed).filter(|(full_name, _)| other.fate(full_name) != Some(Fate::Failed))
    }

    /// A test that has passed in an earlier run on the same files has not failed.
    pub(crate) fn forgive_flakes(&mut self, earlier: &Self) {
        for (full_name, test) in &mut self.0 {
            if test.fate == Fate::Failed && earlier.fate(full_name) == Some(Fate::Passed) {
                (test.fate, test.message) = (Fate::Passed, String::new());
            }
        }
    }

    pub fn differences_from(&self, before: &Self) -> TestDifferences {
        let mut found = TestDifferences::default();
        let note = |list: &mut Vec<String>, full_name: &str| {
            if list.len() < TestDifferences::LONGEST_LIST {
                list.push(full_name.into());
            }
        };
        for (full_name, test) in self.tests() {
            let was = before.fate(full_name);
            if was.is_none() {
                note(&mut found.new, full_name);
            }
            match (was, test.fate) {
                (Some(was), now) if was == now => {}
                (_, Fate::Failed) => note(&mut found.broken, full_name),
                (Some(Fate::Failed), Fate::Passed) => note(&mut found.fixed, full_name),
                (Some(_), Fate::Skipped) => note(&mut found.skipped, full_name),
                _ => {}
            }
        }
        for (full_name, _) in before.tests().filter(|(it, _)| self.fate(it).is_none()) {
            note(&mut found.gone, full_name);
        }
        found
    }
}

impl Test {
    /// Returns the name without a parameter's value, a subtest or a line's number.
    pub fn family(&self) -> &str {
        let is_identifier = |it: char| it.is_alphanumeric() || "_.:".contains(it);
        let end = self.name.find(|it| !is_identifier(it)).unwrap_or(self.name.len());
        match self.name[end..].starts_with(['[', '(', '/']) || self.name[end..].starts_with(" (") {
            true => &self.name[..end],
            false => &self.name,
        }
    }

    /// Says whether this is the test that its source calls `name`. Runners put the names of modules
    /// and groups before that.
    pub fn is_called(&self, name: &str) -> bool {
        let has_it = |own: &str| {
            own.strip_suffix(name).is_some_and(|it| it.is_empty() || it.ends_with([' ', ':', '.']))
        };
        has_it(&self.name) || has_it(self.family())
    }
}

/// Returns a test that has passed so far, with its full name.
fn named(name: &str, class: &str, suites: &[String]) -> (String, Test) {
    let name = one_line(name, LONGEST_NAME);
    // Node gives every test the class `test`.
    let mut parts = match class {
        "" | "test" => {
            suites.iter().filter(|it| !it.is_empty()).take(DEEPEST_SUITE).cloned().collect()
        }
        _ if class == name => Vec::new(),
        _ => vec![one_line(class, LONGEST_NAME)],
    };
    parts.push(name.clone());
    (parts.join("::"), Test { name, fate: Fate::Passed, message: String::new() })
}

fn attribute(tag: &BytesStart, key: &str) -> Result<String> {
    let Some(found) = tag.try_get_attribute(key)? else { return Ok(String::new()) };
    Ok(quick_xml::escape::unescape(&found.value)?.into())
}

const LONGEST_NAME: usize = 300;
const LONGEST_MESSAGE: usize = 300;
const DEEPEST_SUITE: usize = 10;

#[cfg(test)]
mod tests {
    use super::*;

    fn read(xml: &str) -> Result<Report> {
        let mut report = Report::default();
        report.read(xml, "/project").map(|()| report)
    }

    #[test]
    fn the_reports_of_common_runners_are_read() {
        let report = read(
            "\u{feff}<?xml version='1.0'?><testsuites>
               <testcase name='outside a suite' classname='test'/>
               <testcase name='/project/a.test.js' classname='test'><failure message='x'/></testcase>
               <testsuite name='sums' time='1,234.5'>
                 <testcase name='adds' classname='test'><skipped/></testcase>
                 <testcase name='test_add[1 &amp; 2]' classname='t.T'><error>boom</error></testcase>
                 <testcase name='twin' classname='c'/><testcase name='twin' classname='c'/>
                 <testcase name='twin' classname='c'><failure/></testcase>
               </testsuite></testsuites>",
        )
        .unwrap();
        let failures: Vec<_> = report.failures().collect();
        assert_eq!(failures, ["./a.test.js", "c::twin (3)", "t.T::test_add[1 & 2]"]);
        assert_eq!((report.len(), report.fate("sums::adds")), (7, Some(Fate::Skipped)));
        let test = &report.0["t.T::test_add[1 & 2]"];
        assert!(test.is_called("test_add") && !test.is_called("add") && test.message == "boom");
    }

    #[test]
    fn a_report_that_breaks_off_or_is_no_xml_is_refused() {
        for xml in ["<testsuite><testcase name='a'/>", "<testsuite></other>", "<a b"] {
            assert!(read(xml).is_err(), "{xml}");
        }
    }

    #[test]
    fn two_reports_differ_test_by_test() {
        let report = |cases: &[(&str, &str)]| {
            let case = |(name, inner): &(&str, &str)| {
                format!("<testcase name='{name}'>{inner}</testcase>")
            };
            read(&format!("<all>{}</all>", cases.iter().map(case).collect::<String>())).unwrap()
        };
        let (fail, skip) = ("<failure/>", "<skipped/>");
        let before = report(&[("f", fail), ("b", ""), ("s", ""), ("g", ""), ("red", fail)]);
        let after = report(&[("f", ""), ("b", fail), ("s", skip), ("n", ""), ("red", fail)]);
        let TestDifferences { new, fixed, broken, skipped, gone, .. } =
            after.differences_from(&before);
        assert_eq!([new, fixed, broken, skipped, gone], [["n"], ["f"], ["b"], ["s"], ["g"]]);
    }
}
