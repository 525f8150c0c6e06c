//! These tests cover what a `submit` token can and cannot ask for.

use reqwest::Method;
use serde_json::{Value, json};

use super::{Holder, id, working};
use crate::support::script::*;
use crate::support::{FIX, Served, World, holds};

#[test]
fn it_sets_nothing_that_runs_a_command_or_lifts_a_limit() {
    let world = World::new();
    world.commit_all();
    let repo = world.dir.to_str().unwrap();
    world.config(&format!("strict = true\npark = false\nserve.repos = ['{repo}']"));
    let served = Served::start(&world, &[]);
    let ci = Holder::new(&world, &served, "ci", "submit");
    let barred = [
        ("verify", json!("touch ran")),
        ("trustFolder", json!(true)),
        ("sandbox", json!(false)),
        ("noSandbox", json!(true)),
        ("costCapUsd", json!(1000)),
        ("timeLimit", json!("5h")),
        ("timeLimit", json!("0")),
        ("stuckTimeout", json!("0")),
        ("requestTimeout", json!("11m")),
        ("verifyTimeout", json!("11m")),
        ("maxInterventions", json!(4)),
        ("attempts", json!(2)),
        ("strict", json!(false)),
        ("noStrict", json!(true)),
        ("park", json!(true)),
        ("runner", json!("opencode")),
        ("model", json!("opus")),
        ("escalate", json!("opus")),
        ("land", json!("push")),
        ("priority", json!(5)),
    ];
    for (field, value) in &barred {
        for text in [FIX, "hum"] {
            let refusal = ci.post("/v1/tasks", json!({ "text": text, *field: value }), 403);
            holds(&refusal["error"], &["role submit", &field.replace("noS", "s")]);
        }
    }
    holds(ci.post("/v1/tasks", json!({ "text": FIX, "costCapUsd": 2.01 }), 403), &["at most 2 "]);
    assert_eq!(served.get("/v1/tasks")["tasks"], json!([]));

    let allowed = json!({
        "text": FIX, "pattern": "hermes-bug-fix", "param": {}, "attach": [], "repo": repo,
        "base": "main", "worktree": true, "land": "push", "costCapUsd": 2, "timeLimit": "1h",
        "stuckTimeout": "60s", "verifyTimeout": "1m", "maxInterventions": 1, "park": false,
        "strict": true, "sandbox": true, "noSandbox": false, "trustFolder": false, "dryRun": false,
        "labels": ["gpu"], "inPlace": false, "requestTimeout": "5m", "skill": [], "after": [],
    });
    ci.submit(allowed.clone());
    ci.submit(json!({ "text": FIX, "dir": "." }));
    let document = served.get("/openapi.json");
    for field in
        document["components"]["schemas"]["Submission"]["properties"].as_object().unwrap().keys()
    {
        let is_tried =
            field == "dir" || allowed.get(field).is_some() || barred.iter().any(|it| it.0 == field);
        assert!(is_tried, "decide whether a submit token may set {field}");
    }
}

#[test]
fn its_cap_never_raises_that_of_a_pattern_which_is_settled_later() {
    let world = World::faked(quick(2));
    world.host(&["plugin", "grant", "general-task", "--requested", "--max-cost", "0.5"]).exits(0);
    let served = Served::start(&world, &[]);
    let ci = Holder::new(&world, &served, "ci", "submit");
    let unclaimed = ci.submit(json!({ "text": "hum", "costCapUsd": 1.5 }));
    served.reaches(&unclaimed, "awaiting-confirm");
    served.post(&format!("/v1/tasks/{unclaimed}/approve"), json!({ "pattern": "general-task" }));
    assert_eq!(served.reaches(&unclaimed, "completed")["costCapUsd"], 0.5);
    let lower = ci.submit(json!({ "text": FIX, "pattern": "code-change", "costCapUsd": 0.25 }));
    assert_eq!(served.reaches(&lower, "completed")["costCapUsd"], 0.25);
    // The router learns nothing from this token's choice of a pattern.
    assert_eq!(world.events("classified").last().unwrap()["named"], false);
}

#[test]
fn it_acts_only_on_its_own_tasks_and_inherits_nothing_that_is_barred() {
    let world = working(&["date +%N >> work"; 4]);
    world.commit_all();
    let served = Served::start(&world, &[]);
    let former = Holder::new(&world, &served, "ci", "admin");
    let checked = former.submit(json!({ "text": FIX, "verify": "true" }));
    served.reaches(&checked, "completed");
    world.host(&["token", "revoke", "ci"]).exits(0);
    let [ci, other] = ["ci", "other"].map(|name| Holder::new(&world, &served, name, "submit"));
    let own = ci.submit(json!({ "text": FIX, "worktree": true }));
    let worktree = served.reaches(&own, "completed")["worktree"].clone();

    for action in ["retry", "continue"] {
        let path = |task: &str| format!("/v1/tasks/{task}/{action}");
        holds(ci.post(&path(&checked), json!({ "text": FIX }), 403), &["`verify`"]);
        holds(other.post(&path(&own[..8]), json!({ "text": FIX }), 403), &["did not submit"]);
        ci.post(&path(&own), json!({ "text": FIX, "verify": "true" }), 403);
        served.reaches(id(&ci.post(&path(&own), json!({ "text": FIX }), 202)), "completed");
    }
    other.post("/v1/tasks", json!({ "text": "hum", "dir": worktree }), 403);
    let waiting = ci.submit(json!({ "text": "hum", "dir": worktree }));
    other.post(&format!("/v1/tasks/{waiting}/cancel"), json!({}), 403);
    assert_eq!(other.status_of(&format!("/v1/tasks/{waiting}")), 200);
    ci.post(&format!("/v1/tasks/{waiting}/cancel"), json!({}), 200);
    served.reaches(&waiting, "aborted");

    let keyed = |holder: &Holder| -> Value {
        let request = holder.request(Method::POST, "/v1/tasks").header("idempotency-key", "k");
        request.json(&json!({ "text": "hum" })).send().unwrap().json().unwrap()
    };
    assert_eq!(id(&keyed(&ci)), id(&keyed(&ci)));
    assert_ne!(id(&keyed(&ci)), id(&keyed(&other)));
}
