//! Finds out who may write to a repository.

use hermes_plugin_sdk::adapter::url_part;
use hermes_plugin_sdk::forge::{items, text};

use crate::api::Api;

pub fn may_write(api: &Api, person: &str) -> Result<bool, String> {
    let reply =
        api.send("GET", &format!("/collaborators/{}/permission", url_part(person)), None)?;
    match reply.status {
        404 => Ok(false),
        // Only an administrator may ask about others.
        403 => {
            let assignees = api.get("/assignees")?;
            let is_listed = items(&assignees).iter().any(|user| user["login"] == person);
            if is_listed {
                check_assignees_are_writers(api)?;
            }
            Ok(is_listed)
        }
        _ => {
            let permission = text(&api.accepted(reply)?.body["permission"]);
            Ok(matches!(&*permission, "write" | "admin" | "owner"))
        }
    }
}

/// The members of a team that only reads the code can be assignees too.
pub fn check_assignees_are_writers(api: &Api) -> Result<(), String> {
    let reply = api.send("GET", "/teams", None)?;
    // A person's repository has no teams.
    if reply.status == 405 {
        return Ok(());
    }
    let teams = api.accepted(reply)?.body;
    let writes = |access: &str| matches!(access, "write" | "admin" | "owner");
    let reads_only = |team: &&hermes_plugin_sdk::Value| {
        !writes(&text(&team["permission"])) && !writes(&text(&team["units_map"]["repo.code"]))
    };
    match items(&teams).iter().find(reads_only) {
        None => Ok(()),
        Some(team) => Err(format!(
            "the team {} of {} may only read, and Gitea tells its members from writers only for an \
             administrator. Make the token's account an administrator of the repository",
            team["name"], api.owner
        )),
    }
}
