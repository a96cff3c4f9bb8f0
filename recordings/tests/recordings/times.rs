//! Times as files really write them.

use fogcep_model::{Time, Zone};

use crate::files::read;

/// The time of the one row of a file, or why there is none.
fn time(clauses: &str, cell: &str) -> Result<String, String> {
    let is_operator = clauses.starts_with(['+', '|']);
    let from = if is_operator { format!("(at {clauses})") } else { format!("at {clauses}") };
    let rules = format!("STREAM s (v INT) TIME FROM {from};");
    let [csv, json] =
        [format!("at;v\n{cell};1\n"), format!(r#"{{"at": "{cell}", "v": 1}}"#)].map(|content| {
            let (_, report) = read(&rules, content).map_err(|error| error.to_string())?;
            let reason = || report.first_rejects[0].reason.clone();
            report.first_time.map(|time| time.to_string()).ok_or_else(reason)
        });
    assert_eq!(csv.as_ref().ok(), json.as_ref().ok(), "{cell}");
    csv
}

#[test]
fn a_time_with_one_reading_is_read() {
    for (clauses, cell, wanted) in [
        ("", "20250120", "2025-01-20T00:00:00Z"),
        ("ZONE 'Europe/Berlin'", "202501200800", "2025-01-20T07:00:00Z"),
        ("", "202501202400", "2025-01-21T00:00:00Z"),
        ("", "20250120080030.25", "2025-01-20T08:00:30.25Z"),
        ("", "2025-01-20T04:00-05:00", "2025-01-20T09:00:00Z"),
        ("ZONE 'America/New_York'", "2025-01-20 00:00-05:00", "2025-01-20T05:00:00Z"),
        ("", "2025-01-20 08:00 -10:00", "2025-01-20T18:00:00Z"),
        ("AS '%F %R%Z'", "2025-01-20 08:00-10:00", "2025-01-20T18:00:00Z"),
        ("", "2025-01-20 04:00:00-05:00", "2025-01-20T09:00:00Z"),
        ("", "1/20/2025 04:00 -05:00", "2025-01-20T09:00:00Z"),
        ("AS '%d.%m.%Y %R%Z'", "20.01.2025 04:00-05:00", "2025-01-20T09:00:00Z"),
        ("AS '%y%m%d%H%M%S'", "250120080000", "2025-01-20T08:00:00Z"),
        ("+ 0", "250120080000", "1977-12-04T21:48:00Z"),
        ("", "2025012099", "2034-03-03T15:21:39Z"),
        ("AS '%Y%m%d%H'", "2025012024", "2025-01-21T00:00:00Z"),
        ("AS '%s'", "45677.5", "1970-01-01T12:41:17.5Z"),
        ("AS 'spreadsheet'", "45677.33333", "2025-01-20T08:00:00Z"),
        ("AS 'spreadsheet'", "45677.3333", "2025-01-20T08:00:00Z"),
        ("AS 'spreadsheet'", "45677.0025", "2025-01-20T00:03:36Z"),
        ("AS 'spreadsheet' ZONE 'Europe/Berlin'", "45858,5", "2025-07-20T10:00:00Z"),
        ("AS '%d.%m.%y %T %z'", "31.12.24 24:00:00 +0100", "2024-12-31T23:00:00Z"),
        ("AS '%F %R %Z' ZONE 'Europe/Berlin'", "2025-07-20 24:00 CEST", "2025-07-20T22:00:00Z"),
        (
            "AS '%b %d %T %Z %Y' ZONE 'America/Denver'",
            "Nov 2 01:30:00 MST 2025",
            "2025-11-02T08:30:00Z",
        ),
        ("AS '%F %R %Z'", "2025-07-20 10:00 -03", "2025-07-20T13:00:00Z"),
        ("ZONE 'Europe/Vienna'", "20.07.2025 10:00 MESZ", "2025-07-20T08:00:00Z"),
        ("ZONE 'Europe/Berlin'", "2025-07-20 10:00 CET", "2025-07-20T09:00:00Z"),
        ("ZONE 'Asia/Shanghai'", "2025-07-20 10:00 CST", "2025-07-20T02:00:00Z"),
        ("ZONE 'Europe/Dublin'", "Sun Jul 20 10:00:00 IST 2025", "2025-07-20T09:00:00Z"),
        ("ZONE 'UTC+5:30'", "2025-07-20 10.15", "2025-07-20T04:45:00Z"),
        ("ZONE '-0400'", "2025-07-20 10-15-00", "2025-07-20T14:15:00Z"),
    ] {
        assert_eq!(time(clauses, cell).as_deref(), Ok(wanted), "{clauses} {cell}");
    }
}

