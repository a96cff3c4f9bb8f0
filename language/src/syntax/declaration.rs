//! `CONST`, `STREAM` and `TABLE`.

use super::ast::{Constant, Field, FormatClause, Stream, StreamClauses, Table, TimeFrom};
use super::expr::{expr, operand, path};
use super::lexer::Kind;
use super::literal::{duration, type_name};
use super::parser::Parser;
use crate::errors::Result;
use crate::limits;
use fogcep_model::rules::Format;

const STREAM_CLAUSES: [&str; 13] = [
    "TIME FROM",
    "ZONE",
    "MQTT",
    "FORMAT",
    "EACH",
    "NULL AS",
    "WHERE",
    "LATE",
    "CORRECT FOR",
    "DISTINCT",
    "ROAMING",
    "SENSOR",
    "SCHEDULE",
];

const FORMATS: [&str; 8] =
    ["json", "csv", "line", "senml", "cloudevents", "sparkplug", "xml", "regex"];

pub(super) fn constant(parser: &mut Parser) -> Result<Constant> {
    let name = parser.name("the constant's name")?;
    parser.expect(Kind::Equal, "`=`")?;
    let value = expr(parser)?;
    parser.end_of_statement()?;
    Ok(Constant { name, value })
}

pub(super) fn table(parser: &mut Parser) -> Result<Table> {
    let name = parser.name("the table's name")?;
    let fields = fields(parser)?;
    let file = parser.after("FROM", |parser| match parser.peek(0).kind {
        Kind::Text => Ok(parser.advance().word()),
        _ => Err(parser.expected("a file's name in single quotes")),
    })?;
    parser.end_of_statement()?;
    Ok(Table { name, fields, file })
}

pub(super) fn stream(parser: &mut Parser) -> Result<Stream> {
    let name = parser.name("the stream's name")?;
    let bare = parser.at_any(&["SCHEDULE", "ZONE"]);
    let fields = if bare { Vec::new() } else { fields(parser)? };
    let (mut clauses, mut with) = (Vec::new(), StreamClauses::default());
    while !parser.statement_ends()? {
        match parser.clause(&STREAM_CLAUSES, &[], &mut clauses)? {
            "TIME FROM" => with.time = Some(time_from(parser)?),
            "ZONE" => with.zone = Some(operand(parser)?),
            "MQTT" => {
                with.topics = parser.list(operand)?;
                with.retained = parser.eat_keywords("RETAINED");
            }
            "FORMAT" => with.format = Some(format(parser)?),
            "EACH" => with.each = Some(path(parser)?),
            "NULL AS" => with.nulls = parser.list(operand)?,
            "WHERE" => with.filter = Some(expr(parser)?),
            "LATE" => with.late = Some(duration(parser)?),
            "CORRECT FOR" => with.correct_for = Some(duration(parser)?),
            "DISTINCT" => with.distinct = true,
            "ROAMING" => with.roaming = true,
            "SENSOR" => {
                let id = parser.name("the field that names the sensor")?;
                parser.expect_keywords("AT")?;
                with.sensor = Some((id, parser.name("the field that locates it")?));
            }
            _ => with.schedule = Some(operand(parser)?),
        }
    }
    Ok(Stream { name, fields, clauses, with })
}

fn time_from(parser: &mut Parser) -> Result<TimeFrom> {
    let value = operand(parser)?;
    let layout = parser.after("AS", operand)?;
    Ok(TimeFrom { value, layout, or_arrival: parser.eat_keywords("OR ARRIVAL") })
}

fn format(parser: &mut Parser) -> Result<FormatClause> {
    Ok(match parser.one_of(&FORMATS, "a format")? {
        "json" => FormatClause::Plain(Format::Json),
        "csv" => FormatClause::Csv(parser.at(Kind::Text).then(|| operand(parser)).transpose()?),
        "line" => FormatClause::Plain(Format::Line),
        "senml" => FormatClause::Plain(Format::Senml),
        "cloudevents" => FormatClause::Plain(Format::CloudEvents),
        "sparkplug" => FormatClause::Plain(Format::Sparkplug),
        "xml" => FormatClause::Plain(Format::Xml),
        _ => FormatClause::Regex(operand(parser)?),
    })
}

fn fields(parser: &mut Parser) -> Result<Vec<Field>> {
    parser.expect(Kind::LeftParen, "fields in parentheses")?;
    let mut fields = Vec::new();
    while !parser.eat(Kind::RightParen) {
        if fields.len() == limits::COLUMNS {
            let message = format!("a stream or table is limited to {} fields", limits::COLUMNS);
            return Err(parser.here().error(message));
        }
        let name = parser.name("a field's name")?;
        let ty = type_name(parser)?;
        let key = parser.eat_keywords("KEY") || parser.eat_keywords("PRIMARY KEY");
        fields.push(Field { name, ty, key, from: parser.after("FROM", expr)? });
        if !parser.at(Kind::RightParen) {
            parser.expect(Kind::Comma, "`,` or `)`")?;
        }
    }
    Ok(fields)
}
