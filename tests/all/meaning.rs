//! These tests cover search by meaning, with a real model and with endpoints that misbehave.

use std::fs;
use std::net::TcpListener;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};

use crate::support::script::*;
use crate::support::{Done, Heard, Running, Served, StandIn, World, built, holds, rig, wait_until};

const FILE: &str = "../host home/memory.jsonl";

/// Serves all-MiniLM-L6-v2 until the result is dropped.
fn real_model(world: &World) -> Running {
    let mut command = Command::new(built("tools/embedding/bin/python"));
    let mut server =
        Running::start(command.arg(rig("embedding_server.py")).arg(built("tools/minilm")));
    configure(world, &format!("http://127.0.0.1:{}/v1", server.first_line()), "all-minilm");
    server
}

/// The timeout is one that a loaded machine does not reach.
fn configure(world: &World, url: &str, model: &str) {
    world.config(&format!("[embeddings]\nurl = '{url}'\nmodel = '{model}'\ntimeout = '2m'\n"));
}

fn remember(world: &World, tasks: &[(&str, &str)]) {
    let mut file = world.read(FILE);
    for (id, text) in tasks {
        let payload = json!({ "pattern": "hermes-bug-fix", "taskText": text });
        let time = "2026-01-01T00:00:00Z";
        let event =
            json!({ "taskId": id, "kind": "completed", "payload": payload, "occurredAt": time });
        file += &format!("{event}\n");
    }
    world.write(FILE, &file);
}

fn search(world: &World, text: &str) -> Done {
    world.host(&["memory", "search", text]).exits(0)
}

fn best(done: &Done) -> String {
    done.stdout.parse::<Value>().unwrap()[0]["taskId"].as_str().unwrap().into()
}

/// Acts as a model that knows pets from vehicles. It answers in reverse order, which the indexes
/// allow.
fn two_topics(request: &Heard, is_swapped: bool) -> (u16, Value) {
    let item = |(index, text): (usize, &Value)| {
        let has =
            |words: [&str; 2]| f32::from(words.iter().any(|it| text.to_string().contains(it)));
        let mut vector = [has(["dog", "puppy"]), has(["truck", "lorry"]), 0.1];
        vector.rotate_left(is_swapped.into());
        json!({ "index": index, "embedding": vector })
    };
    let texts = request.body["input"].as_array().unwrap();
    (200, json!({ "data": Value::from_iter(texts.iter().enumerate().map(item).rev()) }))
}

fn pets_and_vehicles() -> World {
    let world = World::faked(held(1));
    remember(&world, &[("pet", "walk my dog"), ("vehicle", "wash my truck"), ("last", "tidy up")]);
    world
}

fn times_sent(endpoint: &StandIn, text: &str) -> usize {
    endpoint.heard().iter().filter(|it| it.body["input"].to_string().contains(text)).count()
}

#[test]
fn the_real_model_finds_a_task_that_shares_no_word_and_words_still_count() {
    let world = World::new();
    remember(
        &world,
        &[
            ("login", "users cannot sign in with their password"),
            ("slow", "the report page takes ages to load"),
            ("code", "crash with E4471 in the importer"),
            ("other code", "crash with E9902 in the importer"),
            ("last", "correct a typo in the footer"),
        ],
    );
    let paraphrase = "fix broken login authentication";
    assert_eq!(search(&world, paraphrase).json(), json!([]));
    let _model = real_model(&world);
    for (text, id) in [(paraphrase, "login"), ("sluggish dashboard", "slow"), ("E4471", "code")] {
        let done = search(&world, text);
        assert_eq!((&*best(&done), &*done.stderr), (id, ""), "{text}");
    }
    assert_eq!(search(&world, "translate the invoices into Dutch").json(), json!([]));
    let preview = world.host(&["run", "--dry-run", paraphrase, "--pattern", "hermes-bug-fix"]);
    holds(&preview.json()["systemPrompt"], &["1. Past task: \"users cannot sign in"]);
}

#[test]
fn too_many_requests_are_waited_out() {
    let world = World::new();
    let endpoint = StandIn::start(|request, earlier| match earlier.len() {
        0 | 1 => (429, json!({})),
        _ => two_topics(request, false),
    });
    world.config(&format!("[embeddings]\nurl = '{}/v1'\nmodel = 'm'", endpoint.url));
    remember(&world, &[("old", "walk the dog")]);
    world.host(&["memory", "embed"]).exits(0);
    assert_eq!(times_sent(&endpoint, "walk the dog"), 1);
}

