//! The operator's page in a real browser. The steps are in `tests/rig/page.mjs`.

mod routes;

use rustix::process::Signal;
use serde_json::json;

use crate::support::script::*;
use crate::support::{Running, Served, World, built, probe, repository, rig, wait_until};

#[test]
fn an_operator_submits_watches_approves_and_outlasts_a_restart() {
    let fix = calls(
        "Edit",
        json!({ "file_path": "calc.py", "old_string": "a - b", "new_string": "a + b" }),
    );
    let world = World::scripted(json!([
        until(bash("cat missing.txt"), "Supervisor"),
        { "text": "There are no notes, so I will read the code.", "tools": reads("calc.py")["tools"] },
        fix,
        bash("cat report.html"),
        bash("git push origin main"),
        says("Fixed add(): it subtracted."),
    ]));
    world.write("report.html", "<script>document.title = 'pwned'</script>");
    world
        .host(&[
            "memory",
            "import",
            repository("tests/fixtures/original-memory.jsonl").to_str().unwrap(),
        ])
        .exits(0);
    let text = |n| {
        json!({ "atMs": n, "input": { "agent": { "text": { "text": format!("step {n}"), "subagent": null } } } }).to_string() + "\n"
    };
    let long = world.host(&["history"]).json()[0]["taskId"].as_str().unwrap().to_owned();
    world.write(
        &format!("../host home/runs/{long}.jsonl"),
        &(1..=10_000).map(text).collect::<String>(),
    );

    let served = Served::start(&world, &[]);
    let facts = json!({
        "url": format!("{}/#token={}", served.url, served.token),
        "playwright": built("tools/web/node_modules/playwright-core/index.mjs"),
        "chromium": world.shell("command -v chromium").trim(),
        "screenshots": concat!(env!("CARGO_TARGET_TMPDIR"), "/screenshots"),
        "plugins": world.home.join("plugins"),
        "probe": probe(),
        "long": long,
    });
    let mut browser =
        Running::start(world.program("node").arg(rig("page.mjs")).arg(facts.to_string()));
    assert_eq!(browser.first_line(), "stop the host");
    served.process.signal(Signal::KILL);
    served.process.finish();
    wait_until("the page to notice", || world.has("noticed"));
    let _again = Served::start(&world, &["--listen", served.url.trim_start_matches("http://")]);
    browser.finish().exits(0);
    assert_eq!(world.events("gated").last().unwrap()["by"], "api:page");
}
