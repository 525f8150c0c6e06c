//! This module defines the days that statistics cover. They are whole days in UTC, as the index
//! sums them.

use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use hermes_util::error::{Error, Result};
use hermes_util::text::one_line;

/// A period includes both its first and its last day. Null leaves that end open.
#[derive(Clone, Copy, Default, Serialize, Deserialize, ToSchema)]
pub struct Period {
    #[schema(value_type = Option<String>)]
    pub since: Option<Date>,
    #[schema(value_type = Option<String>)]
    pub until: Option<Date>,
}

impl Period {
    pub fn parse(since: Option<&str>, until: Option<&str>) -> Result<Self> {
        let refuse = |name: &str, text: &str, cure: &str| {
            let text = one_line(text, 60);
            Error::Usage(format!(
                "`{name}` cannot be \"{text}\". Write a day like 2026-03-01{cure}"
            ))
        };
        let first = |text| {
            let day = date(text).or_else(|| start_of_last_days(text));
            day.ok_or_else(|| refuse("since", text, ", or a number of days like 7d"))
        };
        let last = |text| date(text).ok_or_else(|| refuse("until", text, ""));
        let (since, until) = (since.map(first).transpose()?, until.map(last).transpose()?);
        if let (Some(since), Some(until)) = (since, until)
            && since > until
        {
            return Err(Error::Usage(format!(
                "the period starts on {since}, after its end on {until}. Give an earlier `since`"
            )));
        }
        Ok(Self { since, until })
    }

    /// Returns the period's first and last day, counted from 1970.
    pub(super) fn days(self) -> (i64, i64) {
        let number = |day: Date| day.duration_since(Date::constant(1970, 1, 1)).as_hours() / 24;
        (self.since.map_or(i64::MIN, number), self.until.map_or(i64::MAX, number))
    }
}

/// A time of day is refused, since it could only be ignored.
fn date(text: &str) -> Option<Date> {
    Date::strptime("%Y-%m-%d", text.trim()).ok()
}

fn start_of_last_days(text: &str) -> Option<Date> {
    let days: u16 = text.trim().strip_suffix('d')?.parse().ok()?;
    let today = Timestamp::now().to_zoned_datetime(TimeZone::UTC).date();
    today.checked_sub(Span::new().days(days.checked_sub(1)?)).ok()
}
