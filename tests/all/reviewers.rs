//! Reviewer plugins judge every pattern's change, when the agent finishes and before a landing.

use serde_json::{Value, json};

use crate::support::script::{bash, says};
use crate::support::{FIX, Served, World, holds, id, wait_until};

const LANDING: [&str; 6] =
    ["--pattern", "code-change", "--worktree", "--verify", "true", "--land=push"];

/// The token is put together here, so that no scanner takes this file for a leak.
fn token() -> String {
    format!("ghp_{}", "Zq7Lm2Xw9Rt4".repeat(3))
}

fn project(turns: Value) -> World {
    let world = World::scripted(turns).bare();
    world.write("POLICY", "no shortcuts");
    world.commit_all();
    world.shell("git clone -q --bare . ../remote; git remote add origin ../remote; git fetch -q");
    world
}

fn with_critic(turns: Value, advice: &str) -> World {
    let world = project(turns);
    world.add_plugin("critic");
    world.config(&format!("reviewers = ['critic']\nplugins.critic.settings = {{ minds = 'HACK', advice = '{advice}' }}"));
    world
}

fn published(world: &World) -> String {
    world.shell("git -C ../remote log -p --all --not main")
}

#[test]
fn a_reviewer_holds_back_a_bundled_patterns_change_until_its_findings_are_accepted() {
    let world = with_critic(json!([bash("echo HACK >> calc.py"), says("Done.")]), "hold");
    let outcome = world.run(&LANDING).ends("completed");
    let finding = &outcome["reviews"][0]["findings"][0];
    assert_eq!((&finding["path"], &finding["line"]), (&json!("calc.py"), &json!(3)));
    holds(&finding["message"], &["code-change", FIX, "Some(true)", "no shortcuts"]);
    assert_eq!(
        (&outcome["warnings"][0]["kind"], &outcome["landed"]),
        (&json!("held"), &Value::Null)
    );
    holds(world.plain(&["land", id(&outcome), "--dry-run"]).stdout, &["held by critic: calc.py:3"]);
    world.host(&["land", id(&outcome), "--push"]).refuses(&["calc.py:3", "--accept-findings"]);
    assert_eq!(published(&world), "");
    holds(
        world.host(&["land", id(&outcome), "--accept-findings"]).exits(0).stderr,
        &["in spite of"],
    );
    world.host(&["land", id(&outcome), "--push"]).exits(0);
    holds(published(&world), &["+HACK"]);
}

#[test]
fn remarks_hold_nothing_back() {
    let world = with_critic(json!([bash("echo HACK > new"), says("Done.")]), "proceed");
    let done = world.plain(&[&["run", FIX][..], &LANDING].concat()).exits(0);
    holds(done.stdout, &["review by critic: new:1", "and pushed"]);
}

#[test]
fn a_reviewer_that_fails_or_is_missing_holds_the_change_and_says_why() {
    let world = with_critic(json!([bash("echo x > new"), says("Done.")]), "trap");
    world.config(&world.own_config().replace("['critic']", "['critic', 'gone']"));
    let outcome = world.run(&LANDING).ends("completed");
    holds(
        &outcome["warnings"],
        &["critic holds", "it trapped", "gone holds", "no plugin is named"],
    );
    world.host(&["land", id(&outcome)]).refuses(&["it trapped"]);
    holds(world.plain(&["doctor"]).exits(1).stdout, &["critic is failing", "lists gone"]);
    world.config("reviewers = ['critic']\nplugins.critic.settings.minds = 'HACK'");
    world.host(&["land", id(&outcome)]).exits(0);
}

#[test]
fn the_operator_is_asked_and_a_no_goes_to_the_agent_with_its_reason() {
    let turns = json!([bash("echo HACK > new"), says("Done."), says("It is needed.")]);
    let world = with_critic(turns, "ask");
    let served = Served::start(&world, &[]);
    let id = served
        .submit(json!({ "text": FIX, "pattern": "code-change", "verify": "true", "land": "push" }));
    for (verb, body) in [("deny", json!({ "reason": "not in this file" })), ("approve", json!({}))]
    {
        wait_until("the question", || !served.task(&id)["question"].is_null());
        holds(&served.task(&id)["question"]["text"], &["critic: new:1"]);
        assert_eq!(served.post(&format!("/v1/tasks/{id}/{verb}"), body).0, 200);
    }
    wait_until("the landing", || served.task(&id)["landed"]["pushed"] == true);
    assert!(world.model_saw("not in this file"));
    assert_eq!(served.task(&id)["reviews"][0]["acceptedBy"], "api");
}

#[test]
fn by_default_a_token_is_sent_back_and_the_mended_change_lands() {
    let leak = bash(&format!("echo 'KEY = {}' > settings.py", token()));
    let world = project(json!([
        leak,
        says("Done."),
        bash("echo 'KEY = env' > settings.py"),
        says("Done.")
    ]));
    let outcome = world.run(&LANDING).ends("completed");
    assert!(world.model_saw("no-secrets: settings.py:1: This adds a GitHub token"));
    assert_eq!((&outcome["warnings"], &outcome["landed"]["pushed"]), (&json!([]), &json!(true)));
}

