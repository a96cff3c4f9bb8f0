//! The console, as its user meets it.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use serde_json::json;

use super::MARKUP;
use super::browser::{Browser, class, control, field, key, node};
use crate::harness::{FOG_NODE, FOGCEP, Fleet};

const RULES: &str = "STREAM heat (room TEXT, deg INT) ROAMING;
RULE fire PATTERN SEQ(heat warm, heat hot) PARTITION BY room
WHERE warm.deg < 50 AND hot.deg >= 50 WITHIN 10 MINUTES
RETURN hot.deg AS peak PATIENCE 1 SECOND;";
const EDITOR: &str = "//textarea[@aria-label='Rules']";
const PANEL: &str = "//aside";
const DIALOG: &str = "//dialog";

fn sign_in(browser: &Browser, token: &str) {
    browser.fill(&field("API token"), &format!("{token}{}", key::ENTER));
}

fn start_a_fire(fleet: &Fleet, room: &str) {
    let events = json!([{"room": room, "deg": 21}, {"room": room, "deg": 77}]);
    fleet.post("near", "heat", &events.to_string());
}

#[test]
#[ignore = "needs Chromium"]
fn a_rule_is_written_mended_applied_and_watched_through_the_loss_of_nodes() {
    let mut fleet = Fleet::secure(&[]);
    fleet.add("north", &["cloud"], &[]);
    fleet.add("south", &["cloud"], &[]);
    fleet.add("near", &["north", "south"], &["--ingest", "--label", &format!("site={MARKUP}")]);
    fleet.add("far", &["south"], &["--ingest"]);
    let browser = Browser::open(&fleet.url("cloud"));
    sign_in(&browser, "guess");
    browser.sees("//*[@role='alert']", &["token"]);
    sign_in(&browser, &fleet.admin_token());
    browser.click(&node("near"));
    browser.sees(PANEL, &[MARKUP]);
    browser.assert_clean();

    write_and_apply(&browser);
    start_a_fire(&fleet, MARKUP);
    browser.click(&format!("//nav{}", control("Results")));
    browser.sees(&class("result"), &["fire", "final", MARKUP, "peak 77"]);
    browser.click(&class("result"));
    browser.sees(&format!("{DIALOG}//tr"), &["1. warm", MARKUP, "deg 21"]);
    browser.sees(&format!("{DIALOG}//tr"), &["2. hot", "deg 77"]);
    browser.assert_clean();
    browser.click("//button[@aria-label='Close']");

    fleet.request("near", "/v1/streams/heat", &[], Some(r#"{"deg": "<b>hot</b>"}"#));
    browser.click(&control("Rejects"));
    browser.sees("//tr", &["near", "<b>hot</b>", "is not an INT"]);
    browser.assert_clean();

    browser.click(&control("Fleet"));
    browser.click("//option[@value='fire']");
    browser.sees(PANEL, &["fire", "Where it runs", "near", "ends up"]);
    browser.click(&node("north"));
    browser.sees(PANEL, &["near goes to south", "already on the nodes"]);
    fleet.kill("north");
    browser.sees(&node("north"), &["unreachable"]);
    browser.sees(&node("near"), &["on backup"]);
    browser.click(&control("Rules"));
    browser.click(&control("Fleet"));
    browser.sees(PANEL, &["Staged fallback", "near on south"]);

    fleet.kill("far");
    start_a_fire(&fleet, "attic");
    browser.click(&format!("//nav{}", control("Results")));
    browser.sees(&class("result"), &["attic", "provisional", "without far"]);
    fleet.start("far");
    // The stream has no times of its own, so nobody knows what `far` missed while it was down.
    browser.sees(&class("result"), &["attic", "incomplete", "without far"]);
    assert_eq!(browser.texts(&class("result")).len(), 2);
    browser.fill(&field("Key"), "nowhere");
    browser.sees(&class("empty"), &["No result matches"]);
    browser.assert_clean();
    browser.assert_strict();
}

fn write_and_apply(browser: &Browser) {
    browser.click(&control("Rules"));
    browser.click(&control("Write a rule"));
    browser.sees(&class("padded"), &["start from"]);
    browser.fill(EDITOR, &RULES.replace("hot.deg >=", "hot.dge >="));
    browser.sees("//*[@id='verdict']", &["Line 3, column 29", "did you mean deg?"]);
    assert_eq!(browser.texts(&class("is-mistake")), ["dge"]);
    assert!(browser.texts(&control("Apply")).is_empty());

    // The link selects the mistake, so typing replaces it.
    browser.click(&control("Line 3, column 29"));
    browser.press(EDITOR, "deg");
    browser.sees(&class("diff"), &["Adds rule fire", "hot.deg >= 50"]);
    browser.fill(&field("Events"), "ts,room,deg\n1000,lab,20\n1001,lab,60\n1002,lab,warm");
    browser.click(&control("Try"));
    browser.sees("//section", &["1 result from 2 events", "line 4", "peak 60"]);
    let after_an_edit = browser.run(
        "document.querySelector('[aria-label=Rules]:is(textarea)').dispatchEvent(new Event('input'));
         return [...document.querySelectorAll('button')].find((it) => it.innerText.trim() === 'Try').disabled;",
    );
    assert_eq!(after_an_edit, true, "unchecked text can be tried");
    browser.click(&control("Apply"));
    browser.sees("//tr", &["fire", "exact"]);
}

#[test]
#[ignore = "needs Chromium"]
fn a_gateway_is_added_a_change_is_rolled_back_and_a_reader_only_looks() {
    let mut fleet = Fleet::secure(&[]);
    let alarm = "STREAM heat (room TEXT, deg INT);\nRULE hot ALARM ON heat PARTITION BY room\n";
    fleet.apply(&format!("{alarm}RAISE WHEN deg > 50;"));
    fleet.apply(&format!("{alarm}RAISE WHEN deg > 90;"));
    let browser = Browser::open(&fleet.url("cloud"));
    sign_in(&browser, &fleet.admin_token());
    browser.sees(&class("empty"), &["The cloud is alone"]);

    browser.click(&control("Add a gateway"));
    browser.fill(&field("Name"), "near");
    browser.fill(&field("Labels"), "site=it's");
    browser.click("//input[@type='checkbox']");
    browser.click(&control("Make the command"));
    let command = browser.sees(&class("command"), &["--token"]);
    let pasted = format!(
        "fog_node() {{ exec {FOG_NODE} \"$@\"; }}; {} \"$@\"",
        command.replacen("fog-node", "fog_node", 1).replace("--data fogcep-node", "")
    );
    fleet.launch("near", vec!["sh", "-c", &pasted, "sh"]);
    browser.sees(&class("notice"), &["near has joined"]);
    assert_eq!(fleet.await_state("nodes", "near", "up")["labels"], json!({"site": "it's"}));

    browser.click(&control("Rules"));
    browser.click(&control("History"));
    browser.click(&control("Roll back…"));
    browser.sees("//dialog//del", &["deg > 90"]);
    browser.click(&control("Roll back"));
    browser.sees("//tr", &["current", "rollback to 1"]);
    start_a_fire(&fleet, MARKUP);

    browser.click("//button[@aria-label='Sign out']");
    sign_in(&browser, &fleet.token(&["--role", "read"]));
    browser.click(&format!("//nav{}", control("Results")));
    browser.sees(&class("alarm"), &["hot", MARKUP]);
    browser.assert_clean();
    browser.click(&control("Rules"));
    browser.sees("//button[@disabled]", &["Pause"]);
    browser.click(&control("hot"));
    browser.click(&control("Use recent events"));
    browser.sees("//section", &["1 result from 2 events", MARKUP]);
    browser.assert_clean();

    browser.click(&control("Fleet"));
    browser.click(&node("near"));
    assert!(!browser.sees(PANEL, &["If it is lost"]).contains("Kill"));
    fleet.kill("cloud");
    browser.sees(&class("banner"), &["does not answer"]);
}

#[test]
#[ignore = "needs Chromium"]
fn a_thousand_nodes_fold_with_their_trouble_in_sight_and_are_walked_by_keyboard() {
    let fleet = Fleet::new(&[]);
    let browser = Browser::open(&fleet.url("cloud"));
    browser.sees(&node("cloud"), &["up"]);
    // Real reports would need a thousand processes, so the page is given more nodes like its one.
    browser.run(
        "const real = fetch;
         window.fetch = async (path, options) => {
           const answer = await real(path.replace(/nodes.[^/]*/, 'nodes/cloud'), options);
           if (path !== 'v1/overview') return answer;
           const overview = await answer.json();
           const add = (name, parent, state) => overview.nodes.push({...overview.nodes[0], name, parent, state});
           for (let n = 0; n < 20; n++) add(`relay-${n}`, 'cloud', 'up');
           for (let n = 0; n < 1000; n++) add(`gate-${n}`, `relay-${n % 20}`, n === 981 ? 'unreachable' : 'up');
           return Response.json(overview);
         };",
    );
    browser.sees(&class("stat"), &["1,020 of 1,021"]);
    assert_eq!(browser.texts(&class("node")).len(), 21);
    browser
        .sees(&format!("{}/*[@title='50 nodes below, 1 in trouble']", node("relay-1")), &["+50"]);

    browser.press(&node("cloud"), &[key::DOWN, key::DOWN, key::RIGHT].concat());
    browser.sees(&node("gate-981"), &["unreachable"]);
    browser.sees(&class("more"), &["10 more nodes"]);
    browser.press(&node("relay-1"), &[key::RIGHT, key::ENTER].concat());
    browser.sees(&format!("{PANEL}//h2"), &["gate-1up"]);

    browser.fill("//input[@type='search']", "gate-777");
    browser.sees(&node("gate-777"), &[]);
    assert_eq!(browser.texts(&class("node")).len(), 3);
    browser.assert_clean();
}

#[test]
#[ignore = "needs Chromium"]
fn the_demo_kills_and_revives_a_node_for_its_own_page_only() {
    let scratch = tempfile::TempDir::new().unwrap();
    let mut command = Command::new(FOGCEP);
    command.args(["demo", "--keep"]).env("TMPDIR", scratch.path());
    let mut demo = Ended(command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap());
    let mut story = BufReader::new(demo.0.stderr.as_mut().unwrap()).lines().map(Result::unwrap);
    let url = story.find(|line| line.trim().starts_with("http://")).unwrap().trim().to_owned();

    let kill = axum::http::Request::post(format!("{url}demo/nodes/mill/kill"));
    let kill = kill.header("Origin", "http://other.example").body("").unwrap();
    assert_eq!(crate::harness::plain_client().fetch(kill).unwrap().status(), 403);

    let browser = Browser::open(&url);
    browser.sees(&class("stat"), &["less than shipping everything"]);
    browser.click(&node("park"));
    browser.click(&control("Kill"));
    browser.sees(&node("park"), &["unreachable"]);
    browser.click(&control("Results"));
    browser.sees(&class("result"), &["city_noise", "provisional", "estimated", "without park"]);
    browser.click(&control("Fleet"));
    browser.click(&node("park"));
    browser.click(&control("Revive"));
    browser.sees(&class("stat"), &["Nodes up", "7 of 7"]);
    browser.sees(&class("stat"), &["Rules exact", "4 of 4"]);
    browser.assert_clean();
}

struct Ended(std::process::Child);

impl Drop for Ended {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}
