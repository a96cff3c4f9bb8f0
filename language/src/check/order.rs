//! The order of checking: in rounds, and each statement after those that it needs.

use std::collections::{BTreeMap, BTreeSet};

use crate::errors::{Problem, Result};
use crate::limits;
use crate::syntax::ast::Word;

/// Runs checks until they are done, or have found as many mistakes as are reported.
pub(super) fn round(checks: impl IntoIterator<Item = Result<()>>) -> Result<(), Vec<Problem>> {
    let problems = checks.into_iter().filter_map(Result::err);
    let problems: Vec<_> = problems.take(limits::ERRORS).collect();
    if problems.is_empty() { Ok(()) } else { Err(problems) }
}

/// Orders statements, each given as its name and the names that it uses, by need and then by name.
/// A used name that is not among them is no concern here.
pub(super) fn by_need(statements: Vec<(&Word, Vec<&Word>)>, what: &str) -> Result<Vec<usize>> {
    let name = |index: usize| &*statements[index].0.text;
    let numbers: BTreeMap<&str, usize> = (0..statements.len()).map(|i| (name(i), i)).collect();
    let needs = |index: usize| {
        statements[index].1.iter().filter_map(|used| Some((*numbers.get(&*used.text)?, *used)))
    };

    let mut unmet = vec![0_usize; statements.len()];
    let mut users = vec![Vec::new(); statements.len()];
    for (user, unmet) in unmet.iter_mut().enumerate() {
        for (needed, _) in needs(user) {
            *unmet += 1;
            users[needed].push(user);
        }
    }
    let mut ready: BTreeSet<_> = numbers.iter().filter(|(_, i)| unmet[**i] == 0).collect();
    let mut order = Vec::new();
    while let Some((_, &next)) = ready.pop_first() {
        order.push(next);
        for &user in &users[next] {
            unmet[user] -= 1;
            if unmet[user] == 0 {
                ready.extend(numbers.get_key_value(name(user)));
            }
        }
    }

    // Whatever is left needs something else that is left, so following such needs must come round.
    let mut path: Vec<&Word> = Vec::new();
    let mut reached_at = BTreeMap::new();
    let mut at = (0..unmet.len()).find(|index| unmet[*index] > 0);
    while let Some(index) = at {
        if let Some(start) = reached_at.insert(index, path.len()) {
            return Err(cycle(&path[start..], what));
        }
        let step = needs(index).find(|(needed, _)| unmet[*needed] > 0);
        path.extend(step.map(|(_, used)| used));
        at = step.map(|(needed, _)| needed);
    }
    Ok(order)
}

fn cycle(uses: &[&Word], what: &str) -> Problem {
    const SHOWN: usize = 12;
    let first = uses[uses.len() - 1];
    let chain: String = uses.iter().take(SHOWN).map(|used| format!(" needs `{used}`")).collect();
    let more = if uses.len() > SHOWN { " …" } else { "" };
    uses[0].span.error(format!("a cycle of {what}: `{first}`{chain}{more}"))
}
