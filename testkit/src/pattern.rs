//! Random patterns.

use crate::Kind;
use crate::dice::{Dice, clause};

#[derive(Clone)]
struct Variable {
    name: char,
    negated: bool,
    repeated: bool,
    /// The `OR`s around it, each as its number and the part that the variable is in.
    branches: Vec<(usize, i64)>,
}

impl Variable {
    fn meets(&self, other: &Self) -> bool {
        self.branches.iter().all(|a| other.branches.iter().all(|b| a.0 != b.0 || a.1 == b.1))
    }
}

#[derive(Default)]
struct Built {
    variables: Vec<Variable>,
    ors: usize,
}

pub(crate) fn pattern(dice: &Dice, rule: &str) -> String {
    let mut built = Built::default();
    let outside = Variable { name: ' ', negated: false, repeated: false, branches: Vec::new() };
    let shape = group(dice, 0, &outside, &mut built);
    let shape = match dice.int(0..=39) {
        0 => format!("SEQ(tick t, {shape})"),
        1 => format!("SEQ({shape}, {}tick t)", dice.pick(&["", "NEXT ", "NOT "])),
        _ => shape,
    };
    let (all, keys) = (built.variables, dice.keys());
    let positive: Vec<_> = all.iter().filter(|variable| !variable.negated).cloned().collect();
    let conditions: Vec<_> =
        (0..all.len()).flat_map(|owner| conjuncts(dice, owner, &all)).collect();
    let any = || dice.pick(&positive).name;

    let skips = [
        "PAST LAST".into(),
        "TO NEXT".into(),
        format!("TO FIRST {}", any()),
        format!("TO LAST {}", any()),
    ];
    let having =
        [format!("count({}) < 3", any()), format!("sum({}.v) > 4", any()), "v != 5".into()];
    let mut columns = vec![
        format!("last({}).n AS n", any()),
        format!(
            "{}({}.v) AS v",
            dice.pick(&["sum", "min", "max", "first", "last", "count"]),
            any()
        ),
        format!("{}({}.x) AS x", dice.pick(&["sum", "avg", "median"]), any()),
    ];
    if let Some(Variable { name: t, .. }) = positive.iter().find(|v| v.repeated) {
        let steps = format!("max({t}.v - prev({t}).v + first({t}).k) AS {rule}_step");
        columns.extend(dice.percent(20).then_some(steps));
    }
    let others = ["k", "s"].into_iter().filter(|key| !keys.contains(key));
    columns.extend(others.map(|key| format!("first({}).{key} AS {key}", any())));
    columns.extend(positive.iter().map(|Variable { name, .. }| match dice.percent(15) {
        true => format!("{name} AS {rule}_{name}"),
        false => format!("list({name}.n) AS {rule}_{name}"),
    }));
    [
        format!("PATTERN {shape}"),
        clause("PARTITION BY", keys),
        clause("WHERE", &conditions.join(" AND ")),
        clause("WITHIN", &dice.duration(0..=7)),
        clause("MATCH", dice.pick(&["", "", "", "NEXT", "NEXT", "STRICT"])),
        clause("KEEP", dice.pick(&["", "", "ALL"])),
        clause("AFTER MATCH SKIP", &dice.maybe(35, dice.pick(&skips))),
        clause("HAVING", &dice.maybe(12, dice.pick(&having))),
        clause("RETURN", &columns.join(", ")),
    ]
    .concat()
}

