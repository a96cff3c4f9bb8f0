//! Internal to fogcep: the node's shell, which puts sockets, clocks, signals and settings around a
//! [`Core`].
//!
//! The core has the main thread to itself. Every connection is a tokio task that talks to it through
//! a [`Handle`]. The coordinator runs in this same shell, by [`run`].

mod allocator;
mod arguments;
mod certify;
mod child;
mod cloudevents;
mod dial;
mod driver;
mod enrol;
mod failure;
pub mod grpc;
mod guard;
mod handle;
mod health;
mod http;
mod ingest;
mod inlets;
mod inputs;
mod link;
mod liveness;
mod logs;
mod metrics;
mod options;
mod permits;
mod process;
mod rate_limit;
mod route;
mod same_origin;
mod security;
mod server;
mod sinks;
mod uplink;
mod wire;

use std::ffi::OsString;
use std::net::TcpListener;
use std::process::ExitCode;

use anyhow::Context;
use clap::{CommandFactory, Parser};
use fogcep_model::Name;
use fogcep_node_core::{Core, Node, Now, Settings, check_name};
use fogcep_plan::CLOUD;
use fogcep_store::{Disk, Folder};

pub use self::arguments::{AFTER_HELP, parse};
pub use self::certify::Registrar;
use self::dial::Dialler;
pub use self::dial::explain_handshake;
use self::driver::{Clock, Driver};
use self::enrol::Enrolment;
pub use self::enrol::TokenOptions;
pub use self::failure::Failure;
use self::guard::Caller;
pub use self::handle::{Handle, Stopped};
pub use self::http::node_routes;
use self::inlets::Inlets;
pub use self::inputs::unquoted;
use self::link::Links;
pub use self::metrics::Metrics;
pub use self::options::{Options, duration, http_url, label};
pub use self::route::{Access, Route};
pub use self::security::CertificateSource;
use self::server::Server;
use self::sinks::Sinks;

/// Where a node with `--ingest` listens unless it is told.
const INGEST_PORT: u16 = 7401;

/// Run a gateway or a relay
#[derive(Parser)]
#[command(name = "fog-node", version, after_help = AFTER_HELP)]
struct Arguments {
    /// This node's name, unique in the fleet
    #[arg(long, env = "FOGCEP_NAME", value_parser = node_name)]
    name: String,
    /// The node to dial, such as https://cloud.example:7400
    #[arg(long, env = "FOGCEP_PARENT", value_name = "URL", value_parser = http_url)]
    parent: String,
    /// Whom to dial when the parent is away; repeat in order of preference
    #[arg(long, env = "FOGCEP_BACKUP", value_name = "URL", value_parser = http_url)]
    #[arg(value_delimiter = ',')]
    backup: Vec<String>,
    #[command(flatten)]
    token: TokenOptions,
    /// Dial through this HTTP proxy, http://[USER:PASSWORD@]HOST:PORT [default: HTTPS_PROXY]
    #[arg(long, env = "FOGCEP_PROXY", value_name = "URL", hide_env_values = true)]
    proxy: Option<String>,
    #[command(flatten)]
    options: Options,
}

/// Checks the name of a gateway or a relay.
pub fn node_name(name: &str) -> Result<String, String> {
    if name == CLOUD {
        return Err(format!("`{CLOUD}` is the coordinator's name"));
    }
    check_name(name).map(|()| name.into())
}

/// The flags of `fog-node`, for a shell's completions.
pub fn command() -> clap::Command {
    Arguments::command()
}

/// Runs the program `fog-node`. The first argument is the name by which it was called.
// A generic parameter would have each program that calls this compile the whole shell again.
pub fn main(arguments: Vec<OsString>) -> ExitCode {
    let Arguments { name, parent, backup, token, proxy, options } = parse(arguments);
    let uplinks = std::iter::once(parent).chain(backup).map(Name::from).collect();
    let default_port = options.inputs.ingest.then_some(INGEST_PORT);
    let certificate_source = CertificateSource::Member { token, proxy };
    let role =
        Role { name, uplinks, certificate_source, default_port, routes: node_routes(&options) };
    run(role, &options, |start| Ok(Node::open(start.settings, start.disk, start.seed, start.now)?))
}

