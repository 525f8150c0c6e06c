//! A toolbox plugin gives the real agents its tools.

use serde_json::{Value, json};

use crate::conformance::opencode;
use crate::support::script::{bash, calls, says};
use crate::support::{FIX, Served, StandIn, World, holds, test_plugin, wait_until};

const SECRET: &str = "a-key-of-the-tracker-0123456789";

/// The tracker repeats the caller's key, as a careless service would.
fn tracker() -> StandIn {
    StandIn::start(|request, _| {
        (200, json!({ "title": "The cart is empty", "for": request.authorization }))
    })
}

fn toolbox_table(tracker: &StandIn) -> String {
    format!(
        "[plugins.tickets]\norigins = [{0:?}]\nsettings.url = {0:?}\nsecrets.token.env = 'TRACKER_KEY'\n",
        tracker.url
    )
}

/// `more` goes into the toolbox's table, and may begin others.
fn equip(world: &mut World, tracker: &StandIn, more: &str) {
    world.add_plugin("tickets");
    world.set("TRACKER_KEY", SECRET);
    world.config(&format!("{}\n{}{more}", world.own_config(), toolbox_table(tracker)));
}

fn uses(tool: &str, id: &str) -> Value {
    calls(&format!("mcp__tickets__{tool}"), json!({ "id": id }))
}

fn assert_secret_stayed_out(world: &World) {
    let places = format!("grep -rlF {SECRET} {} || true", world.root.display());
    assert_eq!(world.shell(&places), "");
}

const FOR_GENERAL_TASK: &str = "[plugins.general-task]\ntoolboxes = ['tickets']";
const GENERAL: [&str; 2] = ["--pattern", "general-task"];

#[test]
fn a_bundled_pattern_looks_a_ticket_up_with_a_secret_that_reaches_neither_model_nor_log() {
    for sandbox in ["--sandbox", "--no-sandbox"] {
        let tracker = tracker();
        let mut world = World::scripted(json!([uses("lookup", "T 1"), bash("env"), says("Done.")]));
        equip(&mut world, &tracker, "");
        let granted = world.host(&["plugin", "grant", "general-task", "--toolboxes", "tickets"]);
        holds(granted.exits(0).stderr, &["can leave this machine"]);
        let outcome = world.run(&[&GENERAL[..], &[sandbox]].concat()).ends("completed");
        let heard = tracker.heard();
        assert_eq!(
            (&*heard[0].path, &*heard[0].authorization),
            ("/lookup/T%201", &*format!("Bearer {SECRET}"))
        );
        assert!(world.model_saw("The cart is empty"));
        assert_eq!(outcome["warnings"], json!([]));
        assert_secret_stayed_out(&world);
    }
}

#[test]
fn an_acp_agent_gets_the_same_tools_behind_the_same_gate() {
    for sandbox in ["--sandbox", "--no-sandbox"] {
        let step = |tool: &str| json!({ "tool": tool, "args": { "id": "7", "include": "all" } });
        let mut agent = opencode(json!({ FIX: [step("tickets_lookup"), step("tickets_close")] }));
        let (world, tracker) = (&mut agent.world, tracker());
        equip(world, &tracker, FOR_GENERAL_TASK);
        let outcome = world.run(&[&GENERAL[..], &[sandbox]].concat()).ends("completed");
        assert!(world.model_saw("The cart is empty"));
        assert_eq!(tracker.heard().iter().map(|it| &*it.path).collect::<Vec<_>>(), ["/lookup/7"]);
        holds(&outcome["warnings"], &["mcp__tickets__close"]);
        assert_secret_stayed_out(world);
    }
}

