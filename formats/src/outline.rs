//! Tells which topics and bodies a rule's template could give.

use fogcep_model::rules::TemplatePart;

/// No topic holds this character.
const HOLE: char = '\0';

/// A template's text, in which each hole stands for any text.
#[derive(PartialEq)]
pub struct Outline(String);

impl Outline {
    /// The outline of a template of that rule.
    pub fn new(template: &[TemplatePart], rule: &str) -> Self {
        let mut text = String::new();
        for part in template {
            match part {
                TemplatePart::Text(own) => text += own,
                TemplatePart::Rule => text += rule,
                _ => text.push(HOLE),
            }
        }
        Self(text)
    }

    /// Whether the template could give that body.
    pub fn gives_body(&self, body: &[u8]) -> bool {
        str::from_utf8(body).is_ok_and(|body| fits(&self.0, body))
    }

    /// Whether the template could give that topic. A value never leaves its level.
    pub fn gives_topic(&self, topic: &str) -> bool {
        let mut levels = topic.split('/');
        self.0.split('/').all(|own| levels.next().is_some_and(|level| fits(own, level)))
            && levels.next().is_none()
    }

    /// Whether the template could give a topic that the filter matches.
    pub fn meets(&self, filter: &str) -> bool {
        let mut levels = self.0.split('/');
        for wanted in filter.split('/') {
            match (wanted, levels.next()) {
                ("#", _) => return true,
                (_, Some(own)) if wanted == "+" || fits(own, wanted) => {}
                _ => return false,
            }
        }
        levels.next().is_none()
    }

    /// Whether the template could give every topic that the filter matches.
    pub fn covers(&self, filter: &str) -> bool {
        !filter.ends_with('#') && self.gives_topic(filter)
    }
}

fn fits(outline: &str, text: &str) -> bool {
    let Some((first, rest)) = outline.split_once(HOLE) else { return outline == text };
    let (middle, last) = rest.rsplit_once(HOLE).unwrap_or(("", rest));
    let inner = text.strip_prefix(first).and_then(|text| text.strip_suffix(last));
    let find =
        |text| middle.split(HOLE).try_fold(text, |text: &str, own| Some(text.split_once(own)?.1));
    inner.and_then(find).is_some()
}

#[test]
fn a_hole_is_any_text_and_stays_within_its_level() {
    let text = |text: &str| TemplatePart::Text(text.into());
    let parts = [text("site/r"), TemplatePart::Column(0), text("/"), TemplatePart::Rule];
    let outline = Outline::new(&parts, "hot");
    assert!(outline.gives_topic("site/r1/hot") && outline.gives_body(b"site/r1/2/hot"));
    for other in ["site/r1/2/hot", "site/1/hot", "site/r1/cold", "site/r1/hot/", "site/r1"] {
        assert!(!outline.gives_topic(other), "{other}");
    }
    let filters = ["#", "site/+/hot", "site/r7/#", "site/r7/hot", "site/+", "site/x/#", "+/+/cold"];
    assert_eq!(filters.map(|it| outline.meets(it)), [true, true, true, true, false, false, false]);
    assert_eq!(
        filters.map(|it| outline.covers(it)),
        [false, false, false, true, false, false, false]
    );
}
