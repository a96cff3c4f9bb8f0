//! The clauses and functions that only a fleet needs.

use fogcep_language::rules::{At, ExprKind, Program};
use fogcep_language::{DeclarationKind, Duration, SourceFile, Value, compile, declarations};

const STREAMS: &str =
    "STREAM a (id TEXT, v INT, p POINT) SENSOR id AT p; STREAM b (id TEXT, v INT);
                       TABLE t (id TEXT KEY, v INT);";

fn program(rules: &str) -> Program {
    compile(&format!("{STREAMS} {rules}")).unwrap_or_else(|errors| panic!("{errors}"))
}

#[test]
fn a_copy_names_its_scope_and_has_a_version_of_its_own() {
    let program = program(
        "RULE r SELECT v FROM a AT EACH NODE; RULE same SELECT * FROM r AT EACH NODE;
         RULE wider SELECT * FROM r AT EACH site; RULE whole SELECT * FROM wider;",
    );
    let columns = |rule| -> Vec<&str> {
        program.fields(rule).into_iter().flat_map(|f| f.iter()).map(|f| &*f.name).collect()
    };
    assert_eq!(columns("same"), ["v", "node"]);
    assert_eq!(columns("wider"), ["v", "node", "site"]);
    assert_eq!(program.rule("wider").unwrap().at, Some(At::EachLabel("site".into())));

    let (north, south) = (program.in_scope(&"north".into()), program.in_scope(&"south".into()));
    let copy = north.rule("r").unwrap();
    assert_eq!(copy.values[1].kind, ExprKind::Literal(Value::Text("north".into())));
    assert_ne!(copy.version, south.rule("r").unwrap().version);
    assert_eq!(north.rule("whole"), program.rule("whole"));
}

#[test]
fn waiting_is_no_part_of_the_version() {
    let rule = |clauses| program(&format!("RULE r SELECT v FROM a {clauses};")).rules.remove(0);
    let (plain, patient) =
        (rule(""), rule("PATIENCE 5s GIVE UP AFTER 1h ESTIMATE a WITHIN 250 METERS"));
    assert_eq!((plain.patience.seconds(), plain.give_up.seconds()), (30.0, 259_200.0));
    assert_eq!((patient.patience.seconds(), patient.give_up.seconds()), (5.0, 3_600.0));
    assert_eq!(patient.estimates[0].meters, 250.0);
    assert_eq!(plain.version, patient.version);
    assert_ne!(plain.version, rule("AT EACH NODE").version);
}

#[test]
fn what_a_scope_cannot_have_is_refused() {
    for (rules, message) in [
        ("RULE r SELECT v FROM a; RULE s SELECT v FROM r AT EACH NODE;", "sees the whole fleet"),
        ("RULE r SELECT v FROM a AT EACH x; RULE s SELECT v FROM r AT EACH y;", "runs AT EACH x"),
        ("RULE r SELECT v FROM a AT EACH x; RULE s SELECT v FROM r AT EACH NODE;", "cannot read"),
        ("RULE r SELECT t[id].v FROM a AT EACH x; RULE w SELECT * FROM b UPSERT INTO t;", "writer"),
        ("RULE r SELECT id AS node FROM a AT EACH NODE;", "adds the column `node`"),
        ("RULE r SELECT v FROM a ESTIMATE b WITHIN 5 METERS;", "reads no stream `b`"),
        ("RULE r SELECT v FROM b ESTIMATE b WITHIN 5 METERS;", "does not locate its sensors"),
        ("RULE r SELECT v FROM a ESTIMATE a WITHIN 0 METERS;", "above zero"),
        ("RULE r SELECT v FROM a PATIENCE 2h GIVE UP AFTER 1h;", "shorter than PATIENCE"),
    ] {
        let errors = compile(&format!("{STREAMS} {rules}")).expect_err(rules).to_string();
        assert!(errors.contains(message), "{rules}: {errors}");
    }
}

#[test]
fn reach_is_bounded_unless_history_counts() {
    for (rule, seconds) in [
        ("SELECT v, t[id].v AS w FROM a", Some(0)),
        ("SELECT sum(x.v) FROM a x JOIN b y WITHIN 5s ON x.id = y.id WINDOW SLIDING 10s", Some(15)),
        ("SELECT sum(v) FROM a WINDOW TUMBLING 10s FILL NULL FOR 30s", Some(50)),
        ("PATTERN SEQ(a x, NOT b y) WITHIN 10s", Some(10)),
        ("PATTERN SEQ(NOT b w, a x, NOT b y) WITHIN 10s", Some(20)),
        ("PATTERN SEQ(a x, b y) WITHIN 10s AFTER MATCH SKIP PAST LAST", None),
        ("SELECT sum(v) FROM a", None),
        ("SELECT prev(v) FROM a", None),
        ("SELECT increase(v) FROM a WINDOW TUMBLING 10s", None),
        ("SELECT v FROM a SUPPRESS 5s", None),
        ("SELECT t[id].v FROM a; RULE w SELECT * FROM b UPSERT INTO t", None),
        ("ALARM ON a RAISE WHEN v > 1", None),
    ] {
        let reach = program(&format!("RULE r {rule};")).rule("r").unwrap().reach();
        assert_eq!(reach, seconds.map(Duration::from_seconds), "{rule}");
    }
}

#[test]
fn a_file_is_cut_into_its_statements() {
    let text = "-- head\nCONST \"a b\" = ';';;\nRULE r -- why;\n SELECT v FROM a -- tail";
    let cut = declarations(&SourceFile { name: "f".into(), text: text.into() }).unwrap();
    let cut: Vec<_> = cut.iter().map(|d| (d.kind, &*d.name, &*d.text)).collect();
    assert_eq!(
        cut,
        [
            (DeclarationKind::Const, "a b", "CONST \"a b\" = ';';"),
            (DeclarationKind::Rule, "r", "RULE r -- why;\n SELECT v FROM a;"),
        ]
    );
}