#[test]
fn no_repository_can_hide_a_key_or_turn_the_reviewer_off() {
    let make =
        "openssl genpkey -algorithm ed25519 > deploy.pem; echo '*.pem -diff' > .gitattributes";
    let world = project(json!([bash(make), says("Done."), says("It stays.")]));
    let outcome = world.run(&LANDING).ends("completed");
    holds(&outcome["warnings"], &["deploy.pem:1: This adds a private key"]);
    world.write(".gitattributes", "*.pem -diff");
    let landing = world.host(&["land", id(&outcome), "--dry-run"]).exits(0).json();
    holds(&landing["heldBy"], &["deploy.pem"]);
    world.write(".hermes-host.toml", "reviewers = []");
    world.run(&["--pattern", "code-change"]).refuses(&["reviewers"]);
}

#[test]
fn a_token_that_only_an_earlier_commit_has_is_not_pushed() {
    let commit = "git add -A; git commit -qm";
    let script = format!("echo {} > new; {commit} one; echo safe > new; {commit} two", token());
    let world = project(json!([bash(&script), says("Done.")]));
    let outcome = world.run(&LANDING).ends("completed");
    world
        .host(&["land", id(&outcome), "--push"])
        .refuses(&["An earlier commit adds a GitHub token"]);
    assert_eq!(published(&world), "");
}

#[test]
fn no_attribute_hides_a_token_in_an_earlier_commit() {
    let commit = "git add -A; git commit -qm";
    let script =
        format!("echo {} > a.lock; {commit} one; echo safe > a.lock; {commit} two", token());
    let world = project(json!([bash(&script), says("Done.")]));
    world.write(".gitattributes", "*.lock -diff");
    world.shell(&format!("{commit} attributes"));
    let outcome = world.run(&LANDING).ends("completed");
    world.host(&["land", id(&outcome)]).refuses(&["An earlier commit adds a GitHub token"]);
}

#[test]
fn a_text_that_git_calls_binary_is_still_read() {
    let (token, commit) = (token(), "git add -A; git commit -qm");
    let large = format!("(seq -f %099g 90000; echo {token}) > 'my data'");
    for (before, script, finding) in [
        ("true", large.clone(), "my data:90001: This adds"),
        ("true", format!("{large}; {commit} one; rm my*; date > new"), "An earlier commit adds"),
        (
            "printf 'a\\0b' > grüße",
            format!("echo {token} > grüße"),
            "holds it:\nno-secrets: grüße:1",
        ),
        (
            "echo '* -diff' > .git/info/attributes",
            format!("echo {token} > new; {commit} one; date > new"),
            "An earlier commit adds",
        ),
    ] {
        let world = project(json!([bash(&script), says("Done."), says("It stays.")]));
        world.shell(&format!("{before}; {commit} before --allow-empty; git push -q origin main"));
        let outcome = world.run(&LANDING).ends("completed");
        world.host(&["land", id(&outcome)]).refuses(&[finding]);
    }
}

#[test]
fn a_finding_names_its_file_as_it_is_spelled() {
    let leak = bash(&format!("echo {} > grüße", token()));
    let outcome = project(json!([leak, says("Done."), says("It stays.")])).run(&LANDING);
    assert_eq!(outcome.ends("completed")["reviews"][0]["findings"][0]["path"], "grüße");
}

#[test]
fn a_large_picture_or_a_large_clean_text_is_not_held() {
    let script = "head -c 30000000 /dev/zero > photo.png; seq -f %099g 90000 > data";
    let outcome = project(json!([bash(script), says("Done.")])).run(&LANDING).ends("completed");
    assert_eq!((&outcome["warnings"], &outcome["landed"]["pushed"]), (&json!([]), &json!(true)));
}

#[test]
fn a_diff_that_is_too_long_is_held_again_for_each_follow_up() {
    let large = bash("seq -f %099g 260000 > data");
    let world = project(json!([large, says("Done."), bash("date > new"), says("More.")]));
    let outcome = world.run(&LANDING).ends("completed");
    let reason = ["the diff has more than 24 MiB"];
    holds(&outcome["warnings"], &reason);
    world.host(&["land", id(&outcome)]).refuses(&reason);
    world.host(&["land", id(&outcome), "--accept-findings"]).exits(0);
    world.host(&["land", id(&outcome)]).exits(0);
    let follow_up = world.host(&["continue", id(&outcome), "add more"]).ends("completed");
    world.host(&["land", id(&follow_up)]).refuses(&reason);
}

#[test]
fn a_follow_up_that_takes_a_token_out_lands_with_no_trace_of_it() {
    let leak = bash(&format!("echo {} > new", token()));
    let world =
        project(json!([leak, says("Done."), says("No."), bash("echo safe > new"), says("Done.")]));
    let first = world.run(&LANDING).ends("completed");
    let second = world.host(&["continue", id(&first), "take it out"]).ends("completed");
    assert_eq!(second["landed"]["pushed"], true);
    let history = published(&world);
    assert!(history.contains("+safe") && !history.contains(&token()), "{history}");
}
