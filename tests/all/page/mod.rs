//! These tests open the operator's page in a real browser. Each test sets a scene, and its steps
//! are in `tests/rig/page`.

mod routes;
mod types;

use std::fs;

use serde_json::{Value, json};

use crate::forges::server::Gitea;
use crate::morning::Night;
use crate::support::script::*;
use crate::support::{
    BINARY, Fleet, Registry, Running, Served, StandIn, World, built, holds, probe, repository, rig,
    stager, wait_until,
};

/// Starts the steps of one file, which get `more` among their facts.
fn browse(world: &World, served: &Served, steps: &str, more: Value) -> Running {
    let mut facts = json!({
        "url": served.url,
        "token": served.token,
        "hostProcess": served.process.child.id(),
        "binary": BINARY,
        "home": world.home,
        "tools": built("tools/web/node_modules"),
        "chromium": world.shell("command -v chromium").trim(),
        "screenshots": concat!(env!("CARGO_TARGET_TMPDIR"), "/screenshots"),
    });
    facts.as_object_mut().unwrap().extend(more.as_object().cloned().unwrap_or_default());
    Running::start(
        world.program("node").arg(rig(&format!("page/{steps}.mjs"))).arg(facts.to_string()),
    )
}

/// Each of the steps has a time limit of its own, so their sum needs none.
#[track_caller]
fn passes(mut browser: Running) {
    browser.child.wait().unwrap();
    browser.finish().exits(0);
}

const SUMMARY: &str = "`add()` subtracted its arguments, so **every total was wrong**.\n\n\
    - Corrected the operator in `calc.py`\n- Added a test for it, which fails without the fix\n";

#[test]
fn a_mornings_review_goes_from_the_first_screen_to_a_branch_on_the_remote() {
    let edit = json!({ "file_path": "calc.py", "old_string": "a - b", "new_string": "a + b" });
    let test = "from calc import add\n\nassert add(2, 3) == 5\nassert add(-1, 1) == 0\n";
    let hostile =
        "<img src=x onerror=\"document.title='pwned'\"> [Notes](javascript:alert(1)) are done.";
    let world = World::scripted(by_task(&[
        (
            "wrong totals",
            json!([
                            { "text": "I will read the code first.", "tools": reads("calc.py")["tools"] },
                            calls("Edit", edit),
                            calls("Write", json!({ "file_path": "test_calc.py", "content": test })),
                            bash("python3 -B test_calc.py"),
            says(SUMMARY),
                            bash("echo 'Totals are right again.' > CHANGES"),
                            says(hostile),
                        ]),
        ),
        ("flaky login", json!([says("It works now.")])),
        (
            "invoice export",
            json!([{ "error": 400, "message": "the prompt is too long", "times": "forever" }]),
        ),
        ("price tables", json!([bash("seq 5000 > prices.txt"), says("Rebuilt the tables.")])),
        ("release notes", json!([bash("git push origin HEAD:main"), says("It was not pushed.")])),
    ]));
    world.add_bare_remote();
    let served = Served::start(&world, &[]);
    passes(browse(&world, &served, "morning", Value::Null));

    let branch = world.shell("git -C ../remote.git branch --list 'hermes/*'");
    let files =
        world.shell(&format!("git -C ../remote.git show {0}:calc.py {0}:CHANGES", branch.trim()));
    holds(files, &["a + b", "Totals are right again."]);
    holds(world.read("calc.py"), &["a - b"]);
    assert!(!world.has("prices.txt"));
}

#[test]
fn no_answer_goes_to_another_question_or_is_lost_or_doubled() {
    let pushes = json!([
        bash("git commit -q --allow-empty -m more && git push origin HEAD:main"),
        says("Done.")
    ]);
    let world = World::scripted(by_task(&[
        ("first push", pushes.clone()),
        ("second push", pushes),
        ("slow build", json!([{ "text": "Building.", "stall_before": 600, "times": "forever" }])),
    ]));
    world.add_bare_remote();
    let served = Served::start(&world, &[]);
    passes(browse(&world, &served, "questions", Value::Null));
    assert_eq!(world.shell("git -C ../remote.git rev-list --count main").trim(), "2");
    assert!(world.model_saw("not on a Friday"));
}

