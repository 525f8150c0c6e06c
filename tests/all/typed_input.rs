//! These tests cover files as people save them, tasks in any script, and the manners of a
//! command-line tool.

use std::fs;

use serde_json::json;

use crate::support::script::*;
use crate::support::{FIX, Served, Terminal, World, holds};

#[test]
fn a_task_in_any_script_arrives_and_is_found_again_in_folders_with_spaces_and_accents() {
    let tasks = [
        "修复计算器的错误",
        "исправь ошибку в калькуляторе",
        "أصلح الخطأ في الآلة",
        "कैलकुलेटर ठीक करो 🧮",
    ];
    let mut world = World::scripted(json!([writes("ma clé/é à.py"), says("Réglé.")]));
    world.dir = world.root.join("mon été/prøject");
    world.write("calc.py", "");
    world.shell(
        "git init -q; git add .; git -c user.name=t -c user.email=t@example.org commit -qm t",
    );
    world.dir = world.root.join("prøject");
    let options = ["--pattern", "general-task", "--dir", "../mon été/prøject"];
    let check = ["--worktree", "--verify", "test -e 'ma clé/é à.py'"];
    let first = world.host(&[&["run", tasks[0]], &options[..], &check].concat()).ends("completed");
    assert_eq!((&first["verified"], &first["summary"]), (&json!(true), &json!("Réglé.")));

    let _host = Served::start(&world, &["--root", "../mon été"]);
    for task in &tasks[1..] {
        world
            .host(&[&["submit", task, "--follow", "--key", task], &options[..]].concat())
            .ends("completed");
    }
    for (task, word) in tasks.iter().zip(["计算器", "ОШИБКУ", "الخطأ", "कैलकुलेटर"])
    {
        assert!(world.model_saw(task), "{task}");
        holds(&world.host(&["memory", "search", word]).json()[0]["body"], &[task]);
    }
}

#[test]
fn tasks_and_streams_read_the_same_with_any_line_ending() {
    let world = World::new();
    let stream =
        ["a", "b", "c"].map(|id| format!("{}\n{}\n", call_line(id), result_line(id))).concat();
    let read_with = |opening: &str, ending: &str| {
        for (file, text) in [("tasks", "fix the café\nresearch tea\n\n  \n"), ("stream", &stream)]
        {
            world.write(file, &(opening.to_owned() + &text.replace('\n', ending)));
        }
        world.shell("hermes-host run --dry-run --pattern general-task - < tasks; hermes-host route --each tasks; hermes-host replay - < stream")
    };
    let plain = read_with("", "\n");
    holds(&plain, &["fix the café\nresearch tea", "research-doc (", "call 3 (loop)", "1 finding"]);
    assert_eq!(read_with("\u{feff}", "\r\n"), plain);
    assert_eq!(read_with("", "\r"), plain);

    world.config("loop-threshold = '4'");
    world.plain(&["route", FIX]).refuses(&["line 1", "without quotes"]);
    world.config("model = “haiku”");
    world.plain(&["route", FIX]).refuses(&["U+201C", "plain quotes"]);
    world.config("plugins.notes.tools = ['read']");
    world.plain(&["route", FIX]).refuses(&["Did you mean \"Read\"?"]);
}

/// Returns the text as Notepad saves it with "UTF-8 with BOM".
fn from_windows(text: &str) -> String {
    format!("\u{feff}{}", text.replace('\n', "\r\n"))
}

