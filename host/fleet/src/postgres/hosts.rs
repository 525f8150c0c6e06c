//! This module keeps the list of the fleet's hosts, and the settings that they have in common.

use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};
use tokio_postgres::Row;
use utoipa::ToSchema;

use super::connection::sql;
use super::{Fleet, engine, schema};
use hermes_core::budget::DailyLimits;
use hermes_util::error::{Error, Result};

/// A serving host says this of itself when it joins.
pub struct Member {
    pub port: u16,
    pub labels: Vec<String>,
    pub concurrency: u32,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct FleetHost {
    pub id: String,
    /// The name is made of the host's machine and its port.
    pub name: String,
    pub version: String,
    pub labels: Vec<String>,
    pub concurrency: u32,
    /// The host has this many tasks now.
    pub running: u32,
    /// A draining host starts no more tasks.
    pub is_draining: bool,
    pub is_alive: bool,
    /// The time is in RFC 3339 form.
    pub last_heartbeat: String,
    /// This is the host's own setting. The lowest budget of all the hosts holds for the fleet.
    pub daily_budget_usd: Option<f64>,
}

impl Fleet {
    pub async fn join(&self, member: Member) -> Result<()> {
        let place = format!("{}:{}", self.machine, self.home.root().display());
        let enter = sql!(
            "INSERT INTO hermes.hosts AS old
                 (id, place, name, version, labels, concurrency, heartbeat, alive_until)
             VALUES ($1, $2, $3, $4, $5, $6, now(), now() + make_interval(secs => $7))
             ON CONFLICT (id) DO UPDATE SET place = $2, name = $3, version = $4, labels = $5,
                 concurrency = $6, heartbeat = now(), alive_until = excluded.alive_until
             WHERE old.place = $2 OR old.alive_until < now() RETURNING true",
            &self.host_id,
            place,
            format!("{}:{}", self.machine, member.port),
            env!("CARGO_PKG_VERSION"),
            &member.labels,
            i32::try_from(member.concurrency).unwrap_or(i32::MAX),
            self.silence().as_secs_f64()
        );
        if self.database.rows(enter).await?.is_empty() {
            return Err(Error::Usage(format!(
                "another live host has this one's id, so this home is a copy of its home. Delete {} here",
                self.home.fleet().display()
            )));
        }
        self.drop_begun_errands().await?;
        _ = self.member.set(member);
        Ok(())
    }

    /// Says that this host is alive, and what its config has for the fleet if the config can be
    /// read.
    pub async fn beat(&self, settings: Option<(Option<f64>, String)>) -> Result<()> {
        let (budget_usd, schedules) = settings.unzip();
        let update = sql!(
            "UPDATE hermes.hosts SET heartbeat = now(), alive_until = now() + make_interval(secs => $2),
                 budget_usd = CASE WHEN $4::text IS NULL THEN budget_usd ELSE $3 END,
                 schedules = coalesce($4, schedules)
             WHERE id = $1 RETURNING (SELECT version FROM hermes.fleet)",
            &self.host_id,
            self.silence().as_secs_f64(),
            budget_usd.flatten(),
            schedules
        );
        match self.database.column(update).await?.pop() {
            Some(schema::VERSION) => Ok(()),
            Some(newer) => Err(schema::too_old(newer)),
            None => Err(Error::Usage("this host was removed from the fleet. Restart it".into())),
        }
    }

    pub async fn leave(&self) -> Result<()> {
        let update = "UPDATE hermes.hosts SET alive_until = now() WHERE id = $1";
        self.database.rows(sql!(update, &self.host_id)).await.map(drop)
    }

    /// Returns the hosts in the order of their names.
    pub async fn hosts(&self) -> Result<Vec<FleetHost>> {
        let select = sql!(
            "SELECT id, name, version, labels, concurrency, is_draining, alive_until > now(), heartbeat,
                 budget_usd, (SELECT count(*) FROM hermes.tasks WHERE lease IS NOT NULL AND host = id)
             FROM hermes.hosts ORDER BY name, id"
        );
        Ok(self.database.rows(select).await?.iter().map(host).collect())
    }

    pub async fn set_draining(&self, host_id: &str, is_draining: bool) -> Result<()> {
        let update = "UPDATE hermes.hosts SET is_draining = $2 WHERE id = $1";
        self.database.rows(sql!(update, host_id, is_draining)).await.map(drop)
    }

    pub async fn remove_host(&self, host_id: &str) -> Result<()> {
        self.database.rows(sql!("DELETE FROM hermes.hosts WHERE id = $1", host_id)).await.map(drop)
    }

    /// Returns what each live host has said of its schedules.
    pub async fn schedules(&self) -> Result<Vec<String>> {
        let select = "SELECT schedules FROM hermes.hosts WHERE alive_until > now() ORDER BY id";
        self.database.column(sql!(select)).await
    }

    /// Returns the time zone in which the fleet's days begin and its schedules fire.
    pub(super) async fn common_time_zone(&self) -> Result<TimeZone> {
        let names = self.database.column::<String>(sql!("SELECT time_zone FROM hermes.fleet"));
        zone_named(&names.await?[0])
    }

    pub async fn set_time_zone(&self, name: &str) -> Result<()> {
        self.database.rows(sql!("UPDATE hermes.fleet SET time_zone = $1", name)).await.map(drop)
    }

    /// Drops what nobody will need again. Any host may do it at any time.
    pub async fn tidy(&self) -> Result<()> {
        self.database.rows(engine::tidy()).await?;
        let errands = sql!("DELETE FROM hermes.errands WHERE sent_at < now() - interval '1 hour'");
        self.database.rows(errands).await.map(drop)
    }

    /// Returns the labels with which this host has joined.
    pub fn labels(&self) -> &[String] {
        self.member.get().map_or(&[], |member| &member.labels)
    }

    pub(super) async fn common_limits(&self, own: DailyLimits) -> Result<DailyLimits> {
        let select = sql!(
            "SELECT time_zone, now(), least($2, (SELECT min(budget_usd) FROM hermes.hosts WHERE id <> $1))
             FROM hermes.fleet",
            &self.host_id,
            own.budget_usd
        );
        let row = self.database.rows(select).await?.remove(0);
        let midnight = time(row.get(1)).to_zoned_datetime(zone_named(row.get(0))?).start_of_day();
        let since = midnight.map_or(0, |time| time.timestamp().as_millisecond());
        Ok(DailyLimits { since, budget_usd: row.get(2), ..own })
    }

    /// After this long without a heartbeat, a host counts as gone.
    fn silence(&self) -> Duration {
        (self.leases.terms.lease / 2).max(Duration::from_secs(5))
    }
}

fn host(row: &Row) -> FleetHost {
    FleetHost {
        id: row.get(0),
        name: row.get(1),
        version: row.get(2),
        labels: row.get(3),
        concurrency: row.get::<_, i32>(4) as u32,
        is_draining: row.get(5),
        is_alive: row.get(6),
        last_heartbeat: format!("{:.3}", time(row.get(7))),
        daily_budget_usd: row.get(8),
        running: row.get::<_, i64>(9) as u32,
    }
}

fn time(time: SystemTime) -> Timestamp {
    time.try_into().unwrap_or_default()
}

fn zone_named(name: &str) -> Result<TimeZone> {
    TimeZone::get(name).map_err(|_| {
        Error::Config(format!("this machine lacks the fleet's time zone {name}. Install tzdata"))
    })
}
