//! Turns Markdown and patches into plain data for the page, which so never has to parse either, or
//! to take HTML from anybody.

pub mod diff;
pub mod markdown;
