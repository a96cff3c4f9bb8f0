//! Whatever the manual and the examples print is run, and must give what they say.

use std::fs;
use std::path::{Path, PathBuf};

use fogcep_model::rules::Function;
use toml::{Table, Value};

use crate::sandbox::Sandbox;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// A fenced block of a page.
struct Block<'a> {
    line: usize,
    /// What follows the opening fence: `sql`, `csv`, or `csv name.csv` for a table's file.
    info: &'a str,
    text: String,
}

/// The blocks under each heading.
fn sections(page: &str) -> Vec<Vec<Block<'_>>> {
    let mut sections = vec![Vec::new()];
    let mut lines = (1..).zip(page.lines());
    while let Some((line, text)) = lines.next() {
        if let Some(info) = text.strip_prefix("```") {
            let body = lines.by_ref().map(|(_, text)| text).take_while(|text| *text != "```");
            let text = body.flat_map(|text| [text, "\n"]).collect();
            sections.last_mut().unwrap().push(Block { line, info, text });
        } else if text.starts_with('#') {
            sections.push(Vec::new());
        }
    }
    sections
}

fn entries(folder: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(Path::new(ROOT).join(folder)).unwrap();
    entries.map(|entry| entry.unwrap().path()).collect()
}

/// A rule test for an `sql` block. The blocks after it may be table files, and then an input and
/// its results. Without those it runs on no input.
fn case(page: &Path, rules: &Block, after: &[Block]) -> Table {
    let file =
        |block: &Block| Some((block.info.strip_prefix("csv ")?.into(), (*block.text).into()));
    let files: Table = after.iter().map_while(file).collect();
    let (input, expect) = match &after[files.len()..] {
        [input, results, ..]
            if ["csv", "jsonl"].contains(&input.info) && results.info == "jsonl" =>
        {
            (&*input.text, &*results.text)
        }
        _ => ("", ""),
    };
    let name = format!("{}:{}", page.display(), rules.line);
    let texts = [("name", &*name), ("rules", &rules.text), ("input", input), ("expect", expect)];
    let mut case: Table = texts.into_iter().map(|(key, text)| (key.into(), text.into())).collect();
    case.insert("files".into(), files.into());
    case
}

#[test]
fn every_printed_rule_runs_and_gives_its_printed_results() {
    let mut cases = Vec::new();
    let pages = entries("").into_iter().chain(entries("docs"));
    for page in pages.filter(|path| path.extension().is_some_and(|extension| extension == "md")) {
        for blocks in sections(&fs::read_to_string(&page).unwrap()) {
            for (at, rules) in blocks.iter().enumerate().filter(|(_, block)| block.info == "sql") {
                let case = case(&page, rules, &blocks[at + 1..]);
                let has_results = case["expect"].as_str() != Some("");
                assert!(has_results || !page.ends_with("cookbook.md"), "{}", case["name"]);
                cases.push(Value::from(case));
            }
        }
    }
    let count = cases.len();
    let file = Table::from_iter([("case".into(), cases.into())]).to_string();
    let sandbox = Sandbox::with(&[("manual.toml", &file)]);
    for mechanism in ["auto", "reference"] {
        let outcome =
            sandbox.run(&format!("test manual.toml --mechanism {mechanism}")).ends(0, &[]);
        assert_eq!(outcome.stdout, format!("{count} passed, 0 failed\n"));
    }
}

#[test]
fn the_reference_lists_every_function() {
    let page = fs::read_to_string(Path::new(ROOT).join("docs/language.md")).unwrap();
    let missing: Vec<_> =
        Function::names().filter(|name| !page.contains(&format!("`{name}("))).collect();
    assert!(missing.is_empty(), "{missing:?}");
}

#[test]
fn each_story_prints_what_its_readme_shows() {
    let trimmed =
        |text: &str| text.trim_end().lines().map(str::trim_end).collect::<Vec<_>>().join("\n");
    let mut stories = entries("examples");
    stories.retain(|path| path.join("rules.cep").exists());
    assert!(!stories.is_empty());
    for story in stories {
        let page = fs::read_to_string(story.join("README.md")).unwrap();
        let session = sections(&page).into_iter().flatten().find(|block| block.info == "console");
        let session = session.unwrap().text;
        assert!(session.contains("$ fogcep test"), "{} runs no tests", story.display());
        for exchange in session.split("$ fogcep ").skip(1) {
            let (arguments, shown) = exchange.split_once('\n').unwrap();
            let output =
                Sandbox::with(&[]).command(arguments).current_dir(&story).output().unwrap();
            let context =
                format!("{}: {}", story.display(), String::from_utf8_lossy(&output.stderr));
            assert_eq!(
                trimmed(&String::from_utf8_lossy(&output.stdout)),
                trimmed(shown),
                "{context}"
            );
            assert!(output.status.success(), "{context}");
        }
    }
}
