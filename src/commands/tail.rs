//! `fogcep tail`.

use std::io::{self, BufWriter, Write};
use std::process::ExitCode;
use std::time::Duration;

use fogcep_coordinator::shell::api::EventPage;

use crate::client::{Client, Target, Unreachable, segment, with_query};
use crate::failure::note;
use crate::words::printable;

/// The pause between requests, once every event has been read.
const PAUSE: Duration = Duration::from_millis(250);

/// Print a stream's latest events and then each new one, as lines that `run` reads
#[derive(clap::Args)]
pub(crate) struct Tail {
    /// A stream that takes input
    stream: String,
    /// Only those that this node took in
    #[arg(long, value_name = "NAME")]
    node: Option<String>,
    /// Begin with the newest so many [default: 10, and with --since all]
    #[arg(short = 'n', long, value_name = "COUNT")]
    last: Option<u32>,
    /// Begin this long ago: 90s, 2h, 3d
    #[arg(long, value_name = "DURATION")]
    since: Option<String>,
    /// End once all that the nodes hold has been printed
    #[arg(long, overrides_with = "follow")]
    no_follow: bool,
    /// Go on printing new ones, also across restarts (the default)
    #[arg(short, long)]
    follow: bool,
    #[command(flatten)]
    target: Target,
}

impl Tail {
    pub(crate) fn run(self) -> anyhow::Result<ExitCode> {
        let (client, mut out) = (self.target.client()?, BufWriter::new(io::stdout().lock()));
        let (mut page, mut told) = (self.page(&client, None)?, Vec::new());
        let mut is_complete = true;
        loop {
            page.events.iter().try_for_each(|event| writeln!(out, "{event}"))?;
            out.flush()?;
            for problem in page.problems.iter().filter(|problem| !told.contains(*problem)) {
                note(printable(problem));
                is_complete = false;
            }
            told = page.problems;
            if !page.more && self.no_follow {
                return Ok(if is_complete { ExitCode::SUCCESS } else { ExitCode::FAILURE });
            } else if !page.more {
                std::thread::sleep(PAUSE);
            }
            page = match self.page(&client, Some(&page.cursor)) {
                Err(error) if !self.no_follow && error.is::<Unreachable>() => {
                    let problems = vec![format!("{error}; trying again")];
                    EventPage { events: Vec::new(), cursor: page.cursor, more: false, problems }
                }
                next => next?,
            };
        }
    }

    fn page(&self, client: &Client, after: Option<&str>) -> anyhow::Result<EventPage> {
        let last = self.last.map(|last| last.to_string());
        let query = [
            ("node", self.node.as_deref()),
            ("since", self.since.as_deref()),
            ("last", last.as_deref()),
            ("after", after),
            ("limit", Some("10000")),
        ];
        client.get(&with_query(&format!("/v1/streams/{}/events", segment(&self.stream)), &query))
    }
}
