//! These tests show that a fleet has one queue, one budget and one timetable.

use reqwest::Method;
use serde_json::json;

use super::*;
use crate::support::holds;

#[test]
fn labels_priorities_keys_and_draining_hold_across_hosts() {
    let fleet = working(&["echo x > x"; 3]);
    let request = by_url(&fleet.world);
    let (a, b) = (fleet.serve("a", &NO_TASKS), fleet.serve("b", &["--label", "linux"]));
    let name = listed(&a, &b)["name"].as_str().unwrap().to_owned();
    fleet.on("a", &["fleet", "drain", &name, "--url", &a.url]).exits(0);
    fleet.on("a", &["fleet", "drain", "nobody"]).refuses(&["no host", "fleet status"]);

    let keyed = |host: &Served, request: &Value| {
        let request =
            host.request(Method::POST, "/v1/tasks").header("idempotency-key", "k").json(request);
        request.send().unwrap().json::<Value>().unwrap()
    };
    let usual = keyed(&a, &request)["taskId"].as_str().unwrap().to_owned();
    assert_eq!(keyed(&b, &request)["taskId"], usual);
    holds(keyed(&b, &with(request.clone(), "text", json!("another"))), &["used for another task"]);
    let unfit = a.submit(with(request.clone(), "labels", json!(["linux", "gpu"])));
    let low = a.submit(with(request.clone(), "priority", json!(-1)));
    let urgent = b.submit(with(with(request, "priority", json!(3)), "labels", json!(["linux"])));
    holds(
        a.post("/v1/tasks", json!({ "text": FIX, "labels": ["linux"] })).1,
        &["repository's URL", "--label"],
    );

    let status = fleet.on("b", &["fleet", "status"]).exits(0).json();
    holds(&status, &["\"isDraining\":true", "\"labels\":[\"linux\"]", "lastHeartbeat"]);
    assert!(!fleet.world.has("../fake/launch-0"));
    fleet.on("a", &["fleet", "resume", &name]).exits(0);
    a.reaches(&low, "completed");
    let ended = fleet
        .database
        .ask("SELECT task_id FROM hermes.tasks WHERE phase = 'ended' ORDER BY ended_at");
    assert_eq!(ended, [urgent, usual, low].join("\n"));
    assert_eq!(b.task(&unfit)["status"], "queued");
}

#[test]
fn a_nudge_and_a_cancel_reach_the_host_that_runs_the_task() {
    let steps = json!([{ "hear": "user" }, init(), { "shell": "echo $PPID > agent" }, { "hear": "nothing" }]);
    let fleet = Fleet::new(World::faked(json!([steps])), UNSANDBOXED);
    let (a, b) = (fleet.serve("a", &[]), fleet.serve("b", &[]));
    let id = a.submit(FIX);
    wait_for_file(&fleet.world, "agent");
    act(&b, &id, "nudge", json!({ "text": "LOOK AGAIN" }));
    wait_until("the nudge", || fleet.world.read("../fake/log.jsonl").contains("interrupt"));
    act(&b, &id, "cancel", json!({}));
    holds(&b.reaches(&id, "aborted")["interventions"], &["LOOK AGAIN"]);
    assert!(!crate::support::is_alive(&fleet.world.read("agent")));
    assert_eq!(fleet.database.ask("SELECT state FROM absurd.t_hermes"), "cancelled");
}

#[test]
fn a_task_that_awaits_an_answer_sleeps_in_absurd_until_any_host_hears_one() {
    let fleet = working(&["echo x > x"]);
    let (a, b) = (fleet.serve("a", &[]), fleet.serve("b", &[]));
    let id = a.submit("zebra");
    b.reaches(&id, "awaiting-confirm");
    assert_eq!(fleet.database.ask("SELECT state FROM absurd.t_hermes"), "sleeping");
    assert_eq!(b.get("/v1/questions"), a.get("/v1/questions"));
    act(&b, &id, "approve", json!({ "pattern": "hermes-bug-fix" }));
    b.reaches(&id, "completed");
    assert_eq!(fleet.database.ask("SELECT state FROM absurd.t_hermes"), "completed");
}

#[test]
fn the_lowest_budget_holds_for_all_hosts_in_the_fleets_own_day() {
    let fleet = working(&[
        "echo > ../started; until [ -e ../go ]; do sleep 0.1; done; touch x",
        "touch y",
        "touch z",
    ]);
    fleet.configure("a", "daily-budget-usd = 1.5");
    let (a, b) = (fleet.serve("a", &[]), fleet.serve("b", &[]));
    let capped = |usd: f64| json!({ "text": FIX, "costCapUsd": usd, "dir": "other" });
    fleet.world.write("other/file", "");
    fleet.world.write("own/file", "");
    let first = a.submit(with(capped(1.0), "dir", json!("own")));
    wait_for_file(&fleet.world, "started");
    let [dear, cheap] = [1.45, 1.0].map(|usd| b.submit(capped(usd)));
    let waits_for = |id: &str| b.get(&format!("/v1/tasks/{id}/report"))["waitsFor"].take();
    wait_until("the wait", || waits_for(&cheap)["kind"] == "budget");
    assert_eq!([&waits_for(&cheap)["budgetUsd"], &waits_for(&cheap)["leftUsd"]], [1.5, 0.5]);
    fleet.world.write("go", "");
    b.reaches(&first, "completed");
    b.reaches(&cheap, "completed");
    assert_eq!(waits_for(&dear)["leftUsd"], 1.3);

    fleet.on("b", &["fleet", "time-zone", "Mars"]).refuses(&["Europe/Berlin"]);
    fleet.on("b", &["fleet", "time-zone", "Pacific/Kiritimati"]).exits(0);
    let roster = a.get("/v1/fleet");
    assert_eq!(
        (&roster["timeZone"], &roster["dailyBudgetUsd"]),
        (&json!("Pacific/Kiritimati"), &json!(1.5))
    );
    fleet.configure("a", "daily-budget-usd = 2");
    b.reaches(&dear, "completed");
}

#[test]
fn a_schedule_that_two_hosts_have_fires_once_and_a_third_lists_it() {
    let fleet = working(&[]);
    let due = jiff::Timestamp::now().to_zoned_datetime(jiff::tz::TimeZone::UTC);
    let schedule = format!(
        "schedules.yearly = {{ cron = '0 0 1 1 *', text = '{FIX}', dir = {:?} }}",
        fleet.world.dir
    );
    let hosts = ["a", "b"].map(|name| {
        fleet.configure(name, &schedule);
        fleet.serve(name, &NO_TASKS)
    });
    let third = fleet.serve("c", &NO_TASKS);
    wait_until("the schedule's mark", || {
        fleet.database.ask("SELECT count(*) FROM hermes.marks") == "1"
    });
    // The schedule was last handled two years ago, so both hosts find it due at once.
    fleet.database.ask(&format!(
        "UPDATE hermes.marks SET value = convert_to(regexp_replace(convert_from(value, 'UTF8'),
             '\"handledUntil\":\"\\d+', '\"handledUntil\":\"{}'), 'UTF8')",
        due.year() - 2
    ));
    let listed = |host: &Served| host.get("/v1/schedules")[0].clone();
    wait_until("the firing", || listed(&third)["lastTaskId"].is_string());
    for host in hosts {
        assert_eq!(listed(&host), listed(&third));
        host.process.signal(rustix::process::Signal::TERM);
        assert!(!host.process.finish().exits(0).stderr.contains("skipped"));
    }
    assert_eq!(third.get("/v1/tasks")["tasks"].as_array().unwrap().len(), 1);
}