#[test]
fn a_doubtful_time_is_refused_with_its_cause() {
    for (clauses, cell, cause) in [
        ("", "2025012008", "AS '%Y%m%d%H'"),
        ("", "45677", "AS 'spreadsheet'"),
        ("", "45677,25", "AS 'spreadsheet'"),
        ("", "20250230", "a mistyped date"),
        ("", "250120080000", "AS '%y%m%d%H%M%S'"),
        ("", "2501200800", "AS '%y%m%d%H%M'"),
        ("", "20.01.2025 08:00-08:15", "may be an interval"),
        ("ZONE 'Europe/Berlin'", "20.01.2025 8:00-10:00", "may be an interval"),
        ("", "20.01.2025 0800-0900", "may be an interval"),
        ("", "2025-01-20 08:00-09:00", "may be an interval"),
        ("", "2025-01-20 08:00-10:00", "may be an interval"),
        ("ZONE 'Europe/Berlin'", "2025-01-20 22:00-06:00", "may be an interval"),
        ("", "2025-01-20 06:00-06:00", "may be an interval"),
        ("ZONE 'Europe/Berlin'", "2025-01-20 23:45-00:00", "may be an interval"),
        ("", "2025-01-20T06:00-14:00", "may be an interval"),
        ("|| ''", "20.01.2025 08:00-09:00", "may be an interval"),
        ("", "1/20/2025 8:00AM-9:00AM", "is not a time"),
        ("", "202502300800", "no such date"),
        ("", "2025-07-20 10:00 CEST", "such as 'Europe/Berlin'"),
        ("ZONE 'Europe/Berlin'", "2025-07-20 10:00 EDT", "such as 'America/New_York'"),
        ("AS '%d/%m/%Y'", "20/01/25", "four digits"),
        ("AS '%Y%m%d'", "250112", "layout"),
        ("AS '%F %H%M'", "2025-01-20 130", "layout"),
        ("AS '%F %R'", "2025-01-20 24:30", "layout"),
    ] {
        let refusal = time(clauses, cell).unwrap_err();
        assert!(refusal.contains(cause), "{clauses} {cell}: {refusal}");
    }
}

#[test]
fn a_number_is_judged_by_the_times_before_it() {
    let rules = "STREAM a (due TIME); STREAM b (due TIME);";
    for (rows, last) in [
        // Recordings that count from their own start, and one of 2034.
        ("b,5,\na,45677,45678", "a@45677 1970-01-01T12:41:18Z"),
        ("a,5,\na,20250120,", "a@20250120 null"),
        ("a,2025011999,\na,2025012000,2025012001", "a@2025012000 2034-03-03T15:20:01Z"),
        ("a,18921600,\na,19008000,\na,19008060,", "a@19008060 null"),
        ("a,5,\na,19180800,\na,19180801,", "a@19180801 null"),
        (
            "a,2025-01-20 02:00-05:00,\na,2025-01-20 03:00-05:00,\na,2025-01-20 04:00-05:00,",
            "a@1737363600 null",
        ),
        ("a,19700817,\na,19700818,", "a@19785600 null"),
        ("a,1737360000,19500102", "a@1737360000 1950-01-02T00:00:00Z"),
    ] {
        let (mut events, report) = read(rules, format!("stream,ts,due\n{rows}\n")).unwrap();
        events.retain(|event| event.starts_with('a'));
        assert_eq!((events.last().unwrap().as_str(), report.first_rejects.len()), (last, 0));
    }
    for rows in ["a,1737360000,45677", "a,1737360000,2025012008"] {
        let refusal = read(rules, format!("stream,ts,due\n{rows}\n")).unwrap_err().to_string();
        assert!(refusal.contains("or seconds since 1970"), "{rows}: {refusal}");
    }
}

