//! Defines one `[schedules.NAME]` table.

use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::Deserialize;

use super::template::TaskTemplate;
use super::wrapping_ranges::spell_out;
use hermes_core::parameters::check_label;
use hermes_core::task::check_text;

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "toml::Table")]
pub struct Schedule {
    /// Five fields give the minute, hour, day, month and weekday. A sixth in front gives seconds,
    /// and names such as `@daily` and ranges such as `22-2` work too. It is required.
    pub cron: String,
    /// The times are in this zone, such as `"Europe/Berlin"`. The default is the machine's own, or
    /// the fleet's.
    timezone: Option<String>,
    /// This is the task. It is required.
    pub text: String,
    /// The table needs `dir` or `repo`, and takes the options of `run` as keys, such as
    /// `cost-cap = 2`, `worktree = false` and `param = { KEY = "VALUE" }`.
    pub options: TaskTemplate,
}

/// A timetable says when a schedule fires.
pub struct Timetable {
    cron: Cron,
    pub zone: TimeZone,
}

impl Schedule {
    /// Returns what other hosts of a fleet need in order to list the schedule. The table reads back
    /// as a schedule.
    pub fn outline(&self) -> toml::Table {
        let keys = [
            ("cron", Some(&self.cron)),
            ("timezone", self.timezone.as_ref()),
            ("text", Some(&self.text)),
        ];
        keys.into_iter()
            .filter_map(|(key, text)| Some((key.into(), text?.clone().into())))
            .collect()
    }

    /// An error starts with the key that is at fault.
    pub fn timetable(&self, usual_zone: TimeZone) -> Result<Timetable, String> {
        // As in Vixie cron, a time of day fires once on the nights when the clocks change.
        // And if either field for the day starts with a star, as `*/2` does, both must match.
        let fields: Vec<_> = self.cron.split_whitespace().collect();
        let has_star = matches!(fields[..], [.., day, _, weekday] if day.starts_with('*') || weekday.starts_with('*'));
        let parser = CronParser::builder()
            .dom_and_dow(has_star)
            .fixed_time_rule(FixedTimeRule::NoWildcard)
            .sloppy_ranges(true)
            .build();
        let cron = parser.parse(&spell_out(&self.cron)).map_err(|error| {
            format!("cron: {:?} cannot be read ({error}). {CRON_HELP}", self.cron)
        })?;
        let zone = match &self.timezone {
            Some(name) => TimeZone::get(name).map_err(|_| {
                format!("timezone: this machine knows no zone {name:?}. Write it like Europe/Berlin or UTC")
            })?,
            None => usual_zone,
        };
        Ok(Timetable { cron, zone })
    }

    pub(super) fn check(&self, name: &str) -> Result<(), String> {
        check_label("schedule", name)?;
        self.timetable(TimeZone::UTC).map_err(|why| format!("schedules.{name}.{why}"))?;
        check_text(&self.text).map_err(|_| format!("schedules.{name}.text must say what to do"))?;
        self.options.check().map_err(|why| format!("[schedules.{name}]: {why}"))
    }
}

impl Timetable {
    /// Returns the next firing, or `None` if no such time will come, as for the 30th of February.
    pub fn next_after(&self, time: Timestamp) -> Option<Timestamp> {
        let whole =
            Timestamp::from_second(time.as_second()).ok()?.to_zoned_datetime(self.zone.clone());
        Some(self.cron.find_next_occurrence(&whole, false).ok()?.timestamp())
    }
}

impl TryFrom<toml::Table> for Schedule {
    type Error = String;

    /// Serde cannot both flatten the options and refuse unknown keys.
    fn try_from(mut table: toml::Table) -> Result<Self, String> {
        let mut text_of = |key: &str| match table.remove(key) {
            Some(toml::Value::String(text)) => Ok(Some(text)),
            Some(_) => Err(format!("`{key}` must be text in quotes")),
            None => Ok(None),
        };
        let (cron, text) = (text_of("cron")?, text_of("text")?);
        let timezone = text_of("timezone")?.or(text_of("time-zone")?);
        let options = table.try_into().map_err(|error: toml::de::Error| {
            error
                .to_string()
                .trim_end()
                .replace("expected one of ", "expected one of `cron`, `timezone`, `text`, ")
        })?;
        Ok(Self {
            cron: cron.ok_or_else(|| format!("`cron` is missing. {CRON_HELP}"))?,
            timezone,
            text: text.ok_or("`text` is missing. It says what to do")?,
            options,
        })
    }
}

const CRON_HELP: &str = "Give the minute, hour, day, month and weekday, such as \"0 3 * * *\"";

#[cfg(test)]
mod tests {
    use crate::Config;

    fn firings(cron: &str, from: &str) -> [String; 2] {
        let text = format!(
            "[schedules.a]\ncron = '{cron}'\ntimezone = 'Europe/Berlin'\ntext = 'x'\ndir = '/'"
        );
        let timetable = Config::parse(&text).unwrap().schedules["a"]
            .timetable(jiff::tz::TimeZone::UTC)
            .unwrap();
        let first = timetable.next_after(from.parse().unwrap()).unwrap();
        [first, timetable.next_after(first).unwrap()].map(|time| time.to_string())
    }

    #[test]
    fn a_time_of_day_fires_once_when_the_clocks_change() {
        assert_eq!(
            firings("30 2 * * *", "2026-03-28T12:00:00.5Z"),
            ["2026-03-29T01:00:00Z", "2026-03-30T00:30:00Z"]
        );
        assert_eq!(
            firings("30 2 * * *", "2026-10-24T12:00:00Z"),
            ["2026-10-25T00:30:00Z", "2026-10-26T01:30:00Z"]
        );
        assert_eq!(
            firings("0 3 */2 * 1", "2026-01-01T12:00:00Z"),
            ["2026-01-05T02:00:00Z", "2026-01-19T02:00:00Z"]
        );
        assert_eq!(
            firings("@daily", "2026-01-01T12:00:00Z"),
            ["2026-01-01T23:00:00Z", "2026-01-02T23:00:00Z"]
        );
    }

    #[test]
    fn a_range_of_hours_goes_through_midnight() {
        assert_eq!(
            firings("0 22-2 * * *", "2026-01-02T00:30:00Z"),
            ["2026-01-02T01:00:00Z", "2026-01-02T21:00:00Z"]
        );
    }

    #[test]
    fn a_mistake_names_its_key() {
        for (lines, fault) in [
            ("cron = '61 3 * * *'\ntext = 'x'\ndir = '/'", "schedules.a.cron"),
            (
                "cron = '0 3 * * *'\ntimezone = 'Mars'\ntext = 'x'\ndir = '/'",
                "schedules.a.timezone",
            ),
            ("cron = '0 3 * * *'\ntext = ' '\ndir = '/'", "schedules.a.text"),
            ("cron = '0 3 * * *'\ntext = 'x'", "`dir` or `repo`"),
            ("cron = '0 3 * * *'\ntext = 'x'\ndir = 'shop'", "must start with /"),
            ("crno = '0 3 * * *'\ntext = 'x'\ndir = '/'", "Did you mean"),
            ("cron = '0 3 * * *'\ntext = 'x'\ndir = '/'\nland = 'yes'", "`land` takes"),
        ] {
            let refusal = Config::parse(&format!("[schedules.a]\n{lines}")).unwrap_err();
            assert!(refusal.contains(fault), "{refusal}");
        }
    }
}
