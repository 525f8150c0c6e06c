//! Opens and reads pull requests, with their reviews.

use hermes_plugin_sdk::adapter::url_part;
use hermes_plugin_sdk::forge::{Address, Proposal, PullRequest, PullState, Remark, items, text};
use hermes_plugin_sdk::{Value, json};

use crate::api::{Api, accepted};
use crate::issues::remark;

pub fn propose(api: &Api, proposal: Proposal) -> Result<PullRequest, String> {
    let Proposal { source, branch, commit, base, title, body, is_draft, .. } = proposal;
    let head =
        format!("{}:{branch}", Address::of(&source).map_or(api.owner.clone(), |it| it.owner));
    let known = api.get(&format!("/pulls?state=all&head={}", url_part(&head)))?.body;
    let fits = |pull: &&Value| pull["state"] == "open" || pull["head"]["sha"] == commit;
    let reply = match items(&known).iter().find(fits) {
        Some(pull) if pull["body"] == body => return Ok(read(pull)),
        Some(pull) => {
            api.write("PATCH", &format!("/pulls/{}", pull["number"]), &json!({ "body": body }))
        }
        None => {
            let wanted = json!({ "head": head, "base": base, "title": title, "body": body, "draft": is_draft });
            api.write("POST", "/pulls", &wanted)
        }
    };
    Ok(read(&accepted(reply?)?.body))
}

pub fn read(pull: &Value) -> PullRequest {
    let state = match (pull["merged_at"].is_string(), pull["state"] == "closed") {
        (true, _) => PullState::Merged,
        (false, true) => PullState::Closed,
        (false, false) => PullState::Open,
    };
    PullRequest {
        id: text(&pull["number"]),
        url: text(&pull["html_url"]),
        title: text(&pull["title"]),
        body: text(&pull["body"]),
        author: text(&pull["user"]["login"]),
        state,
        commit: text(&pull["head"]["sha"]),
        base: text(&pull["base"]["ref"]),
        // It is null while GitHub works that out.
        is_mergeable: pull["mergeable"] != false,
        extra: Vec::new(),
    }
}

/// Returns the reviews, and the comments on lines. An account sees its own unpublished ones too.
pub fn reviews(api: &Api, id: &str) -> Result<Vec<Remark>, String> {
    let list = |what: &str| api.all(&format!("/pulls/{}/{what}?per_page=100", url_part(id)), None);
    let (comments, reviews) = (list("comments")?, list("reviews")?);
    let mut remarks = Vec::new();
    for review in &reviews {
        let kind = match &*text(&review["state"]) {
            "APPROVED" => "approval",
            "CHANGES_REQUESTED" => "changes-requested",
            "COMMENTED" => "comment",
            _ => continue,
        };
        remarks.push(Remark {
            kind: kind.into(),
            ..remark(format!("review-{}", review["id"]), review)
        });
        let own = comments.iter().filter(|it| it["pull_request_review_id"] == review["id"]);
        remarks.extend(own.map(on_line));
    }
    remarks
        .extend(comments.iter().filter(|it| it["pull_request_review_id"].is_null()).map(on_line));
    Ok(remarks)
}

fn on_line(comment: &Value) -> Remark {
    let line = comment["line"].as_u64().or(comment["original_line"].as_u64());
    Remark {
        path: Some(text(&comment["path"])),
        line: line.and_then(|line| line.try_into().ok()),
        extra: vec![("diff".into(), text(&comment["diff_hunk"]))],
        ..remark(format!("line-{}", comment["id"]), comment)
    }
}
