//! The `Trust` service. Applications for certificates go up the tree. Certificates come down, and
//! so do bulletins, which are the coordinator's signed lists of tokens and revocations.

use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use fogcep_node_core::check_name;
use fogcep_plan::MAX_DEPTH;
use fogcep_proto::{Application, Grant, Known, PROTOCOL, Posting, check_protocol};
use fogcep_trust::{Certificate, Error, Identity, Refusal};
use tokio::sync::{Semaphore, mpsc};
use tokio::task::spawn_blocking;
use tokio::time::timeout;
use tokio_stream::wrappers::ReceiverStream;
use tonic::transport::Channel;
use tonic::{Request, Response, Status};

use super::server::Peer;
use crate::grpc::trust_client::TrustClient;
use crate::grpc::trust_server::{Trust, TrustServer};

/// Anybody can send an application, so each is small, and few are under way at a time.
const MAX_APPLICATION_BYTES: usize = 4096;
const MAX_APPLICATIONS: usize = 8;
const APPLICATION_TIMEOUT: Duration = Duration::from_secs(10);

/// The fleet's certificate authority, which only the coordinator has. Its methods may block.
pub trait Registrar: Send + Sync {
    /// Opens the authority, once the data folder is locked, and gives the coordinator's own
    /// identity.
    fn open(&self) -> anyhow::Result<Arc<Identity>>;

    /// Enrols a node, or renews its certificate.
    fn certify(&self, application: &Application) -> Result<Grant, Error>;
}

/// A node's identity, and its way to the authority.
pub(super) struct Credentials {
    pub(super) identity: Arc<Identity>,
    registrar: Option<Arc<dyn Registrar>>,
    /// The connection to the parent, for as long as that link lasts.
    uplink: Mutex<Weak<Channel>>,
    applications: Semaphore,
}

impl Credentials {
    pub(super) fn new(identity: Arc<Identity>, registrar: Option<Arc<dyn Registrar>>) -> Arc<Self> {
        let (uplink, applications) = (Mutex::default(), Semaphore::new(MAX_APPLICATIONS));
        Arc::new(Self { identity, registrar, uplink, applications })
    }

    pub(super) fn set_uplink(&self, channel: Weak<Channel>) {
        *self.uplink.lock().expect("a panic ends the process") = channel;
    }

    /// The certificate of the node that made a request, unless it is revoked or has expired. The
    /// status `Unauthenticated` tells that node to renew its certificate.
    pub(super) fn caller<T>(&self, request: &Request<T>) -> Result<Certificate, Status> {
        let shown = request.extensions().get::<Peer>().and_then(|peer| peer.certificate.as_ref());
        let shown = shown.ok_or(Status::permission_denied("only an enrolled node may link"))?;
        let node = self.identity.recognise(shown).map_err(refused)?;
        self.identity.bulletin().judge(&node).map_err(refused)?;
        Ok(node)
    }

    async fn pass_on(&self, mut application: Application) -> Result<Grant, Status> {
        let _turn = self.applications.acquire().await;
        if let Some(registrar) = self.registrar.clone() {
            let certified = spawn_blocking(move || registrar.certify(&application)).await;
            return certified.map_err(|_| Status::unavailable("it is stopping"))?.map_err(failed);
        }
        application.hops = application.hops.saturating_add(1);
        let uplink = self.uplink.lock().expect("a panic ends the process").upgrade();
        match uplink.filter(|_| application.hops as usize <= MAX_DEPTH) {
            Some(uplink) => apply(Channel::clone(&uplink), application).await,
            None => Err(Status::unavailable("this relay does not reach the coordinator")),
        }
    }
}

pub(super) async fn apply(channel: Channel, application: Application) -> Result<Grant, Status> {
    let answer = timeout(APPLICATION_TIMEOUT, TrustClient::new(channel).certify(application)).await;
    Ok(answer.map_err(|_| Status::unavailable("no answer in time"))??.into_inner())
}

pub(super) fn refused(refusal: Refusal) -> Status {
    match refusal {
        Refusal::Expired(_) => Status::unauthenticated(refusal.to_string()),
        _ => Status::permission_denied(refusal.to_string()),
    }
}

fn failed(error: Error) -> Status {
    match error {
        Error::Refused(refusal) => refused(refusal),
        Error::File { .. } => {
            tracing::error!(%error, "cannot issue a certificate");
            Status::unavailable("the coordinator cannot issue certificates; its log says why")
        }
    }
}

pub(super) fn service(credentials: Arc<Credentials>) -> TrustServer<Credentials> {
    TrustServer::from_arc(credentials).max_decoding_message_size(MAX_APPLICATION_BYTES)
}

#[tonic::async_trait]
impl Trust for Credentials {
    type FollowStream = ReceiverStream<Result<Posting, Status>>;

    async fn certify(&self, request: Request<Application>) -> Result<Response<Grant>, Status> {
        let Application { name, protocol, .. } = request.get_ref();
        let checked = check_protocol(&self.identity.name(), name, (*protocol).max(1));
        check_name(name).and(checked).map_err(Status::permission_denied)?;
        let grant = timeout(APPLICATION_TIMEOUT, self.pass_on(request.into_inner())).await;
        grant.map_err(|_| Status::unavailable("too many nodes are enrolling"))?.map(Response::new)
    }

    async fn follow(
        &self,
        request: Request<Known>,
    ) -> Result<Response<Self::FollowStream>, Status> {
        let (child, mut bulletins) = (self.caller(&request)?, self.identity.bulletins());
        let Known { serial, protocol } = request.into_inner();
        let (postings, queued) = mpsc::channel(1);
        tokio::spawn(async move {
            loop {
                let bulletin = bulletins.borrow_and_update().clone();
                if let Err(refusal) = bulletin.judge(&child) {
                    _ = postings.send(Err(refused(refusal))).await;
                    return;
                } else if protocol == PROTOCOL
                    && bulletin.serial > serial
                    && bulletin.sealed.is_some()
                {
                    _ = postings.send(Ok(Posting { bulletin: bulletin.sealed.clone() })).await;
                }
                tokio::select! {
                    Ok(()) = bulletins.changed() => {}
                    () = postings.closed() => return,
                }
            }
        });
        Ok(Response::new(ReceiverStream::new(queued)))
    }
}
