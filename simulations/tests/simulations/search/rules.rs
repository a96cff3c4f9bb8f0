//! Random rules from the whole language, with the fleet's clauses added.

use fastrand::Rng;
use fogcep_language::{DeclarationKind, SourceFile, declarations};
use fogcep_model::Duration;
use fogcep_model::rules::Program;
use fogcep_simulations::Rules;
use fogcep_testkit::{FIELDS, Kind, STREAMS, Sample, TABLE_FILE};

use super::devices;
use super::thrifty::Thrifty;
use super::world::{percent, pick};

pub(super) fn with_table(text: &str) -> Rules {
    Rules::from(text).with_table(TABLE_FILE.0, TABLE_FILE.1.as_bytes())
}

pub(super) fn compiled(text: &str) -> Option<Program> {
    with_table(text).compile_after(&[]).ok()
}

/// Rules and events, before they are given to a fleet.
pub(super) struct Workload {
    pub(super) sample: Sample,
    /// Whether its events are those of [`devices`], and so too many for the `reference` mechanism.
    pub(super) has_devices: bool,
    /// About the time from one event of a key to the next.
    pub(super) unit: Duration,
}

impl Workload {
    /// Either any rules on a few events, or rules that need little on many.
    pub(super) fn new(seed: u64, rng: &mut Rng) -> Self {
        let kind = if percent(rng, 25) { Kind::Network } else { pick(rng, &Kind::ALL) };
        let (mut sample, has_devices) = (Sample::new(kind, seed), rng.bool());
        let span = sample.events[sample.events.len() - 1].time - sample.events[0].time;
        let mut unit = Duration::from_seconds((span.seconds() as i64 / 300).max(1) * 10);
        if has_devices {
            unit = Duration::from_seconds(pick(rng, &[1, 10, 10, 60, 600]));
            sample.events = devices::reports(unit, rng);
            sample.rules.truncate(sample.rules.find("RULE").unwrap());
        } else if percent(rng, 50) {
            let streams = [(); 3].map(|()| pick(rng, &STREAMS));
            sample.rules += &format!("RULE whole {};\n", Thrifty { unit, rng }.divisible(streams));
        }
        for number in 0..if has_devices { rng.u8(1..=5) } else { rng.u8(..=1) } {
            sample.rules += &format!("RULE t{number} {};\n", Thrifty { unit, rng }.body());
        }
        if has_devices && percent(rng, 20) {
            let length = Duration::from_micros(unit.micros() * 9);
            sample.rules +=
                &format!("RULE tally SELECT count(*) FROM t0 WINDOW TUMBLING {length};");
        }
        Self { sample, has_devices, unit }
    }

    /// That one rule, on devices that report every few seconds.
    pub(super) fn of(rule: &str, seed: u64, rng: &mut Rng) -> Self {
        let (mut sample, unit) = (Sample::new(Kind::Window, seed), Duration::from_seconds(1));
        sample.events = devices::reports(unit, rng);
        sample.rules.truncate(sample.rules.find("RULE").unwrap());
        sample.rules += &format!("RULE r {rule};");
        Self { sample, has_devices: true, unit }
    }
}

/// The workload's rules as the fleet gets them.
pub(super) fn generate(workload: &Workload, may_lose: bool, rng: &mut Rng) -> String {
    let file = SourceFile { name: "sample".into(), text: workload.sample.rules.clone() };
    let mut statements = declarations(&file).unwrap();

    let (has_sensors, scoped) = (percent(rng, 35), pick(rng, &[0, 0, 30, 80]));
    let scoped = if workload.has_devices { scoped / 3 } else { scoped };
    let delayed = pick(rng, &[0, 30, 100]);
    for number in 0..statements.len() {
        let mut clauses = Vec::new();
        match statements[number].kind {
            DeclarationKind::Stream if STREAMS.contains(&&*statements[number].name) => {
                clauses.push(format!("LATE {}", pick(rng, &["0s", "0s", "200ms", "5s"])));
                clauses.extend(
                    percent(&mut Rng::with_seed(rng.get_seed()), 15).then(|| "ROAMING".into()),
                );
                if has_sensors {
                    let text = &mut statements[number].text;
                    *text = text.replace(FIELDS, &format!("{FIELDS}, place POINT"));
                    clauses.push("SENSOR v AT place".into());
                }
            }
            DeclarationKind::Rule => {
                let at = format!("AT EACH {}", pick(rng, &["NODE", "site"]));
                clauses.extend(percent(rng, scoped).then_some(at));
                clauses.push(format!("PATIENCE {}", pick(rng, &["0s", "2s", "10s", "30s"])));
                let delay = format!("DELAY {}", pick(rng, &["0s", "100ms", "5s", "20s", "1m"]));
                clauses.extend(percent(rng, delayed).then_some(delay));
                let give_up = format!("GIVE UP AFTER {}", pick(rng, &["30s", "90s", "10m"]));
                clauses.extend(may_lose.then_some(give_up));
                let estimates =
                    STREAMS.map(|stream| format!("ESTIMATE {stream} WITHIN 500 METERS"));
                clauses.extend(estimates.into_iter().filter(|_| has_sensors));
            }
            _ => {}
        }
        // The compiler knows best which clause may stand where.
        for clause in clauses {
            let without = statements[number].text.clone();
            statements[number].text = format!("{} {clause};", without.trim_end_matches(';'));
            let is_safe = ["LATE", "SENSOR", "PATIENCE", "GIVE", "DELAY"]
                .iter()
                .any(|c| clause.starts_with(c));
            if !is_safe && compiled(&joined(&statements)).is_none() {
                statements[number].text = without;
            }
        }
    }
    joined(&statements)
}

fn joined(statements: &[fogcep_language::Declaration]) -> String {
    statements.iter().map(|statement| format!("{}\n", statement.text)).collect()
}

/// A rule to apply while the fleet runs. Applied again, it changes.
pub(super) fn latecomer(unit: Duration, may_lose: bool, rng: &mut Rng) -> Rules {
    let body = Thrifty { unit, rng }.body();
    let give_up = if may_lose { "GIVE UP AFTER 10m" } else { "" };
    Rules::from(&*format!("RULE latecomer {body} PATIENCE 2s {give_up};"))
}
