//! Changes as rows, which have the fields of their stream and six more.

use std::collections::VecDeque;
use std::sync::Arc;

use fogcep_model::columns::{Column, Events};
use fogcep_model::{Field, Name, Time, Type, Value};
use foldhash::HashMap;

/// A journal orders changes by when they were filed, so the event's own time and ordinal are columns.
const MARKS: [(&str, Type); 6] = [
    ("$moved", Type::Time),
    ("$time", Type::Time),
    ("$ordinal", Type::Int),
    ("$heard", Type::Time),
    ("$withdraws", Type::Bool),
    ("$keys", Type::Int),
];

/// What a change says besides its event.
#[derive(Clone, Copy)]
pub(crate) struct Mark {
    /// The watermark that the stream had when the change came.
    pub(crate) heard: Time,
    /// Whether the change removes an equal event, where others add one.
    pub(crate) withdraws: bool,
    /// For a result, the number of its rule's keys, by which the results of an instant are ordered.
    pub(crate) key_count: Option<usize>,
    /// For a result that has kept its id, the other time that it had before.
    pub(crate) moved_from: Option<Time>,
}

impl Mark {
    pub(crate) fn of(changes: &Events, row: usize) -> Self {
        let [moved, _, _, heard, withdraws, keys] = marks(changes, row);
        Self {
            moved_from: if let Value::Time(former) = moved { Some(former) } else { None },
            heard: if let Value::Time(heard) = heard { heard } else { changes.times[row] },
            withdraws: withdraws == Value::Bool(true),
            key_count: if let Value::Int(count) = keys { count.try_into().ok() } else { None },
        }
    }
}

fn marks(changes: &Events, row: usize) -> [Value; MARKS.len()] {
    let column = |name| changes.fields.iter().rposition(|field| &*field.name == name);
    MARKS.map(|(name, _)| column(name).map_or(Value::Null, |column| changes.value(row, column)))
}

/// The fields of the changes to a stream that has those.
pub(crate) fn fields(own: &[Field]) -> Arc<[Field]> {
    let marks = MARKS.map(|(name, ty)| Field { name: name.into(), ty });
    own.iter().cloned().chain(marks).collect()
}

/// Makes a change of each event.
pub(super) fn marked(mut events: Events, mark: Mark) -> Events {
    let mut columns = MARKS.map(|(_, ty)| Column::new(&ty));
    let keys = mark.key_count.map_or(Value::Null, |count| Value::Int(count as i64));
    for (&time, &ordinal) in events.times.iter().zip(&events.ordinals) {
        let (time, ordinal) = (Value::Time(time), Value::Int(ordinal.into()));
        let (moved, heard) = (mark.moved_from.map_or(Value::Null, Value::Time), mark.heard.into());
        let values = [moved, time, ordinal, heard, mark.withdraws.into(), keys.clone()];
        columns.iter_mut().zip(&values).for_each(|(column, value)| column.push(value));
    }
    events.fields = fields(&events.fields);
    events.columns.extend(columns);
    events
}

/// Lets no change claim that it came after `now`. Such a claim would stop its key's clock.
pub(super) fn heard_by(filed: &mut Events, now: Time) {
    let mut heard = Column::new(&Type::Time);
    (0..filed.len()).for_each(|row| heard.push(&Value::Time(Mark::of(filed, row).heard.min(now))));
    let column = filed.fields.iter().rposition(|field| &*field.name == "$heard");
    filed.columns[column.expect("a change has its marks")] = heard;
}

/// Gives filed changes the ids of their events again, and sorts them by those. Changes to one instant
/// stay in the order in which they were filed.
pub(crate) fn by_event_time(filed: Events, own_fields: &[Field]) -> Events {
    let mut changes = filed.conform(&fields(own_fields));
    for row in 0..changes.len() {
        if let [_, Value::Time(time), Value::Int(ordinal), ..] = marks(&changes, row) {
            (changes.times[row], changes.ordinals[row]) = (time, ordinal as u32);
        }
    }
    changes.sort();
    changes
}

/// The late events that a node has filed for a stream that it takes in, in the order of their times.
pub fn late_events(filed: Events, stream: &Name) -> Events {
    let own = filed.fields.iter().filter(|field| MARKS.iter().all(|mark| *field.name != *mark.0));
    let own: Arc<[Field]> = own.cloned().collect();
    Events { stream: stream.clone(), ..by_event_time(filed, &own).conform(&own) }
}

