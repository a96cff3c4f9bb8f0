//! What every target does with the events that a reader gives it.

/// Reads every value, as a rule might.
pub(crate) fn inspect(events: &fogcep_model::columns::Events) {
    let mut json = Vec::new();
    (0..events.len()).for_each(|row| fogcep_formats::write_event(&mut json, events, row));
}
