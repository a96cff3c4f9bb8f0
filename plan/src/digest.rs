//! Digests, which name a definition by its content.

use fogcep_model::Canonical;

/// The hash of a value's canonical form.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Digest(pub [u8; 16]);

impl Digest {
    /// The digest of a value.
    pub fn of(value: &impl Canonical) -> Self {
        Self(xxhash_rust::xxh3::xxh3_128(&value.canonical()).to_le_bytes())
    }

    /// Half of it, where a collision would cost no exactness.
    pub fn short(self) -> u64 {
        u128::from_le_bytes(self.0) as u64
    }
}

impl Canonical for Digest {
    fn write(&self, bytes: &mut Vec<u8>) {
        bytes.extend(self.0);
    }
}
