//! Implements `land`.

use clap::Args;

use super::output::{Output, count, log};
use super::target::{Place, Target};
use super::terminal::Terminal;
use hermes_core::landing::Reach;
use hermes_core::review::Review;
use hermes_engine::tasks::{CommitOrigin, LandOptions, Landing, LandingPreview};
use hermes_util::error::{Error, Result};
use hermes_util::text::{one_line, short_id};

#[derive(Args)]
pub struct Land {
    /// The task's id, or the start of it
    task: String,
    /// Also push the branch
    #[arg(long)]
    push: bool,
    /// Also push it and open a pull request, through a forge plugin or gh
    #[arg(long)]
    pr: bool,
    /// First move the change onto the base as the remote has it, and check it there
    #[arg(long)]
    rebase: bool,
    /// The message for the last commit, in place of the agent's
    #[arg(long, short, value_name = "TEXT")]
    message: Option<String>,
    /// The branch's name, in place of one from the task's words
    #[arg(long, value_name = "NAME")]
    branch: Option<String>,
    /// Land it although a reviewer plugin holds it
    #[arg(long)]
    accept_findings: bool,
    /// List the commits, files and warnings, and land nothing
    #[arg(long, conflicts_with = "rebase")]
    dry_run: bool,
    #[command(flatten)]
    pub place: Place,
}

pub async fn land(target: &Target, arguments: Land, output: Output) -> Result<u8> {
    let Land { task, push, pr, rebase, message, branch, accept_findings, dry_run, .. } = arguments;
    let options =
        LandOptions { message, branch, rebase, accept_findings, ..Reach::new(push, pr).into() };
    if dry_run {
        let preview = target.preview_landing(&task, options).await?;
        output.print(&preview, || describe(&preview));
        return Ok(0);
    }
    land_with(target, &task, options, output).await.map(|()| 0)
}

pub async fn land_with(
    target: &Target,
    task: &str,
    options: LandOptions,
    output: Output,
) -> Result<()> {
    // A rebase leaves the user's own commits behind.
    if options.reach > Reach::Commit && !options.rebase {
        name_private_commits(&target.preview_landing(task, options.clone()).await?).await?;
    }
    let Landing { landed, remarks } = target.land(task, options).await?;
    if target.account(task).await.is_ok_and(|it| it.task.worktree.is_none()) {
        log(STILL_IN_FOLDER);
    }
    for remark in remarks {
        log(&format!("warning: {remark}"));
    }
    output.print(&landed, || {
        let pushed = if landed.pushed { ", and pushed" } else { "" };
        let url = landed.pull_request.as_deref().unwrap_or_default();
        format!("Landed on {} as {}{pushed}.\n{url}", landed.branch, short_id(&landed.commit))
    });
    Ok(())
}

async fn name_private_commits(preview: &LandingPreview) -> Result<()> {
    let private = preview.commits.iter().filter(|commit| commit.origin == CommitOrigin::Private);
    let lines: Vec<_> = private.map(|commit| format!("\n  {}", commit.subject)).collect();
    if lines.is_empty() {
        return Ok(());
    }
    log(&format!(
        "warning: the push also publishes {} that the task has not made:{}",
        count(lines.len(), "commit"),
        lines.concat()
    ));
    if let Some(terminal) = Terminal::open()
        && !terminal.confirm("Push all the same?").await
    {
        return Err(Error::Usage(
            "nothing has been landed. --rebase leaves those commits out".into(),
        ));
    }
    Ok(())
}

fn describe(preview: &LandingPreview) -> String {
    let mut lines = vec![format!("{} would have:", preview.branch)];
    for commit in &preview.commits {
        let origin = match commit.origin {
            CommitOrigin::Task => "",
            CommitOrigin::Remote => " (not the task's; on the remote already)",
            CommitOrigin::Private => " (not the task's; a push would publish it)",
        };
        lines.push(format!("  commit: {}{origin}", commit.subject));
    }
    lines.extend(preview.files.iter().map(|file| format!("  file: {}", one_line(file, 200))));
    lines.extend(preview.remarks.iter().map(|remark| format!("warning: {remark}")));
    lines.extend(preview.held_by.iter().flat_map(Review::lines).map(|it| format!("held by {it}")));
    lines.join("\n")
}

const STILL_IN_FOLDER: &str = "note: the change is also still in the task's folder, so git will not \
    merge the branch there. To keep it on your own branch, commit those files";
