//! A result on its way to a sink.

use fogcep_model::columns::{Events, ResultId};
use fogcep_model::rules::{Send, TemplatePart};
use fogcep_model::{Field, Name, Time, Value};

use super::body::Syntax;
use super::json::{as_text, display};
use super::row::{ResultRow, Status};
use super::template::{Filled, Piece, Template};

/// One result with its rule's templates. The sink fills them in, because only it knows how to
/// escape the values. A dead letter can therefore be sent again under corrected settings.
#[derive(Clone, Debug, PartialEq)]
pub struct Parcel {
    /// The result's id, by which a receiver can recognise a repeat.
    pub id: ResultId,
    /// The result, as a single row.
    events: Events,
    status: Status,
    revision: u32,
    late: bool,
    missing: Vec<Name>,
    estimated: Vec<Name>,
    topic: Option<Vec<TemplatePart>>,
    body: Option<Vec<TemplatePart>>,
    /// How many earlier clauses of the rule send to the same sink.
    pub earlier: usize,
    /// Whether it changes or takes back what the receiver was told before.
    pub corrects: bool,
    /// The present state of its key's alarm, unless the result itself tells that.
    pub alarm_is_open: Option<bool>,
    /// When it becomes too old to be sent.
    pub expires: Option<Time>,
}

fogcep_proto::message! {
    Parcel as fogcep_proto::node::Parcel {
        id, events, status, revision, late, missing, estimated, topic, body, earlier, corrects,
        alarm_is_open, expires,
    }
}

impl Parcel {
    /// Packs a result for the `SEND` clause with the index `clause`.
    pub fn new(result: ResultRow, sends: &[Send], clause: usize) -> Self {
        let send = &sends[clause];
        Self {
            id: result.id,
            events: result.events.select(result.row..result.row + 1),
            status: result.status,
            revision: result.revision,
            late: result.late,
            missing: result.missing.into(),
            estimated: result.estimated.into(),
            topic: send.topic.clone(),
            body: send.body.clone(),
            earlier: sends[..clause].iter().filter(|other| other.sink == send.sink).count(),
            corrects: false,
            alarm_is_open: None,
            expires: None,
        }
    }

    /// Replaces the rule's `BODY`.
    pub fn set_body(&mut self, body: Option<Vec<TemplatePart>>) {
        self.body = body;
    }

    /// Replaces one of the result's values.
    pub fn set_value(&mut self, column: usize, value: Value) {
        let (id, mut values) = (self.events.id(0), self.events.values(0));
        values[column] = value;
        self.events = self.events.empty_like();
        self.events.push(id, &values);
    }

