//! The five fields of a `SCHEDULE`.

use crate::errors::Result;
use crate::syntax::ast::Word;
use fogcep_model::rules::Cron;

struct CronField {
    what: &'static str,
    least: u32,
    most: u32,
    /// Words for the values from `least` on.
    names: &'static [&'static str],
}

const MINUTE: CronField = CronField { what: "minute", least: 0, most: 59, names: &[] };
const HOUR: CronField = CronField { what: "hour", least: 0, most: 23, names: &[] };
const DAY: CronField = CronField { what: "day", least: 1, most: 31, names: &[] };
const MONTH: CronField = CronField {
    what: "month",
    least: 1,
    most: 12,
    names: &["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"],
};
/// Both 0 and 7 are Sunday.
const WEEKDAY: CronField = CronField {
    what: "weekday",
    least: 0,
    most: 7,
    names: &["sun", "mon", "tue", "wed", "thu", "fri", "sat"],
};

const LONGEST_MONTHS: [u32; 12] = [31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31];

pub(super) fn parse(text: &Word) -> Result<Cron> {
    let help = "write minute, hour, day, month and weekday, such as '*/15 6-22 * * mon-fri'";
    fields(&text.text).map_err(|message| text.span.error(message).help(help))
}

fn fields(text: &str) -> Result<Cron, String> {
    let [minutes, hours, days, months, weekdays] = text.split_whitespace().collect::<Vec<_>>()[..]
    else {
        return Err("a cron schedule has five fields".into());
    };
    let either_day = !days.starts_with('*') && !weekdays.starts_with('*');
    let weekdays = WEEKDAY.set(weekdays)?;
    let cron = Cron {
        minutes: MINUTE.set(minutes)?,
        hours: HOUR.set(hours)? as u32,
        days: DAY.set(days)? as u32,
        months: MONTH.set(months)? as u16,
        weekdays: (weekdays & 0x7f | weekdays >> 7) as u8,
        either_day,
    };
    let mut lengths = (1..).zip(LONGEST_MONTHS).filter(|(month, _)| cron.months >> month & 1 == 1);
    if !either_day && lengths.all(|(_, length)| cron.days.trailing_zeros() > length) {
        return Err("this cron schedule never ticks: its months have no such day".into());
    }
    Ok(cron)
}

impl CronField {
    fn set(&self, list: &str) -> Result<u64, String> {
        let Self { what, least, most, .. } = self;
        list.split(',').try_fold(0, |set, item| match self.item(item) {
            Some(values) => Ok(set | values),
            None => Err(format!("`{item}` is no cron {what}: those run from {least} to {most}")),
        })
    }

    /// `*`, `a` or `a-b`, perhaps with `/step`.
    fn item(&self, item: &str) -> Option<u64> {
        let (range, step) = match item.split_once('/') {
            Some((range, step)) => (range, Some(step.parse::<u32>().ok()?)),
            None => (item, None),
        };
        let (first, last) = match range.split_once('-') {
            _ if range == "*" => (self.least, self.most),
            Some((first, last)) if self.most == 7 && last.eq_ignore_ascii_case("sun") => {
                (self.value(first)?, 7)
            }
            Some((first, last)) => (self.value(first)?, self.value(last)?),
            None if step.is_some() => (self.value(range)?, self.most),
            None => (self.value(range)?, self.value(range)?),
        };
        let step = step.unwrap_or(1);
        let valid = first <= last && (1..=self.most + 1).contains(&step);
        valid.then(|| (first..=last).step_by(step as usize).fold(0, |set, value| set | 1 << value))
    }

    fn value(&self, text: &str) -> Option<u32> {
        let named =
            (self.least..).zip(self.names).find(|(_, name)| name.eq_ignore_ascii_case(text));
        let value = named.map(|(value, _)| value).or_else(|| text.parse().ok())?;
        (self.least..=self.most).contains(&value).then_some(value)
    }
}
