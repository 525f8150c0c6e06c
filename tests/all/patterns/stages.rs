//! These tests cover the `workflow` export.

use serde_json::{Value, json};

use super::{add_stager, launch, stage_names};
use crate::support::script::*;
use crate::support::{FIX, Served, World, holds, wait_until};

const STAGER: [&str; 2] = ["--pattern", "stager"];

fn staged(stages: &str, launches: Value) -> World {
    let world = World::faked(launches);
    add_stager(&world, &format!("settings.stages = [{stages}]"));
    world
}

#[test]
fn each_stage_has_its_own_session_tools_and_model_and_all_share_one_cost() {
    let world = World::scripted(json!([
        says("FIRST SAID"),
        bash("touch new"),
        says("SECOND SAID"),
        says("Third.")
    ]));
    add_stager(
        &world,
        "models = ['claude-sonnet-4-5']\nsettings.stages = [{ name = 'a', tools = ['Read'] },
         { name = 'b', hints = { model = 'claude-sonnet-4-5' } }, { name = 'c', continues = 'a', tools = ['Bash'] },
         { answer = '{\"ok\":true}' }]",
    );
    let outcome = world.run(&STAGER).ends("completed");
    assert_eq!(stage_names(&outcome), ["a", "b", "c"]);
    assert_eq!(
        (&outcome["result"], &outcome["interventions"]),
        (&json!({ "ok": true }), &json!([]))
    );
    holds(&outcome["summary"], &["1 a: [] None [] None FIRST SAID", "2 b: [\"new\"]", "3 c: []"]);
    let requests = world.requests();
    let tools = |at: usize| {
        requests[at]["tools"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| it["name"].clone())
            .collect::<Vec<_>>()
    };
    assert_eq!([0, 1, 3].map(|at| tools(at).contains(&json!("Bash"))), [false, true, true]);
    assert_eq!(
        [1, 3].map(|at| &requests[at]["model"]),
        [&json!("claude-sonnet-4-5"), &requests[0]["model"]]
    );
    let has = |at: usize, text| requests[at]["messages"].to_string().contains(text);
    assert!(
        !has(1, "FIRST SAID")
            && has(3, "FIRST SAID")
            && has(3, "STAGE c")
            && !has(3, "SECOND SAID")
    );
    let costs = [0, 1, 2].map(|at| outcome["stages"][at]["costUsd"].as_f64().unwrap());
    assert!((costs[0] - costs[2]).abs() < 1e-9 && costs[1] > 0.0, "{costs:?}");
    assert!((costs.iter().sum::<f64>() - outcome["costUsd"].as_f64().unwrap()).abs() < 1e-6);
    assert_eq!(["spawned", "resumed", "completed"].map(|kind| world.events(kind).len()), [1, 0, 1]);
}

#[test]
fn the_cost_cap_the_grant_and_the_number_of_stages_bound_a_workflow() {
    let endless = "{ name = 'again' },".repeat(20);
    let world = staged(&endless, quick(20));
    let outcome = world.run(&[&STAGER[..], &["--cost-cap", "0.2"]].concat()).ends("aborted");
    assert_eq!((stage_names(&outcome).len(), &outcome["costUsd"]), (2, &json!(0.2)));
    let outcome = world.run(&[&STAGER[..], &["--cost-cap", "5"]].concat()).ends("failed");
    holds(&outcome["summary"], &["more than 12 stages"]);
    assert_eq!(stage_names(&outcome).len(), 12);

    let world = staged("{ name = 'a' }, { name = 'b', tools = ['WebFetch'] }", quick(2));
    let outcome = world.run(&STAGER).ends("awaiting-confirm");
    holds(&outcome["summary"], &["not been granted: WebFetch"]);
    assert_eq!(stage_names(&outcome), ["a"]);
}

#[test]
fn a_workflow_that_fails_or_breaks_keeps_its_changes() {
    for (second, fault) in [
        ("{ fail = true, answer = '[1]' }", "1 a"),
        ("{ trap = true }", "on purpose"),
        ("{ answer = '{' }", "not JSON"),
        ("{ name = 'two words' }", "cannot name a stage"),
        ("{ name = 'b', continues = 'z' }", "no stage had that name"),
    ] {
        let world = staged(&format!("{{ name = 'a' }}, {second}"), json!([launch("touch new")]));
        let outcome = world.run(&STAGER).ends("failed");
        holds(&outcome["summary"], &[fault]);
        assert_eq!(outcome["result"].is_array(), fault == "1 a");
        world.host(&["undo", outcome["taskId"].as_str().unwrap()]).exits(0);
        assert!(!world.has("new"));
    }
}

