//! Nothing that a pattern returns reaches the host unchecked.

use std::sync::Arc;

use async_trait::async_trait;

use crate::guest::{GUEST, Guest};
use crate::rig::{Rig, holds};
use hermes_core::pattern::{Brief, Claim, MemoryHit, Pattern};
use hermes_core::plan::Plan;
use hermes_wasm::Guarded;

struct Planning(Plan);

#[async_trait]
impl Pattern for Planning {
    async fn classify(&self, _: &Brief) -> Result<Option<Claim>, String> {
        Ok(None)
    }

    async fn prepare(&self, _: &Brief, _: &[MemoryHit]) -> Result<Plan, String> {
        Ok(self.0.clone())
    }
}

#[tokio::test]
async fn a_confidence_runs_from_zero_to_one() {
    let rig = Rig::new();
    for confidence in ["nan", "1.5", "-0.1", "inf"] {
        let on_classify = &format!(
            "(i32.store (i32.const 80) (i32.const 1))
             (f32.store (i32.const 84) (f32.const {confidence})) (return (i32.const 80))"
        );
        let plugin = rig.install(&Guest { on_classify, ..GUEST }.build()).await;
        let claim = plugin.pattern().unwrap().classify(&Brief::new("id", "a task")).await;
        holds(&claim.unwrap_err(), &["not from 0 to 1"]);
    }
}

#[tokio::test]
async fn a_plan_needs_a_prompt_real_tools_and_a_real_amount() {
    let prepare = async |prompt, tool, cost| {
        let mut plan = Plan::new(prompt, &[tool]);
        plan.max_cost_usd = Some(cost);
        Guarded::new(Arc::new(Planning(plan))).prepare(&Brief::new("id", "a task"), &[]).await
    };
    prepare("go", "Read", 1.0).await.unwrap();
    for (prompt, tool, cost, complaint) in [
        ("go", "Read", f64::NAN, "cost cap"),
        ("go", "Read", -1.0, "cost cap"),
        ("go", "Read,Bash", 1.0, "its tools"),
        ("go", "--bare", 1.0, "its tools"),
        ("go", "Bash(*)", 1.0, "its tools"),
        ("go", "default", 1.0, "its tools"),
        (" ", "Read", 1.0, "prompt is empty"),
    ] {
        holds(&prepare(prompt, tool, cost).await.unwrap_err(), &[complaint]);
    }
}
