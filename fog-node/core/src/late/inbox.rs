//! Copies the changes that a node's stages need from their suppliers.

use std::collections::BTreeMap;

use fogcep_model::columns::{Events, Origin};
use fogcep_model::{Name, Time};
use fogcep_plan::{Cover, Flow, Gap, Gather, Source, Stage, Supplier};
use fogcep_proto::Plain;
use fogcep_proto::node::InboxPosition;
use fogcep_store::Error;

use super::changes;
use super::log::{LATEST, LateLog, log_name};
use crate::clock::TOLERANCE;
use crate::codec::Terms;
use crate::flow::{FlowContext, RunningFlow};

/// The stream in which a node keeps all suppliers' changes to that stream.
pub(crate) fn inbox_name(stream: &str) -> Name {
    format!("heard:{stream}").into()
}

/// Each change crosses a link once, however many stages read its stream. Each supplier is read on its
/// own, and only once it has said that it has changes, so a fleet without late events pays nothing.
#[derive(Default)]
pub(crate) struct Inbox {
    /// The copiers by the keys of their notes.
    copiers: BTreeMap<String, Copier>,
    /// The revision of the tree, and the number of the node's own streams with changes.
    reviewed: Option<(u64, usize)>,
}

struct Copier {
    stream: Name,
    supplier: Supplier,
    flow: RunningFlow,
    position: Time,
}

impl Inbox {
    /// The node's stages have changed.
    pub(crate) fn review_again(&mut self) {
        self.reviewed = None;
    }

    /// Stages the next changes of each supplier. Returns the spans in which a supplier filed changes
    /// that it has lost, each with its stream.
    pub(crate) fn work<'a>(
        &mut self,
        stages: impl Iterator<Item = &'a Stage> + Clone,
        cx: &mut FlowContext,
    ) -> Result<Vec<(Name, Gap)>, Error> {
        let revision = (cx.children.tree.revision(), LateLog::streams(&cx.streams.journal).count());
        if self.reviewed.replace(revision) != Some(revision) {
            self.review(stages, cx)?;
        }
        let mut lost = Vec::new();
        for (note, Copier { stream, supplier, flow, position }) in &mut self.copiers {
            if let Some(next) = flow.poll(cx)? {
                let streams = &mut *cx.streams;
                for mut filed in next.batch.streams.into_iter().filter(|own| !own.is_empty()) {
                    // A supplier speaks only for itself.
                    let is_result = changes::Mark::of(&filed, 0).key_count.is_some();
                    let own = supplier.scope.as_ref().or((!is_result).then_some(&supplier.node));
                    filed.origins.fill(own.map(|name| Origin::new(name)).unwrap_or_default());
                    changes::heard_by(
                        &mut filed,
                        cx.clock.time().map_or(LATEST, |now| now + TOLERANCE),
                    );
                    let earliest = filed.times[filed.len() - 1].min(LATEST);
                    let filed = Events { stream: inbox_name(stream), ..filed };
                    streams.late.append(filed, earliest, &mut streams.journal);
                }
                lost.extend(next.gaps.into_iter().map(|gap| (stream.clone(), gap)));
                *position = next.batch.until;
                streams
                    .journal
                    .put_note(note, &Plain(InboxPosition { position: position.micros() }));
            }
        }
        Ok(lost)
    }

    pub(crate) fn want(&mut self, cx: &mut FlowContext) {
        self.copiers.values_mut().for_each(|copier| copier.flow.want(cx));
    }

    /// Reads the stages' suppliers that have changes, also while those are absent.
    fn review<'a>(
        &mut self,
        stages: impl Iterator<Item = &'a Stage> + Clone,
        cx: &mut FlowContext,
    ) -> Result<(), Error> {
        let mut with_changes = BTreeMap::<Name, Vec<Name>>::new();
        let below = cx.children.tree.members();
        let below = below.flat_map(|member| member.late.iter().map(|own| (&*member.name, &**own)));
        let own = LateLog::streams(&cx.streams.journal).map(|own| (&*cx.settings.name, own));
        for (node, stream) in below.chain(own) {
            with_changes.entry(node.into()).or_default().push(stream.into());
        }
        for Copier { stream, supplier, .. } in self.copiers.values() {
            with_changes
                .entry(supplier.node.clone())
                .or_default()
                .push(supplier.stored_name(stream));
        }

        let mut wanted = BTreeMap::new();
        for (node, stored) in &with_changes {
            let inputs = stages
                .clone()
                .flat_map(|own| own.late_suppliers().streams().map(move |it| (own, it)));
            for (stage, (stream, suppliers)) in inputs {
                for supplier in suppliers.on(node) {
                    let name = supplier.stored_name(stream);
                    if let Some(fields) = stage.program.fields(stream)
                        && stored.contains(&name)
                    {
                        let note = format!("heard/{node}/{}/{name}", supplier.disk);
                        wanted.insert(note, (stream, supplier, fields));
                    }
                }
            }
        }
        let unwanted = self.copiers.extract_if(.., |note, _| !wanted.contains_key(note));
        unwanted.for_each(|(_, copier)| copier.flow.close(cx));

        for (note, (stream, supplier, fields)) in wanted {
            let supplier = Supplier { host: None, ..supplier.clone() };
            let mut copier = match self.copiers.remove(&note) {
                Some(copier) => copier,
                None => {
                    let stored = cx.streams.journal.read_note::<Plain<InboxPosition>>(&note)?.pop();
                    let position =
                        stored.map_or(Time::MIN, |own| Time::from_micros(own.0.position));
                    let (stream, flow) = (stream.clone(), RunningFlow::idle(position));
                    Copier { stream, supplier: supplier.clone(), flow, position }
                }
            };
            let cover = Cover::single(&log_name(stream), vec![supplier]);
            let flow =
                Flow::from(Gather::of(Source::whole(log_name(stream), changes::fields(fields))));
            let position = copier.position;
            copier.flow.read((&flow, &cover), position, &Terms::at(position).into(), cx);
            self.copiers.insert(note, copier);
        }
        Ok(())
    }

    pub(crate) fn memory_bytes(&self) -> usize {
        self.copiers.values().map(|copier| copier.flow.memory_bytes()).sum()
    }
}
