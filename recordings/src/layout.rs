//! Detects from a file's first lines what its rows are.

use fogcep_model::rules::Format;

use crate::buffer::{LineBuffer, TOO_LONG};
use crate::jsonl::RecordedMessage;
use fogcep_formats::MAX_MESSAGE_BYTES;
use fogcep_formats::json::{Parser, alike};
use fogcep_formats::mapping::Mapping;
use fogcep_formats::refusal::Refusal;
use fogcep_formats::unpack::is_decoded;
use fogcep_formats::unpack::line::is_line;
use fogcep_formats::unpack::xml::Node;

const SAMPLE_LINES: usize = 32;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Layout {
    /// CSV with a header.
    Table,
    /// JSON objects, or arrays of them.
    Objects(Framing),
    /// Messages in a stream's own format.
    Messages(Framing),
}

/// How much of a file is one row.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Framing {
    Line,
    /// The whole file is one row, and the buffer holds all of it.
    File,
}

impl Layout {
    /// Detects the layout. `mapping` is the stream of all rows, if that is known. Blank lines are
    /// consumed and give `None`.
    pub(crate) fn detect(
        buffer: &mut LineBuffer,
        mapping: Option<&Mapping>,
    ) -> Result<Option<Self>, String> {
        let lines = buffer.lines();
        let filled = lines.split(|&byte| byte == buffer.newline).map(<[u8]>::trim_ascii);
        let filled = filled.filter(|line| !line.is_empty()).take(SAMPLE_LINES);
        let sample: Vec<_> = filled.map(|line| buffer.charset.decode_lossy(line)).collect();
        let sample: Vec<&str> = sample.iter().map(|line| &**line).collect();
        if sample.is_empty() {
            if lines.is_empty() && buffer.held_bytes() > MAX_MESSAGE_BYTES {
                return Err("the first line is over the limit, 1 MiB".into());
            }
            buffer.consume(lines.len(), memchr::memchr_iter(buffer.newline, lines).count() as u64);
            return Ok(None);
        }
        let layout = Self::of(&sample, mapping);
        if matches!(layout, Self::Objects(Framing::File) | Self::Messages(Framing::File)) {
            while !buffer.is_last && buffer.held_bytes() <= MAX_MESSAGE_BYTES {
                buffer.fill().map_err(|error| error.to_string())?;
            }
            if buffer.held_bytes() > MAX_MESSAGE_BYTES {
                return Err("this is one document, and over the limit, 1 MiB; \
                            write one record a line, as `jq -c '.[]'` does for JSON"
                    .into());
            }
        }
        Ok(Some(layout))
    }

    fn of(lines: &[&str], mapping: Option<&Mapping>) -> Self {
        let is_comment = |line: &&str| line.starts_with('#') || line.starts_with("//");
        let first = lines.iter().copied().find(|line| !is_comment(line)).unwrap_or(lines[0]);
        let json = json_framing(first, &lines[1..]);
        let general = json.map_or(Self::Table, Self::Objects);
        let is_recording = match Parser::default().parse(first) {
            Ok(row) => is_decoded(row) || RecordedMessage::of(row).is_some(),
            Err(_) => has_cell(first, "topic") && has_cell(first, "payload"),
        };
        let lines_if = |fits: bool| fits.then_some(Framing::Line);
        let own = match mapping.map(|mapping| (&mapping.intake.format, &mapping.regex)) {
            _ if is_recording => None,
            None => xml_framing(first).or(lines_if(json.is_none() && is_line(first))),
            Some((Format::Json | Format::Sparkplug, _)) => None,
            Some((Format::Senml | Format::CloudEvents, _)) => json,
            Some((Format::Xml, _)) => xml_framing(first),
            Some((Format::Line, _)) => lines_if(lines.iter().copied().any(is_line)),
            Some((Format::Regex(_), regex)) => {
                let matches = |line: &&str| regex.as_ref().is_some_and(|own| own.is_match(line));
                // A log may start with any number of other lines; a table starts with its header.
                let fields = mapping.iter().flat_map(|mapping| mapping.stream.fields.iter());
                let is_header = fields.map(|field| &field.name).all(|name| has_cell(first, name));
                lines_if(lines.iter().any(matches) || json.is_none() && !is_header)
            }
            Some((Format::Csv { columns, .. }, _)) => {
                let is_header = |line: &&str| columns.iter().all(|name| has_cell(line, name));
                lines_if(json.is_none() && !lines.iter().any(is_header))
            }
        };
        own.map_or(general, Self::Messages)
    }
}

/// Returns `None` if the first line does not start JSON.
fn json_framing(first: &str, later: &[&str]) -> Option<Framing> {
    let inside = first.strip_prefix('[').map(|rest| rest.trim_start().as_bytes());
    if !first.starts_with('{') && !matches!(inside, Some([] | [b'{' | b']', ..])) {
        return None;
    }
    let is_whole =
        |line: &&str| line.ends_with(['}', ']']) && Parser::default().parse(line).is_ok();
    // A first line that was cut short must not turn the lines after it into one broken document.
    let is_lines = is_whole(&first)
        || 2 * later.iter().copied().filter(is_whole).count() > later.len()
        || !first.ends_with(['{', '[', ',']) && inside.is_none();
    Some(if is_lines { Framing::Line } else { Framing::File })
}

fn xml_framing(first: &str) -> Option<Framing> {
    let is_whole = || matches!(Node::parse(first.as_bytes()), Ok(Some(_)));
    first.starts_with('<').then(|| if is_whole() { Framing::Line } else { Framing::File })
}

fn has_cell(line: &str, name: &str) -> bool {
    line.split([',', ';', '\t', '|']).any(|cell| alike(cell.trim().trim_matches('"'), name))
}

impl Framing {
    /// Consumes the buffer's rows, and lets `read` have the text and the line of each that is not
    /// blank. Returns the rows that were refused.
    pub(crate) fn rows(
        self,
        buffer: &mut LineBuffer,
        mut read: impl FnMut(&str, u64) -> Result<(), Refusal>,
    ) -> Vec<(u64, Refusal)> {
        let mut refusals = Vec::new();
        let mut take = |row: &[u8], line| {
            let outcome = match buffer.charset.decode(row) {
                _ if row.len() > MAX_MESSAGE_BYTES => Err(TOO_LONG.into()),
                Ok(text) if text.trim_ascii().is_empty() => Ok(()),
                Ok(text) => read(&text, line),
                Err(misfit) => Err(misfit.into()),
            };
            refusals.extend(outcome.err().map(|refusal| (line, refusal)));
        };
        let text = buffer.lines();
        let (mut start, mut line) = (0, buffer.line);
        for end in memchr::memchr_iter(buffer.newline, text) {
            if self == Self::Line {
                take(&text[start..end], line);
            }
            (start, line) = (end + 1, line + 1);
        }
        if self == Self::File {
            take(text, buffer.line);
        }
        buffer.consume(start, line - buffer.line);
        refusals
    }
}
