//! This plugin translates between the host and GitHub.

mod api;
mod checks;
mod issues;
mod pulls;

use hermes_plugin_sdk::adapter::url_part;
use hermes_plugin_sdk::forge::{
    Check, Forge, Issue, ListedIssue, Page, Proposal, PullRequest, Remark, Subject, items, text,
};
use hermes_plugin_sdk::{About, Manifest};

use crate::api::Api;

pub struct GitHub;

hermes_plugin_sdk::export_forge!(GitHub);
hermes_plugin_sdk::export_forge_toolbox!(GitHub);

/// The last two hold the logs of Actions.
const ORIGINS: [&str; 3] = [
    "https://api.github.com",
    "https://*.actions.githubusercontent.com",
    "https://*.blob.core.windows.net",
];
/// A pull request's last page of remarks has this name.
const REVIEWS: &str = "reviews";

impl About for GitHub {
    fn describe() -> Manifest {
        hermes_plugin_sdk::adapter_manifest!(origins: ORIGINS, secrets: ["token"])
    }
}

impl Forge for GitHub {
    fn ping(repo: String) -> Result<(), String> {
        let api = Api::of(&repo)?;
        let repository = api.get("")?.body;
        if repository["permissions"]["push"] == false {
            return Err(
                "the token's account may not write to the repository. Give it the role Write"
                    .into(),
            );
        }
        api.get("/issues?per_page=1")?;
        api.get("/pulls?per_page=1")?;
        checks::list(&api, &text(&repository["default_branch"])).map(drop)
    }

    fn may_write(repo: String, person: String) -> Result<bool, String> {
        issues::may_write(&Api::of(&repo)?, &person)
    }

    fn issues(repo: String, label: String, page: String) -> Result<Page<ListedIssue>, String> {
        issues::list(&Api::of(&repo)?, &label, &page)
    }

    fn get_issue(repo: String, id: String, label: String) -> Result<Option<Issue>, String> {
        issues::get(&Api::of(&repo)?, &id, &label)
    }

    fn remarks(repo: String, subject: Subject, page: String) -> Result<Page<Remark>, String> {
        let api = Api::of(&repo)?;
        let page = match page.as_str() {
            REVIEWS => return Ok((pulls::reviews(&api, subject.id())?, None)),
            "" => api.get(&format!("/issues/{}/comments?per_page=50", url_part(subject.id())))?,
            url => api.get(url)?,
        };
        let comments = items(&page.body).iter().map(|it| issues::remark(text(&it["id"]), it));
        let reviews = matches!(subject, Subject::PullRequest(_)).then(|| REVIEWS.into());
        Ok((comments.collect(), page.next.or(reviews)))
    }

    fn comment(
        repo: String,
        subject: Subject,
        text: String,
        replaces: Option<String>,
    ) -> Result<String, String> {
        issues::comment(&Api::of(&repo)?, subject.id(), &text, replaces)
    }

    fn propose(repo: String, proposal: Proposal) -> Result<PullRequest, String> {
        pulls::propose(&Api::of(&repo)?, proposal)
    }

    fn get_pull_request(repo: String, id: String) -> Result<Option<PullRequest>, String> {
        let found = Api::of(&repo)?.find(&format!("/pulls/{}", url_part(&id)))?;
        Ok(found.map(|it| pulls::read(&it.body)))
    }

    fn checks(repo: String, revision: String) -> Result<Vec<Check>, String> {
        checks::list(&Api::of(&repo)?, &revision)
    }

    fn log(repo: String, check: Check) -> Result<String, String> {
        checks::log(&Api::of(&repo)?, &check)
    }
}