/// `outside` says what encloses the group.
fn group(dice: &Dice, depth: usize, outside: &Variable, built: &mut Built) -> String {
    let kind = dice.pick(if depth == 0 {
        &["SEQ", "SEQ", "SEQ", "SEQ", "AND", "OR"][..]
    } else {
        &["SEQ", "AND", "OR"]
    });
    let quantifier = match kind {
        "SEQ" => {
            dice.maybe(if depth == 0 { 8 } else { 50 }, dice.pick(&["?", "+", "*", "{2}", "{1,2}"]))
        }
        _ => String::new(),
    };
    let repeated = outside.repeated || !["", "?"].contains(&&*quantifier);
    let or = built.ors;
    built.ors += 1;
    let mut parts = Vec::new();
    for part in 0..if depth == 0 && kind == "SEQ" { dice.int(1..=3) } else { 2 } {
        let mut inside = Variable { repeated, ..outside.clone() };
        inside.branches.extend((kind == "OR").then_some((or, part)));
        parts.push(match depth < 2 && built.variables.len() < 3 && dice.percent(18) {
            true => group(dice, depth + 1, &inside, built),
            false => step(dice, inside, built),
        });
        if kind != "OR" && dice.percent(14) {
            let negated =
                step(dice, Variable { negated: true, repeated, ..outside.clone() }, built);
            // A variable's position matters only in the text, and a NOT owns every condition
            // that names it.
            parts.insert(parts.len() - usize::from(dice.percent(40)), negated);
        }
    }
    format!("{kind}({}){quantifier}", parts.join(", "))
}

fn step(dice: &Dice, mut variable: Variable, built: &mut Built) -> String {
    let name = char::from(b'a' + built.variables.len() as u8);
    let stream = match dice.kind {
        Kind::Patterns if dice.percent(60) => dice.sources[built.variables.len() % 3].clone(),
        _ => dice.source(),
    };
    let mut text = format!("{stream} {name}");
    if variable.negated {
        text = format!("{}NOT {text}", dice.maybe(20, "STRICT "));
    } else {
        text = dice.maybe(20, dice.pick(&["ANY ", "NEXT ", "STRICT "])) + &text;
        let quantifiers = ["?", "?", "*", "+", "+", "{2}", "{2,}", "{1,3}", "{0,2}"];
        let quantifier =
            dice.maybe(if variable.repeated { 10 } else { 30 }, dice.pick(&quantifiers));
        text += &quantifier;
        if !["", "?"].contains(&&*quantifier) {
            variable.repeated = true;
            text += dice.pick(&["", "", " CONSECUTIVE", " COMBINATIONS"]);
            let ends =
                [dice.condition(&format!("{name}.")), format!("{name}.v < prev({name}).v - 3")];
            text += &dice.maybe(15, format!(" UNTIL ({})", dice.pick(&ends)));
        }
    }
    built.variables.push(Variable { name, ..variable });
    text
}

/// Conditions that this variable owns.
fn conjuncts(dice: &Dice, owner: usize, all: &[Variable]) -> Vec<String> {
    let Variable { name, negated, repeated, .. } = all[owner];
    let mut conjuncts = vec![dice.maybe(45, dice.condition(&format!("{name}.")))];
    if repeated && !negated {
        let earlier = format!("{}({name})", dice.pick(&["prev", "prev", "first"]));
        conjuncts.push(dice.maybe(35, relation(dice, name, &earlier)));
    }
    // A plain step owns only the conditions that name no later step.
    let reach = if negated || repeated { all.len() } else { owner };
    let mut others = all[..reach].to_vec();
    others.retain(|other| other.name != name && !other.negated && other.meets(&all[owner]));
    if !others.is_empty() && dice.percent(50) {
        let Variable { name: other, repeated, .. } = dice.pick(&others);
        conjuncts.push(match (repeated, dice.int(0..=3)) {
            (false, _) => relation(dice, name, &other.to_string()),
            (true, 0) => format!("{name}.v {} avg({other}.v)", dice.comparison()),
            (true, 1) => format!("{name}.v % 3 {} count({other})", dice.comparison()),
            (true, _) => {
                relation(dice, name, &format!("{}({other})", dice.pick(&["first", "last"])))
            }
        });
    }
    conjuncts.retain(|conjunct| !conjunct.is_empty());
    conjuncts
}

fn relation(dice: &Dice, own: char, other: &str) -> String {
    match dice.int(0..=9) {
        0 | 1 => format!("{own}.k = {other}.k"),
        2 => format!("{other}.s = {own}.s"),
        3 => format!("{own}.v % 2 = {other}.v % 2"),
        4 => format!("{own}.ts - {other}.ts {} {}", dice.comparison(), dice.duration(0..=2)),
        5 => format!("{own}.x BETWEEN {other}.v - 4 AND 7"),
        _ => format!("{own}.v {} {other}.v", dice.comparison()),
    }
}
