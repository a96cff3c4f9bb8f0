//! Numbers as spreadsheets save them: with decimal commas and grouped digits.

use fogcep_model::eval::Misfit;
use fogcep_model::{Type, Value, Zone};

/// What a CSV file shows about the commas and points in its numbers.
#[derive(Clone, Copy, PartialEq)]
pub enum NumberStyle {
    /// Commas or tabs separate the cells, so `1,234` has two readings.
    Unknown,
    /// As that, but no number shows a decimal point, or semicolons separate the cells, so an INT
    /// of `12.000` has two readings too.
    NoDecimalPoints,
    /// As that, but there are cells such as `"21,5"`, so every `1.234` has two readings.
    QuotedCommas,
    /// Semicolons separate the cells of a message, as in countries with decimal commas, so `1,234`
    /// is a fraction.
    Semicolons,
    /// The file has cells such as `21,5`, or semicolons and no cell such as `21.5`. So `1,234` is a
    /// fraction and `1.234` has two readings.
    DecimalCommas,
}

impl NumberStyle {
    /// Judges the style by the file's first rows.
    pub fn of(rows: &[u8], separator: u8) -> Self {
        let is_fraction = |cell: &[u8], mark: char, other: char| {
            let plain =
                cell.contains(&(mark as u8)).then(|| str::from_utf8(cell.trim_ascii()).ok());
            plain.flatten().is_some_and(|cell| {
                read(cell, mark, other).is_some() && read(cell, other, mark).is_none()
            })
        };
        let has_comma = |cell| is_fraction(cell, ',', '.');
        let cells = || rows.split(|&byte| byte == separator || byte == b'"' || byte < b' ');
        let has = |byte| rows.contains(&byte);
        let quoted = || rows.split(|&byte| byte == b'"').skip(1).step_by(2);
        let has_points = || has(b'.') && cells().any(|cell| is_fraction(cell, '.', ','));
        match separator {
            _ if separator != b',' && has(b',') && cells().any(has_comma) => Self::DecimalCommas,
            // Semicolons speak for decimal commas, unless a number speaks against them.
            b';' if has_points() => Self::NoDecimalPoints,
            b';' => Self::DecimalCommas,
            _ if has_points() => Self::Unknown,
            b',' if has(b'"') && quoted().any(has_comma) => Self::QuotedCommas,
            _ => Self::NoDecimalPoints,
        }
    }

    /// Whether a FLOAT of `1.234` is surely a fraction.
    pub fn has_decimal_points(self) -> bool {
        !matches!(self, Self::DecimalCommas | Self::QuotedCommas)
    }

    /// Reads a cell as a value of `ty`.
    pub fn parse(self, text: &str, ty: &Type, zone: &Zone) -> Result<Value, Misfit> {
        let is_number = matches!(ty, Type::Int | Type::Float | Type::Time);
        let plain = if is_number { self.respell(text, ty)? } else { None };
        let respelt = plain.map(|plain| Value::parse(&plain, ty, zone));
        let respelt = respelt.filter(|own| own.as_ref().err().is_none_or(Misfit::is_ambiguous));
        respelt.unwrap_or_else(|| Value::parse(text, ty, zone))
    }

    /// Rewrites a number as `1234.5`. Returns `None` if the text is plain already, or is no number.
    pub fn respell(self, text: &str, ty: &Type) -> Result<Option<String>, Misfit> {
        let may_group_by_points =
            !self.has_decimal_points() || self != Self::Unknown && *ty == Type::Int;
        let has_decimal_commas = matches!(self, Self::Semicolons | Self::DecimalCommas);
        let is_plain = |byte: u8| {
            byte.is_ascii_alphanumeric()
                || b"+-:".contains(&byte)
                || byte == b'.' && !may_group_by_points
        };
        if text.bytes().all(is_plain) {
            return Ok(None);
        }
        match (read(text, ',', '.'), read(text, '.', ',')) {
            (Some(one), Some(other))
                if one != other && (!has_decimal_commas || text.contains('.')) =>
            {
                let cells =
                    if self == Self::DecimalCommas { ", with commas between cells" } else { "" };
                let complaint = "may be a fraction or grouped thousands; save numbers as 1234.5";
                Err(Misfit::ambiguous(text, &format!("{complaint}{cells}")))
            }
            (one, other) => Ok(one.or(other)),
        }
    }
}

/// Rewrites a number plainly, if it is valid with that decimal mark and that group mark.
fn read(text: &str, decimal: char, group: char) -> Option<String> {
    let marks = [group, ' ', '\'', '\u{a0}', '\u{202f}', '\u{2019}'];
    let (sign, body) = text.strip_prefix(['-', '\u{2212}']).map_or(("", text), |body| ("-", body));
    let (whole, fraction) = body.split_once(decimal).map_or((body, None), |(a, b)| (a, Some(b)));
    let is_digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    let mut groups = whole.split(marks);
    let first = groups.next().filter(|first| is_digits(first))?;
    let may_lead = first.len() <= 3 && !first.starts_with('0');
    let is_number = groups.all(|group| may_lead && group.len() == 3 && is_digits(group))
        && fraction.is_none_or(|own| own.starts_with(|c: char| c.is_ascii_digit()));
    // A whole number gets no point, so that it need not pass through a float.
    let fraction = fraction.map_or(String::new(), |own| format!(".{own}"));
    let plain = is_number.then(|| format!("{sign}{}{fraction}", whole.replace(marks, "")))?;
    plain.parse::<f64>().is_ok().then_some(plain)
}

#[test]
fn marks_are_read_only_where_they_have_one_meaning() {
    use NumberStyle::{DecimalCommas, Semicolons, Unknown};
    for (marks, text, ty, wanted) in [
        (Unknown, "\u{2212}21,5", Type::Float, Ok(Some("-21.5"))),
        (Unknown, "0,125", Type::Float, Ok(Some("0.125"))),
        (Unknown, "1,234.5", Type::Float, Ok(Some("1234.5"))),
        (Unknown, "1,234", Type::Float, Err(true)),
        (Semicolons, "1,234", Type::Float, Ok(Some("1.234"))),
        (Semicolons, "25.000", Type::Float, Ok(None)),
        (Semicolons, "25.000", Type::Int, Err(true)),
        (DecimalCommas, "25.000", Type::Float, Err(true)),
        (DecimalCommas, "1.234,5", Type::Float, Ok(Some("1234.5"))),
        (DecimalCommas, "1,2,3", Type::Float, Ok(None)),
    ] {
        let plain = marks.respell(text, &ty);
        assert_eq!(
            plain.as_ref().map(Option::as_deref).map_err(Misfit::is_ambiguous),
            wanted,
            "{text}"
        );
    }
    assert!(
        NumberStyle::of(b"a\t21,5\r\n", b'\t') == DecimalCommas
            && NumberStyle::of(b"a;1,234\n", b';') == DecimalCommas
    );
}
