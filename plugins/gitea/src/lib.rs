//! This plugin translates between the host and Gitea or Forgejo.

mod api;
mod issues;
mod people;
mod pulls;

use hermes_plugin_sdk::adapter::url_part;
use hermes_plugin_sdk::forge::{
    Check, Forge, Issue, ListedIssue, Page, Proposal, PullRequest, Remark, Subject,
};
use hermes_plugin_sdk::{About, Manifest, json};

use crate::api::Api;

pub struct Gitea;

hermes_plugin_sdk::export_forge!(Gitea);
hermes_plugin_sdk::export_forge_toolbox!(Gitea);

impl About for Gitea {
    fn describe() -> Manifest {
        hermes_plugin_sdk::adapter_manifest!(origins: [], secrets: ["token"])
    }
}

impl Forge for Gitea {
    fn ping(repo: String) -> Result<(), String> {
        let api = Api::of(&repo)?;
        let rights = &api.get("")?["permissions"];
        if rights["push"] != true {
            return Err(
                "the token's account may not write to the repository. Make it a collaborator \
                        with write access"
                    .into(),
            );
        }
        // Gitea looks at a token's scopes before it finds that there is no number 0.
        for path in ["/issues/0", "/pulls/0"] {
            let reply = api.send("PATCH", path, Some(&json!({})))?;
            if reply.status != 404 {
                api.accepted(reply)?;
            }
        }
        match rights["admin"] == true {
            true => Ok(()),
            false => people::check_assignees_are_writers(&api),
        }
    }

    fn may_write(repo: String, person: String) -> Result<bool, String> {
        people::may_write(&Api::of(&repo)?, &person)
    }

    fn issues(repo: String, label: String, page: String) -> Result<Page<ListedIssue>, String> {
        issues::list(&Api::of(&repo)?, &label, &page)
    }

    fn get_issue(repo: String, id: String, label: String) -> Result<Option<Issue>, String> {
        issues::get(&Api::of(&repo)?, &id, &label)
    }

    /// The first page has the comments, and the numbered ones have a pull request's reviews.
    fn remarks(repo: String, subject: Subject, page: String) -> Result<Page<Remark>, String> {
        let api = Api::of(&repo)?;
        if let Ok(number) = page.parse() {
            return pulls::reviews(&api, subject.id(), number);
        }
        let has_reviews = matches!(subject, Subject::PullRequest(_));
        Ok((issues::comments(&api, subject.id())?, has_reviews.then(|| "1".into())))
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
        Ok(Api::of(&repo)?.find(&format!("/pulls/{}", url_part(&id)))?.as_ref().map(pulls::read))
    }

    fn checks(repo: String, revision: String) -> Result<Vec<Check>, String> {
        pulls::checks(&Api::of(&repo)?, &revision)
    }

    fn log(repo: String, check: Check) -> Result<String, String> {
        Ok(pulls::log(&Api::of(&repo)?, &check))
    }
}
