//! A receiver that goes by the last text of an `ON CHANGE` rule.

use super::*;

fn fleet(query: &str) -> History {
    let cloud = NodeSpec { sinks: vec!["valve".into()], ..relay("cloud", &[]) };
    let rule =
        format!("RULE r {query} ON CHANGE v PATIENCE 2 SECONDS SEND TO valve BODY '{{{{v}}}}';");
    History::in_cloud([vec![cloud], two_gateways()].concat(), &rule)
}

fn heard(fleet: &History) -> Vec<String> {
    fleet.trace().deliveries.iter().map(|sent| sent.body().unwrap()).collect()
}

const TOTAL: &str = "SELECT sum(v) AS v FROM A WINDOW TUMBLING 10 SECONDS GROUP BY k";

#[test]
fn an_older_final_value_does_not_replace_a_provisional_one() {
    let mut fleet = fleet("SELECT v FROM A PARTITION BY k");
    fleet.at(1).then("two", Change::Cut).at(20).event("two", "A", 1, 3);
    fleet.at(30).event("one", "A", 1, 5).at(60).then("two", Change::Heal).at(200);
    assert_eq!(
        fleet.lines(),
        ["provisional r 30: 1 5 without two", "final r 20: 1 3", "final r 30: 1 5"]
    );
    assert_eq!(heard(&fleet), ["5"]);
}

#[test]
fn a_provisional_value_that_is_retracted_uncovers_the_one_before() {
    let mut fleet = fleet(TOTAL);
    fleet.at(1).event("one", "A", 1, 7).at(15).then("two", Change::Cut);
    fleet.at(21).event("one", "A", 1, 5).event("two", "A", 1, 2);
    fleet.at(50).then("cloud", Change::Crash).at(51).then("cloud", Change::Restart);
    fleet.at(100).then("two", Change::Heal).at(200);
    assert_eq!(heard(&fleet), ["7", "5", "7"]);
}

#[test]
fn a_correction_that_takes_a_change_back_repeats_a_value_from_long_ago() {
    let mut fleet = fleet(TOTAL);
    fleet.at(1).event("one", "A", 1, 7);
    (1..20).for_each(|step| _ = fleet.at(step * 300).event("one", "A", 1, 7));
    fleet.at(6001).event("one", "A", 1, 5).at(6020).late("two", "A", 6002, 1, 2).at(6030);
    assert_eq!(heard(&fleet), ["7", "5", "7"]);
}
