//! The routes that change the rules or the nodes.

use std::time::{Duration, Instant};

use axum::extract::Path;
use axum::http::StatusCode;
use axum::{Extension, Json};
use base64::prelude::{BASE64_STANDARD, Engine};
use fogcep_language::SourceFile;
use fogcep_node::Access::Admin;
use fogcep_node::{Failure, http_url, node_name};
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::api::{Apply, Changed, MAX_APPLY_BYTES, Move, Rollback, Rollout, RuleFile};
use super::authority::FleetAuthority;
use super::openapi::Api;
use super::request::{Answer, Body, Core, Params, bad_request, poll};
use crate::core::{Applied, Change, Coordinator, NodeState, Refused, TableFile};

const ROLLOUT_TIMEOUT: Duration = Duration::from_secs(30);

pub(super) fn add_routes(api: &mut Api) {
    api.add(Admin, routes!(apply)).body_limit = MAX_APPLY_BYTES;
    api.add(Admin, routes!(rollback));
    api.add(Admin, routes!(remove));
    api.add(Admin, routes!(pause));
    api.add(Admin, routes!(resume));
    api.add(Admin, routes!(retire));
    api.add(Admin, routes!(move_node));
}

/// Add or change streams, tables and rules as one version
#[utoipa::path(post, path = "/v1/apply", request_body = Apply,
    responses((status = OK, body = Changed)))]
async fn apply(core: Core, body: Body<Apply>) -> Answer<Changed> {
    let change = change_of(body?.0)?;
    if change.dry_run {
        let applied = command(&core, move |cloud| cloud.apply(&change)).await?;
        return Ok(Json(Changed { applied, rollout: Rollout::default() }));
    }
    // A changed rule takes over at its stage's position, and a poll brings an idle stage up to now.
    poll(&core).await?;
    change_rules(&core, move |cloud| cloud.apply(&change)).await
}

pub(super) fn change_of(
    Apply { files, prune, since_seconds, dry_run }: Apply,
) -> Result<Change, Failure> {
    if files.is_empty() {
        return Err(bad_request("`files` is missing or empty"));
    }
    let since = since_seconds.map(|seconds| fogcep_model::Duration::from_seconds(seconds.into()));
    let mut change = Change { prune, since, dry_run, ..Change::default() };
    for RuleFile { name, text, tables } in files {
        for (path, encoded) in tables {
            let bytes = BASE64_STANDARD
                .decode(encoded)
                .map_err(|error| bad_request(format!("`{path}` is not base64: {error}")))?;
            change.tables.push(TableFile { source: name.clone(), path, bytes });
        }
        change.files.push(SourceFile { name, text });
    }
    Ok(change)
}

/// Remove a rule, stream or table that nothing else needs
#[utoipa::path(delete, path = "/v1/rules/{name}", params(("name" = String, Path)),
    responses((status = OK, body = Changed)))]
async fn remove(core: Core, Path(name): Path<String>) -> Answer<Changed> {
    change_rules(&core, move |cloud| cloud.remove(&[name.into()])).await
}

/// Make a new version that equals an earlier one
#[utoipa::path(post, path = "/v1/rollback", request_body = Rollback,
    responses((status = OK, body = Changed)))]
async fn rollback(core: Core, body: Body<Rollback>) -> Answer<Changed> {
    let Json(Rollback { version }) = body?;
    change_rules(&core, move |cloud| cloud.rollback(version)).await
}

/// Stop a rule where it is
#[utoipa::path(post, path = "/v1/rules/{name}/pause", params(("name" = String, Path)),
    responses((status = OK, body = Rollout)))]
async fn pause(core: Core, Path(rule): Path<String>) -> Answer<Rollout> {
    command(&core, move |cloud| cloud.pause(&rule)).await?;
    roll_out(&core).await
}

/// Let a paused rule catch up
#[utoipa::path(post, path = "/v1/rules/{name}/resume", params(("name" = String, Path)),
    responses((status = OK, body = Rollout)))]
async fn resume(core: Core, Path(rule): Path<String>) -> Answer<Rollout> {
    command(&core, move |cloud| cloud.resume(&rule)).await?;
    roll_out(&core).await
}

