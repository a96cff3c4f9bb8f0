//! Where a stage subscribes, and what it lets its engine see of a flow.

use crate::codec::Terms;
use fogcep_engine::Slicer;
use fogcep_model::columns::{Batch, Events};
use fogcep_model::rules::Slicing;
use fogcep_model::{Name, Time};
use fogcep_plan::Stage;

use super::state::{Marks, Owed};
use crate::flow::Opening;

/// The streams of other stages whose whole past this one still needs, to fill its tables.
pub(super) fn written_streams(stage: &Stage, marks: &Marks) -> Vec<Name> {
    let tables = stage.program.tables.iter().filter(|_| marks.lacks_history);
    tables.flat_map(|table| &table.writers).map(|writer| writer.rule.clone()).collect()
}

/// From here on there may be events that the stage needs and has not had.
pub(super) fn owed_from(stage: &Stage, marks: &Marks) -> Time {
    let from = match marks.owed {
        Owed::Nothing => marks.position,
        Owed::Late => marks.position - stage.look_back,
        Owed::Slices(from) => from,
    };
    from.max(marks.began)
}

pub(super) fn opening(stage: &Stage, marks: &Marks) -> Opening {
    let terms = Terms::at(marks.position).moved_to(owed_from(stage, marks));
    Opening { terms, whole: written_streams(stage, marks).into(), previews: false }
}

/// Makes the flow's next batch fit for the engine, and tells what the flow then owes.
pub(super) fn admit(batch: &mut Batch, stage: &Stage, marks: &Marks) -> Owed {
    // Flows may bring events from before the rules began, and slices a second time.
    let (whole, slices) = (written_streams(stage, marks), stage.input.slices());
    let counted = if let Owed::Slices(from) = marks.owed { from } else { marks.position };
    let oldest = if slices.is_some() { counted } else { marks.began };
    let is_too_old =
        |own: &&mut Events| own.count_before(oldest) > 0 && !whole.contains(&own.stream);
    batch.streams.iter_mut().filter(is_too_old).for_each(|events| drop(events.take_before(oldest)));

    let rule = &stage.program.rules[0];
    if let Some(slices) = slices {
        batch.streams.iter_mut().for_each(|rows| rows.stream = Slicing::stream_of(&rule.name));
        return Owed::Slices(slices.floor(batch.until).max(counted));
    }
    if counted < marks.position
        && let (Ok(slicing), [events]) = (Slicing::of(rule, &stage.program), &mut batch.streams[..])
    {
        // The last plan still owed a slice. Its events come late now, as only slices may.
        events.take_before(counted);
        let (mut slicer, owed) = (Slicer::new(&slicing), events.take_before(marks.position));
        slicer.add(&owed);
        batch.add(Events { stream: Slicing::stream_of(&rule.name), ..slicer.take(Time::MAX) });
    }
    if stage.input.holds_back() { Owed::Late } else { Owed::Nothing }
}
