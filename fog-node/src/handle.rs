//! The queue through which tokio tasks reach the core's thread.

use std::sync::mpsc;
use std::time::Duration;

use fogcep_connectors::{Arrival, Attempt};
use fogcep_model::Name;
use fogcep_node_core::{Error, LinkId};
use fogcep_proto::{Down, Up};
use tokio::sync::{OwnedSemaphorePermit, oneshot};

use super::child::Child;

/// A call runs on the core's thread. Its answer is sent once the turn is on disk.
pub(super) type Call<C> = Box<dyn FnOnce(&mut C) -> Result<Answer, Error> + Send>;
pub(super) type Answer = Box<dyn FnOnce()>;
/// A watch runs after every turn, until it returns true.
pub(super) type Watch<C> = Box<dyn FnMut(&mut C) -> bool + Send>;

/// The queue of inputs needs no bound of its own, because each sender has one: an inlet has its
/// window, a link has its permits, and a request waits for its answer.
pub(super) enum Input<C> {
    /// Something arrived from the broker with that index.
    Arrival(usize, Arrival),
    Trouble(usize, String),
    Sink(Name, Attempt),
    Accepted(Box<Child>),
    Up(LinkId, Up, OwnedSemaphorePermit),
    Down(LinkId, Down, OwnedSemaphorePermit),
    /// A link ended, for that reason.
    Closed(LinkId, String),
    /// A link that was full has room again.
    Room,
    Call(Call<C>),
    Watch(Watch<C>),
    Stop,
}

/// Lets any task call the core.
pub struct Handle<C>(mpsc::Sender<Input<C>>);

/// The core ended before it could answer, so what it was asked may or may not have been done.
#[derive(Debug, thiserror::Error)]
#[error("this node is stopping")]
pub struct Stopped;

impl<C> Clone for Handle<C> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<C> Handle<C> {
    pub(super) fn new() -> (Self, mpsc::Receiver<Input<C>>) {
        let (sender, receiver) = mpsc::channel();
        (Self(sender), receiver)
    }

    /// Queues an input. If the core has ended, the input is dropped.
    pub(super) fn send(&self, input: Input<C>) {
        _ = self.0.send(input);
    }

    /// Runs `call` in the core's next turn, and returns once that turn is on disk.
    pub async fn call<T: Send + 'static>(
        &self,
        call: impl FnOnce(&mut C) -> T + Send + 'static,
    ) -> Result<T, Stopped> {
        self.try_call(|core| Ok(call(core))).await
    }

    /// Like [`call`](Self::call), but a failure of the disk ends the node before its next commit.
    pub async fn try_call<T: Send + 'static>(
        &self,
        call: impl FnOnce(&mut C) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Stopped> {
        let (sender, receiver) = oneshot::channel();
        self.send(Input::Call(Box::new(move |core| {
            let value = call(core)?;
            Ok(Box::new(move || _ = sender.send(value)))
        })));
        receiver.await.map_err(|_| Stopped)
    }

    /// Returns once `holds` is true after a turn, or when the time is up. `holds` is called after
    /// every turn, so it must be cheap.
    pub async fn wait(
        &self,
        longest: Duration,
        mut holds: impl FnMut(&mut C) -> bool + Send + 'static,
    ) {
        let (sender, receiver) = oneshot::channel::<()>();
        // The driver drops a watch that is over, which wakes the receiver.
        self.send(Input::Watch(Box::new(move |core| sender.is_closed() || holds(core))));
        _ = tokio::time::timeout(longest, receiver).await;
    }
}
