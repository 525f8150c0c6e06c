//! Opens and reads pull requests, with their reviews and checks.

use hermes_plugin_sdk::adapter::{request, url_part};
use hermes_plugin_sdk::forge::{
    Address, Check, CheckState, Page, Proposal, PullRequest, PullState, Remark, items, text,
};
use hermes_plugin_sdk::{Value, json};

use crate::api::Api;

pub fn propose(api: &Api, proposal: Proposal) -> Result<PullRequest, String> {
    let Proposal { source, branch, commit, base, title, body, is_draft, .. } = proposal;
    let head = match Address::of(&source) {
        Ok(fork) if !fork.owner.eq_ignore_ascii_case(&api.owner) => {
            format!("{}:{branch}", fork.owner)
        }
        _ => branch,
    };
    let known = api.find(&format!("/pulls/{}/{}", url_part(&base), url_part(&head)))?;
    let pull = match known.filter(|it| it["state"] == "open" || it["head"]["sha"] == commit) {
        Some(pull) if pull["body"] == body => pull,
        Some(pull) => {
            api.write("PATCH", &format!("/pulls/{}", pull["number"]), &json!({ "body": body }))?
        }
        None => {
            let title = if is_draft { format!("WIP: {title}") } else { title };
            let wanted = json!({ "head": head, "base": base, "title": title, "body": body });
            api.write("POST", "/pulls", &wanted)?
        }
    };
    Ok(read(&pull))
}

pub fn read(pull: &Value) -> PullRequest {
    let state = match (pull["merged"] == true, pull["state"] == "closed") {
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
        is_mergeable: pull["mergeable"] == true,
        extra: Vec::new(),
    }
}

/// Each review's comments take a request of their own, so a page is short.
pub fn reviews(api: &Api, id: &str, page: u32) -> Result<Page<Remark>, String> {
    let path = format!("/pulls/{}/reviews", url_part(id));
    let (reviews, mut remarks) = (api.get(&format!("{path}?limit=20&page={page}"))?, Vec::new());
    for review in items(&reviews).iter().filter(|review| review["dismissed"] != true) {
        let kind = match &*text(&review["state"]) {
            "APPROVED" => "approval",
            "REQUEST_CHANGES" => "changes-requested",
            "COMMENT" => "comment",
            _ => continue,
        };
        remarks.push(Remark { kind: kind.into(), ..remark("review", review) });
        if review["comments_count"] != 0 {
            let comments = api.get(&format!("{path}/{}/comments", review["id"]))?;
            let open = items(&comments).iter().filter(|comment| comment["resolver"].is_null());
            remarks.extend(open.map(on_line));
        }
    }
    Ok((remarks, (!items(&reviews).is_empty()).then(|| (page + 1).to_string())))
}

fn remark(kind: &str, of: &Value) -> Remark {
    Remark::new(format!("{kind}-{}", of["id"]), text(&of["user"]["login"]), text(&of["body"]))
}

fn on_line(comment: &Value) -> Remark {
    let line = |key: &str| u32::try_from(comment[key].as_u64()?).ok().filter(|line| *line > 0);
    Remark {
        path: Some(text(&comment["path"])),
        line: line("position").or(line("original_position")),
        extra: vec![("diff".into(), text(&comment["diff_hunk"]))],
        ..remark("line", comment)
    }
}

pub fn checks(api: &Api, revision: &str) -> Result<Vec<Check>, String> {
    let mut checks = Vec::new();
    for page in 1.. {
        let path = format!("/commits/{}/status?limit=50&page={page}", url_part(revision));
        match items(&api.get(&path)?["statuses"]) {
            [] => break,
            statuses => checks.extend(statuses.iter().map(check)),
        }
    }
    Ok(checks)
}

fn check(status: &Value) -> Check {
    let state = match &*text(&status["status"]) {
        "pending" => CheckState::Pending,
        "failure" | "error" => CheckState::Failed,
        _ => CheckState::Passed,
    };
    // Actions add the event to a job's name, and the base's event is another.
    let context = text(&status["context"]);
    let name = context.trim_end_matches(" (pull_request)").trim_end_matches(" (push)").into();
    let extra = ["description", "target_url"].map(|key| (key.into(), text(&status[key])));
    Check { name, state, extra: extra.into() }
}

/// A log that cannot be had leaves the status's own words.
pub fn log(api: &Api, check: &Check) -> String {
    let target = check.value("target_url");
    let reply = match target.split_once("/actions/runs/") {
        Some((_, job)) => api.send_to("GET", &format!("{}/actions/runs/{job}/logs", api.web), None),
        None => request("GET", target, &[], None),
    };
    let is_page = |kind: &str| kind.contains("html");
    let log =
        reply.ok().filter(|it| it.status == 200 && !it.header("content-type").is_some_and(is_page));
    let log = log.map(|reply| reply.text).unwrap_or_default();
    let end = &log[log.ceil_char_boundary(log.len().saturating_sub(LONGEST_LOG))..];
    format!("{end}\n{}\n{target}", check.value("description"))
}

const LONGEST_LOG: usize = 100_000;
