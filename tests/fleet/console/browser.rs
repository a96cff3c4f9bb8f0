//! Drives a headless Chromium through WebDriver. Elements are named by XPath.

use std::process::{Child, Command, Stdio};

use axum::http::Request;
use fogcep_connectors::net::Client;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::harness::{answers, eventually, free_port, plain_client};

/// WebDriver's key for the id of an element.
const ELEMENT: &str = "element-6066-11e4-a52e-4f735466cecf";

/// WebDriver's codes for keys.
pub(super) mod key {
    pub(crate) const ENTER: &str = "\u{e007}";
    pub(crate) const END: &str = "\u{e010}";
    pub(crate) const HOME: &str = "\u{e011}";
    pub(crate) const RIGHT: &str = "\u{e014}";
    pub(crate) const DOWN: &str = "\u{e015}";
}

pub(super) struct Browser {
    driver: Child,
    client: Client,
    session: String,
    _home: TempDir,
}

/// The button or link with that label.
pub(super) fn control(label: &str) -> String {
    format!("//*[self::button or self::a][normalize-space()='{label}'][not(@disabled)]")
}

/// The input of the field with that label.
pub(super) fn field(label: &str) -> String {
    format!("//label[span[starts-with(., '{label}')]]/*[2]")
}

/// The elements of that class.
pub(super) fn class(name: &str) -> String {
    format!("//*[contains(concat(' ', @class, ' '), ' {name} ')]")
}

/// A node's card in the tree.
pub(super) fn node(name: &str) -> String {
    format!("//*[@role='treeitem'][@data-key='{name}']")
}

impl Browser {
    pub(super) fn open(url: &str) -> Self {
        let (port, home) = (free_port(), TempDir::new().unwrap());
        let mut command = Command::new("chromedriver");
        command.arg(format!("--port={port}")).env("HOME", home.path()).env("TMPDIR", home.path());
        let driver = command.stdout(Stdio::null()).spawn().expect("chromium-driver is installed");
        let session = format!("http://127.0.0.1:{port}/session");
        let mut browser = Self { driver, client: plain_client(), session, _home: home };
        let status = format!("http://127.0.0.1:{port}/status");
        eventually("chromedriver", || answers(&browser.client, &status).then_some(()));

        // Its sandbox refuses to run as root.
        let flags = ["--headless", "--no-sandbox", "--no-proxy-server", "--window-size=1400,1000"];
        let wanted = json!({
            "acceptInsecureCerts": true,
            "goog:chromeOptions": {"args": flags},
            "goog:loggingPrefs": {"browser": "WARNING"},
        });
        let made = browser.post("", json!({"capabilities": {"alwaysMatch": wanted}})).unwrap();
        browser.session += &format!("/{}", made["sessionId"].as_str().unwrap());
        browser.post("/url", json!({ "url": url })).unwrap();
        browser
    }

    fn post(&self, path: &str, body: Value) -> Result<Value, Value> {
        let request = Request::post(format!("{}{path}", self.session));
        let request = request.header("Content-Type", "application/json").body(body.to_string());
        let answer = self.client.fetch(request.unwrap()).unwrap();
        let value = serde_json::from_slice::<Value>(answer.body()).unwrap()["value"].take();
        if answer.status().is_success() { Ok(value) } else { Err(value) }
    }

    /// Gives what the body of that async function returns.
    #[track_caller]
    pub(super) fn run(&self, script: &str) -> Value {
        let script = format!("return (async () => {{ {script} }})()");
        self.post("/execute/sync", json!({"script": script, "args": []})).unwrap()
    }

    /// Waits until such an element is enabled, and takes that command. WebDriver calls a click on a
    /// disabled one a success.
    #[track_caller]
    fn command(&self, path: &str, command: &str, body: Value) {
        let enabled = json!({"using": "xpath", "value": format!("({path})[not(@disabled)]")});
        eventually(path, || {
            let found = self.post("/element", enabled.clone()).ok()?;
            self.post(&format!("/element/{}/{command}", found[ELEMENT].as_str()?), body.clone())
                .ok()
        });
    }

    #[track_caller]
    pub(super) fn click(&self, path: &str) {
        self.command(path, "click", json!({}));
    }

    #[track_caller]
    pub(super) fn press(&self, path: &str, keys: &str) {
        self.command(path, "value", json!({ "text": keys }));
    }

    /// Types over what is there.
    #[track_caller]
    pub(super) fn fill(&self, path: &str, text: &str) {
        self.command(path, "clear", json!({}));
        self.press(path, text);
    }

    /// The text of each such element, now.
    pub(super) fn texts(&self, path: &str) -> Vec<String> {
        let texts = self.run(&format!(
            "const found = document.evaluate({}, document, null, XPathResult.ORDERED_NODE_SNAPSHOT_TYPE);
             return Array.from({{length: found.snapshotLength}}, (_, n) => found.snapshotItem(n).textContent);",
            json!(path)
        ));
        serde_json::from_value(texts).unwrap()
    }

    /// Waits until one such element has all those words, and gives its text.
    #[track_caller]
    pub(super) fn sees(&self, path: &str, words: &[&str]) -> String {
        eventually(&format!("{words:?} in {path}"), || {
            self.texts(path).into_iter().find(|text| words.iter().all(|word| text.contains(word)))
        })
    }

    /// No markup of a user's became an element, no script failed, and the policy blocked nothing.
    #[track_caller]
    pub(super) fn assert_clean(&self) {
        assert_eq!(self.texts("//img | //b"), [""; 0]);
        let log = self.post("/se/log", json!({"type": "browser"})).unwrap();
        // A refusal by the API is logged too, as from the network.
        let entries = log.as_array().unwrap().iter().filter(|entry| entry["source"] != "network");
        assert_eq!(Vec::from_iter(entries), Vec::<&Value>::new());
    }

    /// The page's policy lets no text become markup, and lets it reach nothing beyond its own.
    pub(super) fn assert_strict(&self) {
        let blocked = self.run(
            "const blocked = [];
             const told = new Promise((done) => addEventListener('securitypolicyviolation', (event) => {
               if (blocked.push(event.effectiveDirective) === 3) done(blocked.sort());
             }));
             try { document.body.insertAdjacentHTML('beforeend', '<b>x</b>'); } catch {}
             document.body.setAttribute('style', 'color: red');
             fetch('data:,x').catch(() => {});
             return told;",
        );
        assert_eq!(blocked, json!(["connect-src", "require-trusted-types-for", "style-src-attr"]));
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let text = json!({"script": "return document.body.innerText", "args": []});
            eprintln!("{:#?}", self.post("/execute/sync", text));
            eprintln!("{:#?}", self.post("/se/log", json!({"type": "browser"})));
        }
        _ = self.client.fetch(Request::delete(&self.session).body("").unwrap());
        _ = self.driver.kill();
        _ = self.driver.wait();
    }
}
