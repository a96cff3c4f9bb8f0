//! A simulation's report, for people.

use bytesize::ByteSize;
use comfy_table::{CellAlignment, Table, presets};
use fogcep_simulations::Report;

use crate::words::{counted, grouped, printable};

/// A list shows so many entries. `--json` has them all.
const MAX_LISTED: usize = 30;

pub(super) fn report(report: &Report) -> String {
    let mut parts = vec![summary(report)];
    let changes = report.changes.iter().map(|change| {
        let recovered = match change.recovered_ms {
            0 => "-".into(),
            millis => seconds(millis),
        };
        let plan = if change.fallback { "staged fallback" } else { "" };
        [change.at.to_string(), change.kind.into(), change.node.to_string(), recovered, plan.into()]
    });
    parts.extend(table(["at", "change", "node", "recovered in", ""], changes, 3..4));

    let mut nodes: Vec<_> = report.nodes.iter().collect();
    nodes.sort_by_key(|node| std::cmp::Reverse(node.peak_memory_bytes));
    let nodes = nodes.iter().map(|node| {
        [node.name.to_string(), size(node.peak_memory_bytes as u64), grouped(node.syncs)]
    });
    parts.extend(table(["node", "peak memory", "syncs"], nodes, 1..3));

    parts.extend(list("Gaps", &report.gaps));
    parts.extend(list("Problems", &report.problems));
    parts.extend(list("Not compared", &report.central.left_out));
    parts.extend(list("Differences that no gap accounts for", &report.central.examples));
    parts.join("\n")
}

fn summary(report: &Report) -> String {
    let Report { results, central, bytes, provisional, delay_ms, events, .. } = report;
    let number = |count: usize| grouped(count as u64);
    let mut lines = vec![
        format!(
            "events       {} sent, {} accepted late, {} refused as too late",
            number(events.sent),
            number(events.accepted_late),
            number(events.late),
        ),
        format!(
            "results      {} final, {} provisional, {} retracted",
            number(results.r#final),
            number(results.provisional),
            number(results.retracted),
        ),
        format!(
            "central run  {}: {} missing, {} extra, {} doubled, {} unsettled",
            counted(central.results as u64, "result"),
            number(central.missing),
            number(central.extra),
            number(central.duplicates),
            number(central.unsettled),
        ),
        format!(
            "bytes        {} data, {} control, {} keepalive; {} into the cloud; about {} billed",
            size(bytes.data),
            size(bytes.control),
            size(bytes.keepalive),
            size(bytes.into_cloud),
            size(bytes.billed),
        ),
        format!(
            "delay        {} median, {} p99, {} at most",
            seconds(delay_ms.p50),
            seconds(delay_ms.p99),
            seconds(delay_ms.max),
        ),
    ];
    if results.late + results.revised + results.withdrawn > 0 {
        lines.push(format!(
            "corrections  {}, {} revised, {} retracted; {} in the end",
            counted(results.late as u64, "late result"),
            number(results.revised),
            number(results.withdrawn),
            counted(results.standing as u64, "standing result"),
        ));
    }
    if results.provisional > 0 {
        let (precision, recall) = (provisional.precision, provisional.recall);
        lines.push(format!("provisional  precision {precision:.3}, recall {recall:.3}"));
    }
    lines.join("\n") + "\n"
}

fn size(bytes: u64) -> String {
    ByteSize(bytes).display().iec().to_string()
}

fn seconds(millis: i64) -> String {
    format!("{}.{:03} s", grouped(millis as u64 / 1_000), millis % 1_000)
}

/// A table, or `None` if there are no rows. The columns in `numbers` are aligned to the right.
fn table<const N: usize>(
    header: [&str; N],
    rows: impl ExactSizeIterator<Item = [String; N]>,
    numbers: std::ops::Range<usize>,
) -> Option<String> {
    let (mut table, count) = (Table::new(), rows.len());
    table.load_preset(presets::NOTHING).set_header(header).add_rows(rows.take(MAX_LISTED));
    for (number, column) in table.column_iter_mut().enumerate() {
        column.set_padding((0, 2));
        if numbers.contains(&number) {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    (count > 0).then(|| format!("{}\n{}", table.trim_fmt(), rest(count)))
}

fn list(title: &str, entries: &[String]) -> Option<String> {
    let lines = entries.iter().take(MAX_LISTED).map(|entry| format!("  {}\n", printable(entry)));
    let lines: String = lines.collect();
    (!entries.is_empty()).then(|| format!("{title}:\n{lines}{}", rest(entries.len())))
}

fn rest(count: usize) -> String {
    match count.saturating_sub(MAX_LISTED) {
        0 => String::new(),
        more => format!("… and {} more, which --json lists\n", grouped(more as u64)),
    }
}
