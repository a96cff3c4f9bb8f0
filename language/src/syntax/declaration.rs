//! `CONST`, `STREAM` and `TABLE`.

use super::ast::{Constant, Field, FormatClause, Stream, StreamClauses, Table, TimeFrom};
use super::lexer::Kind;
use super::parser::Parser;
use crate::errors::Result;
use crate::limits;
use fogcep_model::Type;
use fogcep_model::rules::Format;

const STREAM_CLAUSES: [&str; 10] = [
    "TIME FROM",
    "ZONE",
    "MQTT",
    "FORMAT",
    "EACH",
    "WHERE",
    "LATE",
    "DISTINCT",
    "SENSOR",
    "SCHEDULE",
];

const FORMATS: [&str; 8] =
    ["json", "csv", "line", "senml", "cloudevents", "sparkplug", "xml", "regex"];

/// Each type, and what other SQL dialects call it.
const TYPES: [(Type, &[&str]); 6] = [
    (Type::Int, &["INT", "INTEGER", "BIGINT", "LONG"]),
    (Type::Float, &["FLOAT", "DOUBLE", "REAL"]),
    (Type::Text, &["TEXT", "STRING", "VARCHAR"]),
    (Type::Bool, &["BOOL", "BOOLEAN"]),
    (Type::Time, &["TIME", "TIMESTAMP"]),
    (Type::Point, &["POINT"]),
];

impl Parser<'_> {
    pub(super) fn constant(&mut self) -> Result<Constant> {
        let name = self.name("the constant's name")?;
        self.expect(Kind::Equal, "`=`")?;
        let value = self.expr()?;
        self.end_of_statement()?;
        Ok(Constant { name, value })
    }

    pub(super) fn table(&mut self) -> Result<Table> {
        let name = self.name("the table's name")?;
        let fields = self.fields()?;
        let file = self.after("FROM", |parser| match parser.peek(0).kind {
            Kind::Text => Ok(parser.advance().word()),
            _ => Err(parser.expected("a file's name in single quotes")),
        })?;
        self.end_of_statement()?;
        Ok(Table { name, fields, file })
    }

    pub(super) fn stream(&mut self) -> Result<Stream> {
        let name = self.name("the stream's name")?;
        let bare = self.at_any(&["SCHEDULE", "ZONE"]);
        let fields = if bare { Vec::new() } else { self.fields()? };
        let (mut clauses, mut with) = (Vec::new(), StreamClauses::default());
        while !self.statement_ends()? {
            match self.clause(&STREAM_CLAUSES, &[], &mut clauses)? {
                "TIME FROM" => with.time = Some(self.time_from()?),
                "ZONE" => with.zone = Some(self.operand()?),
                "MQTT" => {
                    with.topics = self.list(Self::operand)?;
                    with.retained = self.eat_keywords("RETAINED");
                }
                "FORMAT" => with.format = Some(self.format()?),
                "EACH" => with.each = Some(self.path()?),
                "WHERE" => with.filter = Some(self.expr()?),
                "LATE" => with.late = Some(self.duration()?),
                "DISTINCT" => with.distinct = true,
                "SENSOR" => {
                    let id = self.name("the field that names the sensor")?;
                    self.expect_keywords("AT")?;
                    with.sensor = Some((id, self.name("the field that locates it")?));
                }
                _ => with.schedule = Some(self.operand()?),
            }
        }
        Ok(Stream { name, fields, clauses, with })
    }

    fn time_from(&mut self) -> Result<TimeFrom> {
        let value = self.operand()?;
        let layout = self.after("AS", Self::operand)?;
        Ok(TimeFrom { value, layout, or_arrival: self.eat_keywords("OR ARRIVAL") })
    }

    fn format(&mut self) -> Result<FormatClause> {
        Ok(match self.one_of(&FORMATS, "a format")? {
            "json" => FormatClause::Plain(Format::Json),
            "csv" => FormatClause::Csv(self.at(Kind::Text).then(|| self.operand()).transpose()?),
            "line" => FormatClause::Plain(Format::Line),
            "senml" => FormatClause::Plain(Format::Senml),
            "cloudevents" => FormatClause::Plain(Format::CloudEvents),
            "sparkplug" => FormatClause::Plain(Format::Sparkplug),
            "xml" => FormatClause::Plain(Format::Xml),
            _ => FormatClause::Regex(self.operand()?),
        })
    }

    fn fields(&mut self) -> Result<Vec<Field>> {
        self.expect(Kind::LeftParen, "fields in parentheses")?;
        let mut fields = Vec::new();
        while !self.eat(Kind::RightParen) {
            if fields.len() == limits::COLUMNS {
                let message = format!("a stream or table is limited to {} fields", limits::COLUMNS);
                return Err(self.here().error(message));
            }
            let name = self.name("a field's name")?;
            let ty = self.type_name()?;
            let key = self.eat_keywords("KEY") || self.eat_keywords("PRIMARY KEY");
            fields.push(Field { name, ty, key, from: self.after("FROM", Self::expr)? });
            if !self.at(Kind::RightParen) {
                self.expect(Kind::Comma, "`,` or `)`")?;
            }
        }
        Ok(fields)
    }

    pub(super) fn type_name(&mut self) -> Result<Type> {
        if let Some((ty, _)) = TYPES.iter().find(|(_, names)| self.at_any(names)) {
            self.advance();
            return Ok(ty.clone());
        }
        let found = self.peek(0).text;
        let found = &found[..found.floor_char_boundary(limits::NAME_BYTES)];
        Err(self.expected("a type").suggest(found, TYPES.iter().map(|(_, names)| names[0])))
    }
}