#[derive(Default, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct Retirement {
    /// Refuse the node even if the coordinator does not know its name.
    force: bool,
}

/// Stop waiting for a node, and refuse its certificate
#[utoipa::path(post, path = "/v1/nodes/{name}/retire", params(("name" = String, Path), Retirement),
    responses((status = OK, body = Rollout)))]
async fn retire(
    core: Core,
    Extension(fleet): Extension<FleetAuthority>,
    Path(node): Path<String>,
    query: Params<Retirement>,
) -> Answer<Rollout> {
    let is_forced = query?.force && node_name(&node).is_ok();
    // In a task of its own, a caller who hangs up cannot leave the node retired but still trusted.
    let done = tokio::spawn(retire_and_revoke(core, fleet, node, is_forced)).await;
    done.map_err(|error| Failure::new(StatusCode::INTERNAL_SERVER_ERROR, error))?
}

async fn retire_and_revoke(
    core: Core,
    fleet: FleetAuthority,
    node: String,
    is_forced: bool,
) -> Answer<Rollout> {
    let (name, revoked) = (node.clone(), node.clone());
    let retired = command(&core, move |cloud| cloud.retire(&node)).await;
    // An honest node answers the poll only after it has its last orders, and so has stopped.
    poll(&core).await?;
    let is_meant = retired.is_ok() || is_forced;
    let is_revoked = fleet.act(move |authority, now| match is_meant || authority.knows(&revoked) {
        true => authority.revoke_node(&revoked, now).map(|()| true),
        false => Ok(false),
    });
    if is_revoked.await? != Some(true) {
        retired?;
    } else {
        // The node may have joined during the poll, for the first time or again.
        _ = command(&core, move |cloud| cloud.retire(&name)).await;
    }
    roll_out(&core).await
}

/// Give a node another parent
#[utoipa::path(post, path = "/v1/nodes/{name}/move", params(("name" = String, Path)),
    request_body = Move, responses((status = OK, body = Rollout)))]
async fn move_node(core: Core, Path(node): Path<String>, body: Body<Move>) -> Answer<Rollout> {
    let Json(Move { mut to }) = body?;
    if to.contains("://") {
        to = http_url(&to).map_err(bad_request)?;
    }
    command(&core, move |cloud| cloud.move_node(&node, &to)).await?;
    roll_out(&core).await
}

async fn change_rules(
    core: &Core,
    change: impl FnOnce(&mut Coordinator) -> Result<Applied, Refused> + Send + 'static,
) -> Answer<Changed> {
    // New rules begin at their inputs' watermarks, which only the nodes know.
    poll(core).await?;
    let applied = command(core, change).await?;
    Ok(Json(Changed { applied, rollout: roll_out(core).await?.0 }))
}

/// Returns once the command is on disk.
async fn command<T: Send + 'static>(
    core: &Core,
    command: impl FnOnce(&mut Coordinator) -> Result<T, Refused> + Send + 'static,
) -> Result<T, Failure> {
    // A failure of the disk must end the process, before anything else is committed.
    let outcome = core.try_call(|cloud| match command(cloud) {
        Err(Refused::Store(error)) => Err(error),
        outcome => Ok(outcome),
    });
    Ok(outcome.await??)
}

/// Waits until every reachable node follows its current orders, or the time is up.
async fn roll_out(core: &Core) -> Answer<Rollout> {
    let behind = |cloud: &Coordinator| cloud.scheduler.behind(&cloud.membership, &cloud.root);
    let deadline = Instant::now() + ROLLOUT_TIMEOUT;
    loop {
        let left = deadline.saturating_duration_since(Instant::now());
        core.wait(left, move |cloud| behind(cloud).is_empty()).await;
        let rollout = core.call(move |cloud| {
            let away =
                cloud.nodes().into_iter().filter(|node| node.state == NodeState::Unreachable);
            Rollout { behind: behind(cloud), unreachable: away.map(|node| node.name).collect() }
        });
        let rollout = rollout.await?;
        // A node may have come back since the wait ended, and is waited for too.
        if rollout.behind.is_empty() || Instant::now() >= deadline {
            return Ok(Json(rollout));
        }
    }
}
