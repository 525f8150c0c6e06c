//! This module handles durations as people type and read them, and limits that zero turns off.

use std::time::Duration;

use backon::ConstantBuilder;
use serde::{Deserialize, Deserializer};
use tokio::time::Instant;

/// Reads `60s`, `1.5m`, `2h 30m`, or a bare number of seconds.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let parsed = match text.trim().parse::<f64>() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(text).ok(),
    };
    parsed.filter(|duration| *duration <= LONGEST).ok_or_else(|| {
        format!("\"{text}\" is not a duration of up to a year. Write it like 500ms, 60s or 30m")
    })
}

/// Reads a duration from `config.toml`.
pub fn deserialize_duration<'de, D: Deserializer<'de>>(input: D) -> Result<Duration, D::Error> {
    let text = match toml::Value::deserialize(input)? {
        toml::Value::String(text) => text,
        other => other.to_string(),
    };
    parse_duration(&text).map_err(serde::de::Error::custom)
}

/// With `#[serde(default, with)]`, this module keeps a duration in the form that people type.
pub mod optional_duration {
    use std::time::Duration;

    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    #[derive(Deserialize)]
    #[serde(transparent)]
    struct Typed(#[serde(deserialize_with = "super::deserialize_duration")] Duration);

    pub fn serialize<S: Serializer>(time: &Option<Duration>, output: S) -> Result<S::Ok, S::Error> {
        time.map(super::written).serialize(output)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Duration>, D::Error> {
        Ok(Option::<Typed>::deserialize(input)?.map(|Typed(time)| time))
    }
}

/// Writes a duration so that [`parse_duration`] reads it back.
pub fn written(duration: Duration) -> String {
    humantime::format_duration(duration).to_string()
}

/// Writes a duration in its largest sensible units.
pub fn spoken(duration: Duration) -> String {
    let rounded = match duration.as_secs() {
        0..10 => Duration::from_millis(duration.as_millis() as u64),
        seconds => Duration::from_secs(seconds),
    };
    written(rounded)
}

/// This clock measures the time for which the host has been able to work. A freeze, such as SIGSTOP
/// or a suspended machine, counts as a moment. Read the clock, or [`wait`](Self::wait) on it, all
/// the time.
pub struct AwakeClock {
    elapsed: Duration,
    last_read: Instant,
}

impl AwakeClock {
    pub fn start() -> Self {
        Self { elapsed: Duration::ZERO, last_read: Instant::now() }
    }

    pub fn now(&mut self) -> Duration {
        let read = Instant::now();
        self.elapsed += (read - self.last_read).min(2 * HEARTBEAT);
        self.last_read = read;
        self.elapsed
    }

    /// Returns once the clock reads `deadline`, and never returns without a deadline. The call is
    /// safe to cancel.
    pub async fn wait(&mut self, deadline: Option<Duration>) {
        loop {
            let left = deadline.unwrap_or(Duration::MAX).saturating_sub(self.now());
            if left.is_zero() {
                return;
            }
            tokio::time::sleep(left.min(HEARTBEAT)).await;
        }
    }
}

/// Returns the future's output, unless the host is awake for `limit` first. Zero is no limit.
pub async fn within<T>(limit: Duration, future: impl Future<Output = T>) -> Option<T> {
    if limit.is_zero() {
        return Some(future.await);
    }
    let mut clock = AwakeClock::start();
    tokio::select! {
        biased;
        output = future => Some(output),
        () = clock.wait(Some(limit)) => None,
    }
}

/// Has a retry pause for this long after each failure, and never give up. It sleeps on tokio's
/// clock, which tests can pause.
pub const fn every(pause: Duration) -> ConstantBuilder {
    ConstantBuilder::new().with_delay(pause).without_max_times()
}

/// Sleeps until the deadline, or for ever if there is none.
pub async fn until(deadline: Option<Instant>) {
    match deadline {
        Some(deadline) => tokio::time::sleep_until(deadline).await,
        None => std::future::pending().await,
    }
}

/// Returns the future's output, or waits for ever if there is no future.
pub async fn output<F: Future + Unpin>(future: &mut Option<F>) -> F::Output {
    match future {
        Some(future) => future.await,
        None => std::future::pending().await,
    }
}

const LONGEST: Duration = Duration::from_secs(366 * 24 * 3600);
const HEARTBEAT: Duration = Duration::from_millis(200);
