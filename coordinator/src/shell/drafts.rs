//! The routes for writing rules: what there is, what is wrong with a draft, and what it would give.

use axum::Json;
use axum::extract::Path;
use axum::http::StatusCode;
use fogcep_formats::{NodeInfo, ResultRow};
use fogcep_language::{self as language, Errors};
use fogcep_model::Name;
use fogcep_model::columns::{Origin, Results};
use fogcep_node::Access::Read;
use fogcep_node::Failure;
use fogcep_recordings::{Input, Recording};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::api::{Apply, HistoryEntry, RuleFile};
use super::commands::change_of;
use super::openapi::Api;
use super::request::{Answer, Body, Core, not_found};
use super::worker::Worker;
use crate::core::catalog::listing::{Listing, Preview, Statement};
use crate::core::trial::{Deadline, Trial};
use crate::core::{Difference, Refused, Version};

const MAX_BODY_BYTES: usize = 16 << 20;
const MAX_SHOWN_RESULTS: usize = 200;
/// The name of a try-out's recording, of its node, and of the scope of its `AT` rules.
const TRY_OUT: &str = "try-out";

pub(super) fn add_routes(api: &mut Api) {
    api.add(Read, routes!(catalog));
    api.add(Read, routes!(source));
    api.add(Read, routes!(history));
    api.add(Read, routes!(version));
    api.add(Read, routes!(check)).body_limit = MAX_BODY_BYTES;
    api.add(Read, routes!(try_out)).body_limit = MAX_BODY_BYTES;
}

/// Each current statement, and what it reads
#[utoipa::path(get, path = "/v1/catalog", responses((status = OK, body = Listing)))]
async fn catalog(core: Core) -> Answer<Listing> {
    Ok(Json(core.call(|cloud| Listing::new(&cloud.catalog)).await?))
}

/// The current rules as one file
#[utoipa::path(get, path = "/v1/source", responses((status = OK, body = String)))]
async fn source(core: Core) -> Result<String, Failure> {
    Ok(core.call(|cloud| cloud.catalog.text()).await?)
}

/// The versions that can be rolled back to
#[utoipa::path(get, path = "/v1/history", responses((status = OK, body = Vec<HistoryEntry>)))]
async fn history(core: Core) -> Answer<Vec<HistoryEntry>> {
    let history = core.call(|cloud| cloud.catalog.history().to_vec()).await?;
    let entries = history.into_iter().map(|Version { number, time, cause, difference }| {
        HistoryEntry { version: number, time: time.to_string(), cause, difference }
    });
    Ok(Json(entries.collect()))
}

/// The statements of a version
#[utoipa::path(get, path = "/v1/history/{version}", params(("version" = String, Path)),
    responses((status = OK, body = Vec<Statement>)))]
async fn version(core: Core, Path(version): Path<String>) -> Answer<Vec<Statement>> {
    let unknown = || not_found(format!("no version `{version}` is kept"));
    let number = version.parse().map_err(|_| unknown())?;
    let kept = core.try_call(move |cloud| Statement::of_version(number, cloud.root.journal()));
    kept.await?.map(Json).ok_or_else(unknown)
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Draft {
    files: Vec<RuleFile>,
}

#[derive(Default, Serialize, ToSchema)]
struct Findings {
    /// If there are mistakes, the other fields are empty.
    mistakes: Vec<Mistake>,
    /// Why `apply` would refuse rules without a mistake.
    refusal: Option<String>,
    #[serde(flatten)]
    difference: Difference,
    /// The statements of the files.
    statements: Vec<Statement>,
    /// The streams whose events a try-out would take.
    streams: Vec<String>,
}

#[derive(Serialize, ToSchema)]
struct Mistake {
    file: String,
    start: Location,
    /// Just past the mistake.
    end: Location,
    message: String,
    help: Option<String>,
}

/// Lines and columns count from 1, and a column counts characters.
#[derive(Serialize, ToSchema)]
#[schema(as = Place)]
struct Location {
    line: usize,
    column: usize,
}

impl Mistake {
    fn new(mistake: &language::Mistake) -> Self {
        let location = |language::Location { line, column }| Location { line, column };
        Self {
            file: mistake.file().into(),
            start: location(mistake.start),
            end: location(mistake.end),
            message: mistake.message.clone(),
            help: mistake.help.clone(),
        }
    }
}

async fn preview(core: Core, files: Vec<RuleFile>) -> Result<Result<Preview, Errors>, Failure> {
    // The worker comes first, so that requests which wait for it hold no copy of the catalog.
    let worker = Worker::acquire().await?;
    let (catalog, cloud) = core.call(|it| (it.catalog.clone(), it.root.settings().clone())).await?;
    let change = change_of(Apply { files, ..Apply::default() })?;
    worker.run(move |_| Ok(Preview::new(&change, &catalog, &cloud))).await
}

/// The mistakes of rules, or the difference that they would make
#[utoipa::path(post, path = "/v1/check", request_body = Draft,
    responses((status = OK, body = Findings)))]
