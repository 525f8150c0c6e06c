//! This module judges git commands that throw away uncommitted work. A snapshot brings such work
//! back in the task's folder, but not in another.

use super::invocation::Invocation;
use crate::Verdict;
use crate::changes::Change;
use crate::files::Files;
use crate::options::Options;
use crate::shell::{Context, UNKNOWN};

pub fn judge(files: Files, call: &Invocation, options: &Options, context: &Context) -> Verdict {
    let tree = call.work_tree.as_ref().unwrap_or(&call.cwd);
    let is_file = |name: &&str| name.contains('*') || tree.join(name).exists();
    // Some commands reach the whole repository, even from a task in one of its subfolders.
    let real = tree.canonicalize().ok().filter(|_| !context.is_remote).unwrap_or_default();
    let top = real.ancestors().find(|folder| folder.is_absolute() && folder.join(".git").exists());
    let whole = [top.and_then(|top| top.to_str()).unwrap_or(".")];
    let paths: &[&str] = match (call.subcommand, &options.operands[..]) {
        ("clean" | "rm", _) if options.has("-n --dry-run --cached") => &[],
        ("restore", _) if options.has("-S --staged") && !options.has("-W --worktree") => &[],
        ("reset", _) if options.has("--hard") => &whole,
        ("checkout" | "switch", _) if options.has("-f --force --discard-changes") => &whole,
        ("clean", []) | ("stash", ["drop" | "clear", ..]) => &["."],
        ("checkout", paths) if paths.iter().any(is_file) => paths,
        ("clean" | "restore" | "rm", paths) => paths,
        ("apply", _) if !options.has("--check --stat --cached") => &["."],
        ("worktree", ["remove", paths @ ..]) if options.has("-f --force") => paths,
        _ => &[],
    };
    // Forced twice, `git clean` also deletes the repositories that it comes upon.
    let forces = call.arguments.iter().map(|word| match word.strip_prefix('-') {
        Some("-force") => 1,
        Some(letters) if !letters.starts_with('-') => letters.matches('f').count(),
        _ => 0,
    });
    let takes_repositories = call.subcommand == "clean" && forces.sum::<usize>() > 1;
    let mut verdict = Verdict::AUTO;
    if let ("mv", [sources @ .., _]) = (call.subcommand, &options.operands[..]) {
        for source in sources {
            verdict = verdict.and(files.loss(
                &tree.join(source).to_string_lossy(),
                Change::Remove,
                context,
            ));
        }
    }
    for path in paths.iter().map(|path| tree.join(path)) {
        let path = path.to_string_lossy();
        if !tree.to_string_lossy().contains(UNKNOWN) || context.is_remote {
            verdict = verdict.and(files.loss(&path, Change::Rewrite, context));
            if takes_repositories {
                verdict = verdict.and(files.loss(&format!("{path}/*"), Change::Remove, context));
            }
        }
    }
    verdict
}
