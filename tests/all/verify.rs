//! "Done" must be true.

use serde_json::json;

use crate::support::script::*;
use crate::support::{World, holds, is_alive};

#[test]
fn a_failed_check_goes_back_to_the_same_session() {
    let world = World::scripted(json!([
        says("Fixed, I claim."),
        bash("touch fixed"),
        says("Now it is fixed.")
    ]));
    let check = "seq 5000; echo the-$((6*7))nd-test-failed >&2; test -e fixed";
    let outcome = world.run(&["--verify", check]).ends_after("completed", &["verify"]);
    assert_eq!(
        (&outcome["verified"], &outcome["interventions"][0]["recovered"]),
        (&json!(true), &json!(true))
    );
    holds(&world.requests()[1]["messages"], &["Fixed, I claim.", "5000\\nthe-42nd-test-failed"]);
    assert!(!world.model_saw("\n17\n"));
    assert_eq!(world.events("completed")[0]["verified"], true);
}

#[test]
fn a_check_has_a_time_limit_and_leaves_nothing_behind() {
    let world = World::scripted(json!([]));
    let check = "setsid sleep 1000 & echo $! > check.pid; wait";
    let outcome = world
        .run(&["--verify", check, "--verify-timeout", "2s", "--max-interventions", "0"])
        .ends("failed");
    holds(&outcome["summary"], &["timed out after 2s"]);
    assert!(!is_alive(&world.read("check.pid")));
}
