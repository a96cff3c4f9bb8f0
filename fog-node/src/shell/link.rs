//! Links as gRPC streams, from both ends.
//!
//! An end that hears nothing for two keepalive intervals sends an HTTP/2 ping, and gives up after a
//! third. On a slow link a child's ping would wait behind its own backlog, so a parent that has
//! nothing to say sends an empty message each interval, and a living parent is never pinged.

use std::collections::BTreeMap;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use fogcep_language::Name;
use fogcep_proto::fleet_client::FleetClient;
use fogcep_proto::fleet_server::{Fleet, FleetServer};
use fogcep_proto::{Down, MAX_MESSAGE_BYTES, Up, down};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::task::AbortHandle;
use tokio::time::{Instant, MissedTickBehavior, interval_at};
use tokio_stream::{Stream, StreamExt};
use tonic::service::Routes;
use tonic::transport::Endpoint;
use tonic::{Request, Response, Status, Streaming};

use super::handle::{Handle, Input};
use crate::core::{LinkId, Node};

/// How many messages may wait in each direction of a link. Few, so that it is the core that decides
/// what goes first.
const QUEUED_MESSAGES: usize = 16;

/// The links of one node.
pub(super) struct Links<C> {
    handle: Handle<C>,
    keepalive: Duration,
    parents: BTreeMap<LinkId, (Name, Link<Up>)>,
    children: BTreeMap<LinkId, Link<Down>>,
    /// Why each address last failed, so that a long outage is logged once.
    failures: BTreeMap<Name, String>,
}

/// Dropping it hangs up, after what is queued.
struct Link<M> {
    outbox: mpsc::Sender<M>,
    reader: AbortHandle,
}

impl<M> Drop for Link<M> {
    fn drop(&mut self) {
        self.reader.abort();
    }
}

/// A child that has dialled in.
pub(super) struct Child {
    inbox: Box<Streaming<Up>>,
    outbox: mpsc::Sender<Down>,
}

impl<C: 'static> Links<C> {
    pub(super) fn new(handle: Handle<C>, keepalive: Duration) -> Self {
        let (parents, children, failures) = Default::default();
        Self { handle, keepalive, parents, children, failures }
    }

    pub(super) fn dial(&mut self, id: LinkId, address: Name) {
        let (handle, keepalive, url) = (self.handle.clone(), self.keepalive, address.to_string());
        let (outbox, queued) = Outbox::new(handle.clone());
        let reader = self.spawn_reader(id, async move {
            let endpoint = Endpoint::from_shared(url)?
                .connect_timeout(2 * keepalive)
                .http2_keep_alive_interval(2 * keepalive)
                .keep_alive_timeout(keepalive)
                .keep_alive_while_idle(true);
            let client = FleetClient::new(endpoint.connect().await?);
            let answer = client.max_decoding_message_size(MAX_MESSAGE_BYTES).link(queued).await?;
            read(answer.into_inner(), |down, permit| handle.send(Input::Down(id, down, permit)))
                .await
        });
        self.parents.insert(id, (address, Link { outbox, reader }));
    }

    pub(super) fn accept(&mut self, id: LinkId, Child { inbox, outbox }: Child) {
        let handle = self.handle.clone();
        let reading = read(*inbox, move |up, permit| handle.send(Input::Up(id, up, permit)));
        self.children.insert(id, Link { outbox, reader: self.spawn_reader(id, reading) });
    }

    fn spawn_reader(
        &self,
        id: LinkId,
        reading: impl Future<Output = anyhow::Result<()>> + Send + 'static,
    ) -> AbortHandle {
        let handle = self.handle.clone();
        let task = tokio::spawn(async move {
            let reason = reading.await.err().map(|error| error.root_cause().to_string());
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

    /// Gives each link what the node has for it, as far as there is room.
    pub(super) fn fill(&mut self, node: &mut Node) {
        for (&id, (_, link)) in &self.parents {
            while let Ok(room) = link.outbox.try_reserve()
                && let Some(message) = node.poll_up(id)
            {
                room.send(message);
            }
        }
        self.children.retain(|&id, link| {
            while let Ok(room) = link.outbox.try_reserve()
                && let Some(message) = node.poll_down(id)
            {
                let is_last = matches!(message.body, Some(down::Body::Refusal(_)));
                room.send(message);
                if is_last {
                    self.handle.send(Input::Closed(id, "refused".into()));
                    return false;
                }
            }
            true
        });
    }
}

/// Passes on a link's messages, each with a permit that the driver drops once it has handled it.
async fn read<M>(
    mut inbox: Streaming<M>,
    pass_on: impl Fn(M, OwnedSemaphorePermit),
) -> anyhow::Result<()> {
    let permits = Arc::new(Semaphore::new(QUEUED_MESSAGES));
    while let Some(message) = inbox.message().await? {
        pass_on(message, permits.clone().acquire_owned().await?);
    }
    Ok(())
}

/// What waits to be sent on a link. It wakes the driver when it stops being full.
struct Outbox<M, C> {
    queued: mpsc::Receiver<M>,
    handle: Handle<C>,
}

impl<M, C> Outbox<M, C> {
    fn new(handle: Handle<C>) -> (mpsc::Sender<M>, Self) {
        let (sender, queued) = mpsc::channel(QUEUED_MESSAGES);
        (sender, Self { queued, handle })
    }
}

impl<M, C> Unpin for Outbox<M, C> {}

impl<M, C> Stream for Outbox<M, C> {
    type Item = M;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<M>> {
        let message = ready!(self.queued.poll_recv(cx));
        if self.queued.capacity() <= 1 {
            self.handle.send(Input::Room);
        }
        Poll::Ready(message)
    }
}

/// The gRPC service that children dial.
pub(super) fn routes<C: 'static>(handle: Handle<C>, keepalive: Duration) -> axum::Router {
    let service =
        FleetServer::new(Parent { handle, keepalive }).max_decoding_message_size(MAX_MESSAGE_BYTES);
    Routes::new(service).into_axum_router().reset_fallback()
}

struct Parent<C> {
    handle: Handle<C>,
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
        self.handle.send(Input::Accepted(Child { inbox: Box::new(request.into_inner()), outbox }));
        let mut beat = interval_at(Instant::now() + self.keepalive, self.keepalive);
        beat.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let messages = queued.timeout_repeating(beat).map(|down| Ok(down.unwrap_or_default()));
        Ok(Response::new(Box::pin(messages)))
    }
}
