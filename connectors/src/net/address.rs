//! The host and port of a broker, a webhook or a node.

use std::fmt;
use std::str::FromStr;

use url::{ParseError, Url};

/// `HOST[:PORT]`, as it stands in a URL. No error quotes the text, which may hold a password.
#[derive(Clone)]
pub struct Address {
    /// A name or an IP address. An IPv6 address is in brackets.
    pub host: String,
    /// The port, if one was written.
    pub port: Option<u16>,
}

impl FromStr for Address {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.:[]".contains(c);
        let is_plain = text.chars().all(is_plain) && !text.ends_with(':');
        // Under a scheme that `url` knows, it would rewrite the host and drop a default port.
        match Url::parse(&format!("tcp://{text}")).as_ref().map(|url| (url.host_str(), url.port()))
        {
            Ok((Some(host), port)) if is_plain => Ok(Self { host: host.into(), port }),
            Err(ParseError::InvalidPort) => Err("the port is not a number below 65536"),
            _ => Err("the host is not valid; write HOST[:PORT]"),
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.host)?;
        self.port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}

#[test]
fn an_address_keeps_its_spelling_or_is_refused() {
    for text in ["Plant_7.example", "cloud:443", "cloud:80", "1234", "10.0.0.1:1", "[::1]:7400"] {
        assert_eq!(text.parse::<Address>().unwrap().to_string(), text);
    }
    for bad in ["", ":1", "a:", "a:65536", "::1", "[a]", "a\tb", "a/b", "a#b", "u@a", "{{host}}"] {
        assert!(bad.parse::<Address>().is_err(), "{bad}");
    }
}
