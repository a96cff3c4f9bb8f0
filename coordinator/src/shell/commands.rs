//! The routes that change something.

use std::fmt;
use std::time::{Duration, Instant};

use axum::extract::rejection::{JsonRejection, QueryRejection};
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::{Extension, Json};
use base64::prelude::{BASE64_STANDARD, Engine};
use fogcep_language::{Errors, SourceFile};
use fogcep_node::Access::Admin;
use fogcep_node::{Failure, Handle, Route, http_url, node_name};
use miette::{GraphicalReportHandler, GraphicalTheme, ReportHandler};
use serde::Deserialize;

use super::api::{Apply, Changed, MAX_APPLY_BYTES, Move, Rollback, Rollout, RuleFile};
use super::authority::Office;
use super::openapi::json;
use super::status;
use crate::core::{Applied, Change, Coordinator, NodeState, Refused, TableFile};

const ROLLOUT_TIMEOUT: Duration = Duration::from_secs(30);

type Core = State<Handle<Coordinator>>;
type Body<T> = Result<Json<T>, JsonRejection>;
type Answer<T> = Result<Json<T>, Failure>;

pub(super) fn routes(office: &Office) -> Vec<Route<Coordinator>> {
    vec![
        Route::post("/v1/apply", Admin, apply)
            .about("Add or change streams, tables and rules as one version")
            .takes(json::<Apply>())
            .gives(json::<Changed>())
            .body_limit(MAX_APPLY_BYTES),
        Route::post("/v1/rollback", Admin, rollback)
            .about("Make a new version that equals an earlier one")
            .takes(json::<Rollback>())
            .gives(json::<Changed>()),
        Route::delete("/v1/rules/{name}", Admin, remove)
            .about("Remove a rule, stream or table that nothing else needs")
            .gives(json::<Changed>()),
        Route::post("/v1/rules/{name}/pause", Admin, pause)
            .about("Stop a rule where it is")
            .gives(json::<Rollout>()),
        Route::post("/v1/rules/{name}/resume", Admin, resume)
            .about("Let a paused rule catch up")
            .gives(json::<Rollout>()),
        Route::post("/v1/nodes/{name}/retire", Admin, retire)
            .about("Stop waiting for a node, and refuse its certificate")
            .query("force", "boolean", "Refuse it even if the coordinator does not know its name")
            .gives(json::<Rollout>())
            .with(office.clone()),
        Route::post("/v1/nodes/{name}/move", Admin, move_node)
            .about("Give a node another parent")
            .takes(json::<Move>())
            .gives(json::<Rollout>()),
    ]
}

async fn apply(State(core): Core, body: Body<Apply>) -> Answer<Changed> {
    let change = change_of(body?.0)?;
    if change.dry_run {
        let applied = command(&core, move |cloud| cloud.apply(&change)).await?;
        return Ok(Json(Changed { applied, rollout: Rollout::default() }));
    }
    // A changed rule takes over where its stage stands, and a poll brings an idle one up to now.
    status::poll(&core).await?;
    change_rules(&core, move |cloud| cloud.apply(&change)).await
}

pub(super) fn change_of(
    Apply { files, prune, since_seconds, dry_run }: Apply,
) -> Result<Change, Failure> {
    if files.is_empty() {
        return Err(Failure::new(StatusCode::BAD_REQUEST, "`files` is missing or empty"));
    }
    let since = since_seconds.map(|seconds| fogcep_model::Duration::from_seconds(seconds.into()));
    let mut change = Change { prune, since, dry_run, ..Change::default() };
    for RuleFile { name, text, tables } in files {
        for (path, encoded) in tables {
            let bytes = BASE64_STANDARD.decode(encoded).map_err(|error| {
                Failure::new(StatusCode::BAD_REQUEST, format!("`{path}` is not base64: {error}"))
            })?;
            change.tables.push(TableFile { source: name.clone(), path, bytes });
        }
        change.files.push(SourceFile { name, text });
    }
    Ok(change)
}

async fn remove(State(core): Core, Path(name): Path<String>) -> Answer<Changed> {
    change_rules(&core, move |cloud| cloud.remove(&[name.into()])).await
}

async fn rollback(State(core): Core, body: Body<Rollback>) -> Answer<Changed> {
    let Json(Rollback { version }) = body?;
    change_rules(&core, move |cloud| cloud.rollback(version)).await
}

async fn pause(State(core): Core, Path(rule): Path<String>) -> Answer<Rollout> {
    command(&core, move |cloud| cloud.pause(&rule)).await?;
    roll_out(&core).await.map(Json)
}

