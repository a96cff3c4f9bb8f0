//! Flags from the command line, the environment and the settings file, in that order of rank.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::error::ErrorKind;
use clap::parser::ValueSource;
use clap::{Arg, ArgMatches, Command, Parser};
use toml::Value;

/// What `--help` says of the ways to give a setting.
pub const AFTER_HELP: &str = "Every flag is also a key of the --config file. \
    Flags overrule variables, and variables the file. FOGCEP_LOG=debug logs more.";

/// Parses a program's arguments, of which one is `--config FILE`. On a mistake it exits with code 2.
pub fn parse<P: Parser>(arguments: impl IntoIterator<Item = OsString>) -> P {
    try_parse(arguments.into_iter().collect()).unwrap_or_else(|error| error.exit())
}

fn try_parse<P: Parser>(mut arguments: Vec<OsString>) -> Result<P, clap::Error> {
    let lenient = P::command().mut_args(|flag| flag.required(false));
    if let Ok(given) = lenient.clone().try_get_matches_from(&arguments)
        && let Some(path) = given.get_one::<PathBuf>("config")
    {
        let in_file = |mistake| {
            clap::Error::raw(ErrorKind::InvalidValue, format!("{}: {mistake}\n", path.display()))
        };
        arguments.extend(from_file(path, &lenient, &given).map_err(in_file)?);
    }
    P::try_parse_from(arguments)
}

/// The file's settings as flags, but for those that are already given.
fn from_file(path: &Path, command: &Command, given: &ArgMatches) -> Result<Vec<OsString>, String> {
    let text = std::fs::read_to_string(path).map_err(|error| error.to_string())?;
    let table: toml::Table = text.parse().map_err(|error| format!("{error}"))?;
    let mut arguments = Vec::new();
    for (key, value) in &table {
        let flag = flag_for(key, command)?;
        let flags = as_flags(flag, value).ok_or(format!("`{key}` has the wrong type of value"))?;
        let alone = std::iter::once(command.get_name()).chain(flags.iter().map(String::as_str));
        if let Err(error) = command.clone().try_get_matches_from(alone) {
            let error = error.to_string();
            let cause = error.lines().next().unwrap_or_default().trim_start_matches("error: ");
            return Err(format!("`{key}`: {cause}"));
        }
        let source = given.value_source(flag.get_id().as_str());
        if source.is_none_or(|source| source == ValueSource::DefaultValue) {
            arguments.extend(flags.into_iter().map(OsString::from));
        }
    }
    Ok(arguments)
}

/// A flag that can be repeated also goes by its plural.
fn flag_for<'a>(key: &str, command: &'a Command) -> Result<&'a Arg, String> {
    let is_setting = |flag: &&Arg| flag.get_id() != "config" && !flag.is_hide_set();
    let flags = || command.get_arguments().filter(is_setting);
    let is_named = |flag: &&Arg| {
        let plural = flag.get_value_delimiter().and(key.strip_suffix('s'));
        flag.get_long().is_some_and(|long| long == key || Some(long) == plural)
    };
    let keys: Vec<_> = flags().filter_map(Arg::get_long).collect();
    flags().find(is_named).ok_or(format!("no setting `{key}`; choose from {}", keys.join(", ")))
}

fn as_flags(flag: &Arg, value: &Value) -> Option<Vec<String>> {
    let long = flag.get_long()?;
    let text = |value: &Value| match value {
        Value::String(text) => Some(text.clone()),
        Value::Integer(_) | Value::Float(_) => Some(value.to_string()),
        _ => None,
    };
    let values = match value {
        Value::Boolean(is_set) if !flag.get_action().takes_values() => {
            return Some(is_set.then(|| format!("--{long}")).into_iter().collect());
        }
        Value::Array(values) => values.iter().map(text).collect::<Option<_>>()?,
        Value::Table(pairs) => {
            let pair = |(key, value)| Some(format!("{key}={}", text(value)?));
            pairs.iter().map(pair).collect::<Option<_>>()?
        }
        value => vec![text(value)?],
    };
    Some(values.iter().map(|value| format!("--{long}={value}")).collect())
}

#[cfg(test)]
mod tests {
    use super::super::Arguments;
    use super::*;

    fn with_file(text: &str, flags: &[&str]) -> Result<Arguments, String> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, text).unwrap();
        let start = ["fog-node".into(), "--config".into(), file.path().into()];
        let arguments = start.into_iter().chain(flags.iter().map(OsString::from));
        try_parse(arguments.collect()).map_err(|error| error.to_string())
    }

    #[test]
    fn the_file_gives_what_the_flags_do_not() {
        let text = r#"
            name = "gate"
            data = "/var/lib/fogcep"
            parent = "http://file:1"
            backups = ["http://a:1/", "b:2"]
            insecure = true
            labels = { site = "north", floor = 3 }
        "#;
        let arguments = with_file(text, &["--parent", "http://flag:1"]).unwrap();
        assert_eq!(arguments.parent, "http://flag:1");
        assert_eq!(arguments.backup, ["http://a:1", "http://b:2"]);
        assert_eq!(arguments.options.check(), Ok(()));
        let settings = arguments.options.settings(&arguments.name, None);
        assert_eq!((&*settings.labels["site"], &*settings.labels["floor"]), ("north", "3"));
    }

    #[test]
    fn mistakes_in_the_file_are_named() {
        for (text, expected) in [
            ("parnet = 'http://a:1'", "no setting `parnet`; choose from name, parent"),
            ("memory = 'lots'", "`memory`: invalid value 'lots'"),
            ("name = true", "`name` has the wrong type"),
            ("name = ['a', 'b']", "cannot be used multiple times"),
            ("name = 'cloud'", "the coordinator's name"),
            ("name = ", "line 1"),
        ] {
            let error = with_file(text, &[]).err().unwrap();
            assert!(error.contains(expected), "{error}");
        }
    }
}
