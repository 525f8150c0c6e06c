//! These tests do the host's job through library calls, with a native pattern and runner.

use std::sync::{Arc, Mutex};

use hermes_host::*;
use serde_json::json;

use crate::support::script::{reads, says};
use crate::support::{Running, World, built, holds};

struct Greeter;

#[async_trait]
impl Pattern for Greeter {
    async fn classify(&self, task: &Brief) -> Result<Option<Claim>, String> {
        Ok(task.text.starts_with("greet").then(|| Claim::new(0.9, "a greeting")))
    }

    async fn prepare(&self, task: &Brief, _: &[MemoryHit]) -> Result<Plan, String> {
        Ok(Plan::new(&task.text, &["Bash"]))
    }
}

/// This runner asks for one call, waits for a message, and finishes with all that it was told.
struct Echo;

#[async_trait]
impl Runner for Echo {
    async fn run(&self, spec: &RunSpec, link: &mut Link) -> Result<(), String> {
        let call = ToolCall::new("1", "Bash", json!({ "command": "npm publish" }));
        link.report(AgentEvent::Permission(call)).await;
        let decision = link.command().await;
        link.report(AgentEvent::Cost(0.25)).await;
        if let Some(AgentCommand::Tell(message)) = link.command().await {
            link.report(AgentEvent::Delivered).await;
            link.report(AgentEvent::Finished(format!("{} {decision:?} {message}", spec.prompt)))
                .await;
        }
        Ok(())
    }
}

struct Agreeable;

#[async_trait]
impl Approver for Agreeable {
    async fn answer(&self, _: &Question) -> Answer {
        Answer::new(true, "the test")
    }
}

#[tokio::test]
async fn an_embedder_runs_follows_nudges_and_stops_tasks() {
    let (world, kinds) = (World::new(), Arc::new(Mutex::new(Vec::new())));
    let seen = kinds.clone();
    let host = Orchestrator::builder()
        .home(&world.home)
        .pattern("greeter", Manifest::new(&["Bash"], 1.0), Greeter)
        .runner("echo", Echo)
        .approver(Agreeable)
        .observer(move |progress| {
            if let Progress::Recorded(event) = progress {
                seen.lock().unwrap().push(event.kind.clone());
            }
        })
        .build()
        .unwrap();
    let mut task = Task::new("greet the world", &world.dir);
    task.runner = Some("echo".into());
    let once_it_spends = |act: fn(&Control)| {
        let control = Control::new();
        control.clone().observer(move |progress| {
            if let Progress::Agent(AgentEvent::Cost(_)) = progress {
                act(&control);
            }
        })
    };

    let outcome = host
        .run_with(task.clone(), &once_it_spends(|it| assert!(it.nudge("hurry"))))
        .await
        .unwrap();
    assert_eq!(
        (outcome.status, &*outcome.pattern, outcome.cost_usd),
        (Status::Completed, "greeter", Some(0.25))
    );
    holds(outcome.summary, &["greet the world", "Allow", "Supervisor: the operator says: hurry"]);
    assert_eq!(
        *kinds.lock().unwrap(),
        ["classified", "gated", "spawned", "gated", "intervened", "completed"]
    );

    let control = once_it_spends(Control::stop);
    assert_eq!(host.run_with(task.clone(), &control).await.unwrap().status, Status::Aborted);
    assert!(matches!(host.run_with(task, &control).await, Err(Error::Usage(_))));
    assert!(matches!(host.run(Task::new("", &world.dir)).await, Err(Error::Usage(_))));
}

#[test]
fn the_embedding_example_runs_its_own_pattern_on_the_real_agent() {
    let mut world = World::scripted(json!([reads("calc.py"), says("It subtracts.")])).bare();
    world.set(
        "PATH",
        &format!(
            "{}:{}:{}",
            built("tools/claude").display(),
            built("debug").display(),
            std::env::var("PATH").unwrap()
        ),
    );
    let mut example = world.program(built("debug/examples/embed"));
    let done = Running::start(example.arg("explain calc.py")).finish().exits(0);
    assert_eq!(done.stdout, "completed by explain: \"It subtracts.\"\n");
    assert!(world.model_saw("five sentences") && world.model_saw("a - b"));
    assert_eq!(world.events("spawned")[0]["sandboxed"], true);
}

/// This runner finishes at once.
struct Idle;

#[async_trait]
impl Runner for Idle {
    async fn run(&self, _: &RunSpec, link: &mut Link) -> Result<(), String> {
        link.report(AgentEvent::Finished("Nothing to do.".into())).await;
        Ok(())
    }
}

/// A listener notes the kind of each event that it gets.
#[derive(Clone, Default)]
struct Listener(Arc<Mutex<Vec<String>>>);

#[async_trait]
impl Memory for Listener {
    async fn remember(&self, event: &Event) -> Result<(), String> {
        self.status(event, "").await
    }

    async fn retrieve(&self, _: &str, _: &Brief, _: u32) -> Result<Vec<MemoryHit>, String> {
        Ok(Vec::new())
    }
}

#[async_trait]
impl Channel for Listener {
    async fn status(&self, event: &Event, _: &str) -> Result<(), String> {
        self.0.lock().unwrap().push(event.kind.clone());
        Ok(())
    }

    async fn firehose(&self, _: &[Event]) -> Result<(), String> {
        Ok(())
    }
}

#[tokio::test]
async fn a_memory_and_a_channel_may_have_one_name() {
    for is_memory_first in [true, false] {
        let (world, memory, channel) = (World::new(), Listener::default(), Listener::default());
        let host = Orchestrator::builder().home(&world.home).runner("claude", Idle);
        let host = match is_memory_first {
            true => host.memory("x", memory.clone()).channel("x", channel.clone()),
            false => host.channel("x", channel.clone()).memory("x", memory.clone()),
        };
        let mut task = Task::new("what does calc.py do?", &world.dir);
        task.sandbox = Some(false);
        let host = host.build().unwrap();
        host.run(task).await.unwrap();
        host.flush(std::time::Duration::from_secs(60)).await;
        for listener in [memory, channel] {
            holds(&*listener.0.lock().unwrap(), &["completed"]);
        }
    }
}