#[test]
fn a_tool_that_may_change_something_needs_approval_unless_the_grant_says_otherwise() {
    let tracker = tracker();
    let mut world = World::scripted(json!([uses("close", "7"), says("Done.")]));
    equip(&mut world, &tracker, FOR_GENERAL_TASK);
    let served = Served::start(&world, &[]);
    let id = served.submit(json!({ "text": FIX, "pattern": "general-task" }));
    wait_until("the question", || !served.task(&id)["question"].is_null());
    holds(
        &served.task(&id)["question"]["text"],
        &["mcp__tickets__close", "does not say that it only reads"],
    );
    world.host(&["answer", &id, "yes"]).refuses(&["`approve` or `deny`"]);
    assert_eq!(tracker.heard().len(), 0);
    world.host(&["approve", &id]).exits(0);
    served.reaches(&id, "completed");

    world.host(&["plugin", "grant", "tickets", "--unasked", "shut"]).refuses(&["no tool \"shut\""]);
    world.host(&["plugin", "grant", "tickets", "--unasked", "close"]).exits(0);
    world.script(json!([uses("close", "8"), says("Done.")]));
    world.run(&GENERAL).ends("completed");
    assert_eq!(tracker.took("/close/7").len() + tracker.took("/close/8").len(), 2);
}

#[test]
fn a_plan_gets_only_the_tools_that_it_lists_and_is_granted() {
    let tracker = tracker();
    let mut world = World::scripted(json!([uses("lookup", "7"), says("Done.")]));
    world.add_probe("probe");
    let probe =
        "[plugins.probe]\ntools = ['mcp__tickets__lookup']\nsettings.tools = ['mcp__tickets__*']";
    equip(&mut world, &tracker, probe);
    world.run(&["--pattern", "probe"]).ends("completed");
    assert_eq!(world.events("spawned")[0]["tools"], json!(["mcp__tickets__lookup"]));
    assert!(world.model_saw("The cart is empty") && !world.model_saw("mcp__tickets__close"));

    world.host(&["plugin", "revoke", "tickets"]).exits(0);
    holds(&world.run(&["--pattern", "probe"]).ends("failed")["summary"], &["plugin grant tickets"]);
}

#[test]
fn a_fault_of_a_tool_is_only_that_calls_error() {
    let bad_input = calls("mcp__tickets__act", json!({ "id": 7 }));
    let turns =
        [bad_input, uses("act", "spin"), uses("act", "flood"), uses("act", "trap"), says("Done.")];
    let mut world = World::scripted(json!(turns));
    equip(&mut world, &tracker(), &format!("limits.call-timeout = '1s'\n{FOR_GENERAL_TASK}"));
    world.run(&GENERAL).ends("completed");
    for error in ["string", "timed out after 1s", "more than 100000 bytes", "it trapped"] {
        assert!(world.model_saw(error), "{error}");
    }
    assert_eq!(world.plugin("tickets")["status"], "failing");
}

#[test]
fn a_toolbox_that_is_added_or_changed_under_serve_serves_the_next_run() {
    let tracker = tracker();
    let mut world = World::scripted(json!([
        uses("act", "a"),
        says("Done."),
        uses("greet", "b"),
        says("Done.")
    ]));
    world.set("TRACKER_KEY", SECRET);
    let served = Served::start(&world, &[]);
    world.config(&format!("{}{FOR_GENERAL_TASK}", toolbox_table(&tracker)));
    world.host(&["plugin", "install", test_plugin("tickets").to_str().unwrap()]).exits(0);
    for tool in ["act", "greet"] {
        world.config(&format!(
            "{}settings.third = '{tool}'\n{FOR_GENERAL_TASK}",
            toolbox_table(&tracker)
        ));
        wait_until("the toolbox", || served.plugin("tickets")["tools"][2]["name"] == tool);
        served.reaches(
            &served.submit(json!({ "text": FIX, "pattern": "general-task" })),
            "completed",
        );
        assert!(world.model_saw(&format!("{tool} for {FIX}")));
    }
}

#[test]
fn a_toolbox_is_shown_with_its_tools_and_refused_with_a_bad_one() {
    let (world, file) = (World::new(), test_plugin("tickets"));
    let file = file.to_str().unwrap();
    let shown = world.plain(&["plugin", "check", file]).exits(0).stdout;
    holds(shown, &["lookup (says that it only reads)", "close (may change things, so each call"]);
    world.host(&["plugin", "install", file, "--name", "hermes"]).refuses(&["a toolbox's name"]);
    world.config("plugins.tickets.settings.third = 'a,Bash'");
    world.host(&["plugin", "install", file]).refuses(&["a,Bash", "needs a name"]);
}
