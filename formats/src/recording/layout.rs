//! Tells from a file's first lines what its rows are.

use fogcep_model::rules::Format;

use super::jsonl::RecordedMessage;
use super::window::Window;
use crate::MAX_MESSAGE_BYTES;
use crate::json::{Parser, alike};
use crate::shape::Shape;
use crate::unpack::is_decoded;
use crate::unpack::line::is_line;
use crate::unpack::xml::Node;

/// How many lines are looked at.
const SAMPLE_LINES: usize = 32;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Layout {
    /// CSV with a header.
    Table,
    /// JSON objects, or arrays of them.
    Objects(Extent),
    /// Messages in a stream's own format.
    Messages(Extent),
}

/// How much of a file is one row.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Extent {
    Line,
    /// The window holds all of it.
    File,
}

impl Layout {
    /// `shape` is the stream of all rows, if that is known. None if the window's lines are blank,
    /// and so are consumed.
    pub(super) fn detect(
        window: &mut Window,
        shape: Option<&Shape>,
    ) -> Result<Option<Self>, String> {
        let lines = window.lines();
        let filled = lines.split(|&byte| byte == window.newline).map(<[u8]>::trim_ascii);
        let filled = filled.filter(|line| !line.is_empty()).take(SAMPLE_LINES);
        let sample: Vec<_> = filled.map(|line| window.charset.decode_lossy(line)).collect();
        let sample: Vec<&str> = sample.iter().map(|line| &**line).collect();
        if sample.is_empty() {
            if lines.is_empty() && window.held_bytes() > MAX_MESSAGE_BYTES {
                return Err("the first line is over the limit, 1 MiB".into());
            }
            window.consume(lines.len(), memchr::memchr_iter(window.newline, lines).count() as u64);
            return Ok(None);
        }
        let layout = Self::of(&sample, shape);
        if matches!(layout, Self::Objects(Extent::File) | Self::Messages(Extent::File)) {
            while !window.is_last && window.held_bytes() <= MAX_MESSAGE_BYTES {
                window.fill().map_err(|error| error.to_string())?;
            }
            if window.held_bytes() > MAX_MESSAGE_BYTES {
                return Err("this is one document, and over the limit, 1 MiB; \
                            write one record a line, as `jq -c '.[]'` does for JSON"
                    .into());
            }
        }
        Ok(Some(layout))
    }

    fn of(lines: &[&str], shape: Option<&Shape>) -> Self {
        let is_comment = |line: &&str| line.starts_with('#') || line.starts_with("//");
        let first = lines.iter().copied().find(|line| !is_comment(line)).unwrap_or(lines[0]);
        let json = json_extent(first, &lines[1..]);
        let general = json.map_or(Self::Table, Self::Objects);
        let is_recording = match Parser::default().parse(first) {
            Ok(row) => is_decoded(row) || RecordedMessage::of(row).is_some(),
            Err(_) => has_cell(first, "topic") && has_cell(first, "payload"),
        };
        let lines_if = |fits: bool| fits.then_some(Extent::Line);
        let own = match shape.map(|shape| (&shape.intake.format, &shape.regex)) {
            _ if is_recording => None,
            None => xml_extent(first).or(lines_if(json.is_none() && is_line(first))),
            Some((Format::Json | Format::Sparkplug, _)) => None,
            Some((Format::Senml | Format::CloudEvents, _)) => json,
            Some((Format::Xml, _)) => xml_extent(first),
            Some((Format::Line, _)) => lines_if(lines.iter().copied().any(is_line)),
            Some((Format::Regex(_), regex)) => {
                let matches = |line: &&str| regex.as_ref().is_some_and(|own| own.is_match(line));
                // A log may start with any number of other lines; a table starts with its header.
                let fields = shape.iter().flat_map(|shape| shape.stream.fields.iter());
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

/// None if that first line does not start JSON.
fn json_extent(first: &str, later: &[&str]) -> Option<Extent> {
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
    Some(if is_lines { Extent::Line } else { Extent::File })
}

fn xml_extent(first: &str) -> Option<Extent> {
    let is_whole = || matches!(Node::parse(first.as_bytes()), Ok(Some(_)));
    first.starts_with('<').then(|| if is_whole() { Extent::Line } else { Extent::File })
}

fn has_cell(line: &str, name: &str) -> bool {
    line.split([',', ';', '\t', '|']).any(|cell| alike(cell.trim().trim_matches('"'), name))
}

impl Extent {
    /// Consumes the window's rows, and hands over each with its line.
    pub(super) fn rows(self, window: &mut Window, mut take: impl FnMut(&[u8], u64)) {
        let text = window.lines();
        let (mut start, mut line) = (0, window.line);
        for end in memchr::memchr_iter(window.newline, text) {
            if self == Self::Line {
                take(&text[start..end], line);
            }
            (start, line) = (end + 1, line + 1);
        }
        if self == Self::File {
            take(text, window.line);
        }
        window.consume(start, line - window.line);
    }
}
