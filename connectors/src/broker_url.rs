//! A broker's URL: `SCHEME://USER:PASSWORD@HOST:PORT?OPTION=VALUE&…`.
//!
//! The `url` crate reads each host and port. The rest is cut apart here, because a Kafka cluster has
//! several hosts, and a password or a path may hold a `?`, `#` or `+` that stands for itself. Any
//! part of a mistyped URL may be a password, so no error quotes one.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use percent_encoding::percent_decode_str;
use rustls::ClientConfig;

use crate::net::Address;
use crate::{Secret, Tls};

const COMMON_OPTIONS: [&str; 5] = ["password_env", "password_file", "ca", "cert", "key"];

/// Why a text is not a broker's URL, or why a file that it names cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct BadAddress(String);

pub(crate) fn bad(cause: impl ToString) -> BadAddress {
    BadAddress(cause.to_string())
}

#[derive(Clone)]
pub(crate) struct Login {
    pub(crate) user: String,
    pub(crate) password: Option<Secret>,
}

pub(crate) struct BrokerUrl<'a> {
    pub(crate) scheme: Option<&'a str>,
    /// The text between the login and the options.
    pub(crate) hosts: &'a str,
    login: Option<&'a str>,
    options: BTreeMap<&'a str, String>,
}

impl<'a> BrokerUrl<'a> {
    /// `own_options` are the options that this kind of broker has beside those for a password and
    /// TLS.
    pub(crate) fn parse(text: &'a str, own_options: &[&str]) -> Result<Self, BadAddress> {
        let (scheme, rest) = text.split_once("://").map_or((None, text), |(s, r)| (Some(s), r));
        let (login, rest) = rest.rsplit_once('@').map_or((None, rest), |(l, r)| (Some(l), r));
        let (hosts, query) = rest.split_once('?').unwrap_or((rest, ""));
        let known = [own_options, &COMMON_OPTIONS].concat();
        let mut options = BTreeMap::new();
        for option in query.split_terminator('&') {
            let pair = option.split_once('=').filter(|(key, _)| known.contains(key));
            let unknown =
                || bad(format!("an option is KEY=VALUE, for one of {}", known.join(", ")));
            let (key, value) = pair.ok_or_else(unknown)?;
            if options.insert(key, decoded(value)?).is_some() {
                return Err(bad(format!("`{key}` is given twice")));
            }
        }
        Ok(Self { scheme, hosts: hosts.trim_end_matches('/'), login, options })
    }

    pub(crate) fn option(&self, key: &str) -> Option<&str> {
        self.options.get(key).map(String::as_str)
    }

    /// The login, with its password read from the URL, a variable or a file.
    pub(crate) fn login(&self) -> Result<Option<Login>, BadAddress> {
        let (user, written) = match self.login.and_then(|login| login.split_once(':')) {
            Some((user, password)) => (Some(user), Some(password)),
            None => (self.login, None),
        };
        let password = match (written, self.option("password_env"), self.option("password_file")) {
            (None, None, None) => None,
            (Some(written), None, None) => Some(decoded(written)?.into()),
            (None, Some(variable), None) => Some(Secret::from_env(variable).map_err(bad)?),
            (None, None, Some(file)) => Some(Secret::from_file(file.as_ref()).map_err(bad)?),
            _ => return Err(bad("the password is given twice")),
        };
        match user {
            Some(user) => Ok(Some(Login { user: decoded(user)?, password })),
            None if password.is_some() => Err(bad("a password needs a USER@ before the host")),
            None => Ok(None),
        }
    }

    /// The TLS settings if the scheme is `secure_scheme`. This reads the certificate files.
    pub(crate) fn tls(&self, secure_scheme: &str) -> Result<Option<Arc<ClientConfig>>, BadAddress> {
        let [ca, cert, key] = ["ca", "cert", "key"].map(|key| self.option(key).map(PathBuf::from));
        let tls = Tls { ca, cert, key };
        if self.scheme == Some(secure_scheme) {
            Ok(Some(tls.client_config().map_err(bad)?.into()))
        } else if tls == Tls::default() {
            Ok(None)
        } else {
            Err(bad(format!("`ca`, `cert` and `key` are for {secure_scheme}://")))
        }
    }
}

pub(crate) fn host_and_port(text: &str, default_port: u16) -> Result<(String, u16), BadAddress> {
    let Address { host, port } = text.parse().map_err(bad)?;
    Ok((host, port.unwrap_or(default_port)))
}

fn decoded(text: &str) -> Result<String, BadAddress> {
    let decoded = percent_decode_str(text).decode_utf8();
    Ok(decoded.map_err(|_| bad("a percent-encoded part is not UTF-8"))?.into_owned())
}
