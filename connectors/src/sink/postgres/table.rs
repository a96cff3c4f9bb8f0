//! The sink's SQL. Names come from the settings and the server's catalog, and values travel only as
//! a parameter.

use fogcep_formats::Parcel;
use serde_json::{Map, Value};
use tokio_postgres::types::Type;
use tokio_postgres::{Client, Error};

use super::sink_error;
use crate::SinkError;

const ID: &str = "result_id";
const STATUS: &str = "result_status";
/// A column of one of these names gets the member of that name from a result's JSON.
const FACTS: [&str; 5] = ["rule", "ts", "data", "missing", "estimated"];

const LAYOUT: &str = "result_id text PRIMARY KEY, result_status text NOT NULL, rule text NOT NULL, \
    ts timestamptz NOT NULL, data jsonb NOT NULL, missing text[], estimated text[]";
const COLUMNS: &str = "SELECT attname::text, format_type(atttypid, atttypmod) FROM pg_attribute \
    WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped \
    AND attgenerated = '' AND attidentity = '' ORDER BY attnum";

pub(super) struct Table {
    quoted_name: String,
    /// The name and the type of each column that can be written.
    columns: Vec<(String, String)>,
}

/// Where a column's value is in a result's JSON.
enum Source<'a> {
    Fact(&'a str),
    Data(&'a str),
}

impl Table {
    /// Creates the table only if there is none, so that a role without that right will do.
    pub(super) async fn open(client: &Client, quoted_name: &str) -> Result<Self, SinkError> {
        let mut columns = columns_of(client, quoted_name).await.map_err(sink_error)?;
        if columns.is_empty() {
            let create = format!("CREATE TABLE IF NOT EXISTS {quoted_name} ({LAYOUT})");
            client.batch_execute(&create).await.map_err(sink_error)?;
            columns = columns_of(client, quoted_name).await.map_err(sink_error)?;
        }
        if ![ID, STATUS].iter().all(|needed| columns.iter().any(|(name, _)| name == needed)) {
            return Err(SinkError::new(format!(
                "the table {quoted_name} needs the columns `{ID} text UNIQUE` and `{STATUS} text`"
            )));
        }
        Ok(Self { quoted_name: quoted_name.into(), columns })
    }

    /// Writes parcels that have the same columns. A repeat changes nothing, and neither does a
    /// result that comes out of order: a final row stays, and a provisional result replaces no row.
    pub(super) async fn upsert(&self, client: &Client, parcels: &[Parcel]) -> Result<(), Error> {
        let sourced = |column| Some((column, source(column, &parcels[0])?));
        let written: Vec<_> = self.columns.iter().filter_map(sourced).collect();
        let row = |parcel: &Parcel| {
            let result: Value = serde_json::from_slice(&parcel.json()).unwrap_or_default();
            let cell = |((name, _), source): &(&(String, String), Source)| match *source {
                Source::Fact(key) => (name.clone(), result[key].clone()),
                Source::Data(key) => (name.clone(), result["data"][key].clone()),
            };
            written.iter().map(cell).collect::<Map<_, _>>()
        };
        let rows = Value::from_iter(parcels.iter().map(row)).to_string();

        let list = |write: fn(String, &str) -> String| {
            let items = written.iter().map(|((name, kind), _)| write(quoted(name), kind));
            Vec::from_iter(items).join(", ")
        };
        let statement = format!(
            "INSERT INTO {table} AS stored ({names}) \
             SELECT * FROM jsonb_to_recordset($1::jsonb) AS given ({typed_names}) \
             ON CONFLICT ({ID}) DO UPDATE SET {assignments} \
             WHERE stored.{STATUS} NOT IN ('final', excluded.{STATUS}) \
             AND excluded.{STATUS} <> 'provisional'",
            table = self.quoted_name,
            names = list(|name, _| name),
            typed_names = list(|name, kind| format!("{name} {kind}")),
            assignments = list(|name, _| format!("{name} = excluded.{name}")),
        );
        client.query_typed(&statement, &[(&rows, Type::TEXT)]).await.map(drop)
    }
}

/// Finds a column's value, or gives `None` to leave it at its default. SQL folds the case of names,
/// and rules do not.
fn source<'a>((name, _): &'a (String, String), parcel: &'a Parcel) -> Option<Source<'a>> {
    let fields = || parcel.row().events.fields.iter().map(|field| &*field.name);
    let exact = fields().find(|field| field == name);
    let field = exact.or_else(|| fields().find(|field| field.eq_ignore_ascii_case(name)));
    match name.as_str() {
        ID => Some(Source::Fact("id")),
        STATUS => Some(Source::Fact("status")),
        fact if FACTS.contains(&fact) => Some(Source::Fact(fact)),
        _ => field.map(Source::Data),
    }
}

async fn columns_of(client: &Client, table: &str) -> Result<Vec<(String, String)>, Error> {
    let rows = client.query_typed(COLUMNS, &[(&table, Type::TEXT)]).await?;
    rows.iter().map(|row| Ok((row.try_get(0)?, row.try_get(1)?))).collect()
}

/// Quotes `TABLE` or `SCHEMA.TABLE`, so that it means exactly what is written.
pub(super) fn quoted_name(name: &str) -> Result<String, &'static str> {
    let parts: Vec<_> = name.split('.').collect();
    if parts.len() > 2 || parts.contains(&"") || name.contains(['\0', '{']) {
        return Err("write TABLE or SCHEMA.TABLE");
    }
    Ok(Vec::from_iter(parts.into_iter().map(quoted)).join("."))
}

fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}
