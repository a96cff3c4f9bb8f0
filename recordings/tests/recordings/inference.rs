//! Whatever is inferred from a sample reads that sample without a reject.

use fogcep_model::{Time, Zone};
use fogcep_recordings::Inference;
use fogcep_recordings::{Report, Row, Rows};

use crate::files::{input, read};

fn rows(content: &str) -> Vec<Row> {
    let mut files = Rows::open(&[input("1", content)], &Default::default()).unwrap();
    let (mut rows, mut report) = (files.next().unwrap().unwrap(), Report::default());
    let all = std::iter::from_fn(|| rows.next(&mut report).unwrap()).collect();
    assert_eq!(report.first_rejects, []);
    all
}

/// The declarations on one line and without their notes, and the events that they give.
#[track_caller]
fn infer(content: &str) -> (String, Vec<String>) {
    let mut inference = Inference::default();
    rows(content).iter().for_each(|row| inference.add(row));
    let text = inference.declarations(Some("s"), None);
    let (events, report) = read(&text, content).unwrap_or_else(|error| panic!("{error}\n{text}"));
    assert_eq!((&report.first_rejects[..], report.unsubscribed), (&[][..], 0), "{text}");
    let code = text.lines().filter(|line| !line.starts_with("--"));
    (Vec::from_iter(code.flat_map(str::split_whitespace)).join(" "), events)
}

fn recorded(messages: &[(&str, &str)]) -> String {
    let line = |(topic, payload): &(&str, &str)| {
        serde_json::json!({"ts": 1_737_360_000, "topic": topic, "payload": payload}).to_string()
            + "\n"
    };
    messages.iter().map(line).collect()
}

#[test]
fn a_table_gets_the_narrowest_types_that_fit_all_rows() {
    let content = "Export, Monday\n\nWhen;Code;PM2.5;n;open;null;note\n\
                   20.01.2025 08:00;007;4;1;on;1;\n20.01.2025 09:00;12;4,5;NA;off;x;\n";
    let (text, events) = infer(content);
    let wanted = r#"STREAM s ( Code TEXT, pm2_5 FLOAT FROM "PM2.5", n INT, open BOOL, field_null TEXT FROM "null", note TEXT ) TIME FROM When;"#;
    assert_eq!(text, wanted);
    assert_eq!(events[1], "s@1737363600 12|4.5|null|false|x|null");
}

#[test]
fn the_time_is_found_however_it_is_kept() {
    for (content, clause, second) in [
        ("year,month,day,hour,v\n2025,1,20,8,1", "make_time(year, month, day, hour)", 1737360000),
        ("Date,Time,v\n2025-01-20,08:00:00,1", "(Date || ' ' || Time)", 1737360000),
        ("at,v\n1/2/2025 8:00,1\n1/20/2025 8:00,1", "at AS '%m/%d/%Y %H:%M'", 1735804800),
        ("date,v\n20250120,1", "date AS '%Y%m%d'", 1737331200),
        ("uptime,sent_at\n1000,1737360000000", "sent_at", 1737360000),
        ("code,taken\n007,2025-01-20", "taken", 1737331200),
        ("date,datetime\n2025-01-20,2025-01-20 08:00", "datetime", 1737360000),
        (
            "Date,Time\n45677,0.375",
            "' ' || format_time(CAST(round(Time * 86400) AS TIME), '%T', 'UTC'))",
            1737363600,
        ),
        ("Date,Time\n2025-01-20T00:00:00,08:00", "'(.*).00:00:00') || ' ' || Time)", 1737360000),
        ("Year,Month,Day,Time\n2025,1,20,8:00", "'-' || Day) || ' ' || Time)", 1737360000),
        ("ts,v\n5,1", "ts", 5),
        ("ts,v\n40000,1\n80000,1", "ts AS '%s'", 40000),
        ("ts,v\n45677.25,1", "ts AS 'spreadsheet'", 1737352800),
        ("ts,v\n250120080000,1", "ts AS '%y%m%d%H%M%S'", 1737360000),
        ("date,v\n250120,1", "date AS '%y%m%d'", 1737331200),
        ("a,b\n1,2", "0", 0),
    ] {
        let (text, events) = infer(content);
        assert!(text.ends_with(&format!(" {clause};")), "{text}");
        assert!(events[0].starts_with(&format!("s@{second} ")), "{events:?}");
    }
}

#[test]
fn grouped_whole_numbers_stay_exact() {
    let (text, events) = infer("ts;n\n1;9 007 199 254 740 993\n2;\u{2212}25000");
    assert!(text.contains("n INT"), "{text}");
    assert_eq!(events, ["s@1 9007199254740993", "s@2 -25000"]);
}

