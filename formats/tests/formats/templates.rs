//! No value breaks out of its place, whatever a device calls itself.

use fogcep_formats::{Filled, Parcel, ResultRow, Status, Syntax, Template};
use fogcep_model::Time;
use fogcep_model::columns::{EventId, Events, Origin, ResultId, Results};
use quick_xml::events::Event;
use serde_json::json;

use crate::program;

const HOSTILE: [&str; 14] = [
    "\", \"admin\": true, \"x\": \"",
    "ends in \\",
    "</who><admin/><who>",
    "' admin='1",
    "]]><admin/><![CDATA[",
    "&amp; &#0; <!--",
    "a\r\nBcc: eve@example.org\r\n\r\n",
    "../../etc/passwd",
    "/?admin=1&b=%2F#top",
    "$SYS/+/#",
    "a; b, c",
    "{{rule}}",
    ".hidden~1",
    "größe 温度\t\u{2028}\u{85}",
];

fn parcel_with(status: Status, clauses: &str, who: &str) -> Parcel {
    let rules =
        format!("STREAM s (who TEXT, v FLOAT); RULE r SELECT who, v FROM s SEND TO x {clauses};");
    let program = program(&rules);
    let rule = &program.rules[0];
    let mut events = Events::new(rule.name.clone(), rule.fields.clone());
    let id = EventId { time: Time::from_seconds(1), origin: Origin::default(), ordinal: 0 };
    events.push(id, &[who.into(), (-1.5).into()]);
    let results = Results { events, ids: vec![ResultId(10)] };
    Parcel::new(
        ResultRow { status, ..ResultRow::new(&results, 0) },
        &rule.sends,
        rule.sends.len() - 1,
    )
}

fn parcel(clauses: &str, who: &str) -> Parcel {
    parcel_with(Status::Final, clauses, who)
}

fn filled(template: &str, who: &str) -> Filled {
    parcel("TOPIC 'a/{{who}}'", who).fill(&template.parse().unwrap()).unwrap()
}

fn body(template: &str, who: &str) -> Result<String, String> {
    let body = filled(template, who);
    body.written_as(body.syntax())
}

/// The parts between `separator`s, percent-decoded.
fn split(text: &str, separator: char) -> Vec<String> {
    let decode = |part: &str| {
        let mut pieces = part.split('%');
        let mut bytes = Vec::from(pieces.next().unwrap());
        for piece in pieces {
            bytes.push(u8::from_str_radix(&piece[..2], 16).unwrap());
            bytes.extend(piece[2..].bytes());
        }
        String::from_utf8(bytes).unwrap()
    };
    text.split(separator).map(decode).collect()
}

#[test]
fn a_name_stays_a_json_string() {
    let clause = r#"BODY '{"say": "\"{{who}}\" is {{v}}", "who": {{who}} }'"#;
    for who in HOSTILE {
        let (body, syntax) = parcel(clause, who).body(None, None).unwrap();
        let body: serde_json::Value = serde_json::from_slice(&body).unwrap();
        assert_eq!(body, json!({"say": format!("\"{who}\" is -1.5"), "who": who}));
        assert_eq!(syntax, Syntax::Json);
    }
    assert_eq!(body("[{{rule}}] {{who}}", "\"x\"").unwrap(), "[r] \"x\"");
    assert_eq!(body("[{{data}}, {{topic}}]", "b").unwrap(), r#"[{"who":"b","v":-1.5}, "a/b"]"#);
}

#[test]
fn a_name_stays_xml_text() {
    let template = "<?xml version='1.0'?><!-- it's > --><e a=\"{{who}}\" b='>{{who}}'>{{who}}|<![CDATA[<{{who}}>]]></e>";
    for who in HOSTILE {
        let body = body(template, who).unwrap();
        let (mut reader, mut seen, mut text) =
            (quick_xml::Reader::from_str(&body), Vec::new(), String::new());
        loop {
            match reader.read_event().unwrap() {
                Event::Start(tag) | Event::Empty(tag) => {
                    seen.push(String::from_utf8_lossy(tag.name().0).into_owned());
                    let values = tag.attributes().map(|it| it.unwrap().unescape_value().unwrap());
                    seen.extend(values.map(String::from));
                }
                Event::Text(part) => text += &part.decode().unwrap(),
                Event::CData(part) => text += &part.decode().unwrap(),
                Event::GeneralRef(name) => {
                    let reference = format!("&{};", name.decode().unwrap());
                    text += &quick_xml::escape::unescape(&reference).unwrap();
                }
                Event::Eof => break,
                _ => {}
            }
        }
        assert_eq!(seen, ["e", who, &format!(">{who}")]);
        assert_eq!(text, format!("{who}|<{who}>"));
    }
    assert_eq!(body("<e>{{who}}</e>", "\0\u{b}").unwrap(), "<e>\u{fffd}\u{fffd}</e>");
    for unsafe_place in ["<{{who}}/>", "<e a={{who}}/>", "<e><!-- {{who}} --></e>"] {
        assert!(body(unsafe_place, "a").unwrap_err().contains("between tags"));
    }
}

#[test]
fn a_content_type_decides_how_values_are_escaped() {
    let own: Template = "who={{who}}&v={{v}}".parse().unwrap();
    let form = Syntax::of_media_type("Application/X-WWW-Form-Urlencoded; charset=utf-8");
    for who in HOSTILE {
        let body = String::from_utf8(parcel("", who).body(Some(&own), form).unwrap().0).unwrap();
        assert_eq!(split(&body, '&'), [&format!("who={who}"), "v=-1.5"]);
    }
    assert_eq!(Syntax::of_media_type("application/soap+xml;action=\"a/b\""), Some(Syntax::Xml));
    assert_eq!(Syntax::of_media_type("text/plain"), None);
}

#[test]
fn a_name_stays_in_its_level_of_a_topic() {
    for who in HOSTILE.into_iter().chain(["\0\u{ffff}"]) {
        let topic = parcel("TOPIC '{{who}}/{{rule}}'", who).topic(None).unwrap().unwrap();
        let topic = topic.topic().unwrap();
        assert_eq!(split(&topic, '/'), [who, "r"]);
        assert!(!topic.starts_with('$') && !topic.contains(['+', '#', '\0', '\n']), "{topic}");
    }
    assert!(filled("{{who}}", "").topic().is_err());
    assert!(filled("{{who}}", &"x".repeat(65_536)).topic().is_err());
}

#[test]
fn a_name_stays_in_its_segment_or_parameter_of_a_url() {
    for who in HOSTILE {
        let url = filled("/{{topic}}/x?who={{who}}&b=1", who).url().unwrap();
        let (path, query) = url.split_once('?').unwrap();
        assert_eq!(split(path, '/'), ["", "a", who, "x"]);
        assert_eq!(split(query, '&'), [&format!("who={who}"), "b=1"]);
        assert!(url.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'#'), "{url}");
    }
    for who in ["", ".", ".."] {
        assert!(filled("/devices/{{who}}", who).url().is_err(), "{who:?}");
        assert!(filled("/devices/?who={{who}}", who).url().is_ok(), "{who:?}");
    }
}

