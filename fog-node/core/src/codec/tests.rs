use fastrand::Rng;
use fogcep_model::columns::{Batch, EventId};
use fogcep_model::{Duration, Field, Point, Type, Value};
use fogcep_plan::Gap;
use fogcep_proto::results::ResultBatch;
use fogcep_proto::values;
use fogcep_proto::{Down, Up, up};
use prost::Message;

use super::*;

/// On the hour.
const START: Time = Time::from_seconds(1_400_000_400);

fn stream(name: &str, types: &[Type]) -> Events {
    let field = |(n, ty): (usize, &Type)| Field { name: format!("f{n}").into(), ty: ty.clone() };
    Events::new(name.into(), types.iter().enumerate().map(field).collect())
}

fn ends(streams: &[Events], from: Time) -> (Encoder, Decoder) {
    let layout = Layout::new(streams.into(), vec![Origin::new("a"), Origin::new("b")]);
    (Encoder::new(1, &layout, from), Decoder::new(1, &layout, from))
}

fn after(micros: i64) -> Time {
    START + Duration::from_micros(micros)
}

fn flow_batch(empty: &Events, time: Time, rows: impl IntoIterator<Item = Vec<Value>>) -> FlowBatch {
    let mut events = empty.clone();
    for (ordinal, values) in (0..).zip(rows) {
        events.push(EventId { time, origin: Origin::new("a"), ordinal }, &values);
    }
    let mut batch = Batch::empty(time.next());
    batch.add(events);
    batch.into()
}

fn sent_bytes(messages: Vec<Data>) -> usize {
    messages.into_iter().map(|data| Up::from(data).encoded_len()).sum()
}

fn carry(messages: Vec<Data>, decoder: &mut Decoder) -> FlowBatch {
    let mut flow_batches = messages.into_iter().filter_map(|data| {
        let Some(up::Body::Data(bytes)) = Up::from(data).body else { unreachable!() };
        decoder.decode(Data::parse(&bytes).unwrap()).unwrap()
    });
    flow_batches.next().unwrap()
}

fn random_streams() -> Vec<Events> {
    let numbers = stream("numbers", &[Type::Int, Type::Float, Type::Text, Type::Int]);
    let mut others = stream(
        "others",
        &[Type::Bool, Type::Time, Type::Duration, Type::Point, Type::Bytes, Type::Text],
    );
    others.project(|field| field != 5);
    vec![stream("lists", &[Type::List(Type::Int.into())]), numbers, others]
}

fn random_int(rng: &mut Rng) -> i64 {
    let ints = [0, i64::MIN, i64::MAX, rng.i64(..), rng.i64(-9..99), rng.i64(5_000..5_400)];
    ints[rng.usize(..ints.len())]
}

fn random_value(ty: &Type, rng: &mut Rng) -> Value {
    let floats = [-0.0, 1e300, rng.f64(), f64::from(rng.i16(..)) / 10f64.powi(rng.i32(0..8))];
    match ty {
        _ if rng.u8(..8) == 0 => Value::Null,
        Type::Int => Value::Int(random_int(rng)),
        Type::Float => Value::Float(floats[rng.usize(..floats.len())]),
        Type::Text => format!("{}{}", ["", "é", "è"][rng.usize(..3)], rng.u8(..150)).into(),
        Type::Bool => Value::Bool(rng.bool()),
        Type::Time => Value::Time(Time::from_micros(random_int(rng))),
        Type::Duration => Value::Duration(Duration::from_micros(random_int(rng))),
        Type::Point => Value::Point(Point { latitude: rng.f64(), longitude: 10.25 }),
        Type::Bytes => Value::Bytes(vec![rng.u8(..3); rng.usize(..80)].into()),
        _ => Value::List([Value::Int(1)].into()),
    }
}

fn random_step(rng: &mut Rng) -> Duration {
    Duration::from_micros(rng.i64(0..900) * 10i64.pow(rng.u32(..8)) + rng.i64(0..2))
}

