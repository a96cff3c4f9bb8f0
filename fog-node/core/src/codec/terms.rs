//! The terms of a subscription, which say what part of a flow it is for.

use std::sync::Arc;

use fogcep_model::Time;
use fogcep_model::key::Key;

use crate::codec::{BadData, read_time, write_time};

/// A pull that would name more spans than this asks for every key instead.
const MAX_SPANS: usize = 16_384;

const HAS_SINCE: u8 = 1;
const HAS_ASK: u8 = 2;
/// A pull whose only span is its whole interval does not write that interval twice.
const HAS_ONE_SPAN: u8 = 4;

/// Where a flow starts, and whether it ends.
#[derive(Clone, Debug, PartialEq)]
pub struct Terms {
    /// The position at which the flow starts.
    pub from: Time,
    /// The stage's position, which is after `from` if the stage looks back. The stage may have
    /// ignored the events before it.
    pub since: Time,
    /// This is present only for a pull.
    pub ask: Option<Arc<Ask>>,
}

/// The events that a pull is for. It is complete once its flow has reached [`Ask::until`].
#[derive(Debug, PartialEq)]
pub struct Ask {
    until: Time,
    /// The spans are sorted and disjoint. An empty list stands for every key.
    spans: Vec<Span>,
}

/// The events of one key in an interval.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span {
    /// An empty key stands for all keys.
    pub key: Key,
    /// The first instant.
    pub from: Time,
    /// The first instant after the interval.
    pub until: Time,
}

impl Terms {
    /// Terms for the whole flow from this position on.
    pub fn at(from: Time) -> Self {
        Self { from, since: from, ask: None }
    }

    /// Terms for a pull of these spans, or `None` if they are all empty.
    pub fn asking(mut spans: Vec<Span>) -> Option<Self> {
        spans.retain(|span| span.from < span.until);
        spans.sort();
        spans.dedup_by(|next, span| {
            let touches = next.key == span.key && next.from <= span.until;
            span.until = span.until.max(if touches { next.until } else { Time::MIN });
            touches
        });
        let from = spans.iter().map(|span| span.from).min()?;
        let until = spans.iter().map(|span| span.until).max()?;
        if spans.len() > MAX_SPANS
            || spans[0].key.is_empty() && spans[0].key != spans[spans.len() - 1].key
        {
            spans.clear();
        }
        Some(Self { ask: Some(Arc::new(Ask { until, spans })), ..Self::at(from) })
    }

    /// The same terms from another position.
    pub fn moved_to(&self, from: Time) -> Self {
        Self { from, since: self.since.max(from), ask: self.ask.clone() }
    }

    /// The position at which a pull ends.
    pub fn until(&self) -> Option<Time> {
        self.ask.as_deref().map(Ask::until)
    }

    /// Encodes the terms relative to `base`, which the reader knows.
    pub fn write(&self, base: Time) -> Vec<u8> {
        let &Self { from, since, ref ask } = self;
        let mut bytes = vec![0];
        write_time(from, base, &mut bytes);
        if since > from {
            bytes[0] |= HAS_SINCE;
            write_time(since, from, &mut bytes);
        }
        let Some(Ask { until, spans }) = ask.as_deref() else { return bytes };
        bytes[0] |= HAS_ASK;
        write_time(*until, from, &mut bytes);
        match &spans[..] {
            [only] if only.from <= from => {
                bytes[0] |= HAS_ONE_SPAN;
                bytes.extend(&only.key);
            }
            _ => spans.iter().for_each(|span| {
                prost::encoding::encode_varint(span.key.len() as u64, &mut bytes);
                bytes.extend(&span.key);
                write_time(span.from, from, &mut bytes);
                write_time(span.until, *until, &mut bytes);
            }),
        }
        bytes
    }

