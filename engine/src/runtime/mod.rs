//! The engine for a program that has its events one at a time.

mod error;
mod inlet;
mod outcome;

use std::borrow::Cow;

use fogcep_model::columns::Batch;
use fogcep_model::rules::Program;
use fogcep_model::{Duration, Name, Time, Value};

pub use self::error::{Overloaded, PushError};
use self::inlet::Inlet;
pub use self::outcome::Outcome;
use crate::{Engine, Input, Options, RestoreError, RuleStatus, Stride};

/// The most that pushed events may take while they wait for time to advance.
const MAX_PENDING_BYTES: usize = 256 << 20;

/// Rules that run inside your program, on events that you push and a clock that you advance.
///
/// [`push`](Self::push) events in any order. [`advance_to`](Self::advance_to) a time once no more
/// will come up to and including it, which runs the rules that far. Then take the
/// [`results`](Self::results). The runtime starts no thread, reads no clock and does no IO.
///
/// ```
/// use fogcep_engine::{Runtime, Time, Value};
///
/// let mut runtime = Runtime::compile(
///     "STREAM meter (id TEXT, watts FLOAT);
///      RULE load SELECT avg(watts) AS mean FROM meter WINDOW TUMBLING 1 MINUTE GROUP BY id;",
/// )?;
/// for (second, watts) in [(40, 300.0), (10, 100.0), (70, 50.0)] {
///     let fields = [("id", "m1".into()), ("watts", watts.into())];
///     runtime.push("meter", Time::from_seconds(second), fields)?;
/// }
/// runtime.advance_to(Time::from_seconds(60))?;
///
/// let results = runtime.results();
/// assert_eq!(results.len(), 1);
/// assert_eq!(results[0].get("mean"), Some(&Value::Float(200.0)));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Runtime {
    engine: Engine,
    /// Sorted by name.
    inlets: Vec<Inlet>,
    /// With an entry for each inlet.
    batch: Batch,
    pending_bytes: usize,
    /// The time of the latest event that was pushed.
    latest: Time,
    reported: Reported,
}

impl Runtime {
    /// Compiles the text of a rule file, to run with the default options.
    #[cfg(feature = "library")]
    pub fn compile(rules: &str) -> Result<Self, crate::Errors> {
        Ok(Self::new(&fogcep_language::compile(rules)?, Options::default()))
    }

    /// Runs compiled rules.
    pub fn new(program: &Program, options: Options) -> Self {
        Self::around(Engine::new(program, options), program)
    }

    /// Goes on from a [`checkpoint`](Self::checkpoint).
    ///
    /// The rules may have changed. One that is new or differs begins with no state, at
    /// [`Options::start`] or else where the checkpoint ends. But an alarm whose keys are of the
    /// same types as before keeps its raised alarms.
    pub fn restore(
        program: &Program,
        options: Options,
        checkpoint: &[u8],
    ) -> Result<Self, RestoreError> {
        Ok(Self::around(Engine::restore(program, options, checkpoint)?, program))
    }

    fn around(engine: Engine, program: &Program) -> Self {
        let inlets = program.streams.iter().filter_map(|s| Some(Inlet::new(s, s.intake()?)));
        let inlets: Vec<_> = inlets.collect();
        let streams = inlets.iter().map(|inlet| inlet.pending.clone()).collect();
        let batch = Batch { streams, until: engine.watermark() };
        let mut runtime = Self {
            engine,
            inlets,
            batch,
            pending_bytes: 0,
            latest: Time::MIN,
            reported: Default::default(),
        };
        runtime.latest = runtime.advanced_to().unwrap_or(Time::MIN);
        runtime
    }

