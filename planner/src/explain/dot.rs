//! Draws a plan for Graphviz.

use std::collections::BTreeMap;

use fogcep_model::Name;
use fogcep_plan::CLOUD;

use super::duties::{self, Duties, Duty};
use crate::Plan;
use crate::topology::Moved;

/// For each node, the lines in its box and those on its uplink.
type Labels = BTreeMap<Name, [Vec<String>; 2]>;

pub(super) fn draw(plan: &Plan) -> String {
    let mut labels = Labels::new();
    for stage in plan.stages.iter().map(|placed| &placed.stage) {
        let mut duties = Duties::new();
        duties::add(stage, &stage.input, Moved::planned(&plan.topology), &mut duties);
        for (node, Duty { parts, sends }) in duties {
            let lines = [parts, sends].map(|own| {
                (!own.is_empty()).then(|| format!("{}: {}", stage.name, own.join(", ")))
            });
            let all = labels.entry(node).or_default();
            all.iter_mut().zip(lines).for_each(|(all, own)| all.extend(own));
        }
    }
    let mut lines =
        vec!["digraph plan {".into(), "  rankdir=BT;".into(), "  node [shape=box];".into()];
    for node in plan.topology.nodes() {
        let [does, sends] = labels.remove(&node.name).unwrap_or_default();
        let (name, text) =
            (quoted(&node.name), [vec![node.name.to_string()], does].concat().join("\n"));
        lines.push(format!("  {name} [label={}];", quoted(&text)));
        if &*node.name != CLOUD {
            let (parent, sends) = (quoted(&node.parent), quoted(&sends.join("\n")));
            lines.push(format!("  {name} -> {parent} [label={sends}];"));
        }
        let backups = node.backups.iter().filter(|&backup| *backup != node.parent);
        lines.extend(backups.map(|backup| {
            format!("  {name} -> {} [style=dashed, color=gray, constraint=false];", quoted(backup))
        }));
    }
    lines.join("\n") + "\n}\n"
}

fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"))
}
