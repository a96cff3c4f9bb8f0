//! Scenario files.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use fogcep_engine::Mechanism;
use fogcep_formats::Status;
use fogcep_model::{Duration, Time};
use fogcep_planner::Strategy;
use fogcep_simulations::{Change, Comparison, Options, Report, Scenario, ScenarioError};

fn simulate(scenario: &Scenario, options: Options) -> Report {
    let mut fleet = scenario.fleet(options);
    scenario.play(&mut fleet, |_| {}).unwrap();
    Report::of(&fleet, Comparison::of(&fleet, Mechanism::Auto))
}

fn example(name: &str, options: Options) -> Report {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("examples").join(name);
    let report = simulate(&Scenario::load(&path, options.seed).unwrap(), options);
    let is_exact = report.central.holds() && report.gaps.is_empty() && report.problems.is_empty();
    assert!(is_exact && report.central.results > 0, "{report:#?}");
    assert_eq!(report.results.r#final, report.central.results);
    report
}

#[test]
fn each_strategy_sends_less_than_the_one_before() {
    let [central, filter, auto] = [Strategy::Central, Strategy::Filter, Strategy::Auto]
        .map(|strategy| example("savings.toml", Options { strategy, ..Options::default() }).bytes);
    assert!(
        central.data > filter.data && filter.data > auto.data,
        "{central:?} {filter:?} {auto:?}"
    );
    assert!(central.into_cloud > 10 * auto.into_cloud, "{central:?} {auto:?}");
}

/// `FOGCEP_TEST_ALL_STORES=1` runs the whole example, and otherwise a day of a twentieth of it runs.
#[test]
fn no_store_waits_for_another() {
    let (examples, folder) =
        (Path::new(env!("CARGO_MANIFEST_DIR")).join("examples"), tempfile::tempdir().unwrap());
    let mut text = fs::read_to_string(examples.join("stores.toml")).unwrap();
    if std::env::var_os("FOGCEP_TEST_ALL_STORES").is_none() {
        text = text
            .replace("[400]", "[20]")
            .replace("1200", "60")
            .replace("7d", "1d")
            .replace("30m", "3h");
    }
    fs::write(folder.path().join("stores.toml"), text).unwrap();
    fs::copy(examples.join("stores.cep"), folder.path().join("stores.cep")).unwrap();
    let scenario = Scenario::load(&folder.path().join("stores.toml"), 0).unwrap();
    let mut fleet = scenario.fleet(Options::default());
    scenario.play(&mut fleet, |_| {}).unwrap();
    let central = Comparison::of(&fleet, Mechanism::Auto);
    assert!(central.holds() && central.missing + central.extra == 0, "{central:#?}");

    let stores = scenario
        .events
        .iter()
        .flat_map(|own| (0..own.len()).map(|row| (own.value(row, 0), own.origins[row])));
    let stores = BTreeMap::from_iter(stores);
    // A store dials again within seconds of the end of its cut.
    let is_reachable = |store: &str, time: Time| {
        let mut steps = scenario
            .steps
            .iter()
            .filter(|step| *step.node == *store && step.at <= time + Duration::from_seconds(1));
        steps.next_back().is_none_or(|last| {
            matches!(last.change, Change::Heal) && last.at + Duration::from_seconds(20) < time
        })
    };
    let mut prompt = 0;
    for (at, batch) in fleet.trace().batches.iter().filter(|(_, own)| own.about_node().is_none()) {
        for row in batch.rows() {
            let (time, store) = (row.events.times[row.row], stores[&row.events.value(row.row, 0)]);
            assert!(row.status == Status::Final && row.revision == 0 && row.missing.is_empty());
            if is_reachable(store.name(), time) {
                assert!(*at - time < Duration::from_millis(120), "{} came at {at}", row.to_json());
                prompt += 1;
            }
        }
    }
    assert!((central.results / 2..central.results).contains(&prompt), "{prompt} of {central:?}");
}

#[test]
fn a_lost_relay_is_met_by_a_fallback_and_a_cut_by_provisional_results() {
    let report = example("failover.toml", Options::default());
    let crash = &report.changes[0];
    // Its gateways have nothing to send just then, so they notice at their next ping.
    assert!(crash.fallback && (4_000..25_000).contains(&crash.recovered_ms), "{crash:?}");
    assert!(report.results.provisional > 0 && report.central.unsettled == 0);

    let report = example("failover.toml", Options { fallbacks: false, ..Options::default() });
    assert!(!report.changes[0].fallback);
}

#[test]
fn a_storm_follows_from_its_seed() {
    let [one, same, other] =
        [1, 1, 2].map(|seed| example("storm.toml", Options { seed, ..Options::default() }));
    assert!(one.changes.len() > 10);
    assert_eq!(one, same);
    assert_ne!(one.changes, other.changes);
}

const FILES: [(&str, &str); 5] = [
    (
        "sends.cep",
        "RULE up SELECT v FROM a SEND TO pager;
         RULE here SELECT v FROM a AT EACH NODE SEND TO horn;",
    ),
    ("rules.cep", "STREAM a (v INT) TIME FROM ts; RULE all SELECT v FROM a GIVE UP AFTER 5m;"),
    ("more.cep", "RULE total SELECT sum(v) FROM a; RULE big SELECT v FROM a WHERE v > 1;"),
    ("one.csv", "ts,v\n1000,1\n1300,2\n1600,3\n1900,4\n"),
    ("two.csv", "ts,v\n1100,5\n1400,6\n1700,7\n"),
];

/// Eleven lines.
const TWO_GATEWAYS: &str = r#"rules = "rules.cep"
node = [
  { name = "one", parent = "cloud" },
  { name = "two", parent = "cloud", backups = ["one"] },
]
feed = [
  { node = "one", file = "one.csv", stream = "a" },
  { node = "two", file = "tw*.csv" },
]

change = [
"#;

fn load(text: &str) -> Result<Scenario, ScenarioError> {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in FILES.into_iter().chain([("s.toml", text)]) {
        fs::write(folder.path().join(name), text).unwrap();
    }
    Scenario::load(&folder.path().join("s.toml"), 0)
}

#[test]
fn a_folder_of_rules_is_read_as_the_commands_read_it() {
    let folder = tempfile::tempdir().unwrap();
    let scenario = DEVICES.replace("rules.cep", ".");
    let rules = "STREAM a (v INT); TABLE t (v INT KEY) FROM 't.csv';";
    let files = [("s.toml", &*scenario), ("a.cep", rules), ("._a.cep", "\0"), ("t.csv", "v\n7")];
    files.iter().for_each(|(name, text)| fs::write(folder.path().join(name), text).unwrap());
    let load = || Scenario::load(&folder.path().join("s.toml"), 0);
    assert_eq!(load().unwrap().rules.compile_after(&[]).unwrap().tables[0].rows, [[7.into()]]);

    fs::remove_file(folder.path().join("t.csv")).unwrap();
    let error = load().unwrap_err().to_string();
    assert!(error.contains("a.cep:1:44: cannot read `t.csv`"), "{error}");
}

fn with_changes(changes: &str) -> Report {
    let report = simulate(&load(&format!("{TWO_GATEWAYS}{changes}]")).unwrap(), Options::default());
    assert!(report.central.holds(), "{report:#?}");
    report
}

#[test]
fn every_sink_that_the_rules_name_exists_where_they_run() {
    let scenario =
        load(&format!(r#"{TWO_GATEWAYS}{{ at = "+500s", apply = "sends.cep" }}]"#)).unwrap();
    let mut fleet = scenario.fleet(Options::default());
    scenario.play(&mut fleet, |_| {}).unwrap();
    let mut sent = Vec::from_iter(fleet.trace().deliveries.iter().map(|it| (&*it.node, &*it.sink)));
    sent.sort();
    let [pager, one, two] = [("cloud", "pager"), ("one", "horn"), ("two", "horn")];
    assert_eq!(sent, [pager, pager, pager, one, one, two]);
}

#[test]
fn a_node_has_no_events_before_it_joins_or_after_it_leaves() {
    let report = with_changes(r#"{ at = "+200s", join = "two" }, { at = "+800s", leave = "one" }"#);
    assert_eq!((report.events.sent, report.results.r#final, report.central.missing), (5, 5, 0));
}

#[test]
fn a_node_that_is_cut_for_good_leaves_a_gap_that_accounts_for_its_results() {
    let report = with_changes(r#"{ at = "1970-01-01T00:20:00Z", cut = "two" }"#);
    assert_eq!((report.results.r#final, report.central.missing, report.gaps.len()), (5, 2, 1));
}

#[test]
fn a_cloud_that_stays_down_is_a_difference_that_no_gap_accounts_for() {
    let scenario = load(&format!(r#"{TWO_GATEWAYS}{{ at = "+500s", crash = "cloud" }}]"#)).unwrap();
    let report = simulate(&scenario, Options::default());
    assert_eq!((report.central.missing, report.central.holds()), (3, false));
    assert_eq!(report.problems, ["cloud is not running at the end"]);
}

#[test]
fn applied_rules_are_compared_as_far_as_their_past_allows() {
    let report = with_changes(r#"{ at = "+200s", apply = "more.cep" }"#);
    assert_eq!((report.central.results, report.results.r#final), (7 + 5, 7 + 5 + 5));
    assert_eq!(report.central.left_out.len(), 2);
}

const DEVICES: &str = r#"rules = "rules.cep"
topology = { fanout = [4] }
copies = [{ count = 3, rule = "RULE above_{n} SELECT v FROM a WHERE v > {100..300};" }]
devices = [{ stream = "a", count = 400, every = "1m", for = "20m", key = "v" }]
"#;

fn with_devices(keys: &str) -> Result<Scenario, ScenarioError> {
    load(&DEVICES.replace(r#"key = "v""#, keys))
}

#[test]
fn devices_move_and_fall_silent_as_often_as_asked() {
    let keys = r#"key = "v", moving = 0.25, move_every = "5m", silent = 0.5, precision = "10s""#;
    let scenario = with_devices(keys).unwrap();
    let (events, mut seen) = (&scenario.events[0], BTreeMap::<_, Vec<_>>::new());
    for row in 0..events.len() {
        assert_eq!(events.times[row].micros() % 10_000_000, 0);
        seen.entry(events.value(row, 0)).or_default().push(events.origins[row]);
    }
    let whole: Vec<_> = seen.values().filter(|gateways| gateways.len() == 20).collect();
    let moves = whole.iter().map(|gateways| gateways.chunk_by(|a, b| a == b).count() - 1);
    let moves: Vec<_> = moves.filter(|&moves| moves > 0).collect();
    assert_eq!(seen.len(), 400);
    assert!((170..240).contains(&whole.len()) && (30..75).contains(&moves.len()), "{moves:?}");
    assert!(moves.iter().all(|moves| (3..=4).contains(moves)), "{moves:?}");
}

#[test]
fn a_normal_field_has_its_mean_and_deviation_whatever_its_inertia() {
    for inertia in [0.0, 0.8] {
        let keys = format!("fields.v = {{ mean = 500, deviation = 100, inertia = {inertia} }}");
        let events = with_devices(&keys).unwrap().events.remove(0);
        let within = |range: std::ops::Range<i64>| {
            let range = range.start.into()..range.end.into();
            (0..events.len()).filter(|&row| range.contains(&events.value(row, 0))).count() / 80
        };
        let percents = [within(0..500), within(400..600)];
        assert!((46..54).contains(&percents[0]) && (64..72).contains(&percents[1]), "{percents:?}");
    }
}

#[test]
fn copies_of_a_rule_each_have_their_own_bound() {
    let scenario = load(&DEVICES.replace("20m", "1m")).unwrap();
    let report = simulate(&scenario, Options::default());
    assert!(report.central.holds(), "{report:#?}");
    assert_eq!(report.results.r#final, 400 + 300 + 200 + 100);
}

#[test]
fn a_mistake_is_refused_with_its_place() {
    let change = |change: &str| format!("{TWO_GATEWAYS}{{ at = \"+1s\", {change} }}]");
    let edit = |old: &str, new: &str| format!("{TWO_GATEWAYS}]").replacen(old, new, 1);
    for (text, message) in [
        (edit("\"cloud\"", "\"clod\""), ":3:28: no node is called `clod`"),
        (edit("backups", "backup"), ":4:37: unknown field `backup`"),
        (edit("\"two\"", "\"one\""), ":4:12: two nodes are called `one`"),
        (edit("\"cloud\"", "\"two\"").replace("\"cloud\"", "\"one\""), "cycle: two → one → two"),
        (edit("one.csv", "none.csv"), ":7:26: "),
        (edit("rules.cep", "none.cep"), ":1:9: "),
        (edit("\"a\"", "\"b\""), ":7:46: no stream is called `b`"),
        (edit("\"cloud\"", "\"cloud\", bandwidth = \"1MB\""), "is not a bandwidth"),
        (edit("\"cloud\"", "\"cloud\", latency = \"20\""), "is not a duration"),
        (change("restart = \"one\""), ":12:1: cannot restart `one`: it has not crashed"),
        (DEVICES.replace("key = \"v\"", "moving = 2"), "a share is from 0 to 1"),
        (DEVICES.replace("key = \"v\"", "precision = \"0s\""), "must be more than 0"),
        (DEVICES.replace("key = \"v\"", "fields.v = { mean = 1 }"), "`v` is INT: a number takes"),
        (DEVICES.replace("count = 3", "count = 0"), "make 1 to 10000 copies"),
        (DEVICES.replace("FROM a", "FROM b"), ":3:31 (copies)"),
        (change("move = \"one\""), "`move` needs `to`"),
        (change("cut = \"cloud\""), "the cloud can only crash and restart"),
        (change("cut = \"one\", crash = \"two\""), "exactly one of"),
    ] {
        let error = load(&text).expect_err(&text).to_string();
        assert!(error.contains("s.toml:") && error.contains(message), "{text}\n{error}");
    }
}

#[test]
fn the_report_counts_corrections_and_keeps_them_out_of_the_delays() {
    let folder = tempfile::tempdir().unwrap();
    let rules = "STREAM a (k INT, v INT) TIME FROM ts;
        RULE calm SELECT count(*) AS n FROM a WINDOW TUMBLING 1 MINUTE GROUP BY k HAVING max(v) < 90;";
    let scenario = r#"rules = "r.cep"
        topology = { fanout = [2] }
        devices = [{ stream = "a", key = "k", count = 10, every = "20s", for = "30m" }]
        late = { share = 0.2, up_to = "10m" }"#;
    fs::write(folder.path().join("r.cep"), rules).unwrap();
    fs::write(folder.path().join("s.toml"), scenario).unwrap();
    let scenario = Scenario::load(&folder.path().join("s.toml"), 0).unwrap();
    let Report { results, events, central, delay_ms, provisional, .. } =
        simulate(&scenario, Options::default());

    assert!(central.holds() && results.standing == central.results, "{results:?} {central:?}");
    assert!(results.late > 0 && results.revised > 0 && results.withdrawn > 0, "{results:?}");
    assert_eq!((results.withdrawn, events.late), (results.retracted, 0));
    let delayed = scenario.delayed.len();
    assert!(
        (delayed * 9 / 10..=delayed).contains(&events.accepted_late),
        "{events:?} of {delayed}"
    );
    assert!(delay_ms.max < 30_000 && provisional.recall == 1.0, "{delay_ms:?} {provisional:?}");
}
