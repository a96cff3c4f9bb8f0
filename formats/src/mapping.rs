//! A stream's declaration, applied to records: its `WHERE`, its `TIME FROM` and its fields' `FROM`.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::Arc;

use fogcep_model::columns::{self, Data, Events};
use fogcep_model::eval::{Misfit, compile_regex};
use fogcep_model::rules::{Expr, ExprKind, Format, Intake, PathStep, Raw, Stream};
use fogcep_model::{Name, Time, Type, Value, Zone};
use regex::Regex;

use crate::clauses::{self, RecordScope};
use crate::paths::Paths;
use crate::record::{Delivery, Record};
use crate::refusal::Refusal;
use crate::{plain, topic_matches};

/// The size of a value in its column, not counting a text's own bytes.
const VALUE_BYTES: usize = 8;

/// What `$node` stands for.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NodeInfo {
    /// `$node.name`.
    pub name: Name,
    /// `$node.LABEL`.
    pub labels: BTreeMap<String, String>,
}

/// The time that a record itself gives, if any, or why that time cannot be read.
pub type OwnTime = Result<Option<Time>, Refusal>;

/// The values that are the same for all records of one input.
#[derive(Clone, Default)]
pub struct InputInfo {
    /// What `$node` stands for.
    pub node: Arc<NodeInfo>,
    /// What `$file` stands for.
    pub file: Option<Name>,
}

/// Maps records to the events of one stream.
#[derive(Clone)]
pub struct Mapping {
    /// The stream.
    pub stream: Arc<Stream>,
    /// The stream's clauses, in which all that depends only on the [`InputInfo`] is a literal.
    pub intake: Intake,
    /// The zone in which local times are read.
    pub zone: Zone,
    /// The compiled expression of `FORMAT regex`.
    pub regex: Option<Regex>,
    /// The type as which `$payload` is read, if the stream reads it.
    pub(crate) payload_type: Option<Type>,
    /// Whether `$arrival` is read.
    pub reads_arrival: bool,
    /// The divisions by zero and overflows since the caller last took this count.
    pub faults: Cell<u64>,
    /// The paths that the stream reads, and which of them the records have had.
    pub(crate) paths: Paths,
    pub(crate) info: InputInfo,
}

impl Mapping {
    /// Returns `None` if the stream takes no input.
    pub fn new(stream: &Arc<Stream>, info: &InputInfo) -> Option<Self> {
        let intake = stream.intake()?.clone();
        // The checker has seen the zone's name and the regex.
        let regex = match &intake.format {
            Format::Regex(source) => compile_regex(source).ok(),
            _ => None,
        };
        let zone = intake.zone.as_deref().and_then(|name| Zone::named(name).ok());
        let mut mapping = Self {
            stream: stream.clone(),
            zone: zone.unwrap_or_else(|| Zone::utc().clone()),
            regex,
            payload_type: None,
            reads_arrival: false,
            faults: Cell::new(0),
            paths: Paths::of(&intake),
            info: info.clone(),
            intake: intake.clone(),
        };
        let mut folded = intake;
        clauses::widen_null_tests(&mut folded);
        for expr in expressions(&mut folded) {
            expr.walk(&mut |part| {
                if part.kind == ExprKind::Raw(Raw::Payload) && !mapping.reads_bytes() {
                    mapping.payload_type = Some(part.ty.clone());
                }
                mapping.reads_arrival |= part.kind == ExprKind::Raw(Raw::Arrival);
            });
            mapping.fold(expr);
        }
        mapping.intake = folded;
        Some(mapping)
    }

    /// Whether payloads are binary, and so are not parsed.
    pub(crate) fn reads_bytes(&self) -> bool {
        self.payload_type == Some(Type::Bytes)
    }

    /// Whether a message is an array that the stream reads by index, as in `$payload[0]`.
    pub fn reads_arrays(&self) -> bool {
        self.paths.array_depth > 0
    }

    /// Whether the stream takes a message on that topic.
    pub fn subscribes(&self, topic: &str, retained: bool) -> bool {
        (self.intake.retained || !retained)
            && self.intake.topics.iter().any(|filter| topic_matches(filter, topic))
    }

