//! Whether one of a chain's `windows` is open.

use chrono::DateTime;
use croner::{
    Cron,
    parser::{CronParser, Seconds},
};
use jiff::{SignedDuration, Timestamp, tz::TimeZone};
use thiserror::Error;

use crate::resource::Window;

/// A CronJob looks no further either.
const HORIZON: SignedDuration = SignedDuration::from_hours(5 * 366 * 24);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Windows {
    /// Until at least then, or for ever if there are none.
    Open(Option<Timestamp>),
    /// Until then.
    Closed(Timestamp),
}

#[derive(Clone, Debug, PartialEq, Eq, Error)]
pub enum BadWindow {
    #[error(
        "the window's schedule {schedule:?} cannot be read ({cause}); give five fields as in a CronJob, such as \"0 2 * * 1-5\""
    )]
    Schedule { schedule: String, cause: String },
    #[error("the window's timeZone {0:?} is not known; give a name such as Europe/Berlin")]
    TimeZone(String),
    #[error("the window with the schedule {0:?} does not open in the next five years; correct its day or month")]
    Never(String),
}

impl Windows {
    pub fn at(windows: &[Window], now: Timestamp) -> Result<Self, BadWindow> {
        let (mut open, mut closed) = (Vec::new(), Vec::new());
        for window in windows {
            let length = SignedDuration::try_from(window.duration.0).unwrap_or(SignedDuration::MAX);
            let opening = next_opening(window, now.saturating_sub(length).unwrap_or(now))?;
            if opening <= now {
                open.extend(opening.saturating_add(length));
            } else {
                closed.push(opening);
            }
        }
        let end = open.into_iter().max();
        Ok(closed.into_iter().min().filter(|_| end.is_none()).map_or(Self::Open(end), Self::Closed))
    }

    /// When the next opens, if none is open.
    pub fn closed_until(self) -> Option<Timestamp> {
        if let Self::Closed(opens) = self { Some(opens) } else { None }
    }

    /// When to look again.
    pub(crate) fn changes_at(self) -> Option<Timestamp> {
        match self {
            Self::Open(closes) => closes,
            Self::Closed(opens) => Some(opens),
        }
    }
}

/// A CronJob goes by the clock on the wall: a time that daylight saving leaves out does not come, and one that it repeats
/// comes twice. So the schedule is asked once for each stretch in which the zone's offset stays the same.
fn next_opening(window: &Window, after: Timestamp) -> Result<Timestamp, BadWindow> {
    let Window { schedule, time_zone, .. } = window;
    let parser = CronParser::builder().seconds(Seconds::Disallowed).sloppy_ranges(true).build();
    // To a CronJob these are a star, which decides how the two fields for the day combine.
    let fields =
        schedule.split_whitespace().map(|field| if matches!(field, "?" | "*/1" | "?/1") { "*" } else { field });
    let cron = parser
        .parse(&fields.collect::<Vec<_>>().join(" "))
        .map_err(|cause| BadWindow::Schedule { schedule: schedule.clone(), cause: cause.to_string() })?;
    let zone = time_zone.as_ref().map_or(Ok(TimeZone::UTC), |name| {
        TimeZone::get(name).ok().filter(|zone| !zone.is_unknown()).ok_or_else(|| BadWindow::TimeZone(name.clone()))
    })?;
    let mut from = Timestamp::from_second(after.as_second() + 1).unwrap_or(after);
    while let Some(next) = first_match(&cron, &zone, from).filter(|next| next.duration_since(after) <= HORIZON) {
        match zone.following(from).next().map(|change| change.timestamp()).filter(|change| *change <= next) {
            Some(change) => from = change,
            None => return Ok(next),
        }
    }
    Err(BadWindow::Never(schedule.clone()))
}

