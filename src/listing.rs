//! The tables and messages that the commands for a fleet print.

use std::fmt;
use std::io::{self, Write};
use std::process::ExitCode;

use comfy_table::{Table, presets};
use fogcep_coordinator::core::Difference;
use fogcep_coordinator::shell::api::{Changed, Rollout};
use serde::Serialize;

use crate::failure::note;
use crate::words::printable;

/// How many names a sentence gives.
const NAMED: usize = 10;

/// Something that is printed as a row of a table, or with `--json` as an object of an array.
pub(crate) trait Listed: Serialize {
    const HEADER: &[&str];
    /// What to print if the list is empty.
    const NONE: &str;

    fn cells(&self) -> Vec<String>;

    /// Sentences to print below the table. Each is labelled with the row's first cell.
    fn problems(&self) -> &[String] {
        &[]
    }

    /// Sentences about what may be wrong, which are printed likewise.
    fn notes(&self) -> &[String] {
        &[]
    }
}

pub(crate) fn list<T: Listed>(items: &[T], as_json: bool) -> anyhow::Result<ExitCode> {
    let mut out = io::stdout().lock();
    if as_json {
        writeln!(out, "{}", serde_json::to_string_pretty(items)?)?;
    } else if items.is_empty() {
        note(T::NONE);
    } else {
        let (mut table, mut problems) = (Table::new(), Problems::default());
        table.load_preset(presets::NOTHING).set_header(T::HEADER);
        for item in items {
            let cells: Vec<_> = item.cells().iter().map(|cell| printable(cell)).collect();
            let sentences = item.problems().iter().chain(item.notes());
            sentences.for_each(|sentence| problems.add(&cells[0], sentence));
            table.add_row(cells);
        }
        table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
        writeln!(out, "{}{problems}", table.trim_fmt())?;
    }
    Ok(ExitCode::SUCCESS)
}

/// Holds each problem once, with the rows that have it.
#[derive(Default)]
struct Problems<'a>(Vec<(&'a str, Vec<String>)>);

impl<'a> Problems<'a> {
    fn add(&mut self, row: &str, sentence: &'a str) {
        match self.0.iter_mut().find(|(known, _)| *known == sentence) {
            Some((_, rows)) => rows.push(row.into()),
            None => self.0.push((sentence, vec![row.into()])),
        }
    }
}

impl fmt::Display for Problems<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.0.is_empty() { "" } else { "\n" })?;
        self.0.iter().try_for_each(|(sentence, rows)| {
            write!(f, "\n{}: {}", rows.join(", "), printable(sentence))
        })
    }
}

pub(crate) fn size(bytes: u64) -> String {
    indicatif::HumanBytes(bytes).to_string()
}

pub(crate) fn lag(seconds: Option<f64>) -> String {
    seconds.map_or("-".into(), |seconds| format!("{seconds:.1} s"))
}

/// Describes each change, as in `added rule warm` or `removed stream air`.
pub(crate) fn differences(difference: &Difference) -> impl Iterator<Item = String> {
    let Difference { added, changed, removed } = difference;
    let kinds = [("added", added), ("changed", changed), ("removed", removed)];
    kinds.into_iter().flat_map(|(verb, all)| all.iter().map(move |what| format!("{verb} {what}")))
}

pub(crate) fn changed(changed: &Changed, is_dry_run: bool) -> anyhow::Result<ExitCode> {
    let (version, difference) = (changed.applied.version, &changed.applied.difference);
    changed.applied.skipped.iter().for_each(|line| note(printable(line)));
    for line in differences(difference) {
        writeln!(io::stdout(), "{}", printable(&line))?;
    }
    let outcome = match () {
        () if difference.is_empty() => format!("nothing to change; still version {version}"),
        () if is_dry_run => format!("a dry run; still version {version}"),
        () => format!("now version {version}"),
    };
    Ok(rolled_out(&outcome, &changed.rollout))
}

/// Prints what was done, and which nodes have not heard of it yet. The exit code is a failure if
/// one of those nodes is reachable.
pub(crate) fn rolled_out(outcome: &str, Rollout { behind, unreachable }: &Rollout) -> ExitCode {
    note(printable(outcome));
    if !unreachable.is_empty() {
        note(format_args!("unreachable, and will catch up when back: {}", names(unreachable)));
    }
    if behind.is_empty() {
        return ExitCode::SUCCESS;
    }
    let behind = names(behind);
    note(format_args!("error: the change stands, but `fogcep nodes` shows these behind: {behind}"));
    ExitCode::FAILURE
}

fn names(all: &[impl AsRef<str>]) -> String {
    let named: Vec<_> = all.iter().take(NAMED).map(AsRef::as_ref).collect();
    match all.len() - named.len() {
        0 => named.join(", "),
        more => format!("{} and {more} more", named.join(", ")),
    }
}
