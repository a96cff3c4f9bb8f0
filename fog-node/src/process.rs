//! The signals that stop a node, and the notices that it sends to systemd.

use std::io;
use std::time::Duration;

use sd_notify::NotifyState;
use tokio::runtime::Runtime;
use tokio::signal::unix::{SignalKind, signal};

use super::handle::{Handle, Input};

/// The process lingers this long, so that the last turn's answers and acknowledgements can leave.
const GRACE: Duration = Duration::from_millis(50);

/// Makes SIGTERM and SIGINT stop the driver after its turn. With `by_stdin`, so does the end of
/// standard input.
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

/// Tells systemd that the node is up, and from then on that its core still takes turns.
pub(super) fn announce<C: 'static>(handle: &Handle<C>) {
    notify(NotifyState::Ready);
    let mut limit_micros = 0;
    if sd_notify::watchdog_enabled(false, &mut limit_micros) {
        let handle = handle.clone();
        tokio::spawn(async move {
            while handle.call(|_| ()).await.is_ok() {
                notify(NotifyState::Watchdog);
                tokio::time::sleep(Duration::from_micros(limit_micros / 4)).await;
            }
        });
    }
}

fn notify(state: NotifyState) {
    if let Err(error) = sd_notify::notify(false, &[state]) {
        tracing::warn!(%error, "cannot notify systemd");
    }
}

pub(super) fn wind_down(runtime: Runtime) {
    notify(NotifyState::Stopping);
    std::thread::sleep(GRACE);
    // A name lookup that hangs must not hold up the exit.
    runtime.shutdown_background();
    tracing::info!("stopped");
}
