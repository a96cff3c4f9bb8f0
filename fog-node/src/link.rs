//! Links between nodes as gRPC streams, from the child's end and from the parent's.

use std::collections::BTreeMap;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::{Context, Poll};
use std::time::Duration;

use fogcep_model::Name;
use fogcep_node_core::{LinkId, Node};
use fogcep_proto::{Down, MAX_MESSAGE_BYTES, Message, Up, down};
use tokio::sync::{Semaphore, mpsc};
use tokio::task::AbortHandle;
use tokio::time::Instant;
use tokio_stream::{Stream, StreamExt};
use tonic::service::Routes;
use tonic::{Request, Response, Status, Streaming};

use super::certify::{self, Credentials};
use super::child::{Child, LinkGuard};
use super::dial::{Dialler, reason};
use super::handle::{Handle, Input};
use super::liveness::{Envelope, Liveness};
use super::server::Peer;
use super::uplink::{Uplink, open};
use super::wire::Wire;
use crate::grpc::fleet_server::{Fleet, FleetServer};

/// How many messages may wait in each direction of a link. The queue is short, so that the core's
/// priorities decide what is sent first.
const QUEUED_MESSAGES: usize = 16;
/// Small messages are queued as one until they have this size, so that they share a frame, a TLS
/// record and a packet, whose headers are ten times as large as most of them.
const BUNDLE_BYTES: usize = 1_024;
/// So many of a link's first full bundles each get a frame and a TLS record of their own. A record
/// can be read only when it is whole, and a link that keeps breaking may not last for one of 16 KiB.
const LONE_BUNDLES: u32 = 64;

/// The links of one node.
pub(super) struct Links<C> {
    handle: Handle<C>,
    dialler: Arc<Dialler>,
    /// A node that runs with `--insecure` has no credentials.
    credentials: Option<Arc<Credentials>>,
    parents: BTreeMap<LinkId, (Name, Link<Up>)>,
    children: BTreeMap<LinkId, Link<Down>>,
    /// Why each address last failed, so that a long outage is logged once.
    failures: BTreeMap<Name, String>,
    /// All links to parents add to this.
    billed_bytes: Arc<AtomicU64>,
}

/// Dropping a link hangs up, once the queued messages are sent.
struct Link<M> {
    outbox: mpsc::Sender<Vec<M>>,
    liveness: Arc<Liveness>,
    reader: AbortHandle,
}

impl<M> Drop for Link<M> {
    fn drop(&mut self) {
        self.reader.abort();
    }
}