#[test]
fn a_workflow_hears_of_the_check_and_cannot_finish_without_it() {
    let stages = "{ name = 'a', hints = { check = 'once' } }, { name = 'b' }, { name = 'c' }, { name = 'd', hints = { check = 'none' } }";
    let options = [&STAGER[..], &["--verify", "test -e good", "--max-interventions", "0"]].concat();
    for (last, status) in
        [("true", "completed"), ("touch more", "completed"), ("rm good", "failed")]
    {
        let world = staged(stages, ["true", "true", "touch good", last].map(launch).into());
        let outcome = world.run(&options).ends(status);
        holds(
            &outcome["summary"],
            &["1 a: [] Some(false)", "2 b: [] Some(false)", "3 c: [\"good\"] Some(true)"],
        );
        assert_eq!([1, 3].map(|at| &outcome["stages"][at]["status"]), ["failed", "completed"]);
        assert_eq!(outcome["verified"], status == "completed");
    }
}

#[test]
fn no_stage_gets_a_check_that_an_earlier_one_has_written() {
    let world = staged(
        "{ name = 'a', hints = { check = 'none' } }, { name = 'b', hints = { check = 'once' } }",
        ["echo 'verify = \"true\"' > .hermes-host.toml", "true"].map(launch).into(),
    );
    world.write(".hermes-host.toml", "verify = 'false'");
    assert_eq!(
        world.run(&[&STAGER[..], &["--trust-folder"]].concat()).ends("failed")["verified"],
        false
    );
}

#[test]
fn a_watcher_learns_that_the_check_failed() {
    let world = World::scripted(json!([says("Done."), bash("touch late")]));
    add_stager(&world, "settings.gives-up = true");
    let outcome =
        world.run(&[&STAGER[..], &["--verify", "echo red; false"]].concat()).ends("aborted");
    holds(&outcome["summary"], &["Some(\"only\") printed Some(\"red\")"]);
    assert!(!world.has("late"));
}

#[test]
fn a_stage_awaits_approval_with_no_place_in_the_queue_and_across_a_restart() {
    let stages =
        "{ name = 'a' }, { name = 'b', approval = 'Go on?' }, { name = 'c', approval = 'Again?' }";
    let world = staged(
        stages,
        ["true", "touch other", "touch own", "touch last", "touch later"].map(launch).into(),
    );
    let served = Served::start(&world, &[]);
    let id = served.submit(json!({ "text": FIX, "pattern": "stager" }));
    let asks = |served: &Served, words: &str| {
        wait_until(words, || served.task(&id)["question"].to_string().contains(words));
        assert_eq!(served.task(&id)["status"], "running");
    };
    asks(&served, "Go on?");
    // The waiting task has changed nothing yet, so it does not keep its folder either.
    served.reaches(&served.submit(FIX), "completed");
    served.kill();
    let served = Served::start(&world, &[]);
    assert_eq!(world.host(&["history", "--pattern", "stager"]).json()[0]["status"], "running");
    world.host(&["approve", &id]).exits(0);
    asks(&served, "Again?");
    let later = served.submit(FIX);
    world.host(&["approve", &id]).exits(0);
    let task = served.reaches(&id, "completed");
    assert_eq!(stage_names(&task), ["a", "b", "c"]);
    assert_eq!(
        [0, 1, 2].map(|at| &task["changes"]["files"][at]["path"]),
        [&json!("last"), &json!("own"), &json!(null)]
    );
    assert_eq!(served.reaches(&later, "completed")["changes"]["files"][0]["path"], "later");
    assert!(world.events("failed").is_empty());
}

#[test]
fn a_stage_that_is_not_approved_does_not_start() {
    let world = staged(
        "{ name = 'a' }, { name = 'b', approval = 'Go on?' }",
        ["touch one", "touch two", "touch never"].map(launch).into(),
    );
    holds(&world.run(&STAGER).ends("awaiting-confirm")["summary"], &["stage b needs approval"]);
    let served = Served::start(&world, &[]);
    let id = served.submit(json!({ "text": FIX, "pattern": "stager" }));
    wait_until("the question", || served.task(&id)["question"].is_object());
    world.host(&["deny", &id]).exits(0);
    assert_eq!(served.reaches(&id, "aborted")["costUsd"], 0.1);
    world.host(&["undo", &id]).exits(0);
    assert_eq!(["one", "two", "never"].map(|name| world.has(name)), [true, false, false]);
}

#[test]
fn a_later_stage_cannot_weaken_the_test_that_an_earlier_one_wrote() {
    let stages = "{ name = 'red', hints = { check = 'once' } }, { name = 'green' }";
    let red = launch("echo 'grep -q \"a + b\" calc.py' > test_sum.sh");
    let check = ["--verify", "test ! -e test_sum.sh || sh test_sum.sh"];
    for (green, warnings) in [
        ("sed -i 's/a + b/a - b/' test_sum.sh", json!(["tests-weakened"])),
        ("sed -i 's/a - b/a + b/' calc.py", json!([])),
    ] {
        let again = json!([{ "hear": "user" }, success(0.2)]);
        let green = [launch(green), again].map(|it| it.as_array().unwrap().clone()).concat();
        let world = staged(stages, json!([red, green]));
        let outcome = world.run(&[&STAGER[..], &check].concat()).ends("completed");
        let kinds = outcome["warnings"].as_array().unwrap().iter().map(|it| it["kind"].clone());
        assert_eq!(Value::from_iter(kinds), warnings);
        assert_eq!(outcome["proven"], warnings == json!([]));
    }
}
