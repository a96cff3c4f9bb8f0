//! The clauses of queries.

use super::ast::{Expr, Join, Source, Window};
use super::parser::Parser;
use crate::errors::Result;
use fogcep_model::rules::FillWith;

const WINDOWS: [&str; 7] =
    ["TUMBLING", "HOPPING", "SESSION", "SLIDING", "LAST", "BATCH", "LATEST BY"];

impl Parser<'_> {
    pub(super) fn union(&mut self) -> Result<Vec<Source>> {
        let mut sources = vec![self.source()?];
        while self.eat_keywords("UNION ALL") || self.eat_keywords("UNION") {
            sources.push(self.source()?);
        }
        Ok(sources)
    }

    fn source(&mut self) -> Result<Source> {
        let stream = self.name("a stream")?;
        let has_alias = self.eat_keywords("AS") || self.peek(0).is_name() && !self.clause_begins(0);
        let alias = if has_alias { Some(self.name("an alias")?) } else { None };
        Ok(Source { stream, alias })
    }

    /// What follows `JOIN`, or the `LEFT` of an outer one.
    pub(super) fn join(&mut self, outer: bool) -> Result<Join> {
        if outer {
            self.eat_keywords("OUTER");
            self.expect_keywords("JOIN")?;
        }
        let names_stream = self.at_any(&["LATEST ON", "LATEST WITHIN", "LATEST AS"]);
        let latest = !names_stream && self.eat_keywords("LATEST");
        let right = self.source()?;
        let mut within = self.after("WITHIN", Self::duration)?;
        self.expect_keywords("ON")?;
        let condition = self.expr()?;
        if within.is_none() {
            within = self.after("WITHIN", Self::duration)?;
        }
        Ok(Join { right, outer, latest, within, condition })
    }

    pub(super) fn window(&mut self) -> Result<Window> {
        Ok(match self.one_of(&WINDOWS, "a kind of window")? {
            "TUMBLING" => Window::Tumbling {
                size: self.duration()?,
                zone: self.after("ZONE", Self::operand)?,
            },
            "HOPPING" => {
                let size = self.duration()?;
                self.expect_keywords("EVERY")?;
                Window::Hopping { size, every: self.duration()? }
            }
            "SESSION" => Window::Session(self.duration()?),
            "SLIDING" => Window::Sliding(self.duration()?),
            "LAST" => Window::Last(self.operand()?),
            "BATCH" => Window::Batch(self.operand()?),
            _ => Window::Latest { by: self.operand()?, fresh: self.after("FOR", Self::duration)? },
        })
    }

    pub(super) fn fill(&mut self) -> Result<(FillWith, Expr)> {
        let with = match self.one_of(&["NULL", "PREVIOUS", "LINEAR"], "what to fill with")? {
            "NULL" => FillWith::Null,
            "PREVIOUS" => FillWith::Previous,
            _ => FillWith::Linear,
        };
        self.expect_keywords("FOR")?;
        Ok((with, self.duration()?))
    }
}