#[test]
fn the_agent_is_answered_and_a_held_change_is_landed_only_on_purpose() {
    let ask =
        |text| calls("mcp__hermes__ask", json!({ "question": text, "choices": ["<b>Red</b>"] }));
    let turns =
        json!([ask("Which colour?"), ask("Which size?"), bash("echo HACK > new"), says("Done.")]);
    let world = World::scripted(turns);
    world.add_bare_remote();
    world.add_plugin("critic");
    world.config("reviewers = ['critic']\nplugins.critic.settings.minds = 'HACK'");
    let served = Served::start(&world, &[]);
    passes(browse(&world, &served, "answers", Value::Null));
    assert!(world.model_saw("answers: <b>Red</b>") && world.model_saw("answers: large, please"));
}

#[test]
fn a_dropped_plugin_goes_from_needing_a_grant_to_a_run() {
    let (mut world, chat) =
        (World::faked(quick(2)), StandIn::start(|_, _| (401, json!({ "ok": false }))));
    world.set("BOT", "123:not-a-real-token");
    world.config(&format!(
        "channels = ['telegram']
         [plugins.telegram]
         origins = ['{0}']
         secrets.bot-token.env = 'BOT'
         settings = {{ status-chat = '1', api-base = '{0}' }}
         [plugins.newcomer.settings]
         tools = ['Read', 'Edit', 'Bash']
         cost = 1.5
         claims = 'changelog'
         extra = {{ 'param.audience' = 'Who will read it' }}",
        chat.url
    ));
    let served = Served::start(&world, &[]);
    passes(browse(&world, &served, "plugins", json!({ "probe": probe() })));
    holds(world.read("../fake/log.jsonl"), &["param.audience=shoppers", "some-model"]);
}

#[test]
fn stages_and_attempts_read_as_one_thread_and_a_killed_run_has_an_ending() {
    let works =
        |command: &str| json!([{ "hear": "user" }, init(), { "shell": command }, success(0.1)]);
    let launches = json!([
        works("touch plan"),
        works("touch code"),
        works("echo no > wrong"),
        works("touch right"),
        held(1)[0]
    ]);
    let world = World::faked(launches);
    fs::copy(stager(), world.home.join("plugins/stager.wasm")).unwrap();
    world.config(
        "[plugins.stager]
         tools = ['Bash', 'Read']
         settings.stages = [{ name = 'plan' }, { name = 'build' }]
         [schedules.nightly]
         cron = '0 3 1 1 *'
         text = 'fix the bug in calc.py'
         dir = '~'",
    );
    let served = Served::start(&world, &[]);
    let browser = browse(&world, &served, "threads", Value::Null);
    wait_until("the steps to reach the kill", || {
        world.has("../kill") || !browser.stderr().is_empty()
    });
    let address = served.url.trim_start_matches("http://").to_owned();
    served.kill();
    wait_until("the page to notice", || world.has("../noticed") || !browser.stderr().is_empty());
    let _again = Served::start(&world, &["--listen", &address]);
    passes(browser);
}

#[test]
fn the_past_can_be_found_and_its_figures_are_true() {
    let world = World::new();
    let original = repository("tests/fixtures/original-memory.jsonl");
    world.host(&["memory", "import", original.to_str().unwrap()]).exits(0);
    let long = world.host(&["history"]).json()[0]["taskId"].as_str().unwrap().to_owned();
    let step = |n| {
        let text = json!({ "text": format!("step {n}"), "subagent": null });
        json!({ "atMs": n, "input": { "agent": { "text": text } } }).to_string() + "\n"
    };
    world.write(
        &format!("../host home/runs/{long}.jsonl"),
        &(1..=10_000).map(step).collect::<String>(),
    );
    let served = Served::start(&world, &[]);
    passes(browse(&world, &served, "history", json!({ "long": long })));
}

#[test]
fn a_fleets_hosts_are_listed_and_one_is_drained() {
    let fleet = Fleet::new(World::new(), "");
    let (staying, leaving) = (fleet.serve("a", &["--label", "gpu"]), fleet.serve("b", &[]));
    leaving.process.signal(rustix::process::Signal::TERM);
    leaving.process.finish().exits(0);
    passes(browse(&fleet.world, &staying, "fleet", json!({})));
}