    /// The result itself.
    pub fn row(&self) -> ResultRow<'_> {
        let &Self { id, ref events, status, revision, late, ref missing, ref estimated, .. } = self;
        ResultRow { events, row: 0, id, status, revision, late, cursor: None, missing, estimated }
    }

    /// The result as one JSON object.
    pub fn json(&self) -> Vec<u8> {
        let mut json = Vec::new();
        self.row().write_json(&mut json);
        if let Some(is_open) = self.alarm_is_open {
            json.pop();
            display(&mut json, format_args!(",\"alarm_is_open\":{is_open}}}"));
        }
        json
    }

    /// A key that is equal for repeats of a delivery, and differs for each revision, status and
    /// clause of a result.
    pub fn idempotency_key(&self) -> String {
        let mut key = self.id.to_string();
        key.extend((self.revision > 0).then(|| format!("-r{}", self.revision)));
        key.extend((self.status != Status::Final).then(|| format!("-{}", self.status)));
        key.extend((self.earlier > 0).then(|| format!("-{}", self.earlier + 1)));
        key
    }

    /// The rule's `TOPIC`, or else the sink's own.
    pub fn topic(&self, own: Option<&Template>) -> Result<Option<Filled>, String> {
        self.either(self.topic.as_deref(), own)
    }

    /// The rule's `BODY`, or else the sink's own, or else the result as JSON. Values are escaped
    /// for `syntax`, or for what the template looks like.
    pub fn body(
        &self,
        own: Option<&Template>,
        syntax: Option<Syntax>,
    ) -> Result<(Vec<u8>, Syntax), String> {
        let Some(body) = self.filled_body(own)? else { return Ok((self.json(), Syntax::Json)) };
        let syntax = syntax.unwrap_or_else(|| body.syntax());
        Ok((body.written_as(syntax)?.into(), syntax))
    }

    /// The rule's `BODY`, or else the sink's own.
    pub fn filled_body(&self, own: Option<&Template>) -> Result<Option<Filled>, String> {
        self.either(self.body.as_deref(), own)
    }

    fn either(
        &self,
        of_rule: Option<&[TemplatePart]>,
        own: Option<&Template>,
    ) -> Result<Option<Filled>, String> {
        match of_rule {
            Some(parts) => Ok(Some(Filled(parts.iter().map(|part| self.piece(part)).collect()))),
            None => own.map(|template| self.fill(template)).transpose(),
        }
    }

    /// Fills in a template of a sink's settings, unless it names something that the result lacks.
    pub fn fill(&self, template: &Template) -> Result<Filled, String> {
        template.fill(|name| {
            self.named(name).ok_or_else(|| match name.trim_start_matches('$') {
                "topic" => "the sink's settings use {{topic}}, and the rule gives no TOPIC".into(),
                _ => format!("the sink's settings use {{{{{name}}}}}, which the result lacks"),
            })
        })
    }

    fn named(&self, name: &str) -> Option<Piece> {
        let fields = &self.events.fields;
        if let Some(part) = part_named(name, fields) {
            return Some(self.piece(&part));
        }
        Some(match name.strip_prefix('$').unwrap_or(name) {
            "date" => Piece::Value(self.events.times[0].to_string().split('T').next()?.into()),
            "data" => {
                let names = fields.iter().map(|field| field.name.clone());
                Piece::Value(Value::Record(names.zip(self.events.values(0)).collect()))
            }
            "topic" => Piece::Levels(self.levels(self.topic.as_ref()?)),
            _ => return None,
        })
    }

    fn levels(&self, topic: &[TemplatePart]) -> Vec<String> {
        let (mut levels, mut level) = (Vec::new(), String::new());
        for part in topic {
            match self.piece(part) {
                Piece::Text(text) => text.chars().for_each(|c| match c {
                    '/' => levels.push(std::mem::take(&mut level)),
                    c => level.push(c),
                }),
                hole => level += &as_text(&hole.value()),
            }
        }
        levels.push(level);
        levels
    }

    fn piece(&self, part: &TemplatePart) -> Piece {
        Piece::Value(match part {
            TemplatePart::Text(text) => return Piece::Text(text.clone()),
            TemplatePart::Column(field) => self.events.value(0, *field),
            TemplatePart::Rule => Value::Text(self.events.stream.clone()),
            TemplatePart::Id => self.id.to_string().into(),
            TemplatePart::Time => self.events.times[0].into(),
            TemplatePart::Status => self.status.name().into(),
            TemplatePart::Revision => i64::from(self.revision).into(),
            TemplatePart::Late => self.late.into(),
            TemplatePart::Missing => self.missing.join(", ").into(),
        })
    }
}

/// What a hole's name would mean in a rule. A column hides a built-in name, which `$name` still
/// reaches.
pub(super) fn part_named(name: &str, fields: &[Field]) -> Option<TemplatePart> {
    if let Some(column) = fields.iter().position(|field| *field.name == *name) {
        return Some(TemplatePart::Column(column));
    }
    Some(match name.strip_prefix('$').unwrap_or(name) {
        "rule" => TemplatePart::Rule,
        "id" => TemplatePart::Id,
        "ts" => TemplatePart::Time,
        "status" => TemplatePart::Status,
        "revision" => TemplatePart::Revision,
        "late" => TemplatePart::Late,
        "missing" => TemplatePart::Missing,
        _ => return None,
    })
}
