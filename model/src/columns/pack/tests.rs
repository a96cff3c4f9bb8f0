use std::sync::Arc;

use crate::{Field, Point};

use super::*;
use crate::columns::EventId;

fn empty() -> Events {
    let field = |name: &str, ty| Field { name: name.into(), ty };
    let record = Type::Record([field("at", Type::Point)].into());
    let fields = [
        field("int", Type::Int),
        field("float", Type::Float),
        field("text", Type::Text),
        field("list", Type::List(Arc::new(record))),
    ];
    Events::new("s".into(), fields.into())
}

fn random_events(rng: &mut fastrand::Rng) -> Events {
    let ints = [0, 1_000_000, -7, i64::MAX, i64::MIN];
    let floats = [21.5, 0.1, -0.0, 1e300, 1.0 / 3.0];
    let (int_kinds, float_kinds, with_nulls) = (rng.usize(1..=5), rng.usize(1..=5), rng.bool());
    let mut events = empty();
    for row in 0..rng.i64(0..80) {
        let point = Value::Point(Point { latitude: rng.f64(), longitude: 10.0 });
        let record = Value::Record([("at".into(), point)].into());
        let values = [
            Value::Int(ints[rng.usize(..int_kinds)]),
            Value::Float(floats[rng.usize(..float_kinds)]),
            "é".repeat(rng.usize(..3)).into(),
            Value::List(vec![record; rng.usize(..3)].into()),
        ];
        let origin = Origin::new(["a", "b", "c"][rng.usize(..3)]);
        let id = EventId {
            time: Time::from_seconds(1_400_000_000 + row),
            origin,
            ordinal: rng.u32(..300),
        };
        events.push(id, &values.map(|v| if with_nulls && rng.bool() { Value::Null } else { v }));
    }
    let absent = rng.usize(..8);
    events.project(|field| field != absent);
    events
}

#[test]
fn events_come_back_as_they_were_and_damage_never_panics() {
    let known = [Origin::new("b")];
    for seed in 0..300 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let events = random_events(&mut rng);
        let mut bytes = Vec::new();
        events.pack(&known, &mut bytes);

        let mut rest = &bytes[..];
        assert_eq!(empty().unpack(&known, &mut rest), Ok(events), "seed {seed}");
        assert!(rest.is_empty(), "seed {seed}");

        let cut = &mut &bytes[..rng.usize(..bytes.len())];
        assert_eq!(empty().unpack(&known, cut), Err(Malformed), "seed {seed}");

        let at = rng.usize(..bytes.len());
        bytes[at] = rng.u8(..);
        if let Ok(damaged) = empty().unpack(&known, &mut &bytes[..]) {
            assert!((0..damaged.len()).all(|row| damaged.values(row).len() == 4));
        }
    }
}

#[test]
fn a_regular_reading_takes_a_few_bytes() {
    let mut events = empty();
    events.project(|field| field == 1);
    for second in 0..1000 {
        let id = EventId {
            time: Time::from_seconds(1_400_000_000 + second),
            origin: Origin::default(),
            ordinal: 0,
        };
        let degrees = Value::Float((200 + second % 7) as f64 / 10.0);
        events.push(id, &[Value::Null, degrees, Value::Null, Value::Null]);
    }
    let mut bytes = Vec::new();
    events.pack(&[], &mut bytes);
    assert!(bytes.len() < 700, "{} bytes", bytes.len());
}