impl<C: 'static> Links<C> {
    pub(super) fn new(
        handle: Handle<C>,
        dialler: Dialler,
        credentials: Option<Arc<Credentials>>,
    ) -> Self {
        let (parents, children, failures, billed_bytes) = Default::default();
        Self {
            handle,
            dialler: Arc::new(dialler),
            credentials,
            parents,
            children,
            failures,
            billed_bytes,
        }
    }

    pub(super) fn dial(&mut self, id: LinkId, address: Name) {
        let (handle, url) = (self.handle.clone(), address.clone());
        let (dialler, credentials) = (self.dialler.clone(), self.credentials.clone());
        let wire = Wire::counting(self.billed_bytes.clone());
        let liveness = Liveness::at_child(dialler.keepalive, wire);
        let (outbox, queued) = Outbox::new(handle.clone(), liveness.clone());
        let own = liveness.clone();
        let reader = self.spawn_reader(id, async move {
            let Some(credentials) = credentials else {
                let inbox = open(dialler.plain(&url, &own.wire).await?, queued).await?;
                return read(inbox, id, handle, &own).await;
            };
            let parent = Uplink::dial(credentials, &dialler, &url, &own.wire).await?;
            let inbox = parent.open(queued).await?;
            tokio::select! {
                outcome = read(inbox, id, handle, &own) => outcome,
                outcome = parent.keep_up() => outcome,
            }
        });
        self.parents.insert(id, (address, Link { outbox, liveness, reader }));
    }

    pub(super) fn accept(&mut self, id: LinkId, mut child: Box<Child>) {
        let (outbox, liveness) = (child.outbox.clone(), child.liveness.clone());
        let (handle, own) = (self.handle.clone(), liveness.clone());
        let reader = self.spawn_reader(id, async move {
            let permits = Arc::new(Semaphore::new(QUEUED_MESSAGES));
            let reading = async {
                while let Some(up) = child.next().await? {
                    handle.send(Input::Up(id, up, own.room(&permits).await?));
                }
                Ok(())
            };
            own.while_alive(reading).await
        });
        self.children.insert(id, Link { outbox, liveness, reader });
    }

    fn spawn_reader(
        &self,
        id: LinkId,
        reading: impl Future<Output = anyhow::Result<()>> + Send + 'static,
    ) -> AbortHandle {
        let handle = self.handle.clone();
        let task = tokio::spawn(async move {
            let reason = reading.await.err().map(|error| reason(&error));
            handle.send(Input::Closed(id, reason.unwrap_or("it hung up".into())));
        });
        task.abort_handle()
    }

    pub(super) fn close(&mut self, id: LinkId) {
        self.hang_up(id);
    }

    /// Returns the parent's address. Nothing that is still queued matters to a parent that is left.
    fn hang_up(&mut self, id: LinkId) -> Option<Name> {
        let (address, link) = self.parents.remove(&id)?;
        link.liveness.wire.cut();
        Some(address)
    }

    pub(super) fn billed_bytes(&self) -> u64 {
        self.billed_bytes.load(Ordering::Relaxed)
    }

    /// Whether any byte has come from that parent.
    pub(super) fn was_answered(&self, id: LinkId) -> bool {
        self.parents.get(&id).is_some_and(|(_, link)| link.liveness.wire.last_read().is_some())
    }

    pub(super) fn lose(&mut self, id: LinkId, reason: String) {
        if self.children.remove(&id).is_some() {
            tracing::debug!(link = ?id, reason, "a child's link ended");
        } else if let Some(address) = self.hang_up(id)
            && self.failures.get(&address) != Some(&reason)
        {
            tracing::warn!(%address, reason, "no link");
            self.failures.insert(address, reason);
        }
    }

    /// Moves the node's outgoing messages into each link's queue, until that queue is full. Each link
    /// also learns how long it may be silent.
    pub(super) fn fill(&mut self, node: &mut Node) {
        let (now, steady) = (Instant::now(), node.clock().steady());
        let span =
            |span: fogcep_model::Duration| Duration::from_micros(span.micros().max(0) as u64);
        for (&id, (_, link)) in &self.parents {
            while let Ok(room) = link.outbox.try_reserve()
                && let Some(messages) = bundle(|| node.poll_up(id))
            {
                room.send(messages);
            }
            link.liveness.set_interval(span(node.links().ping_interval()));
        }
        self.children.retain(|&id, link| {
            let awaited = node.awaited_from(id);
            link.liveness
                .set_awaited(awaited.and_then(|from| now.checked_add(span(from - steady))), now);
            while let Ok(room) = link.outbox.try_reserve()
                && let Some(messages) = bundle(|| node.poll_down(id))
            {
                let is_refusal = |down: &Down| matches!(down.body, Some(down::Body::Refusal(_)));
                let is_last = messages.iter().any(is_refusal);
                room.send(messages);
                if is_last {
                    self.handle.send(Input::Closed(id, "refused".into()));
                    return false;
                }
            }
            true
        });
    }
}

/// Collects the messages that are ready, up to about [`BUNDLE_BYTES`].
fn bundle<M: Message>(mut poll: impl FnMut() -> Option<M>) -> Option<Vec<M>> {
    let (mut messages, mut bytes) = (Vec::new(), 0);
    while bytes < BUNDLE_BYTES
        && let Some(message) = poll()
    {
        bytes += message.encoded_len();
        messages.push(message);
    }
    (!messages.is_empty()).then_some(messages)
}