/// What tells one kind of node from another.
pub struct Role<C> {
    /// The node's name.
    pub name: String,
    /// The addresses of its parent and its backups.
    pub uplinks: Vec<Name>,
    /// How the node gets its certificate.
    pub certificate_source: CertificateSource,
    /// The port that the node listens on without `--listen`, if any.
    pub default_port: Option<u16>,
    /// The routes that the node serves over HTTP.
    pub routes: Vec<Route<C>>,
}

/// What a core is opened with.
pub struct Start {
    /// The settings that the flags give.
    pub settings: Settings,
    /// The data folder, locked.
    pub disk: Box<dyn Disk>,
    /// A random number that differs for each start.
    pub seed: u64,
    /// The clocks' readings at the start.
    pub now: Now,
}

/// Runs a core until it is told to stop or its disk fails, and says why on standard error.
pub fn run<C: Core + 'static>(
    role: Role<C>,
    options: &Options,
    open: impl FnOnce(Start) -> anyhow::Result<C>,
) -> ExitCode {
    let checked = options.check(&role.uplinks).and_then(|()| {
        Ok((options.sinks(&role.name)?, role.certificate_source.proxy(&options.security)?))
    });
    let (sinks, proxy) = match checked {
        Ok(checked) => checked,
        Err(mistake) => {
            eprintln!("error: {mistake}");
            return ExitCode::from(2);
        }
    };
    allocator::suit(options.memory_bytes());
    options.logs.start();
    match serve(role, options, sinks, Dialler { proxy, keepalive: options.keepalive }, open) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            options.logs.fatal(&error);
            ExitCode::FAILURE
        }
    }
}

fn serve<C: Core + 'static>(
    role: Role<C>,
    options: &Options,
    sinks: Sinks,
    dialler: Dialler,
    open: impl FnOnce(Start) -> anyhow::Result<C>,
) -> anyhow::Result<()> {
    let Role { name, uplinks, certificate_source, default_port, routes } = role;
    // The core does the work, so one thread keeps up with its connections.
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
    let inside = runtime.enter();
    let (handle, inputs) = Handle::new();
    process::stop_when_asked(&handle, options.exit_with_stdin)?;

    let in_folder = || format!("the data folder {}", options.data.display());
    let mut disk = Box::new(Folder::open(&options.data).with_context(in_folder)?);
    fogcep_migration::folder::upgrade(&mut disk).with_context(in_folder)?;
    let bind = |place| TcpListener::bind(&place).context(format!("cannot listen on {place}"));
    let listener = options.listen_address(default_port).map(bind).transpose()?;
    let bound = listener.as_ref().map(TcpListener::local_addr).transpose()?;
    let enrolment =
        Enrolment { data: &options.data, name: &name, uplinks: &uplinks, dialler: &dialler };
    let credentials = if options.security.insecure {
        tracing::warn!(
            "--insecure: whoever reaches this node or its links can read and change all"
        );
        None
    } else {
        // So far the only input can be the order to stop.
        match certificate_source
            .credentials(&enrolment, |pause| inputs.recv_timeout(pause).is_ok())?
        {
            None => return Ok(()),
            credentials => credentials,
        }
    };
    let settings = Settings {
        uplinks,
        sinks: sinks.names(),
        audiences: sinks.audiences(),
        mqtt_sinks: sinks.mqtt_presets(),
        ..options.settings(&name, bound)
    };
    let clock = Clock::start();
    let start = Start { settings, disk, seed: fastrand::u64(..), now: clock.now() };
    let mut core = open(start).with_context(in_folder)?;
    let inlets = Inlets::start(&options.inputs, &options.data, core.node(), &handle)?;
    let links = Links::new(handle.clone(), dialler, credentials.clone());
    let driver = Driver::new(core, clock, links, inlets, sinks.spawn(&handle));

    if let Some(listener) = listener {
        let tls = credentials.as_ref().map(|own| options.security.server(own.identity.clone()));
        let routes = http::router(routes, handle.clone(), credentials, options);
        Server { routes, tls: tls.transpose()?, keepalive: options.keepalive }.spawn(listener)?;
    }
    tracing::info!(node = name, version = env!("CARGO_PKG_VERSION"), "started");
    process::announce(&handle);
    let outcome = driver.run(&inputs).with_context(in_folder);
    drop((inputs, inside));
    process::wind_down(runtime);
    outcome
}
