//! Turns Markdown and patches into plain data, so that the page never has to parse either, or to
//! take HTML from anybody.

pub mod diff;
pub mod markdown;
