//! What the readers of a stream of results must know about the stage that writes it.

use std::collections::{BTreeMap, BTreeSet};

use fogcep_model::Name;
use fogcep_model::columns::Batch;

#[derive(Default)]
pub(crate) struct StageOutputs {
    /// Each stream whose stage has a provisional copy has a preview.
    previews: BTreeMap<Name, Preview>,
    /// The streams whose stages have waited for an absent node beyond their patience, and those whose
    /// broker is not heard.
    stalled: BTreeSet<Name>,
    revision: u64,
}

/// A stream's provisional results, which the provisional copies of later stages read.
pub(crate) struct Preview {
    /// The results beyond the stream's watermark in the journal.
    pub(crate) results: Batch,
    /// The nodes whose input these results lack.
    pub(crate) missing: BTreeSet<Name>,
}

impl StageOutputs {
    /// Grows with every change but new provisional results, so that stages review their inputs.
    pub(crate) fn revision(&self) -> u64 {
        self.revision
    }

    pub(crate) fn stalled(&self) -> &BTreeSet<Name> {
        &self.stalled
    }

    pub(crate) fn set_stalled(&mut self, stream: Name, is_stalled: bool) {
        let has_changed =
            if is_stalled { self.stalled.insert(stream) } else { self.stalled.remove(&stream) };
        self.revision += u64::from(has_changed);
    }

    pub(crate) fn preview(&self, stream: &str) -> Option<&Preview> {
        self.previews.get(stream)
    }

    pub(crate) fn provisional_results(&mut self, stream: &str) -> Option<&mut Batch> {
        Some(&mut self.previews.get_mut(stream)?.results)
    }

    pub(crate) fn set_preview(&mut self, stream: Name, preview: Option<Preview>) {
        match preview {
            Some(preview) => self.previews.insert(stream, preview),
            None => self.previews.remove(&stream),
        };
        self.revision += 1;
    }

    pub(crate) fn set_missing(&mut self, stream: Name, missing: &BTreeSet<Name>) {
        self.previews.entry(stream).and_modify(|preview| preview.missing.clone_from(missing));
        self.revision += 1;
    }
}
