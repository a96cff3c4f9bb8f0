//! The one encoding of plans and of whatever else is stored or sent as serde data.

use serde::Serialize;
use serde::de::DeserializeOwned;

/// The first byte of every encoding.
const VERSION: u8 = 1;

/// Why bytes could not be decoded.
#[derive(Debug, thiserror::Error)]
pub enum DecodeError {
    /// They come from a later release.
    #[error("it has format version {0}, and this release reads up to {VERSION}: upgrade fogcep")]
    TooNew(u8),
    /// They are not what was asked for.
    #[error("it is malformed")]
    Malformed,
}

/// The format's version, then the value.
pub fn encode<T: Serialize + ?Sized>(value: &T) -> Vec<u8> {
    postcard::to_extend(value, vec![VERSION]).expect("a vector takes any value")
}

/// The value that [`encode`] was given.
pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, DecodeError> {
    match bytes {
        [VERSION, body @ ..] => postcard::from_bytes(body).map_err(|_| DecodeError::Malformed),
        [version, ..] if *version > VERSION => Err(DecodeError::TooNew(*version)),
        _ => Err(DecodeError::Malformed),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_later_version_is_refused_by_number() {
        let mut bytes = encode("text");
        assert_eq!(decode::<String>(&bytes).unwrap(), "text");
        bytes[0] += 1;
        assert!(matches!(decode::<String>(&bytes), Err(DecodeError::TooNew(2))));
        assert!(matches!(decode::<String>(&[]), Err(DecodeError::Malformed)));
    }
}
