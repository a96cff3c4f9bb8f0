//! Passwords and tokens, which settings name but never hold.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::de::Error as _;
use serde::{Deserialize, Deserializer};

const HOW_TO_WRITE: &str = r#"write a secret as { env = "VARIABLE" } or { file = "PATH" }"#;

/// A text that never prints. Settings give it as `{ env = "VARIABLE" }` or `{ file = "PATH" }`,
/// and it is read when they are.
#[derive(Clone, PartialEq)]
pub(crate) struct Secret(String);

impl Secret {
    /// The value of an environment variable.
    pub(crate) fn from_env(variable: &str) -> Result<Self, String> {
        let text = std::env::var_os(variable).ok_or("it is not set");
        let text = text.and_then(|text| text.into_string().map_err(|_| "it is not UTF-8"));
        Self::found(text.map_err(String::from), format!("the variable {variable}"))
    }

    /// The content of a file, without the line ending that editors add.
    pub(crate) fn from_file(path: &Path) -> Result<Self, String> {
        let text = fogcep_text::read_file(path).map_err(|error| error.to_string());
        let text = text.map(|text| text.trim_end_matches(['\r', '\n']).to_owned());
        Self::found(text, path.display().to_string())
    }

    /// An error names the place of the secret, and never its content.
    fn found(text: Result<String, String>, place: String) -> Result<Self, String> {
        match text {
            Ok(text) if text.is_empty() => Err("it is empty".into()),
            text => text.map(Self),
        }
        .map_err(|cause| format!("cannot read a secret from {place}: {cause}"))
    }

    /// The text itself, for the one place that sends it.
    pub(crate) fn expose(&self) -> &str {
        &self.0
    }
}

impl From<String> for Secret {
    fn from(text: String) -> Self {
        Self(text)
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<secret>")
    }
}

impl<'de> Deserialize<'de> for Secret {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(rename_all = "lowercase")]
        enum Source {
            Env(String),
            File(PathBuf),
        }
        // Serde's own message would quote a secret that was written in place.
        match Source::deserialize(deserializer).map_err(|_| D::Error::custom(HOW_TO_WRITE))? {
            Source::Env(variable) => Self::from_env(&variable),
            Source::File(path) => Self::from_file(&path),
        }
        .map_err(D::Error::custom)
    }
}

#[test]
fn a_secret_is_read_from_its_place_and_never_printed() {
    let read = |json| serde_json::from_value::<Secret>(json).map_err(|error| error.to_string());
    let file = tempfile::NamedTempFile::new().unwrap();
    let from_file = serde_json::json!({ "file": file.path() });
    assert!(read(from_file.clone()).unwrap_err().ends_with("it is empty"));
    std::fs::write(&file, " hunter2\r\n").unwrap();
    let secret = read(from_file).unwrap();
    assert_eq!((secret.expose(), &*format!("{secret:?}")), (" hunter2", "<secret>"));

    let from_env = |variable| read(serde_json::json!({ "env": variable }));
    assert_eq!(from_env("PATH").unwrap().expose(), std::env::var("PATH").unwrap());
    assert!(from_env("NO_SUCH_VARIABLE").unwrap_err().contains("NO_SUCH_VARIABLE: it is not set"));
    assert_eq!(read("hunter2".into()).unwrap_err(), HOW_TO_WRITE);
}
