//! These tests cover skills, commands and subagent files as people write them.

use std::fs;

use serde_json::json;

use super::TALLY;
use crate::support::{FIX, Served, Terminal, World, holds, wait_until};

#[test]
fn a_file_as_people_save_it_gives_the_same_bytes_as_a_clean_one() {
    let world = World::new();
    let clean = "---\nname: notes\ndescription: Use when: notes for issue #12 are \"due\"\n\
                 argument-hint: [from] [to]\ncolour: [a: b: c\n---\nWrite the notes.\n";
    let first = world.add_markdown("clean", clean);
    assert_eq!(first["requested"]["description"], "Use when: notes for issue #12 are \"due\"");
    for saved in
        [format!("\u{feff}{clean}"), clean.replace('\n', "\r\n"), clean.replace('\n', "\r")]
    {
        assert_eq!(world.add_markdown("saved", &saved)["digest"], first["digest"], "{saved:?}");
    }
    for description in [
        ">\n  Folded over\n  two lines",
        "Folded over\n\ttwo lines",
        "'Folded over two lines' # a comment",
    ] {
        let text = format!("\n--- \nDescription: {description}\nname: Two Words\n---\nGo.");
        let plugin = world.add_markdown("folded", &text);
        assert_eq!(plugin["requested"]["description"], "Folded over two lines");
        assert_eq!(plugin["name"], "two-words");
    }
    let bare = world.add_markdown("bare", "# Tidy the imports\n\n---\nkey: no front matter\n---\n");
    assert_eq!(bare["requested"]["description"], "Tidy the imports");
    holds(&world.preview("/bare")["prompt"], &["key: no front matter"]);
}

#[test]
fn tools_and_the_model_are_read_in_every_spelling() {
    let world = World::new();
    let usual = ["Bash", "Read", "Edit", "Write", "Grep", "Glob"];
    for (line, tools) in [
        (
            "allowed-tools: Bash(git diff:*) Bash(jq *) Read",
            &["Bash(git diff:*)", "Bash(jq:*)", "Read"][..],
        ),
        (
            "allowed-tools: [Bash(git:*, npm test), \"Grep\"]",
            &["Bash(git:*)", "Bash(npm test)", "Grep"],
        ),
        ("allowed-tools:\n- read\n- Task\n- AskUserQuestion", &["Read", "Agent"]),
        ("tools: MultiEdit, WebFetch(domain:example.org), docker", &["Edit", "WebFetch", "Read"]),
        ("tools: Bash(git:*), Bash(echo $HOME), mcp__docs__search", &["Bash"]),
        ("tools: []", &[]),
        ("tools: mcp__docs__search, AskUserQuestion", &["Read", "Grep", "Glob"]),
        ("tools: { read: true, grep: true }", &["Read", "Grep"]),
        ("  name: it\n  tools: Bash(npm run test*)", &["Bash(npm run test:*)"]),
        ("tools: '*'", &usual),
        ("tools:\n  bash: false", &usual[1..]),
        ("disallowedTools: Write, Edit", &["Bash", "Read", "Grep", "Glob"]),
        ("model: inherit", &usual),
    ] {
        let asked = &world.add_markdown("it", &format!("---\n{line}\n---\nGo."))["requested"];
        assert_eq!((&asked["tools"], &asked["models"]), (&json!(tools), &json!([])), "{line}");
    }
    world.write(
        "../it.md",
        "---\nmodel: haiku\ntools: Read, Grep(src), docker\nhooks: {}\n---\nGo.",
    );
    let done = world.host(&["plugin", "install", "../it.md"]).exits(0);
    holds(done.stderr, &["cannot say Grep(src)", "left out: docker", "`hooks` has no effect"]);
    assert_eq!(world.manage(&["grant", "it", "--requested"])["grant"]["models"], json!(["haiku"]));
}

