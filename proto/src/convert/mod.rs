//! The conversions of the model's and the plan's types. Other crates convert their own.

mod expr;
mod flow;
mod plan;
mod rules;
mod values;

use fogcep_model::Malformed;

/// No rule or plan comes near this depth, and a deeper tree could overflow the stack.
const MAX_DEPTH: usize = 1024;

/// Builds a tree from its nodes in postfix order. Each node comes with its number of children.
fn from_postfix<Node, Tree>(
    nodes: impl Iterator<Item = (u32, Node)>,
    build: impl Fn(Node, Vec<Tree>) -> Result<Tree, Malformed>,
) -> Result<Tree, Malformed> {
    let (mut trees, mut depths) = (Vec::new(), Vec::new());
    for (children, node) in nodes {
        let first = trees.len().checked_sub(children as usize).ok_or(Malformed)?;
        let depth = depths.drain(first..).max().unwrap_or(0) + 1;
        if depth > MAX_DEPTH {
            return Err(Malformed);
        }
        let tree = build(node, trees.drain(first..).collect())?;
        trees.push(tree);
        depths.push(depth);
    }
    only(trees)
}

fn only<T>(items: Vec<T>) -> Result<T, Malformed> {
    <[T; 1]>::try_from(items).map(|[item]| item).map_err(|_| Malformed)
}
