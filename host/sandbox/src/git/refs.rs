//! Moves the refs that a run may move: its own branch, new branches and tags, and HEAD.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::run::{Head, Refs, is_id};
use super::stand_in::StandIn;
use crate::News;
use hermes_git::{Git, sign_commits};
use hermes_util::text::one_line;

/// Returns the branches and tags that the run has made or moved, with their objects.
pub fn moved<'a>(stand_in: &StandIn, now: &'a Refs) -> BTreeMap<&'a String, &'a String> {
    let is_moved = |(name, id): &(&String, &String)| {
        short_name(name).is_some() && stand_in.base.all.get(*name) != Some(id)
    };
    now.all.iter().filter(is_moved).collect()
}

/// Signs the run's commits, and returns its refs as they are with the signed ones.
pub fn signed(stand_in: &StandIn, outside: &Git, before: &Refs, now: &Refs) -> Result<Refs> {
    let moved = moved(stand_in, now);
    let tips = moved.values().copied().chain(now.head_commit()).map(|id| format!("{id}\n"));
    let known = [before, &stand_in.base].map(|refs| refs.all.values().chain(refs.head_commit()));
    let range: String =
        tips.chain(known.into_iter().flatten().map(|id| format!("^{id}\n"))).collect();
    let (copies, mut signed) = (sign_commits(outside, &range)?, now.clone());
    for (name, id) in moved.into_iter().filter(|_| !copies.is_empty()) {
        let copy = match copies.get(id) {
            Some(copy) => Some(copy.clone()),
            None => retarget_tag(outside, id, &copies)?,
        };
        signed.all.extend(copy.map(|copy| (name.clone(), copy)));
    }
    if let Head::Detached(id) = &mut signed.head {
        *id = copies.get(id).unwrap_or(id).clone();
    }
    Ok(signed)
}

/// Returns a copy of an annotated tag, if its commit has been written again.
fn retarget_tag(git: &Git, id: &str, copies: &BTreeMap<String, String>) -> Result<Option<String>> {
    let Ok(tag) = git.text(&["cat-file", "tag", id]) else { return Ok(None) };
    let (first, rest) = tag.split_once('\n').unwrap_or_default();
    let Some(copy) = copies.get(first.trim_start_matches("object ")) else { return Ok(None) };
    let printed = git.feed(&["mktag"], format!("object {copy}\n{rest}\n").as_bytes())?;
    Ok(Some(String::from_utf8_lossy(printed.trim_ascii()).into()))
}

/// Moves the run's own branch, makes new branches and tags, and returns their names.
pub fn move_refs(
    stand_in: &StandIn,
    outside: &Git,
    before: &Refs,
    now: &Refs,
    tell: &dyn Fn(News),
) -> Result<BTreeSet<String>> {
    let (mut accepted, mut creations, mut refused) = (BTreeSet::new(), String::new(), Vec::new());
    for (name, id) in moved(stand_in, now) {
        if stand_in.own_branch.as_ref() == Some(name) {
            let old = stand_in.base.all.get(name).map_or("", String::as_str);
            match outside.run(&["update-ref", "-m", REASON, name, id, old]) {
                Ok(_) => drop(accepted.insert(name.clone())),
                Err(error) => tell(News::Stranded(refusal(name, id, &error.to_string()))),
            }
        } else if is_free(name, before) {
            creations += &format!("create {name} {id}\n");
            accepted.insert(name.clone());
        } else if before.all.get(name) != Some(id) {
            refused.push(refusal(
                name,
                id,
                "a sandbox can move only the branch that it started on",
            ));
        }
    }
    if refused.len() > MOST_NOTES {
        let count = refused.split_off(MOST_NOTES).len();
        refused.push(format!("{count} more branches and tags stay as they were."));
    }
    refused.into_iter().for_each(|note| tell(News::Note(note)));
    if !creations.is_empty() {
        outside.feed(&["update-ref", "-m", REASON, "--stdin"], creations.as_bytes())?;
    }
    Ok(accepted)
}

fn refusal(name: &str, id: &str, why: &str) -> String {
    let name = one_line(name, 100);
    format!("{name} stays as it was: {why}. To keep what the run made of it: git branch NAME {id}")
}

/// HEAD never comes to name another existing branch, or the next run could move that one.
pub fn move_head(
    stand_in: &StandIn,
    outside: &Git,
    now: &Refs,
    accepted: &BTreeSet<String>,
) -> Result<()> {
    let is_as_outside = |name: &String| {
        let is_untouched = now.all.get(name) == stand_in.base.all.get(name);
        accepted.contains(name) || (stand_in.own_branch.as_ref() == Some(name) && is_untouched)
    };
    match (&now.head, now.head_commit()) {
        (head, _) if *head == stand_in.base.head => {}
        (Head::Branch(name), _) if name.starts_with("refs/heads/") && is_as_outside(name) => {
            outside.run(&["symbolic-ref", "-m", REASON, "HEAD", name])?;
        }
        (_, Some(id)) if is_id(id) => {
            outside.run(&["update-ref", "-m", REASON, "--no-deref", "HEAD", id])?;
        }
        _ => {}
    }
    Ok(())
}

fn short_name(name: &str) -> Option<&str> {
    name.strip_prefix("refs/heads/").or_else(|| name.strip_prefix("refs/tags/"))
}

/// Says whether a new ref leaves every name with its meaning. A tag `main` would hide the branch.
fn is_free(name: &str, refs: &Refs) -> bool {
    let Some(short) = short_name(name) else { return false };
    let is_taken = ["", "refs/", "refs/heads/", "refs/tags/", "refs/remotes/"]
        .iter()
        .any(|start| refs.all.contains_key(&format!("{start}{short}")));
    // No ref can lie below another, as `a/b` does below `a`.
    let folder = format!("{name}/");
    let is_above_one =
        refs.all.range(folder.clone()..).next().is_some_and(|(it, _)| it.starts_with(&folder));
    let is_below_one = name.match_indices('/').any(|(end, _)| refs.all.contains_key(&name[..end]));
    !is_taken && !is_above_one && !is_below_one && !short.ends_with("HEAD")
}

const REASON: &str = "from the sandbox";
const MOST_NOTES: usize = 10;
