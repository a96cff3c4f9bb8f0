//! Random rules from the whole language, with the fleet's clauses added.

use fastrand::Rng;
use fogcep_language::rules::Program;
use fogcep_language::{DeclarationKind, SourceFile, declarations};
use fogcep_simulations::Rules;
use fogcep_testkit::{FIELDS, Kind, STREAMS, Sample, TABLE_FILE};

use super::world::{percent, pick};

pub(super) fn with_table(text: &str) -> Rules {
    Rules::from(text).with_table(TABLE_FILE.0, TABLE_FILE.1.as_bytes())
}

pub(super) fn compiled(text: &str) -> Option<Program> {
    with_table(text).compile_after(&[]).ok()
}

/// A sample for its events, and its rules as the fleet gets them.
pub(super) fn generate(seed: u64, may_lose: bool, rng: &mut Rng) -> (Sample, String) {
    let kind = if percent(rng, 25) { Kind::Network } else { pick(rng, &Kind::ALL) };
    let sample = Sample::new(kind, seed);
    let mut text = sample.rules.clone();
    if percent(rng, 60) {
        text += &divisible("whole", &sample, rng);
    }
    let file = SourceFile { name: "sample".into(), text };
    let mut statements = declarations(&file).unwrap();

    let (has_sensors, scoped) = (percent(rng, 35), pick(rng, &[0, 0, 30, 80]));
    for number in 0..statements.len() {
        let mut clauses = Vec::new();
        match statements[number].kind {
            DeclarationKind::Stream if STREAMS.contains(&&*statements[number].name) => {
                clauses.push(format!("LATE {}", pick(rng, &["0s", "0s", "200ms", "5s"])));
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
            let is_safe =
                ["LATE", "SENSOR", "PATIENCE", "GIVE"].iter().any(|c| clause.starts_with(c));
            if !is_safe && compiled(&joined(&statements)).is_none() {
                statements[number].text = without;
            }
        }
    }
    (sample, joined(&statements))
}

fn joined(statements: &[fogcep_language::Declaration]) -> String {
    statements.iter().map(|statement| format!("{}\n", statement.text)).collect()
}

/// A pattern that can be matched in parts, which few of the sample's can.
fn divisible(name: &str, sample: &Sample, rng: &mut Rng) -> String {
    let times = sample.events.iter().map(|event| event.time);
    let span = times.clone().max().unwrap() - times.min().unwrap();
    let within = (span.micros() / 1_000_000 / 10 / rng.i64(3..=8)).max(1) * 10;
    let steps = ["a", "b", "c"][..rng.usize(2..=3)].iter();
    let steps: Vec<_> = steps.map(|name| format!("{} {name}", pick(rng, &STREAMS))).collect();
    format!(
        "RULE {name} PATTERN {}({}) {} WHERE {} WITHIN {within} SECONDS {};\n",
        pick(rng, &["SEQ", "SEQ", "AND"]),
        steps.join(", "),
        pick(rng, &["", "PARTITION BY k"]),
        pick(rng, &["a.v < b.v", "a.v > 2", "a.s = b.s AND b.v < 8"]),
        pick(rng, &["", "", "AFTER MATCH SKIP PAST LAST"]),
    )
}

/// A rule to apply while the fleet runs. Applied again, it changes.
pub(super) fn latecomer(rng: &mut Rng) -> Rules {
    let (stream, bound) = (pick(rng, &STREAMS), rng.u8(..5));
    let text = match rng.u8(..3) {
        0 => format!("SELECT n, v FROM {stream} WHERE v > {bound}"),
        1 => format!("SELECT sum(v) AS v FROM {stream} WHERE v > {bound} WINDOW TUMBLING 20s"),
        _ => format!("PATTERN SEQ({stream} a, B b) WHERE a.v > {bound} WITHIN 30s RETURN a.n, b.n"),
    };
    Rules::from(&*format!("RULE latecomer {text} PATIENCE 2s GIVE UP AFTER 10m;"))
}
