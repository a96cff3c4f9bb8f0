//! Numbers as programs write them, which need no [`Value`](fogcep_model::Value) on their way to a
//! column. What these refuse may still be a number to the general parser.

use fogcep_model::Time;

/// Digits, with or without a minus.
#[inline]
pub(crate) fn int(text: &[u8]) -> Option<i64> {
    let (sign, digits) = text.strip_prefix(b"-").map_or((1, text), |digits| (-1, digits));
    // So few fit 64 bits without a sign.
    let digits = Some(digits).filter(|digits| (1..=19).contains(&digits.len()))?;
    let add =
        |sum: u64, byte: &u8| byte.is_ascii_digit().then(|| sum * 10 + u64::from(byte - b'0'));
    Some(sign * i64::try_from(digits.iter().try_fold(0, add)?).ok()?)
}

#[inline(always)]
pub(crate) fn float(text: &[u8]) -> Option<f64> {
    fast_float2::parse(text).ok().filter(|float: &f64| float.is_finite())
}

/// A whole number of seconds, or of a smaller unit, since the epoch.
#[inline]
pub(crate) fn epoch(text: &[u8]) -> Option<Time> {
    Time::from_epoch(int(text)?)
}
