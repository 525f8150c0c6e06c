//! What takes effect is what is both requested and granted, to this very plugin.

use std::fs;
use std::sync::Arc;
use std::time::Duration;

use crate::guest::{GUEST, Guest, version};
use crate::rig::Rig;
use hermes_core::pattern::Brief;
use hermes_wasm::{Grantee, Plugin};

fn has_bash(plugin: &Plugin) -> bool {
    plugin.grant().tools.iter().any(|tool| tool == "Bash")
}

/// The time limit only turns a hang into a failure.
async fn wait_until(what: &str, condition: impl AsyncFn() -> bool) {
    let wait = async {
        while !condition().await {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    let waited = tokio::time::timeout(Duration::from_secs(60), wait).await;
    assert!(waited.is_ok(), "gave up waiting for {what}");
}

#[tokio::test]
async fn the_cost_cap_is_at_most_the_grants() {
    let rig = Rig::new();
    for (max_cost_usd, grant, cap) in [
        (None, "", 0.5),
        (Some(9.0), "", 0.5),
        (Some(0.2), "", 0.2),
        (None, "max-cost-usd = 3", 3.0),
    ] {
        rig.configure(grant);
        let plugin = rig.install(&Guest { max_cost_usd, ..GUEST }.build()).await;
        let plan = plugin.pattern().unwrap().prepare(&Brief::new("id", "a task"), &[]).await;
        let allowance = plugin.grant().allow(&plan.unwrap(), None);
        assert_eq!(allowance.cost_cap_usd, cap, "{max_cost_usd:?} with {grant:?}");
    }
}

#[tokio::test]
async fn a_serving_host_ends_a_handwritten_grant_with_its_file() {
    let (rig, wasm) = (Rig::new(), GUEST.build());
    rig.install(&wasm).await;
    let serving = Arc::new(rig.registry());
    tokio::spawn(serving.clone().keep_fresh(rig.home.clone(), &rig.config()).await.unwrap());
    let served = async || serving.find("odd", &rig.config()).await.ok();

    rig.configure("tools = ['Read', 'Bash']");
    let note = rig.home.installs().join("odd/.seen.json");
    wait_until("the note of it", async || note.exists()).await;
    assert!(has_bash(&served().await.unwrap()));
    fs::remove_file(rig.file()).unwrap();
    wait_until("its removal", async || served().await.is_none()).await;
    fs::write(rig.file(), version(&wasm, 1)).unwrap();
    wait_until("the new plugin", async || served().await.is_some()).await;
    let namesake = rig.load().await;
    assert!(!has_bash(&served().await.unwrap()) && !has_bash(&namesake));

    Grantee::of(&rig.home.installs(), "odd").appoint(&namesake).unwrap();
    assert!(has_bash(&served().await.unwrap()));
}
