//! The values of generated events.

use fastrand::Rng;
use fogcep_model::rules::Stream;
use fogcep_model::{Field, Point, Type, Value};
use serde::Deserialize;

use super::file::{Devices, ScenarioError, Text, listing};

/// Devices stand on a grid of about 110 m, ten in a row.
const GRID_DEGREES: f64 = 0.001;
/// No bound, mean or deviation is larger, so that no value overflows.
const MAX_MAGNITUDE: f64 = 1e300;

/// One of a table's devices, counted from 0.
#[derive(Clone, Copy)]
pub(super) struct Device {
    pub(super) number: u32,
    pub(super) of: u32,
}

impl Device {
    /// Which of so many equal blocks it is in.
    pub(super) fn block(self, blocks: u64) -> u64 {
        u64::from(self.number) * blocks / u64::from(self.of)
    }
}

/// How a field gets its values.
pub(super) enum Draw {
    /// The value follows from the device's number.
    Key(Type),
    Group(u32),
    Location,
    Int(i64, i64),
    Float(f64, f64),
    /// This also holds the device's last value, in deviations from the mean.
    Normal(Type, Normal, Option<f64>),
    OneOf(Vec<Value>),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Normal {
    mean: f64,
    deviation: f64,
    /// The correlation of a device's successive values.
    #[serde(default)]
    inertia: f64,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Groups {
    groups: std::num::NonZeroU32,
}

pub(super) fn draws(
    devices: &Devices,
    stream: &Stream,
    text: &Text,
) -> Result<Vec<Draw>, ScenarioError> {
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
            let forms = "a number takes [least, most] or { mean, deviation, inertia from 0 to 1 }, \
                         an INT also { groups }, and a TEXT or a BOOL a list to choose from";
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
            Type::Point => Self::Location,
            _ => Self::OneOf(vec![Value::Null]),
        }
    }

    fn given(ty: &Type, given: &toml::Value) -> Option<Self> {
        if let Some(values) = given.as_array() {
            return Self::listed(ty, values);
        } else if let Ok(Groups { groups }) = given.clone().try_into() {
            return (*ty == Type::Int).then_some(Self::Group(groups.get()));
        }
        let normal: Normal = given.clone().try_into().ok()?;
        let is_sound = normal.mean.abs() < MAX_MAGNITUDE
            && (0.0..MAX_MAGNITUDE).contains(&normal.deviation)
            && (0.0..=1.0).contains(&normal.inertia);
        let is_number = matches!(ty, Type::Int | Type::Float);
        (is_sound && is_number).then(|| Self::Normal(ty.clone(), normal, None))
    }

    fn listed(ty: &Type, values: &[toml::Value]) -> Option<Self> {
        let float = |value: &toml::Value| {
            let number = value.as_float().or(value.as_integer().map(|int| int as f64));
            number.filter(|number| number.abs() < MAX_MAGNITUDE)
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

    pub(super) fn begin_device(&mut self) {
        if let Self::Normal(_, _, last) = self {
            *last = None;
        }
    }

    pub(super) fn value(&mut self, device: Device, rng: &mut Rng) -> Value {
        let number = device.number;
        match self {
            Self::Key(Type::Int) => Value::Int(i64::from(number) + 1),
            Self::Key(_) => Value::from(&*format!("device-{}", number + 1)),
            Self::Group(groups) => Value::Int(device.block((*groups).into()) as i64 + 1),
            Self::Location => {
                let [row, column] = [number / 10, number % 10].map(|n| f64::from(n) * GRID_DEGREES);
                Point::new(row, column).map_or(Value::Null, Value::Point)
            }
            Self::Int(least, most) => Value::Int(rng.i64(*least..=*most)),
            Self::Float(least, most) => {
                Value::from(few_digits(*least + (*most - *least) * rng.f64()).clamp(*least, *most))
            }
            Self::Normal(ty, Normal { mean, deviation, inertia }, last) => {
                let (fresh, weight) = (standard_normal(rng), (1.0 - *inertia * *inertia).sqrt());
                let next = last.map_or(fresh, |last| last * *inertia + fresh * weight);
                let value = *mean + *deviation * *last.insert(next);
                match ty {
                    Type::Int => Value::Int(value.round() as i64),
                    _ => Value::from(few_digits(value)),
                }
            }
            Self::OneOf(choices) => choices[rng.usize(..choices.len())].clone(),
        }
    }
}

/// Rounds to two decimals, as sensors do.
fn few_digits(value: f64) -> f64 {
    (value * 100.0).round() / 100.0
}

/// Uses the Box-Muller transform.
fn standard_normal(rng: &mut Rng) -> f64 {
    (-2.0 * (1.0 - rng.f64()).ln()).sqrt() * (std::f64::consts::TAU * rng.f64()).cos()
}
