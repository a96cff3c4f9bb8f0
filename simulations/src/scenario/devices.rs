//! `[[devices]]`: generated events.

use fastrand::Rng;
use fogcep_model::columns::{EventId, Events, Origin};
use fogcep_model::rules::Stream;
use fogcep_model::{Duration, Time};
use toml::Spanned;

use super::draw::{Device, draws};
use super::file::{Devices, ScenarioError, Text, When};
use super::nodes;
use crate::NodeSpec;

/// When devices start, unless the scenario says: 2025-01-01.
const START: Time = Time::from_seconds(1_735_689_600);
/// The most events that one `[[devices]]` makes.
const MAX_EVENTS: i64 = 20_000_000;
const USUAL_PRECISION: Duration = Duration::from_millis(1);
const USUAL_STAY: Duration = Duration::from_seconds(600);

/// Devices are dealt to the gateways in blocks, so equal keys of two streams lie near each other.
///
/// `rng` is this table's own, and `seed` the whole scenario's.
pub(super) fn generate(
    table: &Spanned<Devices>,
    stream: &Stream,
    nodes: &[NodeSpec],
    text: &Text,
    (seed, rng): (u64, &mut Rng),
) -> Result<Events, ScenarioError> {
    let devices = table.get_ref();
    let (every, span) = (devices.every.0.micros(), devices.r#for.0.micros());
    let rounds = span.checked_div(every).unwrap_or(0);
    if !(1..=MAX_EVENTS).contains(&rounds.saturating_mul(devices.count.into())) {
        let problem = format!("`count`, `every` and `for` must make 1 to {MAX_EVENTS} events");
        return Err(text.error(table, problem));
    }
    let precision = devices.precision.map_or(USUAL_PRECISION, |span| span.0).micros();
    let stay = devices.move_every.map_or(USUAL_STAY, |span| span.0).micros();
    if precision == 0 || stay == 0 {
        return Err(text.error(table, "`precision` and `move_every` must be more than 0"));
    }
    let (mut draws, gateways) = (draws(devices, stream, text)?, gateways(devices, nodes, text)?);
    let start = devices.from.map_or(START, |from: When| from.given(START));
    let mut events = Events::new(stream.name.clone(), stream.fields.clone());
    for number in 0..devices.count {
        let (device, phase) = (Device { number, of: devices.count }, rng.i64(0..every));
        let life = Life::new(devices, number, stay, seed);
        let home = device.block(gateways.len() as u64) as i64;
        let offsets = (0..rounds).map(|round| (round * every + phase) / precision * precision);
        draws.iter_mut().for_each(|draw| draw.begin_device());
        for offset in offsets.take_while(|&offset| offset < life.falls_silent) {
            let gateway = (home + life.moves_by(offset)).rem_euclid(gateways.len() as i64);
            let time = start + Duration::from_micros(offset);
            events.push_id(EventId { time, origin: gateways[gateway as usize], ordinal: 0 });
            for (column, draw) in events.columns.iter_mut().zip(&mut draws) {
                column.push(&draw.value(device, rng));
            }
        }
    }
    events.sort();
    Ok(events)
}

/// What becomes of a device, in microseconds from its table's start. It follows from the seed and
/// the device's number alone, so a device that gives two streams moves with both.
struct Life {
    /// Which way it goes along the gateways: -1, 1, or 0 if it stands.
    direction: i64,
    stay: i64,
    /// How much of its first stay was over at the start.
    stayed: i64,
    falls_silent: i64,
}

impl Life {
    fn new(devices: &Devices, number: u32, stay: i64, seed: u64) -> Self {
        let mut rng = Rng::with_seed(Rng::with_seed(seed).u64(..) ^ u64::from(number) << 16).fork();
        let (moves, is_mortal) = (rng.f64() < devices.moving.0, rng.f64() < devices.silent.0);
        let (direction, stayed) = (if rng.bool() { 1 } else { -1 }, rng.i64(0..stay));
        // A device reports at least once, or nobody could miss it.
        let falls_silent = rng.i64(devices.every.0.micros()..=devices.r#for.0.micros());
        Self {
            direction: if moves { direction } else { 0 },
            stay,
            stayed,
            falls_silent: if is_mortal { falls_silent } else { i64::MAX },
        }
    }

    fn moves_by(&self, offset: i64) -> i64 {
        self.direction * ((self.stayed + offset) / self.stay)
    }
}

/// The nodes that `on` names, or else all nodes without children.
fn gateways(
    devices: &Devices,
    nodes: &[NodeSpec],
    text: &Text,
) -> Result<Vec<Origin>, ScenarioError> {
    if devices.on.is_empty() {
        let parents: Vec<_> = nodes.iter().filter_map(|node| node.uplinks.first()).collect();
        let leaves = nodes.iter().filter(|node| !parents.contains(&&node.name));
        return Ok(leaves.map(|node| Origin::new(&node.name)).collect());
    }
    let origin = |name| Ok(Origin::new(&nodes[nodes::find(nodes, name, text)?].name));
    devices.on.iter().map(origin).collect()
}