fn in_utf16(text: &str) -> Vec<u8> {
    from_windows(text).encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[test]
fn settings_of_several_lines_keep_no_carriage_return() {
    let world = World::faked(quick(1));
    world.config(&from_windows(
        "[schedules.nightly]\ncron = '0 3 * * *'\ndir = '~'\ntext = \'\'\'\nfix it\ntest it\'\'\'\n",
    ));
    assert_eq!(world.host(&["schedule", "list"]).json()[0]["text"], "fix it\ntest it");

    let project = "setup = \'\'\'\necho ready > ../log\ntrue\n\'\'\'\n";
    world.write(".hermes-host.toml", &from_windows(project));
    world.commit_all();
    world.run(&["--trust-folder"]).ends("completed");
    assert_eq!(world.read("../log"), "ready\n");
}

#[test]
fn a_plugins_cases_are_read_from_windows_and_refused_in_utf16() {
    let world = World::new();
    world.plain(&["plugin", "new", "notes", "--lang", "markdown"]).exits(0);
    let cases = "[[case]]\nname = 'two lines'\ntask = \"Draft the changelog\\nfor this release\"\n\
                 prompt-has = [\'\'\'changelog\nfor this\'\'\']\n";
    world.write("notes/cases.toml", &from_windows(cases));
    holds(world.plain(&["plugin", "test", "notes"]).exits(0).stdout, &["1 passed"]);

    fs::write(world.dir.join("notes/cases.toml"), in_utf16(cases)).unwrap();
    world.plain(&["plugin", "test", "notes"]).refuses(&["cases.toml", "Save it again as UTF-8"]);
}

#[test]
fn a_projects_instructions_are_not_garbled_without_a_warning() {
    let world = World::new();
    let plan_with = |bytes: &[u8]| {
        fs::write(world.dir.join("CLAUDE.md"), bytes).unwrap();
        let done = world.run(&["--dry-run"]).exits(0);
        (done.json()["systemPrompt"].as_str().unwrap().to_owned(), done.stderr)
    };
    let text = "Use tabs.\nSay café.\n";
    let clean = plan_with(text.as_bytes());
    assert!(clean.0.contains(text));
    assert_eq!(plan_with(from_windows(text).as_bytes()), clean);

    for other_encoding in [in_utf16(text), b"Use tabs.\nSay caf\xe9.\n".into()] {
        let (prompt, warnings) = plan_with(&other_encoding);
        assert!(!prompt.contains("CLAUDE.md"));
        holds(warnings, &["CLAUDE.md is left out", "as UTF-8"]);
    }
}

#[test]
fn init_finds_the_check_in_files_from_windows() {
    let manifest = from_windows(r#"{"scripts": {"test": "node test.js"}}"#);
    for (file, bytes, check) in [
        ("package.json", manifest.as_bytes(), "npm test"),
        ("Makefile", "\u{feff}test:\n\ttrue\n".as_bytes(), "make test"),
        ("Makefile", b"# Ren\xe9\ntest:\n\ttrue\n", "make test"),
    ] {
        let world = World::new();
        fs::write(world.dir.join(file), bytes).unwrap();
        world.commit_all();
        world.host(&["init"]).exits(0);
        holds(world.read(".hermes-host.toml"), &[&format!("\nverify = \"{check}\"")]);
    }
}

#[test]
fn a_token_saved_on_windows_serves_the_host_and_its_commands() {
    let world = World::new();
    world.write("../host home/token", &from_windows("a-token-of-my-own\n"));
    let _host = Served::start(&world, &[]);
    assert_eq!(world.host(&["token", "whoami"]).exits(0).json()["role"], "admin");
}

#[test]
fn memory_takes_numbers_as_scripts_write_them_and_says_what_it_skips() {
    let world = World::new();
    let payload = json!({ "durationMs": 2.0, "costUsd": "0.25" });
    let event = json!({ "taskId": "t", "kind": "completed", "payload": payload, "occurredAt": "2026-01-01T00:00:00Z" });
    let history = |text: String| {
        _ = fs::remove_file(world.home.join("memory.jsonl"));
        world.write("../host home/memory.jsonl", &text);
        world.host(&["history"]).exits(0)
    };
    let done = history(format!("{event}\n\n  "));
    assert_eq!(
        (&done.json()[0]["durationMs"], &done.json()[0]["costUsd"], &*done.stderr),
        (&json!(2), &json!(0.25), "")
    );
    holds(history(format!("[{event}]")).stderr, &["1 malformed line", "line 1"]);
    world.write("cut.jsonl", &format!("{event}\n{{\"taskId"));
    assert_eq!(world.host(&["memory", "import", "cut.jsonl"]).json()["malformed"], 1);
    holds(
        history(format!("{event}\n{event},\n{event},\n")).stderr,
        &["2 malformed lines", "line 2"],
    );
}

#[test]
fn a_memory_in_another_encoding_is_refused_before_it_can_be_spoiled() {
    let world = World::new();
    let line = r#"{"taskId":"t","kind":"queued","payload":{"taskText":"café"},"occurredAt":""}"#;
    fs::write(world.dir.join("latin.jsonl"), line.chars().map(|it| it as u8).collect::<Vec<_>>())
        .unwrap();
    world.host(&["memory", "import", "latin.jsonl"]).refuses(&["latin.jsonl", "UTF-8"]);

    let wide: Vec<u8> =
        format!("\u{feff}{line}\r\n").encode_utf16().flat_map(u16::to_le_bytes).collect();
    fs::write(world.home.join("memory.jsonl"), &wide).unwrap();
    world.run(&[]).refuses(&["memory.jsonl", "UTF-8"]);
    assert_eq!(fs::read(world.home.join("memory.jsonl")).unwrap(), wide);
}

#[test]
fn a_tilde_that_no_shell_expanded_is_still_the_users_home() {
    let world = World::faked(quick(1));
    world.write("../user/code/file", "");
    std::os::unix::fs::symlink(&world.home, world.root.join("user/host")).unwrap();
    world.run(&["--home=~/host", "--dir=~/code", "--plugins=~/code"]).ends("completed");
    assert_eq!(world.events("classified")[0]["dir"], json!(world.root.join("user/code")));
    assert!(!world.has("~"));
}

#[test]
fn a_closed_pipe_is_quiet_and_hides_no_failure() {
    let world = World::new();
    let into_closed_pipe = |arguments: &[&str]| {
        let writer = std::io::pipe().unwrap().1;
        let output = world.command(arguments).stdout(writer).output().unwrap();
        (output.status.code().unwrap(), String::from_utf8(output.stderr).unwrap())
    };
    for arguments in
        [&["plugin", "list"][..], &["completions", "zsh"], &["--help"], &["route", FIX]]
    {
        assert_eq!(into_closed_pipe(arguments), (0, String::new()), "{arguments:?}");
    }
    assert_eq!(into_closed_pipe(&["run", FIX]).0, 1);
    holds(world.shell("yes fix it | hermes-host route --each - | head -1"), &["hermes-bug-fix"]);
}

#[test]
fn colour_is_for_terminals_and_no_color_turns_it_off() {
    let mut world = World::new();
    world.set("TERM", "xterm");
    let is_coloured = |world: &World| {
        let terminal = Terminal::start(world.command(&["run", FIX]));
        crate::support::wait_until("the route", || terminal.screen().contains("pattern: "));
        terminal.finish().stderr.contains('\x1b')
    };
    assert!(is_coloured(&world) && !world.plain(&["run", FIX]).stderr.contains('\x1b'));
    world.set("NO_COLOR", "1");
    assert!(!is_coloured(&world));
}

#[test]
fn bash_completes_commands_and_flags() {
    let complete = |words: &str| {
        World::new().shell(&format!(
        r#"source <(hermes-host completions bash)
           COMP_WORDS=(hermes-host {words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
           $(complete -p hermes-host | grep -o '_hermes\S*') hermes-host "${{COMP_WORDS[-1]}}" "${{COMP_WORDS[-2]}}"
           echo "${{COMPREPLY[@]}}""#
    ))
    };
    assert_eq!(complete("plugin gr"), "grant\n");
    assert_eq!(complete("run --cost"), "--cost-cap\n");
    assert_eq!(complete("com"), "completions\n");
}
