//! Escapes values for a topic, a URL, a header, an address or a path, so that no value can change
//! the structure around it.

use std::fmt::Write;

use super::template::Filled;

/// File systems allow 255 bytes, and rotation adds a few to a name.
const MAX_FILE_NAME_BYTES: usize = 240;

impl Filled {
    /// Writes an MQTT topic. A value stays within its level: `/`, wildcards, `%`, a `$` that would
    /// begin the topic, and characters that brokers refuse are percent-encoded.
    pub fn topic(&self) -> Result<String, String> {
        let is_forbidden = |c: char| matches!(c, '+' | '#') || c.is_control() || is_noncharacter(c);
        let topic = self.percent_encoded(|c, before| {
            is_forbidden(c) || matches!(c, '/' | '%') || c == '$' && before.is_empty()
        });
        match topic.len() {
            0 => Err("its topic is empty".into()),
            bytes @ 65_536.. => Err(format!("its topic has {bytes} bytes, and MQTT allows 65535")),
            _ if topic.contains(is_forbidden) => {
                Err("its topic has a wildcard or a control character".into())
            }
            _ => Ok(topic),
        }
    }

    /// Writes the path and the query of a URL. A value stays within its segment or its parameter.
    pub fn url(&self) -> Result<String, String> {
        let url = self.percent_encoded(|c, _| !is_unreserved(c));
        let path = |url: &str| url.split('?').next().unwrap_or_default().to_owned();
        let blanks = |path: &str| path.split('/').filter(|segment| segment.is_empty()).count();
        // Servers resolve these however they are encoded, which would reach another resource.
        if path(&url).split('/').any(|segment| matches!(segment, "." | "..")) {
            Err("its URL would have `.` or `..` as a segment".into())
        } else if blanks(&path(&url)) > blanks(&path(&self.outline("x"))) {
            Err("an empty value would leave a segment of its URL empty".into())
        } else {
            Ok(url)
        }
    }

    /// Writes the value of an HTTP header. What could end the header, a quoted string or an item of
    /// a list is percent-encoded, as is all beyond ASCII.
    pub fn header(&self) -> String {
        self.percent_encoded(|c, _| !matches!(c, ' '..='~') || "%\"\\,;".contains(c))
    }

    /// Writes a mail's subject or a line of a file. A value's line breaks and other control
    /// characters become spaces.
    pub fn line(&self) -> String {
        let breaks = |c: char| c.is_control() || matches!(c, '\u{2028}' | '\u{2029}');
        self.escaped(|c, out| out.push(if breaks(c) { ' ' } else { c }))
    }

    /// Writes one recipient of a mail. A value is a whole plain address, or a part of one that
    /// leaves the `@` to the template.
    pub fn address(&self) -> Result<String, String> {
        let (has_at, mut is_plain) = (self.outline("").contains('@'), true);
        let address = self.escaped(|c, out| {
            is_plain &= c.is_ascii_alphanumeric() || ".-_+'".contains(c) || c == '@' && !has_at;
            out.push(c);
        });
        if is_plain { Ok(address) } else { Err(format!("{address:?} is no plain mail address")) }
    }

    /// Writes a path below some folder. A value stays within its name, and hides no file: all but
    /// letters, digits, `-`, `_` and an inner `.` is percent-encoded.
    pub fn path(&self) -> Result<String, String> {
        let path = self.percent_encoded(|c, before| match c {
            '.' => before.is_empty() || before.ends_with('/'),
            c => !c.is_alphanumeric() && !matches!(c, '-' | '_'),
        });
        for name in path.split('/') {
            if matches!(name, "" | "." | "..") {
                return Err("its file's path would have an empty name, `.` or `..`".into());
            } else if name.len() > MAX_FILE_NAME_BYTES {
                return Err(format!("its file's name would be over {MAX_FILE_NAME_BYTES} bytes"));
            }
        }
        Ok(path)
    }

    /// `is_reserved` is also given all that comes before the character.
    pub(super) fn percent_encoded(&self, is_reserved: impl Fn(char, &str) -> bool) -> String {
        self.escaped(|c, out| {
            if !is_reserved(c, out) {
                return out.push(c);
            }
            for byte in c.encode_utf8(&mut [0; 4]).bytes() {
                write!(out, "%{byte:02X}").expect("a string takes every write");
            }
        })
    }
}

pub(super) fn is_unreserved(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '-' | '.' | '_' | '~')
}

fn is_noncharacter(c: char) -> bool {
    matches!(c, '\u{fdd0}'..='\u{fdef}') || u32::from(c) & 0xfffe == 0xfffe
}
