//! This module reads what stands between `git` and its subcommand.

use std::path::PathBuf;

use super::settings::Edit;
use crate::shell::Context;
use hermes_util::path::without_dots;

pub struct Invocation<'a> {
    pub cwd: PathBuf,
    pub git_dir: Option<PathBuf>,
    pub work_tree: Option<PathBuf>,
    pub edits: Vec<Edit>,
    /// These words come before the subcommand.
    pub leading: &'a [String],
    pub subcommand: &'a str,
    pub arguments: &'a [String],
}

impl<'a> Invocation<'a> {
    /// Returns `None` if the command has no subcommand.
    pub fn parse(words: &'a [String], context: &Context) -> Option<Self> {
        let (mut cwd, mut edits) = (context.cwd.to_path_buf(), Edit::from_environment(context));
        let (mut git_dir, mut work_tree) = (context.get("GIT_DIR"), context.get("GIT_WORK_TREE"));
        let mut rest = words.iter();
        let subcommand = loop {
            let word = rest.next()?;
            if !word.starts_with('-') {
                break word;
            }
            let (option, value) = match word.split_once('=') {
                Some(pair) => pair,
                None if VALUED.contains(&word.as_str()) => (word.as_str(), rest.next()?.as_str()),
                None => continue,
            };
            let (key, setting) = value.split_once('=').unwrap_or((value, "true"));
            match option {
                "-C" => cwd.push(value),
                "-c" => edits.push(Edit::add(key, setting)),
                "--config-env" => edits.push(Edit::add(key, &context.expand(setting))),
                "--git-dir" => git_dir = Some(value),
                "--work-tree" => work_tree = Some(value),
                _ => {}
            }
        };
        let arguments = rest.as_slice();
        Some(Self {
            git_dir: git_dir.map(|path| without_dots(&cwd.join(path))),
            work_tree: work_tree.map(|path| without_dots(&cwd.join(path))),
            cwd: without_dots(&cwd),
            edits,
            leading: &words[..words.len() - arguments.len() - 1],
            subcommand,
            arguments,
        })
    }
}

const VALUED: [&str; 7] =
    ["-C", "-c", "--git-dir", "--work-tree", "--namespace", "--config-env", "--attr-source"];
