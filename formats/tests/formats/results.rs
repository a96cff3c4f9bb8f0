use fogcep_formats::{CsvLayout, ResultRow, Status};
use fogcep_model::Time;
use fogcep_model::columns::{Cursor, EventId, Events, Origin, ResultId, Results};
use fogcep_model::rules::Rule;
use serde_json::json;

use crate::program;

fn result(text: &str) -> (Rule, Results) {
    let rules = "STREAM s (who TEXT, v FLOAT); RULE r SELECT who, v FROM s;";
    let rule = Rule::clone(&program(rules).rules[0]);
    let mut events = Events::new(rule.name.clone(), rule.fields.clone());
    let id = EventId { time: Time::from_seconds(1), origin: Origin::default(), ordinal: 0 };
    events.push(id, &[text.into(), (-1.5).into()]);
    (rule, Results { events, ids: vec![ResultId(10)] })
}

#[test]
fn json_has_the_documented_shape() {
    let (_, results) = result("a\"b");
    let missing = ["gw".into()];
    let row = ResultRow {
        status: Status::Provisional,
        cursor: Some(Cursor(7)),
        missing: &missing,
        ..ResultRow::new(&results, 0)
    };
    let mut out = Vec::new();
    row.write_json(&mut out);
    let wanted = json!({
        "rule": "r", "id": format!("{:032x}", 10), "ts": "1970-01-01T00:00:01Z", "status": "provisional",
        "data": {"who": "a\"b", "v": -1.5}, "missing": ["gw"], "cursor": 7,
    });
    assert_eq!(String::from_utf8(out).unwrap(), wanted.to_string());
}

#[test]
fn csv_holds_no_formula() {
    let (rule, results) = result("=SUM(\"A\";1)");
    let (layout, mut out) = (CsvLayout::new([&rule]), Vec::new());
    layout.write_header(&mut out);
    layout.write_row(&mut out, &ResultRow::new(&results, 0));
    let wanted = "rule,ts,who,v,result_id,result_status\nr,1970-01-01T00:00:01Z,\"'=SUM(\"\"A\"\";1)\",-1.5,";
    assert!(String::from_utf8(out).unwrap().starts_with(wanted));
    for formula in ["+1", " -1", "@A1", "\t1", "＝1"] {
        let mut out = Vec::new();
        layout.write_row(&mut out, &ResultRow::new(&result(formula).1, 0));
        assert!(String::from_utf8(out).unwrap().contains(&format!("'{formula}")), "{formula}");
    }
}
