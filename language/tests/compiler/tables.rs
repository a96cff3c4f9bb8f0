//! The files of tables.

use fogcep_model::Value;

use crate::with_table_file;

const TABLE: &str = "TABLE rooms (room TEXT KEY, max FLOAT) FROM 'rooms.csv';";

#[test]
fn ordinary_spellings_of_a_file_give_the_same_rows() {
    let utf16 = "\u{feff}room\tmax\r\nKüche\t21.5\r\nhall\t\r\n".encode_utf16();
    let utf16: Vec<u8> = utf16.flat_map(u16::to_le_bytes).collect();
    let files = [
        "room,max\nKüche,21.5\nhall,\n".as_bytes(),
        "\u{feff} MAX ;note;Room\r\n21,5;\"a;\nb\";Küche\r\n\r\nNA;;hall\r\n;;".as_bytes(),
        "room|max\n\"Küche\"| 21.5\nhall|null".as_bytes(),
        &utf16,
        &[&utf16[..], b"\n"].concat(),
        "\n\nroom,max\r\"Kü\"che,\"\u{a0}21.5 \"\rhall,\"".as_bytes(),
    ];
    for file in files {
        let program = with_table_file(TABLE, file).unwrap();
        let rows = [["Küche".into(), 21.5.into()], ["hall".into(), Value::Null]];
        assert_eq!(program.tables[0].rows, rows);
    }
}

#[test]
fn a_bad_row_is_refused_with_its_line() {
    let files: [(&[u8], &str); 9] = [
        (b"", "1: the header has no column `room`"),
        (b"room,mx\n", "1: the header has no column `max`; did you mean `mx`?"),
        (b"room,max,max\n", "1: the header has more than one column `max`"),
        (b"room,max\r\na,1\r\n\r\nb,warm\r\n", "4: column `max`: `warm` is not a FLOAT"),
        (b"room,max\n\"a\nb\",1\nc,1,5\n", "4: this row has 3 cells, and the header 2"),
        (b"room,max\na,\"1,500\"\n", "2: column `max`: `1,500` is ambiguous"),
        (b"room,max\n,1\n", "2: the key `room` is empty"),
        (b"room,max\na,1\nb,2\na,3\n", "4: a duplicate key: line 2 has the same"),
        (b"room,max\nK\xfcche,1\n", "2: this is not UTF-8 text"),
    ];
    for (file, message) in files {
        let said = with_table_file(TABLE, file).unwrap_err().to_string();
        assert!(said.starts_with(&format!("test.cep:1:45: rooms.csv:{message}")), "{said}");
    }
}

#[test]
fn a_missing_file_is_named() {
    let said = fogcep_language::compile(TABLE).unwrap_err().to_string();
    assert!(said.contains("cannot read `rooms.csv`"), "{said}");
}
