//! Encodes a time as a number of round steps from a time that the reader knows.

use fogcep_model::{Malformed, Time};

use super::bits::{BitReader, BitWriter, unzigzag, zigzag};

const SECOND: i64 = 1_000_000;
/// The steps that clocks and sensors take, in microseconds, each a multiple of the next.
const UNITS: [i64; 8] =
    [3600 * SECOND, 300 * SECOND, 60 * SECOND, 10 * SECOND, SECOND, 100_000, 1_000, 1];
/// The usual width of a number of steps.
const STEPS_BITS: u32 = 3;
/// Rounding takes back at most this fraction of the watermark's advance.
const ROUNDING_SHARE: i64 = 16;

/// Appends `time`. It takes one to three bytes if it is near `base`, and at or just after a round
/// time.
pub(crate) fn write_time(time: Time, base: Time, bytes: &mut Vec<u8>) {
    BitWriter::new(bytes).time(time, base);
}

/// Reads what [`write_time`] wrote with that `base` from the front of `bytes`, and steps past it.
pub(crate) fn read_time(base: Time, bytes: &mut &[u8]) -> Result<Time, Malformed> {
    let mut reader = BitReader::new(bytes);
    let time = reader.time(base)?;
    *bytes = reader.rest();
    Ok(time)
}

/// The roundest position from `least` to `watermark` that loses little of the advance from `last`,
/// and never a whole second.
pub(super) fn round_down(watermark: Time, least: Time, last: Time) -> Time {
    if !watermark.is_finite() {
        return watermark;
    }
    let coarsest = ((watermark - last).micros() / ROUNDING_SHARE).min(SECOND);
    let mut rounded = UNITS.into_iter().filter(|&unit| unit <= coarsest).map(|unit| {
        let excess = watermark.micros().rem_euclid(unit);
        // Events happen at round instants, so the position is just after one.
        Time::from_micros(watermark.micros() - (excess - 1).max(0))
    });
    rounded.find(|&rounded| rounded >= least).unwrap_or(watermark)
}

impl BitWriter<'_> {
    pub(super) fn time(&mut self, time: Time, base: Time) {
        if self.flag(time == base) {
            return;
        }
        let (time, base) = (time.micros(), base.micros());
        let index = UNITS.iter().position(|&unit| time.rem_euclid(unit) <= 1);
        let index = index.expect("the last unit divides any time");
        let unit = UNITS[index];
        self.choice(index, UNITS.len());
        self.flag(time.rem_euclid(unit) == 1);
        self.number(zigzag(time.div_euclid(unit).wrapping_sub(base.div_euclid(unit))), STEPS_BITS);
    }
}

impl BitReader<'_> {
    pub(super) fn time(&mut self, base: Time) -> Result<Time, Malformed> {
        if self.flag()? {
            return Ok(base);
        }
        let (unit, just_after) = (UNITS[self.choice(UNITS.len())?], self.flag()?);
        let steps = base.micros().div_euclid(unit).wrapping_add(unzigzag(self.number(STEPS_BITS)?));
        Ok(Time::from_micros(steps.wrapping_mul(unit).wrapping_add(just_after.into())))
    }
}
