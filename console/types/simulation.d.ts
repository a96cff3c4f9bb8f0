/** What `fogcep simulate --html` puts into its page. Times are milliseconds after `start_ms`. */
declare namespace Simulation {
  interface Page {
    scenario: string;
    seed: number;
    /** The run that is played back, and then those under the other strategies. */
    runs: Run[];
    timeline: Timeline;
  }

  interface Run {
    strategy: "auto" | "filter" | "central";
    report: Report;
    traffic: Traffic;
  }

  /** The bytes so far, at the start and after each frame. */
  interface Traffic {
    into_cloud: number[];
    /** For each node's uplink, in the order of the timeline's nodes. */
    uplinks: number[][];
  }

  interface Timeline {
    /** The start of the run, in milliseconds since 1970. */
    start_ms: number;
    span_ms: number;
    nodes: Node[];
    switches: { at: number; moved: string[]; fallback: string | null }[];
    /** For each rule, the changes of its placement. */
    plans: Record<string, { at: number; shares: Api.Share[]; gone: string[] }[]>;
    frames: Frame[];
    results: { at: number; result: Api.Result }[];
    /** What is not recorded, in words. */
    left_out: string[];
  }

  interface Node {
    name: string;
    states: {
      at: number;
      state: "up" | "on backup" | "cut off" | "down" | "absent";
      parent: string | null;
    }[];
    /** The node's memory at the start and after each frame. */
    memory_bytes: number[];
    journal_bytes: number[];
  }

  interface Counts {
    final: number;
    provisional: number;
    retracted: number;
    late: number;
    revised: number;
    /** The retractions of a final result. */
    withdrawn: number;
    /** The final results that no correction has replaced. */
    standing: number;
  }

  /** The results so far, and the delays of those that came in this frame. */
  interface Frame extends Counts {
    /** How many of the results that stand in the end have a time up to this frame's end. */
    due: number;
    median_delay_ms: number | null;
    max_delay_ms: number | null;
  }

  interface Change {
    at: string;
    kind: string;
    node: string;
    fallback: boolean;
    recovered_ms: number;
  }

  interface Report {
    results: Counts;
    central: {
      results: number;
      missing: number;
      extra: number;
      duplicates: number;
      unsettled: number;
      unexplained: number;
      examples: string[];
      left_out: string[];
    };
    bytes: { data: number; control: number; keepalive: number; into_cloud: number; billed: number };
    provisional: { precision: number; recall: number };
    delay_ms: { p50: number; p99: number; max: number };
    changes: Change[];
    events: { sent: number; late: number; accepted_late: number };
    gaps: string[];
    problems: string[];
  }
}
