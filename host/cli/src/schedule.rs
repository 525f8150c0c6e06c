//! Implements `schedule list`.

use clap::Subcommand;

use super::output::{Output, table};
use super::target::{Place, Target};
use hermes_engine::orchestrator::Services;
use hermes_engine::tasks::ScheduleView;
use hermes_util::error::Result;
use hermes_util::text::short_id;

#[derive(Subcommand)]
pub enum Schedule {
    /// List the schedules of config.toml, with their next and last firings
    List(Place),
}

pub async fn schedule(
    services: Services,
    Schedule::List(place): Schedule,
    output: Output,
) -> Result<u8> {
    let schedules = Target::new(services, &place)?.schedules().await?;
    output.print(&schedules, || match schedules.is_empty() {
        true => "No schedule. Add one as [schedules.NAME] in config.toml.".into(),
        false => table(&["NAME", "CRON", "NEXT", "LAST", "OUTCOME"], schedules.iter().map(row)),
    });
    Ok(0)
}

fn row(schedule: &ScheduleView) -> Vec<String> {
    let task = schedule.last_task_id.as_ref().map(|id| {
        let status = schedule.last_status.map(|status| format!(" {status}")).unwrap_or_default();
        format!("task {}{status}", short_id(id))
    });
    let outcome: Vec<_> = task.into_iter().chain(schedule.problem.clone()).collect();
    let time = |time: &Option<String>| time.clone().unwrap_or("never".into());
    let cron = format!("{} ({})", schedule.cron, schedule.timezone);
    vec![
        schedule.name.clone(),
        cron,
        time(&schedule.next),
        time(&schedule.last),
        outcome.join("; "),
    ]
}
