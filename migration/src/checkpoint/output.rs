//! What a rule keeps of its results: those that it holds back, and the last to pass each gate.

use std::collections::BTreeMap;

use fogcep_model::{Duration, Malformed, Time, Value};
use fogcep_proto::checkpoint::{Entry, Kind, Sections};

use super::state::{Cell, Keys, Result, Rows, Timers, add, append, cells};

layout! {
    pub(super) struct Output {
        held: Vec<Held>,
        gates: Vec<Gate>,
    }

    /// A result that waits for FILL LINEAR to decide earlier ones.
    struct Held {
        id: u128,
        time: Time,
        values: Vec<Value>,
    }

    /// ON CHANGE or SUPPRESS.
    struct Gate {
        _columns: Vec<(u64, Option<f64>)>,
        _forget_after: Option<Duration>,
        keys: Keys,
        passed: Rows,
        expiries: Timers,
        _scratch: Vec<Cell>,
    }
}

/// The first `key_count` columns of the rule's results are their key.
pub(super) fn convert(
    Output { held, gates }: Output,
    key_count: usize,
    to: &mut Sections,
) -> Result {
    let mut by_key = BTreeMap::<_, Vec<_>>::new();
    for result in &held {
        let key = result.values.get(..key_count).ok_or(Malformed)?;
        by_key.entry(key).or_default().push(result);
    }
    for (key, results) in by_key {
        let mut entry = Entry { key: cells(key), ..Entry::default() };
        entry.set_times(results.iter().map(|result| result.time));
        for Held { id, values, .. } in results {
            entry.hashes.extend([(id >> u64::BITS) as u64, *id as u64]);
            append(&mut entry, values);
        }
        add(to, Kind::Held, 0, &entry);
    }
    gates.iter().enumerate().try_for_each(|(number, gate)| {
        gate.keys.convert((Kind::Gate, number), to, &mut |slot, entry| {
            entry.set_times([gate.expiries.get(slot)]);
            append(entry, gate.passed.get(slot)?);
            Ok(())
        })
    })
}