async fn check(core: Core, body: Body<Draft>) -> Answer<Findings> {
    Ok(Json(match preview(core, body?.0.files).await? {
        Ok(Preview { difference, refusal, statements, program }) => {
            let streams = program.streams.iter().filter(|stream| stream.intake().is_some());
            let streams = streams.map(|stream| stream.name.to_string()).collect();
            Findings { mistakes: Vec::new(), refusal, difference, statements, streams }
        }
        Err(errors) => {
            let mistakes = errors.mistakes().iter().map(Mistake::new).collect();
            Findings { mistakes, ..Findings::default() }
        }
    }))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct TryOut {
    files: Vec<RuleFile>,
    /// A recording, as `fogcep run` reads one.
    events: String,
    /// The stream of every row; without it each row shows its own.
    stream: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct Tried {
    events: u64,
    rejected: u64,
    /// Why the first few rows were rejected.
    reasons: Vec<String>,
    /// How many results the files' own rules gave.
    count: usize,
    /// The first of those results.
    #[schema(value_type = Vec<Object>)]
    results: Vec<Box<RawValue>>,
    problems: Vec<String>,
}

/// Run rules over given events, aside from the fleet
#[utoipa::path(post, path = "/v1/try", request_body = TryOut,
    responses((status = OK, body = Tried)))]
async fn try_out(core: Core, body: Body<TryOut>) -> Answer<Tried> {
    let TryOut { files, events, stream } = body?.0;
    let draft = preview(core, files).await?.map_err(Refused::Rules)?;
    let input = Input {
        stream: stream.map(Name::from),
        source: fogcep_recordings::Source::Memory {
            name: TRY_OUT.into(),
            content: events.into_bytes().into(),
        },
        origin: Origin::default(),
        node: NodeInfo { name: TRY_OUT.into(), ..NodeInfo::default() },
    };
    Worker::acquire().await?.run(move |deadline| run(&draft, input, deadline)).await.map(Json)
}

fn run(draft: &Preview, input: Input, deadline: Deadline) -> Result<Tried, Failure> {
    let unreadable = |error| Failure::new(StatusCode::UNPROCESSABLE_ENTITY, error);
    let program = draft.program.in_scope(&TRY_OUT.into());
    let mut recording = Recording::open(&program, &[input], &fogcep_recordings::Options::default())
        .map_err(unreadable)?;
    let (mut count, mut first) = (0, Vec::new());
    let mut trial = Trial::new(&program, deadline, |results: &Results| {
        if draft.declares(&results.events.stream) {
            count += results.ids.len();
            let rows = results.events.times.iter().zip(0..MAX_SHOWN_RESULTS);
            first.extend(rows.map(|(&time, row)| (time, ResultRow::new(results, row).to_json())));
            first.sort_by_key(|&(time, _)| time);
            first.truncate(MAX_SHOWN_RESULTS);
        }
    });
    while let Some(batch) = recording.next_batch().map_err(unreadable)? {
        trial.feed(batch)?;
    }
    let report = recording.report();
    let mut problems =
        report.last_time.map(|last| trial.end(last)).transpose()?.unwrap_or_default();
    problems.extend(program.rules.iter().filter_map(|rule| {
        Some(format!(
            "`{}` has {}, but here one copy sees all events",
            rule.name,
            rule.at.as_ref()?
        ))
    }));
    if report.unsubscribed > 0 {
        problems.push(format!("{} messages have a topic of no stream", report.unsubscribed));
    }
    let reasons =
        report.first_rejects.iter().map(|row| format!("line {}: {}", row.line, row.reason));
    Ok(Tried {
        events: report.events,
        rejected: report.rejected,
        reasons: reasons.collect(),
        count,
        results: first.into_iter().map(|(_, result)| result).collect(),
        problems,
    })
}
