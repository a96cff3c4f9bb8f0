use fogcep_formats::{NodeInfo, write_event};
use fogcep_model::columns::Origin;
use fogcep_recordings::{Error, Input, Options, Recording, Report, Source};

use crate::{gzip, lines, program};

const PROBE: &str = "STREAM s (id TEXT, temp FLOAT, n INT);";

pub(crate) fn input(origin: &str, content: impl AsRef<[u8]>) -> Input {
    let source =
        Source::Memory { name: "data/probe-7.csv".into(), content: content.as_ref().into() };
    Input { stream: None, source, origin: Origin::new(origin), node: NodeInfo::default() }
}

pub(crate) fn read(rules: &str, content: impl AsRef<[u8]>) -> Result<(Vec<String>, Report), Error> {
    read_input(rules, input("1", content))
}

pub(crate) fn read_input(rules: &str, input: Input) -> Result<(Vec<String>, Report), Error> {
    let mut recording = Recording::open(&program(rules), &[input], &Options::default())?;
    let mut events = Vec::new();
    while let Some(batch) = recording.next_batch()? {
        events.extend(batch.streams.iter().flat_map(lines));
    }
    Ok((events, recording.report().clone()))
}

pub(crate) fn rejects(report: &Report) -> Vec<String> {
    report.first_rejects.iter().map(|row| format!("{}: {}", row.line, row.reason)).collect()
}

#[test]
fn every_dialect_gives_the_same_events() {
    let plain = "ts,id,temp,n\n1,a b,21.5,-3\n2,c,,1000\n";
    let texts = [
        plain,
        "\u{feff}TS,Id,TEMP,N\r\n1,a b,21.5,-3\r\n2,c,NA,1000",
        "ts,id,temp,n\r1,a b,21.5,-3\r2,c,,1000\r",
        "sep=;\nExport of Monday\n\nts;id;temp;n\n1;a b;21,5;-3\n;;;\n\n2;c;;1 000\n",
        "n\ttemp\tid\ttime\t\n-3\t21.5\ta b\t1970-01-01 00:00:01\n1e3\t\tc\t2\t\n",
        "\"ts\",\"id\",\"temp\",\"n\",\"note\"\n\"2\",\"c\",\"\",\"1000\",\"x,\n\"\"y\"\"\"\n1,\"a b\",21.5,-3,\n",
        "ts,id,temp,n\n1,a b,21.500,-3.000\n2,c,,1000.000\n",
        " ts , id , temp , n\n 1 , a b , 21.5 , -3.0\n2, c, null, +1000\n",
        "\n{\"ts\":1,\"id\":\"a b\",\"temp\":\"21.5\",\"n\":-3}\r\n\n{\"TS\":2,\"id\":\"c\",\"n\":1000}",
        "[\n {\"ts\":1,\"id\":\"a b\",\n\"temp\":21.5,\"n\":-3},\n {\"ts\":2,\"id\":\"c\",\"n\":1000}\n]",
    ];
    for content in texts.map(Vec::from).into_iter().chain([gzip(plain)]) {
        let (events, report) = read(PROBE, &content).unwrap();
        let shown = String::from_utf8_lossy(&content);
        assert_eq!(events, ["s@1 a b|21.5|-3", "s@2 c|null|1000"], "{shown}");
        assert_eq!(report.rejected, 0, "{shown}");
    }
}

#[test]
fn every_encoding_gives_the_same_text() {
    let rules = r#"STREAM s ("größe" TEXT);"#;
    for text in ["ts\tGröße\r\n1\t5 °C\r\n", "{\"ts\": 1, \"größe\": \"5 °C\"}"] {
        let marked = format!("\u{feff}{text}");
        let utf16 = |text: &str, order: fn(u16) -> [u8; 2]| -> Vec<u8> {
            text.encode_utf16().flat_map(order).collect()
        };
        for content in [
            text.chars().map(|c| c as u8).collect(),
            utf16(&marked, u16::to_le_bytes),
            utf16(&marked, u16::to_be_bytes),
            gzip(utf16(text, u16::to_le_bytes)),
        ] {
            assert_eq!(read(rules, &content).unwrap().0, ["s@1 5 °C"], "{content:?}");
        }
    }
    let (_, report) = read(rules, ["ts,größe\n1,".as_bytes(), b"\xb0"].concat()).unwrap();
    assert_eq!(rejects(&report), ["2: größe: `\u{fffd}` is not UTF-8"]);
}

