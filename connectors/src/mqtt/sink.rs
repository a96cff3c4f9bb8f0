//! The MQTT sink, which publishes each result as one message.

use fogcep_formats::{Audience, Medium, MqttPresets, Parcel, RESULT_TOPICS, RULE_HEADER, Template};
use serde::Deserialize;

use super::marks::Marks;
use super::packets::Version;
use super::{Broker, Publication, Publisher};
use crate::sink::in_key;
use crate::{Outcome, Sink, SinkContext, SinkError};

const ID_HEADER: &str = "fogcep-id";
const MAY_COME_BACK: &str = "its broker speaks only MQTT 3.1.1, where another node would take this \
    result for a reading, without end; give TOPIC and BODY in the rule, or send outside the streams' \
    filters; if no node reads that broker, end the sink's `url` with `?version=3.1.1`";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Settings {
    url: Option<Broker>,
    client_id: Option<String>,
    topic: Option<Template>,
    body: Option<Template>,
    #[serde(default)]
    retain: bool,
}

pub(crate) struct MqttSink {
    publisher: Publisher,
    topic: Template,
    body: Option<Template>,
    retain: bool,
    is_own_broker: bool,
    /// The node's inlets, whose filters other nodes have too. It is empty if those nodes know the
    /// sink's templates or cannot hear it, or if its URL has settled the version.
    inlets: Vec<Marks>,
}

impl MqttSink {
    pub(crate) fn new(settings: Settings, context: SinkContext) -> Result<Self, String> {
        let Settings { url, client_id, topic, body, retain } = settings;
        let broker = url.or(context.brokers.first().cloned());
        let mut broker = broker.ok_or("it needs a `url`, since this node has no --mqtt")?;
        let is_same = |own: &&Broker| (&own.host, own.port) == (&broker.host, broker.port);
        let own = context.brokers.iter().find(is_same);
        if let Some(own) = own {
            broker.marks = own.marks.clone();
        }
        let is_own_broker = own.is_some();
        let is_settled = is_own_broker || context.is_coordinator || broker.version.is_some();
        let inlets = context.brokers.iter().filter(|_| !is_settled).map(|it| it.marks.clone());
        let inlets = inlets.collect();
        let client =
            client_id.unwrap_or_else(|| format!("fogcep.out.{}.{}", context.node, context.sink));
        let topic = topic.map_or_else(|| [RESULT_TOPICS, "{{$rule}}"].concat().parse(), Ok)?;
        topic.sample().topic().map_err(in_key("topic"))?;
        Ok(Self {
            publisher: Publisher::new(broker, &client),
            topic,
            body,
            retain,
            is_own_broker,
            inlets,
        })
    }

    /// Whether streams read the topic, and could know the result only by its mark. Other nodes learn
    /// a rule's templates, but not those of a gateway's settings.
    fn needs_mark(&self, parcel: &Parcel, topic: &str) -> bool {
        self.inlets.iter().any(|inlet| inlet.hears(topic))
            && !topic.starts_with(RESULT_TOPICS)
            && match parcel.filled_body(None) {
                Ok(Some(_)) => matches!(parcel.topic(None), Ok(None)),
                _ => self.body.is_some(),
            }
    }

    fn publication(&self, parcel: &Parcel) -> Result<Publication, String> {
        Ok(Publication {
            topic: parcel.topic(Some(&self.topic))?.expect("the sink has a topic").topic()?,
            payload: parcel.body(self.body.as_ref(), None)?.0.into(),
            headers: vec![
                (ID_HEADER.into(), parcel.idempotency_key()),
                (RULE_HEADER.into(), parcel.row().events.stream.to_string()),
            ],
            retain: self.retain,
        })
    }
}

impl Sink for MqttSink {
    fn audience(&self) -> Audience {
        let (body, topic) = (self.body.clone(), Some(self.topic.clone()));
        Audience { medium: Medium::Mqtt, body, topic, envelope: Vec::new() }
    }

    async fn deliver(&mut self, parcels: &[Parcel]) -> Result<Vec<Outcome>, SinkError> {
        let is_unmarked =
            !self.inlets.is_empty() && self.publisher.version().await? == Version::V311;
        let mut publications = Vec::new();
        for parcel in parcels {
            let guarded = |it: Publication| match is_unmarked && self.needs_mark(parcel, &it.topic)
            {
                true => Err(MAY_COME_BACK.into()),
                false => Ok(it),
            };
            match self.publication(parcel).and_then(guarded) {
                Ok(publication) => publications.push(publication),
                Err(reason) if publications.is_empty() => return Ok(vec![Err(reason)]),
                Err(_) => break,
            }
        }
        self.publisher.publish(&publications).await
    }

    fn mqtt_presets(&self) -> Option<MqttPresets> {
        Some(MqttPresets {
            topic: self.topic.parts(),
            body: self.body.as_ref().map(Template::parts),
            drops_headers: self.publisher.broker.version == Some(Version::V311),
            keeps_marks: self.is_own_broker || self.publisher.broker.version == Some(Version::V5),
        })
    }

    async fn idle(&mut self) {
        self.publisher.idle().await;
    }
}
