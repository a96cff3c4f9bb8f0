//! The shared filters against the language's plain evaluator.

use std::collections::BTreeMap;

use fogcep_engine::{Filter, Options, Runtime, Value, compile};
use fogcep_model::columns::{EventId, Events, Origin};
use fogcep_model::eval::{Fault, Scope};
use fogcep_model::rules::{Body, Column, Expr, ExprKind};

use crate::{Bench, second};

struct Fields<'a>(&'a [Value]);

impl Scope for Fields<'_> {
    fn leaf(&mut self, expr: &Expr) -> Value {
        match expr.kind {
            ExprKind::Field { column: Column::Field(field), .. } => self.0[field].clone(),
            _ => unreachable!("the conditions read only fields"),
        }
    }

    fn fault(&mut self, _: Fault) {}
}

fn condition(random: &mut fastrand::Rng) -> String {
    let (n, m) = (random.i32(-3..4), random.i32(-3..4));
    let sign = ["=", "!=", "<", "<=", ">", ">="][random.usize(..6)];
    let number = ["v", "v", "x", "x", "v + 1", "6 / v", "abs(x)", "v % 2"][random.usize(..8)];
    match random.u8(..12) {
        0..=3 => format!("{number} {sign} {n}"),
        4 => format!("{n}.5 {sign} {number}"),
        5 => format!("{number} BETWEEN {n} AND {m}"),
        6 => format!("{number} IN ({n}, {m}, 0)"),
        7 => format!("s {sign} 't{n}'"),
        8 => format!("upper(s) IN ('T{n}', 'T{m}')"),
        9 => format!("(v {sign} x OR s IS NULL)"),
        10 => format!("v {sign} {}", [i64::MAX, -i64::MAX][random.usize(..2)]),
        _ => ["b", "NOT b", "b = true"][random.usize(..3)].into(),
    }
}

fn values(random: &mut fastrand::Rng) -> [Value; 4] {
    let float = [f64::from(random.i32(-7..8)) / 2.0, -0.0][usize::from(random.u8(..9) == 0)];
    let text = format!("t{}", random.i32(-3..4));
    [random.i32(-4..5).into(), float.into(), text.into(), random.bool().into()]
        .map(|value| if random.u8(..8) == 0 { Value::Null } else { value })
}

#[test]
fn a_long_or_selects_what_plain_evaluation_does() {
    for seed in 0..200 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let mut all_of =
            |count| Vec::from_iter((0..count).map(|_| condition(random))).join(" AND ");
        let any = Vec::from_iter((0..5 + seed % 8).map(|part| all_of(1 + (part + seed) % 3)));
        let text = format!(
            "STREAM a (v INT, x FLOAT, s TEXT, b BOOL); RULE r SELECT v FROM a WHERE ({}) AND {};",
            any.join(" OR "),
            if seed % 2 == 0 { "TRUE".into() } else { all_of(1) }
        );
        let program = compile(&text).unwrap();
        let Body::Query(query) = &program.rules[0].body else { unreachable!() };
        let filter = query.filter.as_ref().expect("the rule has a WHERE");
        let mut events = Events::new("a".into(), query.input.fields.clone());
        let id = EventId { time: second(0), origin: Origin::default(), ordinal: 0 };
        (0..60).for_each(|_| events.push(id, &values(random)));
        let holds = |row: &u32| filter.holds(&mut Fields(&events.values(*row as usize)));
        let expected = Vec::from_iter((0..60).filter(holds));
        assert_eq!(Filter::new(filter, &events.fields).rows(&events), expected, "{text}");
    }
}

#[test]
fn indexed_conditions_select_what_plain_evaluation_does() {
    for seed in 0..12 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut text = String::from("STREAM a (v INT, x FLOAT, s TEXT, b BOOL);");
        for rule in 0..[3, 40, 200][seed as usize % 3] {
            let conditions: Vec<_> = (0..random.u8(1..4)).map(|_| condition(&mut random)).collect();
            text += &format!("RULE r{rule} SELECT v FROM a WHERE {};", conditions.join(" AND "));
        }
        let program = compile(&text).unwrap();
        let mut runtime = Runtime::new(&program, Options::default());
        let mut expected = BTreeMap::<_, Vec<_>>::new();
        for time in (0..120).map(second) {
            let values = values(&mut random);
            for rule in &program.rules {
                let Body::Query(query) = &rule.body else { unreachable!() };
                if query.filter.iter().all(|filter| filter.holds(&mut Fields(&values))) {
                    expected.entry(rule.name.clone()).or_default().push(time);
                }
            }
            runtime.push("a", time, ["v", "x", "s", "b"].into_iter().zip(values)).unwrap();
            if random.u8(..30) == 0 {
                runtime.advance_to(time).unwrap();
            }
        }
        runtime.finish().unwrap();
        let mut given = BTreeMap::<_, Vec<_>>::new();
        runtime.results().into_iter().for_each(|r| given.entry(r.rule).or_default().push(r.time));
        assert_eq!(given, expected, "seed {seed}: {text}");
    }
}

#[test]
fn a_fault_in_a_shared_condition_counts_for_each_rule_that_has_it() {
    let mut bench = Bench::new(
        "STREAM a (v INT);
         RULE high SELECT v FROM a WHERE 10 / v > 2;
         RULE low SELECT 1 / (v - 10) AS x FROM a WHERE 10 / v < 2;
         RULE plain SELECT v FROM a;",
    );
    bench.feed(&[("a", 1, &[0]), ("a", 2, &[1]), ("a", 3, &[10])], 4);
    let counts = bench.engine.status().into_iter().map(|s| (s.events, s.results, s.faults));
    assert_eq!(Vec::from_iter(counts), [(1, 1, 1), (1, 1, 2), (3, 3, 0)]);
}
