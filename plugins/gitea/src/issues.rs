//! Reads issues, and reads and writes comments.

use hermes_plugin_sdk::adapter::url_part;
use hermes_plugin_sdk::forge::{Issue, Labelling, ListedIssue, Page, Remark, items, text};
use hermes_plugin_sdk::{Value, json};

use crate::api::Api;

pub fn list(api: &Api, label: &str, page: &str) -> Result<Page<ListedIssue>, String> {
    // Gitea lists all issues for a label that it does not know, and splits a name at its commas.
    let (name, number) = (url_part(label), page.parse().unwrap_or(1));
    let path = format!("/issues?state=open&type=issues&labels={name}&limit=50&page={number}");
    let reply = api.accepted(api.send("GET", &path, None)?)?;
    let labelled = items(&reply.body).iter().filter(|issue| has_label(issue, label));
    let listed = |issue: &Value| ListedIssue {
        id: text(&issue["number"]),
        revision: text(&issue["updated_at"]),
    };
    let listed: Vec<_> = labelled.map(listed).collect();
    let has_more = reply.has_next_page() && !listed.is_empty();
    Ok((listed, has_more.then(|| (number + 1u32).to_string())))
}

pub fn get(api: &Api, id: &str, label: &str) -> Result<Option<Issue>, String> {
    let Some(issue) = api.find(&format!("/issues/{}", url_part(id)))? else { return Ok(None) };
    // The history is read after the text, so that no edit can fall between them unseen.
    let labelling = has_label(&issue, label).then(|| labelling(api, &issue, label)).transpose()?;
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

fn has_label(issue: &Value, label: &str) -> bool {
    items(&issue["labels"]).iter().any(|it| text(&it["name"]).eq_ignore_ascii_case(label))
}

fn labelling(api: &Api, issue: &Value, label: &str) -> Result<Labelling, String> {
    let mut events = Vec::new();
    // A timeline does not say whether it has another page.
    for page in 1.. {
        match items(
            &api.get(&format!("/issues/{}/timeline?limit=50&page={page}", issue["number"]))?,
        ) {
            [] => break,
            more => events.extend_from_slice(more),
        }
    }
    let adds_label = |event: &Value| {
        let is_ours = text(&event["label"]["name"]).eq_ignore_ascii_case(label);
        event["type"] == "label" && event["body"] == "1" && is_ours
    };
    let place =
        events.iter().rposition(adds_label).ok_or("the issue's label has no history yet")?;
    let (event, later) = (&events[place], &events[place + 1..]);
    let is_renamed = later.iter().any(|event| event["type"] == "change_title");
    Ok(Labelling {
        id: text(&event["id"]),
        by: text(&event["user"]["login"]),
        is_edited_since: is_renamed || is_edited_since(api, issue, &text(&event["created_at"]))?,
    })
}

/// The API has no history of a text. The web pages have one, but only a public repository shows it
/// to a token. Without it, any later activity counts as an edit.
fn is_edited_since(api: &Api, issue: &Value, labelled_at: &str) -> Result<bool, String> {
    let url = format!("{}/issues/{}/content-history/list?comment_id=0", api.web, issue["number"]);
    let history = api.send_to("GET", &url, None)?.body;
    let Some(versions) = history.get("results") else {
        return Ok(*text(&issue["updated_at"]) > *labelled_at);
    };
    let Some(latest) = items(versions).first() else { return Ok(false) };
    let markup = text(&latest["name"]);
    let time = markup.rsplit_once("datetime=\"").and_then(|(_, rest)| rest.split('"').next());
    // Both times are in the server's zone, and in whole seconds.
    Ok(time.is_none_or(|time| time >= labelled_at))
}

/// Gitea gives all of an issue's comments at once.
pub fn comments(api: &Api, id: &str) -> Result<Vec<Remark>, String> {
    let comments = api.get(&format!("/issues/{}/comments", url_part(id)))?;
    let remark =
        |it: &Value| Remark::new(text(&it["id"]), text(&it["user"]["login"]), text(&it["body"]));
    Ok(items(&comments).iter().map(remark).collect())
}

pub fn comment(
    api: &Api,
    id: &str,
    words: &str,
    replaces: Option<String>,
) -> Result<String, String> {
    let body = json!({ "body": words });
    if let Some(old) = replaces {
        let reply =
            api.send("PATCH", &format!("/issues/comments/{}", url_part(&old)), Some(&body))?;
        if reply.status != 404 {
            return api.accepted(reply).map(|_| old);
        }
    }
    Ok(text(&api.write("POST", &format!("/issues/{}/comments", url_part(id)), &body)?["id"]))
}
