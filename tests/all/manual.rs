//! Holds the manual to the product: its curl examples, its whole plugin, its reference and its
//! links.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};
use serde_json::{Value, json};

use crate::support::script::*;
use crate::support::{BINARY, Running, Served, World, holds, repository, wait_until};

#[test]
fn the_curl_examples_take_a_task_from_submission_to_landing() {
    let check = bash("python3 -B -c 'import calc; assert calc.add(2, 3) == 5'");
    let edit = json!({ "file_path": "calc.py", "old_string": "a - b", "new_string": "a + b" });
    let sleeps = bash("touch asleep; python3 -c 'import time; time.sleep(1000)'");
    let turns = [&reads("calc.py"), &check, &calls("Edit", edit), &sleeps, &check, &says("Fixed.")];
    let mut world = World::scripted(json!(turns));
    world.config("gate.rules = [{ tool = 'Edit', tier = 'confirm' }]");
    world.write(".gitignore", "asleep\n");
    world.commit_all();
    std::os::unix::fs::symlink(&world.home, world.root.join("user/.hermes-host")).unwrap();
    let served = Served::start(&world, &[]);
    let mut examples = CurlExamples::read();

    let submitted = examples.run(&world, "Submit a task");
    let id = submitted["taskId"].as_str().unwrap();
    assert_eq!(examples.run(&world, "Submit a task"), submitted, "the key gives the same task");
    world.set("TASK", &id[..8]);
    let follower = examples.start(&world, "Follow its events");

    wait_until("the question", || served.task(id)["question"].is_object());
    let question = &examples.run(&world, "See what it is asking")["question"];
    world.set("QUESTION", question["id"].as_str().unwrap());
    assert_eq!(examples.run(&world, "Answer the question")["question"], question["text"]);

    wait_until("the long command", || world.has("asleep"));
    assert_eq!(examples.run(&world, "Nudge the agent")["taskId"], id);
    served.reaches(id, "completed");
    assert!(world.model_saw("look at add() first"));
    let stream = follower.finish().exits(0).stdout;
    holds(stream, &["\nid: ", r#""kind":"call""#, r#""kind":"completed""#]);

    holds(&examples.run(&world, "Read the diff")["patch"], &["+    return a + b"]);
    let landed = examples.run(&world, "Land the change");
    let branch = format!("hermes/fix-the-bug-in-calc-py-{}", &id[..8]);
    assert_eq!(landed["branch"], branch);
    holds(world.shell(&format!("git show {branch}:calc.py")), &["a + b"]);

    let unclaimed = served.submit("water the plants");
    served.reaches(&unclaimed, "awaiting-confirm");
    world.set("TASK", &unclaimed);
    examples.run(&world, "Cancel a task");
    served.reaches(&unclaimed, "aborted");

    assert_eq!(examples.untried, Vec::<String>::new(), "no test runs these examples");
}

#[test]
fn the_whole_plugin_is_what_plugin_new_writes() {
    let world = World::new();
    let page = Page::read(&repository("docs/writing-plugins.md"));
    let shown = |language| page.block("A whole plugin", language).unwrap();
    world.shell(shown(""));
    // tests/authors.rs builds, tests and installs this template.
    assert_eq!(shown("js"), world.read("notes/plugin.js"));
    let cases = world.read("notes/cases.toml");
    assert!(cases.starts_with(shown("toml")), "{cases}");
    for case in cases.parse::<toml::Table>().unwrap()["case"].as_array().unwrap() {
        holds(shown("console"), &[case["name"].as_str().unwrap()]);
    }
}

#[test]
fn the_reference_is_what_the_code_gives() {
    let mut script = Command::new(repository("scripts/write-reference"));
    let output = script.args(["--check", BINARY]).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

#[test]
fn every_link_and_anchor_of_the_manual_resolves() {
    let folders = ["docs", "docs/reference"].map(|it| fs::read_dir(repository(it)).unwrap());
    let docs = folders.into_iter().flatten().map(|entry| entry.unwrap().path());
    let pages =
        docs.filter(|path| is_markdown(path)).chain(["README.md", "CHANGELOG.md"].map(repository));
    let broken: BTreeMap<PathBuf, Vec<String>> = pages
        .map(|page| (page.clone(), broken_links(&page)))
        .filter(|(_, links)| !links.is_empty())
        .collect();
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn a_missing_file_or_heading_is_a_broken_link() {
    let folder = tempfile::tempdir().unwrap();
    let page = folder.path().join("page.md");
    let text = "# A task's `run`\n\n[good](#a-tasks-run) [good](page.md) [afar](https://a.test)\n\n\
        | Table |\n|---|\n| [bad](page.md#gone) |\n\n![bad](gone.png)";
    fs::write(&page, text).unwrap();
    assert_eq!(broken_links(&page), ["page.md#gone", "gone.png"]);
}

/// The examples are the `sh` blocks of `docs/serving.md`, each known by its heading.
struct CurlExamples {
    page: Page,
    untried: Vec<String>,
}

impl CurlExamples {
    fn read() -> Self {
        let page = Page::read(&repository("docs/serving.md"));
        let with_curl = page.blocks.iter().filter(|block| block.text.contains("curl "));
        Self { untried: with_curl.map(|block| block.heading.clone()).collect(), page }
    }

    fn start(&mut self, world: &World, heading: &str) -> Running {
        if let Some(place) = self.untried.iter().position(|it| it == heading) {
            self.untried.remove(place);
        }
        let script = ["The API by example", heading].map(|it| self.page.block(it, "sh").unwrap());
        Running::start(world.program("bash").args(["-euc", &script.concat()]))
    }

    /// Returns the reply, which must fit the one that the page shows, if it shows one.
    #[track_caller]
    fn run(&mut self, world: &World, heading: &str) -> Value {
        let reply = self.start(world, heading).finish().exits(0).json();
        assert!(reply["error"].is_null(), "{heading}: {reply}");
        if let Some(shown) = self.page.block(heading, "json") {
            assert!(fits(&serde_json::from_str(shown).unwrap(), &reply), "{heading}: {reply}");
        }
        reply
    }
}

/// The page may leave fields out, and its ids and texts are its own.
fn fits(shown: &Value, real: &Value) -> bool {
    match (shown, real) {
        (Value::Object(shown), Value::Object(real)) => {
            shown.iter().all(|(key, shown)| real.get(key).is_some_and(|real| fits(shown, real)))
        }
        (Value::Array(shown), Value::Array(real)) => {
            shown.len() == real.len() && shown.iter().zip(real).all(|(a, b)| fits(a, b))
        }
        (Value::String(shown), Value::String(real)) => {
            shown == real || shown.contains('…') || shown.contains(EXAMPLE_ID)
        }
        _ => shown == real,
    }
}

const EXAMPLE_ID: &str = "3f2a9c1d";

fn broken_links(path: &Path) -> Vec<String> {
    let resolves = |link: &str| {
        let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
        let target = if file.is_empty() { path.into() } else { path.with_file_name(file) };
        let has_anchor = || Page::read(&target).headings.iter().any(|it| anchor_of(it) == anchor);
        target.exists() && (anchor.is_empty() || is_markdown(&target) && has_anchor())
    };
    let links = Page::read(path).links.into_iter();
    links.filter(|link| !link.contains("://") && !resolves(link)).collect()
}

/// Makes a heading's anchor as GitHub does.
fn anchor_of(heading: &str) -> String {
    let is_kept = |letter: &char| letter.is_alphanumeric() || "-_".contains(*letter);
    heading.to_lowercase().replace(' ', "-").chars().filter(is_kept).collect()
}

fn is_markdown(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "md")
}

#[derive(Default)]
struct Page {
    headings: Vec<String>,
    links: Vec<String>,
    blocks: Vec<CodeBlock>,
}

struct CodeBlock {
    /// This heading is the nearest one above the block.
    heading: String,
    /// The language is empty for an indented block.
    language: String,
    text: String,
}

impl Page {
    fn read(path: &Path) -> Self {
        let source = fs::read_to_string(path).unwrap();
        let (mut page, mut text, mut language) = (Self::default(), String::new(), String::new());
        for event in Parser::new_ext(&source, Options::ENABLE_TABLES) {
            match event {
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    page.links.push(dest_url.into_string());
                }
                Event::Start(Tag::Heading { .. }) => text.clear(),
                Event::Start(Tag::CodeBlock(kind)) => {
                    text.clear();
                    language = match kind {
                        CodeBlockKind::Fenced(name) => name.into_string(),
                        CodeBlockKind::Indented => String::new(),
                    };
                }
                Event::Text(part) | Event::Code(part) => text.push_str(&part),
                Event::End(TagEnd::Heading(_)) => page.headings.push(text.clone()),
                Event::End(TagEnd::CodeBlock) => page.blocks.push(CodeBlock {
                    heading: page.headings.last().cloned().unwrap_or_default(),
                    language: language.clone(),
                    text: text.clone(),
                }),
                _ => {}
            }
        }
        page
    }

    /// Returns the first block in this language under this heading.
    fn block(&self, heading: &str, language: &str) -> Option<&str> {
        let is_it = |block: &&CodeBlock| block.heading == heading && block.language == language;
        self.blocks.iter().find(is_it).map(|block| block.text.as_str())
    }
}
