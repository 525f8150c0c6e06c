//! This module tells a caller which actions are open to it, by the roles that guard their routes.

use serde::Serialize;
use utoipa::ToSchema;

use crate::caller::Caller;
use crate::roles::role_of;
use hermes_core::token::Role;
use hermes_engine::tasks::TaskAction;
use hermes_wasm::Plugin;

#[derive(Clone, Copy, Serialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum PluginAction {
    Grant,
    Revoke,
    Rollback,
    Enable,
    Disable,
}

/// `owner` is the name of the token that submitted the task.
pub fn may_take(caller: &Caller, action: TaskAction, owner: Option<&str>) -> bool {
    let verb = match action {
        TaskAction::Nudge => "nudge",
        TaskAction::Cancel => "cancel",
        TaskAction::Land | TaskAction::Push | TaskAction::OpenPullRequest => "land",
        TaskAction::Continue => "continue",
        TaskAction::Retry => "retry",
        TaskAction::Undo | TaskAction::Redo => "undo",
        TaskAction::Discard => "discard",
        TaskAction::Dismiss | TaskAction::Undismiss => "dismiss",
    };
    may_post(caller.role, &format!("/v1/tasks/{{id}}/{verb}")) && caller.check_owns(owner).is_ok()
}

pub fn plugin_actions(plugin: &Plugin, role: Role) -> Vec<PluginAction> {
    let all = [
        (PluginAction::Grant, "grant", plugin.loaded.is_ok()),
        (PluginAction::Revoke, "revoke", plugin.grant().granted),
        (PluginAction::Rollback, "rollback", plugin.receipt.previous.is_some()),
        (PluginAction::Enable, "enable", plugin.config.disabled),
        (PluginAction::Disable, "disable", !plugin.config.disabled),
    ];
    all.into_iter()
        .filter(|(_, verb, is_open)| {
            *is_open && may_post(role, &format!("/v1/plugins/{{name}}/{verb}"))
        })
        .map(|(action, ..)| action)
        .collect()
}

fn may_post(role: Role, route: &str) -> bool {
    role >= role_of("POST", route).unwrap_or(Role::Admin)
}
