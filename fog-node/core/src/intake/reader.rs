//! A decoder that keeps what it has learnt in the journal.

use std::sync::Arc;

use fogcep_formats::{Births, Decoder, NodeInfo, SavedBirths};
use fogcep_model::columns::Origin;
use fogcep_model::rules::{Program, Stream};
use fogcep_store::{Error, Journal};

use crate::context::Context;

/// Sparkplug's aliases are told once, in a birth, so they must outlive a restart.
pub(super) struct Reader {
    note: String,
    pub(super) decoder: Decoder,
}

impl Reader {
    pub(super) fn load(note: String, cx: &mut Context) -> Result<Self, Error> {
        let mut decoder = decoder(Vec::new(), cx);
        *decoder.births() = Births::restore(cx.journal.note::<SavedBirths>(&note)?);
        Ok(Self { note, decoder })
    }

    pub(super) fn follow(&mut self, streams: Vec<Arc<Stream>>, cx: &Context) {
        let mut old = std::mem::replace(&mut self.decoder, decoder(streams, cx));
        std::mem::swap(self.decoder.births(), old.births());
    }

    pub(super) fn stage(&mut self, journal: &mut Journal) {
        match self.decoder.births().save() {
            Some(part) if part.is_whole => _ = journal.set_note(&self.note, &part),
            Some(part) => _ = journal.extend_note(&self.note, &part),
            None => {}
        }
    }
}

fn decoder(streams: Vec<Arc<Stream>>, cx: &Context) -> Decoder {
    let program = Program { streams, ..Program::default() };
    let node = NodeInfo { name: cx.settings.name.clone(), labels: cx.settings.labels.clone() };
    Decoder::new(&program, node, Origin::new(&cx.settings.name))
}
