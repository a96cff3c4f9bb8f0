//! Checked rules come back from their messages as they were, and their bytes stay as they are.

use fogcep_language::compile;
use fogcep_model::rules::{Expr, Program};
use fogcep_proto::rules::{self as pb, term};
use fogcep_proto::{Malformed, Stored, Wire};
use fogcep_testkit::{Kind, Sample};

fn assert_comes_back(program: &Program) {
    assert_eq!(Program::from_bytes(&program.to_bytes()).as_ref(), Ok(program));
}

#[test]
fn random_rules_come_back() {
    for (kind, seed) in Kind::ALL.into_iter().flat_map(|kind| (0..100).map(move |n| (kind, n))) {
        assert_comes_back(&Sample::new(kind, seed).program());
    }
}

#[test]
fn the_deepest_rules_are_within_the_nesting_that_protobuf_allows() {
    let mut text =
        format!("STREAM r0 (x INT); RULE sum SELECT x{} AS y FROM r0;", " + x".repeat(127));
    text += &format!("RULE nest PATTERN {}r0 a{} WITHIN 1s;", "SEQ(".repeat(64), ")".repeat(64));
    // Each of these returns the whole event of the one before.
    text.extend((1..63).map(|n| format!("RULE r{n} PATTERN r{} e WITHIN 1s;", n - 1)));
    assert_comes_back(&compile(&text).unwrap());
}

#[test]
fn a_stored_rule_has_its_pinned_version_and_bytes() {
    let program = compile("STREAM s (x INT); RULE r SELECT x FROM s WHERE x > 1;").unwrap();
    let hex: String =
        program.rules[0].to_bytes().iter().map(|byte| format!("{byte:02x}")).collect();
    let pinned = "0a017211e160bf1161aa75b61a3212300a0e0a030a017812070a0173120208001a1e0a060a0032021800\
        0a060a001a0201020a0c0a021003100222040806100422030a01782a080a060a003202180050808ece1c588080b1988b0f";
    assert_eq!((program.rules[0].version.0, &*hex), (0xb675_aa61_11bf_60e1, pinned));
}

#[test]
fn terms_that_make_no_expression_or_too_deep_a_one_are_refused() {
    let term =
        |operands, kind| pb::Term { r#type: Some(Default::default()), operands, kind: Some(kind) };
    let (key, previous) = (term(0, term::Kind::Key(0)), term(1, term::Kind::Previous(())));
    let read =
        |terms: &[&[pb::Term]]| Expr::from_wire(pb::Expr { terms: terms.concat() }).map(drop);
    let [key, previous] = [&key, &previous].map(std::slice::from_ref);
    assert_eq!(read(&[key, previous]), Ok(()));
    assert_eq!(read(&[previous]), Err(Malformed));
    assert_eq!(read(&[key, key]), Err(Malformed));
    assert_eq!(read(&[key, &vec![previous[0].clone(); 100_000]]), Err(Malformed));
}
