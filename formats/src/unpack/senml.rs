//! `FORMAT senml`: the JSON form of RFC 8428.

use std::borrow::Cow;

use fogcep_model::Time;
use fogcep_model::eval::Misfit;

use super::emitter::{Collector, Emitter, Step};
use super::fields::{Fields, FlatRecord};
use super::json::batch;
use crate::json::{Json, Kind};
use crate::record::Delivery;
use crate::refusal::Refusal;

/// A smaller time counts from now, and not from the epoch.
const FIRST_ABSOLUTE_SECOND: f64 = (1 << 28) as f64;
const VALUE_LABELS: [&str; 4] = ["v", "vs", "vb", "vd"];

pub(super) fn unpack(
    delivery: &Delivery,
    pack: Json,
    fields: &mut Fields,
    out: &mut Emitter<impl Collector>,
) -> Step {
    let mut base = Base::default();
    for record in batch(pack) {
        // Later records would be misread without their base, so its fault ends the pack.
        base.update(record)?;
        out.charge(base.name.len() + base.unit.as_ref().map_or(0, |unit| unit.len()))?;
        fields.clear();
        match base.resolve(record, delivery.arrival, fields) {
            Ok(()) if fields.is_empty() => {}
            Ok(()) => out.event(&FlatRecord { delivery, fields, style: None })?,
            Err(refusal) => out.refuse(refusal)?,
        }
    }
    Ok(())
}

/// Whether the value is an array that starts as only a SenML pack does.
pub fn is_senml(json: Json) -> bool {
    let first = json.children().next().filter(|_| json.kind() == Kind::Array);
    let has = |label: &str| first.is_some_and(|first| first.exact_member(label).is_some());
    let is_label = |name: &str| name.len() <= 2 && name != "ts" && name != "id" || name == "bver";
    first.is_some_and(|first| first.members().all(|(name, _)| is_label(&name)))
        && (has("bn") || has("n") && VALUE_LABELS.into_iter().any(has))
}

/// The base fields, which apply to the record that sets them and to all later ones.
#[derive(Default)]
struct Base<'a> {
    name: Cow<'a, str>,
    unit: Option<Cow<'a, str>>,
    time: f64,
    value: f64,
    sum: f64,
}

impl<'a> Base<'a> {
    fn update(&mut self, record: Json<'a>) -> Result<(), Refusal> {
        if let Some(name) = text(record, "bn")? {
            self.name = name;
        }
        self.unit = text(record, "bu")?.or(self.unit.take());
        self.time = number(record, "bt")?.unwrap_or(self.time);
        self.value = number(record, "bv")?.unwrap_or(self.value);
        self.sum = number(record, "bs")?.unwrap_or(self.sum);
        Ok(())
    }

    /// Adds a record's fields. A record that only sets base fields has none.
    fn resolve(&self, record: Json, now: Option<Time>, fields: &mut Fields) -> Result<(), Refusal> {
        if record.kind() != Kind::Object {
            return Err(Misfit::new(record.source(), "is not a SenML record, a JSON object").into());
        }
        if let Some((label, _)) = record.members().find(|(label, _)| label.ends_with('_')) {
            return Err(Misfit::new(&label, "must be understood, and is not").into());
        }
        let has = |label: &str| record.exact_member(label).is_some();
        if !VALUE_LABELS.into_iter().chain(["n", "s"]).any(has) {
            return match ["bn", "bt", "bu", "bv", "bs", "bver"].into_iter().any(has) {
                true => Ok(()),
                false => Err(Misfit::new(record.source(), "has no SenML name or value").into()),
            };
        }
        let own_name = text(record, "n")?.unwrap_or_default();
        fields.push("name", format_args!("{}{own_name}", self.name));
        let unit = text(record, "u")?;
        let unit = unit.as_deref().or(self.unit.as_deref()).unwrap_or_default();
        for (name, text) in [("bn", &*self.name), ("n", &own_name), ("unit", unit)] {
            if !text.is_empty() {
                fields.push(name, text);
            }
        }
        let label = VALUE_LABELS.into_iter().find(|label| has(label)).unwrap_or("v");
        let value_base = if label == "v" { self.value } else { 0.0 };
        for (name, label, base) in [("value", label, value_base), ("sum", "s", self.sum)] {
            if base == 0.0 {
                // As it was written, a large integer keeps all its digits.
                text(record, label)?.inspect(|text| fields.push(name, text));
            } else {
                number(record, label)?.inspect(|number| fields.push(name, base + number));
            }
        }
        fields.stamp = instant(self.time + number(record, "t")?.unwrap_or(0.0), now)?;
        Ok(())
    }
}

/// Returns `None` for a time that means "now", or is relative to an unknown arrival.
fn instant(seconds: f64, now: Option<Time>) -> Result<Option<Time>, Refusal> {
    let time = match now {
        _ if seconds >= FIRST_ABSOLUTE_SECOND => Time::from_epoch_float(seconds),
        Some(now) if seconds != 0.0 => {
            Time::checked(now.micros().saturating_add((seconds * 1e6).round() as i64))
        }
        _ => return Ok(None),
    };
    time.map(Some).ok_or_else(|| format!("time: {seconds:e} seconds are out of range").into())
}

fn text<'a>(record: Json<'a>, label: &str) -> Result<Option<Cow<'a, str>>, Refusal> {
    let member = record.exact_member(label).filter(|json| json.kind() != Kind::Null);
    let text = |json: Json<'a>| json.text().ok_or_else(|| format!("{label}: an escape is invalid"));
    Ok(member.map(text).transpose()?)
}

fn number(record: Json, label: &str) -> Result<Option<f64>, Refusal> {
    let number = |text: Cow<str>| {
        let number = text.parse().ok().filter(|number: &f64| number.is_finite());
        number.ok_or_else(|| Refusal::misfit(label, &Misfit::new(&text, "is not a number")))
    };
    text(record, label)?.map(number).transpose()
}
