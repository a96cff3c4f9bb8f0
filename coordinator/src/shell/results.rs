//! The route that reads the stored results, oldest first.

use std::time::{Duration, Instant};

use axum::extract::Query;
use axum::http::header;
use axum::response::IntoResponse;
use fogcep_model::columns::Cursor;
use fogcep_node::Access::Read;
use fogcep_node::Failure;
use fogcep_node_core::ResultBatch;
use fogcep_proto::Stored;
use fogcep_store::Error;
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::api::ResultPage;
use super::openapi::Api;
use super::request::{Core, Params, bad_request};
use crate::core::{Coordinator, Refused};

const DEFAULT_LIMIT: usize = 1000;
const MAX_LIMIT: usize = 10_000;
const MAX_WAIT_SECONDS: u64 = 60;

#[derive(Clone, Default, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct Wanted {
    /// Only results with a greater cursor.
    #[param(value_type = u64)]
    after: Cursor,
    /// Only this rule's results.
    rule: Option<String>,
    /// At most this many: 1,000 by default, 10,000 at most.
    limit: Option<usize>,
    /// If there is none, wait this many seconds; 60 at most.
    wait: u64,
    #[param(ignore)]
    packed: bool,
}

pub(super) fn add_routes(api: &mut Api) {
    api.add(Read, routes!(results));
}

/// Stored results, oldest first, one on each line
#[utoipa::path(get, path = "/v1/results", params(Wanted),
    responses((status = OK, body = String, content_type = "application/x-ndjson")))]
async fn results(core: Core, wanted: Params<Wanted>) -> Result<impl IntoResponse, Failure> {
    let Query(wanted) = wanted?;
    let limit = wanted.limit.unwrap_or(DEFAULT_LIMIT);
    if !(1..=MAX_LIMIT).contains(&limit) || wanted.wait > MAX_WAIT_SECONDS {
        let message = format!("`limit` is 1 to {MAX_LIMIT}, and `wait` at most {MAX_WAIT_SECONDS}");
        return Err(bad_request(message));
    }
    let deadline = Instant::now() + Duration::from_secs(wanted.wait);
    let page = loop {
        let asked = wanted.clone();
        let page = core.try_call(move |cloud| page(cloud, &asked, limit)).await?;
        let page = page
            .ok_or_else(|| Refused::unknown("rule", wanted.rule.as_deref().unwrap_or_default()))?;
        let (left, seen) = (deadline.saturating_duration_since(Instant::now()), page.last_cursor);
        if !page.batches.is_empty() || left.is_zero() {
            break page;
        }
        core.wait(left, move |cloud| cloud.root.last_cursor() > seen).await;
    };
    if wanted.packed {
        return Ok(([(header::CONTENT_TYPE, "application/octet-stream")], page.to_bytes()));
    }
    let (rows, mut lines) = (page.batches.iter().flat_map(ResultBatch::rows), Vec::new());
    for row in rows.filter(|row| row.cursor > Some(wanted.after)).take(limit) {
        row.write_json(&mut lines);
        lines.push(b'\n');
    }
    Ok(([(header::CONTENT_TYPE, "application/x-ndjson")], lines))
}

/// There is no page of a rule that neither exists nor has left results.
fn page(
    cloud: &mut Coordinator,
    wanted: &Wanted,
    limit: usize,
) -> Result<Option<ResultPage>, Error> {
    let rule = wanted.rule.as_deref();
    if rule.is_some_and(|rule| cloud.catalog.program().rule(rule).is_none())
        && cloud.results(Cursor::START, rule, 1)?.is_empty()
    {
        return Ok(None);
    }
    let batches = cloud.results(wanted.after, rule, limit)?;
    let rules = cloud.catalog.program().rules.iter();
    let rules = rules.filter(|own| rule.is_none_or(|rule| *own.name == *rule));
    let columns = rules.flat_map(|rule| rule.fields.iter().map(|it| it.name.clone())).collect();
    Ok(Some(ResultPage { batches, last_cursor: cloud.root.last_cursor(), columns }))
}
