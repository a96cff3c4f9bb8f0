//! Finds the cheapest plan of each mechanism, by dynamic programming over sets of variables.

use foldhash::HashMap;

use super::Plan;
use super::cost::Costs;
use crate::Mechanism;
use crate::pattern::model::Side;
use crate::pattern::set::Set;
use crate::pattern::tree::Subtree;

/// With more variables in a skeleton, the only orders tried are the text's and a greedy one.
pub(super) const MAX_OPTIMISED: usize = 8;

/// For each set of variables, the least cost and the choice that gives it.
type Table<T> = HashMap<Set, (f64, T)>;

fn cheapest<T>(options: impl Iterator<Item = (f64, T)>) -> Option<(f64, T)> {
    options.min_by(|a, b| a.0.total_cmp(&b.0))
}

impl Costs<'_> {
    pub(super) fn best_plan(&self, mechanism: Mechanism) -> Plan {
        if self.goal.skeleton.len() > MAX_OPTIMISED {
            let orders = [self.greedy_order(), self.goal.skeleton.iter().collect()];
            let plans = orders.iter().map(|order| Plan::in_order(mechanism, self.goal, order));
            return cheapest(plans.map(|plan| (self.of(&plan), plan))).expect("there are two").1;
        }
        match mechanism {
            Mechanism::Nfa => self.best_automaton(),
            Mechanism::Tree => self.best_tree(),
            _ => Plan::Join(self.leaves(&self.paths(&Table::default()), self.others())),
        }
    }

    fn others(&self) -> Set {
        self.goal.skeleton - Set::of(self.goal.pin)
    }

    fn greedy_order(&self) -> Vec<usize> {
        let (mut order, mut left) = (vec![self.goal.pin], self.others());
        let next = |left: Set| {
            left.iter().map(move |own| (self.meet(self.goal.skeleton - left, Set::of(own)), own))
        };
        while let Some((_, variable)) = cheapest(next(left)) {
            order.push(variable);
            left = left - Set::of(variable);
        }
        order
    }

    /// For each set of variables that are still unbound, chooses what the pin meets next: one
    /// variable, or several that have a stored join.
    fn paths(&self, stored: &Table<Set>) -> Table<Set> {
        let mut paths = Table::from_iter([(Set::EMPTY, (0.0, Set::EMPTY))]);
        for left in self.others().subsets() {
            let options = left.subsets().filter_map(|next| {
                let upkeep = if next.len() == 1 { 0.0 } else { stored.get(&next)?.0 };
                Some((
                    upkeep + self.meet(self.goal.skeleton - left, next) + paths[&(left - next)].0,
                    next,
                ))
            });
            paths.extend(cheapest(options).map(|best| (left, best)));
        }
        paths
    }

    fn follow(&self, paths: &Table<Set>, mut left: Set) -> Vec<Set> {
        let mut path = Vec::new();
        while !left.is_empty() {
            path.push(paths[&left].1);
            left = left - paths[&left].1;
        }
        path
    }

    fn leaves(&self, paths: &Table<Set>, left: Set) -> Vec<usize> {
        self.follow(paths, left).into_iter().flat_map(Set::iter).collect()
    }

    /// Every shape is tried, bushy ones too.
    fn best_tree(&self) -> Plan {
        let mut stored = Table::default();
        for all in self.others().subsets() {
            let lefts = all
                .subsets()
                .filter(|&left| left != all && left.iter().next() == all.iter().next());
            let upkeep = |side: Set| stored.get(&side).map_or(0.0, |best: &(f64, Set)| best.0);
            let splits = lefts.map(|left| {
                (self.stored_join(left, all - left) + upkeep(left) + upkeep(all - left), left)
            });
            stored.extend(cheapest(splits).map(|best| (all, best)));
        }
        let path = self.follow(&self.paths(&stored), self.others());
        Plan::Tree(path.into_iter().map(|variables| subtree(&stored, variables)).collect())
    }

    fn best_automaton(&self) -> Plan {
        let (pin, is_timed) = (self.goal.pin, self.goal.side == Side::First);
        // This maps each set of variables that runs may gather to the one that is best gathered
        // last.
        let mut chains = Table::from_iter([(Set::EMPTY, (0.0, pin))]);
        let gathered = if is_timed { self.goal.skeleton } else { self.others() };
        for all in gathered.subsets() {
            let rest = |last| all - Set::of(last);
            let options = all
                .iter()
                .map(|last| (chains[&rest(last)].0 + self.gather(rest(last), last), last));
            chains.extend(cheapest(options).map(|best| (all, best)));
        }
        let paths = self.paths(&Table::default());
        let eagers = [Set::EMPTY]
            .into_iter()
            .chain(gathered.subsets().filter(|all| !is_timed || all.contains(pin)));
        let total = |all: Set| chains[&all].0 + self.set_off(all) + paths[&(self.others() - all)].0;
        let mut left =
            cheapest(eagers.map(|all| (total(all), all))).map_or(Set::EMPTY, |best| best.1);
        let (mut eager, lazy) = (Vec::new(), self.leaves(&paths, self.others() - left));
        while !left.is_empty() {
            eager.insert(0, chains[&left].1);
            left = left - Set::of(eager[0]);
        }
        Plan::Nfa { eager, lazy }
    }
}

fn subtree(stored: &Table<Set>, variables: Set) -> Subtree {
    variables.sole().map(Subtree::Leaf).unwrap_or_else(|| {
        let left = stored[&variables].1;
        Subtree::Join(Box::new([subtree(stored, left), subtree(stored, variables - left)]))
    })
}
