//! Reads topics in rounds: asks where each partition ends, and hands over all before that.
//!
//! So a marker that was asked for before a round is true after it, without a write to Kafka.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};
use std::io;
use std::time::{Duration, Instant};

use fogcep_formats::Cursors;
use fogcep_model::Name;
use futures_util::future::try_join_all;
use rskafka::client::Client;
use rskafka::client::partition::OffsetAt;

use super::cluster::{Cluster, topics};
use super::partition::Partition;
use crate::retry::Retry;
use crate::{Arrival, Dock, Inlet};

/// The pause after a round without records, unless a marker is asked for.
const IDLE_PAUSE: Duration = Duration::from_millis(100);
/// New partitions are looked for this often.
const SURVEY_INTERVAL: Duration = Duration::from_secs(1);
/// Shared among the partitions, each of which holds one fetch.
const FETCH_BUDGET_BYTES: usize = 32 << 20;
const FETCH_BYTES: (usize, usize) = (64 << 10, 1 << 20);
/// The node is given two batches at most: one to sync while the next is read.
const BATCH_BYTES: usize = 2 << 20;
/// What an arrival costs beside its value.
const ARRIVAL_BYTES: usize = 256;

/// A node's reader of a cluster, as the client `fogcep.in.NODE`.
pub struct KafkaInlet {
    cluster: Cluster,
    client: String,
    /// As far as has been handed over.
    cursors: Cursors,
    /// Topics that were wanted before they existed, so all their records are new.
    awaited: BTreeSet<Name>,
    /// Whether the cluster has failed since it last confirmed the topics.
    was_away: bool,
    handed: u64,
    /// How many arrivals came before the current batch, and its size.
    batch: (u64, usize),
    retry: Retry,
}

impl KafkaInlet {
    /// `cursors` are those in the node's journal.
    pub fn new(cluster: Cluster, node: &str, cursors: Cursors) -> Self {
        Self {
            cluster,
            client: format!("fogcep.in.{node}"),
            cursors,
            awaited: BTreeSet::new(),
            was_away: false,
            handed: 0,
            batch: (0, 0),
            retry: Retry::default(),
        }
    }

    /// Runs one client. Returns `Ok` when the node is gone.
    async fn serve(&mut self, dock: &mut Dock) -> io::Result<()> {
        let client = self.cluster.connect(&self.client).await?;
        let (mut partitions, mut surveyed) = (Vec::new(), Instant::now());
        let (mut confirmed, mut vouched) = (None, None);
        while dock.settled.has_changed().is_ok() {
            let marker = *dock.marker.borrow_and_update();
            let topics = dock.topics.borrow_and_update().clone().unwrap_or_default();
            let is_news = confirmed.as_ref() != Some(&topics);
            if is_news || surveyed.elapsed() >= SURVEY_INTERVAL {
                surveyed = Instant::now();
                self.survey(&client, &topics, &mut partitions, dock).await?;
            }
            if is_news {
                (confirmed, self.was_away) = (Some(topics.clone()), false);
                self.hand_over(Arrival::Subscribed { topics, session_survived: true }, dock).await;
            }
            let handed = self.handed;
            self.read_to_the_ends(&mut partitions, dock).await?;
            self.retry.succeeded();
            let is_idle = self.handed == handed;
            if let Some(marker) = marker.filter(|&marker| vouched.replace(marker) != Some(marker)) {
                self.hand_over(Arrival::Marker(marker), dock).await;
            }
            if is_idle {
                _ = tokio::time::timeout(IDLE_PAUSE, dock.marker.changed()).await;
            }
        }
        Ok(())
    }

