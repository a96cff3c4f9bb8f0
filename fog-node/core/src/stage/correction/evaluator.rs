//! What it takes to evaluate one key of a stage's rules alone.

use std::borrow::Borrow;
use std::collections::BTreeMap;
use std::sync::Arc;

use fogcep_engine::Engine;
use fogcep_model::columns::{Batch, Events, Results};
use fogcep_model::key::{self, Key, KeyHash, KeyPart, key_of};
use fogcep_model::rules::{Body, Program, Rule, Slicing};
use fogcep_model::{Duration, Malformed, Name, Time, Value};
use fogcep_proto::scalar;
use fogcep_store::Error;
use xxhash_rust::xxh3::xxh3_128;

use crate::stage::setup::EngineSetup;

/// A rule that remembers for longer starts a replay from a saved state, which costs fewer events.
const LONGEST_WARM_UP: Duration = Duration::from_seconds(2 * 3600);

/// The unit that a replay runs again. It is one key of the rule if the rule's keys are independent.
/// Otherwise the stage has a single, empty one.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::stage) struct KeyId {
    pub(in crate::stage) hash: KeyHash,
    pub(in crate::stage) bytes: Key,
}

impl KeyId {
    pub(in crate::stage) fn of(values: &[Value]) -> Self {
        Self { hash: KeyHash::of(values), bytes: key::encode(values) }
    }
}

scalar!(KeyId as Vec<u8>:
    |Self { hash, bytes }| [&hash.0.to_le_bytes(), &hash.1.to_le_bytes(), &bytes[..]].concat(),
    |all| {
        let (low, rest) = all.split_first_chunk().ok_or(Malformed)?;
        let (high, bytes) = rest.split_first_chunk().ok_or(Malformed)?;
        let hash = KeyHash(u64::from_le_bytes(*low), u64::from_le_bytes(*high));
        Self { hash, bytes: bytes.into() }
    },
);

/// Hashes do not collide, so a key can be looked up by its hash alone.
impl Borrow<KeyHash> for KeyId {
    fn borrow(&self) -> &KeyHash {
        &self.hash
    }
}

/// A stage's rules, and what follows from them for replays.
pub(in crate::stage) struct Evaluator {
    pub(in crate::stage) program: Arc<Program>,
    pub(in crate::stage) setup: EngineSetup,
    /// The position at which these rules began.
    began: Time,
    /// This is `None` unless the keys are independent.
    key_columns: Option<BTreeMap<Name, Vec<usize>>>,
    /// The columns of a result that hold its [`KeyId`].
    result_columns: Vec<usize>,
    pub(super) slicing: Option<Slicing>,
    /// If this is set, a replay needs no saved state. It starts this long before its first result.
    pub(super) warm_up: Option<Duration>,
    pub(super) look_ahead: Duration,
}

impl Evaluator {
    pub(in crate::stage) fn new(program: &Arc<Program>, setup: EngineSetup, began: Time) -> Self {
        let only = if let [rule] = &program.rules[..] { Some(rule) } else { None };
        let key_columns = only.and_then(|rule| rule.key_columns(program));
        let key_count = only.filter(|_| key_columns.is_some()).map_or(0, |rule| rule.key_count());
        // A schedule ticks for every key that it has ever seen.
        let has_ticks = |rule: &Rule| rule.streams().iter().any(|own| program.is_schedule(own));
        let forgets = only.filter(|rule| !rule.remembers_values() && !has_ticks(rule));
        Self {
            program: program.clone(),
            setup,
            began,
            key_columns,
            result_columns: (0..key_count).collect(),
            slicing: only.and_then(|rule| Slicing::of(rule, program).ok()),
            warm_up: forgets.and_then(|rule| rule.reach()).filter(|&own| own <= LONGEST_WARM_UP),
            look_ahead: only.map(|rule| rule.look_ahead()).unwrap_or_default(),
        }
    }

    /// Whether one key stands for the whole stage.
    pub(super) fn is_whole(&self) -> bool {
        self.result_columns.is_empty()
    }

