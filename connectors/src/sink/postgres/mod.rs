//! Keeps one row for each result in a PostgreSQL table.

mod table;

use std::collections::BTreeSet;

use fogcep_formats::Parcel;
use serde::Deserialize;
use tokio_postgres::config::SslMode;
use tokio_postgres::{Client, Config, Error};
use tokio_postgres_rustls::MakeRustlsConnect;

use self::table::Table;
use super::settings::Text;
use super::{ATTEMPT_TIMEOUT, IDLE_TIMEOUT, Outcome, Sink, SinkError, in_key, in_time};
use crate::net::explained;
use crate::{Secret, Tls};

/// The most rows in one statement.
const MAX_ROWS: usize = 256;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Settings {
    url: Text,
    password: Option<Secret>,
    tls: Option<Tls>,
    table: Option<String>,
}

pub(super) struct PostgresSink {
    config: Config,
    /// This is `None` if the URL turns TLS off.
    tls: Option<MakeRustlsConnect>,
    table_name: String,
    client: Option<Client>,
    /// The rows in the next statement. A refusal halves them, until the row that is to blame stands
    /// alone.
    rows: usize,
}

impl PostgresSink {
    pub(super) fn new(settings: Settings) -> Result<Self, String> {
        let Settings { url, password, tls, table } = settings;
        // The certificate and its name are always checked.
        let url = url.expose().replace("sslmode=verify-full", "sslmode=require");
        let url = url.replace("sslmode=verify-ca", "sslmode=require");
        // The parser's own errors quote the URL, password and all.
        let malformed =
            |_| "write postgres://USER@HOST[:PORT]/DATABASE with valid options, in `url`";
        let mut config: Config = url.parse().map_err(malformed)?;
        if config.get_hosts().is_empty() || config.get_user().is_none() {
            return Err("write postgres://USER@HOST[:PORT]/DATABASE, in `url`".into());
        }
        if let Some(password) = password {
            config.password(password.expose());
        }
        config.tcp_user_timeout(ATTEMPT_TIMEOUT);
        if config.get_application_name().is_none() {
            config.application_name("fogcep");
        }
        let tls = match (config.get_ssl_mode(), tls) {
            (SslMode::Disable, Some(_)) => return Err("`tls` contradicts sslmode=disable".into()),
            (SslMode::Disable, None) => None,
            (_, None) => Some(Tls::default()),
            (_, Some(tls)) => {
                config.ssl_mode(SslMode::Require);
                Some(tls)
            }
        };
        let tls = tls.map(|tls| tls.client_config().map_err(in_key("tls"))).transpose()?;
        let table_name = table::quoted_name(table.as_deref().unwrap_or("fogcep_results"));
        Ok(Self {
            config,
            tls: tls.map(MakeRustlsConnect::new),
            table_name: table_name.map_err(in_key("table"))?,
            client: None,
            rows: MAX_ROWS,
        })
    }

    async fn connect(&self) -> Result<Client, Error> {
        // A connection's task ends when its client is dropped.
        let client = if let Some(tls) = self.tls.clone() {
            let (client, connection) = self.config.connect(tls).await?;
            tokio::spawn(connection);
            client
        } else {
            let (client, connection) = self.config.connect(tokio_postgres::NoTls).await?;
            tokio::spawn(connection);
            client
        };
        // Otherwise each attempt that waits for a lock in vain would leave a session behind.
        let limit_ms = ATTEMPT_TIMEOUT.as_millis() * 2 / 3;
        client.batch_execute(&format!("SET statement_timeout = {limit_ms}")).await?;
        Ok(client)
    }

    async fn store(&mut self, parcels: &[Parcel]) -> Result<Vec<Outcome>, SinkError> {
        let client = match self.client.take() {
            Some(client) if !client.is_closed() => client,
            _ => self.connect().await.map_err(sink_error)?,
        };
        // The table is inspected for each delivery, so that an added or mended column counts at
        // once.
        let table = Table::open(&client, &self.table_name).await?;
        let mut run = alike(parcels, self.rows);
        let outcomes = loop {
            match table.upsert(&client, run).await {
                Ok(()) => break vec![Ok(()); run.len()],
                Err(error) if !blames_row(&error) => return Err(sink_error(error)),
                Err(error) if run.len() == 1 => break vec![Err(said(&error))],
                Err(_) => run = &run[..run.len() / 2],
            }
            self.rows = run.len();
        };
        if outcomes[0].is_ok() {
            self.rows = MAX_ROWS.min(self.rows * 2);
        }
        self.client = Some(client);
        Ok(outcomes)
    }
}

impl Sink for PostgresSink {
    async fn deliver(&mut self, parcels: &[Parcel]) -> Result<Vec<Outcome>, SinkError> {
        in_time(self.store(parcels)).await
    }

    async fn idle(&mut self) {
        tokio::time::sleep(IDLE_TIMEOUT).await;
        self.client = None;
    }
}

/// The first parcels that one statement can take: they have the same columns, and no id comes
/// twice.
fn alike(parcels: &[Parcel], most: usize) -> &[Parcel] {
    let (fields, mut ids) = (&parcels[0].row().events.fields, BTreeSet::new());
    let fits = |parcel: &&Parcel| parcel.row().events.fields == *fields && ids.insert(parcel.id);
    &parcels[..parcels.iter().take(most).take_while(fits).count()]
}

/// Whether the error is a bad value, a constraint, a limit, a view's check or a trigger's
/// exception.
fn blames_row(error: &Error) -> bool {
    let class = error.code().and_then(|state| state.code().get(..2));
    matches!(class, Some("22" | "23" | "54" | "44" | "P0"))
}

fn said(error: &Error) -> String {
    match error.as_db_error() {
        Some(error) => format!("{} (SQLSTATE {})", error.message(), error.code().code()),
        None => explained(error),
    }
}

fn sink_error(error: Error) -> SinkError {
    let said = said(&error);
    match said.contains("certificate") {
        true => SinkError::new(format!("{said}; name its authority in `tls.ca`")),
        false => SinkError::new(said),
    }
}