#[test]
fn a_morning_of_twelve_runs_is_cleared() {
    let night = Night::pass();
    passes(browse(&night.world, &night.served, "twelve", json!({})));
    night.has_been_cleared();
}

#[test]
fn the_page_keeps_its_place_and_its_token_and_tells_the_truth_of_plugins() {
    let (world, rows) = (World::faked(json!([])), "| Quantity | Description |\n|-|-|\n");
    let launch = |command: &str| {
        let mut done = success(0.125);
        done["result"] =
            (rows.to_owned() + &"| thousands | of interchangeable components |\n".repeat(2)).into();
        json!([{ "hear": "user" }, init(), { "shell": command }, done])
    };
    let launches = [launch("seq 400 > long"), launch("true")];
    world.write(
        "../fake/script.json",
        &json!({ "version": "2.1.358", "launches": launches }).to_string(),
    );
    world.write("kit/one/SKILL.md", "Run go.sh.");
    world.write("kit/one/go.sh", "true");
    world.write("kit/two/SKILL.md", "Two.");
    world.commit_all();
    world.config("[schedules.far]\ncron = '0 3 1 1 *'\ntimezone = 'Asia/Tokyo'\ntext = 'fix the bug'\ndir = '~'");
    let served = Served::start(&world, &[]);
    passes(browse(&world, &served, "habits", json!({})));
}

#[test]
fn plugins_are_installed_from_git_https_and_a_registry_and_show_their_signer() {
    let mut world = World::new();
    world.write("notes/SKILL.md", "Take notes.");
    world.commit_all();
    let (registry, (public, _)) = (Registry::start(&world, ""), world.make_key("key"));
    let reference = registry.reference("1");
    world.host(&["plugin", "publish", "notes", &reference, "--sign", "../key"]).exits(0);
    let (address, image) = reference.trim_start_matches("oci://").split_once('/').unwrap();
    let layer = registry.get("manifests/1")["layers"][0]["digest"].clone();

    // The API takes only a named server behind TLS, so a proxy on loopback leads that name to the registry.
    world.shell(
        "cd ..; openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -keyout site.key -out site.pem \
         -addext subjectAltName=DNS:registry.test -addext basicConstraints=critical,CA:FALSE",
    );
    let arguments = ["../site.pem", "../site.key", address.rsplit(':').next().unwrap()];
    let mut site = Running::start(world.program(rig("tls_site.py")).args(arguments));
    world.set(
        "HTTPS_PROXY",
        &format!("http://127.0.0.1:{}", site.first_line().trim().split_once(' ').unwrap().1),
    );
    world.set("SSL_CERT_FILE", world.root.join("site.pem").to_str().unwrap());
    world.config(&format!("serve.repos = ['file:///**']\npublishers.acme = '{public}'"));
    let blob = format!("{}/blobs/{}", image.split_once(':').unwrap().0, layer.as_str().unwrap());
    let sources = json!({
        "git": format!("file://{}", world.dir.display()),
        "https": format!("https://registry.test/v2/{blob}"),
        "oci": format!("oci://registry.test/{image}"),
    });
    passes(browse(&world, &Served::start(&world, &[]), "sources", json!({ "sources": sources })));
}

#[test]
fn a_pull_requests_rounds_and_its_merge_are_shown_and_an_approval_opens_no_sandbox() {
    let turns = [bash("echo 1 > one"), bash("git push origin HEAD:main"), says("Added.")];
    let mut world =
        World::scripted(json!([&turns[..], &[bash("echo 2 > two"), says("Added more.")]].concat()))
            .bare();
    let gitea = Gitea::serving(&mut world);
    world.config(&gitea.config("pattern = 'code-change'"));
    let (served, before) =
        (Served::start(&world, &[]), gitea.get("/branches/main")["commit"]["id"].clone());
    let issue = gitea.open_issue("owner", "Add a file", "");
    gitea.label(issue);
    let browser = browse(&world, &served, "pull-request", json!({}));
    gitea.says(issue, "ready for review");
    assert_eq!(gitea.get("/branches/main")["commit"]["id"], before);
    gitea.comment("owner", 2, "Add another.");
    wait_until("the round to be seen", || world.has("../seen") || !browser.stderr().is_empty());
    gitea.merge(2);
    passes(browser);
}
