//! Orders, covers, the parts of flows, and statistics.

use std::collections::{BTreeMap, BTreeSet};

use fogcep_model::{Malformed, Name};
use fogcep_plan::*;

use crate::{Wire, convert, message, oneof, plan as pb, scalar};

message! {
    Orders as pb::Orders { streams, admission, stages, parent, patience }
    Declared as pb::orders::Declared { stream, since, own_results }
    OwnResults as pb::orders::OwnResults { rule, sends, are_unmarked }
    Admission as pb::orders::Admission { floors, time }
    Assignment as pb::Assignment { stage, incarnation, start, paused, departed, moved, granted, ends }
    DatedKey as pb::DatedKey { key, from }
    Stage as pb::Stage { name, home, scope, program, input, cover, late_cover, look_back }
    Gap as pb::Gap { node, stream, from, until, lacks, is_outage }
    Supplier as pb::cover::Supplier { node, disk, scope, host }

    Source as pb::Source { stream, fields, filter, columns }
    EdgeFilter as pb::EdgeFilter { always, locals, heartbeats }
    NoChange as pb::NoChange { keys, filter, raise, clear, clear_hold, shows_latest, memory }
    Heartbeat as pb::Heartbeat { keys, filter, period, is_read }
    PartialMatch as pb::PartialMatch { streams, pattern }

    Survey as pb::Survey { stream, fields, conditions, keys }
    Sample as pb::Sample { survey, seconds, events, grain, passed, keys }
}

oneof! {
    Takes as pb::Takes, pb::takes::Kind { All, Only(streams) }
    Local as pb::Local, pb::local::Kind { Match(part), NoChange(alarm), Having(program) }
    Cause as pb::Cause, pb::cause::Kind {
        Step { stream, filter, window, before, after, beside } => pb::cause::Step,
        Conflict { period, before, after } => pb::cause::Conflict,
    }
}

convert!(Cover as pb::Cover:
    |cover| {
        let streams = cover.streams().map(|(stream, all)| (stream.to_wire(), all.to_wire()));
        pb::Cover { streams: streams.collect() }
    },
    |wire| BTreeMap::<Name, Suppliers>::from_wire(wire.streams)?.into_iter().collect(),
);
convert!(Vec<DatedKey> as pb::DatedKeys:
    |keys| pb::DatedKeys { keys: keys.to_wire() },
    |wire| Wire::from_wire(wire.keys)?,
);

convert!(Vec<Gap> as pb::Gaps:
    |gaps| pb::Gaps { gaps: gaps.to_wire() },
    |wire| Wire::from_wire(wire.gaps)?,
);

scalar!(DiskId as u64: |disk| disk.0, |number| Self(number));
scalar!(Grid as i64: |grid| grid.0.micros(), |micros| Self(Wire::from_wire(micros)?));
scalar!(Digest as Vec<u8>:
    |digest| digest.0.into(),
    |bytes| Self(bytes.try_into().map_err(|_| Malformed)?),
);
scalar!(Suppliers as pb::cover::Suppliers:
    |all| pb::cover::Suppliers { list: all.iter().map(Wire::to_wire).collect() },
    |wire| Vec::<Supplier>::from_wire(wire.list)?.into(),
);
scalar!(BTreeSet<Name> as pb::takes::Streams:
    |names| pb::takes::Streams { names: names.to_wire() },
    |wire| Wire::from_wire(wire.names)?,
);
scalar!(Vec<usize> as pb::survey::Columns:
    |numbers| pb::survey::Columns { numbers: numbers.to_wire() },
    |wire| Wire::from_wire(wire.numbers)?,
);
scalar!((u32, u32) as pb::sample::Share:
    |&(passed, tested)| pb::sample::Share { passed, tested },
    |share| (share.passed, share.tested),
);
scalar!(KeySketch as pb::sample::KeySketch:
    |sketch| pb::sample::KeySketch { hashes: sketch.hashes().into() },
    |wire| {
        let mut sketch = Self::default();
        wire.hashes.into_iter().for_each(|hash| sketch.insert(hash));
        sketch
    },
);
