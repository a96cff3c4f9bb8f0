//! Flows, as their operators in postfix order.

use fogcep_model::Malformed;
use fogcep_plan::{Flow, Gather, Op, Pull};

use super::{from_postfix, only};
use crate::plan::operator::Kind;
use crate::plan::{self as pb, Operator};
use crate::{Wire, convert};

convert!(Flow as pb::Flow:
    |flow| {
        let mut operators = Vec::new();
        push_operators(flow, &mut operators);
        pb::Flow { operators }
    },
    |wire| from_postfix(wire.operators.into_iter().map(|op| (op.inputs, op.kind)), build)?,
);

fn push_operators(flow: &Flow, operators: &mut Vec<Operator>) {
    let mut inputs = Vec::from_iter(flow.op().inputs());
    let kind = match flow.op() {
        Op::Gather(gather) => {
            let Gather { supply, source, asked_by, slicing, edge_filter, pace } = &**gather;
            inputs.extend(supply);
            Kind::Gather(pb::Gather {
                source: source.to_wire(),
                asked_by: asked_by.to_wire(),
                slicing: slicing.to_wire(),
                edge_filter: edge_filter.to_wire(),
                pace: pace.to_wire(),
            })
        }
        Op::Merge(_) => Kind::Merge(()),
        Op::Match(part, _) => Kind::Match(part.to_wire()),
        Op::Pull(Pull { cause, keys, flow: _ }, _) => {
            Kind::Pull(pb::Pull { cause: cause.to_wire(), keys: keys.to_wire() })
        }
        Op::At(node, _) => Kind::At(node.to_wire()),
        Op::Shared(source, _) => Kind::Shared(source.to_wire()),
        Op::Clock(lag) => Kind::Clock(pb::Clock { lag: lag.to_wire() }),
    };
    inputs.iter().for_each(|input| push_operators(input, operators));
    operators.push(Operator { inputs: inputs.len() as u32, kind: Some(kind) });
}

fn build(kind: Option<Kind>, mut inputs: Vec<Flow>) -> Result<Flow, Malformed> {
    Ok(Flow::new(match kind.ok_or(Malformed)? {
        Kind::Gather(gather) => Op::Gather(Box::new(Gather {
            supply: inputs.pop(),
            source: Wire::from_wire(gather.source)?,
            asked_by: Wire::from_wire(gather.asked_by)?,
            slicing: Wire::from_wire(gather.slicing)?,
            edge_filter: Wire::from_wire(gather.edge_filter)?,
            pace: Wire::from_wire(gather.pace)?,
        })),
        Kind::Merge(()) => Op::Merge(inputs),
        Kind::Match(part) => Op::Match(Wire::from_wire(part)?, only(inputs)?),
        Kind::Pull(pb::Pull { cause, keys }) => {
            let (cause, keys) = (Wire::from_wire(cause)?, Wire::from_wire(keys)?);
            Op::Pull(Pull { cause, keys, flow: inputs.pop().ok_or(Malformed)? }, only(inputs)?)
        }
        Kind::At(node) => Op::At(node.into(), only(inputs)?),
        Kind::Shared(source) => Op::Shared(Wire::from_wire(source)?, only(inputs)?),
        Kind::Clock(pb::Clock { lag }) => Op::Clock(Wire::from_wire(lag)?),
    }))
}