#[test]
fn only_redacted_text_is_sent_and_the_key_stays_with_the_host() {
    let mut world = World::faked(json!([[init(), { "shell": "env > seen" }, success(0.1)]]));
    let endpoint = StandIn::start(|request, _| two_topics(request, false));
    world.config(&format!(
        "[embeddings]\nurl = '{}/v1/embeddings/'\nmodel = 'm'\napi-key = {{ env = 'VECTORS' }}",
        endpoint.url
    ));
    holds(search(&world, "dog").stderr, &["VECTORS, which is not set"]);
    world.set("VECTORS", "open-sesame");
    world.set("DEPLOY_TOKEN", "shapeless-value");
    // The original system redacted nothing, and this secret lies where a text is cut.
    let long = format!("{} shapeless-value", "x".repeat(989));
    remember(&world, &[("old", "walk with ghp_abcdefghijklmnopqrst"), ("long", &long)]);
    world.host(&["run", "fix the bug with shapeless-value and open-sesame"]).ends("completed");
    search(&world, "hum shapeless-value");
    world.host(&["memory", "embed"]).exits(0);
    for text in ["walk with [redacted]", "bug with [redacted] and [redacted]", "hum [redacted]"] {
        assert!(times_sent(&endpoint, text) > 0, "{text}");
    }
    assert_eq!(["shapel", "ghp_", "sesame"].map(|text| times_sent(&endpoint, text)), [0; 3]);
    for Heard { path, authorization, .. } in endpoint.heard() {
        assert_eq!([path, authorization], ["/v1/embeddings", "Bearer open-sesame"]);
    }
    assert!(world.read("seen").contains("PATH=") && !world.read("seen").contains("sesame"));
}

#[test]
fn vectors_are_kept_and_made_again_for_another_model_or_a_damaged_file() {
    let (world, is_swapped) = (pets_and_vehicles(), Arc::new(AtomicBool::new(false)));
    let switch = is_swapped.clone();
    let endpoint =
        StandIn::start(move |request, _| two_topics(request, switch.load(Ordering::SeqCst)));
    let file = world.home.join("memory.vectors");
    let has_been_sent = |times| {
        assert_eq!(["puppy", "lorry"].map(|text| best(&search(&world, text))), ["pet", "vehicle"]);
        assert_eq!(times_sent(&endpoint, "walk my dog"), times);
    };
    configure(&world, &endpoint.url, "one");
    has_been_sent(1);
    fs::remove_file(world.home.join("memory.index")).unwrap();
    has_been_sent(1);
    configure(&world, &endpoint.url, "another");
    has_been_sent(2);
    // Another model may answer to the same name.
    is_swapped.store(true, Ordering::SeqCst);
    has_been_sent(3);
    let whole = fs::read(&file).unwrap();
    fs::write(&file, &whole[..whole.len() - 2]).unwrap();
    has_been_sent(4);
    assert_eq!(fs::read(&file).unwrap(), whole);
    fs::write(&file, "junk ".repeat(99)).unwrap();
    has_been_sent(5);

    // The oldest task's key and vector are the last 15 bytes.
    world.host(&["memory", "forget", "pet"]).exits(0);
    assert_eq!(fs::read(&file).unwrap(), [&whole[..whole.len() - 15], &[0; 15]].concat());
    assert_eq!(world.host(&["memory", "embed"]).json(), json!({ "embedded": 0 }));
}

#[test]
fn a_host_and_a_run_fill_the_cache_while_they_do_other_work() {
    let (world, endpoint) =
        (pets_and_vehicles(), StandIn::start(|request, _| two_topics(request, false)));
    configure(&world, &endpoint.url, "m");
    let served = Served::start(&world, &[]);
    wait_until("the host's filling", || times_sent(&endpoint, "walk my dog") == 1);
    drop(served);

    let many: Vec<String> = (0..100).map(|number| format!("chore {number}.")).collect();
    remember(&world, &Vec::from_iter(many.iter().map(|text| (&**text, &**text))));
    let run = world.start(&["run", "fix the bug"]);
    wait_until("the run's filling", || many.iter().all(|text| times_sent(&endpoint, text) == 1));
    world.write("go", "");
    run.finish().ends("completed");
}

#[test]
fn a_task_with_no_vector_yet_is_found_by_its_words() {
    let (world, endpoint) =
        (pets_and_vehicles(), StandIn::start(|request, _| two_topics(request, false)));
    configure(&world, &endpoint.url, "m");
    assert_eq!(world.host(&["memory", "embed"]).json(), json!({ "embedded": 3 }));
    remember(&world, &[("new", "feed the puppy")]);
    // The test holds the lock, as another process does while it works on the vectors.
    let turn = fs::File::open(world.home.join("locks/vectors")).unwrap();
    turn.lock().unwrap();
    let done = search(&world, "feed a puppy");
    holds(&done.stderr, &["1 of the past tasks", "memory embed"]);
    assert_eq!([&done.json()[0]["taskId"], &done.json()[1]["taskId"]], ["new", "pet"]);
}

