//! One connection to an MQTT broker: the greeting, the keep-alive and the exchange of packets.

use std::io::{self, ErrorKind};
use std::time::Duration;

use bytes::BytesMut;
use tokio::io::{AsyncReadExt, AsyncWriteExt, ReadHalf, WriteHalf};
use tokio::time::{Instant, sleep_until, timeout};

use super::Broker;
use super::frames::{Frames, malformed};
use super::packets::{KEEP_ALIVE_SECONDS, Reply, Request, Terms, Version};
use crate::net::{self, Socket};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// A broker that is pinged and says nothing for this long is gone.
const LONGEST_SILENCE: Duration = Duration::from_secs(15);
const READ_BYTES: usize = 64 << 10;

pub(super) struct Connection {
    pub(super) version: Version,
    pub(super) terms: Terms,
    reader: ReadHalf<Box<dyn Socket>>,
    writer: WriteHalf<Box<dyn Socket>>,
    frames: Frames,
    unsent: BytesMut,
    is_flushed: bool,
    last_packet: u16,
    last_ping: Instant,
    last_heard: Instant,
}

impl Connection {
    pub(super) async fn open(broker: &Broker, client: &str, persistent: bool) -> io::Result<Self> {
        let connect = Request::Connect { client, login: broker.login.as_ref(), persistent };
        let attempts = async {
            if let Some(version) = broker.version {
                return Self::open_in(version, broker, connect).await;
            }
            // An old broker should say that it does not know version 5, but many just hang up.
            match Self::open_in(Version::V5, broker, connect).await {
                Err(error) if is_hang_up(&error) || error.kind() == ErrorKind::Unsupported => {
                    Self::open_in(Version::V311, broker, connect).await
                }
                outcome => outcome,
            }
        };
        match timeout(CONNECT_TIMEOUT, attempts).await.map_err(|_| silence())? {
            Err(error) if is_hang_up(&error) => Err(io::Error::other(match broker.tls {
                Some(_) => "it hung up at once; it may want a client certificate",
                None => "it hung up at once; if that port is for TLS, write mqtts://",
            })),
            outcome => outcome,
        }
    }

    async fn open_in(version: Version, broker: &Broker, connect: Request<'_>) -> io::Result<Self> {
        let mut socket = net::connect(&broker.host, broker.port).await?;
        if let Some(tls) = broker.tls.clone() {
            socket =
                Box::new(net::secure(socket, &broker.host, tls).await.map_err(io::Error::other)?);
        }
        let (reader, writer) = tokio::io::split(socket);
        let mut connection = Self {
            version,
            terms: Terms::default(),
            reader,
            writer,
            frames: Frames::default(),
            unsent: BytesMut::new(),
            is_flushed: true,
            last_packet: 0,
            last_ping: Instant::now(),
            last_heard: Instant::now(),
        };
        connection.send(connect)?;
        match connection.exchange(true).await? {
            Reply::Connected(terms) => Ok(Self { terms, ..connection }),
            Reply::WrongVersion => {
                let cause = format!("it does not speak MQTT {version}");
                Err(io::Error::new(ErrorKind::Unsupported, cause))
            }
            _ => Err(malformed("it did not answer the greeting")),
        }
    }

    pub(super) fn next_packet(&mut self) -> u16 {
        self.last_packet = self.last_packet.checked_add(1).unwrap_or(1);
        self.last_packet
    }

    /// Queues a packet for the next [`Self::exchange`].
    pub(super) fn send(&mut self, request: Request) -> io::Result<()> {
        self.is_flushed = false;
        self.version.write(request, &mut self.unsent)
    }

    /// The broker's next packet, if that has been read already.
    pub(super) fn received(&mut self) -> io::Result<Option<Reply>> {
        self.frames.next()?.map(|frame| self.version.read(frame)).transpose()
    }

    /// Sends what is queued, keeps the connection alive, and returns the broker's next packet.
    /// Without `has_room` it reads nothing, which pushes back on the broker. Safe to cancel.
    pub(super) async fn exchange(&mut self, has_room: bool) -> io::Result<Reply> {
        loop {
            if !has_room {
                self.last_heard = Instant::now();
            } else if let Some(reply) = self.received()? {
                return Ok(reply);
            }
            if self.frames.unread.capacity() - self.frames.unread.len() < READ_BYTES / 8 {
                self.frames.unread.reserve(READ_BYTES);
            }
            let next_ping = self.last_ping + self.ping_interval();
            tokio::select! {
                biased;
                written = write_out(&mut self.writer, &mut self.unsent), if !self.is_flushed => {
                    written?;
                    self.is_flushed = true;
                }
                () = sleep_until(next_ping) => {
                    self.last_ping = Instant::now();
                    self.send(Request::Ping)?;
                }
                read = self.reader.read_buf(&mut self.frames.unread), if has_room => {
                    if read? == 0 {
                        return Err(io::Error::new(ErrorKind::UnexpectedEof, "it hung up"));
                    }
                    self.last_heard = Instant::now();
                }
                () = sleep_until(self.last_heard + LONGEST_SILENCE) => return Err(silence()),
            }
        }
    }

    fn ping_interval(&self) -> Duration {
        let demanded = self.terms.keep_alive_seconds.filter(|&seconds| seconds > 0);
        Duration::from_secs(demanded.unwrap_or(u16::MAX).min(KEEP_ALIVE_SECONDS).into()) / 2
    }
}

/// Writes and flushes the queued bytes. Cancelling the future loses none of them.
async fn write_out(
    writer: &mut WriteHalf<Box<dyn Socket>>,
    unsent: &mut BytesMut,
) -> io::Result<()> {
    writer.write_all_buf(unsent).await?;
    writer.flush().await
}

fn is_hang_up(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset)
}

fn silence() -> io::Error {
    io::Error::new(ErrorKind::TimedOut, "it does not answer")
}