    /// Adds an event of a declared stream. It waits until time advances to it.
    ///
    /// A field that is left out is null, as is a FLOAT that is not finite, and an INT will do for a
    /// FLOAT. The values are those of the declared fields, so of the stream's clauses only
    /// `DISTINCT` applies, and `WHERE` as far as it reads declared fields.
    ///
    /// ```
    /// # use fogcep_engine::{Runtime, Time};
    /// let mut runtime = Runtime::compile("STREAM door (id TEXT, open BOOL);")?;
    /// let refusal = runtime.push("door", Time::from_seconds(1), [("open", "ajar".into())]);
    /// assert_eq!(
    ///     refusal.unwrap_err().to_string(),
    ///     r#"`door.open` is BOOL, but the event gives Text("ajar")"#
    /// );
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn push<'a>(
        &mut self,
        stream: &str,
        time: Time,
        fields: impl IntoIterator<Item = (&'a str, Value)>,
    ) -> Result<(), PushError> {
        let Ok(inlet) = self.inlets.binary_search_by(|inlet| (**inlet.name()).cmp(stream)) else {
            let known = self.inlets.iter().map(|inlet| inlet.name().clone()).collect();
            return Err(PushError::UnknownStream { stream: stream.into(), known });
        };
        if Time::checked(time.micros()).is_none() {
            return Err(PushError::TimeOutOfRange { stream: stream.into(), micros: time.micros() });
        }
        if let Some(advanced_to) = self.advanced_to().filter(|&reached| time <= reached) {
            return Err(PushError::Late { stream: stream.into(), time, advanced_to });
        }
        if self.pending_bytes >= MAX_PENDING_BYTES {
            return Err(PushError::Full);
        }
        self.pending_bytes += self.inlets[inlet].push(time, fields)?;
        self.latest = self.latest.max(time);
        Ok(())
    }

    /// Runs the rules up to and including that time, on the events and the timers that lie within
    /// it. From then on an event of that time is late. Time never goes back: an earlier one does
    /// nothing.
    pub fn advance_to(&mut self, time: Time) -> Result<(), Overloaded> {
        self.batch.until = self.batch.until.max(time.next());
        for (inlet, due) in self.inlets.iter_mut().zip(&mut self.batch.streams) {
            inlet.take_before(self.batch.until, due);
        }
        self.pending_bytes = self.inlets.iter().map(|inlet| inlet.pending.size_bytes()).sum();
        let input = Input::Batch(Cow::Borrowed(&self.batch));
        self.engine.drive(&input, Stride::WHOLE, |engine| self.reported.take_new(engine))
    }

    /// Ends the input as a recording ends. Open windows close and pending absences complete, but
    /// alarms, schedules and `FILL` stop at the last event. Any further event is late.
    pub fn finish(&mut self) -> Result<(), Overloaded> {
        self.engine.end_recording_at(self.latest);
        self.advance_to(Time::MAX)
    }

    /// Takes the results that have come since the last call, in order of time. Those of one time
    /// go by rule, each after the rules that it reads, and then by partition key.
    pub fn results(&mut self) -> Vec<Outcome> {
        let mut outcomes = Vec::new();
        self.engine.drain_with(|results| outcomes.extend(Outcome::all_of(results)));
        outcomes.sort_by_key(|outcome| outcome.time);
        outcomes
    }

    /// The time up to and including which the rules have run.
    pub fn advanced_to(&self) -> Option<Time> {
        (self.batch.until > Time::MIN).then(|| self.batch.until - Duration::from_micros(1))
    }

    /// The earliest time to which advancing may give a result, if nothing more is pushed. A
    /// program with a real clock can sleep until then.
    pub fn next_deadline(&self) -> Option<Time> {
        let pending = self.inlets.iter().flat_map(|inlet| inlet.pending.times.iter().copied());
        pending.chain(self.engine.next_deadline()).min()
    }

    /// The rules' state as of [`advanced_to`](Self::advanced_to). Later events, and results that
    /// have not been taken, are no part of it.
    pub fn checkpoint(&self) -> Vec<u8> {
        self.engine.checkpoint()
    }

    /// How each rule is doing.
    pub fn status(&self) -> Vec<RuleStatus> {
        self.engine.status()
    }
}

/// The rules whose overload has been reported, and the engine's count of stops by then.
#[derive(Default)]
struct Reported {
    rules: Vec<Name>,
    stops: usize,
}

impl Reported {
    fn take_new(&mut self, engine: &Engine) -> Result<(), Overloaded> {
        if std::mem::replace(&mut self.stops, engine.stops()) == self.stops {
            return Ok(());
        }
        let all = engine.status().into_iter().filter_map(|s| Some((s.rule, s.overloaded?)));
        let rules: Vec<_> = all.filter(|(rule, _)| !self.rules.contains(rule)).collect();
        self.rules.extend(rules.iter().map(|(rule, _)| rule.clone()));
        if rules.is_empty() { Ok(()) } else { Err(Overloaded { rules }) }
    }
}
