//! What each node does for a stage, and what its uplink carries.

use std::collections::BTreeMap;

use fogcep_model::Name;
use fogcep_model::rules::{Pattern, Shape};
use fogcep_plan::{Cause, Cover, Flow, Gather, Local, Op, Stage};
use serde::Serialize;

use crate::add_new;
use crate::topology::Moved;

/// One node's share of a rule, in words.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Duty {
    /// What it does, in order.
    pub parts: Vec<String>,
    /// What its uplink carries.
    pub sends: Vec<String>,
}

pub(super) type Duties = BTreeMap<Name, Duty>;

/// Adds the duties of every node that has a part in the stage if the stage reads `input`.
pub(super) fn add(stage: &Stage, input: &Flow, tree: Moved, duties: &mut Duties) {
    let mut walk = Walk { cover: &stage.cover, tree, duties };
    if let Some(input) = input.within(&stage.cover) {
        walk.flow(&input, &stage.home, false);
    }
    walk.does(
        &stage.home,
        match stage.is_at_home() {
            true => "decide the keys that stay here".into(),
            false => "run the stage".into(),
        },
    );
    if stage.is_at_home() {
        walk.carries(&stage.home, &fogcep_plan::CLOUD.into(), "results");
    }
}

struct Walk<'a> {
    cover: &'a Cover,
    tree: Moved<'a>,
    duties: &'a mut Duties,
}

impl Walk<'_> {
    fn does(&mut self, node: &Name, part: String) {
        add_new(&mut self.duties.entry(node.clone()).or_default().parts, part);
    }

    fn carries(&mut self, from: &Name, to: &Name, load: &str) {
        for link in self.tree.links(from, to) {
            add_new(&mut self.duties.entry(link.name.clone()).or_default().sends, load.into());
        }
    }

    /// Adds the duties of a flow that the node `reader` reads.
    fn flow(&mut self, flow: &Flow, reader: &Name, is_pulled: bool) {
        match flow.op() {
            Op::Gather(gather) => self.gather(gather, reader, is_pulled),
            Op::Merge(inputs) => inputs.iter().for_each(|input| self.flow(input, reader, false)),
            Op::Shared(_, input) => self.flow(input, reader, false),
            Op::Match(part, input) => {
                self.flow(input, reader, false);
                self.does(reader, format!("match {}", shape(&part.pattern, &part.pattern.shape)));
            }
            Op::Pull(pull, input) => {
                self.flow(input, reader, false);
                let stream = &pull.flow.streams()[0];
                if let Cause::Conflict { .. } = pull.cause {
                    return self.does(reader, format!("pull the keys of {stream} that move"));
                }
                self.flow(&pull.flow, reader, true);
                self.does(reader, format!("pull {stream}"));
            }
            Op::At(node, input) => {
                let is_below = |own: &fogcep_plan::Supplier| {
                    self.tree.upward(&own.node).any(|above| above == node)
                };
                let fits =
                    self.cover.only(flow.streams()).suppliers().all(|(_, own)| is_below(own));
                self.flow(input, if fits { node } else { reader }, false);
                for stream in flow.streams().iter().filter(|_| fits) {
                    self.carries(node, reader, &format!("{stream} (matched)"));
                }
            }
            Op::Clock(_) => self.does(reader, "follow the clock".into()),
        }
    }

    fn gather(&mut self, gather: &Gather, reader: &Name, is_pulled: bool) {
        let stream = &gather.source.stream;
        let (mut parts, mut how) = (Vec::new(), is_pulled.then_some("when asked"));
        if let Some(slicing) = &gather.slicing {
            parts.push(format!("aggregate by {}", slicing.length));
            how = Some("slices");
        }
        if let Some(edge_filter) = &gather.edge_filter {
            parts.extend(edge_filter.locals.iter().map(|local| match local {
                Local::Match(part) => {
                    format!("match {} by key", shape(&part.pattern, &part.pattern.shape))
                }
                Local::NoChange(_) => "drop what changes no alarm".into(),
                Local::Having(_) => "apply HAVING by key".into(),
            }));
            let silences = edge_filter.heartbeats.iter().filter(|heartbeat| heartbeat.is_read);
            parts.extend(
                silences.map(|own| format!("keep each key's last event of {}", own.period.0)),
            );
            how = Some(if how.is_some() { "edge-filtered slices" } else { "edge-filtered" });
        }
        let load = how.map_or(stream.to_string(), |how| format!("{stream} ({how})"));
        for supplier in self.cover.of(stream).into_iter().flat_map(|all| all.iter()) {
            let verb = if gather.source.filter.is_some() { "filter" } else { "read" };
            self.does(&supplier.node, format!("{verb} {}", supplier.stored_name(stream)));
            let host = supplier.host.as_ref().filter(|_| gather.supply.is_some());
            let host = host.unwrap_or(&supplier.node);
            self.carries(&supplier.node, host, stream);
            parts.iter().for_each(|part| self.does(host, part.clone()));
            self.carries(host, reader, &load);
        }
    }
}

fn shape(pattern: &Pattern, part: &Shape) -> String {
    let (name, parts) = match part {
        Shape::Step(variable, _) => return pattern.variables[*variable].name.to_string(),
        Shape::Seq(parts, _) => ("SEQ", parts),
        Shape::And(parts) => ("AND", parts),
        Shape::Or(parts) => ("OR", parts),
    };
    format!("{name}({})", Vec::from_iter(parts.iter().map(|part| shape(pattern, part))).join(", "))
}
