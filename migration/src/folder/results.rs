//! Converts the result log.
//!
//! Version 1 kept it as a stream of events. Each event held one result batch as bytes, and had the
//! cursor of that batch's last result as its time.

use fogcep_model::columns::Events;
use fogcep_model::{Malformed, Take, Value};
use fogcep_proto::results::ResultBatch;
use fogcep_proto::{Wire, values};

use crate::v1::{Decoded, Input, list, records, some, variant, versioned};

pub(super) const STREAM: &str = "$ledger";

records! {
    ResultBatch {
        cursor, stage, incarnation, events: some, ids: |bytes| list(bytes, result_id), status: variant,
        settles, missing, estimated, sends,
    }
}

pub(super) fn result_id(bytes: &mut Input) -> Decoded<Vec<u8>> {
    Ok(u128::take(bytes)?.to_le_bytes().into())
}

/// The cursor of the last result before a position in that stream.
pub(super) fn cursor_before(position: i64) -> u64 {
    position.max(1) as u64 - 1
}

/// The batches that events of that stream hold.
pub(super) fn batches(events: values::Events) -> Decoded<Vec<ResultBatch>> {
    let events = Events::from_wire(events)?;
    let batch = |row| match &events.values(row)[..] {
        [Value::Bytes(bytes)] => versioned(bytes),
        _ => Err(Malformed),
    };
    (0..events.len()).map(batch).collect()
}
