//! This pattern is for the tests. Its settings say what it asks for and what mischief it gets up
//! to.
//!
//! `on-describe`, `on-classify`, `on-prepare`, `on-call` and `on-finish` each name an act (see
//! [`act`]). `claims` is a word that a task must hold, and `confidence`, `tools`, `cost`, `model`,
//! `runner`, `text` and `prompt` set what it returns. `extra` and `hints` are tables for its manifest
//! and its plans. Its system prompt ends with the parameters that it was given.

use std::collections::BTreeMap;
use std::hint::black_box;
use std::io::Write;
use std::sync::atomic::{AtomicU32, Ordering};

use hermes_plugin_sdk::{
    About, Advice, Claim, Level, Manifest, MemoryHit, Pattern, Plan, Step, Task, ToolCall, Watcher,
    log, setting,
};
use wasi::http::types::Fields;

wit_bindgen::generate!({
    path: "../../wit",
    inline: "package hermes:probe; world probe {
        import wasi:http/outgoing-handler@0.2.12;
        import wasi:random/random@0.2.12;
    }",
    world: "hermes:probe/probe",
    generate_all,
});

pub struct Probe;

hermes_plugin_sdk::export_pattern!(Probe);
hermes_plugin_sdk::export_watcher!(Probe);

impl About for Probe {
    fn describe() -> Manifest {
        Manifest {
            name: "calls-itself-something-else".into(),
            version: "0.3.0".into(),
            description: act("on-describe"),
            tools: tools(),
            max_cost_usd: number("cost"),
            http_origins: Vec::new(),
            secrets: Vec::new(),
            extra: table("extra"),
        }
    }
}

impl Pattern for Probe {
    fn classify(task: Task) -> Option<Claim> {
        let reasoning = act("on-classify");
        let confidence = number("confidence").unwrap_or(0.99) as f32;
        let claims = task.text.contains(&setting("claims").unwrap_or_default());
        claims.then_some(Claim { confidence, reasoning })
    }

    fn prepare(task: Task, past: Vec<MemoryHit>) -> Result<Plan, String> {
        let report = act("on-prepare");
        if report == "decline" {
            return Err("nothing to do here".into());
        }
        let report =
            if report == "context" { format!("{} {:?}", task.id, task.context) } else { report };
        let hint = |key: &str| setting(key).map(|value| (key.to_owned(), value));
        let params = task.context.iter().filter(|(key, _)| key.starts_with("param."));
        let params: String = params.map(|(key, value)| format!("\n{key}={value}")).collect();
        Ok(Plan {
            prompt: setting("prompt").unwrap_or(task.text),
            system_prompt: past.iter().fold(report, |all, hit| all + "\n" + &hit.body) + &params,
            allowed_tools: setting("plan-tools").map_or_else(tools, |list| parse_list(&list)),
            max_cost_usd: setting("plan-cost").map_or(number("cost"), |cost| cost.parse().ok()),
            hints: [hint("model"), hint("runner")]
                .into_iter()
                .flatten()
                .chain(table("hints"))
                .collect(),
        })
    }
}

impl Watcher for Probe {
    fn before_call(_: Task, call: ToolCall, steps: Vec<Step>, notes: String) -> (Advice, String) {
        let notes = format!("{notes}{}[{} {:?}]", outputs(&steps), call.tool, call.context);
        (advice(&act("on-call"), &notes), notes)
    }

    fn before_finish(_: Task, _: String, steps: Vec<Step>, notes: String) -> (Advice, String) {
        let notes = notes + &outputs(&steps);
        (advice(&act("on-finish"), &notes), notes)
    }
}

fn outputs(steps: &[Step]) -> String {
    steps.iter().map(|step| format!("<{}>", step.output)).collect()
}

fn advice(report: &str, notes: &str) -> Advice {
    match report {
        "nudge" => Advice::Nudge("the probe objects".into()),
        "confirm" => Advice::Confirm("may the probe go on?".into()),
        "stop" => Advice::Stop(format!("the probe saw {notes}")),
        _ => Advice::Proceed,
    }
}

/// Performs the act that a setting names, such as `sleep 500`, and reports on it.
fn act(key: &str) -> String {
    let Some(order) = setting(key) else {
        return setting("text").unwrap_or_else(|| "probe".into());
    };
    let (name, argument) = order.split_once(' ').unwrap_or((&order, ""));
    let amount: usize = argument.parse().unwrap_or(0);
    match name {
        "spin" => loop {
            black_box(());
        },
        "trap" => panic!("on purpose"),
        "sleep" => std::thread::sleep(std::time::Duration::from_millis(amount as u64)),
        "allocate" => drop(black_box(vec![1_u8; amount])),
        "recurse" => drop(black_box(recurse(amount).to_string())),
        "return" => return "x".repeat(amount),
        "log" => (0..amount).for_each(|_| log(Level::Debug, &"x".repeat(1024))),
        "warn" => log(Level::Warn, argument),
        "print" => (0..amount).for_each(|_| {
            std::io::stdout().write_all(&[b'\n'; 1024]).expect("stdout is full");
        }),
        "pollables" => (0..amount).for_each(|_| {
            std::mem::forget(wasi::clocks::monotonic_clock::subscribe_duration(1));
        }),
        "header-sets" => (0..amount).for_each(|_| std::mem::forget(header_set(8 << 10))),
        "header-bytes" => drop(header_set(amount)),
        "random" => drop(wasi::random::random::get_random_bytes(amount as u64)),
        "count" => return format!("call {}", CALLS.fetch_add(1, Ordering::Relaxed) + 1),
        "env" => return format!("{} variables", std::env::vars().count()),
        "read" => return format!("{:?}", std::fs::read_to_string(argument)),
        "write" => return format!("{:?}", std::fs::write(argument, "x")),
        "connect" => return format!("{:?}", std::net::TcpStream::connect(argument).map(drop)),
        #[cfg(feature = "dials")]
        "fetch" => return fetch(argument),
        _ => {}
    }
    name.into()
}

static CALLS: AtomicU32 = AtomicU32::new(0);

#[inline(never)]
fn recurse(depth: usize) -> usize {
    match depth {
        0 => 0,
        _ => recurse(depth - 1).rotate_left(3) ^ depth,
    }
}

fn header_set(bytes: usize) -> Fields {
    Fields::from_list(&[("x-filler".into(), vec![b'x'; bytes])]).expect("the header is refused")
}

#[cfg(feature = "dials")]
fn fetch(authority: &str) -> String {
    use wasi::http::types::{OutgoingRequest, Scheme};

    let request = OutgoingRequest::new(Fields::new());
    request.set_scheme(Some(&Scheme::Http)).expect("a valid scheme");
    request.set_authority(Some(authority)).expect("a valid authority");
    request.set_path_with_query(Some("/")).expect("a valid path");
    match wasi::http::outgoing_handler::handle(request, None) {
        Ok(response) => {
            response.subscribe().block();
            format!("{:?}", response.get())
        }
        Err(error) => format!("{error:?}"),
    }
}

fn number(key: &str) -> Option<f64> {
    setting(key)?.parse().ok()
}

fn tools() -> Vec<String> {
    parse_list(&setting("tools").unwrap_or_else(|| r#"["Read", "Grep", "Glob"]"#.into()))
}

fn table(key: &str) -> Vec<(String, String)> {
    let json = setting(key).unwrap_or_else(|| "{}".into());
    let table: BTreeMap<String, String> = serde_json::from_str(&json).expect("a table of strings");
    table.into_iter().collect()
}

fn parse_list(json: &str) -> Vec<String> {
    serde_json::from_str(json).expect("a JSON list of strings")
}