    /// Decodes what [`Terms::write`] wrote with the same `base`.
    pub fn read(mut bytes: &[u8], base: Time) -> Result<Self, BadData> {
        let &flags = bytes.split_off_first().ok_or(BadData::Malformed)?;
        let from = read_time(base, &mut bytes)?;
        let since = if flags & HAS_SINCE == 0 { from } else { read_time(from, &mut bytes)? };
        if flags & HAS_ASK == 0 {
            return Ok(Self { from, since, ask: None });
        }
        let (until, mut spans) = (read_time(from, &mut bytes)?, Vec::new());
        if flags & HAS_ONE_SPAN != 0 {
            spans.push(Span { key: std::mem::take(&mut bytes).into(), from, until });
        }
        while !bytes.is_empty() {
            let length = prost::encoding::decode_varint(&mut bytes).ok();
            let length = length.filter(|_| spans.len() < MAX_SPANS);
            let key = length.and_then(|length| bytes.split_off(..length as usize));
            let key = key.ok_or(BadData::Malformed)?.into();
            spans.push(Span {
                key,
                from: read_time(from, &mut bytes)?,
                until: read_time(until, &mut bytes)?,
            });
        }
        Ok(Self { from, since, ask: Some(Arc::new(Ask { until, spans })) })
    }
}

impl Ask {
    /// The position at which the pull ends.
    pub fn until(&self) -> Time {
        self.until
    }

    /// Whether the pull asks for an event of this key and time.
    pub fn covers(&self, key: &Key, time: Time) -> bool {
        let next = self.spans.partition_point(|span| (&span.key, span.until) <= (key, time));
        match self.spans.get(next) {
            _ if self.is_for_all() => time < self.until,
            span => span.is_some_and(|span| span.key == *key && span.from <= time),
        }
    }

    fn is_for_all(&self) -> bool {
        self.spans.last().is_none_or(|span| span.key.is_empty())
    }

    /// The spans that remain once the pull has reached `from`.
    pub fn rest(&self, from: Time) -> Vec<Span> {
        match self.is_for_all() {
            true => vec![Span { key: Key::new(), from, until: self.until }],
            false => self
                .spans
                .iter()
                .map(|own| Span { from: own.from.max(from), ..own.clone() })
                .collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn span(key: u8, from: i64, until: i64) -> Span {
        let (from, until) = (Time::from_seconds(from), Time::from_seconds(until));
        Span { key: [key][..].into(), from, until }
    }

    #[test]
    fn a_pull_is_for_its_spans_and_nothing_else_at_both_ends() {
        let spans = vec![span(2, 5, 9), span(1, 7, 8), span(1, 0, 3), span(1, 2, 4), span(3, 6, 6)];
        let sent = Terms::asking(spans.clone()).unwrap();
        let received = Terms::read(&sent.write(Time::MIN), Time::MIN).unwrap();
        assert_eq!(received, sent);
        let ask = received.ask.unwrap();
        for (key, second) in (0..5).flat_map(|key| (-1..11).map(move |second| (key, second))) {
            let Span { key, from: time, .. } = span(key, second, second);
            let is_in = |span: &Span| span.key == key && (span.from..span.until).contains(&time);
            assert_eq!(ask.covers(&key, time), spans.iter().any(is_in), "{key:?} at {second}");
        }
        assert_eq!(Terms::asking(vec![span(1, 4, 4)]), None);
    }

    #[test]
    fn too_many_spans_become_all_keys_and_stay_so_when_joined() {
        let many = (0..=MAX_SPANS as i64).map(|n| span(1, 2 * n, 2 * n + 1));
        let all = Terms::asking(many.collect()).unwrap();
        assert!(all.write(Time::MIN).len() < 32);
        let rest = all.ask.unwrap().rest(Time::from_seconds(10));
        let joined = Terms::asking([rest, vec![span(2, 20, 21)]].concat()).unwrap();
        assert!(joined.ask.unwrap().covers(&span(9, 0, 0).key, Time::from_seconds(11)));
    }
}