#[test]
fn whole_numbers_that_may_be_days_or_seconds_are_not_guessed() {
    let (content, mut inference) = ("ts,v\n45677,1\n45678,2", Inference::default());
    rows(content).iter().for_each(|row| inference.add(row));
    let text = inference.declarations(Some("s"), None);
    assert!(text.contains("ts needs AS 'spreadsheet'"), "{text}");
    assert!(read(&text, content).unwrap_err().to_string().contains("spreadsheet's day"));
}

#[test]
fn intervals_and_completing_columns_give_the_right_times() {
    for (content, last) in [
        ("at,kWh\n2025-01-19 08:00-10:00,1\n2025-01-20 08:00-10:00,2", "08:00"),
        (
            "at,kWh\n2025-01-20 03:30-05:00,0\n2025-01-20 04:00-05:00,1\n2025-01-20 04:30-05:00,2",
            "09:30",
        ),
        ("Datum;Zeit;kWh\n20.01.2025;08:00-08:15;1,5\n20.01.2025;08:15-08:30;2,5", "08:15"),
        ("Zeit;kWh\n20.01.2025 08:00-09:00;1,5\n20.01.2025 09:00-10:00;2,5", "09:00"),
        ("at,v\n2025-01-20 08:00-10:00,1\n2025-01-20 10:00-12:00,2", "10:00"),
        ("Date,Time,v\n2025-01-20,23:45 – 24:00,1", "23:45"),
        ("MTU,v\n20.01.2025 08:00 - 20.01.2025 09:00,1", "08:00"),
        (
            "at,v\n2025-01-20 02:00-05:00,0\n2025-01-20 03:00-05:00,1\n2025-01-20 04:00-05:00,2",
            "09:00",
        ),
        ("Date,Time,AM/PM,v\n2025-01-20,11:00,AM,1\n2025-01-20,01:00,PM,2", "13:00"),
        ("Date,Time,AM/PM,v\n2025-01-20,11:00,AM,1\n2025-01-20,13:00,PM,2", "13:00"),
        ("at,half,tz\n1/20/2025 12:30,am,-0500", "05:30"),
        ("year,month,day,hour,ampm,v\n2025,1,20,1,PM,1", "13:00"),
        ("Date,Time,utc_offset,v\n2025-01-20,11:00,+02:00,1", "09:00"),
        ("at,timezone,v\n2025-01-20 11:00,Europe/Berlin,1", "10:00"),
        ("at,timezone,v\n20/01/2025 11:00,Europe/Berlin,1", "10:00"),
        ("STN,YYYYMMDD,HH,T\n260,20250119,23,15\n260,20250119,24,12", "00:00"),
    ] {
        let (text, events) = infer(content);
        let time = Time::parse(&format!("2025-01-20 {last}"), Zone::utc()).unwrap();
        let start = format!("s@{} ", time.micros() / 1_000_000);
        assert!(events.last().unwrap().starts_with(&start), "{text} {events:?}");
    }
}

#[test]
fn a_guess_is_marked_for_checking() {
    for (content, note) in [
        ("Date,Time\n2025-01-20,08:00-08:15", "Time holds intervals"),
        ("ts,v\n250120990000,1", "ts is taken for a count"),
        ("at,utc_offset\n2025-01-20 08:00,2", "utc_offset is not read"),
        ("ts,tag\n1,1E10\n2,2E05", "tag is taken for a number"),
        ("ts,version\n1,1.10", "version is taken for a number"),
    ] {
        let mut inference = Inference::default();
        rows(content).iter().for_each(|row| inference.add(row));
        let text = inference.declarations(None, None);
        assert!(text.contains(&format!("Check: {note}")), "{text}");
    }
}

#[test]
fn codes_stay_texts_and_repeated_names_are_told_apart() {
    assert_eq!(infer("ts,id\n1,1E10\n2,2E05").1, ["s@1 1E10", "s@2 2E05"]);
    let (text, events) = infer("Date,Time,Temp,Temp\n,,C,F\n2025-01-20,08:00,20,68");
    assert!(text.contains("( column3 INT, column4 INT )"), "{text}");
    assert_eq!(events, ["s@1737360000 20|68"]);
}

