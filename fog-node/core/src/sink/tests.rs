//! A sink against a scripted receiver, on a simulated clock.

use std::collections::BTreeSet;

use fogcep_formats::{Audience, Medium, Status};
use fogcep_model::columns::{EventId, Events, Origin, ResultId};
use fogcep_model::rules::{Delivery, Send, Template, TemplatePart};
use fogcep_model::{Duration, Field, Time, Type, Value};
use fogcep_plan::DiskId;
use fogcep_proto::sink_request::Action::{self as Order, Discard, Retry};
use fogcep_proto::{SinkRequest, Wire, results as pb};
use fogcep_store::{Journal, MemoryDisk};

use super::retries::MAX_RETRIES;
use super::state::Sink;
use crate::action::Action;
use crate::result_log::{Cue, ResultBatch, Verdict};
use crate::settings::Settings;

const ALARM: Option<pb::Keying> =
    Some(pb::Keying { key_count: 1, is_state: true, alarm: None, is_about_node: false });
const WINDOW: Option<pb::Keying> =
    Some(pb::Keying { key_count: 1, is_state: false, alarm: None, is_about_node: false });
const FILTER: Option<pb::Keying> = None;

#[derive(Clone, Copy)]
enum Answer {
    Take,
    NotNow,
    Never,
}
use Answer::{Never, NotNow, Take};

/// A result's key, and its number, which is also its id.
type Sent = (i64, u128);

struct Bench {
    settings: Settings,
    keying: Option<pb::Keying>,
    /// The `BODY`, the `WITHIN` and the cue of the results that are emitted next.
    body: Option<Template>,
    within: Option<Duration>,
    cue: Option<Cue>,
    journal: Journal,
    sink: Sink,
    now: Time,
    taken: Vec<Sent>,
    requests: usize,
}

impl Bench {
    fn new(keying: Option<pb::Keying>) -> Self {
        let (settings, disk) = (Settings::new("n"), Box::new(MemoryDisk::default()));
        let mut journal = Journal::open(disk, settings.journal, DiskId(7)).unwrap();
        let sink = Sink::load(&"out".into(), &settings, &mut journal).unwrap();
        Self {
            settings,
            keying,
            body: None,
            within: None,
            cue: None,
            journal,
            sink,
            now: Time::default(),
            taken: vec![],
            requests: 0,
        }
    }

    fn restart(&mut self) {
        self.journal.commit(self.now).unwrap();
        self.sink = Sink::load(&"out".into(), &self.settings, &mut self.journal).unwrap();
    }

    fn emit_as(&mut self, status: Status, results: impl IntoIterator<Item = Sent>) {
        let mut events =
            Events::new("r".into(), [Field { name: "k".into(), ty: Type::Int }].into());
        let mut ids = Vec::new();
        for (key, n) in results {
            let id = EventId { time: self.now, origin: Origin::default(), ordinal: 0 };
            events.push(id, &[key.into()]);
            ids.push(ResultId(n));
        }
        let batch = ResultBatch {
            cursor: self.journal.last_cursor().next(),
            stage: ("r".into(), 1),
            events,
            ids,
            verdict: Verdict { status, cue: self.cue, ..Verdict::PLAIN },
            previous: None,
            sends: vec![Send {
                sink: "out".into(),
                delivery: Delivery::All,
                topic: None,
                body: self.body.clone(),
                retract_body: None,
                within: self.within,
            }],
            keying: Wire::from_wire(self.keying).unwrap(),
        };
        self.journal.append_results(batch.to_wire());
        self.journal.commit(self.now).unwrap();
    }

    fn emit(&mut self, results: impl IntoIterator<Item = Sent>) {
        self.emit_as(Status::Final, results);
    }

    /// Plays a node's turns. It sleeps until the sink's deadline, as a driver does.
    fn run(&mut self, seconds: i64, mut receiver: impl FnMut(Sent) -> Answer) {
        let end = self.now + Duration::from_seconds(seconds);
        while self.now <= end {
            self.journal.commit(self.now).unwrap();
            let is_busy = self.sink.work(self.now, self.now, &mut self.journal).unwrap();
            let Some(Action::Deliver { parcels, .. }) = self.sink.action.take() else {
                if !is_busy {
                    self.now = self.sink.next_deadline().unwrap_or(Time::MAX).min(end.next());
                }
                continue;
            };
            for parcel in parcels {
                let Value::Int(key) = parcel.row().events.value(0, 0) else { unreachable!() };
                self.requests += 1;
                let outcome = match receiver((key, parcel.id.0)) {
                    Take => Ok(()),
                    Never => Err("400".into()),
                    NotNow => {
                        self.sink.handle_refusal("404".into(), 60, None, &mut self.journal);
                        break;
                    }
                };
                self.taken.extend(outcome.is_ok().then_some((key, parcel.id.0)));
                self.sink.handle_settled(vec![outcome], None, &mut self.journal);
            }
        }
    }