    /// Makes `partitions` those that the wanted topics have now.
    async fn survey(
        &mut self,
        client: &Client,
        wanted: &[Name],
        partitions: &mut Vec<Partition>,
        dock: &mut Dock,
    ) -> io::Result<()> {
        let existing = topics(client).await?;
        let numbers = |topic: &Name| existing.get(&**topic).filter(|numbers| !numbers.is_empty());
        let missing: Vec<_> = wanted.iter().filter(|topic| numbers(topic).is_none()).collect();
        self.awaited.extend(missing.iter().copied().cloned());
        if let Some(topic) = missing.first() {
            return Err(io::Error::other(format!(
                "it has no topic `{topic}` that this node may see"
            )));
        }
        partitions.retain(|partition| wanted.contains(&partition.topic));
        for topic in wanted {
            let is_whole = self.cluster.starts_at_earliest
                || self.awaited.contains(topic)
                || self.cursors.keys().any(|(known, _)| known == topic);
            let start = if is_whole { OffsetAt::Earliest } else { OffsetAt::Latest };
            let own = partitions.iter().filter(|partition| partition.topic == *topic);
            let open: BTreeSet<_> = own.map(Partition::number).collect();
            let new =
                numbers(topic).into_iter().flat_map(|all| all.difference(&open)).map(|&number| {
                    let id = (topic.clone(), number);
                    let cursor = self.cursors.get(&id).copied();
                    Partition::open(client, id, cursor, start)
                });
            let mut new = try_join_all(new).await?;
            if !is_whole && self.was_away {
                self.hand_over(Arrival::Dropped(topic.clone()), dock).await;
            }
            for partition in &mut new {
                self.hand_over_news(partition, dock).await;
            }
            partitions.extend(new);
        }
        Ok(())
    }

    /// Merges the partitions by their records' timestamps, so that a backlog comes about in the
    /// order in which it was produced.
    async fn read_to_the_ends(&mut self, all: &mut [Partition], dock: &mut Dock) -> io::Result<()> {
        let bytes =
            (FETCH_BUDGET_BYTES / all.len().max(1)).clamp(FETCH_BYTES.0, FETCH_BYTES.1) as i32;
        try_join_all(all.iter_mut().map(|partition| partition.look(bytes))).await?;
        let mut heads = BinaryHeap::new();
        for (index, partition) in all.iter_mut().enumerate() {
            self.hand_over_news(partition, dock).await;
            heads.extend(partition.next_time().map(|time| Reverse((time, index))));
        }
        while let Some(Reverse((_, index))) = heads.pop() {
            let partition = &mut all[index];
            if let Some(record) = partition.pop() {
                self.hand_over(Arrival::Record(record), dock).await;
            }
            partition.refill(bytes).await?;
            self.hand_over_news(partition, dock).await;
            heads.extend(partition.next_time().map(|time| Reverse((time, index))));
        }
        Ok(())
    }

    async fn hand_over_news(&mut self, partition: &mut Partition, dock: &mut Dock) {
        for arrival in std::mem::take(&mut partition.news) {
            self.hand_over(arrival, dock).await;
        }
    }

    async fn hand_over(&mut self, arrival: Arrival, dock: &mut Dock) {
        let (before, bytes) = &mut self.batch;
        *bytes += ARRIVAL_BYTES;
        if let Arrival::Record(record) = &arrival {
            self.cursors.insert((record.topic.clone(), record.partition), record.next);
            *bytes += record.value.as_ref().map_or(0, Vec::len);
        }
        (dock.hand_over)(arrival);
        self.handed += 1;
        if *bytes >= BATCH_BYTES {
            _ = dock.settled.wait_for(|settled| settled >= before).await;
            self.batch = (self.handed, 0);
        }
    }
}

impl Inlet for KafkaInlet {
    async fn run(mut self, mut dock: Dock) {
        if dock.topics.wait_for(Option::is_some).await.is_err() {
            return;
        }
        while let Err(error) = self.serve(&mut dock).await
            && dock.settled.has_changed().is_ok()
        {
            self.was_away = true;
            (dock.complain)(error.to_string());
            self.retry.after(format!("cannot read from {}: {error}", self.cluster)).await;
        }
    }
}