    /// Whether an event without a time of its own takes its arrival time.
    pub fn takes_arrival(&self) -> bool {
        self.intake.time.as_ref().is_none_or(|from| from.or_arrival)
    }

    /// Whether the arrival time replaces an unusable own time. A format's timestamp is replaced
    /// only under `OR ARRIVAL`.
    pub fn falls_back_to_arrival(&self, own: &OwnTime) -> bool {
        match &self.intake.time {
            Some(from) => from.or_arrival,
            None => !self.intake.format.has_time() || matches!(own, Ok(None)),
        }
    }

    /// Names the device of the event that was just [appended](Mapping::append), by the stream's
    /// `SENSOR` or else its first TEXT field.
    pub(crate) fn device(&self, events: &Events) -> Option<String> {
        let first_text = || self.stream.fields.iter().position(|field| field.ty == Type::Text);
        let field = self.intake.sensor.map(|sensor| sensor.id).or_else(first_text)?;
        let value =
            Some(events.value(events.len(), field)).filter(|value| !value.is_null())?.to_string();
        let shown: String = value.chars().filter(|c| !c.is_control()).take(80).collect();
        Some(format!("{} = {shown}", self.stream.fields[field].name))
    }

    /// Lets `change` alter each path that the stream reads.
    pub fn change_paths(&mut self, change: impl Fn(&mut Vec<PathStep>)) {
        for expr in expressions(&mut self.intake) {
            expr.rewrite(&mut |part| {
                if let ExprKind::Raw(Raw::Path(path)) = &mut part.kind {
                    change(path);
                }
            });
        }
        self.paths = Paths::of(&self.intake);
    }

    /// Replaces by literals the parts that are the same for all records.
    fn fold(&self, expr: &mut Expr) {
        if let Some(value) = self.constant(expr) {
            expr.kind = ExprKind::Literal(value);
        }
        // A literal has a type, so a piece that may be compared by its own stays a piece.
        expr.rewrite(&mut |part| {
            if let Some(value) = self.constant(part).filter(|_| !part.is_untyped()) {
                part.kind = ExprKind::Literal(value);
            }
        });
    }

    fn constant(&self, expr: &Expr) -> Option<Value> {
        let mut constant = true;
        expr.walk(&mut |part| {
            constant &= matches!(
                part.kind,
                ExprKind::Literal(_)
                    | ExprKind::Call(..)
                    | ExprKind::Case(..)
                    | ExprKind::Raw(Raw::File | Raw::NodeName | Raw::NodeLabel(_))
            );
        });
        let value = constant.then(|| self.eval(expr, &Delivery::default()).ok())?;
        value.filter(|value| !clauses::may_be_rounded(value))
    }

    /// Evaluates an expression. A piece or a result that does not fit its type is an error.
    pub(crate) fn eval(&self, expr: &Expr, record: &impl Record) -> Result<Value, Misfit> {
        self.eval_in(expr, record, &self.zone)
    }

    /// Evaluates an expression in a given zone, whose hint for repeated hours the caller sets.
    pub fn eval_in(&self, expr: &Expr, record: &impl Record, zone: &Zone) -> Result<Value, Misfit> {
        RecordScope::new(self, zone, record).value(expr)
    }

    /// Whether the record passes the stream's `WHERE`. An unreadable piece refuses the record if
    /// the answer depends on it.
    pub fn accepts(&self, record: &impl Record) -> Result<bool, Refusal> {
        let Some(filter) = &self.intake.filter else { return Ok(true) };
        let verdict = RecordScope::new(self, &self.zone, record).verdict(filter);
        verdict.map_err(|misfit| Refusal::misfit("WHERE", &misfit))
    }

    /// Reads the record's own time: from `TIME FROM`, or else from the format's timestamp.
    #[inline]
    pub fn time(&self, record: &impl Record) -> OwnTime {
        self.time_in(record, &self.zone)
    }

