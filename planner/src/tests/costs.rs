//! Which way the planner takes, by what the origins have counted.

use fogcep_model::Duration;
use fogcep_model::rules::{Column, Program};
use fogcep_plan::{Digest, KeySketch, Sample};

use super::*;

/// Each stream is spread over both relays, so no node below the cloud sees all of one.
const WIDE: &[&str] = &["n cloud", "s cloud", "n1 n A,B", "n2 n A,B", "s1 s A,B", "s2 s A,B"];

/// What every origin has counted in a day.
#[derive(Clone, Copy)]
pub(super) struct Traffic<'a> {
    pub(super) per_second: f64,
    pub(super) keys: u32,
    /// Whether all origins have the same keys.
    pub(super) keys_roam: bool,
    /// The share of events that pass a condition, given its text.
    pub(super) share: &'a dyn Fn(&str) -> f64,
}

/// `v > 990` is rare and `v > 100` is not.
fn by_threshold(condition: &str) -> f64 {
    let limit: f64 = condition.rsplit(' ').next().unwrap().parse().unwrap();
    if condition.contains('>') != condition.starts_with("NOT") {
        1.0 - limit / 1e3
    } else {
        limit / 1e3
    }
}

const USUAL: Traffic =
    Traffic { per_second: 5.0, keys: 50, keys_roam: false, share: &by_threshold };

pub(super) fn counted(program: &Program, nodes: &[Node], traffic: Traffic) -> Statistics {
    let mut statistics = Statistics::default();
    statistics.ask_about(program);
    for survey in Vec::from_iter(statistics.surveys().cloned()) {
        let events = traffic.per_second * 86_400.0;
        let name = |_, column| match column {
            Column::Field(field) => survey.fields[field].name.to_string(),
            Column::Time => "ts".into(),
        };
        let share =
            |own: &fogcep_model::rules::Expr| (traffic.share)(&own.display(&name).to_string());
        let passed = Vec::from_iter(
            survey.conditions.iter().map(|own| ((share(own) * events) as u32, events as u32)),
        );
        for node in nodes.iter().filter(|node| node.takes.contains(&survey.stream)) {
            let (mut sketch, owner) =
                (KeySketch::default(), (!traffic.keys_roam).then_some(&node.name));
            (0..traffic.keys)
                .for_each(|key| sketch.insert(Digest::of(&(owner, key)).short() as u32));
            let (passed, keys) = (passed.clone(), vec![sketch; survey.keys.len()]);
            let grain = Duration::from_millis(1);
            let sample = Sample {
                survey: survey.id(),
                seconds: 86_400.0,
                events: events as u32,
                grain,
                passed,
                keys,
            };
            assert!(statistics.record(&node.name, sample));
        }
    }
    statistics
}

fn informed(nodes: Vec<Node>, rules: &str, traffic: Traffic, in_use: Option<&Plan>) -> Plan {
    let program = compile(&format!("{STREAMS} {rules}")).unwrap();
    let statistics = counted(&program, &nodes, traffic);
    let topology = Topology::new(nodes).unwrap();
    Plan::new(&program, topology, &Homes::default(), &mut Strategy::Auto, &statistics, in_use)
}

/// What the gateway `n1` sends for the rule `r`.
fn sends(plan: &Plan) -> String {
    plan.outline("r", None).unwrap().nodes["n1"].sends.join(", ")
}

fn sent(rules: &str, traffic: Traffic) -> String {
    sends(&informed(nodes(WIDE), rules, traffic, None))
}

const RARE_FIRST: &str = "RULE r PATTERN SEQ(A a, B b) PARTITION BY k WHERE a.v > 999 AND b.v > 100
                          WITHIN 10 SECONDS RETURN 1 AS one";

#[test]
fn the_frequent_step_is_pulled_whichever_it_is() {
    assert_eq!(sent(&format!("{RARE_FIRST};"), USUAL), "A, B (when asked)");
    let rare_last = RARE_FIRST.replace("a.v > 999 AND b.v > 100", "a.v > 100 AND b.v > 999");
    assert_eq!(sent(&format!("{rare_last};"), USUAL), "B, A (when asked)");
    let absent = RARE_FIRST.replace("B b", "NOT B b");
    assert_eq!(sent(&format!("{absent};"), USUAL), "A, B (when asked)");
    let both_frequent = RARE_FIRST.replace("999", "100");
    assert_eq!(sent(&format!("{both_frequent};"), USUAL), "A, B");
}

#[test]
fn nothing_is_pulled_that_another_rule_needs_anyway() {
    let rules = format!("{RARE_FIRST}; RULE all SELECT k, v FROM A UNION B WHERE v > 50;");
    let plan = informed(nodes(WIDE), &rules, USUAL, None);
    assert_says(&Explanation::new(&plan, &[]).to_string(), &["from B: ts, k, v where v > 100"]);
    assert_eq!(sends(&plan), "A, B");
}

#[test]
fn a_rule_that_cannot_wait_for_round_trips_pulls_nothing() {
    assert_eq!(sent(&format!("{RARE_FIRST} DELAY 50ms;"), USUAL), "A, B");
    let mut far = nodes(WIDE);
    far[0].latency = Duration::from_millis(600);
    assert_eq!(sends(&informed(far.clone(), &format!("{RARE_FIRST};"), USUAL, None)), "A, B");
    assert_eq!(
        sends(&informed(far, &format!("{RARE_FIRST} DELAY 5s;"), USUAL, None)),
        "A, B (when asked)"
    );
}

