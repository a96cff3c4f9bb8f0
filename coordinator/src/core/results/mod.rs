//! Views of the root's result log. They store nothing that the log could not give again.

pub(crate) mod alarms;
mod index;
pub(crate) mod matches;

use std::ops::RangeInclusive;

use fogcep_formats::ResultRow;
use fogcep_model::Value;
use fogcep_model::columns::Cursor;
use fogcep_model::rules::Program;
use fogcep_node_core::{Node, ResultBatch};
use fogcep_store::{Error, Index};

use self::alarms::OpenAlarms;
use self::index::RuleIndex;

/// How many results [`ResultViews::span`] reads at a time.
const SPAN_STEP: usize = 256;

pub(crate) struct ResultViews {
    by_rule: RuleIndex,
    pub(super) alarms: OpenAlarms,
}

impl ResultViews {
    pub(super) fn open(index: Box<dyn Index>, root: &Node) -> Result<Self, Error> {
        Ok(Self { by_rule: RuleIndex::open(index, root)?, alarms: OpenAlarms::default() })
    }

    pub(super) fn is_behind(&self, root: &Node) -> bool {
        self.by_rule.is_behind(root)
    }

    pub(super) fn work(&mut self, root: &mut Node) -> Result<(), Error> {
        if self.is_behind(root) { self.by_rule.index_step(root) } else { Ok(()) }
    }

    /// Some of the next results after the cursor `after`, and about `limit` at most.
    pub(super) fn read(
        &mut self,
        root: &mut Node,
        after: Cursor,
        rule: Option<&str>,
        limit: usize,
    ) -> Result<Vec<ResultBatch>, Error> {
        match rule {
            Some(rule) => self.by_rule.of_rule(root, rule, after, limit),
            None => root.results(after, limit),
        }
    }

    /// The next `limit` results or a few more, so that a shorter page is the last.
    pub(crate) fn page(
        &mut self,
        root: &mut Node,
        mut after: Cursor,
        rule: Option<&str>,
        limit: usize,
    ) -> Result<Vec<ResultBatch>, Error> {
        let (mut page, mut count) = (Vec::new(), 0);
        while count < limit as u64
            && let more = self.read(root, after, rule, limit)?
            && !more.is_empty()
        {
            for batch in more {
                count += batch.last_cursor() - after.max(batch.cursor.previous());
                after = batch.last_cursor();
                page.push(batch);
            }
        }
        Ok(page)
    }

    /// The batches that hold these cursors, unless that is more than `limit` results.
    pub(crate) fn span(
        &mut self,
        root: &mut Node,
        cursors: RangeInclusive<Cursor>,
        rule: Option<&str>,
        limit: u64,
    ) -> Result<Option<Vec<ResultBatch>>, Error> {
        let (mut batches, mut after, mut count) = (Vec::new(), cursors.start().previous(), 0);
        while after < *cursors.end()
            && let more = self.read(root, after, rule, SPAN_STEP)?
            && !more.is_empty()
        {
            for batch in more {
                let first = batch.cursor.max(after + 1);
                after = batch.last_cursor();
                if cursors.contains(&first) {
                    count += after.min(*cursors.end()).next() - first;
                    batches.push(batch);
                }
            }
            if count > limit {
                return Ok(None);
            }
        }
        Ok(Some(batches))
    }
}

/// Whether a key of the result equals the lowercase `key` or, as text, contains it. The scope of an
/// `AT` rule counts as a key, and so does every column of a rule that is gone.
pub(crate) fn has_key(
    ResultRow { events, row, .. }: &ResultRow,
    key: &str,
    program: &Program,
) -> bool {
    let rule = program.rule(&events.stream);
    let is_key = |&column: &usize| {
        rule.is_none_or(|rule| {
            let name = &*events.fields[column].name;
            column < rule.key_count() || rule.at.as_ref().is_some_and(|at| at.column() == name)
        })
    };
    (0..events.fields.len()).filter(is_key).any(|column| match events.value(*row, column) {
        Value::Text(text) => text.to_lowercase().contains(key),
        other => other.to_string().eq_ignore_ascii_case(key),
    })
}
