//! An alarm of plain silence needs only some of each key's events, and most of those late.

use std::collections::BTreeMap;

use fogcep_engine::{Mechanism, Options};
use fogcep_model::columns::Batch;
use fogcep_model::rules::Program;
use fogcep_model::{Duration, Time};
use fogcep_testkit::{Kind, Sample, seeds};

use crate::compare::difference;
use crate::run::{Outcome, batch, cut, cuts, deliver, feed};

struct Case {
    sample: Sample,
    program: Program,
    all: Batch,
    /// Without events, at first.
    batches: Vec<Batch>,
    silence: Duration,
}

impl Case {
    fn new(seed: u64, clauses: &str, rng: &mut fastrand::Rng) -> Self {
        let mut sample = Sample::new(Kind::Alarm, seed);
        let last = sample.events[sample.events.len() - 1].time;
        let unit = if (last - sample.events[0].time).seconds() > 20_000.0 { 6 * 3_600 } else { 10 };
        let silence = Duration::from_seconds(unit * rng.i64(1..8));
        let more = ["", "EXPECT limits", "REMIND EVERY 9h"][rng.usize(..3)];
        sample.events.iter_mut().for_each(|event| event.stream = "A");
        sample.rules.truncate(sample.rules.find("RULE").unwrap());
        sample.rules += &format!(
            "RULE r ALARM ON A PARTITION BY k RAISE WHEN SILENT FOR {silence} {more} {clauses};\n"
        );
        let program = sample.program();
        let all = batch(&program, &sample.events, last + silence + silence);
        let batches = cut(Batch::empty(all.until), cuts(&sample.events, rng));
        Self { sample, program, all, batches, silence }
    }

    fn run(&self, mechanism: Mechanism, batches: &[Batch], rng: &mut fastrand::Rng) -> Outcome {
        let start = Some(self.sample.events[0].time);
        feed(&self.program, &Options { mechanism, start, ..Options::default() }, batches, rng)
    }

    fn hold(&self, mechanism: Mechanism, expected: &Outcome, rng: &mut fastrand::Rng) {
        let found = difference(&self.program, expected, &self.run(mechanism, &self.batches, rng));
        assert!(found.is_none(), "{}{mechanism}: {}", self.sample, found.unwrap());
    }
}

#[test]
fn an_event_may_wait_until_the_silence_after_the_last_one_sent_is_over() {
    for seed in seeds(200) {
        let rng = &mut fastrand::Rng::with_seed(seed);
        let mut case = Case::new(seed, "", rng);
        let events = &case.all.streams[0];
        // For each key, the time of the last event that was sent.
        let mut sent = BTreeMap::<_, Time>::new();
        for (row, &time) in events.times.iter().enumerate() {
            let key = events.value(row, 1);
            let due = sent.get(&key).map_or(time, |&last| time.max(last + case.silence));
            let next = (row + 1..events.len()).find(|&next| events.value(next, 1) == key);
            if due == time || next.is_none_or(|next| events.times[next] > due) {
                deliver(&mut case.batches, due, events, row);
                sent.insert(key, time);
            }
        }
        let expected = case.run(Mechanism::Reference, std::slice::from_ref(&case.all), rng);
        case.hold(Mechanism::Auto, &expected, rng);
        case.hold(Mechanism::Reference, &expected, rng);
    }
}

#[test]
fn backfill_that_is_old_repeated_or_too_late_counts_as_under_reference() {
    for seed in seeds(200) {
        let rng = &mut fastrand::Rng::with_seed(seed);
        let clauses = ["", "WHERE v > 2", "CLEAR WHEN v > 4"][rng.usize(..3)];
        let mut case = Case::new(seed, clauses, rng);
        let events = &case.all.streams[0];
        for (row, &time) in events.times.iter().enumerate() {
            let first = case.batches.iter().position(|batch| time < batch.until).unwrap();
            for batch in case.batches[first..].iter_mut().take(8).filter(|_| rng.u8(..4) == 0) {
                deliver(std::slice::from_mut(batch), time, events, row);
            }
        }
        let expected = case.run(Mechanism::Reference, &case.batches, rng);
        case.hold(Mechanism::Auto, &expected, rng);
    }
}