#[test]
fn a_file_may_be_in_its_streams_format_or_any_that_all_streams_take() {
    let recorded = r#"{"ts": 1, "topic": "x", "payload_base64": "bSB2YWx1ZT01"}
                      {"ts": 2, "topic": "x", "payload_hex": "6d2076616c75653d36"}"#;
    let log = r"regex '^\[ *(?P<ts>\d+)\] v=(?P<value>\d)'";
    for (format, content) in [
        ("line", "# dump\nm value=5 1\r\nm value=6 2"),
        ("line", recorded),
        ("line", "ts,value\n1,5\n2,6"),
        ("csv TIME FROM t", "5,1\n6,2"),
        ("csv TIME FROM t", "t;value\n1;5\n2;6"),
        (log, "[ 1] v=5\n[ 2] v=6"),
        ("xml", "<r ts='1' value='5'/>\n<r ts='2' value='6'/>"),
        (
            "xml EACH r",
            "<?xml version='1.0'?>\n<a><r ts='1' value='5'/>\n<r ts='2' value='6'/></a>",
        ),
        ("cloudevents", "{\"time\":1,\"data\":{\"value\":5}}\n{\"time\":2,\"data\":{\"value\":6}}"),
    ] {
        let rules = format!("STREAM s (value INT) MQTT 'x' FORMAT {format};");
        let (events, report) = read(&rules, content).unwrap();
        assert_eq!(events, ["s@1 5", "s@2 6"], "{content}: {:?}", rejects(&report));
    }
}

#[test]
fn an_ambiguous_message_costs_only_itself() {
    let content = r#"{"ts": 1, "topic": "x", "payload": {"t": "03/04/2025"}}
                     {"ts": 2, "topic": "x", "payload": {"t": 2}}"#;
    let (events, report) = read("STREAM s () TIME FROM t MQTT 'x';", content).unwrap();
    assert_eq!((events.len(), report.rejected), (1, 1));
}

#[test]
fn a_bad_row_costs_only_itself() {
    let content = "ts,id,temp,n\n1,\"two\nlines\",1,1\n2,a,warm,x\n3,a,1\n4,\"open,1,1\n,a,1,1\n6,a,1,1,1\n7,z,1,1\n";
    let (events, report) = read(PROBE, content).unwrap();
    assert_eq!(events, ["s@1 two\nlines|1|1", "s@7 z|1|1"]);
    let wanted = [
        "4: temp: `warm` is not a FLOAT",
        "5: the header has 4 cells, and this row 3",
        "6: a quote is not closed at its cell's end",
        "7: the time is missing",
        "8: the header has 4 cells, and this row 5",
    ];
    assert_eq!(rejects(&report), wanted);
}

#[test]
fn a_first_line_that_was_cut_short_costs_only_itself() {
    let (events, report) = read(PROBE, "{\"ts\": 1, \"id\": {\n{\"ts\": 2, \"id\": 7}\n").unwrap();
    assert_eq!((events.len(), report.rejected), (1, 1));
}

#[test]
fn an_endless_row_or_quote_is_cut_off() {
    let (long, rows) = ("x".repeat(3 << 20), format!("3,{},1,1\n", "y".repeat(1000)).repeat(2_000));
    let (events, report) =
        read(PROBE, format!("ts,id,temp,n\n1,{long},1,1\n2,\"a,1,1\n{rows}")).unwrap();
    assert_eq!(events.len(), 2_000);
    assert_eq!(
        rejects(&report),
        ["2: the row is over the limit, 1 MiB", "3: a quote is not closed at its cell's end"]
    );
}

