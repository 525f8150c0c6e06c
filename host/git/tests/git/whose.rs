//! A user works beside the task.

use crate::project::{holds, refuses};
use crate::rig::Rig;

const NOTES: &str =
    "echo old notes > notes.md; echo built > .gitignore; git add -A; git commit -qm notes";

#[test]
fn undo_brings_back_an_edit_that_the_agent_wiped_out() {
    let rig = Rig::new(NOTES);
    let task = rig.start(None);
    rig.shell("echo mine >> notes.md");
    let task = task.look().command("git reset -q --hard; sed -i 's/a - b/a + b/' calc.py").end();
    holds(task.warning_text(), &["shared-edits", "notes.md"]);
    task.undo().unwrap();
    assert_eq!(rig.read("notes.md"), "old notes\nmine\n");
    assert_eq!(rig.shell("git status --porcelain"), " M notes.md\n");
}

#[test]
fn what_the_users_watcher_builds_from_the_tasks_file_is_no_secret() {
    let rig = Rig::new(NOTES);
    let task = rig.start(None).command("echo 'export const answer = 42;' > new.ts").look();
    rig.shell("cp new.ts built");
    let task = task.end();
    assert_eq!((task.changed(), &*task.warning_text()), (vec!["new.ts"], ""));
}

#[test]
fn an_edit_that_comes_before_the_look_is_disputed_only_if_the_command_names_its_file() {
    let rig = Rig::new(NOTES);
    let task = rig.start(None).command_naming(&["calc.py"], "echo '# fixed' >> calc.py");
    // The clock that stamps files may lag behind the one that has ended the command.
    rig.shell("sleep 0.05; echo '# mine' >> calc.py; echo mine >> notes.md");
    let task = task.end();
    holds(task.warning_text(), &["shared-edits", "calc.py"]);
    assert!(!task.warning_text().contains("notes.md"));
    refuses(task.undo(), &["calc.py"]);
    refuses(task.land(&[]), &["calc.py"]);
}
