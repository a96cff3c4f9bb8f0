//! Hands the keys of a rule back to the cloud when their home cannot keep them.

use fogcep_model::columns::Cursor;
use fogcep_model::{Duration, Time};
use fogcep_proto::Leaving;

use super::runner::StageRunner;

/// The stages' memory is added up this often.
const WEIGHING_STEP: Duration = Duration::from_seconds(1);

/// The stages at this home that the cloud must take over. Each goes on until it is told to stop.
#[derive(Default)]
pub(super) struct Leavers {
    all: Vec<Leaving>,
    /// The steady time at which the memory was last added up.
    weighed: Option<Time>,
}

impl Leavers {
    pub(super) fn review(
        &mut self,
        stages: &[StageRunner],
        memory_bytes: usize,
        (cursor, now): (Cursor, Time),
    ) -> &[Leaving] {
        let Self { all, weighed } = self;
        let is = |stage: &StageRunner, own: &Leaving| stage.incarnation() == own.incarnation;
        // A stage that has ended since it asked to leave now says how far it came.
        all.retain(|own| {
            stages.iter().any(|stage| is(stage, own) && stage.has_ended() == own.position.is_some())
        });
        let is_staying = |stage: &&StageRunner| !all.iter().any(|own| is(stage, own));
        let staying = stages.iter().filter(is_staying);
        let mut leaving = Vec::from_iter(staying.clone().filter(|own| own.must_leave()));

        let housed = staying.clone().filter(|own| own.stage().is_at_home());
        if leaving.is_empty()
            && housed.clone().next().is_some()
            && weighed.is_none_or(|last| last + WEIGHING_STEP <= now)
        {
            *weighed = Some(now);
            // The rest is for the journal and the links.
            let mut excess = staying
                .map(StageRunner::memory_bytes)
                .sum::<usize>()
                .saturating_sub(memory_bytes / 4 * 3);
            let mut by_size = Vec::from_iter(housed.filter(|_| excess > 0));
            by_size.sort_by_cached_key(|own| own.memory_bytes());
            while let Some(largest) = by_size.pop().filter(|_| excess > 0) {
                excess = excess.saturating_sub(largest.memory_bytes());
                leaving.push(largest);
            }
        }
        let leaving = Vec::from_iter(leaving.into_iter().map(|own| own.leaving(cursor)));
        all.extend(leaving);
        all
    }
}
