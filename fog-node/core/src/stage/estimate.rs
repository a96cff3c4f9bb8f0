//! `ESTIMATE`: stands in for unreachable sensors with the readings of their neighbours.

use std::collections::{BTreeMap, BTreeSet};

use fogcep_model::columns::{Batch, EventId, Events, Origin};
use fogcep_model::rules::{Program, Sensor};
use fogcep_model::{Field, Name, Type, Value};
use fogcep_proto::{Wire, convert, node as pb, scalar};

/// At most this many sensors of one stream get stand-ins.
const MAX_SENSORS: usize = 100_000;

/// For each stream that a stage may estimate, each sensor's last reading and the origin of that.
#[derive(Clone, Default)]
pub(super) struct Sensors(BTreeMap<Name, LastReadings>);

#[derive(Clone, Default)]
struct LastReadings(Readings);

type Readings = BTreeMap<Value, (Origin, Vec<Value>)>;

scalar!(Sensors as BTreeMap<String, pb::SensorReadings>:
    |Self(streams)| streams.to_wire(),
    |streams| Self(Wire::from_wire(streams)?),
);

convert!(LastReadings as pb::SensorReadings:
    |Self(all)| {
        let readings = all.iter().map(|(sensor, (origin, values))| {
            let (sensor, origin, values) = (sensor.to_wire(), origin.to_wire(), values.to_wire());
            pb::SensorReading { sensor, origin, values }
        });
        pb::SensorReadings { readings: readings.collect() }
    },
    |all| {
        let mut readings = Readings::new();
        for pb::SensorReading { sensor, origin, values } in all.readings {
            let reading = (Origin::new(&origin), Wire::from_wire(values)?);
            readings.insert(Value::from_wire(sensor)?, reading);
        }
        Self(readings)
    },
);

/// An absent sensor's neighbours with their distances in metres, nearest first.
type Neighbours = Vec<(f64, Value)>;

/// The streams that the program may estimate, each with its `SENSOR` and the greatest radius.
fn estimated(program: &Program) -> BTreeMap<&Name, (Sensor, f64)> {
    let mut streams = BTreeMap::new();
    for estimate in program.rules.iter().flat_map(|rule| &rule.estimates) {
        if let Some(sensor) =
            program.stream(&estimate.stream).and_then(|stream| stream.intake()?.sensor)
        {
            let (_, meters) = streams.entry(&estimate.stream).or_insert((sensor, 0.0));
            *meters = estimate.meters.max(*meters);
        }
    }
    streams
}

impl Sensors {
    pub(super) fn observe(&mut self, batch: &Batch, program: &Program) {
        for (stream, (sensor, _)) in estimated(program) {
            let readings = &mut self.0.entry(stream.clone()).or_default().0;
            for events in batch.streams.iter().filter(|events| events.stream == *stream) {
                (0..events.len()).for_each(|row| note(readings, sensor, events, row));
            }
        }
    }
}

fn note(readings: &mut Readings, sensor: Sensor, events: &Events, row: usize) {
    let id = events.value(row, sensor.id);
    if !id.is_null() && (readings.len() < MAX_SENSORS || readings.contains_key(&id)) {
        let mut values = events.values(row);
        // A reading without a place leaves the sensor where it was.
        if let (Value::Null, Some((_, last))) = (&values[sensor.place], readings.get(&id)) {
            values[sensor.place] = last[sensor.place].clone();
        }
        readings.insert(id, (events.origins[row], values));
    }
}

/// A provisional copy's own [`Sensors`], and the neighbours that have stood in for each sensor.
pub(super) struct Estimator {
    sensors: Sensors,
    stand_ins: BTreeMap<Value, BTreeSet<Name>>,
}

impl Estimator {
    pub(super) fn new(sensors: Sensors) -> Self {
        Self { sensors, stand_ins: BTreeMap::new() }
    }

