//! Where a broker is.

use std::fmt;
use std::str::FromStr;

use http::uri::Authority;
use percent_encoding::percent_decode_str;

const DEFAULT_PORT: u16 = 1883;

/// A broker's address and login, from `mqtt://[USER[:PASSWORD]@]HOST[:PORT]`. It prints without
/// the login.
#[derive(Clone, PartialEq)]
pub struct Broker {
    pub(super) host_and_port: String,
    pub(super) login: Option<(String, String)>,
}

/// Why a text is not a [`Broker`].
#[derive(Debug, thiserror::Error)]
#[error("{0}; write mqtt://[USER[:PASSWORD]@]HOST[:PORT]")]
pub struct BadAddress(&'static str);

impl FromStr for Broker {
    type Err = BadAddress;

    fn from_str(url: &str) -> Result<Self, BadAddress> {
        let rest = match url.split_once("://") {
            Some(("mqtt" | "tcp", rest)) => rest,
            Some(_) => return Err(BadAddress("only plain MQTT over TCP is supported")),
            None => url,
        };
        let (login, place) = rest.rsplit_once('@').map_or((None, rest), |(l, p)| (Some(l), p));
        let place = place.trim_end_matches('/');
        let authority = Authority::from_str(place).ok().filter(|place| !place.host().is_empty());
        let authority = authority.ok_or(BadAddress("the broker's host is not valid"))?;
        let port = match authority.port_u16() {
            None if authority.host() == place => DEFAULT_PORT,
            port => port.ok_or(BadAddress("the broker's port is not a number below 65536"))?,
        };
        let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let login = login.map(|login| login.split_once(':').unwrap_or((login, "")));
        Ok(Self {
            host_and_port: format!("{}:{port}", authority.host()),
            login: login.map(|(user, password)| (decode(user), decode(password))),
        })
    }
}

impl fmt::Display for Broker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "mqtt://{}", self.host_and_port)
    }
}

impl fmt::Debug for Broker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[test]
fn addresses_keep_their_login_to_themselves() {
    let broker: Broker = "mqtt://gate:p%40ss:word@[::1]:1884/".parse().unwrap();
    assert_eq!(broker.login, Some(("gate".into(), "p@ss:word".into())));
    assert_eq!(format!("{broker:?}"), "mqtt://[::1]:1884");
    assert_eq!("localhost".parse::<Broker>().unwrap().to_string(), "mqtt://localhost:1883");
    for bad in ["", "mqtts://host", "mqtt://host:70000", "mqtt://host/topic", "mqtt://:1883"] {
        assert!(bad.parse::<Broker>().is_err(), "{bad}");
    }
}
