//! Builds a sink of any kind from its table `[sinks.NAME]` in the settings file.

use serde::de::DeserializeOwned;
use toml::{Table, Value};

use super::email::EmailSink;
use super::file::FileSink;
use super::http::HttpSink;
use super::{Retrier, SinkContext};
use crate::mqtt::MqttSink;

const TYPES: &str = "mqtt, http, email, file, postgres or kafka";

/// Builds the sink that a table describes, or says what is wrong with it. This reads secrets
/// and certificates, but writes no file and opens no connection.
pub fn open_sink(mut table: Table, context: SinkContext) -> Result<Retrier, String> {
    let attempts = table.remove("attempts").map(Value::try_into).transpose();
    let attempts = attempts.map_err(|_| "`attempts` is a whole number above zero")?;
    let kind = table.remove("type");
    Ok(match kind.as_ref().and_then(Value::as_str) {
        Some("mqtt") => Retrier::new(MqttSink::new(read(table)?, context)?, attempts),
        Some("http") => Retrier::new(HttpSink::new(read(table)?)?, attempts),
        Some("email") => Retrier::new(EmailSink::new(read(table)?, context)?, attempts),
        Some("file") => Retrier::new(FileSink::new(read(table)?)?, attempts),
        #[cfg(feature = "cloud")]
        Some("postgres") => {
            Retrier::new(super::postgres::PostgresSink::new(read(table)?)?, attempts)
        }
        #[cfg(feature = "cloud")]
        Some("kafka") => {
            Retrier::new(crate::kafka::KafkaSink::new(read(table)?, context)?, attempts)
        }
        #[cfg(not(feature = "cloud"))]
        Some(kind @ ("postgres" | "kafka")) => {
            return Err(format!(
                "the gateway build has no sinks of type `{kind}`; send from the coordinator, \
                     or run this node as `fogcep node`"
            ));
        }
        Some(other) => return Err(format!("no type `{other}`; choose from {TYPES}")),
        None => return Err(format!("it needs a `type`: {TYPES}")),
    })
}

fn read<T: DeserializeOwned>(table: Table) -> Result<T, String> {
    table.try_into().map_err(|error| error.to_string().trim_end().replace("\nin ", ", in "))
}
