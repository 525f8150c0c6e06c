//! These tests try the sandbox's limits, with a real component on both sides of each.

use std::time::Duration;

use crate::guest::{GUEST, Guest};
use crate::rig::{Rig, assert_broken, assert_works, holds};
use hermes_config::SandboxLimits;
use hermes_core::pattern::Brief;

/// `within` and `past` are instructions that run in a call.
async fn assert_call_limit(limit: &str, within: &str, past: &str, complaint: &str) {
    let rig = Rig::new();
    rig.configure(limit);
    let claim = async |on_classify| {
        let plugin = rig.install(&Guest { on_classify, ..GUEST }.build()).await;
        plugin.pattern().unwrap().classify(&Brief::new("id", "a task")).await
    };
    assert_eq!(claim(within).await.unwrap().unwrap().confidence, GUEST.confidence);
    holds(&claim(past).await.unwrap_err(), &[complaint]);
}

/// `within` and `past` are fields of the module, which take effect when it is loaded.
async fn assert_load_limit(limit: &str, within: &str, past: &str, complaint: &str) {
    let rig = Rig::new();
    rig.configure(limit);
    assert_works(&rig.install(&Guest { fields: within, ..GUEST }.build()).await);
    assert_broken(&rig.install(&Guest { fields: past, ..GUEST }.build()).await, &[complaint]);
}

#[tokio::test]
async fn time_is_limited_for_loops_and_instantiation() {
    let limit = "limits.call-timeout = '500ms'";
    let starts = |body: &str| format!("(func $f {body}) (start $f)");
    assert_call_limit(limit, "", "(loop br 0)", "timed out after 500ms").await;
    assert_load_limit(limit, &starts(""), &starts("(loop br 0)"), "timed out").await;
    assert_eq!(SandboxLimits::default().call_timeout(true), Duration::from_secs(2));
}

#[tokio::test]
async fn memory_is_limited_over_all_memories_and_tables() {
    let takes = |bytes: u32| format!("(drop (memory.grow (i32.const {})))", bytes >> 16);
    let (smaller, complaint) = ("limits.memory-bytes = 4000000", "limits.memory-bytes");
    assert_call_limit("", &takes(50_000_000), &takes(70_000_000), complaint).await;
    assert_call_limit(smaller, &takes(1_000_000), &takes(5_000_000), "4000000 bytes").await;
    assert_load_limit("", &"(memory 90)".repeat(10), &"(memory 110)".repeat(10), complaint).await;
    let grows = |by: u32| {
        format!(
            "(table $t 1 funcref) (func $f (drop (table.grow $t (ref.null func) (i32.const {by})))) (start $f)"
        )
    };
    assert_load_limit("", &grows(50_000), &grows(9_000_000), complaint).await;
}

#[tokio::test]
async fn a_guests_shape_is_limited_to_what_the_pool_holds() {
    let (memory, table) = ("(memory 1)", "(table 1 funcref)");
    assert_load_limit("", &memory.repeat(15), &memory.repeat(16), "memories").await;
    assert_load_limit("", &table.repeat(16), &table.repeat(17), "tables").await;
    assert_load_limit("", "(table 100000 funcref)", "(table 100001 funcref)", "100000").await;
}

#[tokio::test]
async fn file_size_and_compile_time_are_limited() {
    let (rig, wasm) = (Rig::new(), GUEST.build());
    rig.configure(&format!("limits.file-bytes = {}", wasm.len()));
    assert_works(&rig.install(&wasm).await);
    rig.configure(&format!("limits.file-bytes = {}", wasm.len() - 1));
    assert_broken(&rig.load().await, &["limits.file-bytes"]);

    // A real pattern takes long enough to compile, however late a busy machine notices the limit.
    rig.configure("limits.compile-timeout = '1ms'");
    let uncached = rig.install(include_bytes!("../../bundled/general-task.wasm")).await;
    assert_broken(&uncached, &["limits.compile-timeout"]);
    rig.configure("");
    assert_works(&rig.load().await);
}