    /// Gives the answer's count, and how many were left out.
    fn order(&mut self, action: Order, n: Option<u128>) -> (u64, u64) {
        self.journal.commit(self.now).unwrap();
        let id = n.map(|n| ResultId(n).to_string());
        let request = SinkRequest { action: action.into(), id, ..SinkRequest::default() };
        let answer = self.sink.answer(&request, &mut self.journal).unwrap();
        (answer.count, answer.superseded)
    }

    fn numbers(&self) -> Vec<u128> {
        self.taken.iter().map(|&(_, n)| n).collect()
    }

    /// The backlog, and how many are set aside.
    fn counts(&self) -> (u64, u64) {
        let report = self.sink.report();
        assert_eq!(report.dropped, 0);
        (report.backlog, report.set_aside)
    }
}

#[test]
fn a_receiver_that_refuses_everything_for_minutes_gets_everything_in_order() {
    for (keying, seconds) in [(ALARM, 5), (ALARM, 300), (FILTER, 5), (FILTER, 300)] {
        let mut bench = Bench::new(keying);
        bench.emit([(1, 0), (2, 1), (1, 2)]);
        bench.run(seconds, |_| NotNow);
        assert!(bench.sink.report().error.is_some());
        bench.emit([(3, 3), (1, 4)]);
        bench.run(10, |_| Take);
        assert_eq!((bench.numbers(), bench.counts()), (vec![0, 1, 2, 3, 4], (0, 0)));
    }
}

#[test]
fn a_poisonous_result_holds_up_only_its_key_and_that_not_for_ever() {
    let poisoned = |(_, n)| if n == 0 { NotNow } else { Take };
    let mut bench = Bench::new(ALARM);
    bench.emit([(1, 0), (1, 1), (2, 2)]);
    bench.run(7, poisoned);
    assert_eq!((bench.numbers(), bench.counts()), (vec![2], (2, 0)));
    bench.emit([(1, 3), (3, 4)]);
    bench.run(0, poisoned);
    assert_eq!(bench.numbers(), [2, 4]);

    bench.restart();
    bench.requests = 0;
    bench.run(600, poisoned);
    assert_eq!((bench.numbers(), bench.counts()), (vec![2, 4, 1, 3], (0, 1)));
    assert_eq!(bench.requests, 60 + 2);
}

#[test]
fn a_flood_of_poison_holds_up_nobody_once_the_receiver_has_taken_another() {
    let flood = MAX_RETRIES as u128 + 200;
    for keying in [ALARM, FILTER] {
        let mut bench = Bench::new(keying);
        bench.emit((0..flood).map(|n| (i64::from(n % 100 == 99), n)));
        bench.run(7, |(key, _)| if key == 0 { NotNow } else { Take });
        assert_eq!(bench.numbers(), Vec::from_iter((99..flood).step_by(100)));
        let (backlog, set_aside) = bench.counts();
        assert!(backlog <= MAX_RETRIES as u64 && backlog + set_aside == flood as u64 / 100 * 99);
    }
}

#[test]
fn a_flood_waits_in_the_log_while_the_receiver_takes_nothing() {
    let mut bench = Bench::new(WINDOW);
    let flood = MAX_RETRIES as u128 + 200;
    bench.emit((0..flood).map(|n| (n as i64 % 3, n)));
    bench.run(120, |_| NotNow);
    assert_eq!(bench.counts(), (flood as u64, 0));
    bench.run(10, |_| Take);
    assert_eq!(bench.numbers(), Vec::from_iter(0..flood));
}

#[test]
fn a_long_outage_sets_aside_one_result_at_a_time() {
    // The outage may begin by fits, so that a key has been passed over.
    for (keying, minutes, a_minute, is_fitful) in
        [(WINDOW, 120, 120, false), (WINDOW, 30, 120, true), (FILTER, 30, 2, false)]
    {
        let mut bench = Bench::new(keying);
        bench.emit([(0, 0), (1, 1)]);
        bench.run(7, |(_, n)| if is_fitful && n == 1 { Take } else { NotNow });
        for minute in 0..minutes {
            let first = 2 + minute * a_minute;
            bench.emit(
                (first..first + a_minute).map(|n| (if is_fitful { 0 } else { n as i64 % 3 }, n)),
            );
            bench.run(60, |_| NotNow);
            if minute == 15 {
                bench.restart();
            }
        }
        bench.run(10, |_| Take);
        let (backlog, set_aside) = bench.counts();
        assert!((1..=minutes as u64 / 8).contains(&set_aside), "{set_aside} in {minutes} minutes");
        assert_eq!(
            (backlog, bench.taken.len() as u128 + u128::from(set_aside)),
            (0, 2 + minutes * a_minute)
        );
    }
}

#[test]
fn a_receiver_that_is_mended_in_the_middle_of_a_round_gets_everything() {
    let mut bench = Bench::new(WINDOW);
    bench.emit((0..2 * MAX_RETRIES).map(|n| ((n % MAX_RETRIES) as i64, n as u128)));
    bench.run(7, |_| NotNow);
    let mut answers = std::iter::repeat_n(NotNow, MAX_RETRIES - 10);
    bench.run(30, |_| answers.next().unwrap_or(Take));
    assert_eq!((bench.taken.len(), bench.counts()), (2 * MAX_RETRIES, (0, 0)));
}

