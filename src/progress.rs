//! A progress bar on standard error, for work that turns out to be long.

use std::io::{self, IsTerminal};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

const REDRAW_EVERY: Duration = Duration::from_millis(250);

static SHOWN: Mutex<Option<ProgressBar>> = Mutex::new(None);

fn shown() -> MutexGuard<'static, Option<ProgressBar>> {
    SHOWN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Shows the bar until it is dropped, if standard error is a terminal.
pub(crate) struct Progress(Option<(mpsc::Sender<()>, JoinHandle<()>)>);

impl Progress {
    /// `measure` gives how much is done, and of how much, in any unit.
    pub(crate) fn watch(
        label: &'static str,
        measure: impl Fn() -> (u64, u64) + Send + 'static,
    ) -> Self {
        Self(io::stderr().is_terminal().then(|| {
            let (stop, stopped) = mpsc::channel();
            let painter = thread::spawn(move || {
                while stopped.recv_timeout(REDRAW_EVERY) == Err(RecvTimeoutError::Timeout) {
                    let (done, total) = measure();
                    let mut shown = shown();
                    let bar = shown.get_or_insert_with(|| new_bar(label));
                    bar.set_length(total);
                    bar.set_position(done);
                }
            });
            (stop, painter)
        }))
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if let Some((stop, painter)) = self.0.take() {
            drop(stop);
            _ = painter.join();
            shown().take().inspect(|bar| bar.finish_and_clear());
        }
    }
}

fn new_bar(label: &'static str) -> ProgressBar {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {percent:>3}%  {eta} left");
    ProgressBar::no_length().with_style(style.expect("a valid template")).with_message(label)
}

/// Takes the bar off the screen while `print` runs.
pub(crate) fn suspend<T>(print: impl FnOnce() -> T) -> T {
    let bar = shown().clone();
    match bar {
        Some(bar) => bar.suspend(print),
        None => print(),
    }
}
