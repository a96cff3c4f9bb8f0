//! The routes that the console is built on.

use axum::http::Request;
use serde_json::{Value, json};

use crate::harness::{Fleet, eventually};

const JSON: &[(&str, &str)] = &[("Content-Type", "application/json")];
const HEAT: &str = "STREAM heat (room TEXT, deg INT) TIME FROM ts LATE 0 SECONDS;";

fn ask(fleet: &Fleet, path: &str, body: Option<Value>) -> (u16, Value) {
    let (status, text) =
        fleet.request("cloud", path, JSON, body.map(|it| it.to_string()).as_deref());
    (status, serde_json::from_str(&text).unwrap())
}

#[track_caller]
fn get(fleet: &Fleet, path: &str) -> Value {
    let (status, answer) = ask(fleet, path, None);
    assert_eq!(status, 200, "{answer}");
    answer
}

fn each(list: &Value, pointer: &str) -> Value {
    list.as_array().unwrap().iter().map(|it| it.pointer(pointer).unwrap().clone()).collect()
}

fn files(text: &str) -> Value {
    json!([{"name": "draft", "text": text}])
}

/// A fleet whose one gateway runs on the events' clock.
fn playing(rules: &str) -> Fleet {
    let mut fleet = Fleet::new(&[]);
    fleet.add("gate", &["cloud"], &["--ingest", "--clock", "events"]);
    fleet.apply(&format!("{HEAT}{rules}"));
    fleet
}

fn post<'a>(fleet: &Fleet, readings: impl IntoIterator<Item = (i64, &'a str, i64)>) {
    let events =
        readings.into_iter().map(|(ts, room, deg)| json!({"ts": ts, "room": room, "deg": deg}));
    fleet.post("gate", "heat", &Value::from_iter(events).to_string());
}

#[test]
fn the_files_are_served_under_a_strict_policy_and_no_coordinator_can_kill() {
    let fleet = Fleet::new(&[]);
    let page = fleet.client().fetch(Request::get(fleet.url("cloud")).body("").unwrap()).unwrap();
    assert_eq!(page.status(), 200);
    let header = |name: &str| page.headers()[name].to_str().unwrap();
    let policy = header("Content-Security-Policy");
    assert!(policy.starts_with("default-src 'none';") && !policy.contains("unsafe"), "{policy}");
    assert_eq!(fleet.request("cloud", "/", &[("If-None-Match", header("ETag"))], None).0, 304);
    assert_eq!(fleet.request("cloud", "/console/app/main.js", &[], None).0, 200);
    assert_eq!(fleet.request("cloud", "/console/../Cargo.toml", &[], None).0, 404);
    assert_eq!(fleet.request("cloud", "/demo/nodes/cloud/kill", &[], Some("")).0, 404);
}

