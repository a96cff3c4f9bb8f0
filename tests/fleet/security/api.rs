//! API tokens, and the document that lists what they open.

use std::fs;

use serde_json::Value;

use super::{AIR, RULES, ask, revoke};
use crate::harness::{Fleet, eventually, text};

/// Each route's method, path and description.
fn operations(fleet: &Fleet) -> Vec<(String, String, Value)> {
    let document: Value =
        serde_json::from_str(&fleet.request("cloud", "/v1/openapi.json", &[], None).1).unwrap();
    for reference in document.to_string().split("\"$ref\":\"#").skip(1) {
        let pointer = reference.split('"').next().unwrap();
        assert!(document.pointer(pointer).is_some(), "{pointer} is not defined");
    }
    let each = |path: &String, methods: &Value| {
        let methods = methods.as_object().unwrap().clone().into_iter();
        Vec::from_iter(methods.map(|(method, it)| (method.to_uppercase(), path.clone(), it)))
    };
    document["paths"].as_object().unwrap().iter().flat_map(|(path, it)| each(path, it)).collect()
}

#[test]
fn every_route_is_documented() {
    let manual = include_str!("../../../docs/api.md");
    let operations = operations(&Fleet::new(&[]));
    assert!(operations.len() > 20);
    for (method, path, operation) in operations {
        if !path.starts_with("/v1/") {
            continue;
        }
        assert_ne!(operation["summary"], "", "{method} {path} has no `about`");
        assert!(operation["responses"]["200"]["content"].is_object(), "{path} has no `gives`");
        let spell = |part: &str| match part.strip_prefix('{') {
            Some(parameter) => parameter.trim_end_matches('}').to_uppercase(),
            None => part.into(),
        };
        let route = format!("`{method} {}`", Vec::from_iter(path.split('/').map(spell)).join("/"));
        assert!(manual.contains(&route), "docs/api.md lacks {route}");
    }
}

