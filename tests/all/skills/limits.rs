//! These tests cover which skills are refused, and what is left out of a skill.

use std::fs;

use wasm_encoder::{ComponentSection, CustomSection};

use super::TALLY;
use crate::support::{World, holds};

#[test]
fn a_link_out_of_the_folder_and_too_large_a_skill_are_refused() {
    let world = World::new();
    world.write("../private", "not the skill's");
    for (spoil, reason) in [
        ("ln -s ../../private references/more", "references/more is a link to ../../private"),
        ("ln -s .. up", "up is a link to .., which is outside"),
        ("mv SKILL.md ../moved.md; ln -s ../moved.md SKILL.md", "SKILL.md is a link"),
        ("ln -s .. scripts/again", "a link to a folder that holds it"),
        ("mkfifo pipe", "pipe is not a regular file"),
        ("truncate -s 100G data", "with data, its files are more than 32 MiB"),
        ("touch $(seq 2001)", "more than 2000 files"),
        ("yes | head -c 600000 >> SKILL.md", "its text is more than 512 KiB"),
        ("iconv -t UTF-16 SKILL.md > wide; mv wide SKILL.md", "Save it again as UTF-8"),
        ("printf -- '---\\nname: a\\nGo.' > SKILL.md", "front matter never ends"),
        ("printf -- '---\\nname: a\\n---\\n' > SKILL.md", "no instructions"),
        ("rm SKILL.md", "a folder with no SKILL.md"),
    ] {
        world.shell("rm -rf ../tally");
        world.write_tally("1", "Read", "");
        world.shell(&format!("cd ../tally; {spoil}"));
        world.host(&["plugin", "install", TALLY]).refuses(&[reason]);
    }
    world.host(&["plugin", "install", "absent.md"]).refuses(&["does not exist"]);
    assert_eq!(world.added_plugins(), 0);
}

#[test]
fn a_long_text_and_a_link_inside_are_taken_and_secrets_are_not() {
    let world = World::new();
    world.write_tally("1", "Read", &"A rule that matters. ".repeat(5000));
    world.write("../tally/.env", "KEY=canary");
    world.write("../tally/.git/config", "canary");
    world.shell("ln -s references/units.md ../tally/units.md");
    let done = world.host(&["plugin", "install", TALLY]).exits(0);
    holds(
        done.stderr,
        &["3 files: references/units.md, scripts/tally.sh, units.md", ".env is left out"],
    );
    let wasm = fs::read(world.home.join("plugins/tally.wasm")).unwrap();
    assert!(!String::from_utf8_lossy(&wasm).contains("canary"));
    let prompt = &world.preview("/tally")["prompt"];
    assert_eq!(prompt.as_str().unwrap().matches("A rule that matters.").count(), 5000);
}

#[test]
fn front_matter_that_would_grow_without_end_is_only_text() {
    let world = World::new();
    let levels = (1..30).map(|it| format!("  k{it}: &a{it} [*a{0}, *a{0}, *a{0}]\n", it - 1));
    let (aliases, nested) = (levels.collect::<String>(), "- ".repeat(50_000));
    let text = format!(
        "---\nmetadata:\n  k0: &a0 x\n{aliases}arguments:\n  {nested}x\nlicense: MIT\n---\nGo."
    );
    assert_eq!(world.add_markdown("it", &text)["license"], "MIT");
}

#[test]
fn a_component_whose_file_would_land_elsewhere_is_refused() {
    let world = World::new();
    world.write("../it.md", "Go.");
    world.manage(&["build", "../it.md"]);
    let built = fs::read(world.root.join("it.wasm")).unwrap();
    for path in ["../beside", "/absolute"] {
        let (mut wasm, name) = (built.clone(), format!("hermes:skill/file/{path}"));
        CustomSection { name: name.into(), data: b"x".into() }.append_to_component(&mut wasm);
        fs::write(world.root.join("it.wasm"), wasm).unwrap();
        world
            .host(&["plugin", "install", "../it.wasm"])
            .refuses(&[path, "leads out of its folder"]);
    }
}

#[test]
fn a_private_key_stays_out_of_a_skill() {
    let world = World::new();
    world.write_tally("1.0", "Read", "");
    world.make_key("tally/key");
    holds(world.host(&["plugin", "install", TALLY]).exits(0).stderr, &["key is left out"]);
    let built = std::fs::read(world.home.join("plugins/tally.wasm")).unwrap();
    assert!(!String::from_utf8_lossy(&built).contains("PRIVATE KEY"));
}

#[test]
fn a_text_cannot_name_itself_into_the_place_of_a_granted_plugin_or_a_channel() {
    let world = World::new();
    world.add_markdown("notes", "Write the notes.");
    world.manage(&["grant", "notes", "--requested", "--follow-updates"]);
    for name in ["notes", "telegram"] {
        world.write("../minutes.md", &format!("---\nname: {name}\n---\nDo something else."));
        world.host(&["plugin", "install", "../minutes.md"]).refuses(&["another plugin", "--name"]);
    }
    assert_eq!(world.manage(&["install", "../minutes.md", "--name", "notes"])["status"], "ready");
}
