//! Escapes values for the body of a message, so that no value can change the document's structure.

use serde::de::IgnoredAny;

use super::escape::is_unreserved;
use super::json::{as_text, plain, write_value};
use super::template::{Filled, Piece};

/// The kind of document that a body is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Syntax {
    /// In JSON a value between quotes is escaped, and any other is a whole JSON value.
    Json,
    /// In XML, SOAP and HTML a value is text in an element, a quoted attribute or a CDATA section.
    Xml,
    /// In a form such as `a=1&b=2` a value is percent-encoded.
    Form,
    /// In plain text a value is not escaped.
    Text,
}

impl Syntax {
    /// What a `Content-Type` demands, if anything.
    pub fn of_media_type(content_type: &str) -> Option<Self> {
        let media_type = content_type.split(';').next()?.trim().to_ascii_lowercase();
        match media_type.rsplit(['/', '+']).next()? {
            "json" | "x-ndjson" => Some(Self::Json),
            "xml" | "html" => Some(Self::Xml),
            "x-www-form-urlencoded" => Some(Self::Form),
            _ => None,
        }
    }

    /// The usual `Content-Type` of this syntax.
    pub fn media_type(self) -> &'static str {
        match self {
            Self::Json => "application/json",
            Self::Xml => "application/xml; charset=utf-8",
            Self::Form => "application/x-www-form-urlencoded",
            Self::Text => "text/plain; charset=utf-8",
        }
    }
}

impl Filled {
    /// Guesses the syntax from the template's text alone. `[{{a}}, {{b}}]` is JSON, and `[{{rule}}]
    /// is down` is not.
    pub fn syntax(&self) -> Syntax {
        let outline = self.outline("0");
        match outline.trim().as_bytes() {
            [b'{', ..] => Syntax::Json,
            [b'[' | b'"', ..] if serde_json::from_str::<IgnoredAny>(&outline).is_ok() => {
                Syntax::Json
            }
            [b'<', .., b'>'] => Syntax::Xml,
            [b'<', ..] if outline.contains("</") => Syntax::Xml,
            _ => Syntax::Text,
        }
    }

    /// Writes the body with its values escaped for that syntax.
    pub fn written_as(&self, syntax: Syntax) -> Result<String, String> {
        match syntax {
            Syntax::Json => Ok(self.json()),
            Syntax::Xml => self.xml(),
            Syntax::Form => Ok(self.percent_encoded(|c, _| !is_unreserved(c))),
            Syntax::Text => Ok(self.text()),
        }
    }

    fn json(&self) -> String {
        let mut body = Vec::new();
        let (mut in_string, mut escaped) = (false, false);
        for piece in &self.0 {
            match piece {
                Piece::Text(text) => {
                    for byte in text.bytes() {
                        in_string ^= byte == b'"' && !escaped;
                        escaped = byte == b'\\' && !escaped;
                    }
                    body.extend(text.as_bytes());
                }
                hole if !in_string => write_value(&mut body, &hole.value()),
                hole => {
                    // A lone backslash before the hole would undo the value's first escape.
                    if std::mem::take(&mut escaped) {
                        body.push(b'\\');
                    }
                    let mut quoted = Vec::new();
                    plain(&mut quoted, &as_text(&hole.value()));
                    body.extend(&quoted[1..quoted.len() - 1]);
                }
            }
        }
        String::from_utf8(body).expect("JSON is UTF-8")
    }

    fn xml(&self) -> Result<String, String> {
        let (mut body, mut context) = (String::new(), XmlContext::Content);
        for piece in &self.0 {
            if let Piece::Text(text) = piece {
                context = context.after(text);
                body += text;
                continue;
            }
            let (before, after) = match context {
                XmlContext::Content | XmlContext::Attribute(_) => ("", ""),
                // No escape works within the section, so the value stands between two.
                XmlContext::Cdata => ("]]>", "<![CDATA["),
                XmlContext::Tag | XmlContext::Comment => {
                    return Err("its body is XML, where a value must stand between tags or \
                                within an attribute's quotes"
                        .into());
                }
            };
            body += before;
            as_text(&piece.value()).chars().for_each(|c| push_xml(c, &mut body));
            body += after;
        }
        Ok(body)
    }
}

#[derive(Clone, Copy)]
enum XmlContext {
    Content,
    Tag,
    /// An attribute's value, and the quote that ends it.
    Attribute(&'static str),
    Cdata,
    Comment,
}

impl XmlContext {
    fn after(mut self, mut text: &str) -> Self {
        while let Some(first) = text.chars().next() {
            let exits: &[(&str, Self)] = match self {
                Self::Content => {
                    &[("<![CDATA[", Self::Cdata), ("<!--", Self::Comment), ("<", Self::Tag)]
                }
                Self::Tag => &[
                    (">", Self::Content),
                    ("\"", Self::Attribute("\"")),
                    ("'", Self::Attribute("'")),
                ],
                Self::Attribute(quote) => &[(quote, Self::Tag)],
                Self::Cdata => &[("]]>", Self::Content)],
                Self::Comment => &[("-->", Self::Content)],
            };
            let exit =
                exits.iter().find_map(|&(mark, next)| Some((text.strip_prefix(mark)?, next)));
            (text, self) = exit.unwrap_or((&text[first.len_utf8()..], self));
        }
        self
    }
}

fn push_xml(c: char, out: &mut String) {
    match c {
        '&' => *out += "&amp;",
        '<' => *out += "&lt;",
        '>' => *out += "&gt;",
        '"' => *out += "&quot;",
        // A parser would turn white space in an attribute into a blank.
        '\'' | '\t' | '\n' | '\r' => *out += &format!("&#{};", u32::from(c)),
        // XML 1.0 cannot hold these, even as references.
        '\0'..='\u{1f}' | '\u{fffe}' | '\u{ffff}' => out.push(char::REPLACEMENT_CHARACTER),
        c => out.push(c),
    }
}
