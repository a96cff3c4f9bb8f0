//! Finds the results that would go round in a circle if they came back through a broker.
//!
//! A stream never takes the results of a rule that it feeds. Other streams may, and each such case
//! is a *link* from the rule's streams to that stream. Where links close a circle, the link with
//! the widest filter is taken for the accident, and is cut.
//!
//! MQTT 3.1.1 carries no mark, so another node knows a result only by its templates. Rules whose
//! templates would give it the very topics of the readings are refused.

use std::collections::{BTreeMap, BTreeSet};

use fogcep_formats::{MqttPresets, Outline, RESULT_TOPICS};
use fogcep_model::Name;
use fogcep_model::rules::{Program, Rule, Send, TemplatePart};
use fogcep_plan::OwnResults;

/// A rule with a `SEND`, and every stream that feeds it.
struct Sender<'a> {
    rule: &'a Rule,
    sources: BTreeSet<Name>,
    /// The clauses that may publish over MQTT, with their sinks' templates where those are known.
    sends: Vec<Send>,
}

/// The coordinator's MQTT sinks. It does not know the settings of other nodes.
type Sinks = BTreeMap<Name, MqttPresets>;

impl<'a> Sender<'a> {
    fn new(rule: &'a Rule, program: &Program, sinks: &Sinks) -> Self {
        let completed = |send: &Send| {
            let MqttPresets { topic, body, .. } = sinks.get(&send.sink)?.clone();
            let Send { topic: own_topic, body: own_body, .. } = send.clone();
            Some(Send { topic: own_topic.or(Some(topic)), body: own_body.or(body), ..send.clone() })
        };
        let sends = match rule.at {
            None => rule.sends.iter().filter_map(completed).collect(),
            Some(_) => rule.sends.clone(),
        };
        Self { rule, sources: sources(program, rule), sends }
    }
}

struct Link<'a> {
    from: &'a Sender<'a>,
    to: &'a Name,
    /// The narrowest of that stream's filters under which the results may fall.
    filter: &'a str,
}

fn senders<'a>(program: &'a Program, sinks: &Sinks) -> Vec<Sender<'a>> {
    let rules = program.rules.iter().filter(|rule| !rule.sends.is_empty());
    rules.map(|rule| Sender::new(rule, program, sinks)).collect()
}

/// Each stream with each sender whose results it must not take.
fn barred<'a>(program: &'a Program, senders: &'a [Sender]) -> Vec<(&'a Name, &'a Sender<'a>)> {
    let links = Vec::from_iter(senders.iter().flat_map(|sender| links(program, sender)));
    let own = senders.iter().flat_map(|it| it.sources.iter().map(move |stream| (stream, it)));
    let cut = links.iter().filter(|link| closes_circle(link, &links));
    own.chain(cut.map(|link| (link.to, link.from))).collect()
}

/// Describes each `SEND` whose results a stream on another node could not tell from readings.
pub(in crate::core) fn open_loops(program: &Program, sinks: &Sinks) -> Vec<String> {
    let (senders, mut all) = (senders(program, sinks), Vec::new());
    for (stream, Sender { rule, sends, .. }) in barred(program, &senders) {
        let is_known = |send: &Send| match rule.at {
            None => sinks[&send.sink].keeps_marks,
            // That sink is the broker which its node reads.
            Some(_) => &*send.sink == "mqtt",
        };
        let forwarding = match rule.at {
            None => "end the sink's `url` with `?version=5`",
            Some(_) => "set `topic` in the sink's settings in place of TOPIC",
        };
        for send in sends.iter().filter(|send| !is_known(send)) {
            let topic = telling_topic(send, rule).filter(|topic| *topic != unset_topic(rule));
            let filters = filters(program, stream).iter();
            let covered = filters.filter(|it| topic.as_ref().is_some_and(|topic| topic.covers(it)));
            all.extend(covered.map(|filter| {
                format!(
                    "`{}` sends to `{}` under the topics that `{stream}` reads, '{filter}'. Under MQTT \
                     3.1.1 no other node can tell those results from readings, so they could go round \
                     without end. Give them a TOPIC outside that filter, or leave out the BODY. To \
                     forward readings to a broker that no node reads, {forwarding}",
                    rule.name, send.sink
                )
            }));
        }
    }
    all
}

