//! Gives every rule sinks, and compares what each is left believing with the results that stand.

use std::collections::{BTreeMap, BTreeSet};

use fogcep_formats::{Parcel, ResultRow, Status};
use fogcep_language::{DeclarationKind, SourceFile, declarations};
use fogcep_model::columns::ResultId;
use fogcep_model::rules::{Body, Rule};
use fogcep_model::{Name, Time, Value};
use fogcep_simulations::Fleet;

use super::rules::compiled;
use super::world::World;

pub(super) const NAMES: [&str; 4] = ["json", "final_json", "text", "final_text"];

/// The same rules, each of which also sends to all the sinks.
pub(super) fn add_sends(text: &str) -> String {
    let Some(program) = compiled(text) else { return text.into() };
    let file = SourceFile { name: "sample".into(), text: text.into() };
    let with_sends = |statement: fogcep_language::Declaration| {
        let rule = program.rule(&statement.name);
        let Some(rule) = rule.filter(|_| statement.kind == DeclarationKind::Rule) else {
            return format!("{}\n", statement.text);
        };
        let body = match is_alarm(rule) {
            true => "BODY '{{alarm}}'".into(),
            false => {
                let shown = &rule.fields[rule.fields.len() - 1].name;
                format!("BODY '={{{{{shown}}}}}' RETRACT BODY 'void'")
            }
        };
        format!(
            "{} SEND TO json SEND FINAL TO final_json SEND TO text {body} SEND FINAL TO final_text {body};\n",
            statement.text.trim_end_matches(';')
        )
    };
    declarations(&file).unwrap().into_iter().map(with_sends).collect()
}

/// Says how a sink was misled, if one was. The fleet has come to rest, and has lost nothing.
pub(super) fn check(fleet: &Fleet) -> Result<(), String> {
    let about_nodes = fleet.alarms_about_nodes();
    for rule in fleet.program().rules.iter().filter(|rule| !rule.sends.is_empty()) {
        let words = fleet.results().filter(|row| row.events.stream == rule.name);
        let mut standing = BTreeMap::from_iter(words.map(|row| (row.id, row)));
        standing.retain(|id, row| row.status != Status::Retracted && !about_nodes.contains(id));
        for sink in NAMES {
            let mut heard = heard(fleet, sink, &rule.name);
            heard.retain(|parcel| !about_nodes.contains(&parcel.id));
            let outcome = match (sink.ends_with("json"), is_alarm(rule)) {
                // Deleting a row of its EXPECT table ends an alarm without a result.
                (false, true) if loses_keys(rule) => Ok(()),
                (true, true) if loses_keys(rule) => check_ledger(&heard, &standing),
                (true, false) => check_ledger(&heard, &standing),
                (true, true) => check_ledger(&heard, &standing)
                    .and_then(|()| check_states(rule, &heard, &standing)),
                (false, true) => {
                    check_pages(rule, &heard).and_then(|()| check_states(rule, &heard, &standing))
                }
                (false, false) if rule.on_change.is_some() => check_values(rule, &heard, &standing),
                (false, false) => check_texts(&heard, &standing),
            };
            let is_provisional = |parcel: &&Parcel| parcel.row().status == Status::Provisional;
            if sink.starts_with("final") && heard.iter().any(is_provisional) {
                return Err(format!("the sink {sink} heard a provisional result"));
            }
            outcome
                .map_err(|what| format!("the sink {sink}, of the rule {}: {what}", rule.name))?;
        }
    }
    Ok(())
}

