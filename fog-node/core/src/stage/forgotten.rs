//! The input that the replay of some key needed in vain.

use std::collections::BTreeMap;

use fogcep_model::key::Key;
use fogcep_plan::Gap;
use fogcep_proto::node::ForgottenInput;
use fogcep_proto::{Plain, Wire};
use fogcep_store::{Error, Journal};

/// Once so many keys have such gaps, further gaps count for all keys.
const MAX_KEYS: usize = 10_000;

/// Who once had the input.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Owner {
    /// The stage's state was built from it, so the doubt lasts as long as the rule remembers.
    Stage,
    /// The stage began without it in any case, so the doubt ends with the gap.
    Predecessor,
}

/// Such a gap casts doubt only on the key that was replayed. The empty key stands for all.
#[derive(Default)]
pub(super) struct Forgotten {
    note: String,
    keys: BTreeMap<Key, Gaps>,
    /// The gaps of all keys together.
    all: Gaps,
}

type Gaps = BTreeMap<Owner, Vec<Gap>>;

pub(super) fn note(stage: &str) -> String {
    format!("forgotten/{stage}")
}

impl Forgotten {
    pub(super) fn open(stage: &str, is_new: bool, journal: &mut Journal) -> Result<Self, Error> {
        let mut forgotten = Self { note: note(stage), ..Self::default() };
        for Plain(ForgottenInput { key, gap, is_predecessors }) in
            journal.read_note(&forgotten.note)?
        {
            if is_new {
                journal.forget_note(&forgotten.note);
                break;
            }
            let gap = Gap::from_wire(gap).map_err(Error::unreadable(&forgotten.note))?;
            let owner = if is_predecessors { Owner::Predecessor } else { Owner::Stage };
            forgotten.insert(key.into(), gap, owner);
        }
        Ok(forgotten)
    }

    pub(super) fn add(&mut self, key: &Key, (gap, owner): (&Gap, Owner), journal: &mut Journal) {
        let key = if self.keys.len() < MAX_KEYS { key.clone() } else { Key::new() };
        let before = self.keys.get(&key).cloned();
        self.insert(key.clone(), gap.clone(), owner);
        if self.keys.get(&key) != before.as_ref() {
            let is_predecessors = owner == Owner::Predecessor;
            let part = ForgottenInput { key: key.to_vec(), gap: gap.to_wire(), is_predecessors };
            journal.append_note(&self.note, &Plain(part));
        }
    }

    fn insert(&mut self, key: Key, gap: Gap, owner: Owner) {
        gap.clone().add_to(self.all.entry(owner).or_default());
        gap.add_to(self.keys.entry(key).or_default().entry(owner).or_default());
    }

    pub(super) fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub(super) fn all(&self) -> impl Iterator<Item = (&Gap, Owner)> {
        each(&self.all)
    }

    pub(super) fn of(&self, key: &Key) -> impl Iterator<Item = (&Gap, Owner)> {
        let (own, common) = (self.keys.get(key), self.keys.get(&Key::new()));
        own.into_iter().chain(common).flat_map(each)
    }
}

fn each(gaps: &Gaps) -> impl Iterator<Item = (&Gap, Owner)> {
    gaps.iter().flat_map(|(&owner, gaps)| gaps.iter().map(move |gap| (gap, owner)))
}