    /// Does the same in a given zone.
    pub(crate) fn time_in(&self, record: &impl Record, zone: &Zone) -> OwnTime {
        let Some(from) = &self.intake.time else {
            return record.stamp(zone).map_err(|misfit| Refusal::misfit("time", &misfit));
        };
        let text = plain_text(&from.value, record).filter(|_| from.layout.is_none());
        if let Some(text) = text.map(str::as_bytes)
            && let Some(time) = plain::epoch(text).or_else(|| Time::parse_iso(text, zone))
        {
            return Ok(Some(time));
        }
        let time =
            self.eval_in(&from.value, record, zone).and_then(|value| match (value, &from.layout) {
                (Value::Time(time), _) => Ok(Some(time)),
                (Value::Text(text), Some(layout)) => Time::parse_as(&text, layout, zone).map(Some),
                _ => Ok(None),
            });
        time.map_err(|misfit| Refusal::misfit("time", &misfit))
    }

    /// Why a record without a time is refused.
    #[cold]
    pub fn timeless(&self) -> Refusal {
        match self.intake.time.as_ref().map(|from| &from.value.kind) {
            Some(ExprKind::Raw(Raw::Path(path))) => {
                format!("the time, `{}`, is missing", path_text(path)).into()
            }
            Some(_) => "the time is missing".into(),
            None => "the time is missing: the stream has no TIME FROM, and the row no `ts`".into(),
        }
    }

    /// Appends the record's fields to the columns, and returns their size in bytes. After a refusal
    /// the caller must truncate the columns, because only some have grown.
    pub fn append(&self, record: &impl Record, events: &mut Events) -> Result<usize, Refusal> {
        let (mut bytes, mut has_path) = (0, false);
        let fields = self.intake.values.iter().zip(&*self.stream.fields);
        for ((expr, field), column) in fields.zip(&mut events.columns) {
            let text = plain_text(expr, record);
            has_path |= text.is_some() && matches!(expr.kind, ExprKind::Raw(Raw::Path(_)));
            bytes += match text.and_then(|text| self.append_plain(text, &expr.ty, column)) {
                Some(bytes) => bytes,
                None => match self.eval(expr, record) {
                    Ok(value) => append_value(&value, column),
                    Err(misfit) => return Err(Refusal::misfit(&field.name, &misfit)),
                },
            };
        }
        if !has_path {
            self.paths.require_field(record)?;
        }
        Ok(bytes)
    }

    /// Returns `None` if the text does not fit. [`Mapping::eval`] then finds the reason.
    #[inline(always)]
    fn append_plain(&self, text: &str, ty: &Type, column: &mut columns::Column) -> Option<usize> {
        match (&mut column.data, ty) {
            (Data::Text(texts), _) => {
                texts.push(text);
                return Some(VALUE_BYTES + text.len());
            }
            (Data::Int(ints), Type::Int) => ints.push(plain::int(text.as_bytes())?),
            (Data::Int(ints), Type::Bool) if matches!(text, "true" | "false") => {
                ints.push(i64::from(text == "true"));
            }
            (Data::Float(floats), _) => floats.push(plain::float(text.as_bytes())?),
            _ => column.push(&Value::parse(text, ty, &self.zone).ok()?),
        }
        Some(VALUE_BYTES)
    }
}

/// Borrows a piece's text, if the expression is only that piece and the text is not empty.
#[inline(always)]
fn plain_text<'a>(expr: &Expr, record: &'a impl Record) -> Option<&'a str> {
    let ExprKind::Raw(raw) = &expr.kind else { return None };
    record.plain_text(raw).filter(|text| !text.is_empty())
}

/// Appends a value, and returns its size in bytes.
pub(crate) fn append_value(value: &Value, column: &mut columns::Column) -> usize {
    column.push(value);
    VALUE_BYTES + if let Value::Text(text) = value { text.len() } else { 0 }
}

/// Every expression of a stream that reads pieces of a record.
pub fn expressions(intake: &mut Intake) -> impl Iterator<Item = &mut Expr> {
    let time = intake.time.iter_mut().map(|from| &mut from.value);
    intake.values.iter_mut().chain(time).chain(&mut intake.filter)
}

/// Writes a path as in `rxInfo[0].rssi`.
pub fn path_text(path: &[PathStep]) -> String {
    let step = |(at, step): (usize, &PathStep)| match step {
        PathStep::Member(name) if at == 0 => name.to_string(),
        _ => step.to_string(),
    };
    path.iter().enumerate().map(step).collect()
}
