//! These tests cover `plugin update` and `plugin rollback`, and how a running host follows them.

use serde_json::json;

use super::TALLY;
use crate::support::script::*;
use crate::support::{Served, World, holds, wait_until};

#[test]
fn an_update_shows_its_change_and_a_rollback_restores_the_bytes_and_the_grant() {
    let world = World::new();
    world.write_tally("1.9", "Read", "Round down.");
    world.manage(&["install", TALLY]);
    let first = world.manage(&["grant", "tally", "--requested", "--max-cost", "0.75"]);
    world.host(&["plugin", "rollback", "tally"]).refuses(&["no earlier version"]);
    holds(world.host(&["plugin", "update", "tally"]).exits(0).stderr, &["is up to date"]);

    world.write_tally("1.10", "Read Bash", "Round up.\x1b[2J");
    world.write("../tally/scripts/new.sh", "echo new\n");
    world.write("../tally/logo.png", "\0");
    let shown = world.plain(&["plugin", "update", "tally", "--dry-run"]).exits(0).stderr;
    holds(
        &shown,
        &[
            "upgrading from 1.9 to 1.10. It newly asks for: Bash\n",
            "-Round down.\n+Round up.\\u{1b}",
        ],
    );
    holds(&shown, &["+++ b/scripts/new.sh", "+echo new", "Binary files /dev/null and b/logo.png"]);
    assert_eq!(world.plugin("tally")["digest"], first["digest"]);

    let second = world.manage(&["update", "tally"]);
    assert_eq!(
        (&second["status"], &second["change"]["direction"]),
        (&json!("needs-grant"), &json!("upgrade"))
    );
    world.manage(&["grant", "tally", "--requested"]);
    let done = world.host(&["plugin", "rollback", "tally"]).exits(0);
    holds(&done.stderr, &["downgrading from 1.10 to the older 1.9"]);
    let back = done.json();
    assert_eq!((&back["digest"], &back["grant"]), (&first["digest"], &first["grant"]));

    let again = world.manage(&["rollback", "tally"]);
    assert_eq!((&again["digest"], &again["status"]), (&second["digest"], &json!("ready")));
    world.manage(&["revoke", "tally"]);
    assert_eq!(world.manage(&["rollback", "tally"])["grant"]["granted"], false);
    world.manage(&["remove", "tally"]);
    assert!(!world.home.join("installs/tally").exists());
}

#[test]
fn a_failed_update_changes_nothing_and_a_downgrade_is_called_one() {
    let world = World::new();
    world.add_probe("probe");
    world.host(&["plugin", "update", "probe"]).refuses(&["no source is recorded"]);
    world.host(&["plugin", "update", "general-task"]).refuses(&["it is bundled"]);
    world.write_tally("2.0", "Read", "");
    let first = world.manage(&["install", TALLY]);
    world.write("../tally/SKILL.md", "");
    world.host(&["plugin", "update", "tally"]).refuses(&["no instructions"]);
    assert_eq!(world.manage(&["show", "tally"])["digest"], first["digest"]);

    world.write_tally("1.0", "Read", "");
    let said = world.host(&["plugin", "install", TALLY]).exits(0).stderr;
    assert!(said.contains("downgrading from 2.0") && !said.contains("upgrad"), "{said}");
    world.shell("for kept in ../host*/installs/tally/*.wasm; do echo x >> \"$kept\"; done");
    world.host(&["plugin", "rollback", "tally"]).refuses(&["no earlier version"]);
    assert_eq!(world.plugin("tally")["version"], "1.0");
}

#[test]
fn a_running_host_follows_them_and_a_waiting_task_goes_on_once_it_is_granted() {
    let world = World::faked(quick(3));
    world.write_tally("1", "Read Write", "The first rule.");
    world.manage(&["install", TALLY]);
    let served = Served::start(&world, &[]);
    let waiting = served.submit("/tally");
    served.reaches(&waiting, "awaiting-confirm");
    // A grant of less than was requested does not let the task go on. A task that is queued later
    // and ends first shows that.
    world.manage(&["grant", "tally", "--tools", "Read"]);
    let other = served.submit("/general-task look");
    served.reaches(&other, "completed");
    assert_eq!(served.task(&waiting)["status"], "awaiting-confirm");
    world.manage(&["grant", "tally", "--requested"]);
    served.reaches(&waiting, "completed");

    world.write_tally("2", "Read Write Bash", "The second rule.");
    world.manage(&["update", "tally"]);
    wait_until("the update", || served.plugin("tally")["version"] == "2");
    let waiting = served.submit("/tally");
    served.reaches(&waiting, "awaiting-confirm");
    served.post(&format!("/v1/tasks/{waiting}/cancel"), json!({}));
    world.manage(&["rollback", "tally"]);
    wait_until("the rollback", || served.plugin("tally")["version"] == "1");
    served.reaches(&served.submit("/tally"), "completed");
    assert_eq!(world.events("spawned")[2]["tools"], json!(["Read", "Write"]));
}

#[test]
fn a_rollback_and_an_update_do_not_undo_a_narrowed_grant() {
    let world = World::new();
    world.write_tally("1.0", "Bash, Read", "");
    world.manage(&["install", TALLY]);
    world.manage(&["grant", "tally", "--requested", "--follow-updates"]);
    world.write_tally("2.0", "Bash, Read", "Be brief.");
    world.manage(&["update", "tally"]);
    world.manage(&["grant", "tally", "--tools", "Read"]);
    assert_eq!(world.manage(&["rollback", "tally"])["status"], "ready");
    assert_eq!(world.manage(&["update", "tally"])["status"], "needs-grant");
}
