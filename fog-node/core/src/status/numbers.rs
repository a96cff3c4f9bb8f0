//! Parts a report into its numbers and the rest. The rest seldom changes, so mostly only the numbers'
//! gains need to be sent.

use fogcep_proto::{Report, ReportChange};

/// Less traffic than this is no news. It may be only the watermarks that a poll has asked for.
const NOTABLE_BYTES: u64 = 256;

/// Why a number changes.
#[derive(Clone, Copy, PartialEq)]
enum Cause {
    /// The node has done something, which is worth a report.
    Work,
    /// Time has passed, or reports were sent.
    Idling,
}

/// Shows each number to `visit`, and replaces it with what that returns.
fn each_number(report: &mut Report, mut visit: impl FnMut(Cause, i64) -> i64) {
    use Cause::{Idling, Work};
    let (mut work, mut idling, mut times) = (Vec::new(), Vec::new(), Vec::new());
    idling.extend([&mut report.memory_bytes, &mut report.journal_bytes]);
    idling.extend([&mut report.sent_bytes, &mut report.status_bytes, &mut report.billed_bytes]);
    times.extend(&mut report.clock);
    for it in &mut report.streams {
        work.extend([&mut it.accepted, &mut it.rejected, &mut it.late]);
        work.extend([&mut it.accepted_late, &mut it.restamped, &mut it.over_limit]);
        times.push(&mut it.watermark);
    }
    for it in &mut report.rules {
        work.extend([&mut it.events, &mut it.results, &mut it.faults]);
        work.extend([&mut it.unsettled, &mut it.correcting, &mut it.own_clocks]);
        idling.push(&mut it.memory_bytes);
        times.push(&mut it.position);
        times.extend(&mut it.as_of);
    }
    for it in &mut report.inlets {
        work.extend([&mut it.messages, &mut it.bytes]);
    }
    for it in &mut report.sinks {
        work.extend([&mut it.delivered, &mut it.backlog, &mut it.failures]);
        work.extend([&mut it.dropped, &mut it.set_aside, &mut it.left_out]);
    }
    for it in &mut report.links {
        idling.extend([&mut it.received_bytes, &mut it.sent_bytes, &mut it.age_seconds]);
    }
    for (cause, counts) in [(Work, work), (Idling, idling)] {
        counts.into_iter().for_each(|count| *count = visit(cause, *count as i64) as u64);
    }
    times.into_iter().for_each(|time| *time = visit(Idling, *time));
    if let Some(bytes) = &mut report.event_bytes {
        *bytes = f32::from_bits(visit(Idling, bytes.to_bits().into()) as u32);
    }
}

/// A report, taken apart.
pub(super) struct Parted {
    /// The report with all its numbers at zero.
    rest: Report,
    numbers: Vec<(Cause, i64)>,
    /// The bytes that the node has sent for any other purpose than its status.
    payload_bytes: u64,
}

impl Parted {
    pub(super) fn new(report: &Report) -> Self {
        let mut rest =
            Report { round: 0, serial: 0, rejects: vec![], lists_rejects: false, ..report.clone() };
        let mut numbers = Vec::new();
        each_number(&mut rest, |cause, number| {
            numbers.push((cause, number));
            0
        });
        Self { rest, numbers, payload_bytes: report.sent_bytes - report.status_bytes }
    }

    /// Whether more has happened since `earlier` than that time has passed.
    pub(super) fn has_news(&self, earlier: &Self) -> bool {
        let mut pairs = self.numbers.iter().zip(&earlier.numbers);
        self.rest != earlier.rest
            || self.payload_bytes >= earlier.payload_bytes + NOTABLE_BYTES
            || pairs.any(|(new, old)| new.0 == Cause::Work && new != old)
    }

    /// What each number has gained since `earlier`, unless more than numbers has changed.
    pub(super) fn gains(&self, earlier: &Self) -> Option<Vec<i64>> {
        let pairs = self.numbers.iter().zip(&earlier.numbers);
        (self.rest == earlier.rest)
            .then(|| pairs.map(|(new, old)| new.1.wrapping_sub(old.1)).collect())
    }
}

/// Brings a report up to date. Returns false, and changes nothing, if the change does not follow it.
pub fn apply_change(report: &mut Report, change: &ReportChange) -> bool {
    let mut count = 0;
    each_number(report, |_, number| {
        count += 1;
        number
    });
    let follows = change.serial == report.serial.wrapping_add(1) && change.gains.len() == count;
    if follows {
        let mut gains = change.gains.iter();
        each_number(report, |_, number| {
            number.wrapping_add(*gains.next().expect("it was counted"))
        });
        report.serial = change.serial;
    }
    follows
}

#[test]
fn a_change_turns_only_the_report_before_it_into_the_next() {
    use fogcep_proto::{RuleReport, SinkReport};

    let report = |serial, count, position| Report {
        serial,
        memory_bytes: u64::MAX - count,
        event_bytes: Some(count as f32 / 3.0),
        rules: vec![RuleReport { events: count, position, ..Default::default() }],
        sinks: vec![SinkReport { backlog: 9 - count, ..Default::default() }],
        ..Report::default()
    };
    let (mut known, next) = (report(1, 2, i64::MIN), report(2, 7, i64::MAX));
    let gains = Parted::new(&next).gains(&Parted::new(&known)).unwrap();
    let change = ReportChange { node: String::new(), serial: 2, gains };
    assert!(!apply_change(&mut known, &ReportChange { gains: vec![1], ..change.clone() }));
    assert!(apply_change(&mut known, &change) && !apply_change(&mut known, &change));
    assert_eq!(known, next);
    let troubled = Report { problems: vec!["it is on fire".into()], ..next };
    assert_eq!(Parted::new(&troubled).gains(&Parted::new(&known)), None);
}