#[test]
fn doubt_about_a_whole_file_is_an_error() {
    for (content, words) in [
        (
            &b"ts,id,tmp,n\n"[..],
            "no column `temp`, which `s` reads; the header has: ts, id, tmp, n",
        ),
        (b"id,temp,n\na,1,1\n", "has no TIME FROM"),
        (b"ts,id,temp,n,n\n", "columns 4 and 5 are both `n`"),
        (b"ts,id,temp,n\n01/02/2025,a,1,1\n", "probe-7.csv:2: time: `01/02/2025`"),
        (
            b"ts,id,temp,n\n1/2/2025 8:00:05,a,1,1\n",
            "AS '%d/%m/%Y %H:%M:%S' or '%m/%d/%Y %H:%M:%S'",
        ),
        (b"ts,id,temp,n\n1,a,\"1,234\",1\n", "grouped thousands"),
        (b"ts\tid\ttemp\tn\n1\ta\t1\t12.000\n", "grouped thousands"),
        (b"ts,id,temp,n\n1,a,\"21,5\",1\n2,a,1.250,1\n", "grouped thousands"),
        (b"PK\x03\x04\x14\0", "save it as xlsx or CSV"),
        (b"\x1f\x8b\x08\0\0\0\0\0\0\0\x01", "probe-7.csv"),
    ] {
        let message = read(PROBE, content).unwrap_err().to_string();
        assert!(message.contains(words), "{message}");
    }
}

#[test]
fn a_folders_documents_are_no_input() {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in [("LICENSE.txt", "Use it."), ("notes.md", "# A"), ("license.csv", "ts\n1")]
    {
        std::fs::write(folder.path().join(name), text).unwrap();
    }
    let inputs = [Input { source: Source::Path(folder.path().into()), ..input("1", "") }];
    let recording = Recording::open(&program("STREAM s ();"), &inputs, &Options::default());
    assert_eq!(recording.unwrap().next_batch().unwrap().unwrap().len(), 1);
}

#[test]
fn rows_find_their_streams() {
    let rules = "STREAM a (v INT) MQTT 'a/#'; STREAM a_name_of_many_letters (v INT);";
    let (events, report) =
        read(rules, "ts,type,v\n1,a,1\n2,A,2\n3,a_name_of_many_letters,3\n4,c,4\n").unwrap();
    assert_eq!(events, ["a@1 1", "a@2 2", "a_name_of_many_letters@3 3"]);
    assert_eq!(rejects(&report), ["5: `c` is not among the streams: a, a_name_of_many_letters"]);

    let (events, report) =
        read(rules, "ts,topic,payload\n1,a/1,\"{\"\"v\"\":5}\"\n2,b,1\n").unwrap();
    assert_eq!((events, report.unsubscribed), (vec!["a@1 5".to_owned()], 1));
}

#[test]
fn fields_are_computed_from_columns_and_the_file() {
    let rules = "STREAM s (probe INT FROM extract($file, '[0-9]+'), v INT FROM coalesce(old, new))
                 TIME FROM make_time(1970, 1, d) WHERE kind = 'x' DISTINCT;";
    let (events, report) = read(rules, "d,kind,new\n2,x,1\n2,y,bad\n2,x,1\n40,x,1\n").unwrap();
    assert_eq!((events, report.repeats), (vec!["s@86400 7|1".to_owned()], 1));
    assert_eq!(rejects(&report), ["5: time: `make_time(1970, 1, 40)` has no value"]);
}

#[test]
fn a_repeated_hour_follows_the_row_before() {
    let content = "ts,v\n2024-10-27 02:10:00,1\n2024-10-27 02:50:00,2\n2024-10-27 02:05:00,3\n";
    let (events, _) = read("STREAM s (v INT) ZONE 'Europe/Berlin';", content).unwrap();
    assert_eq!(events, ["s@1729987800 1", "s@1729990200 2", "s@1729991100 3"]);
}

