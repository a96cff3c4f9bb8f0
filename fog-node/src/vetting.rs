//! Stands between a child's link and the core.

use std::sync::Arc;

use fogcep_proto::{Down, Refusal, Up};
use fogcep_trust::{Bulletin, Claims};
use tokio::sync::{mpsc, watch};
use tonic::{Request, Status, Streaming};

use super::certify::{Credentials, refused};

/// Checks what a child claims, and checks it again at each bulletin.
pub(super) struct Vetting {
    pub(super) child: String,
    claims: Claims,
    bulletins: watch::Receiver<Arc<Bulletin>>,
    outbox: mpsc::Sender<Vec<Down>>,
}

impl Vetting {
    /// For the link that this request begins. `outbox` leads to the child.
    pub(super) fn new<T>(
        credentials: &Credentials,
        request: &Request<T>,
        outbox: mpsc::Sender<Vec<Down>>,
    ) -> Result<Self, Status> {
        let (bulletins, child) = (credentials.identity.bulletins(), credentials.caller(request)?);
        let name = child.name.clone();
        let claims = Claims::new(credentials.identity.clone(), child);
        Ok(Self { child: name, claims, bulletins, outbox })
    }

    /// The next message that the core may believe; None when the child hangs up.
    pub(super) async fn next(&mut self, inbox: &mut Streaming<Up>) -> Result<Option<Up>, Status> {
        loop {
            let screened = tokio::select! {
                biased;
                Ok(()) = self.bulletins.changed() => self.claims.review(),
                message = inbox.message() => match message? {
                    Some(message) => self.claims.screen(message),
                    None => return Ok(None),
                },
            };
            match screened {
                Ok(None) => {}
                Ok(believed) => return Ok(believed),
                Err(why) => {
                    tracing::warn!(child = self.child, reason = %why, "refused a link");
                    _ = self.outbox.try_send(vec![Refusal { reason: why.to_string() }.into()]);
                    return Err(refused(why));
                }
            }
        }
    }
}