/// Passes on a parent's messages, each with a permit that the driver drops once it has handled it.
async fn read<C>(
    mut inbox: Streaming<Down>,
    id: LinkId,
    handle: Handle<C>,
    liveness: &Liveness,
) -> anyhow::Result<()> {
    let permits = Arc::new(Semaphore::new(QUEUED_MESSAGES));
    let reading = async {
        while let Some(down) = liveness.next(&mut inbox).await? {
            handle.send(Input::Down(id, down, liveness.room(&permits).await?));
        }
        Ok(())
    };
    liveness.while_alive(reading).await
}

/// The messages that wait to be sent on a link, with the link's pings and acknowledgements. The
/// outbox wakes the driver when it stops being full.
struct Outbox<M, C> {
    queued: mpsc::Receiver<Vec<M>>,
    begun: std::vec::IntoIter<M>,
    handle: Handle<C>,
    liveness: Arc<Liveness>,
    lone_bundles: u32,
    /// Whether the bundle that was begun is to leave without the next.
    is_lone: bool,
}

impl<M, C> Outbox<M, C> {
    fn new(handle: Handle<C>, liveness: Arc<Liveness>) -> (mpsc::Sender<Vec<M>>, Self) {
        let (sender, queued) = mpsc::channel(QUEUED_MESSAGES);
        let (begun, lone_bundles) = (Default::default(), LONE_BUNDLES);
        (sender, Self { queued, begun, handle, liveness, lone_bundles, is_lone: false })
    }
}

impl<M, C> Unpin for Outbox<M, C> {}

impl<M: Envelope + Message, C> Stream for Outbox<M, C> {
    type Item = M;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<M>> {
        if self.begun.len() == 0 {
            // tonic sends what it has gathered as soon as it must wait for more.
            if std::mem::take(&mut self.is_lone) {
                cx.waker().wake_by_ref();
                return Poll::Pending;
            }
            let mut messages = match self.queued.poll_recv(cx) {
                Poll::Ready(None) => return Poll::Ready(None),
                Poll::Ready(Some(messages)) => messages,
                Poll::Pending => Vec::new(),
            };
            if !messages.is_empty() && self.queued.capacity() <= 1 {
                self.handle.send(Input::Room);
            }
            self.is_lone = self.lone_bundles > 0
                && messages.iter().map(M::encoded_len).sum::<usize>() >= BUNDLE_BYTES;
            self.lone_bundles -= u32::from(self.is_lone);
            self.liveness.send(&mut messages, cx.waker());
            self.begun = messages.into_iter();
        }
        self.begun.next().map_or(Poll::Pending, |message| Poll::Ready(Some(message)))
    }
}

/// The gRPC service that children dial.
pub(super) fn routes<C: 'static>(
    handle: Handle<C>,
    credentials: Option<Arc<Credentials>>,
    keepalive: Duration,
) -> axum::Router {
    let parent = Parent { handle, credentials: credentials.clone(), keepalive };
    let routes = Routes::new(FleetServer::new(parent).max_decoding_message_size(MAX_MESSAGE_BYTES));
    let routes = credentials.map(certify::service).into_iter().fold(routes, Routes::add_service);
    routes.into_axum_router().reset_fallback()
}

struct Parent<C> {
    handle: Handle<C>,
    credentials: Option<Arc<Credentials>>,
    keepalive: Duration,
}

#[tonic::async_trait]
impl<C: 'static> Fleet for Parent<C> {
    type LinkStream = Pin<Box<dyn Stream<Item = Result<Down, Status>> + Send>>;

    async fn link(
        &self,
        request: Request<Streaming<Up>>,
    ) -> Result<Response<Self::LinkStream>, Status> {
        let guard =
            self.credentials.as_ref().map(|own| LinkGuard::new(own, &request)).transpose()?;
        let peer = request.extensions().get::<Peer>().expect("the server adds it to each request");
        peer.permit.admit(guard.as_ref().map(|it| &*it.child));
        let liveness = Liveness::at_parent(self.keepalive, peer.wire.clone());
        let (outbox, queued) = Outbox::new(self.handle.clone(), liveness.clone());
        let child = Child { inbox: request.into_inner(), outbox, liveness, guard };
        self.handle.send(Input::Accepted(Box::new(child)));
        Ok(Response::new(Box::pin(queued.map(Ok))))
    }
}
