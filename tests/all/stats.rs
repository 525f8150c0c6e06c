//! These tests cover statistics over a period, and by pattern, repository, model or token.

use std::fs;

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::{Served, World, holds};

fn spent() -> World {
    let (world, now) = (World::new(), jiff::Timestamp::now().to_string());
    let tasks = [
        ("a", "2020-02-29T23:59:59.999Z", 1, json!({ "dir": "/quagga", "model": "small" })),
        (
            "b",
            "2020-03-01T00:00:00Z",
            2,
            json!({ "dir": "/shop", "model": "small", "token": "ci" }),
        ),
        ("c", "2020-03-02T01:30:00+02:00", 4, json!({ "dir": "/mirror", "repo": "git@a.test:b" })),
        ("d", &now, 8, json!({ "dir": "/shop", "model": "large", "token": "ci", "pattern": "q" })),
    ];
    let mut file = String::new();
    for (id, time, usd, mut payload) in tasks {
        payload["costUsd"] = usd.into();
        payload.as_object_mut().unwrap().entry("pattern").or_insert("p".into());
        let event =
            json!({ "taskId": id, "kind": "completed", "payload": payload, "occurredAt": time });
        file += &format!("{event}\n");
    }
    fs::write(world.home.join("memory.jsonl"), file).unwrap();
    world
}

/// Returns each row's name and cost, such as `p 7, q 8`.
fn costs(rows: &Value) -> String {
    let cost = |row: &Value| {
        let name = row.get("pattern").unwrap_or(&row["name"]).as_str().unwrap_or("null");
        format!("{name} {}", row["costUsd"].as_f64().unwrap())
    };
    rows.as_array().unwrap().iter().map(cost).collect::<Vec<_>>().join(", ")
}

#[test]
fn money_is_summed_by_any_group_over_whole_utc_days() {
    let world = spent();
    let stats = |options: &str| {
        let words: Vec<_> =
            ["memory", "stats"].into_iter().chain(options.split_whitespace()).collect();
        world.host(&words)
    };
    for (options, expected) in [
        ("", "p 7, q 8"),
        ("--by pattern", "q 8, p 7"),
        ("--by repository", "/shop 10, git@a.test:b 4, /quagga 1"),
        ("--by model", "large 8, null 4, small 3"),
        ("--by token", "ci 10, null 5"),
        ("--since 2020-03-01 --until 2020-03-01", "p 6"),
        ("--until 2020-02-29 --by model", "small 1"),
        ("--since 7d --by token", "ci 8"),
    ] {
        assert_eq!(costs(&stats(options).exits(0).json()), expected, "{options}");
    }
    for since in ["0d", "12h", "2020-02-30", "2020-03-01T12:00", "99999999d"] {
        stats(&format!("--since {since}")).refuses(&["`since`", "2026-03-01", "7d"]);
    }
    stats("--since 2020-03-02 --until 2020-03-01").refuses(&["after its end"]);
    holds(world.plain(&["memory", "stats", "--by", "token"]).stdout, &["(none)", "$10.00"]);

    world.host(&["memory", "forget", "a"]).exits(0);
    assert_eq!(costs(&stats("--by repository").json()), "/shop 10, git@a.test:b 4");
    world.shell("! grep -q quagga '../host home/memory.index'");
}

#[test]
fn the_api_takes_the_same_period_and_grouping() {
    let world = spent();
    let served = Served::start(&world, &[]);
    let all = served.get("/v1/stats");
    assert_eq!((costs(&all["days"]).as_str(), all.get("groups")), ("p 1, p 6, q 8", None));
    let march = served.get("/v1/stats?since=2020-03-01&until=2020-03-31&by=repository");
    assert_eq!(march["period"], json!({ "since": "2020-03-01", "until": "2020-03-31" }));
    let parts = ["patterns", "days", "groups"].map(|part| costs(&march[part]));
    assert_eq!(parts, ["p 6", "p 6", "git@a.test:b 4, /shop 2"]);
    for (query, cure) in [("by=colour", "repository"), ("until=7d", "2026-03-01")] {
        let refusal = served.request(Method::GET, &format!("/v1/stats?{query}")).send().unwrap();
        assert_eq!(refusal.status(), 400);
        holds(refusal.text().unwrap(), &[cure]);
    }
}
