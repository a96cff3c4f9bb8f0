//! MQTT topic filters.

/// Whether a subscription to `filter` receives `topic`, by the rules of MQTT 3.1.1 and 5.
pub fn topic_matches(filter: &str, topic: &str) -> bool {
    let shared = filter.strip_prefix("$share/").and_then(|rest| rest.split_once('/'));
    let filter = shared.map_or(filter, |(_group, filter)| filter);
    if topic.starts_with('$') && filter.starts_with(['+', '#']) {
        return false;
    }
    let mut levels = topic.split('/');
    for wanted in filter.split('/') {
        match (wanted, levels.next()) {
            ("#", _) => return true,
            (_, Some(level)) if wanted == "+" || wanted == level => {}
            _ => return false,
        }
    }
    levels.next().is_none()
}

#[test]
fn wildcards_take_whole_levels() {
    for (filter, topic) in
        [("a/#", "a"), ("a/+", "a/"), ("+/+", "/b"), ("$SYS/#", "$SYS/x"), ("$share/g/a/+", "a/b")]
    {
        assert!(topic_matches(filter, topic), "{filter} takes {topic}");
    }
    for (filter, topic) in [("a/+", "a"), ("a/+", "a/b/c"), ("#", "$SYS/x"), ("a", "A")] {
        assert!(!topic_matches(filter, topic), "{filter} does not take {topic}");
    }
}
