//! Precedence, types and folding, seen through the printed form of checked expressions.

use fogcep_model::rules::{Column, Expr, ExprKind};

use crate::accepted;

/// `TYPE expression`, over the fields of `A`.
fn checked(expr: &str) -> String {
    let program = accepted(&format!("RULE r SELECT {expr} AS e FROM A;"));
    let fields = &program.stream("A").unwrap().fields;
    let name = |_, column| match column {
        Column::Time => "ts".into(),
        Column::Field(field) => fields[field].name.to_string(),
    };
    let value = &program.rules[0].values[0];
    format!("{} {}", value.ty, value.display(&name))
}

#[test]
fn operators_bind_as_in_sql_and_constants_fold() {
    for (written, meant) in [
        ("1 + 2 * 3 - -4", "INT 11"),
        ("(v + 1) * (2 + busy)", "INT (v + 1) * 22"),
        ("v - (k - 1) - 2", "INT v - (k - 1) - 2"),
        ("v / 2", "FLOAT v / 2"),
        ("-v * k", "INT -v * k"),
        ("-9223372036854775808", "INT -9223372036854775808"),
        ("0xFF + 1_000 + .5 + 1e2", "FLOAT 1355.5"),
        ("1 / 0", "FLOAT 1 / 0"),
        ("not v == 1 or ok and v <> 2", "BOOL NOT v = 1 OR ok AND v != 2"),
        ("(ok OR ok) AND v IS NOT NULL", "BOOL (ok OR ok) AND NOT v IS NULL"),
        ("v BETWEEN 1 AND 2 AND ok", "BOOL v >= 1 AND v <= 2 AND ok"),
        ("v NOT IN (1, 2.5)", "BOOL NOT (v = 1 OR v = 2.5)"),
        ("s || v + 1 LIKE 'it''s%'", "BOOL s || CAST(v + 1 AS TEXT) LIKE 'it''s%'"),
        ("CASE v WHEN 1 THEN x END", "FLOAT CASE WHEN v = 1 THEN x ELSE NULL END"),
        ("CASE WHEN ok THEN NULL ELSE 1 END", "INT CASE WHEN ok THEN NULL ELSE 1 END"),
        ("COALESCE(NULL, v, 0.5)", "FLOAT coalesce(NULL, v, 0.5)"),
        ("ts >= '2025-01-20'", "BOOL ts >= '2025-01-20T00:00:00Z'"),
        ("2h + ts", "TIME ts + 2 HOURS"),
        ("upper('a') || round(pi(), 2)", "TEXT 'A3.14'"),
        ("avg(v - prev(v)) + count(*)", "FLOAT avg(v - prev(v)) + count(*)"),
    ] {
        assert_eq!(checked(written), meant, "{written}");
    }
}

#[test]
fn durations_have_many_spellings() {
    let spellings =
        ["90 MINUTES", "5400 secs", "1.5h", "1h 30min", "5400000ms", "TIME.MINUTES(90)", "3 * 30m"];
    for spelling in spellings {
        assert!(checked(spelling).ends_with(" 90 MINUTES"), "{spelling}");
    }
}

fn pieces(expr: &Expr) -> String {
    let mut pieces = Vec::new();
    expr.walk(&mut |part| {
        if let ExprKind::Raw(raw) = &part.kind {
            pieces.push(format!("{raw} {}", part.ty));
        }
    });
    pieces.join(", ")
}

#[test]
fn pieces_of_a_message_take_their_type_from_their_context() {
    for (field, read) in [
        ("INT FROM rx[0].\"PM2.5\"", "rx[0].PM2.5 INT"),
        ("INT FROM $topic[1]", "$topic[1] INT"),
        ("TEXT FROM $node.site || $NODE.name", "$node.site TEXT, $node.name TEXT"),
        ("INT FROM level * 10", "level FLOAT"),
        ("INT FROM coalesce(a, b, 0)", "a INT, b INT"),
        ("FLOAT FROM coalesce(a, 0) + 1", "a FLOAT"),
        ("BOOL FROM $payload = 'ON'", "$payload TEXT"),
        ("BOOL FROM level > busy", "level FLOAT"),
        ("INT FROM CASE WHEN on THEN a ELSE b END", "on BOOL, a INT, b INT"),
        ("TEXT FROM CAST(a AS INT)", "a INT"),
        ("TIME FROM time.utc + 1 HOUR", "time.utc TIME"),
        ("POINT FROM point(lat, lon)", "lat FLOAT, lon FLOAT"),
    ] {
        let program = accepted(&format!("STREAM C (f {field});"));
        assert_eq!(pieces(&program.stream("C").unwrap().intake().unwrap().values[0]), read);
    }
}

#[test]
fn a_stream_filters_on_declared_fields_and_then_on_the_message() {
    let program = accepted("STREAM C (v INT FROM w) WHERE v > 1 AND kind = 'x';");
    let intake = program.stream("C").unwrap().intake().unwrap();
    assert_eq!(pieces(intake.filter.as_ref().unwrap()), "kind TEXT");
}

#[test]
fn a_computed_int_field_is_rounded_and_a_cast_is_cut_off() {
    let program = accepted("STREAM C (a INT FROM 0.57 * 100, b INT FROM CAST(2.9 AS INT));");
    let values = program.stream("C").unwrap().intake().unwrap().values.iter();
    assert!(values.map(|value| value.display(&|_, _| unreachable!()).to_string()).eq(["57", "2"]));
}

#[test]
fn constant_times_in_a_stream_are_in_its_zone() {
    let program = accepted("STREAM C (t TIME FROM make_time(2025, 7, 1)) ZONE 'Europe/Berlin';");
    let value = &program.stream("C").unwrap().intake().unwrap().values[0];
    assert_eq!(value.display(&|_, _| unreachable!()).to_string(), "'2025-06-30T22:00:00Z'");
}
