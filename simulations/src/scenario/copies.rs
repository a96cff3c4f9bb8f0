//! `[[copies]]`: generated rules.

use fogcep_language::SourceFile;
use toml::Spanned;

use super::file::{Copies, ScenarioError, Text};

const MAX_COUNT: u32 = 10_000;
const MAX_RULE_BYTES: usize = 4 << 10;

/// A file with the table's rule so many times.
pub(super) fn generate(table: &Spanned<Copies>, text: &Text) -> Result<SourceFile, ScenarioError> {
    let Copies { count, rule } = table.get_ref();
    if !(1..=MAX_COUNT).contains(count) || rule.get_ref().len() > MAX_RULE_BYTES {
        let problem = format!("make 1 to {MAX_COUNT} copies, of up to {MAX_RULE_BYTES} bytes");
        return Err(text.error(table, problem));
    }
    let copies = (0..*count).map(|number| fill(rule.get_ref(), number, *count) + "\n");
    let name = format!("{} (copies)", text.location(rule.span().start));
    Ok(SourceFile { name, text: copies.collect() })
}

/// Other braces, such as a quantifier's, stay as they are.
fn fill(rule: &str, number: u32, count: u32) -> String {
    let mut pieces = rule.split('{');
    let mut filled = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let placed = piece.split_once('}').and_then(|(inside, rest)| match inside {
            "n" => Some(format!("{}{rest}", number + 1)),
            _ => Some(spread(inside, f64::from(number) / f64::from((count - 1).max(1)))? + rest),
        });
        filled += &placed.unwrap_or_else(|| format!("{{{piece}"));
    }
    filled
}

/// The number that lies that share of the way along `first..last`, with as many decimals as they.
fn spread(range: &str, share: f64) -> Option<String> {
    let (first, last) = range.split_once("..")?;
    let decimals = |number: &str| number.split_once('.').map_or(0, |(_, decimals)| decimals.len());
    let decimals = decimals(first).max(decimals(last));
    let (first, last): (f64, f64) = (first.parse().ok()?, last.parse().ok()?);
    Some(format!("{:.decimals$}", first + (last - first) * share))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_copy_gets_its_number_and_its_place_in_each_range() {
        let copy = |number| super::fill("r{n} a{2,5} {9..1} {0.50..1} '{{key}}' {", number, 3);
        assert_eq!(copy(0), "r1 a{2,5} 9 0.50 '{{key}}' {");
        assert_eq!(copy(1), "r2 a{2,5} 5 0.75 '{{key}}' {");
        assert_eq!(copy(2), "r3 a{2,5} 1 1.00 '{{key}}' {");
    }
}