#[test]
fn a_retry_leaves_out_an_old_state_but_no_event_and_no_row() {
    for (keying, is_table, answer) in
        [(ALARM, false, (1, 1)), (WINDOW, false, (2, 0)), (ALARM, true, (2, 0))]
    {
        let mut bench = Bench::new(keying);
        let table = Audience { medium: Medium::Table, ..Audience::default() };
        bench.settings.audiences.extend(is_table.then(|| ("out".into(), table)));
        bench.restart();
        bench.emit([(1, 0), (2, 1), (1, 2)]);
        bench.run(1, |(_, n)| if n < 2 { Never } else { Take });
        bench.restart();
        assert_eq!(bench.order(Retry, None), answer);
        bench.run(1, |_| Take);
        assert_eq!(bench.numbers(), if answer.1 == 1 { vec![2, 1] } else { vec![2, 0, 1] });
    }
}

#[test]
fn a_retry_of_one_state_ends_with_the_last() {
    let mut bench = Bench::new(ALARM);
    bench.emit([(1, 0), (1, 1), (2, 2), (2, 3)]);
    bench.run(1, |_| Never);
    bench.order(Discard, Some(3));
    assert_eq!((bench.order(Retry, Some(0)), bench.order(Retry, Some(2))), ((2, 0), (0, 1)));
    bench.run(1, |_| Take);
    assert_eq!(bench.numbers(), [0, 1]);
}

#[test]
fn a_retraction_supersedes_only_its_own_result() {
    for keying in [ALARM, FILTER] {
        let mut bench = Bench::new(keying);
        bench.emit([(1, 0)]);
        bench.emit_as(Status::Provisional, [(1, 1)]);
        bench.run(1, |_| Never);
        bench.emit_as(Status::Retracted, [(1, 1)]);
        bench.run(1, |_| Take);
        assert_eq!(bench.order(Retry, None), (1, 1));
        bench.run(1, |_| Take);
        assert_eq!(bench.numbers(), [1, 0]);
    }
}

#[test]
fn a_word_about_the_past_leaves_the_present_state_to_be_retried() {
    let mut bench = Bench::new(ALARM);
    bench.emit([(1, 1)]);
    bench.cue = Some(Cue::Past);
    bench.emit([(1, 0)]);
    bench.run(1, |(_, n)| if n == 1 { Never } else { Take });
    assert_eq!(bench.order(Retry, None), (1, 0));
    bench.run(1, |_| Take);
    assert_eq!(bench.numbers(), [0, 1]);
}

#[test]
fn a_command_that_was_retracted_or_is_too_old_is_not_retried() {
    let mut bench = Bench::new(FILTER);
    bench.body = Some(vec![TemplatePart::Text("open".into())]);
    bench.emit([(1, 0), (1, 1)]);
    bench.within = Some(Duration::from_seconds(5));
    bench.emit([(1, 2)]);
    bench.run(1, |_| Never);
    bench.within = None;
    bench.emit_as(Status::Retracted, [(1, 0)]);
    bench.run(10, |_| Take);
    bench.restart();
    assert_eq!(bench.order(Retry, None), (2, 1));
    bench.run(1, |_| Take);
    assert_eq!((bench.numbers(), bench.sink.report().left_out), (vec![1], 1));
}

#[test]
fn whatever_happens_a_key_never_goes_back_and_ends_in_its_present_state() {
    for seed in 0..60 {
        let (mut bench, mut rng) = (Bench::new(ALARM), fastrand::Rng::with_seed(seed));
        let mut all = Vec::new();
        for _ in 0..60 {
            let n = all.len() as u128;
            match rng.u8(..8) {
                0 => bench.restart(),
                1 => _ = bench.order(Retry, rng.bool().then(|| rng.u128(..=n))),
                2..5 => {
                    all.push((rng.i64(0..3), n));
                    bench.emit(all.last().copied());
                }
                _ => {
                    let answers = [(); 3].map(|()| [Take, NotNow, NotNow, Never][rng.usize(..4)]);
                    bench.run([0, 1, 20, 400][rng.usize(..4)], |(_, n)| answers[n as usize % 3]);
                }
            }
        }
        bench.run(10, |_| Take);
        bench.order(Retry, None);
        bench.run(10, |_| Take);
        for key in 0..3 {
            let own = |list: &[Sent]| Vec::from_iter(list.iter().copied().filter(|it| it.0 == key));
            assert!(own(&bench.taken).is_sorted_by(|a, b| a < b), "seed {seed}: {:?}", bench.taken);
            assert_eq!(own(&bench.taken).last(), own(&all).last(), "seed {seed}");
        }
        let untaken = all.len() - BTreeSet::from_iter(&bench.taken).len();
        assert_eq!(bench.counts(), (0, untaken as u64), "seed {seed}");
    }
}
