//! What the handlers of all routes share.

use std::fmt;
use std::time::Duration;

use axum::Json;
use axum::extract::rejection::{JsonRejection, QueryRejection};
use axum::extract::{Query, State};
use axum::http::StatusCode;
use fogcep_node::{Failure, Handle, Stopped};
use miette::{GraphicalReportHandler, GraphicalTheme, ReportHandler};

use crate::core::{Coordinator, Refused};

/// A node that takes longer to answer a poll is shown by its last report.
const POLL_TIMEOUT: Duration = Duration::from_secs(1);

pub(super) type Core = State<Handle<Coordinator>>;
pub(super) type Body<T> = Result<Json<T>, JsonRejection>;
pub(super) type Params<T> = Result<Query<T>, QueryRejection>;
pub(super) type Answer<T> = Result<Json<T>, Failure>;

pub(super) fn bad_request(message: impl ToString) -> Failure {
    Failure::new(StatusCode::BAD_REQUEST, message)
}

pub(super) fn not_found(message: impl ToString) -> Failure {
    Failure::new(StatusCode::NOT_FOUND, message)
}

pub(super) fn conflict(message: impl ToString) -> Failure {
    Failure::new(StatusCode::CONFLICT, message)
}

impl From<Refused> for Failure {
    fn from(refused: Refused) -> Self {
        match refused {
            Refused::Unknown { .. } => not_found(refused),
            Refused::Impossible(_) => conflict(refused),
            Refused::Store(_) => Self::new(StatusCode::INTERNAL_SERVER_ERROR, refused),
            Refused::Rules(errors) => {
                let plain = GraphicalReportHandler::new_themed(GraphicalTheme::none());
                let plain = plain.with_wrap_lines(false);
                let marked = fmt::from_fn(|f| plain.debug(&errors, f)).to_string();
                Self::new(StatusCode::UNPROCESSABLE_ENTITY, errors).with("marked", marked)
            }
        }
    }
}

/// Collects fresh reports, which costs every link a few packets.
pub(super) async fn poll(core: &Core) -> Result<(), Stopped> {
    core.call(Coordinator::poll_fleet).await?;
    await_reports(core).await;
    Ok(())
}

async fn await_reports(core: &Core) {
    core.wait(POLL_TIMEOUT, |cloud| cloud.membership.reports.is_complete(&cloud.root)).await;
}

/// Answers with what `view` sees in the reports that watched nodes send by themselves. It is for
/// routes that are read again and again.
pub(super) async fn watched<T: Send + 'static>(
    core: &Core,
    is_fresh: bool,
    view: fn(&Coordinator) -> T,
) -> Answer<T> {
    if core.call(move |cloud| cloud.watch_fleet(is_fresh)).await? {
        await_reports(core).await;
    }
    Ok(Json(core.call(move |cloud| view(cloud)).await?))
}

/// Collects fresh reports, and then answers with what `view` sees.
pub(super) async fn polled<T: Send + 'static>(
    core: &Core,
    view: fn(&Coordinator) -> T,
) -> Answer<T> {
    poll(core).await?;
    Ok(Json(core.call(move |cloud| view(cloud)).await?))
}
