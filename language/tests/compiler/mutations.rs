//! No text makes the compiler panic, or marks a place that a report cannot show.

use std::panic::catch_unwind;

use miette::NarratableReportHandler;

use crate::errors::{MISTAKES, unmarked};
use crate::try_compile;

const SOUND: [&str; 5] = [
    "STREAM C ( id TEXT FROM $topic [ 1 ] , p POINT FROM point ( a . b , c [ 0 ] ) ) TIME FROM t AS \
     '%F' OR ARRIVAL ZONE 'UTC' MQTT 'a/+' RETAINED EACH d . e WHERE id != 'x' SENSOR id AT p ;",
    "RULE r PATTERN SEQ ( A a { 2 , } CONSECUTIVE UNTIL ( v = 0 ) , STRICT NOT B n , OR ( B b , \
     NEXT tick t ) ) ? PARTITION BY k WHERE a . v > prev ( a ) . v AND b . v < avg ( a . x ) WITHIN \
     TIME . MINUTES ( 5 ) AFTER MATCH SKIP TO LAST a HAVING c > 1 RETURN count ( a ) AS c , b ;",
    "RULE r SELECT * , percentile ( x , 0.5 ) AS p FROM A UNION tick a LEFT JOIN LATEST B b ON a . k \
     = b . k WINDOW TUMBLING 1 DAY FILL LINEAR FOR 2 h GROUP BY s ON CHANGE p BY 1 OR EVERY 1 h ;",
    "RULE r ALARM ON A PARTITION BY k RAISE WHEN SILENT FOR limits [ k ] . max CLEAR WHEN last ( ok \
     ) REMIND EVERY 1 h EXPECT limits SEND ALL TO mqtt TOPIC 'é/{{k}}' DELETE FROM limits ;",
    "RULE r SELECT CASE v WHEN 1 THEN - x ELSE CAST ( s AS FLOAT ) END , coalesce ( NULL , v ) * 2 \
     FROM A WHERE s NOT LIKE 'a' || s OR v IN ( 1 , 2 ) AND ts - 1 h BETWEEN ts AND '2025-01-01' ;",
];

const ODD: [&str; 12] =
    ["", "'", "\"", "\"\"", "é", "\0", "😀", "\n", "--", "1e999", "0x", "9223372036854775807"];

fn mutated(rng: &mut fastrand::Rng, texts: &[String]) -> String {
    let words = |rng: &mut fastrand::Rng, count: usize| -> Vec<&str> {
        let among = if rng.bool() { SOUND.len() } else { count };
        texts[rng.usize(..among)].split(' ').collect()
    };
    let mut own = words(rng, texts.len());
    for _ in 0..rng.usize(1..=3) {
        let (place, other) = (rng.usize(..own.len()), words(rng, texts.len()));
        let foreign = other[rng.usize(..other.len())];
        match rng.u8(..6) {
            0 => own[place] = "",
            1 => own[place] = ODD[rng.usize(..ODD.len())],
            2 => own.insert(place, foreign),
            3 => own[place] = own[rng.usize(..own.len())],
            4 => drop(own.splice(place.., other[rng.usize(..other.len())..].to_vec())),
            _ => own[place] = foreign,
        }
    }
    own.join(" ")
}

#[test]
fn no_text_panics() {
    SOUND.iter().for_each(|rules| drop(crate::accepted(rules)));
    let mistakes = MISTAKES.iter().map(|(rules, _)| unmarked(rules));
    let texts: Vec<String> = SOUND.map(String::from).into_iter().chain(mistakes).collect();

    for seed in fogcep_testkit::seeds(4_000) {
        let text = mutated(&mut fastrand::Rng::with_seed(seed), &texts);
        let report =
            |errors| NarratableReportHandler::new().render_report(&mut String::new(), &errors);
        let outcome = catch_unwind(|| try_compile(&text).err().map(report));
        assert!(matches!(outcome, Ok(None | Some(Ok(())))), "seed {seed}: {text}");
    }
}
