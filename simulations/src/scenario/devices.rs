//! `[[devices]]`: generated events.

use fastrand::Rng;
use fogcep_engine::columns::{EventId, Events, Origin};
use fogcep_language::rules::Stream;
use fogcep_language::{Duration, Field, Point, Time, Type, Value};
use toml::Spanned;

use super::file::{Devices, Text, When};
use super::{ScenarioError, listing, nodes};
use crate::NodeSpec;

/// When devices start, unless the scenario says: 2025-01-01.
const START: Time = Time::from_seconds(1_735_689_600);
/// The most events that one `[[devices]]` makes.
const MAX_EVENTS: i64 = 20_000_000;
/// Devices stand on a grid of about 110 m, ten in a row.
const GRID_DEGREES: f64 = 0.001;

/// How a field gets its values.
enum Draw {
    /// From the number of the device.
    Key(Type),
    Place,
    Int(i64, i64),
    Float(f64, f64),
    OneOf(Vec<Value>),
}

/// Devices are dealt to the gateways in blocks, so equal keys of two streams lie near each other.
pub(super) fn generate(
    table: &Spanned<Devices>,
    stream: &Stream,
    nodes: &[NodeSpec],
    text: &Text,
    rng: &mut Rng,
) -> Result<Events, ScenarioError> {
    let devices = table.get_ref();
    let (every, span) = (devices.every.0.micros(), devices.r#for.0.micros());
    let rounds = span.checked_div(every).unwrap_or(0);
    if !(1..=MAX_EVENTS).contains(&rounds.saturating_mul(devices.count.into())) {
        let problem = format!("`count`, `every` and `for` must make 1 to {MAX_EVENTS} events");
        return Err(text.error(table, problem));
    }
    let (draws, gateways) = (draws(devices, stream, text)?, gateways(devices, nodes, text)?);
    let start = devices.from.map_or(START, |from: When| from.given(START));
    let mut events = Events::new(stream.name.clone(), stream.fields.clone());
    for device in 0..devices.count {
        let origin = gateways[device as usize * gateways.len() / devices.count as usize];
        let phase = rng.i64(0..every) / 1_000 * 1_000;
        for round in 0..rounds {
            let time = start + Duration::from_micros(round * every + phase);
            let values: Vec<Value> = draws.iter().map(|draw| draw.value(device, rng)).collect();
            events.push(EventId { time, origin, ordinal: 0 }, &values);
        }
    }
    events.sort();
    Ok(events)
}

/// Those that `on` names; else all nodes that are nobody's parent.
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

fn draws(devices: &Devices, stream: &Stream, text: &Text) -> Result<Vec<Draw>, ScenarioError> {
    let names = || stream.fields.iter().map(|field| &*field.name);
    let keys = devices.key.iter().map(|key| (key.get_ref(), key.span()));
    let mut named = keys.chain(devices.fields.iter().map(|(name, values)| (name, values.span())));
    if let Some((name, span)) = named.find(|(name, _)| names().all(|known| known != &***name)) {
        let problem = format!("`{}` has no field `{name}`, but {}", stream.name, listing(names()));
        return Err(text.error_at(span.start, problem));
    }
    let draw = |Field { name, ty }: &Field| {
        if let Some(key) = devices.key.as_ref().filter(|key| key.get_ref() == name) {
            let is_countable = matches!(ty, Type::Int | Type::Text);
            let key = || text.error(key, "a key is an INT or a TEXT");
            return is_countable.then(|| Draw::Key(ty.clone())).ok_or_else(key);
        }
        let Some(values) = devices.fields.get(name) else { return Ok(Draw::usual(ty)) };
        Draw::given(ty, values.get_ref()).ok_or_else(|| {
            let forms = "a number takes [least, most], a TEXT or a BOOL a list to choose from";
            text.error(values, format!("`{name}` is {ty}: {forms}"))
        })
    };
    stream.fields.iter().map(draw).collect()
}

impl Draw {
    fn usual(ty: &Type) -> Self {
        match ty {
            Type::Int => Self::Int(0, 100),
            Type::Float => Self::Float(0.0, 100.0),
            Type::Bool => Self::OneOf(vec![Value::Bool(false), Value::Bool(true)]),
            Type::Point => Self::Place,
            _ => Self::OneOf(vec![Value::Null]),
        }
    }

    fn given(ty: &Type, values: &[toml::Value]) -> Option<Self> {
        let float = |value: &toml::Value| {
            let number = value.as_float().or(value.as_integer().map(|int| int as f64));
            number.filter(|number| number.abs() < 1e300)
        };
        let choice = |value: &toml::Value| match ty {
            Type::Text => value.as_str().map(Value::from),
            Type::Bool => value.as_bool().map(Value::Bool),
            _ => None,
        };
        match (ty, values) {
            (Type::Int, [least, most]) => {
                let (least, most) = (least.as_integer()?, most.as_integer()?);
                (least <= most).then_some(Self::Int(least, most))
            }
            (Type::Float, [least, most]) => {
                let (least, most) = (float(least)?, float(most)?);
                (least <= most).then_some(Self::Float(least, most))
            }
            (_, []) => None,
            _ => values.iter().map(choice).collect::<Option<_>>().map(Self::OneOf),
        }
    }

    fn value(&self, device: u32, rng: &mut Rng) -> Value {
        match self {
            Self::Key(Type::Int) => Value::Int(i64::from(device) + 1),
            Self::Key(_) => Value::from(&*format!("device-{}", device + 1)),
            Self::Place => {
                let [row, column] = [device / 10, device % 10].map(|n| f64::from(n) * GRID_DEGREES);
                Point::new(row, column).map_or(Value::Null, Value::Point)
            }
            Self::Int(least, most) => Value::Int(rng.i64(least..=most)),
            Self::Float(least, most) => {
                // As sensors do, it reports few digits.
                let value = least + (most - least) * rng.f64();
                Value::from(((value * 100.0).round() / 100.0).clamp(*least, *most))
            }
            Self::OneOf(choices) => choices[rng.usize(..choices.len())].clone(),
        }
    }
}
