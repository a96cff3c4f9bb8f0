//! Converts the two files in `trust` that are not PEM: a node's bulletin, and the coordinator's registry.

use fogcep_model::Malformed;
use fogcep_proto::Message;
use fogcep_proto::credentials::*;
use fogcep_store::Error;

use super::files::Files;
use crate::v1::{Decoded, Input, list, records, some, variant, versioned};

records! {
    Bulletin { serial, time, permits, revoked: |bytes| list(bytes, array::<16>) }
    Permit { digest: array::<32>, role: variant, name, expires }

    Registry { serial, tokens, nodes, revoked }
    TokenRecord { digest: array::<32>, terms: some, created, is_revoked }
    Terms { role: variant, name, expires, uses, hosts }
    Enrolled { public_key, hosts, ends }
    Revocation { fingerprint: array::<16>, ends }
}

fn array<const N: usize>(bytes: &mut Input) -> Decoded<Vec<u8>> {
    bytes.split_off(..N).map(Vec::from).ok_or(Malformed)
}

/// The name and the new contents of each file that is still in version 1.
pub(super) fn convert(trust: &mut Files) -> Result<Vec<(&'static str, Vec<u8>)>, Error> {
    let mut converted = Vec::new();
    for (file, convert) in [("bulletin", bulletin as fn(&[u8]) -> _), ("registry", registry)] {
        // No protobuf message begins with the byte 1.
        if let Some(old) = trust.whole(file)?.filter(|bytes| bytes.starts_with(&[1])) {
            converted
                .push((file, convert(&old).map_err(Error::unreadable(&format!("trust/{file}")))?));
        }
    }
    Ok(converted)
}

/// The seal is of version 1's bytes, and only the coordinator can make another. So the node goes by
/// this bulletin, but does not pass it on.
fn bulletin(old: &[u8]) -> Decoded<Vec<u8>> {
    let (body, _seal): (Vec<u8>, Vec<u8>) = versioned(old)?;
    Ok(StoredBulletin { bulletin: Some(versioned(&body)?), sealed: None }.encode_to_vec())
}

fn registry(old: &[u8]) -> Decoded<Vec<u8>> {
    Ok(versioned::<Registry>(old)?.encode_to_vec())
}
