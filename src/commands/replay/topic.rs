//! The template of `replay --topic`.

use std::str::FromStr;

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

/// These characters would let a value leave its level of the topic.
const RESERVED: &AsciiSet = &CONTROLS.add(b'/').add(b'+').add(b'#').add(b'%').add(b'$');

/// A topic with `{{field}}` in places.
#[derive(Clone)]
pub(super) struct TopicTemplate {
    /// Literal texts and the names of fields, in turn.
    parts: Vec<String>,
}

impl FromStr for TopicTemplate {
    type Err = &'static str;

    fn from_str(mut rest: &str) -> Result<Self, Self::Err> {
        let mut parts = Vec::new();
        while let Some((literal, hole)) = rest.split_once("{{") {
            let (name, after) = hole.split_once("}}").ok_or("a `{{` is not closed")?;
            parts.extend([literal.to_owned(), name.trim().to_owned()]);
            rest = after;
        }
        parts.push(rest.into());
        match parts.iter().step_by(2).any(|literal| literal.contains(['+', '#'])) {
            true => Err("a topic holds no wildcard; put a field in its place, as in 'city/{{id}}'"),
            false => Ok(Self { parts }),
        }
    }
}

impl TopicTemplate {
    pub(super) fn fill(&self, field: impl Fn(&str) -> Option<String>) -> Result<String, String> {
        let mut topic = String::new();
        for pair in self.parts.chunks(2) {
            topic += &pair[0];
            if let Some(name) = pair.get(1) {
                let value =
                    field(name).ok_or_else(|| format!("it has no `{name}` for its topic"))?;
                for character in value.chars() {
                    match character.is_ascii() {
                        true => topic.extend(utf8_percent_encode(&character.to_string(), RESERVED)),
                        false => topic.push(character),
                    }
                }
            }
        }
        Ok(topic)
    }
}

#[test]
fn a_value_stays_within_its_level() {
    let template: TopicTemplate = "a/{{ id }}/b".parse().unwrap();
    assert_eq!(template.fill(|_| Some("é/+#".into())).unwrap(), "a/é%2F%2B%23/b");
    assert!(template.fill(|_| None).is_err() && "a/+".parse::<TopicTemplate>().is_err());
}