/// What a fleet's sinks have exercised.
pub(super) fn features(fleet: &Fleet) -> [(&'static str, bool); 2] {
    let texts = Vec::from_iter(corrections(fleet).map(text));
    [
        ("sink: text corrected", texts.iter().any(|text| text.starts_with('='))),
        ("sink: text taken back", texts.iter().any(|text| text == "void")),
    ]
}

/// Few random rules are alarms that a fault or a late event proves wrong.
#[test]
fn no_pager_is_misled_about_an_alarm() {
    const TRIGGERS: [&str; 3] =
        ["SILENT FOR 3 SECONDS", "v > 3 FOR 1 SECOND", "v > 1 REMIND EVERY 4 SECONDS"];
    let (seeds, mut taken_back) = (fogcep_testkit::seeds(18), 0);
    for seed in seeds.clone() {
        let trigger = TRIGGERS[seed as usize % TRIGGERS.len()];
        let rule = format!("ALARM ON A PARTITION BY k RAISE WHEN {trigger}");
        let world = World::around(&rule, seed).with_late_events();
        let (fleet, _) = super::play(&world, |_| {})
            .unwrap_or_else(|finding| panic!("{world}\n{finding:?}\nwith FOGCEP_SEED={seed}"));
        taken_back += corrections(&fleet).filter(|it| it.row().status == Status::Retracted).count();
    }
    assert!(taken_back > 0 || seeds.count() < 18, "no alarm was taken back");
}

/// A sum that a fault or a late event proves wrong may turn out not to have changed at all.
#[test]
fn no_valve_is_left_with_a_former_value() {
    const RULES: [&str; 3] = [
        "SELECT v FROM A PARTITION BY k ON CHANGE v BY 4",
        "SELECT max(v) > 4 AS high FROM A WINDOW TUMBLING 3 SECONDS GROUP BY k ON CHANGE high",
        "SELECT count(*) % 2 AS odd FROM A WINDOW TUMBLING 5 SECONDS ON CHANGE odd",
    ];
    let (seeds, mut taken_back) = (fogcep_testkit::seeds(18), 0);
    for seed in seeds.clone() {
        let world = World::around(RULES[seed as usize % RULES.len()], seed).with_late_events();
        let (fleet, _) = super::play(&world, |_| {})
            .unwrap_or_else(|finding| panic!("{world}\n{finding:?}\nwith FOGCEP_SEED={seed}"));
        taken_back += fleet.results().filter(|row| row.status == Status::Retracted).count();
    }
    assert!(taken_back > 0 || seeds.count() < 18, "no value was taken back");
}

fn corrections(fleet: &Fleet) -> impl Iterator<Item = &Parcel> {
    let texts = fleet.trace().deliveries.iter().filter(|sent| &*sent.sink == "text");
    texts.map(|sent| &sent.parcel).filter(|parcel| parcel.corrects)
}

type Standing<'a> = BTreeMap<ResultId, ResultRow<'a>>;

/// What a sink heard of a rule, without the repeats that a crash causes.
fn heard<'a>(fleet: &'a Fleet, sink: &str, rule: &Name) -> Vec<&'a Parcel> {
    let own = fleet.trace().deliveries.iter().filter(|sent| *sent.sink == *sink);
    let own = own.map(|sent| &sent.parcel).filter(|parcel| parcel.row().events.stream == *rule);
    let mut keys = BTreeSet::new();
    own.filter(|parcel| keys.insert(parcel.idempotency_key())).collect()
}

fn check_ledger(heard: &[&Parcel], standing: &Standing) -> Result<(), String> {
    let content = |row: &ResultRow| (row.events.times[row.row], row.events.values(row.row));
    let mut believed = BTreeMap::<_, (Time, _)>::new();
    for parcel in heard {
        if parcel.row().status != Status::Retracted {
            believed.insert(parcel.id, content(&parcel.row()));
        } else if believed.remove(&parcel.id).is_none() {
            return Err(format!("it never heard what this retracts: {}", json(parcel)));
        }
    }
    agree(believed, standing.iter().map(|(&id, row)| (id, content(row))).collect())
}

fn check_texts(heard: &[&Parcel], standing: &Standing) -> Result<(), String> {
    let mut believed = BTreeMap::new();
    for parcel in heard {
        if believed.insert(parcel.id, text(parcel)) == Some(text(parcel)) {
            return Err(format!("it heard the same text again: {}", json(parcel)));
        }
    }
    believed.retain(|_, text| text != "void");
    agree(believed, standing.iter().map(|(&id, row)| (id, shown(row))).collect())
}

