//! Links between nodes as gRPC streams, from the child's end and from the parent's.
//!
//! An end that hears nothing for two keepalive intervals sends an HTTP/2 ping, and gives up after a
//! third. On a slow link a child's ping would wait behind its own backlog, so a parent that has
//! nothing to say sends an empty message each interval, and a living parent is never pinged.

use std::collections::BTreeMap;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use fogcep_model::Name;
use fogcep_node_core::{LinkId, Node};
use fogcep_proto::{Down, MAX_MESSAGE_BYTES, Message, Up, down};
use tokio::sync::{Semaphore, mpsc};
use tokio::task::AbortHandle;
use tokio::time::{Instant, MissedTickBehavior, interval_at};
use tokio_stream::{Stream, StreamExt};
use tonic::service::Routes;
use tonic::{Request, Response, Status, Streaming};

use super::certify::{self, Credentials};
use super::child::{Child, LinkGuard};
use super::dial::{Dialler, reason};
use super::handle::{Handle, Input};
use super::server::Peer;
use super::uplink::{Uplink, open};
use crate::grpc::fleet_server::{Fleet, FleetServer};

/// How many messages may wait in each direction of a link. The queue is short, so that the core's
/// priorities decide what is sent first.
const QUEUED_MESSAGES: usize = 16;
/// Small messages are queued as one until they have this size, so that they share a frame, a TLS
/// record and a packet, whose headers are ten times as large as most of them.
const BUNDLE_BYTES: usize = 1_024;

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
}

/// Dropping a link hangs up, once the queued messages are sent.
struct Link<M> {
    outbox: mpsc::Sender<Vec<M>>,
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
        let (parents, children, failures) = Default::default();
        Self { handle, dialler: Arc::new(dialler), credentials, parents, children, failures }
    }

    pub(super) fn dial(&mut self, id: LinkId, address: Name) {
        let (handle, url) = (self.handle.clone(), address.clone());
        let (dialler, credentials) = (self.dialler.clone(), self.credentials.clone());
        let (outbox, queued) = Outbox::new(handle.clone());
        let reader = self.spawn_reader(id, async move {
            let Some(credentials) = credentials else {
                let inbox = open(dialler.plain(&url).await?, queued).await?;
                return read(inbox, id, handle).await;
            };
            let parent = Uplink::dial(credentials, &dialler, &url).await?;
            let inbox = parent.open(queued).await?;
            tokio::select! {
                outcome = read(inbox, id, handle) => outcome,
                outcome = parent.keep_up() => outcome,
            }
        });
        self.parents.insert(id, (address, Link { outbox, reader }));
    }

    pub(super) fn accept(&mut self, id: LinkId, mut child: Box<Child>) {
        let outbox = child.outbox.clone();
        let (handle, permits) = (self.handle.clone(), Arc::new(Semaphore::new(QUEUED_MESSAGES)));
        let reading = async move {
            while let Some(up) = child.next().await? {
                handle.send(Input::Up(id, up, permits.clone().acquire_owned().await?));
            }
            Ok(())
        };
        self.children.insert(id, Link { outbox, reader: self.spawn_reader(id, reading) });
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
        self.parents.remove(&id);
    }

    pub(super) fn lose(&mut self, id: LinkId, reason: String) {
        if self.children.remove(&id).is_some() {
            tracing::debug!(link = ?id, reason, "a child's link ended");
        } else if let Some((address, _)) = self.parents.remove(&id)
            && self.failures.get(&address) != Some(&reason)
        {
            tracing::warn!(%address, reason, "no link");
            self.failures.insert(address, reason);
        }
    }

    /// Moves the node's outgoing messages into each link's queue, until that queue is full.
    pub(super) fn fill(&mut self, node: &mut Node) {
        for (&id, (_, link)) in &self.parents {
            while let Ok(room) = link.outbox.try_reserve()
                && let Some(messages) = bundle(|| node.poll_up(id))
            {
                room.send(messages);
            }
        }
        self.children.retain(|&id, link| {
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
async fn read<C>(mut inbox: Streaming<Down>, id: LinkId, handle: Handle<C>) -> anyhow::Result<()> {
    let permits = Arc::new(Semaphore::new(QUEUED_MESSAGES));
    while let Some(down) = inbox.message().await? {
        handle.send(Input::Down(id, down, permits.clone().acquire_owned().await?));
    }
    Ok(())
}

/// The messages that wait to be sent on a link. The outbox wakes the driver when it stops being
/// full.
struct Outbox<M, C> {
    queued: mpsc::Receiver<Vec<M>>,
    begun: std::vec::IntoIter<M>,
    handle: Handle<C>,
}

impl<M, C> Outbox<M, C> {
    fn new(handle: Handle<C>) -> (mpsc::Sender<Vec<M>>, Self) {
        let (sender, queued) = mpsc::channel(QUEUED_MESSAGES);
        (sender, Self { queued, begun: Default::default(), handle })
    }
}

impl<M, C> Unpin for Outbox<M, C> {}

impl<M, C> Stream for Outbox<M, C> {
    type Item = M;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<M>> {
        if self.begun.len() == 0 {
            self.begun = ready!(self.queued.poll_recv(cx)).unwrap_or_default().into_iter();
            if self.queued.capacity() <= 1 {
                self.handle.send(Input::Room);
            }
        }
        Poll::Ready(self.begun.next())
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
        let (outbox, queued) = Outbox::new(self.handle.clone());
        let guard =
            self.credentials.as_ref().map(|own| LinkGuard::new(own, &request)).transpose()?;
        let peer = request.extensions().get::<Peer>();
        peer.inspect(|peer| peer.permit.admit(guard.as_ref().map(|it| &*it.child)));
        let child = Child { inbox: request.into_inner(), outbox, guard };
        self.handle.send(Input::Accepted(Box::new(child)));
        let mut beat = interval_at(Instant::now() + self.keepalive, self.keepalive);
        beat.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let messages = queued.timeout_repeating(beat).map(|down| Ok(down.unwrap_or_default()));
        Ok(Response::new(Box::pin(messages)))
    }
}
