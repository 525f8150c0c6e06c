//! These tests cover a release's fleet, restored from the dump of its tables.

use serde_json::json;

use super::{assert_includes, frozen, releases_since_1_1, restore_folders};
use crate::support::script::quick;
use crate::support::{Fleet, World, holds};

#[test]
fn a_new_host_takes_over_a_released_fleet() {
    for release in releases_since_1_1() {
        let config = "sandbox = false\nserve.repos = ['file:///srv/*']";
        let mut fleet = Fleet::new(World::faked(quick(1)), config);
        restore_folders(&mut fleet.world, &release);
        // The dump holds nothing of Absurd's, so its queue is made anew.
        fleet.database.ask("SELECT absurd.create_queue('hermes')");
        let url = &fleet.database.url;
        fleet.world.shell(&format!(r#"psql -Xq -v ON_ERROR_STOP=1 -f "$RELEASE/fleet.sql" {url}"#));
        let then = frozen(&release, "fleet.json");
        let [ended, queued, token] =
            ["ended", "queued", "token"].map(|key| then[key].as_str().unwrap());

        // The queued task asks for a label, and so stays as it was.
        let mut reader = fleet.serve("reader", &[]);
        reader.token = token.into();
        for (path, then) in then["served"].as_object().unwrap() {
            assert_includes(&reader.get(path), then, path);
        }
        let recalled = fleet.on("reader", &["memory", "search", "bug in calc.py"]).exits(0).json();
        holds(recalled, &["Fixed: add() subtracted."]);

        // The queued task's pattern and the pattern's grant come from the database too.
        let worker = fleet.serve("worker", &["--label", "gpu"]);
        assert_eq!(worker.reaches(queued, "completed")["pattern"], "errand");
        let (status, landed) =
            worker.post(&format!("/v1/tasks/{ended}/land"), json!({ "push": true }));
        assert_eq!(status, 200, "{landed}");
        let branch = landed["branch"].as_str().unwrap();
        holds(
            fleet.world.shell(&format!("git -C ../srv/shop.git show {branch}:calc.py")),
            &["a + b"],
        );
    }
}