/// For each stream, the results that it must not take.
pub(super) fn own_results(program: &Program, sinks: &Sinks) -> BTreeMap<Name, Vec<OwnResults>> {
    let (senders, mut all) = (senders(program, sinks), BTreeMap::<_, Vec<_>>::new());
    for (stream, Sender { rule, sends, .. }) in barred(program, &senders) {
        let telling = sends.iter().filter(|send| tells_apart(send, rule, filters(program, stream)));
        let sends = Vec::from_iter(telling.cloned());
        let drops = |send: &Send| sinks.get(&send.sink).is_some_and(|sink| sink.drops_headers);
        let are_unmarked = rule.at.is_none() && sends.iter().any(drops);
        let results = OwnResults { rule: rule.name.clone(), sends, are_unmarked };
        all.entry(stream.clone()).or_default().push(results);
    }
    all
}

fn sources(program: &Program, rule: &Rule) -> BTreeSet<Name> {
    let (mut seen, mut open) = (BTreeSet::new(), program.dependencies(rule));
    while let Some(name) = open.pop() {
        if seen.insert(name.clone()) {
            open.extend(program.rule(&name).into_iter().flat_map(|it| program.dependencies(it)));
        }
    }
    seen.retain(|name| program.stream(name).is_some());
    seen
}

fn filters<'a>(program: &'a Program, stream: &str) -> &'a [Name] {
    program.stream(stream).and_then(|stream| stream.intake()).map_or(&[], |intake| &intake.topics)
}

fn links<'a>(program: &'a Program, from: &'a Sender) -> impl Iterator<Item = Link<'a>> {
    let own = |topic: &[TemplatePart]| Outline::new(topic, &from.rule.name);
    let topic = |send: &Send| send.topic.as_deref().map_or_else(|| unset_topic(from.rule), own);
    let topics = Vec::from_iter(from.sends.iter().map(topic));
    let others = program.streams.iter().filter(|stream| !from.sources.contains(&stream.name));
    others.filter_map(move |stream| {
        let met =
            stream.intake()?.topics.iter().filter(|it| topics.iter().any(|own| own.meets(it)));
        Some(Link { from, to: &stream.name, filter: met.max_by_key(|it| narrowness(it))? })
    })
}

fn unset_topic(rule: &Rule) -> Outline {
    Outline::new(&[TemplatePart::Text(RESULT_TOPICS.into()), TemplatePart::Rule], &rule.name)
}

/// The topic of a clause that has a template for its body. Any other result names its rule.
fn telling_topic(send: &Send, rule: &Rule) -> Option<Outline> {
    let topic = send.topic.as_ref().filter(|_| send.body.is_some() || send.retract_body.is_some());
    topic.map(|topic| Outline::new(topic, &rule.name))
}

fn narrowness(filter: &str) -> usize {
    filter.split('/').filter(|level| !matches!(*level, "+" | "#")).count()
}

/// Whether the link's stream leads back to its rule over narrower filters, or over the same one.
fn closes_circle(link: &Link, all: &[Link]) -> bool {
    let stays =
        |it: &&Link| it.filter == link.filter || narrowness(it.filter) > narrowness(link.filter);
    let (mut reached, mut open) = (BTreeSet::from([link.to]), vec![link.to]);
    while let Some(stream) = open.pop() {
        let next = all.iter().filter(|other| other.from.sources.contains(stream)).filter(stays);
        open.extend(next.map(|other| other.to).filter(|&to| reached.insert(to)));
    }
    reached.iter().any(|&stream| link.from.sources.contains(stream))
}

