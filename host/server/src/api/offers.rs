//! This module tells a caller which actions are open to it, by the roles that guard their routes.

use serde::Serialize;
use utoipa::ToSchema;

use crate::caller::Caller;
use crate::roles::role_of;
use hermes_core::token::Role;
use hermes_engine::tasks::TaskAction;
use hermes_wasm::{Plugin, Source};

#[derive(Clone, Copy, Serialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum PluginAction {
    Grant,
    Revoke,
    Rollback,
    Enable,
    Disable,
    /// Remove the plugin or, if it has come with a collection, all of that.
    Remove,
}

/// `owner` is the name of the token that submitted the task.
pub fn may_take(caller: &Caller, action: TaskAction, owner: Option<&str>) -> bool {
    let verb = match action {
        TaskAction::Nudge => "nudge",
        TaskAction::Cancel => "cancel",
        TaskAction::Land | TaskAction::Push | TaskAction::OpenPullRequest => "land",
        TaskAction::Continue => "continue",
        TaskAction::Retry => "retry",
        TaskAction::Undo | TaskAction::UndoEarlier | TaskAction::Redo => "undo",
        TaskAction::Discard => "discard",
        TaskAction::Dismiss | TaskAction::Undismiss => "dismiss",
    };
    may_post(caller.role, &format!("/v1/tasks/{{id}}/{verb}")) && caller.check_owns(owner).is_ok()
}

pub fn plugin_actions(plugin: &Plugin, role: Role) -> Vec<PluginAction> {
    let all = [
        (PluginAction::Grant, "grant", plugin.loaded.is_ok()),
        (PluginAction::Revoke, "revoke", plugin.grant().granted && !plugin.is_revoked()),
        (
            PluginAction::Rollback,
            "rollback",
            plugin.receipt.previous.is_some() && plugin.receipt.collection.is_none(),
        ),
        (PluginAction::Enable, "enable", plugin.config.disabled),
        (PluginAction::Disable, "disable", !plugin.config.disabled),
    ];
    let may_remove = plugin.source != Source::Bundled && role == Role::Admin;
    all.into_iter()
        .filter(|(_, verb, is_open)| {
            *is_open && may_post(role, &format!("/v1/plugins/{{name}}/{verb}"))
        })
        .map(|(action, ..)| action)
        .chain(may_remove.then_some(PluginAction::Remove))
        .collect()
}

fn may_post(role: Role, route: &str) -> bool {
    role >= role_of("POST", route).unwrap_or(Role::Admin)
}