/// The events that one machine would have had, given those that came in time and the changes to
/// them. Both are sorted, and hold whole instants of some keys.
pub(crate) fn apply(mut events: Events, changes: &Events, is_distinct: bool) -> Events {
    let timely = events.len();
    events.append(&changes.clone().conform(&events.fields));
    let mut order = Vec::from_iter(0..events.len());
    order.sort_by_key(|&row| events.id(row));

    let (mut kept, mut renumbered) = (Vec::new(), Vec::new());
    let place = |&row: &usize| (events.times[row], events.origins[row]);
    for instant in order.chunk_by(|a, b| place(a) == place(b)) {
        let mark = |row: usize| Some(Mark::of(changes, row.checked_sub(timely)?));
        let key_count = match mark(instant[instant.len() - 1]) {
            Some(last) if is_distinct || last.key_count.is_some() => last.key_count,
            _ => {
                kept.extend(instant);
                continue;
            }
        };
        let mut equals = HashMap::<Vec<Value>, VecDeque<usize>>::default();
        for &row in instant {
            let rows = equals.entry(events.values(row)).or_default();
            if mark(row).is_some_and(|mark| mark.withdraws) {
                rows.pop_front();
            } else if !is_distinct || rows.is_empty() {
                rows.push_back(row);
            }
        }
        let mut rows = Vec::from_iter(equals.into_values().flatten());
        let keys = 0..key_count.unwrap_or(0).min(events.fields.len());
        let key = |row| Vec::from_iter(keys.clone().map(|column| events.value(row, column)));
        rows.sort_by_cached_key(|&row| (key(row), events.ordinals[row]));
        renumbered.extend(key_count.map(|_| kept.len()..kept.len() + rows.len()));
        kept.extend(rows);
    }
    let mut events = events.select(kept.into_iter());
    for rows in renumbered {
        events.ordinals[rows].iter_mut().zip(0..).for_each(|(ordinal, number)| *ordinal = number);
    }
    events
}

#[cfg(test)]
mod tests {
    use fogcep_model::columns::{EventId, Origin};

    use super::*;

    fn events(first_ordinal: u32, rows: &[(i64, &str, i64)]) -> Events {
        let fields = [("key", Type::Text), ("n", Type::Int)];
        let fields = fields.map(|(name, ty)| Field { name: name.into(), ty });
        let mut events = Events::new("s".into(), fields.into());
        for (ordinal, &(second, key, n)) in (first_ordinal..).zip(rows) {
            let id =
                EventId { time: Time::from_seconds(second), origin: Origin::default(), ordinal };
            events.push(id, &[key.into(), n.into()]);
        }
        events
    }

    fn late(
        number: u32,
        rows: &[(i64, &str, i64)],
        withdraws: bool,
        keys: Option<usize>,
    ) -> Events {
        let mark =
            Mark { heard: Time::from_seconds(9), withdraws, key_count: keys, moved_from: None };
        marked(events(EventId::FIRST_LATE + number, rows), mark)
    }

    fn numbers(events: &Events) -> Vec<Value> {
        (0..events.len()).map(|row| events.value(row, 1)).collect()
    }

    #[test]
    fn a_late_event_follows_those_of_its_time_unless_it_repeats_one_of_a_distinct_stream() {
        let timely = events(0, &[(1, "b", 10), (3, "a", 30)]);
        let changes = late(0, &[(1, "a", 11), (1, "b", 10), (2, "a", 20)], false, None);
        let all = apply(timely.clone(), &changes, false);
        assert_eq!(numbers(&all), [10, 11, 10, 20, 30].map(Value::Int));
        assert_eq!(numbers(&apply(timely, &changes, true)), [10, 11, 20, 30].map(Value::Int));
    }

    #[test]
    fn a_corrected_result_takes_the_place_of_its_key_in_its_instant() {
        let timely = events(0, &[(1, "a", 1), (1, "b", 2), (1, "c", 3)]);
        let mut changes = late(0, &[(1, "b", 2)], true, Some(1));
        changes.append(&late(1, &[(1, "b", 5), (1, "b", 4)], false, Some(1)));
        let all = apply(timely, &changes, false);
        assert_eq!(numbers(&all), [1, 5, 4, 3].map(Value::Int));
        assert_eq!(all.ordinals, [0, 1, 2, 3]);
    }
}