    /// Adds a reading for each sensor of an absent node, whenever its nearest neighbour gives one.
    pub(super) fn fill(&mut self, batch: &mut Batch, program: &Program, absent: &BTreeSet<Name>) {
        for (stream, (sensor, meters)) in estimated(program) {
            let Some(events) = batch.streams.iter_mut().find(|events| events.stream == *stream)
            else {
                continue;
            };
            let readings = &mut self.sensors.0.entry(stream.clone()).or_default().0;
            let (mut known, mut following) = (0, BTreeMap::new());
            let averaged = averaged_fields(events, sensor, program);
            let mut guesses = events.empty_like();
            let mut start = 0;
            for instant in events.times.chunk_by(|a, b| a == b) {
                let rows = start..start + instant.len();
                start = rows.end;
                rows.clone().for_each(|row| note(readings, sensor, events, row));
                if std::mem::replace(&mut known, readings.len()) != known {
                    following = followers(readings, sensor, meters, absent);
                }
                let reporting: BTreeSet<Value> =
                    rows.clone().map(|row| events.value(row, sensor.id)).collect();
                for (id, neighbours) in
                    reporting.iter().filter_map(|id| following.get(id)).flatten()
                {
                    let (origin, last) = &readings[id];
                    if events.origins[rows.clone()].contains(origin) {
                        // The sensor's node is back, and an estimate would take the id of a real
                        // event.
                        continue;
                    }
                    let values = guess(last, neighbours, readings, &averaged, &events.fields);
                    guesses
                        .push(EventId { time: instant[0], origin: *origin, ordinal: 0 }, &values);
                    let names =
                        neighbours.iter().map(|(_, neighbour)| neighbour.to_string().into());
                    self.stand_ins.entry(id.clone()).or_default().extend(names);
                }
            }
            guesses.sort();
            guesses.number();
            events.append(&guesses);
            events.sort();
        }
    }

    /// The sensors that may have stood in for a result with these partition keys.
    pub(super) fn behind(&self, keys: &[Value]) -> Vec<Name> {
        let is_sensor = |key: &&Value| self.sensors.0.values().any(|last| last.0.contains_key(key));
        let names: BTreeSet<&Name> = match keys.iter().find(is_sensor) {
            Some(sensor) => self.stand_ins.get(sensor).into_iter().flatten().collect(),
            None => self.stand_ins.values().flatten().collect(),
        };
        names.into_iter().cloned().collect()
    }
}

/// For each reachable sensor, the absent ones to which it is the nearest.
fn followers(
    readings: &Readings,
    sensor: Sensor,
    meters: f64,
    absent: &BTreeSet<Name>,
) -> BTreeMap<Value, Vec<(Value, Neighbours)>> {
    let placed = readings.iter().filter_map(|(id, (origin, values))| match values[sensor.place] {
        Value::Point(place) => Some((id, place, absent.contains(origin.name()))),
        _ => None,
    });
    let (lost, reachable): (Vec<_>, Vec<_>) = placed.partition(|&(.., is_absent)| is_absent);
    let mut followers = BTreeMap::<_, Vec<_>>::new();
    for (id, place, _) in lost {
        let distances = reachable.iter().map(|&(other, there, _)| (place.distance(there), other));
        let mut near: Neighbours = distances
            .filter(|&(far, _)| far <= meters)
            .map(|(far, id)| (far, id.clone()))
            .collect();
        near.sort_by(|a, b| a.0.total_cmp(&b.0));
        if let Some((_, nearest)) = near.first() {
            followers.entry(nearest.clone()).or_default().push((id.clone(), near));
        }
    }
    followers
}

/// The numeric fields that are averaged. A field that identifies the sensor or a partition is not.
fn averaged_fields(events: &Events, sensor: Sensor, program: &Program) -> Vec<usize> {
    let keys: Vec<_> =
        program.rules.iter().flat_map(|rule| &rule.fields[..rule.key_count()]).collect();
    let measures = |&number: &usize| {
        let field = &events.fields[number];
        matches!(field.ty, Type::Int | Type::Float) && number != sensor.id && !keys.contains(&field)
    };
    (0..events.fields.len()).filter(measures).collect()
}

/// The sensor's last reading, with its measures weighted by the inverse square of the distance.
fn guess(
    last: &[Value],
    neighbours: &Neighbours,
    readings: &Readings,
    averaged: &[usize],
    fields: &[Field],
) -> Vec<Value> {
    let mut values = last.to_vec();
    for &field in averaged {
        let (mut sum, mut weights) = (0.0, 0.0);
        for (meters, neighbour) in neighbours {
            let reading = match readings[neighbour].1[field] {
                Value::Int(int) => int as f64,
                Value::Float(float) => float,
                _ => continue,
            };
            let weight = meters.max(1.0).powi(-2);
            (sum, weights) = (sum + weight * reading, weights + weight);
        }
        values[field] = match (Value::from(sum / weights), &fields[field].ty) {
            (Value::Float(mean), Type::Int) => Value::Int(mean.round() as i64),
            (mean, _) => mean,
        };
    }
    values
}
