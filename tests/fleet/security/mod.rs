//! What a secure fleet lets in, and what it refuses.

mod api;
mod certificates;
mod enrolment;
pub(crate) mod impostors;
mod limits;
mod proxy;

use std::fs;

use serde_json::Value;

use crate::harness::{Fleet, eventually};

const RULES: &str = "STREAM air (ppm INT); RULE all SELECT ppm FROM air;";
const AIR: &str = "/v1/streams/air";

fn log(fleet: &Fleet, node: &str) -> String {
    fs::read_to_string(fleet.log_path(node)).unwrap()
}

#[track_caller]
fn await_log(fleet: &Fleet, node: &str, words: &str) {
    eventually(words, || log(fleet, node).contains(words).then_some(()));
}

/// A request with that token in place of the admin's.
fn ask(fleet: &Fleet, node: &str, token: &str, path: &str, body: Option<&str>) -> (u16, String) {
    fleet.request(node, path, &[("Authorization", &format!("Bearer {token}"))], body)
}

fn tokens(fleet: &Fleet) -> Vec<Value> {
    serde_json::from_str(&fleet.run(&["token", "list", "--json"])).unwrap()
}

/// Revokes the token that was called so.
fn revoke(fleet: &Fleet, name: &str) {
    let token = tokens(fleet).into_iter().rfind(|token| token["name"] == name).unwrap();
    fleet.run(&["token", "revoke", token["id"].as_str().unwrap()]);
}