#[test]
fn each_format_is_recognised() {
    for (payload, wanted, event) in [
        (
            r#"{"Time": "2025-01-20T08:00:00", "ENERGY": {"Power": 5}, "a b": {"power": 1.5}}"#,
            r#"( power INT FROM ENERGY.Power, a_b_power FLOAT FROM "a b".power ) TIME FROM Time OR ARRIVAL"#,
            "5|1.5",
        ),
        (
            r#"{"node": "n", "tags": [{"name": "a", "value": 1}, {"name": "b", "value": "x"}]}"#,
            "( node TEXT, name TEXT, value TEXT ) EACH tags",
            "n|a|1",
        ),
        ("#1 T=4C", "( value TEXT FROM $payload )", "#1 T=4C"),
        (r#"{"a": {"maxLoad": 1}}"#, "( max_load INT FROM a.maxLoad )", "1"),
        ("21", "( value FLOAT FROM $payload )", "21"),
        ("a;21,5", "( c1 TEXT, c2 FLOAT ) FORMAT csv ';'", "a|21.5"),
        ("m,site=a n=1i", "( measurement TEXT, site TEXT, n INT ) FORMAT line", "m|a|1"),
        (
            r#"[{"n": "t", "u": "Cel", "v": 1}]"#,
            "( name TEXT, unit TEXT, value FLOAT ) FORMAT senml",
            "t|Cel|1",
        ),
        (
            r#"{"specversion": "1.0", "type": "t", "data": {"kg": 1.5}}"#,
            "( type TEXT, kg FLOAT ) FORMAT cloudevents",
            "t|1.5",
        ),
        (
            "<c road='r'><all><lane n='1'><v>5</v></lane><lane n='2'/></all></c>",
            "( n INT, v INT, road TEXT ) FORMAT xml EACH all.lane",
            "1|5|r",
        ),
        ("\u{1}\u{2}", "( bytes TEXT FROM to_hex($payload) )", "0102"),
    ] {
        let (text, events) = infer(&recorded(&[("it's", payload)]));
        assert_eq!(text, format!("STREAM s {wanted} MQTT 'it''s';"));
        assert_eq!(events[0], format!("s@1737360000 {event}"));
    }
}

#[test]
fn kinds_of_message_get_streams_that_do_not_hear_each_other() {
    let messages =
        [("t/a/state", r#"{"v": 1}"#), ("t/b/info", r#"{"v": {"w": 1}}"#), ("t/a/up", "on")];
    let wanted = "STREAM s ( device TEXT FROM $topic[1], level_2 TEXT FROM $topic[2], v TEXT, w INT FROM v.w ) \
                  MQTT 't/a/state', 't/b/info'; STREAM s_2 ( value BOOL FROM $payload ) MQTT 't/a/up';";
    assert_eq!(infer(&recorded(&messages)).0, wanted);
    let wanted = "STREAM a ( v INT ) TIME FROM ts; STREAM \"b c\" ( v TEXT ) TIME FROM ts;";
    assert_eq!(infer("stream,ts,v\na,1,1\nb c,2,x").0, wanted);
}

#[test]
fn a_level_that_the_filter_leaves_open_is_a_field() {
    let mut inference = Inference::default();
    inference.add(&rows(&recorded(&[("air/hall", r#"{"deg": 21.5}"#)]))[0]);
    let wanted = "STREAM air (\n  device TEXT  FROM $topic[1],\n  deg    FLOAT\n)\nMQTT 'air/+';\n";
    assert_eq!(
        inference.declarations(None, Some("air/+")),
        format!("-- From 1 message.\n{wanted}")
    );
}

#[test]
fn files_in_other_formats_are_read_too() {
    for content in [
        "m v=1 5\nm v=2 6",
        "1737360000,1\n1737360001,2",
        "up\ndown",
        "[\n{\"ts\": 1},\n{\"ts\": 2}]",
    ] {
        assert_eq!(infer(content).1.len(), 2, "{content}");
    }
}

#[test]
fn times_in_a_payload_move_and_keep_their_spelling() {
    for (payload, moved) in [
        (
            r#"{"ts":1737360000,"at":"2025-01-20 07:59:58","time":5}"#,
            r#"{"ts":1800000000,"at":"2027-01-15T07:59:58Z","time":5}"#,
        ),
        (r#"[{"m":{"timestamp":1737360000000}}]"#, r#"[{"m":{"timestamp":1800000000000}}]"#),
        (
            "m v=1 1737359999000000000\r\nm v=2\nm v=3 1737360000",
            "m v=1 1799999999000000000\r\nm v=2\nm v=3 1800000000",
        ),
    ] {
        let (mut row, names) = (Row { payload: payload.into(), ..Row::default() }, ["at".into()]);
        let old = row.time(&names).unwrap().unwrap();
        assert!(
            row.retime(&names, old, |own, newest| Time::from_seconds(1_800_000_000)
                + (own - newest))
        );
        assert_eq!(String::from_utf8(row.payload).unwrap(), moved);
    }
}