/// Its events may be older than `position`.
fn random_batch(streams: &[Events], position: Time, rng: &mut Rng) -> FlowBatch {
    let mut batch = Batch::empty(position + random_step(rng));
    for (empty, one_in) in streams.iter().zip([20, 2, 2]) {
        let (mut events, mut time) = (empty.clone(), batch.until - Duration::from_micros(1));
        let most = if rng.u8(..20) == 0 { 100 } else { 9 };
        for _ in 0..if rng.u8(..one_in) == 0 { rng.usize(..most) } else { 0 } {
            time = if rng.bool() { time } else { time - random_step(rng) };
            let origin = Origin::new(["a", "b", "b", ""][rng.usize(..4)]);
            let values = Vec::from_iter(empty.fields.iter().map(|f| random_value(&f.ty, rng)));
            events.push(EventId { time, origin, ordinal: random_int(rng) as u32 }, &values);
        }
        batch.add(events);
    }
    batch.sort();
    let gap = Gap {
        node: "a".into(),
        stream: "s".into(),
        from: position,
        until: batch.until,
        lacks: None,
        is_outage: false,
    };
    FlowBatch { gaps: Vec::from_iter((rng.u8(..20) == 0).then_some(gap)), ..batch.into() }
}

#[test]
fn batches_arrive_whole_and_wants_exact_however_they_cross() {
    let streams = random_streams();
    let mut rounded = 0;
    for seed in 0..20 {
        let mut rng = Rng::with_seed(seed);
        let (mut encoder, mut decoder) = ends(&streams, if rng.bool() { START } else { Time::MIN });
        let (mut watermark, mut wanted) = (START, Time::MAX);
        for _ in 0..300 {
            let asked = watermark + random_step(&mut rng);
            let want = decoder.want(asked);

            let mut sent = random_batch(&streams, watermark, &mut rng);
            watermark = sent.batch.until;
            let messages = encoder.encode(&sent);
            assert_eq!(has_events(&messages[0].clone().into()), !sent.batch.is_empty());
            let announced = encoder.position();
            assert!((0..1_000_000).contains(&(watermark - announced).micros()), "seed {seed}");
            assert!(announced >= wanted || watermark < wanted, "seed {seed}");
            assert!(announced == watermark || sent.gaps.is_empty(), "seed {seed}");
            rounded += usize::from(announced < watermark);
            sent.batch.until = announced;
            assert_eq!(carry(messages, &mut decoder), sent, "seed {seed}");

            wanted = encoder.wanted(&want).unwrap();
            assert_eq!(wanted, asked, "seed {seed}");
        }
        let end = Batch::empty(Time::MAX).into();
        assert_eq!(carry(encoder.encode(&end), &mut decoder), end);
    }
    assert!(rounded > 100, "{rounded}");
}

#[test]
fn damage_never_panics() {
    let streams = random_streams();
    let mut refused = 0;
    for seed in 0..600 {
        let mut rng = Rng::with_seed(seed);
        let (mut encoder, mut decoder) = ends(&streams, START);
        carry(encoder.encode(&random_batch(&streams, START, &mut rng)), &mut decoder);
        let flow_batch = random_batch(&streams, after(10_000_000_000), &mut rng);
        let mut data = encoder.encode(&flow_batch).remove(0);
        let at = rng.usize(..data.body.len());
        match rng.bool() {
            true => data.body[at] = rng.u8(..),
            false => data.body.truncate(at + 1),
        }
        drop(encoder.wanted(&Want { subscription: 1, body: data.body.clone() }));
        refused += usize::from(decoder.decode(data).is_err());
    }
    assert!(refused > 300, "{refused}");
    assert!(Data::parse(&[]).is_err() && Data::parse(&[1]).is_err());
}

#[test]
fn a_large_batch_is_cut_into_parts() {
    let empty = stream("s", &[Type::Int]);
    let (mut encoder, mut decoder) = ends(std::slice::from_ref(&empty), START);
    let mut rng = Rng::with_seed(1);
    let sent = flow_batch(&empty, START, (0..300_000).map(|_| vec![rng.i64(..).into()]));
    let messages = encoder.encode_exact(&sent);
    assert_eq!(Vec::from_iter(messages.iter().map(Data::has_more)), [true, true, false]);
    assert_eq!(carry(messages, &mut decoder), sent);
}

