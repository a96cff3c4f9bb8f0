//! The difference between the results that a case expects and those that it gets.

use fogcep_model::{Time, Zone};
use serde_json::Value as Json;

/// How many missing results are shown, and how many extra ones.
const MAX_SHOWN: usize = 5;

/// Lines that describe the difference; none if each expected line has a result of its own, and no
/// result is left over.
pub(super) fn difference(wanted: &[Json], got: &[Json]) -> Vec<String> {
    let fitting = |wanted| (0..got.len()).filter(|&result| fits(wanted, &got[result])).collect();
    let choices: Vec<Vec<usize>> = wanted.iter().map(fitting).collect();
    let mut owners = vec![None; got.len()];
    let unpaired = (0..wanted.len())
        .filter(|&line| !pair(line, &choices, &mut owners, &mut vec![false; got.len()]));
    let missing: Vec<_> = unpaired.map(|line| &wanted[line]).collect();
    let mut extra: Vec<_> = got
        .iter()
        .zip(owners)
        .filter(|(_, owner)| owner.is_none())
        .map(|(result, _)| result)
        .collect();

    let mut lines = Vec::new();
    for &wanted in missing.iter().take(MAX_SHOWN) {
        lines.push(format!("missing  {wanted}"));
        let near = (0..extra.len()).filter(|&at| extra[at]["rule"] == wanted["rule"]);
        if let Some(nearest) = near.min_by_key(|&at| misfits("", wanted, extra[at]).len()) {
            let result = extra.remove(nearest);
            lines.push(format!("but got  {}", brief(result)));
            lines.extend(
                misfits("", wanted, result).iter().map(|misfit| format!("         {misfit}")),
            );
        }
    }
    lines.extend(extra.iter().take(MAX_SHOWN).map(|result| format!("extra    {}", brief(result))));
    if missing.len().max(extra.len()) > MAX_SHOWN {
        lines.push(format!("and more: {} expected, {} given", wanted.len(), got.len()));
    }
    lines
}

/// Pairs an expected line with a result, if need be by moving other lines to other results that fit
/// them. This is an augmenting path in a bipartite matching.
fn pair(
    line: usize,
    choices: &[Vec<usize>],
    owners: &mut [Option<usize>],
    tried: &mut [bool],
) -> bool {
    let mut results = choices[line].iter().copied();
    let found = results.clone().find(|&result| owners[result].is_none()).or_else(|| {
        results.find(|&result| {
            !std::mem::replace(&mut tried[result], true)
                && owners[result].is_some_and(|owner| pair(owner, choices, owners, tried))
        })
    });
    found.inspect(|&result| owners[result] = Some(line)).is_some()
}

/// A result may have more keys than its line. Numbers agree to nine digits, and a time may be
/// written in any spelling or as epoch seconds.
fn fits(wanted: &Json, got: &Json) -> bool {
    match (wanted, got) {
        (Json::Object(wanted), Json::Object(got)) => {
            wanted.iter().all(|(key, wanted)| got.get(key).is_some_and(|got| fits(wanted, got)))
        }
        (Json::Array(wanted), Json::Array(got)) => {
            wanted.len() == got.len()
                && wanted.iter().zip(got).all(|(wanted, got)| fits(wanted, got))
        }
        (Json::Number(a), Json::Number(b)) if a.is_f64() || b.is_f64() => {
            a.as_f64().zip(b.as_f64()).is_some_and(|(a, b)| {
                // Nine digits would not tell one epoch second from the next.
                let are_whole = a.fract() == 0.0 && b.fract() == 0.0 && a.abs() < 1e15;
                a == b || !are_whole && (a - b).abs() <= (1e-9 * a.abs().max(b.abs())).max(1e-12)
            })
        }
        _ => match (wanted, printed_time(got)) {
            (_, None) => wanted == got,
            (Json::String(text), time) => Time::parse(text, Zone::utc()).ok() == time,
            (_, time) => wanted.as_f64().and_then(Time::from_epoch_float) == time,
        },
    }
}

fn printed_time(got: &Json) -> Option<Time> {
    Time::parse_iso(got.as_str()?.as_bytes(), Zone::utc())
}

/// Where a result differs from a line, such as `data.mean: wanted 21, got 21.5`.
fn misfits(path: &str, wanted: &Json, got: &Json) -> Vec<String> {
    match (wanted, got) {
        _ if fits(wanted, got) => Vec::new(),
        (Json::Object(wanted), Json::Object(got)) => {
            let within = |(key, wanted): (&String, &Json)| {
                let path = if path.is_empty() { key.clone() } else { format!("{path}.{key}") };
                match got.get(key) {
                    Some(got) => misfits(&path, wanted, got),
                    None => vec![format!("{path}: the result has no such key")],
                }
            };
            wanted.iter().flat_map(within).collect()
        }
        _ => {
            let time = printed_time(got).filter(|_| wanted.is_number());
            let got =
                time.map_or(got.to_string(), |time| (time - Time::default()).seconds().to_string());
            vec![format!("{path}: wanted {wanted}, got {got}")]
        }
    }
}

/// A result as a line of `expect`.
fn brief(result: &Json) -> Json {
    serde_json::json!({"rule": result["rule"], "ts": result["ts"], "data": result["data"]})
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_loose_line_leaves_its_result_to_a_strict_one() {
        let wanted = [json!({"rule": "r"}), json!({"rule": "r", "ts": 1.5})];
        let at = |time| json!({"rule": "r", "ts": time, "data": {}});
        assert!(
            difference(&wanted, &[at("1970-01-01T00:00:01.5Z"), at("1970-01-01T00:00:02Z")])
                .is_empty()
        );
        assert_eq!(difference(&wanted, &[at("1970-01-01T00:00:01.5Z")]).len(), 1);
    }
}
