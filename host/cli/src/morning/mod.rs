//! Implements `review`, which prints the briefing and, at a terminal, walks through it.

mod walk;

use std::io::IsTerminal;

use clap::Args;

use super::history::place_name;
use super::host::AgentArgs;
use super::output::{Output, count};
use super::target::{Place, Target};
use super::terminal::Terminal;
use hermes_core::history::TaskStatus;
use hermes_core::reason::ReasonCode;
use hermes_engine::orchestrator::Services;
use hermes_engine::tasks::{Briefing, BriefingEntry, Confidence, Conflict};
use hermes_util::error::Result;
use hermes_util::text::{dollars, one_line, short_id};

#[derive(Args)]
pub struct Morning {
    /// Failures and costs count for this many hours before now
    #[arg(long, default_value_t = 24)]
    hours: u16,
    /// Only print the briefing, even at a terminal
    #[arg(long)]
    list: bool,
    #[command(flatten)]
    place: Place,
    #[command(flatten)]
    pub agent: AgentArgs,
}

/// A commander spells the commands that reach the same host as this one.
struct Commander {
    program: String,
    url_option: String,
}

pub async fn review(services: Services, arguments: Morning, output: Output) -> Result<u8> {
    let program = services.config.home.command();
    let target = Target::new(services, &arguments.place)?;
    let url_option = if let Target::Host(host) = &target { host.option() } else { String::new() };
    let (commander, briefing) =
        (Commander { program, url_option }, target.briefing(arguments.hours).await?);
    output.print(&briefing, || describe(&briefing, arguments.hours, &commander));
    let may_walk = !arguments.list && !output.json && std::io::stdout().is_terminal();
    if let Some(terminal) = Terminal::open().filter(|_| may_walk) {
        let entries = sections(&briefing).into_iter().flat_map(|(_, entries)| entries).collect();
        walk::walk(&target, &terminal, entries, output).await?;
    }
    Ok(0)
}

fn sections(briefing: &Briefing) -> [(&'static str, Vec<&BriefingEntry>); 5] {
    let with =
        |confidence| briefing.review.iter().filter(|it| it.confidence == confidence).collect();
    [
        ("Questions", briefing.questions.iter().collect()),
        ("Doubtful", with(Confidence::Doubtful)),
        ("Failed", briefing.failures.iter().collect()),
        ("Unproven", with(Confidence::Unproven)),
        ("Proven", with(Confidence::Proven)),
    ]
}

fn describe(briefing: &Briefing, hours: u16, commander: &Commander) -> String {
    let mut text = String::new();
    for (title, entries) in sections(briefing).iter().filter(|(_, entries)| !entries.is_empty()) {
        text += &format!("{title}: {}\n", entries.len());
        for entry in entries {
            text +=
                &format!("{}\n    next: {}\n", describe_entry(entry), commander.next_for(entry));
        }
        text += "\n";
    }
    if text.is_empty() {
        text += "Nothing needs you.\n";
    }
    let Briefing { spend, running, queued, .. } = briefing;
    let unknown = if spend.unknown_costs > 0 { " and more" } else { "" };
    text + &format!(
        "In the last {}, {} ended, for {}{unknown}. {} at work, {queued} queued.",
        count(hours.into(), "hour"),
        count(spend.tasks as usize, "task"),
        dollars(Some(spend.cost_usd)),
        running.iter().filter(|entry| !entry.is_waiting).count(),
    )
}

fn describe_entry(entry: &BriefingEntry) -> String {
    let title = one_line(entry.first_text.as_ref().unwrap_or(&entry.task_text), 80);
    let (id, place) = (short_id(&entry.task_id), place_name(&entry.place));
    let mut lines = vec![format!("  {id}  {place}  {}  {title}", dollars(entry.cost_usd))];
    if entry.first_text.is_some() {
        lines.push(format!("then: {}", one_line(&entry.task_text, 100)));
    }
    if let Some(question) = &entry.question {
        lines.push(one_line(&question.text, 1000));
        lines.extend(
            question
                .choices
                .iter()
                .zip(1..)
                .map(|(choice, number)| format!("{number}. {}", one_line(choice, 200))),
        );
        return lines.join("\n    ");
    }
    let size = entry.files.filter(|files| *files > 0);
    let size = size
        .map(|files| format!(" ({}, +{} -{})", count(files, "file"), entry.added, entry.removed));
    lines.push(entry.verdict.clone() + &size.unwrap_or_default());
    // A strict task's cause only repeats its warnings.
    lines.extend(
        entry
            .cause
            .iter()
            .filter(|_| entry.warnings.is_empty() || entry.verified == Some(false))
            .map(|cause| one_line(cause, 400)),
    );
    lines.extend(
        entry.warnings.iter().map(|it| format!("{}: {}", it.kind, one_line(&it.detail, 300))),
    );
    let refusal = entry.landed.as_ref().and_then(|landed| landed.refusal.as_ref());
    lines.extend(
        refusal.map(|why| format!("It is committed, but got no further: {}", one_line(why, 300))),
    );
    lines.extend(entry.after.iter().map(|id| format!("It builds on {}.", short_id(id))));
    lines.extend(entry.conflicts.iter().map(|conflict| match conflict {
        Conflict::Base { branch } => {
            format!("It conflicts with {}.", branch.as_deref().unwrap_or("its base"))
        }
        Conflict::Task { id } => format!("It conflicts with {}.", short_id(id)),
    }));
    lines.join("\n    ")
}

impl Commander {
    fn next_for(&self, entry: &BriefingEntry) -> String {
        let is_behind = entry.conflicts.iter().any(|it| matches!(it, Conflict::Base { .. }));
        let (verb, rest) = match (&entry.question, &entry.landed) {
            (Some(question), _) if question.from_agent => ("answer", " TEXT"),
            (Some(_), _) => ("approve", ""),
            (_, Some(landed)) => ("land", if landed.pushed { " --pr" } else { " --push" }),
            _ if is_behind && entry.has_worktree => {
                ("continue", " 'Rebase onto the base, and resolve the conflicts.'")
            }
            _ if entry.confidence == Confidence::Proven => ("land", ""),
            _ if entry.has_changes() => ("diff", ""),
            _ if entry.status == TaskStatus::Completed => ("show", ""),
            _ if entry.reason_code == Some(ReasonCode::EarlierTaskFailed) => {
                ("retry", " --after TASK")
            }
            _ => ("retry", ""),
        };
        format!("{} {verb} {}{rest}{}", self.program, short_id(&entry.task_id), self.url_option)
    }
}
