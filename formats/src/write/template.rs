//! The `TOPIC` and `BODY` templates of `SEND`.

use std::fmt::Write;

use fogcep_language::Value;
use fogcep_language::rules::TemplatePart;

use super::ResultRow;
use super::json::{as_text, plain, write_value};
use crate::json::Parser;

impl ResultRow<'_> {
    /// Fills in a topic. A value stays within its level: `/`, wildcards, `%`, a `$` that would
    /// begin the topic, and characters that brokers refuse are percent-encoded.
    pub fn render_topic(&self, template: &[TemplatePart]) -> String {
        let mut topic = String::new();
        for part in template {
            if let TemplatePart::Text(text) = part {
                topic.push_str(text);
                continue;
            }
            for c in as_text(&self.hole(part)).chars() {
                let reserved = matches!(c, '/' | '+' | '#' | '%') || c == '$' && topic.is_empty();
                if reserved || c.is_control() || is_noncharacter(c) {
                    for byte in c.encode_utf8(&mut [0; 4]).bytes() {
                        write!(topic, "%{byte:02X}").expect("a string takes every write");
                    }
                } else {
                    topic.push(c);
                }
            }
        }
        topic
    }

    /// Fills in a body. If the template is JSON, a value between quotes is escaped, and any other
    /// is a whole JSON value.
    pub fn render_body(&self, template: &[TemplatePart]) -> Vec<u8> {
        let is_json = is_json(template);
        let mut body = Vec::new();
        let (mut in_string, mut escaped) = (false, false);
        for part in template {
            match part {
                TemplatePart::Text(text) => {
                    for byte in text.bytes() {
                        in_string ^= byte == b'"' && !escaped;
                        escaped = byte == b'\\' && !escaped;
                    }
                    body.extend(text.as_bytes());
                }
                _ if !is_json => body.extend(as_text(&self.hole(part)).as_bytes()),
                _ if !in_string => write_value(&mut body, &self.hole(part)),
                _ => {
                    // A lone backslash before the hole would undo the value's first escape.
                    if std::mem::take(&mut escaped) {
                        body.push(b'\\');
                    }
                    let mut quoted = Vec::new();
                    plain(&mut quoted, &as_text(&self.hole(part)));
                    body.extend(&quoted[1..quoted.len() - 1]);
                }
            }
        }
        body
    }

    fn hole(&self, part: &TemplatePart) -> Value {
        match part {
            TemplatePart::Text(text) => Value::Text(text.clone()),
            TemplatePart::Column(field) => self.events.value(self.row, *field),
            TemplatePart::Rule => Value::Text(self.events.stream.clone()),
            TemplatePart::Id => self.id.to_string().into(),
            TemplatePart::Time => self.events.times[self.row].into(),
            TemplatePart::Status => self.status.name().into(),
        }
    }
}

fn is_noncharacter(c: char) -> bool {
    matches!(c, '\u{fdd0}'..='\u{fdef}') || u32::from(c) & 0xfffe == 0xfffe
}

/// `[{{a}}, {{b}}]` is JSON, and `[{{rule}}] is down` is not.
fn is_json(template: &[TemplatePart]) -> bool {
    let pieces = template.iter().map(|part| match part {
        TemplatePart::Text(text) => text,
        _ => "0",
    });
    let sample: String = pieces.collect();
    match sample.trim_start().bytes().next() {
        Some(b'{') => true,
        Some(b'[' | b'"') => Parser::default().parse(&sample).is_ok(),
        _ => false,
    }
}
