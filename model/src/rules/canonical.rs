//! The [canonical form](crate::canonical) of checked rules, from which their versions are hashed.
//!
//! A line that is here never changes, or stored rules would get other ids. A new variant takes the
//! next number. A new field stays out of the form, unless it changes what a rule means: then it is
//! written only where a rule uses it.

use super::*;
use crate::{Canonical, canonical};

canonical! {
    Program { streams, tables, rules }

    Stream { name, fields, source }
    enum Source { 0 => Intake(intake), 1 => Schedule { cron, zone }, 2 => Results }
    TimeFrom { value, layout, or_arrival }
    Sensor { id, place }
    Cron { minutes, hours, days, months, weekdays, either_day }
    enum Format {
        0 => Json, 1 => Csv { separator, columns }, 2 => Line, 3 => Senml, 4 => CloudEvents,
        5 => Sparkplug, 6 => Xml, 7 => Regex(pattern),
    }
    enum Raw {
        0 => Path(steps), 1 => Payload, 2 => Topic, 3 => TopicLevel(level), 4 => File,
        5 => NodeName, 6 => NodeLabel(label), 7 => Arrival, 8 => Key, 9 => Index,
    }
    enum PathStep { 0 => Member(name), 1 => Index(index), 2 => EachKey, 3 => EachIndex, 4 => All }

    Table { name, fields, key, rows, writers }
    Writer { rule, write, columns }
    enum Write { 0 => Upsert, 1 => Delete }

    Rule {
        name, version, body, fields, values, on_change, suppress, sends, at, patience, give_up,
        delay, estimates, reads_written_table
    }
    enum Body { 0 => Pattern(pattern), 1 => Query(query), 2 => Alarm(alarm) }
    OnChange { columns, or_every }
    enum Delivery { 0 => First, 1 => Final, 2 => All }
    enum TemplatePart {
        0 => Text(text), 1 => Column(column), 2 => Rule, 3 => Id, 4 => Time, 5 => Status,
        6 => Revision, 7 => Late, 8 => Missing,
    }
    enum At { 0 => EachNode, 1 => EachLabel(label) }
    Estimate { stream, meters }

    Pattern { variables, shape, within, keep, skip, having }
    Variable { name, stream, keys, negated, repeated, contiguity, between, until, conditions }
    enum Shape { 0 => Step(variable, times), 1 => Seq(parts, times), 2 => And(parts), 3 => Or(parts) }
    Times { min, max }
    enum Contiguity { 0 => Any, 1 => Next, 2 => Strict }
    enum Keep { 0 => Longest, 1 => All }
    enum Skip { 0 => PastLast, 1 => ToNext, 2 => ToFirst(variable), 3 => ToLast(variable) }

    Query { input, joins, filter, keys, window, fill, having }
    Input { fields, branches }
    Branch { stream, columns }
    Join { right, kind, outer, condition }
    enum JoinKind { 0 => Within(length), 1 => Latest(age), 2 => Table }
    enum Window {
        0 => Tumbling(period, zone), 1 => Hopping { size, every }, 2 => Session(pause),
        3 => Sliding(length), 4 => Last(count), 5 => Batch(count), 6 => Latest(by, age),
    }
    enum Period {
        0 => Fixed(length), 1 => Days(count), 2 => Weeks(count), 3 => Months(count),
        4 => Local(length),
    }
    Fill { with, limit }
    enum FillWith { 0 => Null, 1 => Previous, 2 => Linear }
    Slicing { stream, fields, filter, keys, length, partials, newest }
    Partial { measure, argument }
    enum Measure { 0 => Count, 1 => Sum, 2 => Squares, 3 => Min, 4 => Max, 5 => First, 6 => Last }

    Alarm { input, filter, keys, raise, clear, remind, expect }
    Trigger { condition, hold }

    Expr { ty, kind }
    enum ExprKind {
        0 => Literal(value), 1 => Call(function, arguments), 2 => Case(arms, otherwise),
        3 => Field { source, pick, column }, 4 => Event(variable), 5 => Key(key),
        6 => Aggregate { function, source, argument }, 7 => Previous(of), 8 => Newest(of),
        9 => Lookup { table, key, column }, 10 => WindowStart, 11 => WindowEnd, 12 => AlarmChange,
        13 => AlarmSince, 14 => Raw(piece),
    }
    enum Pick { 0 => Current, 1 => Previous, 2 => First, 3 => Last }
    enum Column { 0 => Time, 1 => Field(field) }
    enum Aggregate {
        0 => Count, 1 => CountDistinct, 2 => Sum, 3 => Avg, 4 => Min, 5 => Max, 6 => Stddev,
        7 => First, 8 => Last, 9 => Percentile(fraction), 10 => List, 11 => Increase,
        12 => Duration, 13 => Integral,
    }
}

impl Canonical for Intake {
    fn write(&self, bytes: &mut Vec<u8>) {
        let Self {
            values,
            time,
            zone,
            topics,
            retained,
            format,
            each,
            filter,
            late,
            correct_for,
            distinct,
            roaming,
            sensor,
        } = self;
        (values, time, zone, topics, retained, format).write(bytes);
        (each, filter, late, distinct, sensor).write(bytes);
        correct_for.iter().for_each(|limit| limit.write(bytes));
        roaming.then_some(true).iter().for_each(|is_set| is_set.write(bytes));
    }
}

impl Canonical for Send {
    fn write(&self, bytes: &mut Vec<u8>) {
        let Self { sink, delivery, topic, body, retract_body, within } = self;
        (sink, delivery, topic, body).write(bytes);
        if retract_body.is_some() || within.is_some() {
            (retract_body, within).write(bytes);
        }
    }
}

impl Canonical for Version {
    fn write(&self, bytes: &mut Vec<u8>) {
        self.0.write(bytes);
    }
}

impl Canonical for Function {
    fn write(&self, bytes: &mut Vec<u8>) {
        let (number, member) = self.number();
        number.write(bytes);
        member.inspect(|member| member.write(bytes));
    }
}
