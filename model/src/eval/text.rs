//! Functions on texts.

use regex::{Regex, RegexBuilder};

use super::Fault;
use super::cache::Cache;
use crate::Value;
use crate::rules::function::Text;

/// The longest text that `||` and `replace` build.
const MAX_TEXT_BYTES: usize = 1 << 20;
/// The most memory that a compiled regex takes.
const MAX_REGEX_BYTES: usize = 1 << 20;

thread_local! {
    static REGEXES: Cache<Regex> = Cache::new(compile_regex);
}

/// A regular expression of bounded size. The error is a message for the user.
pub fn compile_regex(source: &str) -> Result<Regex, String> {
    RegexBuilder::new(source).size_limit(MAX_REGEX_BYTES).build().map_err(|error| {
        // The last line has the cause. Those before it quote the regex, as our own errors do.
        let message = error.to_string();
        let cause = message.lines().last().unwrap_or_default().trim_start_matches("error: ");
        format!("this is not a regular expression: {cause}")
    })
}

pub(super) fn apply(function: Text, args: &[Value]) -> Result<Value, Fault> {
    use Value::{Int, Text as Str};
    let (text, rest) = match args {
        [Str(text), rest @ ..] => (&**text, rest),
        [Value::Bytes(bytes)] => return Ok(Int(bytes.len() as i64)),
        _ => return Err(Fault::Invalid),
    };
    let length = |text: &str| text.chars().count() as i64;
    Ok(match (function, rest) {
        (Text::Length, []) => Int(length(text)),
        (Text::Lower, []) => text.to_lowercase().into(),
        (Text::Upper, []) => text.to_uppercase().into(),
        (Text::Trim, []) => text.trim().into(),
        (Text::TrimStart, []) => text.trim_start().into(),
        (Text::TrimEnd, []) => text.trim_end().into(),
        (Text::Substring, &[Int(from)]) => between(text, from, i64::MAX).into(),
        (Text::Substring, &[Int(from), Int(count @ 0..)]) => {
            between(text, from, from.saturating_add(count)).into()
        }
        (Text::Left, &[Int(count @ 0..)]) => between(text, 1, count.saturating_add(1)).into(),
        (Text::Right, &[Int(count @ 0..)]) => {
            between(text, length(text) - count + 1, i64::MAX).into()
        }
        (Text::Replace, [Str(old), Str(new)]) => replace(text, old, new)?,
        (Text::SplitPart, [Str(separator), Int(n)]) if *n != 0 && !separator.is_empty() => {
            let skipped = usize::try_from(n.unsigned_abs() - 1).unwrap_or(usize::MAX);
            match n {
                1.. => text.split(&**separator).nth(skipped).into(),
                _ => text.rsplit(&**separator).nth(skipped).into(),
            }
        }
        (Text::Position, [Str(part)]) => {
            Int(text.find(&**part).map_or(0, |at| length(&text[..at]) + 1))
        }
        (Text::StartsWith, [Str(part)]) => text.starts_with(&**part).into(),
        (Text::EndsWith, [Str(part)]) => text.ends_with(&**part).into(),
        (Text::Contains, [Str(part)]) => text.contains(&**part).into(),
        (Text::Extract, [Str(regex)]) => {
            REGEXES.with(|cache| cache.using(regex, |regex| extract(text, regex)))?.into()
        }
        (Text::Matches, [Str(regex)]) => {
            REGEXES.with(|cache| cache.using(regex, |regex| regex.is_match(text)))?.into()
        }
        _ => return Err(Fault::Invalid),
    })
}

/// The characters from position `from` up to, and not including, position `to`.
fn between(text: &str, from: i64, to: i64) -> &str {
    let offset = |position: i64| {
        let before = usize::try_from(position.max(1) - 1).unwrap_or(usize::MAX);
        text.char_indices().nth(before).map_or(text.len(), |(at, _)| at)
    };
    &text[offset(from)..offset(to)]
}

fn replace(text: &str, old: &str, new: &str) -> Result<Value, Fault> {
    if old.is_empty() {
        return Ok(text.into());
    }
    let growth = text.matches(old).count().saturating_mul(new.len().saturating_sub(old.len()));
    if text.len().saturating_add(growth) > MAX_TEXT_BYTES {
        return Err(Fault::Overflow);
    }
    Ok(text.replace(old, new).into())
}

/// The first match, or its first group if the regex has any.
fn extract<'a>(text: &'a str, regex: &Regex) -> Option<&'a str> {
    let found = match regex.captures_len() {
        1 => regex.find(text),
        _ => regex.captures(text)?.get(1),
    };
    found.map(|found| found.as_str())
}

pub(super) fn concat(parts: &[Value]) -> Result<Value, Fault> {
    let mut whole = String::new();
    for part in parts {
        let Value::Text(part) = part else { return Err(Fault::Invalid) };
        if whole.len() + part.len() > MAX_TEXT_BYTES {
            return Err(Fault::Overflow);
        }
        whole.push_str(part);
    }
    Ok(whole.into())
}

/// `text LIKE pattern`: `%` stands for any characters, `_` for one, and `\` makes the next literal.
pub fn like(text: &str, pattern: &str) -> bool {
    let (mut text, mut pattern) = (text.chars(), pattern.chars());
    // Where to go on if the last `%` must take one more character. No earlier one ever has to.
    let mut retry = None;
    loop {
        let agrees = match pattern.next() {
            Some('%') => {
                retry = Some((text.clone(), pattern.clone()));
                true
            }
            Some('_') => text.next().is_some(),
            Some('\\') => text.next() == Some(pattern.next().unwrap_or('\\')),
            Some(wanted) => text.next() == Some(wanted),
            None if text.as_str().is_empty() => return true,
            None => false,
        };
        if !agrees {
            let Some((rest, after)) = &mut retry else { return false };
            if rest.next().is_none() {
                return false;
            }
            (text, pattern) = (rest.clone(), after.clone());
        }
    }
}
