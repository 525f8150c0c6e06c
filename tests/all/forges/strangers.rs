//! Only writers give orders, and what is wrong is said.

use serde_json::json;

use super::server::Gitea;
use super::tasks;
use crate::support::script::{calls, held, running, says};
use crate::support::{Served, World, holds, wait_until};

#[test]
fn an_issue_is_taken_only_as_it_was_labelled_and_only_while_it_is() {
    let key = "printf -- '-----BEGIN PRIVATE KEY-----\\n%064d\\n' 7 | tr 0 Q > key";
    let launches = [held(1)[0].clone(), held(1)[0].clone(), running(&["echo x > new"])[0].clone()];
    let mut world = World::faked(json!(launches));
    let gitea = Gitea::serving(&mut world);
    let keys = "sandbox = false\npattern = 'general-task'\nmax-interventions = 0\n";
    world.config(&gitea.config(&format!("{keys}verify = 'echo @owner is wrong; false'")));
    for edit in [json!({ "body": "Do harm." }), json!({ "title": "Do harm" })] {
        let issue = gitea.open_issue("stranger", "Be good", "Please.");
        gitea.label(issue);
        gitea.act("stranger", &format!("PATCH /issues/{issue}"), edit);
    }
    let served = Served::start(&world, &[]);
    gitea.says(1, "may have been edited");
    gitea.says(2, "may have been edited");
    assert_eq!(tasks(&world).len(), 0);

    let issue = gitea.open_issue("owner", "Wait", "");
    let close = || drop(gitea.act("owner", "PATCH /issues/3", json!({ "state": "closed" })));
    for (place, withdraw) in
        [&(|| gitea.unlabel(issue)) as &dyn Fn(), &close].into_iter().enumerate()
    {
        gitea.label(issue);
        wait_until("the agent", || world.has(&format!("../fake/launch-{place}")));
        withdraw();
        gitea.says(issue, "cancelled");
        served.reaches(tasks(&world)[place]["taskId"].as_str().unwrap(), "aborted");
    }

    let failing = gitea.open_issue("owner", "Fail", "");
    gitea.label(failing);
    let comment = gitea.says(failing, "has failed");
    assert!(comment.contains("is wrong") && !comment.contains("@owner"), "{comment}");

    let script = json!({ "version": "2.1.358", "launches": running(&[key; 9]) });
    world.write("../fake/script.json", &script.to_string());
    world.config(&format!("{}{keys}", gitea.config("")));
    // A poll that is under way keeps the config that it began with.
    for _ in 0..2 {
        let polled_at = || served.get("/v1/forges")[0]["polledAt"].clone();
        let last = polled_at();
        wait_until("a poll", || polled_at() != last);
    }
    let leaking = gitea.open_issue("owner", "Leak", "");
    gitea.label(leaking);
    holds(gitea.says(leaking, "could not be proposed"), &["no-secrets"]);
    assert_eq!(gitea.get("/branches").as_array().unwrap().len(), 1);
}

#[test]
fn the_toolbox_leaves_outsiders_out_and_a_bad_token_is_named() {
    let read = |number: u32| calls("mcp__gitea__issue", json!({ "number": number }));
    let turns = [read(1), read(2), says("Read.")];
    let mut world = World::scripted(json!([turns.clone(), turns].concat()));
    let gitea = Gitea::serving(&mut world);
    gitea.open_issue("owner", "The cart", "It is empty.");
    gitea.comment("stranger", 1, "STRANGE comment");
    gitea.comment("owner", 1, "Since Monday.");
    gitea.open_issue("stranger", "STRANGE title", "STRANGE text");
    let config = format!("[plugins.general-task]\ntoolboxes = ['gitea']\n{}", gitea.config(""));
    world.config(&config);
    world.run(&["--pattern", "general-task"]).ends("completed");
    assert!(world.model_saw("It is empty.") && world.model_saw("Since Monday."));
    assert!(!world.model_saw("STRANGE"));
    world.config(&config.replace("origins", "settings.show-outsiders = true\norigins"));
    world.run(&["--pattern", "general-task"]).ends("completed");
    assert!(world.model_saw("STRANGE comment") && world.model_saw("STRANGE text"));

    world.host(&["plugin", "ping", "gitea"]).exits(0);
    let problem =
        |world: &World| world.host(&["plugin", "ping", "gitea"]).exits(1).json()["error"].clone();
    let team = json!({ "name": "readers", "units_map": { "repo.code": "read", "repo.pulls": "read" },
        "permission": "read", "includes_all_repositories": true });
    gitea.send("owner", "POST /orgs/acme/teams", team);
    holds(problem(&world), &["readers", "administrator"]);
    gitea.act("owner", "PUT /collaborators/bot", json!({ "permission": "admin" }));
    world.host(&["plugin", "ping", "gitea"]).exits(0);
    world.set("FORGE_TOKEN", &gitea.tokens["stranger"]);
    holds(problem(&world), &["may not write"]);
    world.set("FORGE_TOKEN", "0123456789abcdef");
    holds(problem(&world), &["does not accept the token"]);
    holds(
        &world.host(&["doctor", "--no-try"]).exits(1).json()["problems"],
        &["[forges.shop]", "token"],
    );
}
