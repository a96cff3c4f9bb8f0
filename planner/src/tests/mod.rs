//! Plans are tested by their text. Read every answer that you regenerate.

mod costs;
mod optimum;

use fogcep_language::compile;
use fogcep_plan::{CLOUD, Op, Takes};

use super::*;

const STREAMS: &str =
    "STREAM A (k INT, v INT, note TEXT); STREAM B (k INT, v INT); STREAM C (k INT, v INT);";

/// From `name parent streams backups label`, with `-` for none.
fn nodes(lines: &[&str]) -> Vec<Node> {
    let node = |line: &&str| {
        let words: Vec<_> = line.split(' ').chain(["-"; 3]).collect();
        let list = |word: usize| words[word].split(',').filter(|&item| item != "-");
        Node {
            takes: Takes::Only(list(2).map(Into::into).collect()),
            backups: list(3).map(Into::into).collect(),
            labels: list(4).map(|site| ("site".into(), site.into())).collect(),
            ..Node::new(words[0], words[1])
        }
    };
    lines.iter().map(node).chain([Node::new(CLOUD, CLOUD)]).collect()
}

const FLEET: &[&str] = &[
    "north cloud",
    "south cloud - north",
    "a north A south,cloud mill",
    "b north B south mill",
    "c south C cloud dock",
];

fn plan_on(nodes: Vec<Node>, rules: &str, mut strategy: Strategy) -> Plan {
    let program = compile(&format!("{STREAMS} {rules}")).unwrap();
    let topology = Topology::new(nodes).unwrap();
    Plan::new(&program, topology, &Homes::default(), &mut strategy, &Statistics::default(), None)
}

fn explain(rules: &str) -> String {
    Explanation::new(&plan_on(nodes(FLEET), rules, Strategy::Auto), &[]).to_string()
}

#[track_caller]
fn assert_says(text: &str, lines: &[&str]) {
    let squeezed = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ");
    for line in lines {
        assert!(text.lines().any(|own| squeezed(own) == *line), "no line {line:?} in\n{text}");
    }
}

const CHAIN: &str = "RULE r PATTERN SEQ(A a, B b, C c) PARTITION BY k
                     WHERE a.v > 5 AND b.v > a.v AND c.v < 3 WITHIN 1 MINUTE RETURN c.v AS v;";

#[test]
fn a_pattern_is_matched_at_the_lowest_node_that_covers_its_inputs() {
    let plan = plan_on(nodes(FLEET), CHAIN, Strategy::Auto);
    let expected = "\
Rules by level
  1  r  pattern on A, B, C

Stage r on cloud
  from A: ts, k, v where v > 5
  from B: ts, k, v
  from C: ts, k, v where v < 3
  cloud     run the stage
  ├─ north  match SEQ(a, b)  ↑ A (matched), B (matched)
  │  ├─ a   filter A         ↑ A
  │  └─ b   read B           ↑ B
  └─ south                   ↑ C
     └─ c   filter C         ↑ C
  * `C` is not matched below cloud: c sees all of it, but no other step to match it with.
  * Its other ways wait for statistics, which origins send once their uplinks are busy.

Fallbacks for the cloud's stages
  north lost (a on south, b on south): another way for r
  south lost (c on cloud): the same flows
  a on south: another way for r
  a on cloud: another way for r
  b on south: another way for r
  c on cloud: the same flows
  south on north: another way for r
";
    assert_eq!(Explanation::new(&plan, &plan.fallbacks()).to_string(), expected);
}

#[test]
fn each_fallback_is_the_plan_for_its_tree_and_is_staged_where_it_differs() {
    let plan = plan_on(nodes(FLEET), CHAIN, Strategy::Auto);
    let fallbacks = plan.fallbacks();
    let staged = plan.staged(&fallbacks);
    let planned = &plan.stages[0].stage.input;
    for fallback in fallbacks.iter().filter(|fallback| !fallback.changes.is_empty()) {
        let afresh = plan_on(moved(nodes(FLEET), fallback), CHAIN, Strategy::Auto);
        let input = &plan.inputs_after(fallback)["r"];
        assert_eq!(*input, afresh.stages[0].stage.input, "{fallback}");
        for part in input.parts().into_iter().filter(|part| !planned.parts().contains(part)) {
            if let Op::At(node, _) = part.op() {
                assert!(staged[node].contains(part), "{fallback}: {node} would have to fetch");
            }
        }
    }
}

fn moved(mut nodes: Vec<Node>, fallback: &Fallback) -> Vec<Node> {
    for node in &mut nodes {
        node.parent = fallback.moves.get(&node.name).unwrap_or(&node.parent).clone();
    }
    nodes
}

