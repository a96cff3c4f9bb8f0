//! A secure link to a parent, which also renews the node's certificate and fetches bulletins.

use std::sync::Arc;
use std::time::Duration;

use anyhow::bail;
use fogcep_proto::{Down, Known, MAX_MESSAGE_BYTES, PROTOCOL, Posting, Up, up};
use fogcep_trust::{Error, Refusal, tls};
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep_until};
use tokio_stream::{Stream, StreamExt};
use tonic::transport::Channel;
use tonic::{Code, Status, Streaming};

use super::certify::{Credentials, apply};
use super::dial::{Dialler, reason};
use super::wire::Wire;
use crate::grpc::fleet_client::FleetClient;
use crate::grpc::trust_client::TrustClient;

const RENEWAL_RETRY: Duration = Duration::from_secs(60);
const RENEWED: &str = "it links again under its new certificate";

/// Begins a link, on which `queued` is sent.
pub(super) async fn open(
    channel: Channel,
    queued: impl Stream<Item = Up> + Send + 'static,
) -> Result<Streaming<Down>, Status> {
    let mut client = FleetClient::new(channel).max_decoding_message_size(MAX_MESSAGE_BYTES);
    Ok(client.link(queued).await?.into_inner())
}

/// A connection to a parent whose certificate is neither revoked nor expired.
pub(super) struct Uplink {
    credentials: Arc<Credentials>,
    channel: Arc<Channel>,
    parent: String,
}

impl Uplink {
    pub(super) async fn dial(
        credentials: Arc<Credentials>,
        dialler: &Dialler,
        url: &str,
        wire: &Wire,
    ) -> anyhow::Result<Self> {
        let own = credentials.identity.clone();
        let (channel, shown) =
            dialler.secure(url, tls::for_link(own.pin(), Some(&own)), wire).await?;
        let parent = own.recognise(&shown)?;
        let uplink = Self { credentials, channel: Arc::new(channel), parent: parent.name.clone() };
        // The last bulletin may be from a time when the coordinator's clock was far ahead. A
        // renewal brings the newest.
        if let Err(Refusal::Expired(_)) = own.bulletin().judge(&parent) {
            _ = uplink.renew().await;
        }
        match own.bulletin().judge(&parent) {
            Err(Refusal::Revoked(name)) => bail!("`{name}` was retired or replaced"),
            judged => Ok(judged.map(|()| uplink)?),
        }
    }

    /// Like [`open`], and signs this node's entry in each list of members that it sends.
    pub(super) async fn open(
        &self,
        queued: impl Stream<Item = Up> + Send + 'static,
    ) -> anyhow::Result<Streaming<Down>> {
        let (credentials, parent) = (self.credentials.clone(), self.parent.clone());
        let channel = Arc::downgrade(&self.channel);
        let sealed = queued.map(move |mut message| {
            // Members are sent only to the current parent, and not to a backup that is merely
            // probed.
            if let Some(up::Body::Members(members)) = &mut message.body {
                credentials.identity.vouch(members, &parent);
                credentials.set_uplink(channel.clone());
            }
            message
        });
        match open(Channel::clone(&self.channel), sealed).await {
            Err(expired) if expired.code() == Code::Unauthenticated => {
                self.renew().await?;
                bail!(RENEWED)
            }
            opened => Ok(opened?),
        }
    }

    /// Stores the parent's bulletins, and renews the certificate when that is due. The link must
    /// end when this function returns.
    pub(super) async fn keep_up(&self) -> anyhow::Result<()> {
        let identity = &self.credentials.identity;
        let mut client = TrustClient::new(Channel::clone(&self.channel));
        let known = Known { serial: identity.bulletin().serial, protocol: PROTOCOL };
        let (mut postings, mut next_try) =
            (client.follow(known).await?.into_inner(), Instant::now());
        loop {
            tokio::select! {
                posting = postings.message() => match posting? {
                    Some(posting) => self.take(posting).await?,
                    None => return Ok(()),
                },
                () = sleep_until(next_try), if identity.is_due() => {
                    if let Err(error) = self.renew().await {
                        tracing::warn!(reason = reason(&error), "cannot renew its certificate yet");
                    } else if !identity.is_due() {
                        bail!(RENEWED);
                    }
                    next_try = Instant::now() + RENEWAL_RETRY;
                }
            }
        }
    }

    async fn renew(&self) -> anyhow::Result<()> {
        let identity = self.credentials.identity.clone();
        let grant = apply(Channel::clone(&self.channel), identity.renewal()).await?;
        Ok(spawn_blocking(move || identity.renew(grant)).await??)
    }

    async fn take(&self, Posting { bulletin }: Posting) -> anyhow::Result<()> {
        // A parent of protocol 1 posts none that can be read. Its `Refusal` ends the link.
        let Some(bulletin) = bulletin else { return Ok(()) };
        let identity = self.credentials.identity.clone();
        match spawn_blocking(move || identity.take_bulletin(bulletin)).await? {
            Err(error @ Error::File { .. }) => tracing::error!(%error, "cannot store a bulletin"),
            taken => taken?,
        }
        Ok(())
    }
}