#[test]
fn every_route_refuses_all_but_its_roles() {
    let (fleet, other) = (Fleet::secure(&[]), Fleet::secure(&[]));
    let [join, ingest, read] =
        ["join", "ingest", "read"].map(|role| fleet.token(&["--role", role]));
    let client = fleet.client();
    for (method, path, operation) in operations(&fleet) {
        let status = |token: Option<&str>| {
            let url = fleet.url("cloud") + &path.replace(['{', '}', '*'], "");
            let mut request = axum::http::Request::builder().method(&*method).uri(url);
            if let Some(token) = token {
                request = request.header("Authorization", format!("Bearer {token}"));
            }
            client.fetch(request.body("").unwrap()).unwrap().status().as_u16()
        };
        let Some(roles) = operation["security"][0]["token"].as_array() else {
            let may_be_open = !path.starts_with("/v1/") || path == "/v1/openapi.json";
            assert!(method == "GET" && may_be_open && !path.starts_with("/metrics"), "{path}");
            continue;
        };
        for token in [None, Some("guess"), Some(&join), Some(&other.admin_token())] {
            assert_eq!(status(token), 401, "{method} {path}");
        }
        for (role, token) in [("ingest", &ingest), ("read", &read)] {
            let is_allowed = roles.is_empty() || roles[0] == role;
            let status = status(Some(token));
            assert!(status != 401 && is_allowed == (status != 403), "{role}: {method} {path}");
        }
    }
    assert_eq!(ask(&fleet, "cloud", "", "/healthz", None).1, r#"{"connected":true,"ready":true}"#);
    assert!(ask(&fleet, "cloud", &read, "/healthz", None).1.contains(r#""name":"cloud""#));
}

#[test]
fn a_read_only_token_changes_nothing() {
    let mut fleet = Fleet::secure(&["--ingest"]);
    fleet.add("gate", &["cloud"], &[]);
    fleet.apply(RULES);
    let read = fleet.token(&["--role", "read"]);
    for command in [
        "apply rules.cep",
        "rules remove all",
        "rules pause all",
        "rules rollback",
        "nodes retire gate",
        "nodes move gate cloud",
        "token --role admin",
        "token list",
    ] {
        let words = command.split(' ').chain(["--token", &read]);
        let said = text(&fleet.attempt(&Vec::from_iter(words)).stderr);
        assert!(said.contains("needs the role admin"), "{command}: {said}");
    }
    assert_eq!(ask(&fleet, "cloud", &read, AIR, Some("{}")).0, 403);
    assert!(fleet.run(&["rules", "--token", &read]).contains("exact"));
}

#[test]
fn a_gateway_judges_tokens_while_the_cloud_is_away() {
    let mut fleet = Fleet::secure(&[]);
    fleet.add("relay", &["cloud"], &[]);
    fleet.add("gate", &["relay"], &["--ingest"]);
    fleet.apply(RULES);
    let brief = fleet.token(&["--role", "ingest", "--expires", "1s"]);
    let [kept, lost] = ["kept", "lost"].map(|name| fleet.token(&["--role=ingest", "--name", name]));
    let post = |fleet: &Fleet, token| ask(fleet, "gate", token, AIR, Some("{}")).0;
    eventually("the token", || (post(&fleet, &lost) == 200).then_some(()));
    fleet.write("air.csv", "ts,ppm\n2026-01-01T00:00:00Z,5\n");
    let into = ["--node", &fleet.url("gate"), "--token", &kept, "--rules", "rules.cep", "--now"];
    fleet.run(&[&["replay", "air.csv"], &into[..]].concat());
    revoke(&fleet, "lost");
    eventually("its revocation", || (post(&fleet, &lost) == 401).then_some(()));
    let bulletin = |node| fs::read(fleet.path(&format!("{node}/trust/bulletin"))).unwrap();
    eventually("the bulletin", || (bulletin("gate") == bulletin("cloud")).then_some(()));

    ["cloud", "relay", "gate"].into_iter().for_each(|node| fleet.kill(node));
    fleet.start("gate");
    assert_eq!([post(&fleet, &kept), post(&fleet, &lost), post(&fleet, "")], [200, 401, 401]);
    eventually("expiry", || (post(&fleet, &brief) == 401).then_some(()));
}

#[test]
fn the_command_line_shows_its_token_only_to_its_own_coordinator() {
    let (mut fleet, other) = (Fleet::secure(&[]), Fleet::secure(&[]));
    fleet.add("gate", &["cloud"], &[]);
    let plain = Fleet::new(&[]);
    for (url, words) in [
        (other.url("cloud"), "not from this fleet's authority"),
        (fleet.url("gate"), "`gate` may not speak as `cloud`"),
        (fleet.url("cloud").replace("https", "http"), "use https://"),
        (plain.url("cloud").replace("http", "https"), "does not speak TLS"),
    ] {
        let said = text(&fleet.attempt(&["nodes", "--coordinator", &url]).stderr);
        assert!(said.contains(words), "{words}: {said}");
    }
}

#[test]
fn a_lost_admin_token_is_replaced_at_the_next_start() {
    let mut fleet = Fleet::secure(&[]);
    let lost = fleet.admin_token();
    for (is_removed, status) in [(false, 200), (true, 401)] {
        fleet.kill("cloud");
        if is_removed {
            fs::remove_file(fleet.path("cloud/admin.token")).unwrap();
        }
        fleet.start("cloud");
        assert_eq!(ask(&fleet, "cloud", &lost, "/v1/whoami", None).0, status);
        assert!(fleet.request("cloud", "/v1/whoami", &[], None).1.contains(r#""role":"admin""#));
    }
}

#[test]
fn a_malformed_request_is_refused_in_our_own_words() {
    let (fleet, json) = (Fleet::new(&[]), [("Content-Type", "application/json")]);
    let null = Some(r#"{"files": [null]}"#);
    for (path, headers, body, status, words) in [
        ("/v1/try", &json[..], null, 422, "the body is not what this route takes: files[0]: "),
        ("/v1/try", &json, Some("{"), 400, "the body is not JSON: EOF"),
        ("/v1/try", &[], Some("{}"), 415, "send the body with"),
        ("/v1/try", &[], None, 405, "this route takes another method"),
        ("/v1/results?after=x", &[], None, 400, "the query is not valid: after: "),
        ("/v1/history/%FF", &[], None, 400, "the path is not UTF-8"),
    ] {
        let (got, answer) = fleet.request("cloud", path, headers, body);
        assert!(got == status && answer.starts_with(&format!(r#"{{"error":"{words}"#)), "{answer}");
    }
}

#[test]
fn an_insecure_node_answers_to_no_name_that_another_site_could_own() {
    let fleet = Fleet::new(&["--advertise", "http://cloud.example:7400"]);
    for (host, status) in [
        ("localhost:7400", 200),
        ("[::1]:7400", 200),
        ("cloud", 200),
        ("Cloud.example:7400", 200),
        ("other.example:7400", 403),
        ("127.0.0.1.other.example", 403),
        ("localhost.other.example", 403),
    ] {
        assert_eq!(
            fleet.request("cloud", "/v1/nodes", &[("Host", host)], None).0,
            status,
            "{host}"
        );
    }
    let page = [("Host", "other.example"), ("Origin", "http://other.example")];
    for path in ["/v1/rollback", "/fogcep.v1.Fleet/Link"] {
        assert_eq!(fleet.request("cloud", path, &page, Some("")).0, 403, "{path}");
    }
}
