//! `fogcep demo`.

mod broker;
mod city;
mod fleet;
mod front;
mod process;
mod show;

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use tokio::signal::unix::{SignalKind, signal};

use self::city::{QUARTERS, RULES, STREETS};
use self::fleet::RELAYS;
use self::show::{Show, Tally};
use crate::failure::note;
use crate::listing::size;
use crate::words::grouped;

/// How many of the city's minutes are played, and after how many the relay dies.
const MINUTES: u32 = 240;
const MINUTES_BEFORE_KILL: u32 = 115;
/// The pace of `--keep`, at which a journal stays small.
const SLOW_MINUTE: Duration = Duration::from_secs(1);
const FAST_MINUTE: Duration = Duration::from_millis(55);

/// Watch a small fleet of real processes find traffic jams, and survive a crash
#[derive(clap::Args)]
pub(crate) struct Demo {
    /// Leave the fleet running afterwards, with its console, until Ctrl-C
    #[arg(long)]
    keep: bool,
}

impl Demo {
    pub(crate) fn run(self) -> anyhow::Result<ExitCode> {
        let folder = tempfile::Builder::new().prefix("fogcep-demo-").tempdir();
        let folder = folder.context("cannot make a temporary folder, in TMPDIR")?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        runtime.block_on(async {
            let [interrupt, terminate] =
                [SignalKind::interrupt(), SignalKind::terminate()].map(signal);
            let (mut interrupt, mut terminate) = (interrupt?, terminate?);
            // With --keep a signal is the normal end. Without it, a signal means that the check was
            // not made.
            let stopped = if self.keep { ExitCode::SUCCESS } else { ExitCode::FAILURE };
            let outcome = tokio::select! {
                outcome = self.tell(folder.path()) => outcome,
                _ = interrupt.recv() => return Ok(stopped),
                _ = terminate.recv() => return Ok(stopped),
            };
            // Ctrl-C reaches the nodes too, and their end may be noticed first.
            let pause = Duration::from_millis(if outcome.is_err() { 100 } else { 0 });
            let interrupted = tokio::time::timeout(pause, interrupt.recv()).await.is_ok();
            if interrupted { Ok(stopped) } else { outcome }
        })
    }

    async fn tell(&self, folder: &std::path::Path) -> anyhow::Result<ExitCode> {
        let ([north, south], [first, second, third, fourth]) = (RELAYS, QUARTERS);
        let rule = &RULES[RULES.find("RULE").unwrap_or(0)..];
        note(format_args!(
            "\n{STREETS} streets report their traffic and their air over MQTT. \
             Each name below is a process:\n\n    \
             cloud ─┬─ {north} ─┬─ {first}\n           │         └─ {second}\n           \
             └─ {south} ─┬─ {third}\n                     └─ {fourth}\n\n\
             One rule looks for a rush, then a jam, then bad air:\n\n    {}\n",
            rule.trim_end().replace('\n', "\n    "),
        ));
        let mut show = Show::start(folder)?;
        note(format_args!("{} hours of the city, in a quarter of a minute:\n", MINUTES / 60));
        show.play(MINUTES_BEFORE_KILL, FAST_MINUTE).await?;

        note(format_args!("\nThe relay {north} is killed with SIGKILL."));
        let recovery = show.fleet.kill_relay()?.as_millis();
        note(format_args!("{first} and {second} now go through {south}.\n"));
        show.play(MINUTES - MINUTES_BEFORE_KILL, FAST_MINUTE).await?;

        let tally = show.settle().await?;
        let Tally { events, expected, missing, extra, sent_bytes, central_bytes } = tally;
        let (found, saved) =
            (expected - missing, 100.0 * (1.0 - sent_bytes as f64 / central_bytes as f64));
        note(format_args!(
            "\n    events     {}\n    \
             matches    {found} of the {expected} that one machine finds, {extra} extra or doubled\n    \
             bytes      {} left the gateways, {saved:.1}% less than the {} of a twin fleet\n               \
             that shipped every event in the same encoding\n    \
             recovery   {recovery} ms from the kill until the cloud had every gateway back\n",
            grouped(events),
            size(sent_bytes),
            size(central_bytes),
        ));
        anyhow::ensure!(missing + extra == 0, "the fleet's matches differ from one machine's");

        if self.keep {
            show.fleet.set_running(north, true)?;
            show.fleet.apply(&city::lively_rules())?;
            let (console, commands) = front::open(&show.fleet.cloud.url).await?;
            note(format_args!(
                "The city goes on until Ctrl-C, with {north} back and three more rules. \
                 Watch it, and kill a node, in the console:\n\n    {console}\n\n\
                 Or, in another terminal:\n\n    \
                 export FOGCEP_COORDINATOR={}\n    \
                 fogcep nodes\n    fogcep rules plan\n    fogcep results --follow\n",
                show.fleet.cloud.url
            ));
            show.linger(SLOW_MINUTE, commands).await;
        }
        Ok(ExitCode::SUCCESS)
    }
}
