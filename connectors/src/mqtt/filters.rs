//! Chooses the topic filters to subscribe to, and remembers them across restarts.
//!
//! A broker may send a message once for each subscription that it matches, and nothing tells such a
//! copy from a second reading. So no two of a session's filters may overlap.

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;

/// The first entry of the file of subscriptions. Each entry ends in NUL, which no filter may hold.
const FILE_VERSION: &str = "fogcep subscriptions 1";

/// Filters that match every topic that `wanted` matches, and no topic twice.
pub(super) fn disjoint<'a>(wanted: impl IntoIterator<Item = &'a str>) -> Vec<String> {
    let mut filters: Vec<String> = Vec::new();
    for filter in wanted {
        let mut filter = filter.to_owned();
        while let Some(place) = filters.iter().position(|other| overlap(other, &filter)) {
            filter = widened(&filters.remove(place), &filter);
        }
        filters.push(filter);
    }
    filters
}

fn overlap(one: &str, other: &str) -> bool {
    // A leading wildcard does not match a topic that starts with `$`.
    if one.starts_with('$') != other.starts_with('$') {
        return false;
    }
    let (mut ones, mut others) = (one.split('/'), other.split('/'));
    loop {
        match (ones.next(), others.next()) {
            (Some("#"), _) | (_, Some("#")) | (None, None) => return true,
            (Some(one), Some(other)) if one == other || one == "+" || other == "+" => {}
            _ => return false,
        }
    }
}

/// The narrowest filter that matches all that two overlapping ones match.
fn widened(one: &str, other: &str) -> String {
    let (mut ones, mut others, mut levels) = (one.split('/'), other.split('/'), Vec::new());
    while levels.last() != Some(&"#") {
        levels.push(match (ones.next(), others.next()) {
            (None, None) => break,
            (Some("#") | None, _) | (_, Some("#") | None) => "#",
            (Some(one), Some(other)) if one == other => one,
            _ => "+",
        });
    }
    levels.join("/")
}

/// The filters that the broker may hold for this node. MQTT has no way to ask, and one that was
/// forgotten in a restart could overlap a newer one for good, so they are kept in a file.
pub(super) struct Held {
    path: PathBuf,
    filters: BTreeSet<String>,
}

impl Held {
    pub(super) fn load(path: PathBuf) -> io::Result<Self> {
        let text = match fs::read_to_string(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => FILE_VERSION.into(),
            text => text?,
        };
        let mut entries = text.split_terminator('\0');
        if entries.next() != Some(FILE_VERSION) {
            return Err(io::Error::other("it is damaged, or from a newer release"));
        }
        Ok(Self { path, filters: entries.map(String::from).collect() })
    }

    /// Records filters before they are subscribed to, and returns the others that may be held.
    pub(super) fn add(&mut self, filters: &[String]) -> io::Result<Vec<String>> {
        self.save(self.filters.iter().chain(filters).cloned().collect())?;
        Ok(self.filters.iter().filter(|held| !filters.contains(held)).cloned().collect())
    }

    /// The filters among `filters` that the broker may already hold.
    pub(super) fn among(&self, filters: &[String]) -> Vec<String> {
        filters.iter().filter(|&filter| self.filters.contains(filter)).cloned().collect()
    }

    /// Records that the broker holds no filters but these.
    pub(super) fn keep_only(&mut self, filters: &[String]) -> io::Result<()> {
        self.save(filters.iter().cloned().collect())
    }

    fn save(&mut self, filters: BTreeSet<String>) -> io::Result<()> {
        if filters != self.filters {
            let draft = self.path.with_extension("new");
            let mut file = fs::File::create(&draft)?;
            let entries = [FILE_VERSION].into_iter().chain(filters.iter().map(String::as_str));
            file.write_all(entries.flat_map(|entry| [entry, "\0"]).collect::<String>().as_bytes())?;
            file.sync_all()?;
            fs::rename(draft, &self.path)?;
            self.filters = filters;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use fogcep_formats::topic_matches;

    use super::*;

    fn paths(levels: &[&str]) -> Vec<String> {
        let mut all: Vec<String> = levels.iter().map(|level| level.to_string()).collect();
        for _ in 0..2 {
            let open = all.iter().filter(|path| !path.ends_with('#'));
            let longer = open.flat_map(|path| levels.iter().map(move |l| format!("{path}/{l}")));
            all = BTreeSet::from_iter(longer.chain(all.clone())).into_iter().collect();
        }
        all
    }

    #[test]
    fn every_wanted_topic_matches_exactly_one_filter() {
        let (filters, topics) = (paths(&["a", "b", "+", "#"]), paths(&["a", "b", "$c"]));
        for (one, other) in filters.iter().flat_map(|one| filters.iter().map(move |o| (one, o))) {
            let wanted = [one, "$c/a", "b/a", other];
            let held = disjoint(wanted);
            for topic in &topics {
                let copies = held.iter().filter(|filter| topic_matches(filter, topic)).count();
                let is_wanted = wanted.iter().any(|filter| topic_matches(filter, topic));
                assert!((usize::from(is_wanted)..=1).contains(&copies), "{wanted:?} on {topic}");
            }
        }
    }

    #[test]
    fn filters_are_widened_no_more_than_needed() {
        assert_eq!(disjoint(["a/+/c", "x/y", "a/b/+", "x/z"]), ["x/y", "a/+/+", "x/z"]);
    }
}
