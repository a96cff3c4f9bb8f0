//! Keys as bytes, the same on every node.

use crate::codec::Key;
use fogcep_model::columns::{Data, Events};

/// The row's key in those columns, which hold whole numbers or text. Others count for nothing.
pub(crate) fn key_of(events: &Events, columns: &[usize], row: usize) -> Key {
    let mut key = Key::new();
    for column in columns.iter().map(|&column| &events.columns[column]) {
        match &column.data {
            _ if column.is_null(row) => key.push(0),
            Data::Int(ints) => {
                let zigzag = (ints[row] << 1 ^ ints[row] >> 63) as u64;
                push_number(&mut key, u128::from(zigzag) + 1);
            }
            Data::Text(texts) => {
                push_number(&mut key, texts.get(row).len() as u128 + 1);
                key.extend_from_slice(texts.get(row).as_bytes());
            }
            Data::Float(_) | Data::Other(_) | Data::Absent => {}
        }
    }
    key
}

fn push_number(key: &mut Key, mut number: u128) {
    while number >= 0x80 {
        key.push(number as u8 | 0x80);
        number >>= 7;
    }
    key.push(number as u8);
}
