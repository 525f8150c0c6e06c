//! Reads issues, and reads and writes comments.

use hermes_plugin_sdk::adapter::url_part;
use hermes_plugin_sdk::forge::{Issue, Labelling, ListedIssue, Page, Remark, items, text};
use hermes_plugin_sdk::{Value, json};

use crate::api::{Api, accepted};

pub fn may_write(api: &Api, person: &str) -> Result<bool, String> {
    // A deleted account has no name.
    if person.is_empty() {
        return Ok(false);
    }
    let found = api.find(&format!("/collaborators/{}/permission", url_part(person)))?;
    Ok(found.is_some_and(|it| matches!(&*text(&it.body["permission"]), "write" | "admin")))
}

pub fn list(api: &Api, label: &str, page: &str) -> Result<Page<ListedIssue>, String> {
    let first = format!("/issues?state=open&labels={}&per_page=50", url_part(label));
    let page = api.get(if page.is_empty() { &first } else { page })?;
    let issues = items(&page.body).iter().filter(|issue| issue["pull_request"].is_null());
    let listed = |issue: &Value| ListedIssue {
        id: text(&issue["number"]),
        revision: text(&issue["updated_at"]),
    };
    Ok((issues.map(listed).collect(), page.next))
}

pub fn get(api: &Api, id: &str, label: &str) -> Result<Option<Issue>, String> {
    let Some(found) = api.find(&format!("/issues/{}", url_part(id)))? else { return Ok(None) };
    let issue = found.body;
    let has_label = items(&issue["labels"]).iter().any(|it| is_named(it, label));
    // The history is read after the text, so that no edit can fall between them unseen.
    let labelling = has_label.then(|| labelling(api, &issue, label)).transpose()?;
    Ok(Some(Issue {
        url: text(&issue["html_url"]),
        title: text(&issue["title"]),
        body: text(&issue["body"]),
        author: text(&issue["user"]["login"]),
        is_open: issue["state"] == "open",
        labelling,
        closing_line: format!("Closes #{}", issue["number"]),
        extra: Vec::new(),
    }))
}

fn is_named(label: &Value, name: &str) -> bool {
    text(label.get("name").unwrap_or(label)).eq_ignore_ascii_case(name)
}

fn labelling(api: &Api, issue: &Value, label: &str) -> Result<Labelling, String> {
    let events = api.all(&format!("/issues/{}/events?per_page=100", issue["number"]), None)?;
    let adds_label =
        |event: &Value| event["event"] == "labeled" && is_named(&event["label"], label);
    let place =
        events.iter().rposition(adds_label).ok_or("the issue's label has no history yet")?;
    let (event, later) = (&events[place], &events[place + 1..]);
    let is_renamed = later.iter().any(|event| event["event"] == "renamed");
    let is_outsiders = !may_write(api, &text(&issue["user"]["login"]))?;
    let time = text(&event["created_at"]);
    Ok(Labelling {
        id: text(&event["id"]),
        by: text(&event["actor"]["login"]),
        is_edited_since: is_outsiders && (is_renamed || is_edited_since(api, issue, &time)?),
    })
}

/// Only GraphQL knows when a text was edited. Without its answer, any later activity counts.
fn is_edited_since(api: &Api, issue: &Value, labelled_at: &str) -> Result<bool, String> {
    let query = "query($owner: String!, $name: String!, $number: Int!) {
        repository(owner: $owner, name: $name) { issue(number: $number) { lastEditedAt } } }";
    let variables = json!({ "owner": api.owner, "name": api.name, "number": issue["number"] });
    let answer = api.query(&json!({ "query": query, "variables": variables }))?;
    Ok(match answer.pointer("/data/repository/issue/lastEditedAt") {
        Some(time) => *text(time) >= *labelled_at,
        None => *text(&issue["updated_at"]) > *labelled_at,
    })
}

pub fn remark(id: String, of: &Value) -> Remark {
    Remark::new(id, text(&of["user"]["login"]), text(&of["body"]))
}

pub fn comment(
    api: &Api,
    id: &str,
    words: &str,
    replaces: Option<String>,
) -> Result<String, String> {
    let body = json!({ "body": words });
    if let Some(old) = replaces {
        let reply = api.write("PATCH", &format!("/issues/comments/{}", url_part(&old)), &body)?;
        if reply.status != 404 {
            return accepted(reply).map(|_| old);
        }
    }
    let reply = api.write("POST", &format!("/issues/{}/comments", url_part(id)), &body)?;
    Ok(text(&accepted(reply)?.body["id"]))
}
