//! Statements as they were written.

use crate::errors::Span;
use fogcep_model::rules::{At, Contiguity, Delivery, FillWith, Format, Function, Keep, Write};
use fogcep_model::{Duration, Name, Type, Value};

/// The four kinds of statement.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum DeclarationKind {
    /// `CONST`.
    Const,
    /// `STREAM`.
    Stream,
    /// `TABLE`.
    Table,
    /// `RULE`.
    Rule,
}

/// The statements of all files.
#[derive(Default)]
pub(crate) struct Tree {
    pub(crate) constants: Vec<Constant>,
    pub(crate) streams: Vec<Stream>,
    pub(crate) tables: Vec<Table>,
    pub(crate) rules: Vec<Rule>,
    /// Each statement's kind, name and extent, in the order of the text.
    pub(crate) statements: Vec<(DeclarationKind, Name, Span)>,
}

/// A name or a piece of quoted text, and where it stands.
#[derive(Clone)]
pub(crate) struct Word {
    pub(crate) text: Name,
    pub(crate) span: Span,
}

impl Word {
    pub(crate) fn is(&self, keyword: &str) -> bool {
        self.text.eq_ignore_ascii_case(keyword)
    }

    pub(crate) fn is_quoted(&self) -> bool {
        self.span.end - self.span.start > self.text.len()
    }
}

impl std::fmt::Display for Word {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.text.fmt(f)
    }
}

/// An expression. All that stands within it is in `parts`.
pub(crate) struct Expr {
    pub(crate) form: Form,
    pub(crate) parts: Vec<Expr>,
    pub(crate) span: Span,
    /// The longest way down to a leaf.
    pub(crate) height: usize,
}

/// What an [`Expr`] does with its parts.
pub(crate) enum Form {
    Literal(Value),
    /// A duration keeps its unit, because `1 WEEK` starts on a Monday and `7 DAYS` do not.
    Duration {
        length: Duration,
        unit: Duration,
    },
    /// A number of months, which only a tumbling window can measure.
    Months(f64),
    Name(Word),
    /// `$name`.
    Meta(Word),
    /// `*`, or `part.*`.
    Star,
    /// `part.name`.
    Member(Word),
    /// `part[part, …]`.
    Index,
    /// `name([DISTINCT] part, …)`.
    Call {
        name: Word,
        distinct: bool,
    },
    Operator(Function),
    /// `part IN (part, …)`.
    In,
    /// `part BETWEEN part AND part`.
    Between,
    /// The subject if there is one; each `WHEN` and its `THEN`; and last the `ELSE`.
    Case {
        has_subject: bool,
    },
    Cast(Type),
}

impl Expr {
    /// The name, if the expression is nothing more.
    pub(crate) fn name(&self) -> Option<&Word> {
        match &self.form {
            Form::Name(name) => Some(name),
            _ => None,
        }
    }

    /// Calls `visit` on this expression and on all within it.
    pub(crate) fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Self)) {
        visit(self);
        self.parts.iter().for_each(|part| part.walk(visit));
    }

    /// The parts between the top-level `AND`s. The `AND` of a `BETWEEN` does not cut.
    pub(crate) fn conjuncts(&self) -> Vec<&Self> {
        match self.form {
            Form::Operator(Function::And) => self.parts.iter().flat_map(Self::conjuncts).collect(),
            _ => vec![self],
        }
    }
}

pub(crate) struct Constant {
    pub(crate) name: Word,
    pub(crate) value: Expr,
}

/// A field of a stream, or a column of a table.
pub(crate) struct Field {
    pub(crate) name: Word,
    pub(crate) ty: Type,
    pub(crate) from: Option<Expr>,
    pub(crate) key: bool,
}

