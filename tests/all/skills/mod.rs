//! These tests cover Markdown patterns, and how plugins are published, updated and rolled back.

mod arguments;
mod collections;
mod formats;
mod git;
mod joining;
mod limits;
mod publishing;
mod registries;
mod running;
mod sets;
mod updating;

use serde_json::Value;

use crate::support::World;

/// This folder beside the project holds a skill with a script and a reference file.
const TALLY: &str = "../tally";

impl World {
    fn write_tally(&self, version: &str, tools: &str, rule: &str) {
        let text = format!(
            "---\nname: tally\ndescription: Counts the lines of source files and reports the tally\n\
             allowed-tools: {tools}\nlicense: MIT\nmetadata:\n  version: \"{version}\"\n---\n\n\
             Read references/units.md, then run ${{CLAUDE_SKILL_DIR}}/scripts/tally.sh.\n{rule}\n"
        );
        self.write("../tally/SKILL.md", &text);
        self.write("../tally/references/units.md", "A tally is given in furlongs.\n");
        self.write("../tally/scripts/tally.sh", "#!/bin/sh\necho \"$(wc -l <\"$1\") lines\"\n");
    }

    /// Runs `plugin` with these arguments, which must succeed.
    #[track_caller]
    fn manage(&self, arguments: &[&str]) -> Value {
        self.host(&[&["plugin"], arguments].concat()).exits(0).json()
    }

    /// Installs a Markdown file.
    #[track_caller]
    fn add_markdown(&self, name: &str, text: &str) -> Value {
        let path = format!("../{name}.md");
        self.write(&path, text);
        self.manage(&["install", &path])
    }

    #[track_caller]
    fn preview(&self, task: &str) -> Value {
        self.host(&["run", "--dry-run", task]).exits(0).json()
    }

    fn added_plugins(&self) -> usize {
        std::fs::read_dir(self.home.join("plugins")).unwrap().count()
    }

    /// Makes a key beside the project. Returns its public line and its fingerprint.
    pub fn make_key(&self, name: &str) -> (String, String) {
        let printed = self.shell(&format!(
            "ssh-keygen -q -t ed25519 -N '' -C 'any comment' -f ../{name}
             cat ../{name}.pub; ssh-keygen -lf ../{name}.pub | cut -d' ' -f2"
        ));
        let (public, fingerprint) = printed.trim().split_once('\n').unwrap();
        (public.into(), fingerprint.into())
    }
}
