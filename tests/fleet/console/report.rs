//! The page of `fogcep simulate --html`.

use std::fs;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use super::MARKUP;
use super::browser::{Browser, class, control, key, node};
use crate::harness::{FOGCEP, text};

const SCENARIO: &str = r#"rules = "r.cep"
node = [
    { name = "north", parent = "cloud" },
    { name = "south", parent = "cloud" },
    { name = "near", parent = "north", backups = ["south"] },
    { name = "far", parent = "south" },
]
feed = [{ node = "near", file = "near.csv" }, { node = "far", file = "far.csv" }]
change = [
    { at = "+1m", crash = "north" },
    { at = "+3m", cut = "far" },
    { at = "+6m", heal = "far" },
]
"#;

/// Runs the scenario with those flags, and gives its report.
fn simulate(folder: &TempDir, flags: &[&str]) -> Value {
    let rules =
        "STREAM heat (room TEXT, deg INT) ROAMING; RULE hot SELECT * FROM heat WHERE deg > 50;";
    let near = format!("ts,room,deg\n1000,hall,20\n1240,{MARKUP},77\n1480,hall,20\n");
    let files = [("<b>.toml", SCENARIO), ("r.cep", rules), ("near.csv", &near)];
    for (name, text) in files.into_iter().chain([("far.csv", "ts,room,deg\n1010,shed,60\n")]) {
        fs::write(folder.path().join(name), text).unwrap();
    }
    let mut command = Command::new(FOGCEP);
    command.args(["simulate", "<b>.toml", "--json"]).args(flags).current_dir(folder);
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", text(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

#[test]
fn recording_changes_no_run_and_its_series_end_in_the_totals() {
    let folder = TempDir::new().unwrap();
    let report = simulate(&folder, &[]);
    assert_eq!(simulate(&folder, &["--html", "page.html"]), report);
    let html = fs::read_to_string(folder.path().join("page.html")).unwrap();
    let (_, json) = html.split_once(r#"id="simulation">"#).unwrap();
    let page: Value = serde_json::from_str(json.split_once("</script>").unwrap().0).unwrap();

    let last = |series: &Value| series.as_array().unwrap().last().unwrap().clone();
    let runs = page["runs"].as_array().unwrap();
    assert_eq!(
        Vec::from_iter(runs.iter().map(|run| &run["strategy"])),
        ["auto", "filter", "central"]
    );
    for run in runs {
        let (bytes, uplinks) =
            (&run["report"]["bytes"], run["traffic"]["uplinks"].as_array().unwrap());
        let on_links: u64 = uplinks.iter().map(|link| last(link).as_u64().unwrap()).sum();
        assert_eq!(on_links, bytes["data"].as_u64().unwrap() + bytes["control"].as_u64().unwrap());
        assert_eq!(last(&run["traffic"]["into_cloud"]), bytes["into_cloud"]);
    }
    let end = last(&page["timeline"]["frames"]);
    assert_eq!([&end["final"], &end["due"], &end["provisional"]], [2, 2, 1]);
}

#[test]
#[ignore = "needs Chromium"]
fn the_page_plays_back_failures_switches_and_results() {
    let folder = TempDir::new().unwrap();
    simulate(&folder, &["--html", "page.html"]);
    let browser = Browser::open(&format!("file://{}/page.html", folder.path().display()));
    browser.sees("//h1", &["<b>.toml"]);
    browser.sees(&class("notice"), &["Exactly the results of one central machine"]);
    browser.sees(&node("north"), &["up"]);
    assert!(browser.texts(&class("result")).is_empty());

    browser.click("//button[@aria-label='Next happening']");
    browser.sees(&node("north"), &["down"]);
    browser.click("//button[@aria-label='Next happening']");
    browser.sees(&class("feed"), &["north crashes", "A staged fallback takes over"]);
    browser.sees(&node("near"), &["on backup"]);

    let slider = "//input[@type='range']";
    browser.run(
        "const slider = document.querySelector('[type=range]');
         slider.value = 0.65 * slider.max;
         slider.dispatchEvent(new Event('input'));",
    );
    browser.sees(&node("far"), &["cut off"]);
    browser.sees(&class("result"), &[MARKUP, "provisional", "without far"]);
    browser.press(slider, key::END);
    browser.sees(&class("result"), &[MARKUP, "confirmed"]);
    browser.click("//option[@value='hot']");
    browser.sees(&node("north"), &["no part in this rule"]);

    browser.press(slider, key::HOME);
    browser.sees(&node("north"), &["up"]);
    browser.click(&control("Play"));
    browser.sees(&node("north"), &["down"]);
    assert_eq!(browser.run("return performance.getEntriesByType('resource').length"), 0);
    browser.assert_clean();
    browser.assert_strict();
}