/// Under the offset that the zone has at `from`.
fn first_match(cron: &Cron, zone: &TimeZone, from: Timestamp) -> Option<Timestamp> {
    let offset = i64::from(zone.to_offset(from).seconds());
    let on_the_wall = DateTime::from_timestamp(from.as_second() + offset, 0)?.naive_utc();
    Timestamp::from_second(cron.find_next_occurrence(&on_the_wall, true).ok()?.and_utc().timestamp() - offset).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each window is `schedule|duration|zone`.
    fn at(windows: &[&str], now: &str) -> String {
        let window = |text: &&str| {
            let mut parts = text.split('|').map(String::from);
            let (schedule, duration) = (parts.next().unwrap(), parts.next().unwrap().parse().unwrap());
            Window { schedule, duration, time_zone: parts.next() }
        };
        match Windows::at(&windows.iter().map(window).collect::<Vec<_>>(), format!("{now}Z").parse().unwrap()) {
            Ok(Windows::Open(None)) => "always".into(),
            Ok(Windows::Open(Some(end))) => format!("open until {}", end.strftime("%FT%R")),
            Ok(Windows::Closed(end)) => format!("closed until {}", end.strftime("%FT%R")),
            Err(why) => why.to_string(),
        }
    }

    #[test]
    fn a_window_opens_when_a_cron_job_would_run_and_lasts_its_duration() {
        let (berlin, midnight) = (&["30 2 * * *|20m|Europe/Berlin"][..], &["0 22 * * FRI|6h"][..]);
        let overlapping = &["0 1 * * *|2h", "0 2 * * *|2h"][..];
        for (windows, now, expected) in [
            (&[][..], "2027-01-01T00:00", "always"),
            (berlin, "2027-01-05T01:29:59.999", "closed until 2027-01-05T01:30"),
            (berlin, "2027-01-05T01:30", "open until 2027-01-05T01:50"),
            (berlin, "2027-01-05T01:50", "closed until 2027-01-06T01:30"),
            // On 28 March there is no 02:30, and on 31 October there are two.
            (berlin, "2027-03-27T12:00", "closed until 2027-03-29T00:30"),
            (berlin, "2027-10-30T12:00", "closed until 2027-10-31T00:30"),
            (berlin, "2027-10-31T00:55", "closed until 2027-10-31T01:30"),
            (berlin, "2027-10-31T01:55", "closed until 2027-11-01T01:30"),
            (&["0 1 * * *|3h|Europe/Berlin"], "2027-03-28T02:30", "open until 2027-03-28T03:00"),
            (&["0 3 * * *|1h|Europe/Berlin"], "2027-03-27T12:00", "closed until 2027-03-28T01:00"),
            (midnight, "2027-01-02T03:59", "open until 2027-01-02T04:00"),
            (midnight, "2027-01-02T04:00", "closed until 2027-01-08T22:00"),
            (overlapping, "2027-01-01T02:30", "open until 2027-01-01T04:00"),
            (overlapping, "2027-01-01T03:30", "open until 2027-01-01T04:00"),
            (overlapping, "2027-01-01T04:00", "closed until 2027-01-02T01:00"),
            (&["0 0 13 * 5|1h"], "2027-01-09T00:00", "closed until 2027-01-13T00:00"),
            (&["0/20 * ? * *|1m"], "2027-01-01T00:05", "closed until 2027-01-01T00:20"),
            (&["0 2 */1 ? 1-5|1h"], "2027-01-02T00:00", "closed until 2027-01-04T02:00"),
            (&["0 2 */2 * 1|1h"], "2027-01-03T12:00", "closed until 2027-01-04T02:00"),
            (&["@weekly|1h"], "2027-01-01T00:00", "closed until 2027-01-03T00:00"),
            (&["0 0 29 2 *|1h"], "2028-03-01T00:00", "closed until 2032-02-29T00:00"),
        ] {
            assert_eq!(at(windows, now), expected, "{windows:?} at {now}");
        }
    }

    #[test]
    fn a_bad_window_is_named_even_beside_one_that_is_open() {
        for (window, words) in [
            ("0 2 * *|1h", "cannot be read"),
            ("0 0 2 * * *|1h", "cannot be read"),
            ("TZ=UTC 0 2 * * *|1h", "cannot be read"),
            ("@every 1h|1h", "cannot be read"),
            ("61 2 * * *|1h", "cannot be read"),
            ("0 2 * * *|1h|Europe/Bonn", "\"Europe/Bonn\" is not known"),
            ("0 2 * * *|1h|Local", "is not known"),
            ("0 0 30 2 *|1h", "does not open"),
        ] {
            let verdict = at(&["* * * * *|1h", window], "2027-01-01T00:00");
            assert!(verdict.contains(words), "{window}: {verdict}");
        }
    }
}
