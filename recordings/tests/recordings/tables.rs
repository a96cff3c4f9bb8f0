//! The files of tables.

use fogcep_language::SourceFile;
use fogcep_model::Value;
use fogcep_recordings::{compile_noting_skips, compile_sources};

use crate::binary::sample;
use crate::gzip;

const ROOMS: &str = "room TEXT KEY, max FLOAT";

fn rows(columns: &str, path: &str, file: &[u8]) -> Result<Vec<Vec<Value>>, String> {
    let text = format!("TABLE t ({columns}) FROM '{path}';");
    let program = compile_sources(&[SourceFile { name: "test.cep".into(), text }], &mut |_, _| {
        Ok(file.into())
    });
    program.map(|program| program.tables[0].rows.clone()).map_err(|errors| errors.to_string())
}

#[test]
fn ordinary_spellings_of_a_file_give_the_same_rows() {
    let utf16 = "\u{feff}room\tmax\r\nKüche\t21.5\r\nhall\t\r\n".encode_utf16();
    let texts = [
        "room,max\nKüche,21.5\nhall,\n",
        "\u{feff} MAX ;note;Room\r\n21,5;\"a;\nb\";Küche\r\n\r\nNA;;hall\r\n;;",
        "room|max\n\"Küche\"| 21.5\nhall|null",
        "\n\nroom,max\rKüche,\"\u{a0}21.5 \"\rhall,",
        "sep=;\nLimits\nVersion;3\n\nroom;max\n-;°C\nKüche;21,5\n# no cellar\nhall;\n",
        "room,max\n,-\nKüche,21.5\nhall,\n",
        "room,max\n-,-\nKüche,21.5\nhall,\n",
        "room   max\nKüche  21.5\nhall   NA\n",
        ",room,max\n0,Küche,21.5\n1,hall,\nTotal,,21.5\n",
        "{\"room\": \"Küche\", \"max\": 21.5}\n{\"room\": \"hall\"}",
        "[\n{\"room\": \"Küche\", \"max\": 21.5},\n{\"room\": \"hall\"}\n]",
    ];
    let others = [
        utf16.flat_map(u16::to_le_bytes).collect(),
        b"room,max\nK\xfcche,21.5\nhall,\n".into(),
        gzip(texts[0]),
        sample("rooms.parquet"),
    ];
    let wanted = Ok(vec![vec!["Küche".into(), 21.5.into()], vec!["hall".into(), Value::Null]]);
    for file in texts.map(Vec::from).into_iter().chain(others) {
        assert_eq!(rows(ROOMS, "rooms", &file), wanted, "{}", file.escape_ascii());
    }
    assert_eq!(rows(ROOMS, "plant.xlsx#Rooms", &sample("plant.xlsx")), wanted);
}

#[test]
fn keys_that_resemble_other_rows_are_kept() {
    let keys = |columns, file: &str| {
        Vec::from_iter(
            rows(columns, "f", file.as_bytes()).unwrap().iter().map(|row| row[0].to_string()),
        )
    };
    assert_eq!(
        keys(ROOMS, "room,max\nhall,NA\n#2,1\nroom,2\ntotal,9\n"),
        ["hall", "#2", "room", "total"]
    );
    assert_eq!(
        keys("id TEXT KEY", "id\nid\n#1\n# note\nliving room\n"),
        ["id", "#1", "# note", "living room"]
    );
    assert_eq!(keys(ROOMS, "room,max\n# 1,3\n# note\n#a,\n#,4,\nb,2\n"), ["# 1", "#a", "#", "b"]);
    assert_eq!(keys("id INT KEY, n INT", "id,n\n1,2\n2,3\nTotal,5\n"), ["1", "2"]);
}

#[test]
fn every_line_that_gives_no_row_is_named() {
    let skipped = |file: &str| {
        let text = format!("TABLE t ({ROOMS}) FROM 'f';");
        let (sources, mut skipped) = ([SourceFile { name: "test.cep".into(), text }], Vec::new());
        compile_noting_skips(&sources, &mut |_, _| Ok(file.into()), &mut skipped).unwrap();
        skipped
    };
    assert_eq!(skipped("\nroom,max\nhall,1\n,\n"), [""; 0]);
    assert_eq!(
        skipped(
            "attic,3,\n\nroom,max,note\n-,°C,\nhall,1,\n# cellar\nlab,2,\nroom,max,note\nlift,4,\n,Total,7\n"
        ),
        [
            "f:1: skipped as a line above the header",
            "f:4: skipped as a row of units",
            "f:6: skipped as a comment",
            "f:8: skipped as the header again",
            "f:10: skipped as a row of totals",
        ]
    );
    let many = skipped(&format!("room,max\nhall,1\n{}", "# note\n".repeat(20_000)));
    assert_eq!(many[39..], ["f:42: skipped as a comment", "f: and 19960 more skipped"]);
}

#[test]
fn a_bad_file_is_refused_with_its_line() {
    for (file, message) in [
        ("", ": its first lines hold no header"),
        ("room,mx\n", ": no column `max`; the header has: room, mx"),
        ("room,max,max\n", ": columns 2 and 3 are both `max`"),
        ("room,max\r\na,1\r\n\r\nb,warm\r\n", ":4: column `max`: `warm` is not an INT"),
        ("room,max\na,warm\nb,1\n", ":2: column `max`: `warm` is not an INT"),
        ("room,max\n\"a\nb\",1\nc,1,5\n", ":4: the header has 2 cells, and this row 3"),
        ("room,max\na,\"1,500\"\n", ":2: column `max`: `1,500` may be a fraction or grouped"),
        ("room;max\na;12.000\nb;750\n", ":2: column `max`: `12.000` may be a fraction or grouped"),
        ("room,max\na,\"21\"5\n", ":2: a quote is not closed"),
        ("room,max\na,1\n# cold, damp\n", ":3: column `max`: `damp` is not an INT"),
        ("room,max\n,1\n", ":2: the key `room` is empty"),
        ("room,max\na,1\nb,2\na,3\n", ":4: a duplicate key: line 2 has the same"),
        ("room,max\na,1\nb,2\nTotal,3\n", ":4: this may be a total or a row"),
        ("a,1\nroom,max\nz,2\n", ": line 1: this may be a title or a row"),
        ("{\"room\": \"a\", \"mx\": 1}", ": no row has a member `max`"),
    ] {
        let said = rows("room TEXT KEY, max INT", "rooms.csv", file.as_bytes()).unwrap_err();
        assert!(said.starts_with(&format!("test.cep:1:39: rooms.csv{message}")), "{said}");
    }
}

#[test]
fn a_missing_file_is_named() {
    let said = fogcep_language::compile("TABLE t (id INT KEY) FROM 'rooms.csv';").unwrap_err();
    assert!(said.to_string().contains("cannot read `rooms.csv`"), "{said}");
}
