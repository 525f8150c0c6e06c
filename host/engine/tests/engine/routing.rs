//! These tests cover the one rule of the vote, and what takes a task that no pattern claims.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tokio::sync::Barrier;

use crate::agent::{Turn, says};
use crate::guest::{GUEST, Guest, version};
use crate::host::{FIX, Host, as_it_is, with_pattern};
use crate::project::holds;
use hermes_core::pattern::{Brief, Claim, MemoryHit, Pattern};
use hermes_core::plan::Plan;
use hermes_core::task::Task;
use hermes_wasm::PluginStatus;

const UNCLAIMED: &str = "water the plants";

fn bundled(turns: &[Turn]) -> Host {
    Host::bundled(turns, |builder| builder)
}

fn as_general_task(text: &str) -> impl Fn(&mut Task) {
    move |task| (task.text, task.pattern) = (text.into(), Some("general-task".into()))
}

#[tokio::test]
async fn a_granted_claim_beats_an_ungranted_one_and_then_the_most_confident_wins() {
    let host = bundled(&[]);
    let (granted, fallback) = ("plugins.guest.tools = []", "fallback-pattern = 'guest'");
    for (config, confidence, wins, is_passed_over) in [
        ("", 0.01, false, false),
        (granted, 0.01, false, false),
        ("", 1.0, false, true),
        (granted, 1.0, true, false),
        (fallback, 0.0, false, false),
    ] {
        host.configure(config);
        host.add_plugin("guest", &Guest { confidence, ..GUEST }.build());
        for (task, bundled) in [
            (FIX, "hermes-bug-fix"),
            ("refactor the parser module", "code-change"),
            ("review this branch", "code-review"),
            ("upgrade the dependencies", "dependency-upgrade"),
        ] {
            let (route, winner) = (host.route(task).await, if wins { "guest" } else { bundled });
            assert_eq!(route.pattern, winner, "{task} at {confidence} with {config}");
            assert_eq!(route.reasoning.contains("passed over"), is_passed_over, "{route:?}");
        }
    }
    host.configure("fallback-pattern = 'general-task'");
    host.add_plugin("guest", &Guest { confidence: 0.01, ..GUEST }.build());
    assert_eq!(host.route(UNCLAIMED).await.pattern, "guest");
}

#[tokio::test]
async fn an_ungranted_pattern_cannot_take_over_routing() {
    let host = bundled(&[]);
    for name in ["zeal", "ardour"] {
        host.add_plugin(name, &GUEST.build());
    }
    let route = host.route(FIX).await;
    assert_eq!(route.pattern, "hermes-bug-fix");
    holds(route.reasoning, &["zeal (0.99) was passed over", "plugin grant zeal --requested"]);
    assert_eq!(host.route(UNCLAIMED).await.pattern, "ardour");

    for (table, winner) in
        [("", "zeal"), ("weight = 0.1", "hermes-bug-fix"), ("disabled = true", "hermes-bug-fix")]
    {
        host.configure(&format!("[plugins.zeal]\ntools = ['Read']\n{table}"));
        assert_eq!(host.route(FIX).await.pattern, winner, "{table}");
    }
    let config = host.services.config.load().unwrap();
    let zeal = host.services.registry.find("zeal", &config).await.unwrap();
    assert_eq!(zeal.status().0, PluginStatus::Disabled);
}

#[tokio::test]
async fn a_route_never_says_that_a_claimed_task_is_unclaimed() {
    let (host, review) = (bundled(&[]), "review this branch");
    host.complete(as_general_task(review)).await;
    assert_eq!(host.route(review).await.pattern, "code-review");

    host.configure("runner = 'codex'\nplugins.code-change.disabled = true");
    let route = host.route(review).await;
    assert_eq!(route.pattern, "general-task");
    holds(
        route.reasoning,
        &["no pattern that can run claims it, but the operator", "code-review (0.", "runner codex"],
    );
}

