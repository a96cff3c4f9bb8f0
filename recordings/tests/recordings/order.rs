//! However a recording is read, it gives its rows as a stable sort by time and origin would.

use std::fmt::Write;

use fogcep_model::{Time, Value};
use fogcep_recordings::{Error, Input, Options, Recording, Source};

use crate::files::input;
use crate::program;

/// Stream, time, origin and the row's number.
type Row = (String, i64, String, i64);

/// Files whose rows lie at most `jitter` seconds out of place, and those rows in order.
fn files(seed: u64, count: usize, rows: i64, jitter: i64) -> (Vec<Input>, Vec<Row>) {
    let mut random = fastrand::Rng::with_seed(seed);
    let (mut inputs, mut all) = (Vec::new(), Vec::new());
    for _ in 0..count {
        let origin = random.u8(..2).to_string();
        let mut text = String::from("stream,ts,n,note,padding\n");
        for row in 0..rows {
            let (stream, time) = (["a", "b"][random.usize(..2)], row / 3 + random.i64(0..=jitter));
            let n = all.len() as i64;
            let note = if n % 5 == 0 { String::new() } else { format!("#{n}") };
            writeln!(text, "{stream},{time},{n},{note},{:80}", "").unwrap();
            all.push((stream.to_owned(), time, origin.clone(), n));
        }
        inputs.push(input(&origin, text));
    }
    all.sort();
    (inputs, all)
}

fn read(inputs: &[Input], options: &Options) -> Result<Vec<Row>, Error> {
    let program = program("STREAM a (n INT, note TEXT); STREAM b (n INT, note TEXT);");
    let mut recording = Recording::open(&program, inputs, options)?;
    let (mut rows, mut until) = (Vec::new(), Time::MIN);
    while let Some(batch) = recording.next_batch()? {
        assert!(Some(until) <= batch.first_time() && batch.last_time() < Some(batch.until));
        until = batch.until;
        for events in &batch.streams {
            assert!((0..events.len()).map(|row| events.id(row)).is_sorted_by(|a, b| a < b));
            for row in 0..events.len() {
                let Value::Int(n) = events.value(row, 0) else { panic!("no number") };
                assert_eq!(events.value(row, 1), (n % 5 != 0).then(|| format!("#{n}")).into());
                let (time, origin) =
                    (events.times[row].micros() / 1_000_000, events.origins[row].name());
                rows.push((events.stream.to_string(), time, origin.to_owned(), n));
            }
        }
    }
    assert_eq!(Some(until), recording.report().last_time.map(Time::next));
    assert_eq!(options.progress.done_bytes(), options.progress.total_bytes());
    rows.sort_by(|a, b| a.0.cmp(&b.0));
    Ok(rows)
}

#[test]
fn nearly_sorted_files_are_read_in_one_pass() {
    for (seed, count, jitter) in [(1, 1, 0), (2, 4, 0), (3, 1, 20), (4, 3, 20)] {
        let (inputs, wanted) = files(seed, count, 4_000, jitter);
        let options = Options { assume_sorted: true, ..Options::default() };
        assert!(read(&inputs, &options).unwrap() == wanted, "seed {seed}");
    }
}

#[test]
fn shuffled_files_are_noticed_and_sorted_in_any_memory() {
    let (inputs, wanted) = files(5, 1, 4_000, 0);
    let Source::Memory { content, .. } = &inputs[0].source else { unreachable!() };
    let straggler = [input("1", [&content[..], b"a,0,5,,\n"].concat())];
    let hopeful = Options { assume_sorted: true, ..Options::default() };
    assert!(matches!(read(&straggler, &hopeful), Err(Error::Disorder)));
    assert_eq!(read(&straggler, &Options::default()).unwrap().len(), wanted.len() + 1);

    // The last has more runs than one merge takes.
    for (seed, count, rows, memory) in
        [(6, 3, 4_000, 1 << 30), (7, 3, 4_000, 100_000), (8, 300, 30, 0)]
    {
        let (inputs, wanted) = files(seed, count, rows, 2_000);
        let options = Options { sort_memory_bytes: Some(memory), ..Options::default() };
        assert!(read(&inputs, &options).unwrap() == wanted, "seed {seed}");
    }
}

#[test]
fn large_events_do_not_wait_for_a_full_batch() {
    let note = "n".repeat(500_000);
    let rows: String = (0..40).map(|time| format!("{time},{note}\n")).collect();
    let (program, inputs) =
        (program("STREAM s (note TEXT);"), [input("1", format!("ts,note\n{rows}"))]);
    let options = Options { assume_sorted: true, ..Options::default() };
    let mut recording = Recording::open(&program, &inputs, &options).unwrap();
    let sizes: Vec<_> =
        std::iter::from_fn(|| Some(recording.next_batch().unwrap()?.len())).collect();
    assert!(sizes.len() > 1 && sizes.iter().sum::<usize>() == 40, "{sizes:?}");
}
