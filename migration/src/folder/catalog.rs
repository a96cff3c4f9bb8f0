//! Version 1's order of the fields in the coordinator's notes.

use fogcep_proto::catalog::*;

use crate::v1::{records, some};

records! {
    Catalog { statements, program: some, declared, paused, history }
    Statements { statements }
    Statement { name, is_constant, text, table_file }
    Version { number, time, cause, difference: some }
    Difference { added, changed, removed }

    Membership { nodes, departures }
    NodeRecord {
        disk, boot, parent, uplinks, address, labels, takes: some, events_clock, bits_per_second,
        latency_ms, memory_bytes, admission, moved_to, is_retired, has_result_log,
    }
    Departure { node, streams, labels, labels_only, time, last_incarnation }

    StageTable { stages, homes, superseded, last_incarnation }
    StageRecord { rule, at, incarnation, start, home: some, has_had_input, predecessor }
    Home { node, disk }
    LabelHome { label, value, home: some, carriers }
    Superseded { rule, end }

    Restoration { restored_micros, wait }
}
