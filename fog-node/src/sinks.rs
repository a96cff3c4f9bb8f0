//! Loads the sinks of the settings file, and runs each as a task of its own.

use std::collections::BTreeMap;
use std::path::Path;

use fogcep_connectors::mqtt::Broker;
use fogcep_connectors::{Retrier, SinkContext, Vault, open_sink};
use fogcep_formats::{Audience, MqttPresets, Parcel};
use fogcep_model::Name;
use fogcep_node_core::OWN_BROKER;
use fogcep_trust::write_secret;
use tokio::sync::mpsc;
use toml::{Table, Value};
use tracing::Instrument;

use super::handle::{Handle, Input};

/// The key of the settings file that holds a table for each sink.
pub(super) const KEY: &str = "sinks";
const MAX_SINKS: usize = 64;
const MAX_NAME_BYTES: usize = 64;

/// The queue to each sink's task. It needs no bound, as the core has one delivery under way for
/// each sink.
pub(super) type Outboxes = BTreeMap<Name, mpsc::UnboundedSender<Vec<Parcel>>>;

/// Sinks whose settings have been checked, and which are not running yet.
pub(super) struct Sinks(BTreeMap<Name, Retrier>);

impl Sinks {
    /// Loads the file's sinks. A node with a broker also gets the sink `mqtt`, unless the file
    /// defines it.
    pub(super) fn load(
        file: Option<&Path>,
        node: &str,
        brokers: &[Broker],
        data: &Path,
    ) -> Result<Self, String> {
        let in_file = |mistake| match file {
            Some(file) => format!("{}: {mistake}", file.display()),
            None => mistake,
        };
        let mut tables = file.map(tables).transpose().map_err(in_file)?.unwrap_or_default();
        if !brokers.is_empty() {
            let own = Table::from_iter([("type".into(), "mqtt".into())]);
            tables.entry(OWN_BROKER).or_insert(own.into());
        }
        let open = |(name, table): (String, Value)| {
            let vault = Vault {
                path: data.join(format!("sink-{name}.token")),
                write: |path, bytes| write_secret(path, bytes).map_err(|error| error.to_string()),
            };
            let is_coordinator = node == fogcep_plan::CLOUD;
            let context = SinkContext { node, is_coordinator, sink: &name, brokers, vault: &vault };
            let retrier = open(table, context);
            let in_sink = |mistake| in_file(format!("[{KEY}.{}]: {mistake}", name.escape_debug()));
            Ok((name.as_str().into(), retrier.map_err(in_sink)?))
        };
        tables.into_iter().map(open).collect::<Result<_, String>>().map(Self)
    }

    pub(super) fn names(&self) -> Vec<Name> {
        self.0.keys().cloned().collect()
    }

    pub(super) fn audiences(&self) -> BTreeMap<Name, Audience> {
        self.0.iter().map(|(name, sink)| (name.clone(), sink.audience().clone())).collect()
    }

    pub(super) fn mqtt_presets(&self) -> BTreeMap<Name, MqttPresets> {
        let presets =
            |(name, sink): (&Name, &Retrier)| Some((name.clone(), sink.mqtt_presets()?.clone()));
        self.0.iter().filter_map(presets).collect()
    }

    pub(super) fn spawn<C: 'static>(self, handle: &Handle<C>) -> Outboxes {
        let spawn = |(name, retrier): (Name, Retrier)| {
            let (outbox, deliveries) = mpsc::unbounded_channel();
            let (handle, sink) = (handle.clone(), name.clone());
            let task = retrier
                .run(deliveries, move |attempt| handle.send(Input::Sink(sink.clone(), attempt)));
            tokio::spawn(task.instrument(tracing::info_span!("sink", %name)));
            (name, outbox)
        };
        self.0.into_iter().map(spawn).collect()
    }
}

fn tables(file: &Path) -> Result<Table, String> {
    let text = fogcep_text::read_file(file).map_err(|error| error.to_string())?;
    let mut settings = text.parse::<Table>().map_err(|error| error.message().to_owned())?;
    match settings.remove(KEY) {
        None => Ok(Table::new()),
        Some(Value::Table(tables)) if tables.len() <= MAX_SINKS => Ok(tables),
        Some(Value::Table(_)) => Err(format!("a node has at most {MAX_SINKS} sinks")),
        Some(_) => Err(format!("write each sink as a table [{KEY}.NAME]")),
    }
}

fn open(settings: Value, context: SinkContext) -> Result<Retrier, String> {
    let name = context.sink;
    let is_word = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if !is_word || name.len() > MAX_NAME_BYTES {
        return Err(format!(
            "rules must be able to name a sink: use up to {MAX_NAME_BYTES} ASCII letters, digits \
             and `_`, and begin with no digit"
        ));
    }
    let Value::Table(table) = settings else {
        return Err(format!("write each sink as a table [{KEY}.NAME]"));
    };
    open_sink(table, context)
}
