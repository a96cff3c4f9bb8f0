//! The canonical form of plans, from which flows get their ids and orders their digests.

use fogcep_model::{Canonical, canonical};

use crate::*;

canonical! {
    Source { stream, fields, filter, columns }
    Gather { supply, source, asked_by, slicing, edge_filter, pace }
    EdgeFilter { always, locals, heartbeats }
    enum Local { 0 => Match(part), 1 => NoChange(alarm), 2 => Having(program) }
    NoChange { keys, filter, raise, clear, clear_hold, shows_latest, memory }
    Heartbeat { keys, filter, period, is_read }
    PartialMatch { streams, pattern }
    Pull { cause, keys, flow }
    enum Cause {
        0 => Step { stream, filter, window, before, after, beside },
        1 => Conflict { period, before, after },
    }
    enum Op {
        0 => Gather(gather), 1 => Merge(inputs), 2 => Match(part, input), 3 => Pull(pull, input),
        4 => At(node, input), 5 => Shared(source, input), 6 => Clock(lag),
    }

    Supplier { node, disk, scope, host }
    Stage { name, home, scope, program, input, cover, late_cover, look_back }
    Assignment { stage, incarnation, start, paused, departed, moved, granted, ends }
    DatedKey { key, from }
    OwnResults { rule, sends, are_unmarked }
    Admission { floors, time }
    Orders { streams, admission, stages, parent, patience }
    Survey { stream, fields, conditions, keys }
}

impl Canonical for Gap {
    fn write(&self, bytes: &mut Vec<u8>) {
        // Orders hold no outages.
        let Self { node, stream, from, until, lacks, is_outage: _ } = self;
        (node, stream).write(bytes);
        (from, until).write(bytes);
        lacks.write(bytes);
    }
}

impl Canonical for Declared {
    fn write(&self, bytes: &mut Vec<u8>) {
        let Self { stream, since, own_results } = self;
        (stream, since).write(bytes);
        if !own_results.is_empty() {
            own_results.write(bytes);
        }
    }
}

macro_rules! written_as {
    ($($ty:ty: |$value:ident| $form:expr;)*) => {$(
        impl Canonical for $ty {
            fn write(&self, bytes: &mut Vec<u8>) {
                let $value = self;
                $form.write(bytes);
            }
        }
    )*};
}

// Many stages share a flow or a cover, so each stands for itself by the digest that it keeps.
written_as! {
    Flow: |flow| flow.id();
    Cover: |cover| cover.digest();
    Grid: |grid| grid.0;
    DiskId: |disk| disk.0;
}