#[test]
fn what_can_veto_or_block_a_match_is_never_filtered_out() {
    let negated = explain(
        "RULE r PATTERN SEQ(A a, NOT C x, B b) WHERE x.v = a.v WITHIN 5 SECONDS RETURN 1 AS one;",
    );
    assert_says(
        &negated,
        &[
            "├─ north match SEQ(a, b) ↑ A (matched), B (matched)",
            "* `C` is not matched below cloud: `x` is negated, so its events count although they are in no match.",
        ],
    );
    let strict = explain(
        "RULE r PATTERN SEQ(A a, STRICT B b) WHERE a.v > 1 WITHIN 5 SECONDS RETURN 1 AS one;",
    );
    assert_says(&strict, &["from A: ts, v", "└─ north ↑ A, B"]);
    let until = explain(
        "RULE r PATTERN SEQ(A a+ UNTIL (a.v = 0), B b) WHERE a.v > 1 WITHIN 5 SECONDS RETURN 1 AS one;",
    );
    assert_says(&until, &["from A: ts, v where v = 0 OR v > 1", "└─ north ↑ A, B"]);
}

#[test]
fn a_condition_on_a_next_step_is_left_to_the_stage() {
    let conditions = |gap: &str| {
        let rule =
            format!("RULE r PATTERN SEQ(A a, {gap} A b, B c) WHERE c.v > b.v WITHIN 5 SECONDS;");
        let plan = plan_on(nodes(FLEET), &rule, Strategy::Auto);
        let Op::Match(partial, _) = plan.stages[0].stage.input.parts()[1].op() else {
            panic!("north matches")
        };
        partial.pattern.variables[2].conditions.len()
    };
    assert_eq!((conditions("ANY"), conditions("NEXT")), (1, 0));
}

#[test]
fn a_query_pushes_down_its_where_unless_it_looks_back() {
    let union = explain(
        "RULE r SELECT count(*) AS n FROM A UNION B WHERE note = 'x' WINDOW TUMBLING 1 HOUR;",
    );
    assert_says(&union, &["from A: ts, note where note = 'x'", "from B: ts where NULL = 'x'"]);
    assert_says(&explain("RULE r SELECT prev(v) AS p FROM A WHERE v > 1;"), &["from A: ts, v"]);
}

#[test]
fn at_rules_run_low_and_the_cloud_reads_their_results() {
    let text = explain(
        "RULE own SELECT v FROM A UNION B UNION C WHERE v > 9 AT EACH NODE;
         RULE per_site SELECT count(*) AS n FROM own WINDOW TUMBLING 1 HOUR AT EACH site;
         RULE total SELECT sum(n) AS n FROM per_site WINDOW TUMBLING 1 DAY;",
    );
    assert_says(
        &text,
        &[
            "2 per_site query on own, at each site",
            "Stage own@a on a",
            "Stage per_site@dock on c",
            "Stage per_site@mill on north",
            "└─ b read own@b ↑ own",
            "├─ north read per_site@mill ↑ per_site",
        ],
    );
}

#[test]
fn rules_share_a_stage_only_in_a_cycle() {
    let rules = "TABLE seen (k INT KEY, v INT);
                 RULE add SELECT k, v FROM A WHERE seen[k].v IS NULL UPSERT INTO seen;
                 RULE drop SELECT k FROM B WHERE seen[k].v > 0 DELETE FROM seen;
                 RULE also SELECT k FROM drop;";
    let stages = plan_on(nodes(FLEET), rules, Strategy::Auto).stages;
    let sizes = stages.iter().map(|own| (&*own.stage.name, own.stage.program.rules.len()));
    assert_eq!(Vec::from_iter(sizes), [("add", 2), ("also", 1)]);
}

#[test]
fn nodes_that_make_no_tree_are_refused_with_the_cause() {
    let error = |lines| Topology::new(nodes(lines)).unwrap_err().to_string();
    assert_eq!(error(&["a nowhere"]), "the parent of `a` is `nowhere`, and no node is called that");
    assert_eq!(error(&["a cloud", "a cloud"]), "two nodes are called `a`");
    assert!(error(&["a b", "b c", "c b"]).ends_with("never reaches `cloud`: b → c → b"));
}

#[test]
fn the_drawing_keeps_names_as_text() {
    let plan = plan_on(nodes(FLEET), r#"RULE "a\b" SELECT v FROM C WHERE v > 1;"#, Strategy::Auto);
    assert_says(
        &Explanation::new(&plan, &[]).dot(),
        &[r#""c" [label="c\na\\b: filter C"];"#, r#""c" -> "south" [label="a\\b: C"];"#],
    );
}

#[test]
fn an_event_that_only_lets_ticks_reach_its_key_is_not_dropped() {
    let rule = |keys| {
        format!(
            "STREAM t SCHEDULE '* * * * *'; RULE r PATTERN SEQ(A a, B b, t x) {keys} WHERE a.v > 1 WITHIN 1 HOUR RETURN 1 AS one;"
        )
    };
    assert_says(&explain(&rule("PARTITION BY k")), &["from A: ts, k, v", "└─ north ↑ A, B"]);
    assert_says(&explain(&rule("")), &["from A: ts, v where v > 1"]);
}

#[test]
fn a_silence_of_no_fixed_length_is_named_as_the_reason() {
    let text = explain("RULE r ALARM ON A PARTITION BY k RAISE WHEN SILENT FOR v * 1s;");
    assert!(text.contains("the length of its silence is no constant"), "{text}");
}
