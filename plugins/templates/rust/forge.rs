//! This is a tracker: it has issues and comments. To have pull requests too, fill in the last four
//! functions.

use hermes_plugin_sdk::adapter::{placeholder, request, url_part};
use hermes_plugin_sdk::forge::{
    Check, Forge, Issue, Labelling, ListedIssue, Page, Proposal, PullRequest, Remark, Subject,
    items, text,
};
use hermes_plugin_sdk::{About, Manifest, Value, json};

pub struct Plugin;

hermes_plugin_sdk::export_forge!(Plugin);
hermes_plugin_sdk::export_forge_toolbox!(Plugin);

const TRACKER: &str = "https://tickets.example.org";
const NO_PULL_REQUESTS: &str = "it has only issues. Name it as `tracker`, beside another `plugin`";

impl About for Plugin {
    fn describe() -> Manifest {
        hermes_plugin_sdk::adapter_manifest!(origins: [TRACKER], secrets: ["token"])
    }
}

/// Returns null for what does not exist. After an error, the host tries again later.
fn send(method: &str, path: &str, body: Option<&Value>) -> Result<Value, String> {
    let bearer = format!("Bearer {}", placeholder("token").unwrap_or_default());
    let reply = request(method, &format!("{TRACKER}{path}"), &[("authorization", &bearer)], body)?;
    match reply.status {
        200..300 => Ok(reply.body),
        404 if method == "GET" => Ok(Value::Null),
        status => Err(format!("the tracker answered {status}: {}", reply.text)),
    }
}

impl Forge for Plugin {
    fn ping(_repo: String) -> Result<(), String> {
        send("GET", "/me", None).map(drop)
    }

    fn may_write(_repo: String, person: String) -> Result<bool, String> {
        Ok(send("GET", &format!("/people/{}", url_part(&person)), None)?["role"] == "member")
    }

    fn issues(_repo: String, label: String, page: String) -> Result<Page<ListedIssue>, String> {
        let path = format!("/tickets?label={}&after={}", url_part(&label), url_part(&page));
        let found = send("GET", &path, None)?;
        let listed =
            |it: &Value| ListedIssue { id: text(&it["id"]), revision: text(&it["updated"]) };
        Ok((
            items(&found["tickets"]).iter().map(listed).collect(),
            found["next"].as_str().map(Into::into),
        ))
    }

    fn get_issue(_repo: String, id: String, label: String) -> Result<Option<Issue>, String> {
        let ticket = send("GET", &format!("/tickets/{}", url_part(&id)), None)?;
        let labelling =
            items(&ticket["labels"]).iter().find(|it| it["name"] == label).map(|it| Labelling {
                id: text(&it["added"]),
                by: text(&it["by"]),
                is_edited_since: text(&ticket["edited"]) >= text(&it["added"]),
            });
        Ok(ticket.is_object().then(|| Issue {
            url: text(&ticket["url"]),
            title: text(&ticket["title"]),
            body: text(&ticket["body"]),
            author: text(&ticket["author"]),
            is_open: ticket["state"] == "open",
            labelling,
            closing_line: format!("Closes {id}"),
            extra: Vec::new(),
        }))
    }

    fn remarks(_repo: String, subject: Subject, _page: String) -> Result<Page<Remark>, String> {
        let comments = send("GET", &format!("/tickets/{}/comments", url_part(subject.id())), None)?;
        let remark =
            |it: &Value| Remark::new(text(&it["id"]), text(&it["author"]), text(&it["body"]));
        Ok((items(&comments).iter().map(remark).collect(), None))
    }

    fn comment(
        _repo: String,
        subject: Subject,
        body: String,
        replaces: Option<String>,
    ) -> Result<String, String> {
        let path = format!("/tickets/{}/comments", url_part(subject.id()));
        Ok(text(&send("POST", &path, Some(&json!({ "body": body, "replaces": replaces })))?["id"]))
    }

    fn propose(_repo: String, _proposal: Proposal) -> Result<PullRequest, String> {
        Err(NO_PULL_REQUESTS.into())
    }

    fn get_pull_request(_repo: String, _id: String) -> Result<Option<PullRequest>, String> {
        Err(NO_PULL_REQUESTS.into())
    }

    fn checks(_repo: String, _revision: String) -> Result<Vec<Check>, String> {
        Err(NO_PULL_REQUESTS.into())
    }

    fn log(_repo: String, _check: Check) -> Result<String, String> {
        Err(NO_PULL_REQUESTS.into())
    }
}