async fn resume(State(core): Core, Path(rule): Path<String>) -> Answer<Rollout> {
    command(&core, move |cloud| cloud.resume(&rule)).await?;
    roll_out(&core).await.map(Json)
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Retirement {
    force: bool,
}

async fn retire(
    State(core): Core,
    Extension(office): Extension<Office>,
    Path(node): Path<String>,
    query: Result<Query<Retirement>, QueryRejection>,
) -> Answer<Rollout> {
    let is_forced = query?.force && node_name(&node).is_ok();
    // A task of its own, so that a caller who hangs up cannot leave the node retired and trusted.
    let done = tokio::spawn(retire_and_revoke(core, office, node, is_forced)).await;
    done.map_err(|error| Failure::new(StatusCode::INTERNAL_SERVER_ERROR, error))?
}

async fn retire_and_revoke(
    core: Handle<Coordinator>,
    office: Office,
    node: String,
    is_forced: bool,
) -> Answer<Rollout> {
    let (name, revoked) = (node.clone(), node.clone());
    let retired = command(&core, move |cloud| cloud.retire(&node)).await;
    // An honest node answers the poll after its last orders, by which it takes in no more.
    status::poll(&core).await?;
    let is_meant = retired.is_ok() || is_forced;
    let is_revoked =
        office.act(move |authority, now| match is_meant || authority.knows(&revoked) {
            true => authority.revoke_node(&revoked, now).map(|()| true),
            false => Ok(false),
        });
    if is_revoked.await? != Some(true) {
        retired?;
    } else {
        // It may have joined in that second, for the first time or anew.
        _ = command(&core, move |cloud| cloud.retire(&name)).await;
    }
    roll_out(&core).await.map(Json)
}

async fn move_node(
    State(core): Core,
    Path(node): Path<String>,
    body: Body<Move>,
) -> Answer<Rollout> {
    let Json(Move { mut to }) = body?;
    if to.contains("://") {
        to = http_url(&to).map_err(|mistake| Failure::new(StatusCode::BAD_REQUEST, mistake))?;
    }
    command(&core, move |cloud| cloud.move_node(&node, &to)).await?;
    roll_out(&core).await.map(Json)
}

async fn change_rules(
    core: &Handle<Coordinator>,
    change: impl FnOnce(&mut Coordinator) -> Result<Applied, Refused> + Send + 'static,
) -> Answer<Changed> {
    // New rules begin at their inputs' progress, which only the nodes know.
    status::poll(core).await?;
    let applied = command(core, change).await?;
    Ok(Json(Changed { applied, rollout: roll_out(core).await? }))
}

/// Returns once the command is on disk.
async fn command<T: Send + 'static>(
    core: &Handle<Coordinator>,
    command: impl FnOnce(&mut Coordinator) -> Result<T, Refused> + Send + 'static,
) -> Result<T, Failure> {
    let outcome = core.try_call(|cloud| match command(cloud) {
        Ok(done) => Ok(Ok(done)),
        Err(Refused::Store(error)) => Err(error),
        Err(Refused::Rules(errors)) => Ok(Err(bad_rules(&errors))),
        Err(why @ Refused::Unknown { .. }) => Ok(Err(Failure::new(StatusCode::NOT_FOUND, why))),
        Err(why @ Refused::Impossible(_)) => Ok(Err(Failure::new(StatusCode::CONFLICT, why))),
    });
    outcome.await?
}

pub(super) fn bad_rules(errors: &Errors) -> Failure {
    let handler = GraphicalReportHandler::new_themed(GraphicalTheme::none()).with_wrap_lines(false);
    let marked = fmt::from_fn(|f| handler.debug(errors, f)).to_string();
    Failure::new(StatusCode::UNPROCESSABLE_ENTITY, errors).with("marked", marked)
}

async fn roll_out(core: &Handle<Coordinator>) -> Result<Rollout, Failure> {
    let deadline = Instant::now() + ROLLOUT_TIMEOUT;
    loop {
        let left = deadline.saturating_duration_since(Instant::now());
        core.wait(left, |cloud| cloud.behind().is_empty()).await;
        let rollout = core.call(|cloud| {
            let away =
                cloud.nodes().into_iter().filter(|node| node.state == NodeState::Unreachable);
            Rollout { behind: cloud.behind(), unreachable: away.map(|node| node.name).collect() }
        });
        let rollout = rollout.await?;
        // A node may have come back between the wait and the look, and gets its time too.
        if rollout.behind.is_empty() || Instant::now() >= deadline {
            return Ok(rollout);
        }
    }
}
