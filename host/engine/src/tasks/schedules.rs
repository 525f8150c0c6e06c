//! Starts the tasks of `[schedules]` when they are due, and says where each schedule stands.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::intake::Intake;
use super::{Refusal, Tasks};
use hermes_config::{Config, Schedule};
use hermes_core::event::Progress;
use hermes_core::history::TaskStatus;
use hermes_core::state::Phase;
use hermes_core::task::Task;
use hermes_store::PluginData;
use hermes_util::error::{Error, Result};
use hermes_util::text::short_id;

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Schedule)]
pub struct ScheduleView {
    pub name: String,
    pub cron: String,
    pub timezone: String,
    pub text: String,
    /// This time is in RFC 3339, like `last`. A time that has passed is a firing which awaits a
    /// serving host.
    pub next: Option<String>,
    pub last: Option<String>,
    pub last_task_id: Option<String>,
    pub last_status: Option<TaskStatus>,
    /// The problem says why the latest firing started no task.
    pub problem: Option<String>,
}

/// This record is stored for each schedule.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Firings {
    /// The timetable names the expression and the zone that `handled_until` holds for.
    timetable: String,
    handled_until: Timestamp,
    last: Option<Timestamp>,
    last_task_id: Option<String>,
    problem: Option<String>,
}

/// A standing combines a schedule with what is stored of it.
struct Standing {
    firings: Firings,
    marks: Arc<dyn PluginData>,
    zone: TimeZone,
    due: Option<Timestamp>,
    /// The schedule is new or its times have changed, so it counts from this moment.
    is_new: bool,
}

/// A firing says what came of a time that was due.
enum Firing {
    Started { task_id: String },
    Skipped { why: String },
}

impl Tasks {
    /// Only serving hosts call this. However many firings were missed, each schedule fires once.
    pub async fn fire_schedules(&self, intake: &Intake, config: &Config) -> Result<()> {
        for (name, schedule) in &config.schedules {
            let now = Timestamp::now();
            let Standing { due, is_new, .. } = self.standing(name, schedule, now).await?;
            if !is_new && due.is_none_or(|due| due > now) {
                continue;
            }
            // Another host may have fired the schedule meanwhile.
            let _one_host = self.store.lock("schedules").await?;
            let Standing { mut firings, due, marks, .. } =
                self.standing(name, schedule, now).await?;
            if let Some(due) = due.filter(|due| *due <= now) {
                // A host that dies before it stores the mark below finds the same time due again,
                // and so gets the same task.
                let key = format!("schedule {name} {due}");
                let fired = match self.open_task_of(&firings).await? {
                    Some(id) => {
                        Firing::Skipped { why: format!("its task {} had not ended", short_id(&id)) }
                    }
                    None => self.fire(name, schedule, key, intake, config).await?,
                };
                self.note_firing(name, &mut firings, fired, now);
            }
            marks.set_mark(FIRINGS, serde_json::json!(firings).to_string()).await?;
        }
        Ok(())
    }

    /// Returns the schedules. In a fleet, they include those that only other hosts have.
    pub async fn schedules(&self) -> Result<Vec<ScheduleView>> {
        let (mut all, mut views) = (BTreeMap::<String, Schedule>::new(), Vec::new());
        for outlines in self.store.announced_schedules().await? {
            all.append(&mut toml::from_str(&outlines).unwrap_or_default());
        }
        all.append(&mut self.config.load()?.schedules);
        for (name, schedule) in all {
            let Standing { firings, zone, due, .. } =
                self.standing(&name, &schedule, Timestamp::now()).await?;
            let written =
                |time: Timestamp| format!("{:.0}", time.display_with_offset(zone.to_offset(time)));
            let last_task = match &firings.last_task_id {
                Some(id) => self.view(id).await.ok(),
                None => None,
            };
            views.push(ScheduleView {
                name,
                cron: schedule.cron,
                timezone: zone.iana_name().unwrap_or("local").into(),
                text: self.config.redactor.text(&schedule.text),
                next: due.map(written),
                last: firings.last.map(written),
                last_task_id: firings.last_task_id,
                last_status: last_task.map(|task| task.status),
                problem: firings.problem,
            });
        }
        Ok(views)
    }

    /// After an error, the firing is still due.
    async fn fire(
        &self,
        name: &str,
        schedule: &Schedule,
        key: String,
        intake: &Intake,
        config: &Config,
    ) -> Result<Firing> {
        let submit = async {
            let task = Task {
                origin: Some(format!("schedule {name}")),
                ..schedule.options.task(&schedule.text)?
            };
            let task = intake.accept_for_queue(task, Some(config)).await?;
            self.submit(task, Some(key), config.serve.max_queue).await
        };
        match submit.await {
            Ok(task_id) => Ok(Firing::Started { task_id }),
            Err(Refusal::Failed(error)) if error.may_pass() => Err(error),
            Err(refusal) => Ok(Firing::Skipped { why: refusal.to_string() }),
        }
    }

    fn note_firing(&self, name: &str, firings: &mut Firings, fired: Firing, now: Timestamp) {
        firings.handled_until = now;
        match fired {
            Firing::Started { task_id } => {
                firings.last = Some(now);
                firings.last_task_id = Some(task_id);
                firings.problem = None;
            }
            Firing::Skipped { why } => {
                let problem = format!("a firing was skipped: {why}");
                if firings.problem.as_ref() != Some(&problem) {
                    (self.observer)(Progress::Warning(&format!("schedule {name}: {problem}")));
                }
                firings.problem = Some(problem);
            }
        }
    }

    async fn open_task_of(&self, firings: &Firings) -> Result<Option<String>> {
        let Some(id) = &firings.last_task_id else { return Ok(None) };
        Ok(self
            .store
            .task(id)
            .await?
            .filter(|state| state.phase != Phase::Ended)
            .map(|state| state.id))
    }

    async fn standing(&self, name: &str, schedule: &Schedule, now: Timestamp) -> Result<Standing> {
        let zone = self.store.time_zone().await?;
        let timetable = schedule.timetable(zone).map_err(Error::Config)?;
        let described = format!("{} {:?}", schedule.cron, timetable.zone.iana_name());
        let marks = self.store.schedule_marks(name, &described);
        let stored = marks.mark(FIRINGS).await?;
        let mut firings: Firings =
            stored.and_then(|it| serde_json::from_str(&it).ok()).unwrap_or_default();
        let is_new = firings.timetable != described;
        if is_new {
            (firings.timetable, firings.handled_until) = (described, now);
        }
        Ok(Standing {
            due: timetable.next_after(firings.handled_until),
            zone: timetable.zone,
            firings,
            is_new,
            marks,
        })
    }
}

const FIRINGS: &str = "firings";
