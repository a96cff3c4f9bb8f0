//! Which nodes take in a stream.

use fogcep_model::Name;

use super::Coordinator;

impl Coordinator {
    /// The nodes that take in that stream, or any: all of them, or the one that is named. The error
    /// says which name is wrong.
    pub(crate) fn origins(
        &self,
        stream: Option<&str>,
        node: Option<&str>,
    ) -> Result<Vec<Name>, String> {
        if let Some(name) = stream {
            let mut streams = self.program().streams.iter();
            if self.program().rule(name).is_some() {
                return Err(format!("`{name}` is a rule; see `fogcep results --rule {name}`"));
            } else if !streams.any(|stream| *stream.name == *name && stream.intake().is_some()) {
                return Err(format!("the fleet has no stream `{name}` that takes input"));
            }
        }
        let mut nodes: Vec<_> = self.roster.active().collect();
        nodes.retain(|(name, _)| node.is_none_or(|node| ***name == *node));
        if let Some(node) = node.filter(|_| nodes.is_empty()) {
            return Err(format!("the fleet has no node `{node}`"));
        }
        nodes.retain(|(_, entry)| stream.is_none_or(|stream| entry.takes.contains(stream)));
        if let Some((node, stream)) = node.zip(stream).filter(|_| nodes.is_empty()) {
            return Err(format!("`{node}` does not take in `{stream}`"));
        }
        Ok(nodes.into_iter().map(|(name, _)| name.clone()).collect())
    }
}
