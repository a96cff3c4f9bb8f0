//! Notes of the types that have no schema yet.

use fogcep_plan::versioned;
use fogcep_proto::{Malformed, Stored};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Error, Journal};

struct Raw(Vec<u8>);

impl Stored for Raw {
    fn to_bytes(&self) -> Vec<u8> {
        self.0.clone()
    }

    fn from_bytes(bytes: &[u8]) -> Result<Self, Malformed> {
        Ok(Self(bytes.into()))
    }
}

impl Journal {
    /// As [`Journal::put_note`].
    pub fn set_note(&mut self, key: &str, value: &impl Serialize) -> usize {
        self.put_note(key, &Raw(versioned::encode(value)))
    }

    /// As [`Journal::append_note`].
    pub fn extend_note(&mut self, key: &str, part: &impl Serialize) -> usize {
        self.append_note(key, &Raw(versioned::encode(part)))
    }

    /// As [`Journal::read_note`].
    pub fn note<T: DeserializeOwned>(&mut self, key: &str) -> Result<Vec<T>, Error> {
        let decode = |Raw(bytes)| versioned::decode(&bytes).map_err(Error::unreadable(key));
        self.read_note(key)?.into_iter().map(decode).collect()
    }

    /// As in [`Journal::usage`].
    pub fn waiting_bytes(&self) -> usize {
        self.usage().waiting_bytes
    }

    /// As in [`Journal::usage`].
    pub fn memory_bytes(&self) -> usize {
        self.usage().memory_bytes
    }

    /// As in [`Journal::usage`].
    pub fn size_bytes(&self) -> u64 {
        self.usage().disk_bytes
    }
}
