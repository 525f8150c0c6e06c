//! These tests call the bundled patterns natively. The patterns' sources are included as modules,
//! because a crate that is also an `rlib` is built without link-time optimisation, and its
//! component would grow.

#![cfg(test)]

#[path = "../../../plugins/code-change/src/lib.rs"]
mod code_change;
#[path = "../../../plugins/code-question/src/lib.rs"]
mod code_question;
#[path = "../../../plugins/code-review/src/lib.rs"]
mod code_review;
#[path = "../../../plugins/dependency-upgrade/src/lib.rs"]
mod dependency_upgrade;
#[path = "../../../plugins/hermes-bug-fix/src/lib.rs"]
mod hermes_bug_fix;
#[path = "../../../plugins/meeting-capture/src/lib.rs"]
mod meeting_capture;
#[path = "../../../plugins/research-doc/src/lib.rs"]
mod research_doc;
#[path = "../../../plugins/reviewed-change/src/lib.rs"]
mod reviewed_change;
#[path = "../../../plugins/write-tests/src/lib.rs"]
mod write_tests;

mod plans;
mod routing;
mod stages;
mod watchers;