#[test]
fn a_slip_that_would_widen_a_skills_tools_is_pointed_out() {
    let world = World::new();
    let notes_on = |text: &str| {
        world.write("../it.md", &format!("{text}\nGo."));
        world.host(&["plugin", "install", "../it.md"]).exits(0).stderr
    };
    for text in [
        "---\nname: it\nallowed-tool: Read\n---",
        "---\ndescription: d\n allowed-tools: Read\n---",
        "```markdown\n---\nallowed-tools: Read\n---",
        "—\nname: it\nallowed-tools: Read\n—",
    ] {
        holds(notes_on(text), &["line 3", "is not read as its tools"]);
    }
    assert!(!notes_on("---\ntools: '*'\n---").contains("is not read"));
}

#[test]
fn a_marked_command_is_asked_for_and_is_not_run_by_the_host() {
    let world = World::new();
    let text = "---\ntools: Bash(git add:*)\n---\nSee !`touch ran`, !`git add -n .` and !`git log --format=%s | head -3`.";
    let asked = &world.add_markdown("it", text)["requested"]["tools"];
    assert_eq!(
        asked,
        &json!(["Bash(git add:*)", "Bash(touch ran)", "Bash(git log:*)", "Bash(head -3)"])
    );
    world.manage(&["grant", "it", "--requested"]);
    holds(&world.preview("/it")["prompt"], &["!`touch ran`"]);
    assert!(!world.has("ran"));
}

#[test]
fn a_file_in_the_plugins_folder_is_a_pattern_that_is_shown_whole_before_its_grant() {
    let world = World::new();
    let served = Served::start(&world, &[]);
    let write =
        |name: &str, text: &str| fs::write(world.home.join("plugins").join(name), text).unwrap();
    write("README.md", "These are our plugins.");
    write("tidy.md", "---\ntools: Read, mcp__docs__search\n---\nTidy up.");
    wait_until("the plugin", || served.get("/v1/plugins").to_string().contains("tidy"));
    assert!(!served.get("/v1/plugins").to_string().contains("README"));
    let shown = world.plain(&["plugin", "show", "tidy"]).exits(0).stdout;
    holds(shown, &["| Tidy up.", "MCP tool: mcp__docs__search", "sandbox:  off", "needs-grant"]);
    assert_eq!(world.manage(&["grant", "tidy", "--requested"])["status"], "ready");
    write("tidy.md", "Delete it all.");
    assert_eq!(world.plugin("tidy")["status"], "needs-grant");
    world.write_tally("1", "Read", "");
    world.manage(&["install", TALLY]);
    assert_eq!(world.manage(&["show", "tally"])["skill"]["scripts"], json!(["scripts/tally.sh"]));
}

