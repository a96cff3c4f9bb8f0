//! Checked streams, tables and rules.

use fogcep_model::Malformed;
use fogcep_model::rules::*;

use crate::rules::{self as pb, shape};
use crate::{Wire, convert, enumeration, message, oneof, scalar};

message! {
    Program as pb::Program { streams, tables, rules }
    Stream as pb::Stream { name, fields, source }
    Intake as pb::Intake {
        values, time, zone, topics, retained, format, each, filter, late, correct_for, distinct,
        roaming, sensor
    }
    TimeFrom as pb::intake::TimeFrom { value, layout, or_arrival }
    Sensor as pb::intake::Sensor { id, place }
    Cron as pb::Cron { minutes, hours, days, months, weekdays, either_day }
    Table as pb::Table { name, fields, key, rows, writers }
    Writer as pb::table::Writer { rule, write, columns }

    Rule as pb::Rule {
        name, version, body, fields, values, on_change, suppress, sends, at, patience, give_up,
        delay, estimates, reads_written_table
    }
    OnChange as pb::OnChange { columns, or_every }
    Send as pb::Send { sink, delivery, topic, body, retract_body, within }
    Estimate as pb::rule::Estimate { stream, meters }

    Pattern as pb::Pattern { variables, shape, within, keep, skip, having }
    Variable as pb::Variable {
        name, stream, keys, negated, repeated, contiguity, between, until, conditions
    }
    Times as pb::shape::Times { min, max }

    Query as pb::Query { input, joins, filter, keys, window, fill, having }
    Input as pb::Input { fields, branches }
    Branch as pb::input::Branch { stream, columns }
    Join as pb::Join { right, kind, outer, condition }
    Fill as pb::Fill { with, limit }
    Slicing as pb::Slicing { stream, fields, filter, keys, length, partials, newest }
    Partial as pb::slicing::Partial { measure, argument }
    Alarm as pb::Alarm { input, filter, keys, raise, clear, remind, expect }
    Trigger as pb::alarm::Trigger { condition, hold }
}

oneof! {
    Source as pb::Source, pb::source::Kind {
        Intake(intake), Schedule { cron, zone } => pb::source::Schedule, Results,
    }
    Format as pb::Format, pb::format::Kind {
        Json, Csv { separator, columns } => pb::format::Csv, Line, Senml, CloudEvents, Sparkplug,
        Xml, Regex(pattern),
    }
    Raw as pb::Raw, pb::raw::Kind {
        Path(steps), Payload, Topic, TopicLevel(level), File, NodeName, NodeLabel(label), Arrival,
        Key, Index,
    }
    PathStep as pb::path::Step, pb::path::step::Kind {
        Member(name), Index(index), EachKey, EachIndex, All,
    }
    Body as pb::Body, pb::body::Kind { Pattern(pattern), Query(query), Alarm(alarm) }
    At as pb::At, pb::at::Kind { EachNode, EachLabel(label) }
    TemplatePart as pb::template::Part, pb::template::part::Kind {
        Text(text), Column(column), Rule, Id, Time, Status, Revision, Late, Missing,
    }
    Skip as pb::Skip, pb::skip::Kind { PastLast, ToNext, ToFirst(variable), ToLast(variable) }
    JoinKind as pb::JoinKind, pb::join_kind::Kind {
        Within(length), Latest(age) => pb::join_kind::Latest, Table,
    }
    Window as pb::Window, pb::window::Kind {
        Tumbling(period, zone) => pb::window::Tumbling,
        Hopping { size, every } => pb::window::Hopping,
        Latest(by, age) => pb::window::Latest,
        Session(pause), Sliding(length), Last(count), Batch(count),
    }
    Period as pb::Period, pb::period::Kind {
        Fixed(length), Days(count), Weeks(count), Months(count), Local(length),
    }
    Aggregate as pb::Aggregate, pb::aggregate::Kind {
        Count, CountDistinct, Sum, Avg, Min, Max, Stddev, First, Last, Percentile(fraction), List,
        Increase, Duration, Integral,
    }
}

enumeration! {
    Write as pb::table::Write { Upsert, Delete }
    Delivery as pb::send::Delivery { First, Final, All }
    Keep as pb::pattern::Keep { Longest, All }
    Contiguity as pb::variable::Contiguity { Any, Next, Strict }
    FillWith as pb::fill::With { Null, Previous, Linear }
    Measure as pb::slicing::Measure { Count, Sum, Squares, Min, Max, First, Last }
    Pick as pb::term::field::Pick { Current, Previous, First, Last }
}

scalar!(Version as u64: |version| version.0, |number| Self(number));
scalar!(Vec<PathStep> as pb::Path:
    |steps| pb::Path { steps: steps.to_wire() },
    |path| Wire::from_wire(path.steps)?,
);
scalar!(Template as pb::Template:
    |parts| pb::Template { parts: parts.to_wire() },
    |template| Wire::from_wire(template.parts)?,
);
scalar!(Option<usize> as pb::Mapping:
    |column| pb::Mapping { column: column.to_wire() },
    |mapping| Wire::from_wire(mapping.column)?,
);
scalar!((usize, Option<f64>) as pb::on_change::Watched:
    |&(column, by)| pb::on_change::Watched { column: column as u64, by },
    |watched| (Wire::from_wire(watched.column)?, watched.by),
);

convert!(Shape as pb::Shape:
    |shape| {
        let (kind, variable, parts, times) = match shape {
            Self::Step(variable, times) => (shape::Kind::Step, *variable as u64, Vec::new(), *times),
            Self::Seq(parts, times) => (shape::Kind::Seq, 0, parts.to_wire(), *times),
            Self::And(parts) => (shape::Kind::And, 0, parts.to_wire(), Times::ONCE),
            Self::Or(parts) => (shape::Kind::Or, 0, parts.to_wire(), Times::ONCE),
        };
        let times = (times != Times::ONCE).then(|| times.to_wire());
        pb::Shape { kind: kind.into(), variable, parts, times }
    },
    |pb::Shape { kind, variable, parts, times }| {
        let (parts, times) = (Wire::from_wire(parts)?, times.map_or(Ok(Times::ONCE), Wire::from_wire)?);
        match kind.try_into().map_err(|_| Malformed)? {
            shape::Kind::Step => Self::Step(Wire::from_wire(variable)?, times),
            shape::Kind::Seq => Self::Seq(parts, times),
            shape::Kind::And => Self::And(parts),
            shape::Kind::Or => Self::Or(parts),
        }
    },
);