    /// Whether each result comes from one event alone, and no event is ever withdrawn or a repeat.
    pub(in crate::stage) fn is_stateless(&self) -> bool {
        matches!(&self.program.rules[..], [only] if only.is_stateless(&self.program))
    }

    /// Whether the rule is an alarm of which a clear key remembers nothing, and no event is withdrawn.
    pub(in crate::stage) fn can_heal(&self) -> bool {
        let [rule] = &self.program.rules[..] else { return false };
        matches!(rule.body, Body::Alarm(_))
            && !(rule.remembers_values() || rule.reads_written_table)
            && rule.on_change.is_none()
            && self.program.streams.iter().all(|stream| stream.intake().is_some())
    }

    /// Keys that are replayed together must not go by the clock of one of them.
    pub(super) fn has_own_clocks(&self) -> bool {
        self.key_columns.is_some() && self.warm_up != Some(Duration::ZERO)
    }

    pub(super) fn has_same_keys(&self, other: &Self) -> bool {
        self.key_columns == other.key_columns
    }

    pub(super) fn key_columns(&self, stream: &str) -> &[usize] {
        self.key_columns.as_ref().and_then(|all| all.get(stream)).map_or(&[], Vec::as_slice)
    }

    /// Whether the stream reaches the rules only by writing a table.
    pub(super) fn only_writes(&self, stream: &Name) -> bool {
        self.program.rules.iter().all(|rule| !rule.streams().contains(stream))
    }

    pub(in crate::stage) fn key_of_result(&self, results: &Events, row: usize) -> KeyHash {
        hash(results, &self.result_columns, row)
    }

    pub(in crate::stage) fn key_of_event(&self, events: &Events, row: usize) -> KeyHash {
        hash(events, self.key_columns(&events.stream), row)
    }

    /// Gives the results from before the rules began ids of their own. A lost stage, or the same rule
    /// on an earlier day, may have used the usual ones, and its results cannot be corrected from here.
    pub(super) fn set_apart(&self, results: &mut Results) {
        let early = results.events.count_before(self.began);
        let salt = xxh3_128(&self.began.micros().to_le_bytes());
        results.ids[..early].iter_mut().for_each(|id| id.0 ^= salt);
    }

    /// Divides events or changes by key, and leaves out the keys that are not wanted.
    pub(super) fn split(
        &self,
        batch: &Batch,
        is_wanted: impl Fn(&KeyHash) -> bool,
    ) -> BTreeMap<KeyId, Batch> {
        let mut keys = BTreeMap::new();
        for events in &batch.streams {
            let (columns, mut rows) =
                (self.key_columns(&events.stream), BTreeMap::<_, Vec<_>>::new());
            let hashes = (0..events.len()).map(|row| (hash(events, columns, row), row));
            for (hash, row) in hashes.filter(|(hash, _)| is_wanted(hash)) {
                rows.entry(hash).or_default().push(row);
            }
            for (hash, rows) in rows {
                // A flow leaves out the columns that no rule reads, and a change does not.
                let mut own = Events::new(events.stream.clone(), events.fields.clone());
                own.extend(events, rows.iter().copied());
                let key = KeyId { hash, bytes: key_of(events, columns, rows[0]) };
                keys.entry(key).or_insert_with(|| Batch::empty(Time::MAX)).add(own);
            }
        }
        keys
    }

    /// The state of one key of an engine.
    pub(in crate::stage) fn save(&self, engine: &Engine, key: &KeyId) -> Vec<u8> {
        engine.checkpoint_keys(|hash| self.is_whole() || hash == key.hash)
    }

    pub(in crate::stage) fn restore(&self, state: &[u8], position: Time) -> Result<Engine, Error> {
        self.setup.restore(&self.program, state, position)
    }
}

fn hash(events: &Events, columns: &[usize], row: usize) -> KeyHash {
    KeyHash::of(columns.iter().map(|&column| KeyPart::at(events, row, column)))
}