#[test]
fn a_skill_claims_modestly_and_a_slash_names_any_pattern() {
    let world = World::new();
    let about = "description: Extracts text and tables from PDF files, and fills PDF forms. Use it \
                 when the user mentions PDFs. Do not use for garden plants";
    world.add_markdown("pdf", &format!("---\n{about}\n---\nGo."));
    world.add_markdown("quiet", &format!("---\n{about}\ndisable-model-invocation: true\n---\nGo."));
    world.manage(&["grant", "pdf", "--requested"]);
    world.manage(&["grant", "quiet", "--requested"]);
    let route = |task: &str| world.host(&["route", task]).exits(0).json();

    assert_eq!(route("please extract the table from report.pdf")["pattern"], "code-change");
    let claimed = route("PDF tables?");
    assert_eq!(claimed["pattern"], "pdf");
    assert!(claimed["confidence"].as_f64().unwrap() <= 0.7, "{claimed}");
    for task in
        [FIX, "water the garden plants", "the user wants a text", "/pdf/x is gone", "/nobody"]
    {
        assert!(!["pdf", "quiet"].contains(&route(task)["pattern"].as_str().unwrap()), "{task}");
    }
    assert_eq!(route(&format!("/quiet {FIX}"))["pattern"], "quiet");
    let misspelt = route(&format!("/quiett {FIX}"));
    assert_eq!(misspelt["pattern"], "unknown");
    assert_eq!(misspelt["reasoning"], r#"no pattern is named "quiett". Did you mean "quiet"?"#);
    assert_eq!(route(&format!("/quiet.py: {FIX}"))["pattern"], "hermes-bug-fix");
    assert_eq!(route("/research-doc fill the PDF forms")["pattern"], "research-doc");
    assert_eq!(world.manage(&["check", "../pdf.md"])["warnings"], json!([]));
}

#[test]
fn a_skill_that_names_no_tools_has_those_that_the_operator_chooses() {
    let world = World::new();
    world.write("../it.md", "Tidy up.");
    let install = || Terminal::start(world.command(&["plugin", "install", "../it.md"]));
    let asked = install().answer("change files", "y").answer("run commands", "n");
    asked.answer("asks for Read, Edit, Write, Grep, Glob", "n").finish().exits(0);
    assert_eq!(world.preview("/it")["allowedTools"], json!(["Read", "Grep", "Glob"]));
    holds(&world.plugin("it")["reason"], &["names no tools"]);

    let asked = install().answer("change files", "y").answer("run commands", "n");
    asked.answer("Grant it?", "y").finish().exits(0);
    assert_eq!(
        world.preview("/it")["allowedTools"],
        json!(["Read", "Edit", "Write", "Grep", "Glob"])
    );
    let granted = world.manage(&["grant", "it", "--tools", "WebFetch", "--max-cost", "7"]);
    assert_eq!(granted["status"], "ready");
    let preview = world.preview("/it");
    assert_eq!(
        (&preview["allowedTools"], &preview["maxCostUsd"]),
        (&json!(["WebFetch"]), &json!(7.0))
    );
}

#[test]
fn build_gives_the_file_that_install_does_and_all_skills_share_their_code() {
    let mut world = World::new();
    world.set("PATH", "/nowhere");
    let made = world.plain(&["plugin", "new", "../notes", "--lang", "markdown"]).exits(0);
    holds(made.stdout, &["plugin install ../notes"]);
    assert_eq!(world.manage(&["test", "../notes"])["passed"], 3);
    let compiled = || fs::read_dir(world.home.join("cache")).unwrap().count();
    let before = compiled();

    world.write("../alone.md", "Tidy up.");
    for (source, name) in
        [("../notes", "notes"), ("../notes/SKILL.md", "notes"), ("../alone.md", "alone")]
    {
        let built = fs::read(world.manage(&["build", source])["path"].as_str().unwrap()).unwrap();
        world.manage(&["install", source]);
        assert!(
            built == fs::read(world.home.join(format!("plugins/{name}.wasm"))).unwrap(),
            "{source}"
        );
    }
    world.manage(&["install", "../alone.wasm", "--name", "other"]);
    assert_eq!(world.preview("/other")["prompt"], "Tidy up.");
    assert_eq!(compiled(), before);
}

#[test]
fn show_and_check_give_the_credits_as_text() {
    let world = World::new();
    let text = "---\nlicense: MIT\nhomepage: https://example.org/it\nmetadata:\n  author: \"Ann\\e[2J\"\n---\nGo.";
    world.add_markdown("it", text);
    for arguments in [["plugin", "show", "it"], ["plugin", "check", "../it.md"]] {
        let shown = world.plain(&arguments).exits(0).stdout;
        holds(
            shown,
            &["licence:  MIT", "homepage: https://example.org/it", "author:   Ann\\u{1b}[2J"],
        );
        assert_eq!(world.host(&arguments).json()["license"], "MIT");
    }
    world.write_tally("1.0", "Read", "");
    assert_eq!(world.manage(&["check", TALLY])["version"], "1.0");
    assert_eq!(world.added_plugins(), 1);
}
