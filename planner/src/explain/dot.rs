//! A plan for Graphviz.

use std::collections::BTreeMap;

use fogcep_language::Name;
use fogcep_plan::{CLOUD, Flow};

use super::{load, work};
use crate::Plan;

/// For each node, the lines in its box and those on its uplink.
type Labels = BTreeMap<Name, [Vec<String>; 2]>;

pub(super) fn draw(plan: &Plan) -> String {
    let mut labels = Labels::new();
    for stage in plan.stages.iter().map(|placed| &placed.stage) {
        labels.entry(stage.home.clone()).or_default()[0].push(format!("{}: stage", stage.name));
        label(&stage.name, &stage.input, &mut labels);
    }
    let mut lines =
        vec!["digraph plan {".into(), "  rankdir=BT;".into(), "  node [shape=box];".into()];
    for node in plan.topology.nodes() {
        let [does, sends] = labels.remove(&node.name).unwrap_or_default();
        let (name, text) =
            (quoted(&node.name), [vec![node.name.to_string()], does].concat().join("\n"));
        lines.push(format!("  {name} [label={}];", quoted(&text)));
        if &*node.name != CLOUD {
            lines.push(format!(
                "  {name} -> {} [label={}];",
                quoted(&node.parent),
                quoted(&sends.join("\n"))
            ));
        }
        let backups = node.backups.iter().filter(|&backup| *backup != node.parent);
        lines.extend(backups.map(|backup| {
            format!("  {name} -> {} [style=dashed, color=gray, constraint=false];", quoted(backup))
        }));
    }
    lines.join("\n") + "\n}\n"
}

fn label(stage: &str, flow: &Flow, labels: &mut Labels) {
    if let Flow::Remote(remote) = flow {
        let ([does, sends], work) =
            (labels.entry(remote.node.clone()).or_default(), work(&remote.flow));
        does.extend((!work.is_empty()).then(|| format!("{stage}: {}", work.join(", "))));
        sends.push(format!("{stage}: {}", load(&remote.flow)));
    }
    flow.inputs().iter().for_each(|input| label(stage, input, labels));
}

fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"))
}
