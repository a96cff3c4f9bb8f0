//! What a node asks of a sink.

use bytes::Bytes;

/// A place that results are sent to.
pub trait Sink: Send + 'static {
    /// Delivers the parcels in order, and returns only when the other side has acknowledged them
    /// all. One whose acknowledgement is lost is delivered again.
    fn deliver(&mut self, parcels: &[Parcel]) -> impl Future<Output = ()> + Send;

    /// Keeps a connection alive between deliveries. It may be cancelled at any moment.
    fn idle(&mut self) -> impl Future<Output = ()> + Send {
        std::future::ready(())
    }
}

/// A result as a sink sends it.
#[derive(Clone, Debug, PartialEq)]
pub struct Parcel {
    /// The result's id, by which a receiver can know a repeat.
    pub id: String,
    /// Where it goes.
    pub topic: String,
    /// What it says.
    pub body: Bytes,
}
