//! The search against all combinations of ways, on small random trees.
//!
//! `cargo test -p fogcep-planner optimum -- --nocapture` prints how near it comes.

use fastrand::Rng;
use fogcep_model::Duration;

use super::costs::{Traffic, counted};
use super::*;
use crate::cost::CostModel;
use crate::topology::Moved;
use crate::ways::Way;

const FLEETS: u64 = 60;

fn random_nodes(rng: &mut Rng) -> Vec<Node> {
    let relays = rng.usize(2..=3);
    let mut lines = Vec::from_iter((0..relays).map(|relay| format!("r{relay} cloud")));
    for gateway in 0..rng.usize(3..=6) {
        let streams =
            ["A", "B", "C", "A,B", "B,C"][if gateway < 3 { gateway } else { rng.usize(..5) }];
        let relay = rng.usize(..relays);
        lines.push(format!("g{gateway} r{relay} {streams} r{}", (relay + 1) % relays));
    }
    let mut nodes = nodes(&Vec::from_iter(lines.iter().map(String::as_str)));
    for node in &mut nodes {
        node.bits_per_second = 32_000 << rng.u32(..10);
        node.latency = Duration::from_millis(rng.i64(1..80));
    }
    nodes
}

fn random_rule(number: usize, rng: &mut Rng) -> String {
    let [one, other] = [(); 2].map(|()| ["A", "B", "C"][rng.usize(..3)]);
    let [x, y, seconds] = [rng.u32(..1000), rng.u32(..1000), 1 << rng.u32(..10)];
    let pattern = |not| {
        format!(
            "PATTERN SEQ({one} a, {not} {other} b) PARTITION BY k WHERE a.v > {x} AND b.v < {y} WITHIN {seconds}s RETURN 1 AS one"
        )
    };
    let body = match rng.u8(..7) {
        0 | 1 => pattern(""),
        2 => pattern("NOT"),
        3 => format!(
            "SELECT k, max(v) AS m FROM {one} WINDOW TUMBLING {seconds}s GROUP BY k HAVING m > {x}"
        ),
        4 => format!("ALARM ON {one} PARTITION BY k RAISE WHEN v > {x}"),
        5 => format!("ALARM ON {one} PARTITION BY k RAISE WHEN SILENT FOR {seconds}s"),
        _ => format!("SELECT v FROM {one} WHERE v > {x}"),
    };
    format!("RULE r{number} {body};")
}

/// How much more those ways cost on that tree than the cheapest combination.
fn excess(plan: &Plan, tree: Moved, ways: &[Way]) -> f64 {
    let model = CostModel::new(&plan.groups[0], tree);
    let search = plan.search(&model, |_| None);
    let (mut own, mut all) = (Vec::new(), vec![Vec::new()]);
    for (options, way) in search.options.iter().zip(ways) {
        own.push(options.iter().position(|(option, _)| option == way).unwrap());
        let longer =
            |picks: Vec<usize>| (0..options.len()).map(move |pick| [&picks[..], &[pick]].concat());
        all = all.into_iter().flat_map(longer).collect();
    }
    search.cost(&own) / all.iter().map(|picks| search.cost(picks)).fold(f64::INFINITY, f64::min)
        - 1.0
}

/// The share that is optimal, the mean excess and the greatest.
fn summary(name: &str, excesses: &[f64]) -> (f64, f64) {
    let count = excesses.len() as f64;
    let optimal = excesses.iter().filter(|&&own| own < 1e-9).count() as f64 / count;
    let (mean, worst) =
        (excesses.iter().sum::<f64>() / count, excesses.iter().copied().fold(0.0, f64::max));
    println!(
        "{count} {name}: {:.1}% optimal, {:.2}% dearer on average, {:.1}% at worst",
        optimal * 1e2,
        mean * 1e2,
        worst * 1e2
    );
    (optimal, mean)
}

#[test]
fn plans_and_fallbacks_come_near_the_optimum() {
    let (mut plans, mut fallbacks) = (Vec::new(), Vec::new());
    for seed in 0..FLEETS {
        let mut rng = Rng::with_seed(seed);
        let nodes = random_nodes(&mut rng);
        let rules: String =
            (0..rng.usize(2..=4)).map(|number| random_rule(number, &mut rng)).collect();
        let program = compile(&format!("{STREAMS} {rules}")).unwrap();
        // From one in a thousand to all, evenly on a scale of logarithms.
        let share = &|own: &str| {
            1e-3f64.powf((fogcep_plan::Digest::of(&(seed, own)).short() % 1000) as f64 / 1e3)
        };
        let (per_second, keys) = (0.1 * 1e3f64.powf(rng.f64()), 4 << rng.u32(..9));
        let statistics = counted(
            &program,
            &nodes,
            Traffic { per_second, keys, keys_roam: rng.u8(..4) == 0, share },
        );
        let topology = Topology::new(nodes).unwrap();
        let plan = Plan::new(
            &program,
            topology,
            &Homes::default(),
            &mut Strategy::Auto,
            &statistics,
            None,
        );

        let tree = Moved::planned(&plan.topology);
        plans.push(excess(&plan, tree, &plan.choices[0].ways));
        for fallback in plan.fallbacks().iter().filter(|own| own.lost.is_some() || rng.u8(..3) == 0)
        {
            let (_, choice) = plan.choice_under(fallback).unwrap();
            fallbacks.push(excess(&plan, Moved { moves: &fallback.moves, ..tree }, &choice.ways));
        }
    }
    for (optimal, mean) in [summary("plans", &plans), summary("fallbacks", &fallbacks)] {
        assert!(optimal > 0.8 && mean < 0.03);
    }
}