#[tokio::test]
async fn naming_a_pattern_teaches_the_router() {
    let host = bundled(&[]);
    host.complete(as_general_task("rotate the staging certificates")).await;
    let route = host.route("rotate the production certificates").await;
    assert_eq!(route.pattern, "general-task");
    holds(route.reasoning, &["operator chose", "the similar task"]);
    assert_eq!(host.route("rotate the holiday photos").await.pattern, "unknown");
}

#[tokio::test]
async fn an_agent_picks_before_the_fallback_takes_a_task() {
    for (answer, pattern) in [("code-question", "code-question"), ("none", "general-task")] {
        let host = bundled(&[Turn { cost_usd: 0.05, ..says(answer) }]);
        host.configure("route-with-agent = true\nfallback-pattern = 'general-task'");
        holds(host.route(UNCLAIMED).await.reasoning, &["if no agent picks another"]);
        let outcome = host.complete(|task| task.text = UNCLAIMED.into()).await;
        assert_eq!((&*outcome.pattern, outcome.cost_usd), (pattern, Some(0.15)));
    }
}

#[tokio::test]
async fn a_pattern_that_keeps_failing_is_set_aside() {
    let host = Host::new(&[]);
    host.add_plugin("trapping", &Guest { on_classify: "unreachable", ..GUEST }.build());
    host.configure("plugins.trapping = { tools = ['Read'], weight = 2 }");
    for _ in 0..10 {
        assert_eq!(host.route(FIX).await.pattern, "fixer");
    }
    let warnings = host.said();
    assert_eq!(warnings.len(), 3, "{warnings:?}");
    holds(&warnings[2], &["trapping loses this vote", "set aside"]);
}

#[tokio::test]
async fn a_broken_file_is_named_and_takes_no_task_from_the_others() {
    let host = Host::new(&[]);
    host.add_plugin("junk", b"junk");
    assert_eq!(host.route(FIX).await.pattern, "fixer");
    holds(host.said().concat(), &["junk is broken", "not a WebAssembly file"]);
}

/// This pattern makes its claim only while another one is being asked too.
struct Meeting(Arc<Barrier>);

#[async_trait]
impl Pattern for Meeting {
    async fn classify(&self, _: &Brief) -> Result<Option<Claim>, String> {
        let met = tokio::time::timeout(Duration::from_secs(60), self.0.wait()).await;
        met.map_err(|_| "it was asked alone")?;
        Ok(Some(Claim::new(1.0, "both were asked")))
    }

    async fn prepare(&self, _: &Brief, _: &[MemoryHit]) -> Result<Plan, String> {
        Err("it only votes".into())
    }
}

#[tokio::test]
async fn patterns_classify_at_the_same_time() {
    let both = Arc::new(Barrier::new(2));
    let host = Host::with(&[], move |builder| {
        let builder = with_pattern(builder, "a", Meeting(both.clone()));
        with_pattern(builder, "b", Meeting(both.clone()))
    });
    assert_eq!(host.route(UNCLAIMED).await.reasoning, "both were asked");
}

#[tokio::test]
async fn swapping_a_plugins_file_loses_no_task() {
    let (host, wasm) = (Host::new(&[]), GUEST.build());
    host.add_plugin("guest", &wasm);
    host.configure("plugins.guest.tools = ['Read']");
    let (registry, config) = (host.services.registry.clone(), &host.services.config);
    tokio::spawn(registry.keep_fresh(config.home.clone(), &config.load().unwrap()).await.unwrap());
    let swap = async {
        // The host may also find a file that is only half written.
        let half = wasm[..wasm.len() / 2].to_vec();
        for bytes in [version(&wasm, 1), version(&wasm, 2), half].iter().cycle() {
            host.add_plugin("guest", bytes);
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    let work = async {
        // Tasks go on until the host has both taken up a new version and met a broken one.
        let mut said = String::new();
        while !(said.contains("guest is ready") && said.contains("goes on serving")) {
            let outcome = host.complete(as_it_is).await;
            assert_eq!(outcome.pattern, "guest");
            said += &host.said().concat();
        }
    };
    tokio::select! {
        () = swap => unreachable!("the swaps never end"),
        ended = tokio::time::timeout(Duration::from_secs(60), work) => ended.unwrap(),
    }
}