/// The last text about each key of an `ON CHANGE` rule is that of a result which no other follows.
fn check_values(rule: &Rule, heard: &[&Parcel], standing: &Standing) -> Result<(), String> {
    let mut believed = BTreeMap::from_iter(heard.iter().map(|it| (key(rule, &it.row()), text(it))));
    believed.retain(|_, text| text != "void");
    let mut rows = Vec::from_iter(standing.values());
    // The log does not tell the order of one instant's results once some of them were corrected.
    rows.sort_by_key(|row| {
        (row.events.times[row.row], believed.get(&key(rule, row)) == Some(&shown(row)))
    });
    agree(believed, rows.into_iter().map(|row| (key(rule, row), shown(row))).collect())
}

/// What the text sinks should hear of a result that is no alarm's.
fn shown(row: &ResultRow) -> String {
    let value = row.events.value(row.row, row.events.fields.len() - 1);
    let mut json = Vec::new();
    fogcep_formats::write_value(&mut json, &value);
    match value {
        Value::List(_) | Value::Record(_) => format!("={}", String::from_utf8_lossy(&json)),
        value => format!("={value}"),
    }
}

/// Nobody is paged for an alarm that is open, and nothing is cleared twice.
fn check_pages(rule: &Rule, heard: &[&Parcel]) -> Result<(), String> {
    let mut open = BTreeSet::new();
    for parcel in heard {
        let key = key(rule, &parcel.row());
        let is_sound = match &*text(parcel) {
            "raised" => open.insert(key),
            // A node cannot know whether a provisional one ends an alarm from before the `SEND`.
            "cleared" => open.remove(&key) || parcel.row().status == Status::Provisional,
            _ => open.contains(&key),
        };
        if !is_sound {
            return Err(format!("it did not need to hear {}", json(parcel)));
        }
    }
    Ok(())
}

/// The last message about each key is its present state.
fn check_states(rule: &Rule, heard: &[&Parcel], standing: &Standing) -> Result<(), String> {
    let state = |parcel: &Parcel| match &*text(parcel) {
        json if json.starts_with('{') => {
            parcel.alarm_is_open.unwrap_or(change(&parcel.row()) != "cleared")
        }
        word => word != "cleared",
    };
    let mut believed =
        BTreeMap::from_iter(heard.iter().map(|it| (key(rule, &it.row()), state(it))));
    believed.retain(|_, is_open| *is_open);
    let mut balance = BTreeMap::<_, i32>::new();
    for row in standing.values() {
        let change = change(row);
        *balance.entry(key(rule, row)).or_default() +=
            i32::from(change == "raised") - i32::from(change == "cleared");
    }
    agree(believed, balance.into_iter().filter(|it| it.1 > 0).map(|it| (it.0, true)).collect())
}

fn agree<K: Ord + std::fmt::Debug, V: PartialEq + std::fmt::Debug>(
    believed: BTreeMap<K, V>,
    truth: BTreeMap<K, V>,
) -> Result<(), String> {
    match believed.keys().chain(truth.keys()).find(|key| believed.get(key) != truth.get(key)) {
        Some(key) => {
            Err(format!("of {key:?} it believes {:?}, not {:?}", believed.get(key), truth.get(key)))
        }
        None => Ok(()),
    }
}

fn is_alarm(rule: &Rule) -> bool {
    rule.tells_incidents()
}

fn loses_keys(rule: &Rule) -> bool {
    rule.reads_written_table && matches!(&rule.body, Body::Alarm(alarm) if alarm.expect.is_some())
}

fn key(rule: &Rule, row: &ResultRow) -> String {
    let values = &row.events.values(row.row)[..rule.key_count()];
    format!("{} {values:?}", row.events.origins[row.row].name())
}

fn change(row: &ResultRow) -> String {
    let column = row.events.fields.iter().position(|field| &*field.name == "alarm").unwrap();
    row.events.value(row.row, column).to_string()
}

fn text(parcel: &Parcel) -> String {
    String::from_utf8(parcel.body(None, None).unwrap().0).unwrap()
}

fn json(parcel: &Parcel) -> String {
    String::from_utf8(parcel.json()).unwrap()
}
