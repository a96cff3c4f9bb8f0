//! The coordinator as a process: a node's shell, with the `/v1` routes beside a node's.

pub mod api;
mod authority;
pub mod backup;
mod commands;
mod console;
mod drafts;
mod events;
mod journals;
mod matches;
mod metrics;
mod openapi;
mod overview;
mod results;
mod search;
mod sinks;
mod status;
mod tokens;
mod trial;

use std::ffi::OsString;
use std::process::ExitCode;
use std::sync::Arc;

use clap::{CommandFactory, Parser};
use fogcep_node::{self as shell, CertificateSource, Options, Role, Route, Start};
use fogcep_plan::CLOUD;
use fogcep_planner::Strategy;
use fogcep_store::SledIndex;

pub use self::authority::ADMIN_TOKEN_FILE;
use self::authority::Office;
use crate::core::{Coordinator, Settings};

/// Where it listens unless it is told.
pub const DEFAULT_PORT: u16 = 7400;
const INDEX_FOLDER: &str = "index";

/// Run the root of a fleet, which holds the rules and the results
#[derive(Parser)]
#[command(name = "fogcep coordinator", version, after_help = shell::AFTER_HELP)]
struct Arguments {
    #[command(flatten)]
    options: Options,
    /// What nodes send: auto (as little as is sound), filter (all that passes one), central (all)
    #[arg(long, env = "FOGCEP_STRATEGY", default_value = "auto")]
    strategy: Strategy,
    #[command(flatten)]
    authority: authority::Flags,
}

/// The flags of `fogcep coordinator`, for a shell's completions.
pub fn command() -> clap::Command {
    Arguments::command()
}

/// The program `fogcep coordinator`. The first argument is what it was called.
pub fn main(arguments: impl IntoIterator<Item = OsString>) -> ExitCode {
    let Arguments { options, strategy, authority } = shell::parse(arguments);
    let office = Office::new(authority, &options);
    let role = Role {
        name: CLOUD.into(),
        uplinks: Vec::new(),
        default_port: Some(DEFAULT_PORT),
        routes: routes(&options, &office),
        certificate_source: CertificateSource::Root(Arc::new(office)),
    };
    shell::run(role, &options, |Start { settings: node, disk, seed, now }| {
        backup::refuse_unfinished(options.data())?;
        let defaults = Settings::default();
        let index = Box::new(SledIndex::open(&options.data().join(INDEX_FOLDER))?);
        Ok(Coordinator::open(Settings { node, strategy, ..defaults }, disk, index, seed, now)?)
    })
}

fn routes(options: &Options, office: &Office) -> Vec<Route<Coordinator>> {
    let mut routes = shell::node_routes(options);
    routes.extend(commands::routes(office));
    routes.extend(tokens::routes(office));
    routes.extend(status::routes());
    routes.extend(results::routes());
    routes.extend(search::routes());
    routes.push(matches::route());
    routes.extend(overview::routes());
    routes.extend(drafts::routes());
    routes.extend(console::routes());
    routes.extend(sinks::routes());
    routes.extend(events::routes());
    routes.push(metrics::route());
    openapi::with_document(routes)
}
