//! Limits the open connections, so that neither anonymous clients nor any one caller can keep
//! others out.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::{Arc, Mutex, MutexGuard};

use tokio::sync::Notify;

/// The limit for connections that have shown neither a token nor a node's certificate yet.
const MAX_ANONYMOUS: usize = 512;
const MAX_KNOWN: usize = 8192;

/// When a pool is full, the owner with the most connections loses its oldest one.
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
    anonymous: Pool,
    known: Pool,
    /// The owner of each authenticated connection, by the permit's number.
    names: BTreeMap<u64, String>,
}

pub(super) struct Permits {
    pools: Arc<Mutex<Pools>>,
    taken: u64,
}

/// One connection's right to stay open. Dropping the permit makes room for another.
pub(super) struct Permit {
    pools: Arc<Mutex<Pools>>,
    number: u64,
    source: String,
    eviction: Arc<Notify>,
}

impl Permits {
    pub(super) fn new() -> Self {
        Self::with_room(MAX_ANONYMOUS, MAX_KNOWN)
    }

    fn with_room(anonymous: usize, known: usize) -> Self {
        let [anonymous, known] = [anonymous, known].map(|room| Pool { room, owners: [].into() });
        Self { pools: Arc::new(Mutex::new(Pools { anonymous, known, names: [].into() })), taken: 0 }
    }

    /// Gives a permit to a new, still anonymous connection from that address.
    pub(super) fn take(&mut self, address: IpAddr) -> Permit {
        let source = match address.to_canonical() {
            IpAddr::V4(address) => address.to_string(),
            // One machine commonly has a whole /64.
            IpAddr::V6(address) => format!("{:x}", address.to_bits() >> 64),
        };
        self.taken += 1;
        let (pools, eviction) = (self.pools.clone(), Arc::default());
        let permit = Permit { pools, number: self.taken, source, eviction };
        permit.pools().anonymous.add(permit.source.clone(), permit.number, permit.eviction.clone());
        permit
    }
}

impl Permit {
    fn pools(&self) -> MutexGuard<'_, Pools> {
        self.pools.lock().expect("a panic ends the process")
    }

    /// Records that the connection belongs to that node or token. Without an owner, as under
    /// `--insecure`, the connection counts against its address.
    pub(super) fn admit(&self, owner: Option<&str>) {
        let (mut pools, owner) = (self.pools(), owner.unwrap_or(&self.source));
        if let Some(eviction) = pools.anonymous.remove(&self.source, self.number) {
            pools.known.add(owner.into(), self.number, eviction);
            pools.names.insert(self.number, owner.into());
        }
    }

    pub(super) fn is_admitted(&self) -> bool {
        self.pools().names.contains_key(&self.number)
    }

    /// Returns once the permit has been given to another connection.
    pub(super) async fn evicted(&self) {
        self.eviction.notified().await;
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let mut pools = self.pools();
        match pools.names.remove(&self.number) {
            Some(owner) => pools.known.remove(&owner, self.number),
            None => pools.anonymous.remove(&self.source, self.number),
        };
    }
}

#[test]
fn a_flood_costs_only_its_own_connections() {
    let is_evicted = |permit: &Permit| {
        let mut context = std::task::Context::from_waker(std::task::Waker::noop());
        std::pin::pin!(permit.evicted()).poll(&mut context).is_ready()
    };
    let mut permits = Permits::with_room(3, 3);
    let [honest, flooder] = ["10.0.0.1", "10.0.0.2"].map(|address| address.parse().unwrap());
    let (node, newcomer) = (permits.take(flooder), permits.take(honest));
    node.admit(Some("gate"));
    for owner in [None, Some("token")] {
        let take = |_| {
            let permit = permits.take(flooder);
            owner.inspect(|owner| permit.admit(Some(owner)));
            permit
        };
        let flood = [0; 5].map(take);
        assert_eq!(flood.each_ref().map(is_evicted), [true, true, true, false, false]);
        assert!(!is_evicted(&node) && !is_evicted(&newcomer));
    }
    drop((node, newcomer));
    let pools = permits.pools.lock().unwrap();
    assert_eq!((pools.anonymous.room, pools.known.room, pools.names.len()), (3, 3, 0));
}
