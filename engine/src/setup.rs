//! What an operator is built with.

use fogcep_model::Name;
use fogcep_model::rules::{Expr, Program};

use crate::Options;
use crate::filter::{Filters, Subscription};
use crate::streams::Streams;

pub(crate) struct Setup<'a> {
    /// Holds the fields of every stream, and the tables in the order of [`Step::tables`].
    pub(crate) program: &'a Program,
    pub(crate) options: &'a Options,
    pub(crate) streams: &'a Streams,
    pub(crate) filters: &'a mut Filters,

    /// The node that the operator's subscriptions wake.
    pub(crate) node: usize,
}

impl Setup<'_> {
    /// Asks for the events of a stream for which all the conditions are true. Each condition must
    /// [read only](Expr::reads_only) one source, of any number. Equal conditions are shared.
    pub(crate) fn subscribe(&mut self, stream: &Name, conditions: &[&Expr]) -> Subscription {
        let stream = self.streams.number(stream).expect("a program is closed");
        self.filters.subscribe(self.node, stream, conditions)
    }
}
