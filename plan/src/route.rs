//! What a node can do to a flow by itself, when the tree is not as the planner thought.

use std::collections::BTreeMap;
use std::sync::Arc;

use fogcep_language::Name;

use crate::{Flow, PartialMatch, Source};

impl Flow {
    /// This flow without the sources that `absent` picks, unless none is left.
    pub fn without(&self, absent: &impl Fn(&Source) -> bool) -> Option<Self> {
        match self {
            Self::Source(source) => (!absent(source)).then(|| self.clone()),
            Self::Clock => Some(Self::Clock),
            Self::Remote(remote) => {
                Some(Self::remote(remote.node.clone(), remote.flow.without(absent)?))
            }
            Self::Merge(inputs) => {
                let left: Vec<_> =
                    inputs.iter().filter_map(|input| input.without(absent)).collect();
                (!left.is_empty()).then(|| Self::merged(left))
            }
            Self::Match(partial) => {
                let input = partial.input.without(absent)?;
                Some(Self::Match(Arc::new(PartialMatch { input, ..(**partial).clone() })))
            }
        }
    }

    /// Whether this flow, run at `home`, finds every node that is there where it expects it.
    /// `parent` knows only those that are there.
    pub fn fits<'a>(&self, home: &str, parent: &impl Fn(&str) -> Option<&'a str>) -> bool {
        match self {
            Self::Remote(remote) => {
                parent(&remote.node).is_none_or(|actual| actual == home)
                    && remote.flow.fits(&remote.node, parent)
            }
            _ => self.inputs().iter().all(|input| input.fits(home, parent)),
        }
    }

    /// "Filter and forward": those sources, merged along the tree as it is. It needs no planner and
    /// is valid on any tree. A node that is not there is expected as a child of `home`.
    pub fn forward<'a>(
        home: &str,
        sources: Vec<&Source>,
        parent: &impl Fn(&str) -> Option<&'a str>,
    ) -> Self {
        let with_route = |source| (route(home, source, parent), source);
        gather(sources.into_iter().map(with_route).collect())
    }
}

/// A tree deeper than this is taken to hold a cycle.
pub const MAX_DEPTH: usize = 64;

/// The nodes from the source's up to a child of `home`.
fn route<'a>(home: &str, source: &Source, parent: &impl Fn(&str) -> Option<&'a str>) -> Vec<Name> {
    let upward =
        std::iter::successors(Some(source.node.clone()), |node| parent(node).map(Name::from));
    upward.take_while(|node| &**node != home).take(MAX_DEPTH).collect()
}

fn gather(sources: Vec<(Vec<Name>, &Source)>) -> Flow {
    let (mut flows, mut below) = (Vec::new(), BTreeMap::<Name, Vec<_>>::new());
    for (mut route, source) in sources {
        match route.pop() {
            Some(child) => below.entry(child).or_default().push((route, source)),
            None => flows.push(Flow::Source(Arc::new(source.clone()))),
        }
    }
    flows.extend(below.into_iter().map(|(child, sources)| Flow::remote(child, gather(sources))));
    Flow::merged(flows)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::DiskId;

    fn source(node: &str) -> Source {
        Source::whole(node.into(), DiskId(1), "s".into(), [].into())
    }

    fn at(node: &str, flows: Vec<Flow>) -> Flow {
        Flow::remote(node.into(), Flow::merged(flows))
    }

    fn leaf(node: &str) -> Flow {
        at(node, vec![Flow::Source(source(node).into())])
    }

    #[test]
    fn a_flow_is_pruned_and_rerouted_without_a_planner() {
        let planned = at("relay", vec![leaf("a"), leaf("b")]);
        assert_eq!(
            planned.without(&|source| &*source.node == "a"),
            Some(at("relay", vec![leaf("b")]))
        );
        assert_eq!(planned.without(&|_| true), None);

        let moved = |node: &str| match node {
            "a" => Some("spare"),
            "spare" => Some("cloud"),
            _ => None,
        };
        assert!(planned.fits("cloud", &|_| None) && !planned.fits("cloud", &moved));
        let forward = Flow::forward("cloud", planned.sources(), &moved);
        assert_eq!(forward, Flow::Merge(vec![leaf("b"), at("spare", vec![leaf("a")])]));
        assert!(forward.fits("cloud", &moved));
        assert_ne!(forward.id(), planned.id());
    }
}
