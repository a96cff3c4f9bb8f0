//! A socket that tells when it last heard its peer, counts its bytes, and can be cut from outside.
//!
//! One message can take minutes on a slow link, so it is the bytes that show a peer to be alive.

use std::io::{self, ErrorKind, IoSlice};
use std::pin::Pin;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::{Context, Poll, Waker, ready};

use fogcep_connectors::net::Socket;
use fogcep_proto::billing;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::Instant;

/// A handle on one connection, below TLS and HTTP/2.
#[derive(Clone, Default)]
pub(super) struct Wire {
    state: Arc<Mutex<State>>,
    billed_bytes: Arc<AtomicU64>,
}

#[derive(Default)]
struct State {
    last_read: Option<Instant>,
    is_cut: bool,
    /// The task that drives the connection.
    waker: Option<Waker>,
}

impl Wire {
    /// A handle that adds to `billed_bytes` about what a carrier would bill for its connection.
    pub(super) fn counting(billed_bytes: Arc<AtomicU64>) -> Self {
        Self { billed_bytes, ..Self::default() }
    }

    /// Makes this the handle on that socket.
    pub(super) fn attach(&self, socket: Box<dyn Socket>) -> Box<dyn Socket> {
        self.billed_bytes.fetch_add(billing::CONNECTION_BYTES, Ordering::Relaxed);
        Box::new(Attached { socket, wire: self.clone() })
    }

    pub(super) fn last_read(&self) -> Option<Instant> {
        self.state().last_read
    }

    /// Fails the connection at once. An orderly end would wait for a peer that is gone.
    pub(super) fn cut(&self) {
        let mut state = self.state();
        state.is_cut = true;
        state.waker.take().into_iter().for_each(Waker::wake);
    }

    fn count(&self, bytes: usize) {
        self.billed_bytes.fetch_add(billing::on_socket(bytes as u64), Ordering::Relaxed);
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("a panic ends the process")
    }
}

struct Attached {
    socket: Box<dyn Socket>,
    wire: Wire,
}

impl Attached {
    fn unless_cut(&mut self, cx: &Context<'_>) -> io::Result<Pin<&mut dyn Socket>> {
        let mut state = self.wire.state();
        if state.is_cut {
            return Err(ErrorKind::TimedOut.into());
        }
        state.waker.get_or_insert_with(|| cx.waker().clone()).clone_from(cx.waker());
        Ok(Pin::new(&mut *self.socket))
    }
}

impl AsyncRead for Attached {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        let outcome = self.unless_cut(cx)?.poll_read(cx, buffer);
        if buffer.filled().len() > before {
            self.wire.state().last_read = Some(Instant::now());
            self.wire.count(buffer.filled().len() - before);
        }
        outcome
    }
}

impl AsyncWrite for Attached {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let written = ready!(self.unless_cut(cx)?.poll_write(cx, bytes));
        Poll::Ready(written.inspect(|&bytes| self.wire.count(bytes)))
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let written = ready!(self.unless_cut(cx)?.poll_write_vectored(cx, slices));
        Poll::Ready(written.inspect(|&bytes| self.wire.count(bytes)))
    }

    fn is_write_vectored(&self) -> bool {
        self.socket.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.unless_cut(cx)?.poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.unless_cut(cx)?.poll_shutdown(cx)
    }
}
