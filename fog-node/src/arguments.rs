//! Reads settings from the command line, the environment and the settings file, in that order of
//! rank.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::error::ErrorKind;
use clap::parser::ValueSource;
use clap::{Arg, ArgMatches, Command, Parser};
use toml::Value;

/// What `--help` says of the ways to give a setting.
pub const AFTER_HELP: &str = "Every flag is also a key of the --config file. \
    Flags overrule variables, and variables the file.";

const VARIABLE_PREFIX: &str = "FOGCEP_";
/// The commands that talk to a coordinator read these variables, so a node often inherits them.
const CLIENT_VARIABLES: &[&str] = &["FOGCEP_COORDINATOR", "FOGCEP_TOKEN", "FOGCEP_TOKEN_FILE"];
/// These flags give one setting in two ways, so either of them overrules both keys of the file.
const TOKEN_FLAGS: &[&str] = &["token", "token_file"];

/// Parses a program's arguments, of which one is `--config FILE`. On a mistake it exits with code 2.
pub fn parse<P: Parser>(arguments: Vec<OsString>) -> P {
    try_parse(arguments).unwrap_or_else(|error| error.exit())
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
    let variables = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    let unknown = unknown_variables(variables, &lenient)
        .map_err(|mistake| clap::Error::raw(ErrorKind::UnknownArgument, mistake + "\n"))?;
    arguments.extend(unknown.iter().map(|name| format!("--unknown-variable={name}").into()));
    P::try_parse_from(arguments)
}

/// Refuses a variable that is one typing slip away from a setting's, and returns the other unknown
/// ones. Those only get a warning, since Kubernetes, for one, names variables after services.
fn unknown_variables(
    variables: impl Iterator<Item = String>,
    command: &Command,
) -> Result<Vec<String>, String> {
    let read = command.get_arguments().filter_map(|flag| flag.get_env()?.to_str());
    let known: Vec<_> = read.chain(CLIENT_VARIABLES.iter().copied()).collect();
    let unknown = variables
        .filter(|name| name.starts_with(VARIABLE_PREFIX) && !known.contains(&name.as_str()));
    let judge = |name: String| match known.iter().find(|it| strsim::osa_distance(it, &name) == 1) {
        Some(meant) => Err(format!("no setting reads the variable {name}; did you mean {meant}?")),
        None => Ok(name),
    };
    unknown.map(judge).collect()
}

/// Turns the file's settings into flags, and leaves out those that are already given.
fn from_file(path: &Path, command: &Command, given: &ArgMatches) -> Result<Vec<OsString>, String> {
    let text = fogcep_text::read_file(path).map_err(|error| error.to_string())?;
    let table: toml::Table = text.parse().map_err(|error: toml::de::Error| {
        // The error's own text quotes the line, which may hold a secret.
        let before = text.bytes().take(error.span().map_or(0, |span| span.start));
        format!("line {}: {}", before.filter(|&byte| byte == b'\n').count() + 1, error.message())
    })?;
    let mut arguments = Vec::new();
    for (key, value) in table.iter().filter(|(key, _)| *key != super::sinks::KEY) {
        let flag = flag_for(&key.replace('_', "-"), command)?;
        let flags = as_flags(flag, value).ok_or(format!("`{key}` has the wrong type of value"))?;
        let alone = std::iter::once(command.get_name()).chain(flags.iter().map(String::as_str));
        if let Err(error) = command.clone().try_get_matches_from(alone) {
            let error = error.to_string();
            let cause = error.lines().next().unwrap_or_default().trim_start_matches("error: ");
            return Err(format!("`{key}`: {cause}"));
        }
        if !is_overruled(flag.get_id().as_str(), given) {
            arguments.extend(flags.into_iter().map(OsString::from));
        }
    }
    Ok(arguments)
}

fn is_overruled(id: &str, given: &ArgMatches) -> bool {
    if TOKEN_FLAGS.contains(&id) {
        // Deployments pass an empty variable for a token that they do not have.
        let mut values = TOKEN_FLAGS.iter().filter_map(|id| given.get_raw(id)).flatten();
        return values.any(|value| !value.is_empty());
    }
    given.value_source(id).is_some_and(|source| source != ValueSource::DefaultValue)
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
        assert_eq!(arguments.backup, ["http://a:1", "https://b:2"]);
        assert_eq!(arguments.options.check(&[]), Ok(()));
        let settings = arguments.options.settings(&arguments.name, None);
        assert_eq!((&*settings.labels["site"], &*settings.labels["floor"]), ("north", "3"));
    }

    #[test]
    fn either_flag_for_a_token_overrules_the_file() {
        let node = "name = 'gate'\ndata = 'data'\nparent = 'cloud'";
        for (setting, flag, read) in [
            ("token = 'old'", "--token-file=/no/such", "the token file /no/such"),
            ("token_file = '/no/such'", "--token=new", "--token"),
        ] {
            let arguments = with_file(&format!("{node}\n{setting}"), &[flag]).unwrap();
            assert_eq!(arguments.token.read().unwrap_err().to_string(), read);
        }
    }

    #[test]
    fn a_mistyped_variable_is_refused_and_a_strange_one_is_noted() {
        let judge = |names: &[&str]| {
            unknown_variables(names.iter().map(|&name| name.into()), &super::super::command())
        };
        let names = ["PATH", "FOGCEP_NAME", "FOGCEP_COORDINATOR", "FOGCEP_SERVICE_HOST"];
        assert_eq!(judge(&names).unwrap(), ["FOGCEP_SERVICE_HOST"]);
        assert!(judge(&["FOGCEP_MEMROY"]).unwrap_err().ends_with("did you mean FOGCEP_MEMORY?"));
    }

    #[test]
    fn mistakes_in_the_file_are_named() {
        for (text, expected) in [
            ("parnet = 'http://a:1'", "no setting `parnet`; choose from name, parent"),
            ("memory = 'lots'", "`memory`: invalid value 'lots'"),
            ("name = true", "`name` has the wrong type"),
            ("name = ['a', 'b']", "cannot be used multiple times"),
            ("name = 'cloud'", "the coordinator's name"),
            ("retention = '30'", "`retention`: invalid value '30'"),
            ("log = 'verbose'", "`log`: invalid value 'verbose'"),
            ("log_format = 'xml'", "`log_format`: invalid value 'xml'"),
            ("\nname = ", "line 2"),
        ] {
            let error = with_file(text, &[]).err().unwrap();
            assert!(error.contains(expected), "{error}");
        }
    }
}
