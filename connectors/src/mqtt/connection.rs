//! One connection to a broker.

use std::io::{self, ErrorKind};
use std::time::Duration;

use bytes::BytesMut;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::{Instant, sleep_until, timeout};

use super::Broker;
use super::frames::{Frames, malformed};
use super::packets::{KEEP_ALIVE_SECONDS, Reply, Request, Terms, Version};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// A broker that is pinged and says nothing for this long is gone.
const LONGEST_SILENCE: Duration = Duration::from_secs(15);
const READ_BYTES: usize = 64 << 10;

pub(super) struct Connection {
    pub(super) version: Version,
    pub(super) terms: Terms,
    socket: TcpStream,
    frames: Frames,
    unsent: BytesMut,
    last_packet: u16,
    last_ping: Instant,
    last_heard: Instant,
}

impl Connection {
    pub(super) async fn open(broker: &Broker, client: &str, persistent: bool) -> io::Result<Self> {
        let connect = Request::Connect { client, login: broker.login.as_ref(), persistent };
        let attempts = async {
            // An old broker should say that it does not know version 5, but many just hang up.
            match Self::open_in(Version::V5, broker, connect).await {
                Err(error) if is_hang_up(&error) || error.kind() == ErrorKind::Unsupported => {
                    Self::open_in(Version::V311, broker, connect).await
                }
                outcome => outcome,
            }
        };
        timeout(CONNECT_TIMEOUT, attempts).await.map_err(|_| silence())?
    }

    async fn open_in(version: Version, broker: &Broker, connect: Request<'_>) -> io::Result<Self> {
        let socket = TcpStream::connect(&broker.host_and_port).await?;
        socket.set_nodelay(true)?;
        let mut connection = Self {
            version,
            terms: Terms::default(),
            socket,
            frames: Frames::default(),
            unsent: BytesMut::new(),
            last_packet: 0,
            last_ping: Instant::now(),
            last_heard: Instant::now(),
        };
        connection.send(connect)?;
        match connection.exchange(true).await? {
            Reply::Connected(terms) => Ok(Self { terms, ..connection }),
            Reply::WrongVersion => {
                Err(io::Error::new(ErrorKind::Unsupported, "it speaks neither MQTT 5 nor 3.1.1"))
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
        self.version.write(request, &mut self.unsent)
    }

    /// Sends what is queued, keeps the connection alive, and returns the broker's next packet.
    /// Without `has_room` it reads nothing, which pushes back on the broker. Safe to cancel.
    pub(super) async fn exchange(&mut self, has_room: bool) -> io::Result<Reply> {
        loop {
            if !has_room {
                self.last_heard = Instant::now();
            } else if let Some(frame) = self.frames.next()? {
                return self.version.read(frame);
            }
            if self.frames.unread.capacity() - self.frames.unread.len() < READ_BYTES / 8 {
                self.frames.unread.reserve(READ_BYTES);
            }
            let next_ping = self.last_ping + self.ping_interval();
            let (mut reader, mut writer) = self.socket.split();
            tokio::select! {
                biased;
                written = writer.write_buf(&mut self.unsent), if !self.unsent.is_empty() => {
                    written?;
                }
                () = sleep_until(next_ping) => {
                    self.last_ping = Instant::now();
                    self.send(Request::Ping)?;
                }
                read = reader.read_buf(&mut self.frames.unread), if has_room => {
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

fn is_hang_up(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset)
}

fn silence() -> io::Error {
    io::Error::new(ErrorKind::TimedOut, "it does not answer")
}
