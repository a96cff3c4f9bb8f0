//! Sends the names of a stage and its columns once for each subscription. They outweigh a single result.

use fogcep_model::Malformed;
use fogcep_proto::Message;
use fogcep_proto::results::ResultBatch;
use fogcep_proto::values::Events;

/// Both ends remember at most so many headings, and none that takes more than so many bytes.
const MAX_HEADINGS: usize = 1024;
const MAX_HEADING_BYTES: usize = 4096;

/// The headings that have crossed, in order. A batch under a known one has no stage, and has that
/// heading's number, counted from 1, for its incarnation.
#[derive(Default)]
pub(super) struct Headings(Vec<ResultBatch>);

impl Headings {
    pub(super) fn shorten(&mut self, batch: &mut ResultBatch) {
        let Some(heading) = heading(batch) else { return };
        let Some((number, events)) =
            self.0.iter().position(|own| *own == heading).zip(batch.events.as_mut())
        else {
            return self.remember(heading);
        };
        (batch.stage, batch.incarnation) = (String::new(), number as u64 + 1);
        (events.stream, events.fields) = Default::default();
    }

    pub(super) fn restore(&mut self, batch: &mut ResultBatch) -> Result<(), Malformed> {
        if let Some(heading) = heading(batch) {
            self.remember(heading);
        } else if let Some(events) = &mut batch.events {
            let number = usize::try_from(batch.incarnation).ok().and_then(|own| own.checked_sub(1));
            let known = number.and_then(|number| self.0.get(number)).ok_or(Malformed)?.clone();
            (batch.stage, batch.incarnation) = (known.stage, known.incarnation);
            *events = Events {
                packed: std::mem::take(&mut events.packed),
                ..known.events.unwrap_or_default()
            };
        }
        Ok(())
    }

    fn remember(&mut self, heading: ResultBatch) {
        if self.0.len() < MAX_HEADINGS && heading.encoded_len() <= MAX_HEADING_BYTES {
            self.0.push(heading);
        }
    }
}

/// What a batch has in common with the others of its rule, unless it lacks that.
fn heading(batch: &ResultBatch) -> Option<ResultBatch> {
    let Events { stream, fields, .. } =
        batch.events.as_ref().filter(|_| !batch.stage.is_empty())?;
    let events =
        Some(Events { stream: stream.clone(), fields: fields.clone(), packed: Vec::new() });
    Some(ResultBatch {
        stage: batch.stage.clone(),
        incarnation: batch.incarnation,
        events,
        ..ResultBatch::default()
    })
}
