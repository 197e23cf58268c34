//! The instants of schedules, and the cron crate held to our rules for daylight saving.

use std::time::Duration;

use jobproof_model::lifecycle::{Rule, Timestamp, When};

fn at(text: &str) -> Timestamp {
    text.parse::<jiff::Timestamp>().unwrap().into()
}

fn cron(expression: &str, zone: &str) -> When {
    When { zone: zone.into(), ..Rule::Cron(expression.into()).into() }
}

fn next(when: &When, after: &str, count: usize) -> String {
    let timetable = when.timetable().unwrap();
    let shown = |instant| timetable.local(instant).strftime("%d %H:%M%:::z").to_string();
    Vec::from_iter(timetable.instants_after(at(after)).take(count).map(shown)).join(", ")
}

#[test]
fn fixed_time_that_is_skipped_fires_once_just_after_the_gap() {
    assert_eq!(
        next(&cron("30 2 * * *", "Europe/Berlin"), "2027-03-27T00:00Z", 3),
        "27 02:30+01, 28 03:00+02, 29 02:30+02"
    );
    assert_eq!(
        next(&cron("0,30 2,3 * * *", "Europe/Berlin"), "2027-03-28T00:00Z", 3),
        "28 03:00+02, 28 03:30+02, 29 02:00+02"
    );
    assert_eq!(
        next(&cron("15 2 * * *", "Australia/Lord_Howe"), "2027-10-02T00:00Z", 2),
        "03 02:30+11, 04 02:15+11"
    );
    assert_eq!(
        next(&cron("30 23 * * sat", "America/Nuuk"), "2027-03-26T00:00Z", 2),
        "28 00:00-01, 03 23:30-01"
    );
}

#[test]
fn fixed_time_that_repeats_fires_only_the_first_time() {
    let daily = cron("30 2 * * *", "Europe/Berlin");
    assert_eq!(next(&daily, "2027-10-30T12:00Z", 2), "31 02:30+02, 01 02:30+01");
    assert_eq!(next(&daily, "2027-10-31T02:10+01", 1), "01 02:30+01");
}

#[test]
fn every_n_minutes_keeps_its_pace_through_a_whole_year() {
    for zone in ["Europe/Berlin", "America/New_York", "Australia/Lord_Howe", "America/Nuuk"] {
        let (when, start) = (cron("*/15 * * * *", zone), at("2027-01-01T00:00Z"));
        let paced = (1..=366 * 96).map(|count| start + Duration::from_mins(15 * count));
        assert!(when.timetable().unwrap().instants_after(start).take(366 * 96).eq(paced), "{zone}");
    }
}

#[test]
fn expression_that_matches_only_the_gap_never_fires() {
    assert_eq!(next(&cron("* * 2 * 3 0L", "Europe/Berlin"), "2027-01-01T00:00Z", 1), "");
}

#[test]
fn names_work_in_any_letter_case() {
    for (expression, first) in [
        ("0 9 * feb Mon-FRI", "01 09:00+00"),
        ("@DAILY", "05 00:00+00"),
        ("@weekly", "10 00:00+00"),
        ("@Monthly", "01 00:00+00"),
    ] {
        assert_eq!(next(&cron(expression, "utc"), "2027-01-04T12:00:00.5Z", 1), first);
    }
}

#[test]
fn interval_includes_its_start_and_not_its_end() {
    let (start, end) = (Some(at("2027-01-01T00:10Z")), Some(at("2027-01-01T02:10Z")));
    let when = When { start, end, ..Rule::Every(Duration::from_hours(1)).into() };
    assert_eq!(next(&when, "2020-01-01T00:00Z", 9), "01 00:10+00, 01 01:10+00");
}

#[test]
fn last_instants_of_a_century_are_found_without_the_rest() {
    for when in [cron("* * * * * *", "UTC"), Rule::Every(Duration::from_secs(1)).into()] {
        let last = when.timetable().unwrap().last(
            2,
            at("1970-01-01T00:00Z"),
            at("2070-01-01T00:00:00.5Z"),
        );
        assert_eq!(last, [at("2069-12-31T23:59:59Z"), at("2070-01-01T00:00Z")]);
    }
}
