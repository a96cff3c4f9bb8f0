//! A child's link as its parent sees it. Each message is verified before it reaches the core.

use std::sync::Arc;

use fogcep_proto::{Down, Refusal, Up};
use fogcep_trust::{Bulletin, Claims};
use tokio::sync::{mpsc, watch};
use tonic::{Request, Status, Streaming};

use super::certify::{Credentials, refused};
use super::liveness::Liveness;

/// A child that has dialled in.
pub(super) struct Child {
    pub(super) inbox: Streaming<Up>,
    pub(super) outbox: mpsc::Sender<Vec<Down>>,
    pub(super) liveness: Arc<Liveness>,
    /// A node that runs with `--insecure` believes every message, and has no guard.
    pub(super) guard: Option<LinkGuard>,
}

/// Checks the names that a child claims to speak for, and checks them again at each new bulletin.
pub(super) struct LinkGuard {
    pub(super) child: String,
    claims: Claims,
    bulletins: watch::Receiver<Arc<Bulletin>>,
}

impl LinkGuard {
    /// A guard for the link that this request begins.
    pub(super) fn new<T>(credentials: &Credentials, request: &Request<T>) -> Result<Self, Status> {
        let (bulletins, child) = (credentials.identity.bulletins(), credentials.caller(request)?);
        let name = child.name.clone();
        let claims = Claims::new(credentials.identity.clone(), child);
        Ok(Self { child: name, claims, bulletins })
    }
}

impl Child {
    /// The next verified message, or `None` when the child hangs up.
    pub(super) async fn next(&mut self) -> Result<Option<Up>, Status> {
        let Self { inbox, liveness, .. } = self;
        let Some(guard) = &mut self.guard else { return liveness.next(inbox).await };
        loop {
            let screened = tokio::select! {
                biased;
                Ok(()) = guard.bulletins.changed() => guard.claims.review(),
                message = liveness.next(inbox) => match message? {
                    Some(message) => guard.claims.screen(message),
                    None => return Ok(None),
                },
            };
            match screened {
                Ok(None) => {}
                Ok(believed) => return Ok(believed),
                Err(why) => {
                    tracing::warn!(child = guard.child, reason = %why, "refused a link");
                    _ = self.outbox.try_send(vec![Refusal { reason: why.to_string() }.into()]);
                    return Err(refused(why));
                }
            }
        }
    }
}