/// The clauses that a statement has, each by its keywords.
pub(crate) type Clauses = Vec<(&'static str, Span)>;

pub(crate) struct Stream {
    pub(crate) name: Word,
    pub(crate) fields: Vec<Field>,
    pub(crate) clauses: Clauses,
    pub(crate) with: StreamClauses,
}

#[derive(Default)]
pub(crate) struct StreamClauses {
    pub(crate) time: Option<TimeFrom>,
    pub(crate) zone: Option<Expr>,
    pub(crate) topics: Vec<Expr>,
    pub(crate) retained: bool,
    pub(crate) format: Option<FormatClause>,
    pub(crate) each: Option<Expr>,
    /// The markers of `NULL AS`.
    pub(crate) nulls: Vec<Expr>,
    pub(crate) filter: Option<Expr>,
    pub(crate) late: Option<Expr>,
    pub(crate) correct_for: Option<Expr>,
    pub(crate) distinct: bool,
    pub(crate) roaming: bool,
    pub(crate) sensor: Option<(Word, Word)>,
    pub(crate) schedule: Option<Expr>,
}

pub(crate) enum FormatClause {
    Plain(Format),
    /// CSV, with the separator if one is written.
    Csv(Option<Expr>),
    Regex(Expr),
}

pub(crate) struct TimeFrom {
    pub(crate) value: Expr,
    pub(crate) layout: Option<Expr>,
    pub(crate) or_arrival: bool,
}

pub(crate) struct Table {
    pub(crate) name: Word,
    pub(crate) fields: Vec<Field>,
    pub(crate) file: Option<Word>,
}

pub(crate) struct Rule {
    pub(crate) name: Word,
    pub(crate) clauses: Clauses,
    pub(crate) with: RuleClauses,
}

/// The clauses of all three kinds of rule. The checker refuses those that do not go together.
#[derive(Default)]
pub(crate) struct RuleClauses {
    pub(crate) pattern: Option<Pattern>,
    pub(crate) within: Option<Expr>,
    pub(crate) policy: Option<Contiguity>,
    pub(crate) keep: Option<Keep>,
    pub(crate) skip: Option<Skip>,

    /// `FROM`, or `ALARM ON`.
    pub(crate) input: Vec<Source>,
    pub(crate) joins: Vec<Join>,
    pub(crate) window: Option<Window>,
    pub(crate) fill: Option<(FillWith, Expr)>,

    pub(crate) raise: Option<Trigger>,
    pub(crate) clear: Option<Trigger>,
    pub(crate) remind: Option<Expr>,
    pub(crate) expect: Option<Word>,

    /// `SELECT`, or `RETURN`.
    pub(crate) items: Vec<Item>,
    pub(crate) keys: Vec<Expr>,
    pub(crate) filter: Option<Expr>,
    pub(crate) having: Option<Expr>,
    pub(crate) on_change: Option<OnChange>,
    pub(crate) suppress: Option<Expr>,
    pub(crate) sends: Vec<Send>,
    pub(crate) writes: Vec<(Write, Word)>,

    pub(crate) at: Option<(At, Span)>,
    pub(crate) patience: Option<Expr>,
    pub(crate) give_up: Option<Expr>,
    pub(crate) delay: Option<Expr>,
    /// Each stream, and its distance in metres.
    pub(crate) estimates: Vec<(Word, Expr)>,
}

impl Rule {
    /// Where the clause with these keywords begins, if the rule has one.
    pub(crate) fn clause(&self, keywords: &str) -> Option<Span> {
        self.clauses.iter().find(|clause| clause.0 == keywords).map(|clause| clause.1)
    }

    /// The streams, rules and joined tables that it names as inputs.
    pub(crate) fn inputs(&self) -> Vec<&Word> {
        let joined = self.with.joins.iter().map(|join| &join.right);
        let sources = self.with.input.iter().chain(joined).map(|source| &source.stream);
        let steps = self.with.pattern.iter().flat_map(Pattern::steps);
        sources.chain(steps.map(|step| &step.stream)).collect()
    }
}

/// `expr [AS name]`.
pub(crate) struct Item {
    pub(crate) value: Expr,
    pub(crate) name: Option<Word>,
}

pub(crate) enum Pattern {
    Step(Box<Step>),
    Seq(Vec<Pattern>, Option<Box<Quantifier>>),
    And(Vec<Pattern>),
    Or(Vec<Pattern>),
}

impl Pattern {
    /// Its steps, in the order of the text.
    pub(crate) fn steps(&self) -> Vec<&Step> {
        match self {
            Self::Step(step) => vec![step],
            Self::Seq(parts, _) | Self::And(parts) | Self::Or(parts) => {
                parts.iter().flat_map(Self::steps).collect()
            }
        }
    }
}

pub(crate) struct Step {
    pub(crate) stream: Word,
    pub(crate) variable: Word,
    pub(crate) negated: bool,
    pub(crate) policy: Option<Contiguity>,
    pub(crate) quantifier: Option<Quantifier>,
    pub(crate) between: Option<Contiguity>,
    pub(crate) until: Option<Expr>,
}

pub(crate) enum Quantifier {
    Optional,
    /// `*` or `+`.
    AtLeast(u32),
    Exactly(Expr),
    Range(Expr, Option<Expr>),
}

pub(crate) enum Skip {
    PastLast,
    ToNext,
    ToFirst(Word),
    ToLast(Word),
}

/// `stream [alias]`.
pub(crate) struct Source {
    pub(crate) stream: Word,
    pub(crate) alias: Option<Word>,
}

pub(crate) struct Join {
    pub(crate) right: Source,
    pub(crate) outer: bool,
    pub(crate) latest: bool,
    pub(crate) within: Option<Expr>,
    pub(crate) condition: Expr,
}

pub(crate) enum Window {
    Tumbling { size: Expr, zone: Option<Expr> },
    Hopping { size: Expr, every: Expr },
    Session(Expr),
    Sliding(Expr),
    Last(Expr),
    Batch(Expr),
    Latest { by: Expr, fresh: Option<Expr> },
}

pub(crate) struct Trigger {
    /// None stands for `SILENT`.
    pub(crate) condition: Option<Expr>,
    pub(crate) hold: Option<Expr>,
}

pub(crate) struct OnChange {
    pub(crate) columns: Vec<(Word, Option<Expr>)>,
    pub(crate) or_every: Option<Expr>,
}

pub(crate) struct Send {
    pub(crate) sink: Word,
    pub(crate) delivery: Delivery,
    pub(crate) topic: Option<Expr>,
    pub(crate) body: Option<Expr>,
    pub(crate) retract_body: Option<Expr>,
    /// The place of the word `WITHIN`, and its duration.
    pub(crate) within: Option<(Span, Expr)>,
}