#[test]
fn a_quiet_flow_takes_a_few_bytes_a_message() {
    let empty = stream("s", &[Type::Text, Type::Int, Type::Float]);
    let (mut encoder, mut decoder) = ends(std::slice::from_ref(&empty), START);
    let mut sizes = Vec::new();
    for round in 1..=3 {
        let time = after(round * 600_000_000);
        let want = decoder.want(time.next());
        encoder.wanted(&want).unwrap();
        let watermark = Batch::empty(time + Duration::from_micros(3_217_456)).into();
        let values = vec!["boiler-17".into(), (40 + round).into(), Value::Float(21.5)];
        let event = flow_batch(&empty, time + Duration::from_micros(300_000_000), [values]);
        let [watermark, event] =
            [watermark, event].map(|flow_batch| sent_bytes(encoder.encode(&flow_batch)));
        sizes.push((Down::from(want).encoded_len(), watermark, event));
    }
    assert_eq!(sizes, [(4, 7, 20), (4, 6, 9), (4, 6, 8)]);
}

#[test]
fn any_time_comes_back_from_any_base() {
    let mut rng = Rng::with_seed(1);
    for _ in 0..2_000 {
        let [time, base] = [(); 2].map(|()| Time::from_micros(random_int(&mut rng)));
        let mut bytes = Vec::new();
        write_time(time, base, &mut bytes);
        bytes.push(7);
        let mut rest = &bytes[..];
        assert_eq!((read_time(base, &mut rest), rest), (Ok(time), &[7][..]));
    }
}

#[test]
fn a_watermark_that_goes_back_or_does_not_pass_its_events_is_refused() {
    let empty = stream("s", &[Type::Int]);
    let mut ahead = flow_batch(&empty, after(5), [vec![1.into()]]);
    ahead.batch.until = after(5);
    for bad in [Batch::empty(after(-1)).into(), ahead] {
        let (mut encoder, mut decoder) = ends(std::slice::from_ref(&empty), START);
        let data = encoder.encode_exact(&bad).remove(0);
        assert!(matches!(decoder.decode(data), Err(BadData::OutOfOrder)));
    }
}

#[test]
fn an_event_in_the_name_of_another_origin_is_refused() {
    let empty = stream("s", &[Type::Int]);
    // Few events travel as rows, and many as columns.
    for count in [1, 5000] {
        let (mut encoder, mut decoder) = ends(std::slice::from_ref(&empty), START);
        let mut forged = flow_batch(&empty, START, (0..count).map(|n| vec![Value::Int(n)]));
        *forged.batch.streams[0].origins.last_mut().unwrap() = Origin::new("victim");
        let outcome = decoder.decode(encoder.encode(&forged).remove(0));
        assert!(matches!(outcome, Err(BadData::ForeignOrigin)), "{count}");
    }
}

#[test]
fn results_travel_with_their_exact_position() {
    let (mut encoder, mut decoder) = ends(&random_streams(), Time::default());
    let batch = ResultBatch { cursor: 1_234_567, ids: vec![vec![7; 16]], ..ResultBatch::default() };
    let position = Batch::empty(Time::from_micros(1_234_567));
    let next = FlowBatch { results: vec![batch], ..position.into() };
    assert_eq!(carry(encoder.encode(&next), &mut decoder), next);
}

#[test]
fn the_names_of_a_stage_and_its_columns_cross_once() {
    let (mut encoder, mut decoder) = ends(&random_streams(), Time::default());
    let mut sizes = Vec::new();
    for (cursor, stage) in (1..).zip(["warm@store/keys", "cold@store/keys", "warm@store/keys"]) {
        let events = Some(values::Events {
            stream: "freezer".into(),
            packed: vec![1],
            ..Default::default()
        });
        let batch =
            ResultBatch { stage: stage.into(), incarnation: 7, events, ..ResultBatch::default() };
        let next =
            FlowBatch { results: vec![batch], ..Batch::empty(Time::from_micros(cursor)).into() };
        let messages = encoder.encode(&next);
        sizes.push(messages[0].body.len());
        assert_eq!(carry(messages, &mut decoder), next);
    }
    assert!(sizes[0] == sizes[1] && sizes[2] + 20 < sizes[0], "{sizes:?}");
}
