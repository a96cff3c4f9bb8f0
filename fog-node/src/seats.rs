//! Bounds the connections, so that neither strangers nor any one caller can keep others out.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::{Arc, Mutex, MutexGuard};

use tokio::sync::Notify;

/// Connections that have shown neither a token nor a node's certificate yet.
const MAX_STRANGERS: usize = 512;
const MAX_KNOWN: usize = 8192;

/// When it is full, the owner with the most connections loses its oldest.
struct Pool {
    room: usize,
    owners: BTreeMap<String, BTreeMap<u64, Arc<Notify>>>,
}

impl Pool {
    fn add(&mut self, owner: String, number: u64, eviction: Arc<Notify>) {
        if self.room == 0 {
            let oldest = self.owners.iter().filter_map(|(owner, own)| {
                Some((std::cmp::Reverse(own.len()), *own.first_key_value()?.0, owner))
            });
            let (_, number, owner) = oldest.min().expect("a full pool has an owner");
            self.remove(&owner.clone(), number).inspect(|eviction| eviction.notify_one());
        }
        self.room -= 1;
        self.owners.entry(owner).or_default().insert(number, eviction);
    }

    fn remove(&mut self, owner: &str, number: u64) -> Option<Arc<Notify>> {
        let own = self.owners.get_mut(owner)?;
        let eviction = own.remove(&number)?;
        if own.is_empty() {
            self.owners.remove(owner);
        }
        self.room += 1;
        Some(eviction)
    }
}

struct Pools {
    strangers: Pool,
    known: Pool,
    /// The owner of each connection that is known.
    names: BTreeMap<u64, String>,
}

pub(super) struct Seats {
    pools: Arc<Mutex<Pools>>,
    taken: u64,
}

/// One connection's place. Dropping it makes room.
pub(super) struct Seat {
    pools: Arc<Mutex<Pools>>,
    number: u64,
    source: String,
    eviction: Arc<Notify>,
}

impl Seats {
    pub(super) fn new() -> Self {
        Self::with_room(MAX_STRANGERS, MAX_KNOWN)
    }

    fn with_room(strangers: usize, known: usize) -> Self {
        let [strangers, known] = [strangers, known].map(|room| Pool { room, owners: [].into() });
        Self { pools: Arc::new(Mutex::new(Pools { strangers, known, names: [].into() })), taken: 0 }
    }

    /// For a stranger from that address.
    pub(super) fn take(&mut self, address: IpAddr) -> Seat {
        let source = match address.to_canonical() {
            IpAddr::V4(address) => address.to_string(),
            // One machine commonly has a whole /64.
            IpAddr::V6(address) => format!("{:x}", address.to_bits() >> 64),
        };
        self.taken += 1;
        let (pools, eviction) = (self.pools.clone(), Arc::default());
        let seat = Seat { pools, number: self.taken, source, eviction };
        seat.pools().strangers.add(seat.source.clone(), seat.number, seat.eviction.clone());
        seat
    }
}

impl Seat {
    fn pools(&self) -> MutexGuard<'_, Pools> {
        self.pools.lock().expect("a panic ends the process")
    }

    /// Its connection has proved to be that node's or that token's. Without either, as under
    /// `--insecure`, it counts as its address's.
    pub(super) fn admit(&self, owner: Option<&str>) {
        let (mut pools, owner) = (self.pools(), owner.unwrap_or(&self.source));
        if let Some(eviction) = pools.strangers.remove(&self.source, self.number) {
            pools.known.add(owner.into(), self.number, eviction);
            pools.names.insert(self.number, owner.into());
        }
    }

    pub(super) fn is_admitted(&self) -> bool {
        self.pools().names.contains_key(&self.number)
    }

    /// Returns once its place is given to another.
    pub(super) async fn evicted(&self) {
        self.eviction.notified().await;
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let mut pools = self.pools();
        match pools.names.remove(&self.number) {
            Some(owner) => pools.known.remove(&owner, self.number),
            None => pools.strangers.remove(&self.source, self.number),
        };
    }
}

#[test]
fn a_flood_costs_only_its_own_connections() {
    let is_evicted = |seat: &Seat| {
        let mut context = std::task::Context::from_waker(std::task::Waker::noop());
        std::pin::pin!(seat.evicted()).poll(&mut context).is_ready()
    };
    let mut seats = Seats::with_room(3, 3);
    let [honest, flooder] = ["10.0.0.1", "10.0.0.2"].map(|address| address.parse().unwrap());
    let (node, newcomer) = (seats.take(flooder), seats.take(honest));
    node.admit(Some("gate"));
    for owner in [None, Some("token")] {
        let take = |_| {
            let seat = seats.take(flooder);
            owner.inspect(|owner| seat.admit(Some(owner)));
            seat
        };
        let flood = [0; 5].map(take);
        assert_eq!(flood.each_ref().map(is_evicted), [true, true, true, false, false]);
        assert!(!is_evicted(&node) && !is_evicted(&newcomer));
    }
    drop((node, newcomer));
    let pools = seats.pools.lock().unwrap();
    assert_eq!((pools.strangers.room, pools.known.room, pools.names.len()), (3, 3, 0));
}
