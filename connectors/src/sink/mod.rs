//! What a node asks of a sink, and the kinds that there are.

mod courier;
mod email;
mod file;
mod http;
#[cfg(feature = "cloud")]
mod postgres;
mod settings;

use std::fmt::Display;
use std::time::Duration;

use fogcep_formats::Parcel;

pub use self::courier::{Courier, News};
pub use self::settings::Home;
pub(crate) use self::settings::in_key;

/// The longest that a server may take over one attempt.
const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(30);
/// A connection that is unused for this long is closed, before a router forgets it.
const IDLE_TIMEOUT: Duration = Duration::from_secs(20);

/// A place that results are sent to.
pub(crate) trait Sink: Send + 'static {
    /// Makes one attempt, which must end in bounded time, and gives the outcomes of one or more of
    /// the first parcels. A parcel whose acknowledgement is lost is delivered again.
    fn deliver(
        &mut self,
        parcels: &[Parcel],
    ) -> impl Future<Output = Result<Vec<Outcome>, Outage>> + Send;

    /// Keeps a connection alive between deliveries. It may be cancelled at any moment.
    fn idle(&mut self) -> impl Future<Output = ()> + Send {
        std::future::ready(())
    }
}

/// The other side has acknowledged a parcel, or never will, for this reason.
pub(crate) type Outcome = Result<(), String>;

/// Why an attempt settled nothing. A later one may.
#[derive(Debug, thiserror::Error)]
#[error("{reason}")]
pub(crate) struct Outage {
    reason: String,
    /// How long the other side asks to be left alone.
    retry_after: Duration,
    /// The other side is there, so the first parcel itself may be the cause.
    suspects_parcel: bool,
}

impl Outage {
    /// The reason is shown in the status, so it must hold no secret.
    pub(crate) fn new(reason: impl Display) -> Self {
        Self { reason: reason.to_string(), retry_after: Duration::ZERO, suspects_parcel: false }
    }

    /// One that may be the first parcel's fault. If it keeps coming, that parcel is set aside.
    pub(crate) fn suspecting_parcel(reason: impl Display) -> Self {
        Self { suspects_parcel: true, ..Self::new(reason) }
    }

    pub(crate) fn at(self, place: impl Display) -> Self {
        Self { reason: format!("{place}: {}", self.reason), ..self }
    }
}

async fn in_time<T>(attempt: impl Future<Output = Result<T, Outage>>) -> Result<T, Outage> {
    let silence = |_| Outage::new(format!("no answer within {} s", ATTEMPT_TIMEOUT.as_secs()));
    tokio::time::timeout(ATTEMPT_TIMEOUT, attempt).await.map_err(silence)?
}