#[test]
fn a_name_stays_in_its_header() {
    for who in HOSTILE {
        let header = filled("a=\"{{who}}\";b", who).header();
        assert_eq!(split(&header, ';'), [&format!("a=\"{who}\""), "b"]);
        assert!(header.bytes().all(|byte| matches!(byte, b' '..=b'~')), "{header}");
        assert_eq!((header.matches('"').count(), header.contains(['\\', ','])), (2, false));
        assert!(!filled("{{who}}", who).line().contains(['\r', '\n', '\u{85}', '\u{2028}']));
    }
}

#[test]
fn a_name_adds_no_recipient() {
    for who in HOSTILE.into_iter().chain(["eve@example.org,a", "a%example.org"]) {
        assert!(filled("{{who}}", who).address().is_err(), "{who}");
    }
    assert!(filled("{{who}}@example.com", "eve@example.org").address().is_err());
    assert_eq!(filled("{{who}}@example.com", "ops.7").address().unwrap(), "ops.7@example.com");
    assert_eq!(filled("{{who}}", "ops@example.com").address().unwrap(), "ops@example.com");
}

#[test]
fn a_name_stays_in_its_folder() {
    for who in HOSTILE.into_iter().chain([".", "..", "\0"]) {
        let path = filled("{{who}}/{{date}}.log", who).path().unwrap();
        assert_eq!(split(&path, '/'), [who, "1970-01-01.log"]);
        assert!(!path.starts_with('.') && !path.contains(['~', '\\', '\0', '\n']), "{path}");
    }
    for (template, who) in [("{{who}}/a", ""), (".{{who}}/a", "."), ("{{who}}", &"x".repeat(300))] {
        assert!(filled(template, who).path().is_err(), "{template}");
    }
}

#[test]
fn the_rule_overrules_the_sink_and_what_is_lacking_is_named() {
    let own: Template = "{{$rule}} {{ status }}".parse().unwrap();
    assert_eq!(parcel("", "a").body(Some(&own), None).unwrap().0, b"r final");
    assert_eq!(parcel("BODY '{{who}}'", "a").body(Some(&own), None).unwrap().0, b"a");
    for (template, words) in [("{{room}}", "{{room}}, which"), ("{{topic}}", "no TOPIC")] {
        assert!(parcel("", "a").fill(&template.parse().unwrap()).err().unwrap().contains(words));
    }
    assert!("a {{b".parse::<Template>().is_err());
}

#[test]
fn each_status_and_clause_of_a_result_has_its_own_idempotency_key() {
    let key = |status| parcel_with(status, "", "a").idempotency_key();
    assert_eq!(key(Status::Final), ResultId(10).to_string());
    assert_eq!(key(Status::Retracted), format!("{}-retracted", ResultId(10)));
    let second = parcel("SEND TO y SEND TO x", "a");
    assert_eq!(second.idempotency_key(), format!("{}-2", ResultId(10)));
}