#[test]
fn recorded_messages_are_never_late_but_may_take_their_arrival() {
    let rules = "STREAM a () TIME FROM t MQTT 'x'; STREAM b () TIME FROM t OR ARRIVAL MQTT 'x';";
    let (events, report) = read(rules, r#"{"ts":100,"topic":"x","payload":{"t":10}}"#).unwrap();
    assert_eq!((events, report.untimely), (vec!["a@10 ".to_owned(), "b@100 ".to_owned()], 1));
}

#[test]
fn written_events_are_read_back() {
    let rules = "STREAM s (v FLOAT FROM raw / 10, at POINT FROM point(y, x)) TIME FROM t;";
    let inputs = [input("1", "t,raw,x,y\n5,215,10.5,56\n")];
    let mut recording = Recording::open(&program(rules), &inputs, &Options::default()).unwrap();
    let mut written = Vec::new();
    write_event(&mut written, &recording.next_batch().unwrap().unwrap().streams[0], 0);
    assert_eq!(read(rules, written).unwrap().0, ["s@5 21.5|POINT(10.5 56)"]);
}

#[test]
fn rows_of_any_length_give_the_same_events() {
    let rules = "STREAM a (n INT, x FLOAT); STREAM b (n INT, x FLOAT);";
    for note_bytes in [0, 1_000, 33_000, 70_000] {
        for (quote, end) in [("", "\n"), ("", "\r\n"), ("\"", "\n")] {
            let (mut content, mut wanted) = (format!("type,ts,note,x,n{end}"), Vec::new());
            let note = "-".repeat(note_bytes);
            for row in 1..=300_000 / (note_bytes as i64 + 20) {
                let n = (row % 23 - 2).pow(row as u32 % 11);
                content += &format!("a,{row},{quote}{note}{quote},{row}.5,{n}{end}");
                wanted.push(format!("a@{row} {n}|{row}.5"));
            }
            let line = wanted.len() + 2;
            let (events, report) = read(rules, format!("{content}b,1,{note},0,x")).unwrap();
            assert!(events == wanted, "notes of {note_bytes} bytes");
            assert_eq!(rejects(&report), [format!("{line}: n: `x` is not an INT")]);
        }
    }
}

#[test]
fn is_null_sees_the_words_for_no_value_outside_texts() {
    let choice = "FROM CASE WHEN a IS NULL THEN b ELSE a END";
    for (stream, wanted) in [
        (format!("(v FLOAT {choice})"), &["s@1 5", "s@2 7"][..]),
        (format!("(v FLOAT {choice}) NULL AS 7"), &["s@1 5", "s@2 6"]),
        (format!("(v TEXT {choice})"), &["s@1 NA", "s@2 7"]),
        ("(v FLOAT FROM a) WHERE a IS NOT NULL".into(), &["s@2 7"]),
        ("(v TEXT FROM a) WHERE a IS NOT NULL".into(), &["s@1 NA", "s@2 7"]),
        ("(v BOOL FROM coalesce(a, a) IS NULL)".into(), &["s@1 true", "s@2 false"]),
    ] {
        let json = "{\"ts\":1,\"a\":\"NA\",\"b\":5}\n{\"ts\":2,\"a\":7,\"b\":6}";
        for content in ["ts,a,b\n1,NA,5\n2,7,6", json] {
            assert_eq!(
                read(&format!("STREAM s {stream};"), content).unwrap().0,
                wanted,
                "{stream}"
            );
        }
    }
}

#[test]
fn columns_that_share_a_name_are_read_by_their_places() {
    let content = "ts,id,temp,temp\n,,C,F\n1,a,20,68\n";
    let (events, _) =
        read("STREAM s (id TEXT, c INT FROM column3, column4 INT);", content).unwrap();
    assert_eq!(events, ["s@1 a|20|68"]);
    let refusal = read("STREAM s (temp INT);", content).unwrap_err().to_string();
    assert!(refusal.ends_with("read them as column3 and column4"), "{refusal}");
    assert!(read("STREAM s (column2 TEXT);", content).is_err());
}

#[test]
fn among_semicolons_a_point_begins_a_fraction_only_where_other_numbers_show_it() {
    let rules = "STREAM s (a FLOAT, b FLOAT);";
    for (row, wanted) in [("1,125;7", "s@1 1.125|7"), ("1.125;21.5", "s@1 1.125|21.5")] {
        assert_eq!(read(rules, format!("ts;a;b\n1;{row}")).unwrap().0, [wanted]);
    }
    for row in ["750;1.200", "1,125;1.200", "21.5;1,200"] {
        let refusal = read(rules, format!("ts;a;b\n1;{row}")).unwrap_err().to_string();
        assert!(refusal.contains("200` may be a fraction or grouped thousands"), "{refusal}");
    }
}
