//! A rule's state while its keys wait for a replay.

use super::*;

#[test]
fn neither_a_rule_nor_its_reader_is_exact_while_a_key_waits_to_be_corrected() {
    let rules = "STREAM A (k INT, v INT) TIME FROM ts;
                 RULE r SELECT count(*) AS n FROM A WINDOW TUMBLING 1 MINUTE GROUP BY k;
                 RULE s SELECT n FROM r;";
    let mut fleet = History::with_streams(vec![gateway("one", &["cloud"])], rules);
    fleet.at(10).burst("one", "A", time(10), noise(9_000, 1));
    fleet.at(90).event("one", "A", 1, 0).at(100).assert_state("r", RuleState::Exact, "");
    // After so large a replay the key rests for some seconds.
    fleet.burst("one", "A", time(20), [(1, 0)]).at(103).burst("one", "A", time(15), [(1, 0)]);
    fleet.at(104).assert_state("r", RuleState::Correcting, "wait to be corrected");
    fleet.assert_state("s", RuleState::Correcting, "it reads `r`");
    assert_eq!(fleet.rule("r").correcting, 1);

    fleet.at(115).assert_state("s", RuleState::Exact, "");
    assert_eq!(fleet.lines().last().unwrap(), "final #2 s 60: 9002");
}