#[test]
fn a_text_that_the_endpoint_refuses_holds_up_no_other() {
    let world = pets_and_vehicles();
    let long = format!("a puppy {}", "with spots ".repeat(80));
    remember(&world, &[("long", &long), ("never", "unspeakable")]);
    let endpoint = StandIn::start(|request, _| match request.body["input"].to_string() {
        texts if texts.len() > 300 || texts.contains("unspeakable") => (500, json!("too large")),
        _ => two_topics(request, false),
    });
    configure(&world, &endpoint.url, "m");
    assert_eq!(world.host(&["memory", "embed"]).json(), json!({ "embedded": 5 }));
    assert_eq!(
        ["lorry", "dogs?"].map(|text| search(&world, text).json()[1]["taskId"] == "long"),
        [false, true]
    );
    assert_eq!(best(&search(&world, "lorry")), "vehicle");
}

#[test]
fn a_slow_absent_or_broken_endpoint_means_bm25_and_one_warning() {
    let answers = |status, body: Value| StandIn::start(move |_, _| (status, body.clone()));
    let uneven = json!({ "data": [{ "embedding": [1] }, { "embedding": [1, 2] }] });
    let broken =
        [answers(404, json!("no such model")), answers(200, json!({})), answers(200, uneven)];
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let absent = crate::support::free_address();
    for (url, timeout, cause) in [
        (format!("http://{}", silent.local_addr().unwrap()), "200ms", "within 200ms"),
        (format!("http://{absent}"), "2m", "refused"),
        (broken[0].url.clone(), "2m", "no such model"),
        (broken[1].url.clone(), "2m", "a vector for each text"),
        (broken[2].url.clone(), "2m", "not of one size"),
    ] {
        let world = pets_and_vehicles();
        world.write("go", "");
        let by_words = search(&world, "my truck").stdout;
        world.config(&format!(
            "fallback-pattern = 'general-task'\n[embeddings]\nurl = '{url}'\nmodel = 'm'\ntimeout = '{timeout}'"
        ));
        let searched = search(&world, "my truck");
        assert_eq!(searched.stdout, by_words);
        // A run asks for its examples and for the cache.
        for Done { stderr, .. } in [searched, world.host(&["run", "hum"]).exits(0)] {
            assert_eq!(stderr.matches("warning").count(), 1, "{stderr}");
            holds(stderr, &["BM25", cause, "[embeddings]"]);
        }
    }
}

#[test]
fn a_bad_setting_is_refused_with_its_cure() {
    let world = World::new();
    world.host(&["memory", "embed"]).refuses(&["[embeddings]", "`url`"]);
    for (table, cure) in [
        ("url = 'localhost:11434'\nmodel = 'm'", "http://127.0.0.1:11434/v1"),
        ("url = 'http://me:pw@127.0.0.1'\nmodel = 'm'", "api-key"),
        ("url = 'http://127.0.0.1'", "model"),
        ("url = 'http://127.0.0.1'\nmodel = ' '", "all-minilm"),
        ("url = 'http://127.0.0.1'\nmodle = 'm'", "Did you mean \"model\""),
        ("url = 'http://127.0.0.1'\nmodel = 'm'\ntimeout = 0", "above 0"),
        ("url = 'http://127.0.0.1'\nmodel = 'm'\napi-key = 'k'", "env = "),
    ] {
        world.config(&format!("[embeddings]\n{table}"));
        world.host(&["memory", "search", "x"]).refuses(&[cure]);
    }
}

#[test]
fn a_trial_of_eval_makes_no_vector_again_and_leaves_the_real_ones_alone() {
    let (world, endpoint) =
        (pets_and_vehicles(), StandIn::start(|request, _| two_topics(request, false)));
    configure(&world, &endpoint.url, "m");
    world.write("go", "");
    world.commit_all();
    world.host(&["memory", "embed"]).exits(0);
    let vectors = || fs::read(world.home.join("memory.vectors")).unwrap();
    let before = vectors();
    world.write(
        "../eval.toml",
        "budget-usd = 1\ncost-cap = 1\ntrials = 1\n[[arms]]\nname = 'on'\n[[tasks]]\nname = 'a'\n\
         repo = 'prøject'\ncommit = 'main'\ntext = 'fix the puppy bug'\ncheck = 'test -f started'",
    );
    world.host(&["eval", "../eval.toml"]).exits(0);
    holds(world.read("../fake/log.jsonl"), &["1. Past task: \\\"walk my dog"]);
    assert_eq!((times_sent(&endpoint, "walk my dog"), vectors()), (1, before));
}
