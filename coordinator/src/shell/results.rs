//! `GET /v1/results`.

use std::time::{Duration, Instant};

use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, State};
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use fogcep_node::{Access, Content, Failure, Handle, Route};
use fogcep_node_core::{Core, ResultBatch};
use fogcep_plan::versioned;
use fogcep_store::Error;
use serde::Deserialize;

use super::api::ResultPage;
use crate::core::Coordinator;

const DEFAULT_LIMIT: usize = 1000;
const MAX_LIMIT: usize = 10_000;
const MAX_WAIT_SECONDS: u64 = 60;

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Wanted {
    after: u64,
    rule: Option<String>,
    limit: Option<usize>,
    /// How many seconds to wait if there is no result yet.
    wait: u64,
    packed: bool,
}

pub(super) fn routes() -> Vec<Route<Coordinator>> {
    vec![
        Route::get("/v1/results", Access::Read, results)
            .about("Stored results, oldest first, one on each line")
            .query("after", "integer", "Only results with a greater cursor")
            .query("rule", "string", "Only this rule's")
            .query("limit", "integer", "At most this many: 1,000 by default, 10,000 at most")
            .query("wait", "integer", "If there is none, wait this many seconds; 60 at most")
            .gives(Content::of("application/x-ndjson")),
    ]
}

async fn results(
    State(core): State<Handle<Coordinator>>,
    wanted: Result<Query<Wanted>, QueryRejection>,
) -> Result<impl IntoResponse, Failure> {
    let Query(wanted) = wanted?;
    let limit = wanted.limit.unwrap_or(DEFAULT_LIMIT);
    if !(1..=MAX_LIMIT).contains(&limit) || wanted.wait > MAX_WAIT_SECONDS {
        let message = format!("`limit` is 1 to {MAX_LIMIT}, and `wait` at most {MAX_WAIT_SECONDS}");
        return Err(Failure::new(StatusCode::BAD_REQUEST, message));
    }
    let deadline = Instant::now() + Duration::from_secs(wanted.wait);
    let page = loop {
        let asked = wanted.clone();
        let page =
            core.try_call(move |cloud| page(cloud, &asked, limit)).await?.ok_or_else(|| {
                let rule = wanted.rule.as_deref().unwrap_or_default();
                Failure::new(StatusCode::NOT_FOUND, format!("the fleet has no rule `{rule}`"))
            })?;
        let (left, seen) = (deadline.saturating_duration_since(Instant::now()), page.last_cursor);
        if !page.emissions.is_empty() || left.is_zero() {
            break page;
        }
        core.wait(left, move |cloud| cloud.node().last_cursor() > seen).await;
    };
    if wanted.packed {
        return Ok((
            [(header::CONTENT_TYPE, "application/octet-stream")],
            versioned::encode(&page),
        ));
    }
    let (rows, mut lines) = (page.emissions.iter().flat_map(ResultBatch::rows), Vec::new());
    for row in rows.filter(|row| row.cursor > Some(wanted.after)).take(limit) {
        row.write_json(&mut lines);
        lines.push(b'\n');
    }
    Ok(([(header::CONTENT_TYPE, "application/x-ndjson")], lines))
}

/// None for a rule that neither exists nor has left results.
fn page(
    cloud: &mut Coordinator,
    wanted: &Wanted,
    limit: usize,
) -> Result<Option<ResultPage>, Error> {
    let rule = wanted.rule.as_deref();
    if rule.is_some_and(|rule| cloud.program().rule(rule).is_none())
        && cloud.results(0, rule, 1)?.is_empty()
    {
        return Ok(None);
    }
    let (mut emissions, mut after, mut count) = (Vec::new(), wanted.after, 0);
    // So that a page with fewer results than the limit is the last.
    while count < limit as u64
        && let more @ [_, ..] = &cloud.results(after, rule, limit)?[..]
    {
        for emission in more {
            count += emission.last_cursor() - after.max(emission.cursor - 1);
            after = emission.last_cursor();
        }
        emissions.extend_from_slice(more);
    }
    let rules =
        cloud.program().rules.iter().filter(|own| rule.is_none_or(|rule| *own.name == *rule));
    let fields = rules.flat_map(|rule| rule.fields.iter());
    Ok(Some(ResultPage {
        columns: fields.map(|field| field.name.clone()).collect(),
        emissions,
        last_cursor: cloud.node().last_cursor(),
    }))
}
