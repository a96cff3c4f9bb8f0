//! Random queries.

use crate::dice::{Dice, clause};

pub(crate) fn query(dice: &Dice, rule: &str, joins: bool) -> String {
    let mut from = format!("{} a", dice.input());
    let mut sides = vec!["a"];
    if joins {
        for side in &["b", "c"][..dice.pick(&[1, 1, 1, 2])] {
            from += &join(dice, side, &sides);
            sides.push(side);
        }
    }
    let any_v = || format!("{}.v", dice.pick(&sides));
    let keys: Vec<_> = dice.keys().split(", ").filter(|key| !key.is_empty()).collect();
    let window = dice.maybe(if joins { 35 } else { 80 }, window(dice));
    let is_aggregated = !window.is_empty() || dice.percent(35);

    let mut columns = match is_aggregated {
        true => aggregates(dice, rule, &any_v(), &window),
        false => vec![
            "a.n AS n".into(),
            format!("{} AS v", dice.pick(&[any_v(), format!("a.v - prev({})", any_v())])),
            format!("{} AS x", dice.pick(&["a.x", "prev(a.x)", "prev(prev(a.x) + a.v)"])),
            format!("{} AS {rule}_v", sides[sides.len() - 1].to_owned() + ".v"),
            format!("{}[a.k].v AS {rule}_row", dice.table()),
        ],
    };
    for field in ["k", "s"].into_iter().filter(|field| !keys.contains(field)) {
        let picked = format!("{}(a.{field})", dice.pick(&["first", "last", "min", "max"]));
        let value = if is_aggregated && dice.percent(60) { picked } else { format!("a.{field}") };
        columns.push(format!("{value} AS {field}"));
    }
    let filters = [dice.condition("a."), dice.condition("a."), format!("{} > prev(a.v)", any_v())];
    let keys: Vec<_> = keys.iter().map(|key| format!("a.{key}")).collect();
    [
        format!("SELECT {}", columns.join(", ")),
        clause("FROM", &from),
        clause("WHERE", &dice.maybe(35, dice.pick(&filters))),
        clause("WINDOW", &window),
        clause("GROUP BY", &keys.join(", ")),
        clause("HAVING", &dice.maybe(15, dice.pick(&["n > 1", "n % 2 = 0", "k IS NOT NULL"]))),
    ]
    .concat()
}

fn join(dice: &Dice, side: &str, earlier: &[&str]) -> String {
    let (left, outer) = (dice.pick(earlier), dice.maybe(40, "LEFT "));
    let unequal = format!("{left}.v {} {side}.v", dice.comparison());
    let mut conditions = vec![
        format!("{left}.k = {side}.k"),
        format!("{side}.k = {left}.k AND {unequal}"),
        format!("{left}.v % 2 = {side}.k AND {side}.v > 2"),
        unequal,
    ];
    let (source, within) = (dice.source(), format!(" WITHIN {}", dice.duration(0..=4)));
    let head = match dice.int(0..=4) {
        0 => format!("{outer}JOIN {} {side}", dice.table()),
        kind => {
            conditions.push(format!("a.s = {side}.s AND {left}.k = {side}.k"));
            match kind {
                1 | 2 => format!("JOIN {source} {side}{within}"),
                _ => format!("{outer}JOIN LATEST {source} {side}{}", dice.maybe(50, within)),
            }
        }
    };
    format!("\n  {head} ON {}", dice.pick(&conditions))
}

fn window(dice: &Dice) -> String {
    let (length, count) = (dice.duration(1..=7), dice.int(1..=4));
    let modes =
        if dice.writes { &["NULL", "PREVIOUS"][..] } else { &["NULL", "PREVIOUS", "LINEAR"] };
    let fill = format!(" FILL {} FOR {}", dice.pick(modes), dice.duration(1..=12));
    let period = dice.pick(&["1 DAY", "1 DAY", "2 DAYS", "1 WEEK", "1 MONTH"]);
    match dice.int(0..=10) {
        0 | 1 if dice.unit_seconds > 10 => {
            format!(
                "TUMBLING {period}{}{}",
                dice.maybe(70, " ZONE 'Europe/Berlin'"),
                dice.maybe(40, fill)
            )
        }
        0 | 1 => format!("TUMBLING {length}"),
        2 | 3 => format!("TUMBLING {}{fill}", dice.duration(1..=3)),
        4 => format!("HOPPING {length} EVERY {}", dice.duration(1..=4)),
        5 => format!("SESSION {}", dice.duration(0..=4)),
        6 | 7 => format!("SLIDING {length}"),
        8 => format!("LAST {count}"),
        9 => format!("BATCH {count}"),
        _ => format!(
            "LATEST BY a.{}{}",
            dice.pick(&["s", "k"]),
            dice.maybe(50, format!(" FOR {length}"))
        ),
    }
}

/// `v` is the INT to aggregate.
fn aggregates(dice: &Dice, rule: &str, v: &str, window: &str) -> Vec<String> {
    let mut ints =
        ["sum", "min", "max", "first", "last", "count"].map(|f| format!("{f}({v})")).to_vec();
    ints.extend([format!("count(DISTINCT {v})"), format!("sum({v} - prev({v}))"), v.into()]);
    ints.push(format!("max({}[a.k].v)", dice.table()));
    let mut floats = ["sum", "avg", "min", "max", "median"].map(|f| format!("{f}(a.x)")).to_vec();
    floats.push(format!("avg({v})"));
    let mut others = vec![
        format!("stddev({v})"),
        "percentile(a.x, 0.9)".into(),
        "list(a.n)".into(),
        "count(DISTINCT a.s)".into(),
        "max(a.ts) - min(a.ts)".into(),
        "sum(a.ts - prev(a.ts))".into(),
        "prev(a.v)".into(),
    ];
    if !window.starts_with("LATEST") {
        ints.push(format!("increase({v} + 20)"));
        floats.extend(["increase(a.x)".into(), "integral(a.x)".into()]);
        others.extend([format!("duration({v} > 4)"), format!("integral({v})")]);
    }
    if !window.is_empty() {
        others.extend(["window_start".into(), "window_end - window_start".into()]);
    }
    vec![
        "count(*) AS n".into(),
        format!("{} AS v", dice.pick(&ints)),
        format!("{} AS x", dice.pick(&floats)),
        format!("{} AS {rule}_a", dice.pick(&others)),
        format!("{} AS {rule}_b", dice.pick(&others)),
    ]
}