#[test]
fn a_draft_is_checked_and_tried_beside_the_rules_and_changes_nothing() {
    let fleet = Fleet::new(&[]);
    fleet.apply(&format!("{HEAT} RULE hot SELECT room, deg FROM heat WHERE deg > 50;"));
    let check = |text| ask(&fleet, "/v1/check", Some(json!({"files": files(text)}))).1;
    let mistake = &check("RULE r\nSELECT 'é😀' AS x, dge FROM hot;")["mistakes"][0];
    assert_eq!(mistake["start"], json!({"line": 2, "column": 19}));
    assert_eq!(mistake["end"], json!({"line": 2, "column": 22}));
    assert_eq!(check("STREAM heat (room TEXT);")["mistakes"][0]["file"], "the fleet's `hot`");
    assert!(check("RULE r SELECT * FROM hot SEND TO pager;")["refusal"].is_string());
    // A check runs on a smaller stack than the core's, which the deepest rule must fit.
    let nested = |depth| {
        let (open, sum, close) = ("abs(".repeat(depth), " + 1".repeat(60), ")".repeat(depth));
        let text = format!("RULE r SELECT {open}deg{sum}{close} AS x FROM hot;");
        ask(&fleet, "/v1/check", Some(json!({"files": files(&text)}))).1["mistakes"] == json!([])
    };
    assert!((50..1000).take_while(|&depth| nested(depth)).count() > 0 && !nested(1000));

    let draft = "RULE n SELECT count(*) AS n FROM hot WINDOW TUMBLING 1 SECOND;";
    assert_eq!(
        [&check(draft)["added"], &check(draft)["streams"]],
        [&json!(["rule n"]), &json!(["heat"])]
    );
    let rows: String =
        (0..600).map(|second| format!("{second},lab,{}\n", 50 + second % 2)).collect();
    let events = format!("ts,room,deg\n{rows}600,lab,warm\n");
    let (_, tried) = ask(&fleet, "/v1/try", Some(json!({"files": files(draft), "events": events})));
    assert_eq!([&tried["events"], &tried["rejected"], &tried["count"]], [600, 1, 300]);
    assert_eq!(tried["results"].as_array().unwrap().len(), 200);
    assert_eq!(tried["results"][0]["ts"], "1970-01-01T00:00:02Z");

    let wrong = json!({"files": files(draft), "events": "", "stream": "cold"});
    assert_eq!(ask(&fleet, "/v1/try", Some(wrong)).0, 422);
    let catalog = get(&fleet, "/v1/catalog");
    assert_eq!(each(&catalog["statements"], "/reads"), json!([[], ["heat"]]));
    assert_eq!(each(&get(&fleet, "/v1/history/1"), "/name"), json!(["heat", "hot"]));
    assert_eq!(ask(&fleet, "/v1/history/2", None).0, 404);
}

#[test]
fn a_search_pages_back_through_exactly_the_results_that_match() {
    let fleet = playing(
        "RULE every SELECT deg FROM heat PARTITION BY room;
         RULE rare SELECT deg FROM heat WHERE deg % 2500 = 0;",
    );
    post(&fleet, (0..=6000).map(|n| (n + 1, ["Lab", "hall", "lab 2"][n as usize % 3], n)));
    let stored = fleet.await_results(6003);
    let search = |query: &str| {
        let (mut cursors, mut before) = (Vec::new(), json!(u64::MAX));
        while !before.is_null() {
            let mut page = get(&fleet, &format!("/v1/results/search?{query}&before={before}"));
            cursors.extend(each(&page["results"], "/cursor").as_array().unwrap().clone());
            before = page["next"].take();
        }
        cursors
    };
    let expected = |test: &dyn Fn(&Value) -> bool| {
        Vec::from_iter(stored.iter().rev().filter(|it| test(it)).map(|it| it["cursor"].clone()))
    };
    let room = |result: &Value| result["data"]["room"].as_str().map(str::to_lowercase);
    assert_eq!(search("limit=1000"), expected(&|_| true));
    assert_eq!(search("rule=rare&limit=2"), expected(&|it| it["rule"] == "rare"));
    assert_eq!(
        search("key=LAB&limit=999"),
        expected(&|it| room(it).is_some_and(|it| it != "hall"))
    );
    let span = search("rule=every&from=1970-01-01T00:01:00Z&until=1970-01-01T00:01:03Z");
    let is_in_span = |it: &Value| (59..62).any(|deg| it["data"]["deg"] == deg);
    assert_eq!(span, expected(&is_in_span));
    assert_eq!(ask(&fleet, "/v1/results/search?from=soon", None).0, 400);
}

#[test]
fn an_alarm_is_open_until_it_clears_or_its_rule_goes() {
    let rule = "RULE hot ALARM ON heat PARTITION BY room RAISE WHEN deg > 50;";
    let fleet = playing(rule);
    let open = || each(&get(&fleet, "/v1/alarms")["alarms"], "/data/room");
    post(&fleet, [(1, "lab", 60), (2, "hall", 70), (3, "shed", 20)]);
    fleet.await_results(2);
    assert_eq!(open(), json!(["hall", "lab"]));
    post(&fleet, [(4, "hall", 20), (5, "shed", 20)]);
    fleet.await_results(3);
    assert_eq!(open(), json!(["lab"]));
    fleet.run(&["rules", "remove", "hot"]);
    fleet.apply(rule);
    assert_eq!(open(), json!([]));
}

