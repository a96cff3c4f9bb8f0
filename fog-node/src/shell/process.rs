//! Logs, panics and the ways to be stopped.

use std::io::{self, IsTerminal};
use std::time::Duration;

use tokio::runtime::Runtime;
use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::EnvFilter;
use tracing_subscriber::filter::LevelFilter;

use super::handle::{Handle, Input};

/// Enough for the last turn's answers and acknowledgements to leave.
const GRACE: Duration = Duration::from_millis(50);

pub(super) fn prepare() {
    let filter = EnvFilter::builder().with_default_directive(LevelFilter::INFO.into());
    tracing_subscriber::fmt()
        .with_env_filter(filter.with_env_var("FOGCEP_LOG").from_env_lossy())
        .with_writer(io::stderr)
        .with_ansi(io::stderr().is_terminal())
        .with_target(false)
        .log_internal_errors(false)
        .init();
    // A node recovers from any crash, but not from going on without one of its tasks.
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        std::process::exit(101);
    }));
}

/// Lets SIGTERM and SIGINT end the driver after its turn, and perhaps the end of standard input.
pub(super) fn stop_when_asked<C: 'static>(handle: &Handle<C>, by_stdin: bool) -> io::Result<()> {
    for kind in [SignalKind::terminate(), SignalKind::interrupt()] {
        let (mut signals, handle) = (signal(kind)?, handle.clone());
        tokio::spawn(async move {
            signals.recv().await;
            handle.send(Input::Stop);
        });
    }
    if by_stdin {
        let handle = handle.clone();
        std::thread::spawn(move || {
            _ = io::copy(&mut io::stdin(), &mut io::sink());
            handle.send(Input::Stop);
        });
    }
    Ok(())
}

pub(super) fn wind_down(runtime: Runtime) {
    std::thread::sleep(GRACE);
    // A name lookup that hangs must not hold up the exit.
    runtime.shutdown_background();
    tracing::info!("stopped");
}
