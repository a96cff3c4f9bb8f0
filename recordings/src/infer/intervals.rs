//! Tracks whether a column holds intervals, such as a meter's `08:00-08:15`.

use fogcep_model::eval::is_western_offset;

use super::spellings::Spellings;

/// A regular expression that gives an interval's start.
pub(super) const START: &str = r"^(.*?:\d\d) *[-–]";
const DAY_MINUTES: i32 = 24 * 60;

#[derive(Clone, Default)]
pub(super) struct Intervals {
    starts: Spellings,
    /// Whether some value was no interval.
    has_other: bool,
    /// The minutes of the day at which the first value starts and ends.
    first: Option<(i32, i32)>,
    /// Whether some end cannot be the offset from UTC of the first value's zone.
    has_sure_end: bool,
    /// Whether some value would last past midnight and for over an hour, or overlap the first.
    has_sure_offset: bool,
}

impl Intervals {
    pub(super) fn add(&mut self, text: &str) {
        if !self.has_other && text.contains(|c: char| c.is_ascii_digit()) {
            self.has_other = self.take(text).is_none();
        }
    }

    fn take(&mut self, text: &str) -> Option<()> {
        let colon = text.find(':')?;
        let (start, rest) = text.split_at(colon + text[colon..].find(['-', '–'])?);
        let (start, end) = (start.trim_end(), rest.trim_start_matches(['-', '–']));
        let colons = start.matches(':').count();
        (colons == end.matches(':').count()).then_some(())?;
        let (from, to) = (minute(start)?, minute(end)?);
        let (first_from, first_to) = *self.first.get_or_insert((from, to));
        // Summer time moves an offset by an hour.
        let has_moved = first_to.abs_diff(to) > 60;
        self.has_sure_end |= has_moved || !is_western_offset(to) || rest.len() > "-00:00".len();
        let is_brief = (1..=60).contains(&(to - from).rem_euclid(DAY_MINUTES));
        let is_apart = text[start.len()..].starts_with(' ');
        self.has_sure_offset |=
            !is_brief && (to <= from || is_apart) || to == first_to && from != first_from;
        self.starts.add(start);
        Some(())
    }

    /// How the starts are spelt, if all values are intervals and not times with an offset.
    pub(super) fn starts(&self) -> Option<&Spellings> {
        let are_intervals = self.first.is_some() && (self.has_sure_end || !self.has_sure_offset);
        (are_intervals && !self.has_other).then_some(&self.starts)
    }
}

/// The minute of the day that a text's last word shows.
fn minute(text: &str) -> Option<i32> {
    let parts = text.rsplit(' ').next()?.split(':').map(|part| part.parse::<u8>().ok());
    match parts.collect::<Option<Vec<_>>>()?[..] {
        [hour @ ..=24, minute @ ..60] | [hour @ ..=24, minute @ ..60, _] => {
            Some(i32::from(hour) * 60 + i32::from(minute))
        }
        _ => None,
    }
}
