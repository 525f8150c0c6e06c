//! These tests cover skills inside a git repository.

use super::TALLY;
use crate::support::{World, holds};

/// Commits all of the project, with the skill in it, and returns the commit.
fn commit(world: &World, version: &str) -> String {
    world.write_tally(version, "Read", "");
    let script = "mkdir -p skills; cp -r ../tally skills; git add -A; git commit -qm next";
    world.shell(&format!("{script}; git rev-parse HEAD")).trim().into()
}

#[test]
fn a_skill_is_pinned_to_its_commit_and_an_update_follows_the_branch() {
    let world = World::new();
    world.write("commands/tidy.md", "Tidy up.");
    world.commit_all();
    let (url, first) = (format!("file://{}", world.dir.display()), commit(&world, "1"));
    world.shell("git tag -am one v1");
    let installed = world.manage(&["install", &url, "--path", "skills/tally", "--ref", "main"]);
    holds(&installed["installedFrom"], &[&format!("#{first}:skills/tally")]);
    assert_eq!(installed["digest"], world.manage(&["check", TALLY])["digest"]);

    let second = commit(&world, "2");
    assert_eq!(world.plugin("tally")["version"], "1");
    holds(&world.manage(&["update", "tally"])["installedFrom"], &[&second]);
    for reference in ["v1", &first, &first[..9]] {
        let checked =
            world.manage(&["check", &url, "--path", "./skills/tally/SKILL.md", "--ref", reference]);
        assert_eq!((&checked["version"], &checked["digest"]), (&"1".into(), &installed["digest"]));
    }
    let pinned = installed["installedFrom"].as_str().unwrap();
    assert_eq!(world.manage(&["check", pinned])["digest"], installed["digest"]);
    assert_eq!(world.manage(&["install", ".", "--path", "commands/tidy.md"])["name"], "tidy");
    assert!(world.manage(&["update", "tidy"])["change"].is_null());
}

#[test]
fn a_file_in_git_lfs_is_named_and_its_pointer_is_not_installed() {
    let world = World::new();
    world.commit_all();
    world.shell("git lfs install; git lfs track '*.bin' '*.wasm'; echo code > tool.wasm");
    world.shell("mkdir -p skills/tally; echo data > skills/tally/table.bin");
    commit(&world, "1");
    let url = format!("file://{}", world.dir.display());
    let install = |path| world.host(&["plugin", "install", &url, "--path", path]);
    let done = install("skills/tally").exits(0);
    holds(&done.stderr, &["table.bin is left out", "clone the repository"]);
    assert_eq!(done.json()["digest"], world.manage(&["check", TALLY])["digest"]);
    install("tool.wasm").refuses(&["tool.wasm cannot be fetched", "Git LFS"]);
}

#[test]
fn a_wrong_path_or_ref_and_a_link_out_are_refused_and_no_filter_runs() {
    let world = World::new();
    world.write(".gitattributes", "* filter=mark\n");
    world.commit_all();
    world.shell(
        "mkdir linked; echo Go. > linked/SKILL.md; ln -s ../../git/HEAD linked/x; ln -s .. alias",
    );
    commit(&world, "1");
    world.shell("git config --global filter.mark.smudge 'touch ~/filtered; cat'");
    let url = format!("file://{}", world.dir.display());
    for (options, reason) in [
        (&["--path", "absent"][..], "Check the path"),
        (&["--path", "../x"], "has no `..`"),
        (&["--path", "alias"], "it does not exist"),
        (&["--path", "linked"], "x is a link to ../../git/HEAD, which is outside"),
        (&["--ref", "absent"], "Check the address and the ref (--ref)"),
        (&["--ref", "abcdef12"], "has no commit abcdef12"),
        (&["--ref=--all"], "is no branch, tag or commit"),
    ] {
        world.host(&[&["plugin", "install", &url], options].concat()).refuses(&[reason]);
    }
    assert_eq!(world.added_plugins(), 0);
    world.manage(&["install", &url, "--path", "skills/tally"]);
    assert!(!world.has("../user/filtered"));
    assert_eq!(world.shell("ls ../tmp"), "");
}

#[test]
fn a_link_to_a_tracked_file_is_a_copy() {
    let world = World::new();
    world.write("shared/text.md", "Follow style.md.");
    world.write("shared/style.md", "Be brief.");
    world.shell("mkdir -p skills/it; ln -s ../../shared/style.md skills/it; ln -s ../../shared/text.md skills/it/SKILL.md");
    world.commit_all();
    let from_git = world.manage(&["install", ".", "--path", "skills/it"]);
    assert_eq!(world.manage(&["show", "it"])["skill"]["files"], serde_json::json!(["style.md"]));
    assert_eq!(world.manage(&["check", "skills/it"])["digest"], from_git["digest"]);
    world.shell("echo mine > private; ln -s ../../private skills/it");
    world.host(&["plugin", "install", "skills/it"]).refuses(&["private is a link"]);
}
