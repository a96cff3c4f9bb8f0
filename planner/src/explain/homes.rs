//! Where a rule's keys are decided, and why.

use fogcep_plan::{CLOUD, KeyHomes};

use super::listed;
use crate::{Placed, Plan, Strategy};

/// Says so for the stage of a rule without `AT`, if any gateway feeds it.
pub(super) fn of(placed: &Placed, plan: &Plan) -> Option<String> {
    let rule = placed.stage.program.rules.first().filter(|rule| rule.at.is_none())?;
    let feeds = |node: &&crate::Node| placed.roots.iter().any(|own| node.takes.contains(own));
    let gateways = plan.topology.nodes().filter(|node| &*node.name != CLOUD).filter(feeds);
    let gateways = Some(listed(gateways.map(|node| &node.name))).filter(|all| !all.is_empty())?;
    let is_stateless = rule.is_stateless(&placed.stage.program);
    let at_home = format!(
        "A key that stays at one gateway is decided there, and only its results travel: {gateways}."
    );
    // A plan that is made without a fleet cannot know where keys will be seen.
    let Some(homes) = plan.homes.keys.get(&rule.name) else {
        let takes_all = |node: &crate::Node| {
            &*node.name != CLOUD && placed.roots.iter().all(|own| node.takes.contains(own))
        };
        let can_house = is_stateless || plan.topology.nodes().any(takes_all);
        return (plan.strategy == Strategy::Auto && can_house).then(|| match is_stateless {
            true => "It remembers nothing, so a gateway gives the results of its own events, and sends only those.".into(),
            false => "A key that stays at one gateway is decided there. This plan is for the other keys.".into(),
        });
    };
    Some(match homes {
        KeyHomes::Housed { .. } if is_stateless => {
            format!(
                "It remembers nothing, so each result is final where its event arrives: {gateways}."
            )
        }
        KeyHomes::Housed { read } if read.is_empty() => at_home,
        KeyHomes::Housed { read } => {
            format!(
                "{at_home} The cloud decides the other keys, and waits only for {}.",
                listed(read)
            )
        }
        KeyHomes::Leaving { reason, .. } | KeyHomes::Cloud { reason } => {
            format!("The cloud decides all its results, because {reason}.")
        }
    })
}
