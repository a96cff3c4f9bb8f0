//! `FORMAT csv`: lines without a header.

use fogcep_model::Name;

use super::fields::Fields;
use super::{Collector, Emitter, Step};
use crate::cells::{BAD_QUOTE, Cells, Dialect};
use crate::json::alike;
use crate::record::Delivery;
use crate::refusal::Refusal;
use crate::spelling::NumberStyle;

pub(super) fn unpack(
    delivery: &Delivery,
    separator: u8,
    columns: &[Name],
    fields: &mut Fields,
    out: &mut Emitter<impl Collector>,
) -> Step {
    out.lines(delivery, fields, Some(style(separator)), |line, fields| {
        let cells = split(line, separator)?;
        let width = cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1);
        if width > columns.len() {
            let declared = columns.len();
            return Err(
                format!("the stream reads {declared} cells, and this line has {width}").into()
            );
        }
        let pairs = columns.iter().zip(&cells[..width]);
        let is_header =
            width == columns.len() && pairs.clone().all(|(name, cell)| alike(name, cell));
        pairs.filter(|_| !is_header).for_each(|(name, cell)| fields.push(name, cell));
        Ok(())
    })
}

/// How numbers are written in messages with that separator.
pub fn style(separator: u8) -> NumberStyle {
    if separator == b';' { NumberStyle::Semicolons } else { NumberStyle::Unknown }
}

/// The cells of one line, without their quotes.
pub fn split(line: &str, separator: u8) -> Result<Vec<String>, Refusal> {
    let (mut cells, dialect) = (Cells::default(), Dialect { separator, newline: b'\n' });
    cells.push_row(format!("{line}\n").as_bytes(), dialect).map_err(|_| BAD_QUOTE)?;
    Ok(cells.iter().map(|cell| String::from_utf8_lossy(cell).into_owned()).collect())
}
