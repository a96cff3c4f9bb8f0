//! Numbers in cells.

use fogcep_language::eval::Misfit;

/// The first `length` bytes of `text` as an integer, if they are up to 16 digits and perhaps a minus.
/// Reads eight bytes at a time, so `text` must go on past the cell.
#[inline(always)]
pub(super) fn int(text: &[u8], length: usize) -> Option<i64> {
    match unsigned(text, length) {
        None if length > 1 && text[0] == b'-' => unsigned(&text[1..], length - 1).map(|int| -int),
        found => found,
    }
}

#[inline(always)]
fn unsigned(text: &[u8], length: usize) -> Option<i64> {
    match length {
        1..=8 => digits(text, length),
        9..=16 => {
            Some(digits(text, length - 8)? * 100_000_000 + digits(text.get(length - 8..)?, 8)?)
        }
        _ => None,
    }
}

/// One to eight digits, without a branch on how many.
#[inline(always)]
fn digits(text: &[u8], length: usize) -> Option<i64> {
    const EACH_BYTE: u64 = 0x0101_0101_0101_0101;
    // The shift drops what follows the cell, and puts zeros before its first digit.
    let word = (u64::from_le_bytes(*text.first_chunk()?) ^ (EACH_BYTE * 0x30)) << (64 - 8 * length);
    if (word | word.wrapping_add(EACH_BYTE * (0x80 - 10))) & (EACH_BYTE * 0x80) != 0 {
        return None;
    }
    let pairs = (word.wrapping_mul(10 << 8 | 1) >> 8) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs.wrapping_mul(100 << 16 | 1) >> 16) & 0x0000_ffff_0000_ffff;
    Some((fours.wrapping_mul(10_000 << 32 | 1) >> 32) as i64)
}

/// A number with a decimal comma or grouped digits, respelt plainly. None if it is neither.
///
/// `1,234` is a fraction in a file of semicolons, which exist because commas are decimal there.
/// In any other file it has two readings.
pub(super) fn respell(text: &str, separator: u8) -> Result<Option<String>, Misfit> {
    let (sign, body) = text.split_at(usize::from(text.starts_with(['-', '+'])));
    let is_digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    let ungroup = |whole: &str, marks: &[char]| {
        let mut groups = whole.split(marks);
        let first = groups.next().filter(|first| is_digits(first))?;
        let may_lead = first.len() <= 3 && !first.starts_with('0');
        groups
            .all(|group| may_lead && group.len() == 3 && is_digits(group))
            .then(|| whole.replace(marks, ""))
    };
    let read = |decimal: char, group: char| {
        let (whole, fraction) = body.split_once(decimal).unwrap_or((body, "0"));
        let whole = ungroup(whole, &[group, ' ', '\'', '\u{a0}', '\u{202f}', '\u{2019}'])?;
        let is_fraction = fraction.starts_with(|c: char| c.is_ascii_digit());
        is_fraction
            .then(|| format!("{sign}{whole}.{fraction}"))
            .filter(|plain| plain.parse::<f64>().is_ok())
    };
    match (read(',', '.'), read('.', ',')) {
        (Some(one), Some(other)) if one != other && separator != b';' => Err(Misfit::ambiguous(
            text,
            "may have a decimal comma or grouped thousands; save numbers as 1234.5",
        )),
        (one, other) => Ok(one.or(other)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_of_digits_agree_with_the_standard_parser() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let mut byte = || match random.u8(..30) {
                0 => random.u8(..),
                1 => b'-',
                _ => random.u8(b'0'..=b'9'),
            };
            let text: [u8; 32] = std::array::from_fn(|_| byte());
            let length = random.usize(..=16);
            let cell = str::from_utf8(&text[..length]).ok().filter(|cell| !cell.starts_with('+'));
            assert_eq!(int(&text, length), cell.and_then(|cell| cell.parse().ok()), "{cell:?}");
        }
    }

    #[test]
    fn commas_are_read_only_where_they_have_one_meaning() {
        let read =
            |text, separator| respell(text, separator).map_err(|misfit| misfit.is_ambiguous());
        assert_eq!(read("-21,5", b','), Ok(Some("-21.5".into())));
        assert_eq!(read("0,125", b','), Ok(Some("0.125".into())));
        assert_eq!(read("1.234,5", b';'), Ok(Some("1234.5".into())));
        assert_eq!(read("1,234.5", b','), Ok(Some("1234.5".into())));
        assert_eq!(read("1,234", b';'), Ok(Some("1.234".into())));
        assert_eq!(read("1,234", b'\t'), Err(true));
        assert_eq!(read("1,2,3", b';'), Ok(None));
    }
}
