//! What the settings of all kinds of sink have in common.

use std::path::{Path, PathBuf};

use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use toml::Value;

use crate::Secret;
use crate::mqtt::Broker;

/// What a sink needs to know about the node that it runs on.
#[derive(Clone, Copy)]
pub struct SinkContext<'a> {
    /// The node's name.
    pub node: &'a str,
    /// Whether the node is the coordinator, which tells all others what its sinks send.
    pub is_coordinator: bool,
    /// The sink's name.
    pub sink: &'a str,
    /// The MQTT brokers that the node reads.
    pub brokers: &'a [Broker],
    /// Where the sink may keep a secret that a server gives it.
    pub vault: &'a Vault,
}

/// A sink's own file in the node's data folder.
#[derive(Clone)]
pub struct Vault {
    /// The file need not exist.
    pub path: PathBuf,
    /// Replaces a file, whole or not at all, by one that only its owner can read.
    pub write: fn(&Path, &[u8]) -> Result<(), String>,
}

/// A text that is either written in the settings, or named there like a [`Secret`].
pub(super) enum Text {
    Plain(String),
    Secret(Secret),
}

impl Text {
    pub(super) fn expose(&self) -> &str {
        match self {
            Self::Plain(text) => text,
            Self::Secret(secret) => secret.expose(),
        }
    }
}

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::String(text) => Ok(Self::Plain(text)),
            place @ Value::Table(_) => Secret::deserialize(place)
                .map(Self::Secret)
                .map_err(|error| D::Error::custom(error.message())),
            _ => Err(D::Error::custom("write a text in quotes")),
        }
    }
}

/// Adds to a mistake's message the key that it was found in.
pub(crate) fn in_key<E: std::fmt::Display>(key: &str) -> impl Fn(E) -> String {
    move |mistake| format!("{mistake}, in `{key}`")
}