#[test]
fn a_date_that_does_not_exist_is_no_count() {
    for content in
        ["ts,v\n20250120,1\n20250230,2", "{\"ts\":20250120,\"v\":1}\n{\"ts\":20251300,\"v\":2}"]
    {
        let (events, report) = read("STREAM s (v INT);", content).unwrap();
        assert_eq!(events, ["s@1737331200 1"]);
        assert!(report.first_rejects[0].reason.contains("is not a date"), "{content}");
    }
}

/// The same times in each form that a recording may have, with the line of the first.
fn in_each_form(times: &[&str]) -> [(String, u64); 6] {
    let rows = |head: &str, row: &str| {
        let rows = times.iter().map(|time| row.replace('T', time) + "\n");
        (head.to_owned() + &String::from_iter(rows), 1 + head.lines().count() as u64)
    };
    [
        rows("TS,v\n", "T,1"),
        // The padding puts the rows into different chunks.
        rows("time,v,padding\n", &format!("T,1,{}", " ".repeat(70_000))),
        rows("", r#"{"ts": "T", "v": 1}"#),
        rows("", r#"{"ts": "T", "stream": "s", "$fields": {"v": 1}}"#),
        rows("", r#"{"ts": "T", "topic": "a", "payload": {"v": 1}}"#),
        rows("ts,topic,payload\n", r#"T,a,"{""v"": 1}""#),
    ]
}

#[track_caller]
fn assert_read_as(times: &[&str], seconds: &[i64]) {
    for (content, _) in in_each_form(times) {
        let (events, _) = read("STREAM s (v INT) MQTT 'a';", &content).unwrap();
        let wanted = Vec::from_iter(seconds.iter().map(|second| format!("s@{second} 1")));
        assert_eq!(events, wanted, "{content:.80}");
    }
}

#[track_caller]
fn assert_refused(times: &[&str], row: u64, fix: &str) {
    for (content, first_line) in in_each_form(times) {
        let refusal = read("STREAM s (v INT) MQTT 'a';", &content).unwrap_err().to_string();
        let place = format!(":{}: time: `{}`", first_line + row, times[row as usize]);
        assert!(refusal.contains(&place) && refusal.contains(fix), "{content:.80}: {refusal}");
    }
}

#[test]
fn a_day_number_counts_seconds_only_where_other_rows_show_it() {
    assert_read_as(&["0", "30000"], &[0, 30_000]);
    assert_read_as(&["28800", "36000", "86400"], &[28_800, 36_000, 86_400]);
    assert_refused(&["45677.25", "45677.5", "1", "2958465"], 0, "AS 'spreadsheet'");
    for times in [&["45677.25"][..], &["45677", "45678", "0"], &["45677.5", "1737360000", "5"]] {
        assert_refused(times, 0, "AS 'spreadsheet'");
    }
    assert_refused(&["1737360000", "45677.25"], 1, "AS 'spreadsheet'");
    for (clause, wanted) in [("AS '%s'", "s@45677 1"), ("AS 'spreadsheet'", "s@1737331200 1")] {
        let rules = format!("STREAM s (v INT) TIME FROM ts {clause};");
        assert_eq!(read(&rules, "ts,v\n45677,1").unwrap().0, [wanted]);
    }
    let dump = r#"a/b {"ts": 45677.25, "v": 1}"#;
    assert!(read("STREAM s (v INT) TIME FROM ts MQTT 'a/b';", dump).is_err());
}

#[test]
fn a_second_clock_is_an_offset_only_where_other_rows_show_it() {
    let times = ["2025-01-20 08:00-10:00", "2025-01-21 07:00-10:00", "2025-01-21 09:00-10:00"];
    assert_read_as(&times, &[1_737_396_000, 1_737_478_800, 1_737_486_000]);
    assert_refused(&times[..2], 0, "may be an interval");
    assert_refused(&["2025-01-20 08:00-10:00", "2025-01-20 10:00-12:00"], 0, "may be an interval");
    assert_refused(&["2025-01-20 06:00", "2025-01-20 22:00-06:00"], 1, "may be an interval");

    // The arrival confirms the first, and not the second. The last arrives as its interval ends.
    let rules = "STREAM s (v INT) TIME FROM at ZONE 'America/Los_Angeles' MQTT 'a';";
    let message = |arrival: &str, at: &str| {
        let payload = format!(r#"{{"at": "2025-01-20 {at}", "v": 1}}"#);
        read(
            rules,
            format!(r#"{{"ts": "2025-01-20T{arrival}Z", "topic": "a", "payload": {payload}}}"#),
        )
    };
    assert_eq!(message("19:05:01", "14:05-05:00").unwrap().0, ["s@1737399900 1"]);
    assert!(message("23:00:00", "08:00-10:00").is_err());
    assert!(message("17:00:01", "08:00-09:00").is_err());
}

#[test]
fn a_field_takes_its_layout_from_parse_time() {
    let content = "ts,due\n1737360000,28800";
    let refusal = read("STREAM s (due TIME);", content).unwrap_err().to_string();
    assert!(refusal.contains("FROM parse_time(…, '%s')"), "{refusal}");
    let (events, _) = read("STREAM s (due TIME FROM parse_time(due, '%s'));", content).unwrap();
    assert_eq!(events, ["s@1737360000 1970-01-01T08:00:00Z"]);
}

/// When Amsterdam's clocks went back from 03:00 to 02:00.
const CHANGE: i64 = 1_761_440_400;

/// A reading's second, as counted from the change, and its device.
type Reading = (i64, &'static str);

fn local(second: i64) -> String {
    let shown = Time::from_seconds(CHANGE + second + if second < 0 { 7_200 } else { 3_600 });
    shown.to_string().replace('Z', "")
}

/// Writes the readings in local time, and checks that each is read at its own second.
#[track_caller]
fn assert_kept_apart(readings: &[Reading], what: &str) {
    let rules = "STREAM s (id TEXT, n INT, at TIME) TIME FROM at ZONE 'Europe/Amsterdam';";
    let rows = || readings.iter().enumerate().map(|(n, &(second, id))| (local(second), id, n));
    // The padding makes the hour span several chunks.
    let csv: String = rows().map(|(at, id, n)| format!("{at},{id},{n},{:9000}\n", "")).collect();
    let json = rows().map(|(at, id, n)| format!("{{\"at\":\"{at}\",\"id\":\"{id}\",\"n\":{n}}}\n"));
    let event = |(n, &(second, id)): (usize, &Reading)| {
        format!("s@{} {id}|{n}|{}", CHANGE + second, Time::from_seconds(CHANGE + second))
    };
    let mut wanted = Vec::from_iter(readings.iter().enumerate().map(event));
    wanted.sort();
    for content in [format!("at,id,n,padding\n{csv}"), json.collect()] {
        let (mut events, _) = read(rules, content).unwrap_or_else(|it| panic!("{what}: {it}"));
        events.sort();
        assert_eq!(events, wanted, "{what}");
    }
}

#[test]
fn the_repeated_hour_stays_apart_in_every_usual_order() {
    assert!(Zone::named("Europe/Amsterdam").unwrap().fold_at(Time::from_seconds(CHANGE)).is_some());
    for (step, devices) in [3_600, 1_800, 900, 60].into_iter().zip([3, 3, 2, 1]) {
        for devices in [&["a"][..], &["a", "b", "c"][..devices]] {
            for (from, to) in [(-7_200, 7_200), (-3_600, 7_200), (-7_200, 3_599)] {
                let seconds = (from..=to).step_by(step);
                let all = seconds.flat_map(|second| devices.iter().map(move |&id| (second, id)));
                let local = |second: i64| if second < 0 { second + 3_600 } else { second };
                for order in ["time", "device", "local time", "local time and device"] {
                    let is_whole = (from, to) == (-7_200, 7_200);
                    if !is_whole && order != "time" && (devices.len() > 1 || step == 60) {
                        continue;
                    }
                    let mut readings = Vec::from_iter(all.clone());
                    readings.sort_by_key(|&(second, id)| match order {
                        "time" => (second, ""),
                        "device" => (0, id),
                        "local time" => (local(second), ""),
                        _ => (local(second), id),
                    });
                    let what = format!("{devices:?} every {step} s of {from}..{to}, by {order}");
                    assert_kept_apart(&readings, &what);
                    readings.reverse();
                    assert_kept_apart(&readings, &format!("{what}, newest first"));
                }
            }
        }
    }
}

#[test]
fn untidy_rows_of_the_repeated_hour_find_their_pass() {
    for (what, readings) in [
        ("a logger that drifts", &[(-7_197, "a"), (-3_597, "a"), (5, "a"), (3_604, "a")][..]),
        ("only one pass", &[(-7_200, "a"), (-7_200, "b"), (-3_600, "a"), (-3_600, "b")]),
        ("two events by chance", &[(-9_000, "a"), (-2_575, "a"), (-2_575, "a"), (8_000, "a")]),
        ("rare events", &[(-9_000, "a"), (-2_400, "a"), (600, "b"), (8_000, "a")]),
        (
            "a late device",
            &[(-3_601, "a"), (-1_900, "a"), (-200, "a"), (2, "a"), (-2, "b"), (5, "a")],
        ),
        (
            "a late row just before the clocks change",
            &[
                (-7_200, "a"),
                (-7_200, "b"),
                (-6_720, "c"),
                (-3_600, "a"),
                (-3_120, "c"),
                (-3_600, "b"),
                (0, "a"),
                (0, "b"),
                (480, "c"),
                (3_600, "a"),
                (3_600, "b"),
                (4_080, "c"),
            ],
        ),
        (
            "a device misses a reading",
            &[(-7_200, "a"), (-7_200, "b"), (-3_600, "a"), (-3_600, "b"), (0, "a"), (3_600, "a")],
        ),
    ] {
        assert_kept_apart(readings, what);
    }
}

/// Readings of three hours on each side of the change. Each device begins 7 s after the last.
fn regular(step: usize, devices: &[&'static str]) -> Vec<Reading> {
    let round = |second: i64| (second..).step_by(7).zip(devices.iter().copied());
    (-10_800..10_800).step_by(step).flat_map(round).collect()
}

/// The seconds at which the readings are read, in their own order.
fn seconds_read(readings: &[Reading], fields: &str, from: &str) -> Result<Vec<i64>, String> {
    let rules = format!("STREAM s (n INT{fields}) TIME FROM {from} ZONE 'Europe/Amsterdam';");
    let row = |(n, &(second, id)): (usize, &Reading)| format!("{},{n},{id}\n", local(second));
    let rows = String::from_iter(readings.iter().enumerate().map(row));
    let (events, _) = read(&rules, format!("at,n,id\n{rows}")).map_err(|it| it.to_string())?;
    let mut seconds = vec![i64::MIN; readings.len()];
    for event in events {
        let parts = Vec::from_iter(event.split(['@', ' ', '|']));
        seconds[parts[2].parse::<usize>().unwrap()] = parts[1].parse::<i64>().unwrap() - CHANGE;
    }
    Ok(seconds)
}

fn seconds(readings: &[Reading]) -> Result<Vec<i64>, String> {
    Ok(readings.iter().map(|reading| reading.0).collect())
}

#[test]
fn a_repeated_hour_whose_passes_are_mixed_is_refused() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut files = Vec::new();
    for (step, devices) in [(3_600, 3), (900, 1), (900, 3), (60, 2), (5, 1)] {
        for _ in 0..10 {
            let mut readings = regular(step, &["a", "b", "c"][..devices]);
            random.shuffle(&mut readings);
            files.push(readings);
        }
    }
    for readings in &files {
        assert!(
            seconds_read(readings, "", "(at + n * 1 MILLISECOND)").is_err() || readings.len() < 50
        );
    }
    let mut sorted_by_clock = Vec::from_iter((-10_800..10_800).step_by(71).map(|at| (at, "a")));
    sorted_by_clock.sort_by_key(|reading| local(reading.0));
    let mut with_stray = regular(60, &["a"]);
    with_stray.insert(330, (-1_830, "a"));
    for readings in files.iter().chain([&sorted_by_clock, &with_stray]) {
        for (fields, from) in [("", "at"), (", id TEXT", "at"), ("", "(at - 15 MINUTES)")] {
            let refusal = seconds_read(readings, fields, from).unwrap_err();
            assert!(refusal.contains("show 2025-10-26 02:"), "{refusal}");
            assert!(refusal.contains("with offsets or in UTC"), "{refusal}");
        }
    }
}

#[test]
fn rows_that_are_slightly_out_of_order_find_their_pass() {
    let mut random = fastrand::Rng::with_seed(1);
    for (step, delay) in [(5, 600), (60, 300), (300, 900), (900, 1_100), (1_800, 600), (3_600, 600)]
    {
        for devices in [1, 3].repeat(5) {
            let mut readings = regular(step, &["a", "b", "c"][..devices]);
            readings.sort_by_cached_key(|reading| reading.0 + random.i64(0..delay));
            for _ in ["oldest first", "newest first"] {
                assert_eq!(
                    seconds_read(&readings, ", id TEXT", "at"),
                    seconds(&readings),
                    "{step}"
                );
                readings.reverse();
            }
        }
    }
}

#[test]
fn rows_that_are_in_order_for_each_device_find_their_pass() {
    for step in [20, 900, 3_600] {
        for lag in [900, 2_400, 3_000, 3_600, 5_400] {
            let mut readings = regular(step, &["a", "b"]);
            readings.sort_by_key(|&(second, id)| second + if id == "b" { lag } else { 0 });
            let read = seconds_read(&readings, ", id TEXT", "at");
            assert_eq!(read, seconds(&readings), "every {step} s, {lag} s behind");
        }
        let mut readings = regular(step, &["a", "b", "c"]);
        readings.sort_by_key(|&(second, id)| (second.div_euclid(5_400), id));
        assert_eq!(seconds_read(&readings, ", id TEXT", "at"), seconds(&readings), "{step}");
        // One device's rows after another's need no field that names them.
        readings.sort_by_key(|&(_, id)| id);
        assert_eq!(seconds_read(&readings, "", "at"), seconds(&readings), "{step}");
    }
}

#[test]
fn a_shifted_time_finds_its_pass() {
    let mut readings = regular(3_600, &["a"]);
    readings.reverse();
    let shifted = readings.iter().map(|reading| reading.0 - 900).collect();
    assert_eq!(seconds_read(&readings, "", "(at - 15 MINUTES)"), Ok(shifted));
}

#[test]
fn a_local_field_casts_no_doubt_on_a_time_in_utc() {
    let rules = "STREAM s (seen TIME) ZONE 'Europe/Amsterdam';";
    let (ts, seen) = (CHANGE + 600, local(600));
    for content in [format!("ts,seen\n{ts},{seen}"), format!(r#"{{"ts":{ts},"seen":"{seen}"}}"#)] {
        assert_eq!(read(rules, content).unwrap().0, [format!("s@{ts} 2025-10-26T01:10:00Z")]);
    }
}

#[test]
fn devices_with_times_of_their_own_find_their_pass_when_sorted_by_the_clock() {
    for step in [60, 900, 3_600] {
        let mut readings = regular(step, &["a", "b", "c", "d"]);
        for (second, id) in &mut readings {
            *second += match *id {
                "b" => step as i64 * 2 / 3,
                "c" => -14,
                _ => 0,
            };
        }
        readings.sort_by_key(|reading| (local(reading.0), reading.0));
        assert_eq!(seconds_read(&readings, ", id TEXT", "at"), seconds(&readings), "{step}");
    }
}

#[test]
fn a_reading_is_not_taken_for_the_name_of_a_device() {
    // One row is too late for the file to be in order. Those of each value still are.
    let mut times = Vec::from_iter((-10_800..10_800).step_by(600));
    times[2..5].rotate_left(1);
    let rows = times.iter().map(|&at| format!("{},{}\n", local(at), (at / 600).rem_euclid(7)));
    let rules = "STREAM s (v INT) TIME FROM at ZONE 'Europe/Amsterdam';";
    let (events, _) = read(rules, format!("at,v\n{}", String::from_iter(rows))).unwrap();
    times.sort();
    let wanted = times.iter().map(|at| format!("s@{} {}", CHANGE + at, (at / 600).rem_euclid(7)));
    assert_eq!(events, Vec::from_iter(wanted));
}
