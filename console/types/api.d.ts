/** The answers of the coordinator's `/v1` routes, as far as the console reads them. */
declare namespace Api {
  interface Identity {
    name: string;
    role: "admin" | "read" | "ingest";
  }

  interface Node {
    name: string;
    state: "up" | "unreachable" | "retired";
    parent: string | null;
    /** The parents that the node knows, in its order of preference. */
    uplinks: string[];
    address: string | null;
    labels: Record<string, string>;
    lag_seconds: number | null;
    /** When the node made its last report. */
    reported: string | null;
    accepted: number;
    rejected: number;
    /** Refused, as later than `CORRECT FOR` allows. */
    late: number;
    accepted_late: number;
    restamped: number;
    sent_bytes: number;
    billed_bytes: number;
    memory_bytes: number;
    journal_bytes: number;
    problems: string[];
    notes: string[];
  }

  interface Rule {
    name: string;
    state: "exact" | "correcting" | "waiting" | "provisional" | "blind" | "overloaded" | "paused";
    copies: number;
    lag_seconds: number | null;
    /** When the newest report on any copy was made. */
    reported: string | null;
    events: number;
    results: number;
    unsettled: number;
    correcting: number;
    own_clocks: number;
    moved_keys: number;
    faults: number;
    memory_bytes: number;
    problems: string[];
  }

  interface Link {
    node: string;
    sent_bytes: number;
    event_bytes: number | null;
  }

  interface Switch {
    time: string;
    moved: string[];
    fallback: string | null;
  }

  interface Overview {
    version: number;
    nodes: Node[];
    rules: Rule[];
    links: Link[];
    switches: Switch[];
  }

  /** What one node does for one rule. */
  interface Share {
    node: string;
    parts: string[];
    carries: string[];
  }

  interface Locationment {
    shares: Share[];
    reasons: string[];
  }

  /** What would follow from a node's loss. */
  interface Loss {
    moves: Record<string, string>;
    stranded: string[];
    staged: boolean;
    rules: string[];
  }

  interface Statement {
    kind: "const" | "stream" | "table" | "rule";
    name: string;
    text: string;
  }

  interface Entry extends Statement {
    form: "pattern" | "query" | "alarm" | null;
    reads: string[];
  }

  interface Catalog {
    version: number;
    statements: Entry[];
  }

  interface Difference {
    added: string[];
    changed: string[];
    removed: string[];
  }

  interface Version extends Difference {
    version: number;
    time: string;
    cause: string;
  }

  interface Rollout {
    behind: string[];
    unreachable: string[];
  }

  interface Changed extends Difference, Rollout {
    version: number;
  }

  interface RuleFile {
    name: string;
    text: string;
    tables: Record<string, string>;
  }

  /** Lines and columns count from 1, and a column counts characters. */
  interface Location {
    line: number;
    column: number;
  }

  interface Mistake {
    file: string;
    start: Location;
    end: Location;
    message: string;
    help: string | null;
  }

  interface Checked extends Difference {
    mistakes: Mistake[];
    refusal: string | null;
    statements: Statement[];
    /** The declared streams that the statements' rules need events of. */
    streams: string[];
  }

  interface Result {
    rule: string;
    id: string;
    ts: string;
    status: "final" | "provisional" | "retracted";
    data: Record<string, unknown>;
    /** How often the result has been corrected. */
    revision?: number;
    /** Whether it exists only because of a late event. */
    late?: boolean;
    missing?: string[];
    estimated?: string[];
    cursor?: number;
    /** The console sets this on a final result that was provisional first. */
    confirmed?: boolean;
    /** The console sets this to the result that a revision replaces, if it has seen that. */
    replaces?: Result;
  }

  interface Trial {
    events: number;
    rejected: number;
    reasons: string[];
    count: number;
    results: Result[];
    problems: string[];
  }

  interface Found {
    results: Result[];
    /** The `before` with which to search on. */
    next: number | null;
    last_cursor: number;
  }

  interface Alarms {
    count: number;
    alarms: Result[];
    problems: string[];
  }

  interface Step {
    variable: string;
    stream: string;
    negated: boolean;
    events: ({ ts: string } & Record<string, unknown>)[];
  }

  interface Events {
    events: { stream: string; ts: string }[];
    problems: string[];
  }

  interface Reject {
    arrival: string;
    node: string;
    stream: string;
    place: string;
    reason: string;
  }

  interface JoinToken {
    expires: string;
    token: string;
    command: string;
  }
}