#[test]
fn a_match_gives_the_very_events_that_it_bound() {
    let fleet = playing(
        "RULE rise PATTERN SEQ(heat cool, heat warm+, heat hot) PARTITION BY room
           WHERE cool.deg < 30 AND warm.deg BETWEEN 30 AND 50 AND hot.deg > 50 WITHIN 10 SECONDS
           RETURN 1 AS one;
         RULE stuck PATTERN SEQ(heat hot, NOT heat cool) PARTITION BY room
           WHERE hot.deg > 50 AND cool.deg < 30 WITHIN 10 SECONDS RETURN hot.deg AS deg AT EACH NODE;
         RULE hot SELECT room, deg FROM heat WHERE deg > 50;
         RULE twice PATTERN SEQ(hot a, hot b) WITHIN 1 MINUTE RETURN a.room AS room;
         RULE whole PATTERN SEQ(hot a, hot b) WITHIN 1 MINUTE;",
    );
    let lab = [(1, "lab", 20), (2, "lab", 21), (3, "lab", 40), (4, "lab", 41), (5, "lab", 60)];
    post(
        &fleet,
        lab.into_iter().chain([(5, "hall", 45), (6, "hall", 70), (7, "hall", 0), (99, "shed", 0)]),
    );
    let results = fleet.await_results(7);
    let matched = |rule: &str| {
        let own = results.iter().filter(|result| result["rule"] == rule);
        let steps =
            own.map(|result| get(&fleet, &format!("/v1/results/{}/events", result["cursor"])));
        let degrees = |step: &Value| each(&step["events"], "/deg");
        Value::from_iter(
            steps.map(|steps| Value::from_iter(steps.as_array().unwrap().iter().map(degrees))),
        )
    };
    assert_eq!(matched("rise"), json!([[[20], [40, 41], [60]], [[21], [40, 41], [60]]]));
    assert_eq!(matched("stuck"), json!([[[60], []]]));
    assert_eq!(matched("twice"), json!([[[60], [70]]]));
    assert_eq!(matched("whole"), json!([[[60], [70]]]));
    let query = results.iter().find(|result| result["rule"] == "hot").unwrap();
    assert_eq!(ask(&fleet, &format!("/v1/results/{}/events", query["cursor"]), None).0, 409);
    assert_eq!(ask(&fleet, "/v1/results/8/events", None).0, 404);
}

#[test]
fn a_loss_names_who_moves_who_is_cut_off_and_which_rules_wait() {
    let mut fleet = Fleet::new(&[]);
    fleet.add("relay", &["cloud"], &[]);
    fleet.add("safe", &["relay", "cloud"], &["--ingest", "--stream", "smoke"]);
    fleet.add("bound", &["relay"], &["--ingest", "--stream", "heat"]);
    fleet.apply(
        "STREAM heat (deg INT); STREAM smoke (ppm INT);
         RULE hot SELECT deg FROM heat WHERE deg > 50; RULE smoky SELECT ppm FROM smoke;",
    );
    let loss = eventually("a staged fallback", || {
        Some(get(&fleet, "/v1/nodes/relay/fallback")).filter(|loss| loss["staged"] == true)
    });
    let moves = json!({"safe": "cloud"});
    assert_eq!(
        loss,
        json!({"moves": moves, "staged": true, "stranded": ["bound"], "rules": ["hot"]})
    );
    let shares = get(&fleet, "/v1/rules/hot/placement")["shares"].take();
    assert_eq!(each(&shares, "/node"), json!(["bound", "cloud", "relay"]));
    assert_eq!(ask(&fleet, "/v1/nodes/nobody/fallback", None).0, 404);

    // Looking costs reports, which do not count as the link's traffic.
    let looking = || {
        let overview = get(&fleet, "/v1/overview?fresh=true");
        let sent = |list: &str| overview[list][0]["sent_bytes"].as_u64().unwrap();
        sent("nodes") - sent("links")
    };
    let before = looking();
    eventually("reports to be set apart", || (looking() > before).then_some(()));
}
