//! Random faults, close to the events that they might spoil.

use fastrand::Rng;
use fogcep_model::{Duration, Name, Time};
use fogcep_simulations::{Change, NodeSpec, Step};

use super::rules::{self, Workload};
use super::world::{percent, pick};

const TEN_YEARS: i64 = 10 * 365 * 86_400;

#[derive(Clone, Copy, PartialEq)]
enum Fault {
    Crash,
    CrashInWrite,
    Kill,
    Stall,
    Cut,
    Move,
    HoldBroker,
    StepClock,
    Apply,
    Join,
    Leave,
    Wipe,
    LoseSession,
}

use Fault::*;

const HARMLESS: [Fault; 11] =
    [Crash, Crash, CrashInWrite, Kill, Stall, Cut, Cut, Move, HoldBroker, StepClock, Apply];
const LOSSY: [Fault; 4] = [Join, Leave, Wipe, LoseSession];

/// Each seed has its own mixture and rate. Faults overlap freely, and all that can be is mended.
pub(super) fn generate(
    nodes: &mut [NodeSpec],
    workload: &Workload,
    may_lose: bool,
    rng: &mut Rng,
) -> Vec<Step> {
    let mut kinds = [&HARMLESS[..], if may_lose { &LOSSY } else { &[] }].concat();
    kinds.retain(|_| percent(rng, 60));
    let count = if kinds.is_empty() { 0 } else { pick(rng, &[1, 2, 4, 4, 8, 8, 16]) };
    let origins: Vec<usize> = (0..nodes.len()).filter(|&n| !nodes[n].streams.is_empty()).collect();
    let times: Vec<Time> = workload.sample.events.iter().map(|event| event.time).collect();
    let mut steps = Vec::new();
    // Each new rule is also a cause to plan again.
    let applies = if kinds.contains(&Apply) { rng.usize(..4) } else { 0 };
    for number in 0..count + applies {
        let kind = if number < count { pick(rng, &kinds) } else { Apply };
        let spread = pick(rng, &[0, 50, 1_000, 20_000]);
        let at = pick(rng, &times) + Duration::from_millis(rng.i64(-spread..=spread));
        let longest = pick(rng, &[100, 8_000, 30_000, 120_000, 120_000, 400_000]);
        let until = at + Duration::from_millis(rng.i64(1..=longest));
        let number = match rng.bool() {
            true => rng.usize(..nodes.len()),
            false => pick(rng, &origins),
        };
        let (fault, mend) = match (kind, number) {
            (Crash, _) => (Change::Crash, Some(Change::Restart)),
            (CrashInWrite, _) => (Change::CrashAfterWrites(rng.u64(..6)), Some(Change::Restart)),
            (Kill, _) => (Change::Kill, Some(Change::Restart)),
            (Stall, _) => (Change::Stall, Some(Change::Resume)),
            (HoldBroker, _) => (Change::HoldBroker, Some(Change::ReleaseBroker)),
            (LoseSession, _) => (Change::LoseSession, None),
            (Apply, _) => {
                let change = Change::Apply(rules::latecomer(workload.unit, may_lose, rng));
                steps.push(Step { at, node: nodes[0].name.clone(), change });
                continue;
            }
            (_, 0) => continue,
            (Cut, _) => (Change::Cut, Some(Change::Heal)),
            (Move, _) => {
                // A node that stays away from the home of its label is lost to the stages there.
                let back = Change::Move(nodes[number].uplinks[0].clone());
                (Change::Move(relay(nodes, rng)), (!may_lose || rng.bool()).then_some(back))
            }
            (StepClock, _) => {
                let skew = Duration::from_seconds(pick(rng, &[TEN_YEARS, -TEN_YEARS]));
                (Change::SkewClock(skew), Some(Change::SkewClock(Duration::ZERO)))
            }
            (Wipe, _) => (Change::Wipe, Some(Change::Restart)),
            (Join, _) if is_leaf(&nodes[number]) => {
                nodes[number].is_absent = true;
                (Change::Join, None)
            }
            (Leave, _) if is_leaf(&nodes[number]) => (Change::Leave, None),
            (Join | Leave, _) => continue,
        };
        let node = &nodes[number].name;
        steps.push(Step { at, node: node.clone(), change: fault });
        steps.extend(mend.map(|change| Step { at: until, node: node.clone(), change }));
    }
    steps.sort_by_key(|step| step.at);
    steps
}

/// Without a relay, those below it might never reach the cloud again.
fn is_leaf(node: &NodeSpec) -> bool {
    node.name.starts_with("gateway")
}

fn relay(nodes: &[NodeSpec], rng: &mut Rng) -> Name {
    nodes[rng.usize(..nodes.iter().filter(|node| !is_leaf(node)).count())].name.clone()
}