#[test]
fn origins_judge_their_keys_only_if_they_have_them_to_themselves() {
    let alarm = "RULE r ALARM ON A PARTITION BY k RAISE WHEN v > 999;";
    let having = "RULE r SELECT k, max(v) AS most FROM A WINDOW TUMBLING 1 MINUTE GROUP BY k HAVING most > 999;";
    let roaming = Traffic { keys_roam: true, ..USUAL };
    assert_eq!([sent(alarm, USUAL), sent(alarm, roaming)], ["A (edge-filtered)", "A"]);
    assert_eq!(
        [sent(having, USUAL), sent(having, roaming)],
        ["A (edge-filtered slices)", "A (slices)"]
    );
}

#[test]
fn windows_share_their_slices_unless_slices_are_no_fewer_than_events() {
    let rules = "RULE r SELECT k, sum(v) AS x FROM A WINDOW TUMBLING 10 MINUTES GROUP BY k;
                 RULE q SELECT k, max(v) AS x FROM A WINDOW HOPPING 1 HOUR EVERY 5 MINUTES GROUP BY k;";
    let text = Explanation::new(&informed(nodes(WIDE), rules, USUAL, None), &[]).to_string();
    assert!(text.contains("A: r and q") || text.contains("A: q and r"), "{text}");
    let brief =
        "RULE r SELECT k, sum(v) AS x, max(v) AS y FROM A WINDOW TUMBLING 1 SECOND GROUP BY k;";
    assert_eq!(sent(brief, Traffic { per_second: 1000.0, keys: 1_000_000, ..USUAL }), "A");
}

#[test]
fn a_part_that_does_not_fit_a_small_node_moves_up() {
    let mut fleet = nodes(WIDE);
    fleet[2].memory_bytes = 1 << 20;
    let busy = Traffic { per_second: 1000.0, keys: 20_000, ..USUAL };
    let plan = informed(fleet, "RULE r ALARM ON A PARTITION BY k RAISE WHEN v > 999;", busy, None);
    let Outline { nodes: duties, reasons } = plan.outline("r", None).unwrap();
    assert_eq!(
        [&duties["n1"].sends, &duties["n2"].sends, &duties["n"].sends].map(|own| &own[0]),
        ["A", "A (edge-filtered)", "A (edge-filtered)"]
    );
    assert!(
        reasons[1].ends_with("does not fit the memory of n1, and so has moved up."),
        "{reasons:?}"
    );

    let mut chain = nodes(&["top cloud", "low top", "a low A", "b low B"]);
    chain[1].memory_bytes = 1 << 20;
    let rule = "RULE r PATTERN SEQ(A a, B b) PARTITION BY k WHERE a.v > 500 AND b.v > 500 WITHIN 10 SECONDS DELAY 1ms;";
    let plan = informed(chain, rule, Traffic { keys: 1_000_000, ..busy }, None);
    assert_says(
        &Explanation::new(&plan, &[]).to_string(),
        &["* Its part on top does not fit the memory of low, and so has moved up."],
    );
}

#[test]
fn a_slow_link_counts_for_more() {
    let rules = "RULE r PATTERN SEQ(A a, B b) PARTITION BY k WHERE a.v > 995 AND b.v > 100 WITHIN 1 SECOND RETURN 1 AS one;";
    let estimate = |bits_per_second| {
        let mut fleet = nodes(&["n1 cloud A,B", "relay cloud", "far relay B"]);
        fleet[1].bits_per_second = bits_per_second;
        let plan = informed(fleet, rules, USUAL, None);
        (plan.choices[0].estimates[0].own, sends(&plan))
    };
    let (fast, slow) = (estimate(100_000_000), estimate(16_000));
    assert_eq!([&fast.1, &slow.1], ["A, B (when asked)"; 2]);
    assert!(slow.0 > 3.0 * fast.0, "{slow:?} against {fast:?}");
}

#[test]
fn a_plan_follows_drift_and_does_not_flap() {
    let (rule, mut plan, mut changes) = (format!("{RARE_FIRST};"), None::<Plan>, Vec::new());
    // The rare step becomes frequent and then rare again, and wavers by a tenth all the way.
    for step in (0..60).chain((0..60).rev()) {
        let rare = 1e-4 * 1.15f64.powi(step) * if step % 2 == 0 { 1.1 } else { 0.9 };
        let share = &|condition: &str| if condition.ends_with("999") { rare } else { 0.9 };
        let next = informed(nodes(WIDE), &rule, Traffic { share, ..USUAL }, plan.as_ref());
        changes.extend((changes.last() != Some(&sends(&next))).then(|| sends(&next)));
        plan = Some(next);
    }
    assert_eq!(changes, ["A, B (when asked)", "A, B", "A, B (when asked)"]);
}

#[test]
fn stages_on_two_nodes_take_an_event_off_its_gateway_once() {
    let fleet = nodes(&["north cloud", "a north A - mill", "b north A - mill", "c cloud A"]);
    let rules =
        "RULE r SELECT v FROM A WHERE v > 7; RULE site SELECT k FROM A WHERE v > 3 AT EACH site;";
    let plan = plan_on(fleet, rules, Strategy::Filter);
    let supply =
        |placed: &Placed| placed.stage.input.gathers().next().unwrap().supply.clone().unwrap();
    assert_eq!(supply(&plan.stages[0]), supply(&plan.stages[1]));
    let hosts =
        plan.at_cloud().next().unwrap().stage.cover.suppliers().map(|(_, own)| own.host.as_deref());
    assert_eq!(Vec::from_iter(hosts), [Some("north"), Some("north"), None]);
}