/// Whether a clause's templates set its results apart from a stream's readings. Those of a rule that
/// forwards readings under their own topics do not.
fn tells_apart(send: &Send, rule: &Rule, filters: &[Name]) -> bool {
    telling_topic(send, rule).is_some_and(|topic| {
        filters.iter().any(|it| topic.meets(it)) && !filters.iter().any(|it| topic.covers(it))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn presets(keeps_marks: bool) -> MqttPresets {
        MqttPresets {
            topic: vec![TemplatePart::Rule],
            body: None,
            drops_headers: false,
            keeps_marks,
        }
    }

    fn cuts(rules: &str) -> String {
        let sinks = Sinks::from([("mqtt".into(), presets(true))]);
        let all = own_results(&fogcep_language::compile(rules).unwrap(), &sinks);
        let each = all.iter().flat_map(|(stream, all)| {
            all.iter()
                .map(move |own| format!("{stream}<{}{}", own.rule, "*".repeat(own.sends.len())))
        });
        Vec::from_iter(each).join(" ")
    }

    #[test]
    fn a_stream_refuses_what_it_feeds_and_the_widest_link_of_a_circle_is_cut() {
        let two = |[a, to_b, b, to_a]: [&str; 4]| {
            cuts(&format!(
                "STREAM a (n INT) MQTT '{a}'; STREAM b (n INT) MQTT '{b}'; RULE inner_a SELECT n FROM a;
                 RULE ra SELECT n FROM inner_a SEND TO mqtt TOPIC '{to_b}';
                 RULE rb SELECT n FROM b SEND TO mqtt TOPIC '{to_a}';"
            ))
        };
        assert_eq!(two(["in/#", "mid/{{n}}", "mid/+", "out"]), "a<ra b<rb");
        assert_eq!(two(["site/#", "site/{{n}}/mid", "site/+/mid", "site/out"]), "a<ra a<rb b<rb");
        assert_eq!(two(["site/#", "site/x", "site/#", "site/y"]), "a<ra a<rb b<rb b<ra");
        assert_eq!(two(["there", "back", "back", "there"]), "a<ra b<rb");
    }

    #[test]
    fn results_that_no_other_node_could_tell_from_readings_are_found() {
        let body = Some(vec![TemplatePart::Id]);
        let sinks = Sinks::from([
            ("mqtt".into(), presets(true)),
            ("far".into(), presets(false)),
            ("preset".into(), MqttPresets { body, ..presets(false) }),
        ]);
        for (clauses, is_open) in [
            ("SEND TO far TOPIC 's/{{n}}' BODY '{{n}}'", true),
            ("SEND TO far TOPIC 'one' BODY '{{n}}'", true),
            ("SEND TO preset TOPIC 's/{{n}}'", true),
            ("AT EACH NODE SEND TO any TOPIC 's/{{n}}' BODY '{{n}}'", true),
            ("SEND TO far TOPIC 's/{{n}}'", false),
            ("SEND TO far TOPIC 's/alert' BODY '{{n}}'", false),
            ("SEND TO far TOPIC 'fogcep/results/{{rule}}' BODY '{{n}}'", false),
            ("SEND TO mqtt TOPIC 's/{{n}}' BODY '{{n}}'", false),
            ("SEND TO hook TOPIC 's/{{n}}' BODY '{{n}}'", false),
            ("AT EACH NODE SEND TO mqtt TOPIC 's/{{n}}' BODY '{{n}}'", false),
        ] {
            let stream = "STREAM s (n INT) MQTT 's/+', 'one', 'fogcep/results/r';";
            let rules = format!("{stream} RULE r SELECT n FROM s {clauses};");
            let open = open_loops(&fogcep_language::compile(&rules).unwrap(), &sinks);
            assert_eq!(open.len(), usize::from(is_open), "{clauses}");
        }
    }

    #[test]
    fn a_gateway_learns_only_the_templates_that_set_results_apart() {
        let rule = |name, topic| {
            format!(
                "RULE {name} SELECT n FROM s SEND TO hook TOPIC '{topic}' BODY 'secret' SEND TO mqtt TOPIC '{topic}' BODY '{{{{n}}}}';"
            )
        };
        let rules =
            [rule("alert", "s/{{n}}/alert"), rule("away", "t/1"), rule("copy", "s/{{n}}/{{n}}")];
        let stream = "STREAM s (n INT) MQTT 's/+/+';";
        assert_eq!(cuts(&format!("{stream} {}", rules.concat())), "s<alert* s<away s<copy");
    }
}
