//! The Kafka inlet and sink. They use no consumer group: the node keeps its offsets in its own
//! journal.

mod cluster;
mod inlet;
mod partition;
mod partitioner;
mod sink;

pub use cluster::Cluster;
pub use inlet::KafkaInlet;
pub(crate) use sink::KafkaSink;
