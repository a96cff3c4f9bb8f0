//! The strftime layouts in which a text may be written.

use super::Zone;
use crate::Time;

/// Where the day, the month and the year stand.
const ORDERS: [[usize; 3]; 3] = [[0, 1, 2], [1, 0, 2], [2, 1, 0]];
const CLOCKS: [&str; 6] = ["", "%H:%M", "%H:%M:%S", "%H:%M:%S%.f", "%I:%M %p", "%I:%M:%S %p"];
const OFFSETS: [&str; 4] = ["", "%:z", "%z", " %z"];

/// For each order of day, month and year that a text allows, the layouts that read it.
pub fn layouts(text: &str) -> Vec<Vec<String>> {
    let (mut rest, mut parts, mut marks) = (text.trim(), [""; 3], [""; 3]);
    for (part, mark) in parts.iter_mut().zip(&mut marks) {
        let end = |rest: &str, of_word| rest.find(|c: char| c.is_ascii_alphanumeric() != of_word);
        (*part, rest) = rest.split_at(end(rest, true).unwrap_or(rest.len()));
        (*mark, rest) = rest.split_at(end(rest, false).unwrap_or(rest.len()));
    }
    let in_order = |[day, month, year]: [usize; 3]| {
        let mut fields = [""; 3];
        fields[day] = "%d";
        fields[month] = if parts[month].len() > 2 { "%b" } else { "%m" };
        fields[year] = match parts[year].len() {
            2 => "%y",
            4 => "%Y",
            _ => return None,
        };
        let date: String = fields.iter().zip(marks).flat_map(|(own, mark)| [own, mark]).collect();
        let date = &date;
        let all = CLOCKS.iter().flat_map(|clock| OFFSETS.map(|end| format!("{date}{clock}{end}")));
        let fitting = all.filter(|layout| Time::parse_as(text, layout, Zone::utc()).is_ok());
        Some(Vec::from_iter(fitting)).filter(|fitting| !fitting.is_empty())
    };
    let is_plain = |mark: &&str| mark.len() <= 2 && mark.chars().all(|c| " ,-./".contains(c));
    ORDERS.into_iter().filter(|_| marks.iter().all(is_plain)).filter_map(in_order).collect()
}

#[test]
fn a_layout_is_offered_for_each_reading() {
    for (text, wanted) in [
        ("03/04/2025 08:00:00", &["%d/%m/%Y %H:%M:%S", "%m/%d/%Y %H:%M:%S"][..]),
        ("4/23/25, 8:00 PM", &["%m/%d/%y, %I:%M %p"]),
        ("03-Apr-25", &["%d-%b-%y", "%y-%b-%d"]),
        ("soon", &[]),
    ] {
        assert_eq!(Vec::from_iter(layouts(text).iter().map(|all| &*all[0])), wanted);
    }
}
