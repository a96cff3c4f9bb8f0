//! No text overflows the stack or multiplies itself: it meets a named limit first.

use crate::{accepted, refused};

fn numbered(count: usize, separator: &str, item: impl Fn(usize) -> String) -> String {
    (1..=count).map(item).collect::<Vec<_>>().join(separator)
}

fn nested(depth: usize, open: &str, core: &str, close: &str) -> String {
    format!("{}{core}{}", open.repeat(depth), close.repeat(depth))
}

fn select(expr: String) -> String {
    format!("RULE r SELECT {expr} AS e FROM A HAVING e IS NULL;")
}

fn pattern(shape: String) -> String {
    format!("RULE r PATTERN {shape} WITHIN 1s;")
}

#[test]
fn what_is_within_the_limits_is_accepted() {
    accepted(&select(nested(64, "(", "v", ")")));
    accepted(&select(nested(64, "abs(1 + ", "v", ")")));
    accepted(&select(nested(64, "CASE WHEN ok THEN ", "v", " END")));
    accepted(&select(format!("v{}", " + v".repeat(128))));
    accepted(&select(numbered(5_000, " OR ", |n| format!("v = {n}"))));
    accepted(&select(format!("v IN ({})", numbered(5_000, ", ", |n| n.to_string()))));
    accepted(&pattern(nested(64, "SEQ(", "A a{10000}", ")")));
    accepted(&pattern(format!("SEQ({})", numbered(64, ", ", |n| format!("A a{n}")))));
    accepted(&format!("{} CONST c = '{}';", "-- a\n".repeat(50_000), "''a".repeat(50_000)));
}

#[test]
fn long_chains_of_statements_need_no_stack() {
    let constants = numbered(5_000, "", |n| format!("CONST c{n} = c{} + 1;", n + 1));
    accepted(&format!("{constants} CONST c5001 = 0;"));
    let rules = numbered(2_000, "", |n| format!("RULE r{n} SELECT v FROM r{};", n + 1));
    accepted(&format!("{rules} STREAM r2001 (v INT);"));
}

#[test]
fn what_exceeds_one_is_refused_by_name() {
    let doubling = |n| format!("CONST c{n} = c{0} || c{0};", n - 1);
    let on_itself = |n| format!("RULE r{n} PATTERN SEQ(r{0} a, r{0} b) WITHIN 1s;", n - 1);
    let ors = numbered(11, ", ", |n| format!("OR(A a{n}, B b{n})"));
    for (rules, limit) in [
        (" ".repeat(4 << 20), "4 MiB"),
        (select(nested(65, "(", "v", ")")), "64 levels"),
        (select("(".repeat(20_000)), "64 levels"),
        (select("NOT ".repeat(20_000)), "64 levels"),
        (select("- ".repeat(20_000)), "64 levels"),
        (select("TIME.HOURS(".repeat(20_000)), "64 levels"),
        (select("a[".repeat(20_000)), "64 levels"),
        (select("v + ".repeat(20_000)), "128 operators"),
        (select("a.".repeat(20_000)), "128 operators"),
        (select(nested(40, "(", "ok", " BETWEEN ok AND ok)")), "copied terms"),
        (select("v".repeat(256)), "255 bytes"),
        (format!("CONST c0 = 'x'; {}", numbered(60, "", doubling)), "copied terms"),
        (format!("STREAM r0 (); {}", numbered(60, "", on_itself)), "1024 values"),
        (format!("STREAM C ({});", numbered(1_025, ", ", |n| format!("f{n} INT"))), "1024 fields"),
        (pattern("SEQ(".repeat(20_000)), "64 levels"),
        (pattern(format!("SEQ({})", numbered(65, ", ", |n| format!("A a{n}")))), "64 variables"),
        (pattern("A a{10001}".into()), "limit of 10000"),
        (pattern(nested(40, "SEQ(", "A a", "){9}")), "4096 steps"),
        (pattern(format!("SEQ({ors})")), "1024 ways"),
        ("RULE r SELECT count(*) FROM A WINDOW HOPPING 1d EVERY 1ms;".into(), "100000 overlapping"),
        ("RULE r SELECT count(*) FROM A WINDOW SLIDING 99999d;".into(), "36600 days"),
    ] {
        let said = refused(&rules).to_string();
        assert!(said.contains(limit), "{rules:.80}: {said}");
    }
    assert_eq!(refused(&"RULE;".repeat(10_000)).to_string().lines().count(), 20);
}
