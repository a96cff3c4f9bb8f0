//! Numbers that take only the bits they need. The low bit of a byte comes first.

use fogcep_model::Malformed;

/// Small magnitudes of either sign become small numbers.
pub(super) fn zigzag(signed: i64) -> u64 {
    (signed << 1 ^ signed >> 63) as u64
}

pub(super) fn unzigzag(number: u64) -> i64 {
    (number >> 1) as i64 ^ -((number & 1) as i64)
}

/// How many bits a number has, up to its highest one.
pub(super) fn width(number: u64) -> u32 {
    u64::BITS - number.leading_zeros()
}

/// How many bits [`BitWriter::choice`] takes.
pub(super) fn choice_bits(among: usize) -> u32 {
    width(among.saturating_sub(1) as u64)
}

/// Appends to bytes, of which the last is always filled up with zeros.
pub(super) struct BitWriter<'a> {
    bytes: &'a mut Vec<u8>,
    free: u32,
}

impl<'a> BitWriter<'a> {
    pub(super) fn new(bytes: &'a mut Vec<u8>) -> Self {
        Self { bytes, free: 0 }
    }

    /// Writes the low `count` bits of `value`.
    pub(super) fn bits(&mut self, mut value: u64, mut count: u32) {
        while count > 0 {
            if self.free == 0 {
                self.bytes.push(0);
                self.free = 8;
            }
            let (taken, last) = (count.min(self.free), self.bytes.len() - 1);
            self.bytes[last] |= ((value & ((1 << taken) - 1)) << (8 - self.free)) as u8;
            (value, count, self.free) = (value >> taken, count - taken, self.free - taken);
        }
    }

    /// Gives `flag` back, for the caller to branch on as the reader will.
    pub(super) fn flag(&mut self, flag: bool) -> bool {
        self.bits(flag.into(), 1);
        flag
    }

    /// Writes one of several choices. If there is only one, that takes no bits.
    pub(super) fn choice(&mut self, index: usize, among: usize) {
        self.bits(index as u64, choice_bits(among));
    }

    /// Elias's gamma code: one bit for 0, three for 1 and 2, five up to 6.
    pub(super) fn count(&mut self, count: usize) {
        let below_highest = width(count as u64 + 1) - 1;
        self.bits(1 << below_highest, below_highest + 1);
        self.bits(count as u64 + 1, below_highest);
    }

    /// Writes how far the number's width is from the expected one, and then its bits below the
    /// highest.
    pub(super) fn number(&mut self, number: u64, expected: u32) {
        self.count(zigzag(i64::from(width(number)) - i64::from(expected)) as usize);
        self.bits(number, width(number).saturating_sub(1));
    }

    pub(super) fn bytes(&mut self, bytes: &[u8]) {
        self.count(bytes.len());
        bytes.iter().for_each(|&byte| self.bits(byte.into(), 8));
    }
}

/// Reads what a [`BitWriter`] wrote, with the methods of the same names.
pub(super) struct BitReader<'a> {
    bytes: &'a [u8],
    read: usize,
}

impl<'a> BitReader<'a> {
    pub(super) fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, read: 0 }
    }

    /// The bytes of which no bit has been read.
    pub(super) fn rest(&self) -> &'a [u8] {
        &self.bytes[self.read.div_ceil(8)..]
    }

    pub(super) fn bits(&mut self, count: u32) -> Result<u64, Malformed> {
        let (mut value, mut filled) = (0, 0);
        while filled < count {
            let (byte, used) = (self.bytes.get(self.read / 8).ok_or(Malformed)?, self.read % 8);
            let taken = (count - filled).min(8 - used as u32);
            value |= (u64::from(byte >> used) & ((1 << taken) - 1)) << filled;
            (filled, self.read) = (filled + taken, self.read + taken as usize);
        }
        Ok(value)
    }

    pub(super) fn flag(&mut self) -> Result<bool, Malformed> {
        Ok(self.bits(1)? == 1)
    }

    pub(super) fn choice(&mut self, among: usize) -> Result<usize, Malformed> {
        let index = self.bits(choice_bits(among))? as usize;
        if index < among { Ok(index) } else { Err(Malformed) }
    }

    pub(super) fn count(&mut self) -> Result<usize, Malformed> {
        for below_highest in 0..u32::BITS {
            if self.flag()? {
                return Ok((1 << below_highest | self.bits(below_highest)?) as usize - 1);
            }
        }
        Err(Malformed)
    }

    pub(super) fn number(&mut self, expected: u32) -> Result<u64, Malformed> {
        match i64::from(expected) + unzigzag(self.count()? as u64) {
            0 => Ok(0),
            width @ 1..=64 => Ok(1 << (width - 1) | self.bits(width as u32 - 1)?),
            _ => Err(Malformed),
        }
    }

    pub(super) fn bytes(&mut self) -> Result<Vec<u8>, Malformed> {
        (0..self.count()?).map(|_| Ok(self.bits(8)? as u8)).collect()
    }
}
