//! Rewrites an engine's checkpoint from format 1 in format 2.
//!
//! Format 1 is a positional dump of the operators' own structs. The structs in these files are
//! frozen copies of those, and a field whose name starts with `_` holds something that format 2
//! derives from the rule or from other state. `checkpoint.proto` describes what they become.

/// Declares structs that are read field by field, in the order of their declaration.
macro_rules! layout {
    ($($(#[$doc:meta])* $vis:vis struct $name:ident $(<$generic:ident>)? {
        $($(#[$field_doc:meta])* $field_vis:vis $field:ident: $ty:ty),* $(,)?
    })*) => {$(
        $(#[$doc])*
        $vis struct $name $(<$generic>)? { $($(#[$field_doc])* $field_vis $field: $ty),* }

        impl $(<$generic: $crate::v1::Decode>)? $crate::v1::Decode for $name $(<$generic>)? {
            fn decode(bytes: &mut &[u8]) -> $crate::checkpoint::state::Result<Self> {
                Ok(Self { $($field: $crate::v1::get(bytes)?),* })
            }
        }
    )*};
}

mod aggregate;
mod alarm;
mod join;
mod output;
mod pattern;
mod query;
mod reference;
mod slices;
mod state;
mod table;
mod window;

use fogcep_model::columns::{EventId, Events};
use fogcep_model::key::KeyPart;
use fogcep_model::rules::{Body, Program, Slicing};
use fogcep_model::{Field, Malformed, Name, Type, Value};
use fogcep_proto::checkpoint::{self as new, Checkpoint, HEADER_BYTES, Sections};
use fogcep_proto::{Message, Wire, values};

use self::output::Output;
use self::state::Result;
use crate::v1::{Input, decode, get, variant};

/// The number of the format that this module reads.
pub const FORMAT: u8 = 1;

layout! {
    struct Head {
        until: i64,
        clocks_until: i64,
        has_begun: bool,
        is_reference: bool,
        takes_slices: bool,
    }

    struct Rule {
        name: String,
        version: u64,
        begins: i64,
        is_alarm: bool,
        _name: String,
        events: u64,
        results: u64,
        faults: u64,
        _memory_bytes: u64,
        overload: Option<(i64, String)>,
        /// The operator's state. Its layout depends on the rule, and the bytes do not name it.
        operator: Vec<u8>,
        output: Output,
    }

    struct Backlog {
        stream: Name,
        fields: Vec<values::Field>,
        rows: Vec<(EventId, Vec<Value>)>,
    }
}

/// The checkpoint in format 2 that holds the same state as `old`, which is in format 1.
///
/// `program` holds the rules with which the checkpoint will be restored, and may hold others. Format
/// 1 can be read only with a rule's definition. So a rule that `program` lacks in the saved version
/// is left out, as a restore would leave it out, unless it is an alarm with alarms to pass on.
pub fn upgrade(old: &[u8], program: &Program) -> Result<Vec<u8>> {
    let Some((FORMAT, body)) = new::unseal(old) else { return Err(Malformed) };
    let bytes = &mut { body };
    let Head { until, clocks_until, has_begun, is_reference, takes_slices } = get(bytes)?;
    let mut checkpoint =
        Checkpoint { until, clocks_until, has_begun, is_reference, takes_slices, ..<_>::default() };
    while has_begun && !bytes.is_empty() {
        add_part(&mut checkpoint, bytes, program)?;
    }
    let mut upgraded = vec![0; HEADER_BYTES];
    checkpoint.encode(&mut upgraded).expect("a vector grows as it is written");
    new::seal(&mut upgraded);
    Ok(upgraded)
}

/// A part either opens a pipeline, or belongs to the pipeline that was opened last.
fn add_part(checkpoint: &mut Checkpoint, bytes: &mut Input, program: &Program) -> Result {
    let last = checkpoint.watermarks.len().checked_sub(1).map(|last| last as u32);
    match (variant(bytes)?, last) {
        (0, _) => checkpoint.watermarks.push(get(bytes)?),
        (1, Some(pipeline)) => checkpoint.tables.push(table::convert(get(bytes)?, pipeline)?),
        (2, Some(pipeline)) => checkpoint.buffers.push(pattern::buffer(get(bytes)?, pipeline)),
        (3, Some(pipeline)) => checkpoint.backlogs.push(backlog(get(bytes)?, pipeline)?),
        (4, Some(pipeline)) => {
            let rule = rule(get(bytes)?, pipeline, checkpoint, program)?;
            checkpoint.rules.extend(rule);
        }
        _ => return Err(Malformed),
    }
    Ok(())
}

fn backlog(Backlog { stream, fields, rows }: Backlog, pipeline: u32) -> Result<new::Backlog> {
    let mut events = Events::new(stream, Wire::from_wire(fields)?);
    for (id, values) in &rows {
        let is_typed = |(value, field): (&Value, &Field)| fits(value, &field.ty);
        if values.len() != events.fields.len() || !values.iter().zip(&*events.fields).all(is_typed)
        {
            return Err(Malformed);
        }
        events.push(*id, values);
    }
    Ok(new::Backlog { pipeline, events: events.to_wire() })
}

/// A column panics at a value of another type, so that is refused here.
fn fits(value: &Value, ty: &Type) -> bool {
    match ty {
        _ if value.is_null() => true,
        Type::Int | Type::Bool | Type::Time | Type::Duration => {
            matches!(value.into(), KeyPart::Int(_))
        }
        Type::Float => matches!(value, Value::Float(_)),
        Type::Text => matches!(value, Value::Text(_)),
        Type::Point => matches!(value, Value::Point(_)),
        Type::Bytes | Type::List(_) | Type::Record(_) => true,
    }
}

fn rule(
    old: Rule,
    pipeline: u32,
    engine: &Checkpoint,
    program: &Program,
) -> Result<Option<new::Rule>> {
    let Rule { name, version, begins, events, results, faults, overload, operator, .. } = old;
    let (state, mut sections, mut alarm) = (&operator[..], Sections::default(), None);
    let definition = program.rule(&name).filter(|rule| rule.version.0 == version);
    let slicing = definition.and_then(|rule| Slicing::of(rule, program).ok());
    let slicing = slicing.filter(|_| engine.takes_slices);
    let (to, is_reference) = (&mut sections, engine.is_reference);
    match (definition.map(|rule| (rule, &rule.body)), slicing) {
        // A stopped rule has no state, and nor has a pattern that was too large to compile.
        _ if state.is_empty() => {}
        _ if old.is_alarm && is_reference => alarm = Some(reference::alarms(decode(state)?, to)),
        _ if old.is_alarm => alarm = Some(alarm::convert(decode(state)?, to)?),
        (Some((_, Body::Query(query))), Some(slicing)) => {
            query::sliced(state, query, &slicing, to)?
        }
        (Some((_, Body::Query(_))), _) if is_reference => reference::query(decode(state)?, to),
        (Some((_, Body::Query(query))), _) => query::convert(state, query, to)?,
        (Some((rule, Body::Pattern(_))), _) if is_reference => {
            reference::pattern(decode(state)?, &rule.streams(), to)?;
        }
        (Some((_, Body::Pattern(_))), _) => pattern::skips(state, to)?,
        (Some((_, Body::Alarm(_))), _) => return Err(Malformed),
        (None, _) => return Ok(None),
    }
    output::convert(old.output, definition.map_or(0, |rule| rule.key_count()), to)?;
    let (overload, sections) =
        (overload.map(|(at, cause)| new::Overload { at, cause }), sections.finish());
    Ok(Some(new::Rule {
        pipeline,
        name,
        version,
        begins,
        events,
        results,
        faults,
        overload,
        alarm,
        sections,
    }))
}
