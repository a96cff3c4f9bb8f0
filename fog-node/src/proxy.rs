//! HTTP proxies, through which a link is tunnelled with `CONNECT`.

use std::net::IpAddr;

use anyhow::{Context, bail, ensure};
use axum::http::Uri;
use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::percent_decode_str;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

const MAX_ANSWER_BYTES: usize = 8192;

/// A proxy, and the hosts that are dialled without it.
#[derive(Clone)]
pub struct Proxy {
    /// A name or an address; one of IPv6 is in brackets.
    pub host: String,
    /// 80, unless its URL says otherwise.
    pub port: u16,
    /// A user and a password.
    pub login: Option<(String, String)>,
    exempt: String,
}

impl Proxy {
    /// That of `--proxy`, or else of `HTTPS_PROXY`, which is not used for loopback. Both heed
    /// `NO_PROXY`.
    pub fn choose(flag: Option<&str>) -> Result<Option<Self>, String> {
        let variable = |name: &str| {
            let values = [name.to_lowercase(), name.into()].map(std::env::var);
            values.into_iter().flatten().find(|value| !value.is_empty())
        };
        let exempt = variable("NO_PROXY").unwrap_or_default();
        let (source, url, exempt) = match (flag, variable("HTTPS_PROXY")) {
            (Some(url), _) => ("--proxy", url.into(), exempt),
            (None, Some(url)) => ("HTTPS_PROXY", url, exempt + ",localhost,127.0.0.0/8,::1"),
            (None, None) => return Ok(None),
        };
        // The URL may hold a password, so it is not quoted.
        let mistake = || format!("{source}: write http://[USER:PASSWORD@]HOST:PORT");
        Self::parse(&url, exempt).map(Some).ok_or_else(mistake)
    }

    fn parse(url: &str, exempt: String) -> Option<Self> {
        let url: Uri = url.trim_end_matches('/').parse().ok()?;
        let place = url.authority().filter(|_| matches!(url.scheme_str(), None | Some("http")))?;
        let (login, address) = place.as_str().rsplit_once('@').unwrap_or(("", place.as_str()));
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        Some(Self {
            host: place.host().into(),
            port: if address == place.host() { 80 } else { place.port_u16()? },
            login: (!login.is_empty()).then(|| (decode(user), decode(password))),
            exempt,
        })
    }

    /// Whether that host is to be reached through it.
    pub fn serves(&self, host: &str) -> bool {
        let host = bare(host).to_lowercase();
        !self.exempt.to_lowercase().split([',', ' ']).any(|pattern| matches(pattern, &host))
    }

    /// A connection to that host. The proxy looks its name up.
    pub(super) async fn tunnel(&self, host: &str, port: u16) -> anyhow::Result<TcpStream> {
        let mut request = format!("CONNECT {host}:{port} HTTP/1.1\r\nHost: {host}:{port}\r\n");
        if let Some((user, password)) = &self.login {
            let login = BASE64_STANDARD.encode(format!("{user}:{password}"));
            request += &format!("Proxy-Authorization: Basic {login}\r\n");
        }
        let mut socket = TcpStream::connect((bare(&self.host), self.port)).await?;
        socket.write_all((request + "\r\n").as_bytes()).await?;
        // Byte by byte, so as to take nothing that comes through the tunnel.
        let mut answer = Vec::new();
        while !answer.ends_with(b"\r\n\r\n") {
            ensure!(answer.len() < MAX_ANSWER_BYTES, "its answer has no end");
            answer.push(socket.read_u8().await.ok().context("it hung up")?);
        }
        let answer = String::from_utf8_lossy(&answer);
        match answer.split_whitespace().nth(1).and_then(|status| status.parse().ok()) {
            Some(200..300) => Ok(socket),
            Some(407) => bail!("it wants a right USER:PASSWORD@ in its URL (407)"),
            Some(status @ 100..600u16) => bail!("it refused the tunnel with status {status}"),
            _ => bail!("it does not speak HTTP"),
        }
    }
}

/// A URL's host without the brackets of IPv6.
pub(super) fn bare(host: &str) -> &str {
    host.trim_start_matches('[').trim_end_matches(']')
}

/// An entry of `NO_PROXY` is `*`, a domain with all below it, an address, or a network.
fn matches(pattern: &str, host: &str) -> bool {
    let bits = |text: &str| match bare(text).parse().ok()? {
        IpAddr::V4(address) => Some((u128::from(address.to_bits()), 32u32)),
        IpAddr::V6(address) => Some((address.to_bits(), 128)),
    };
    let (network, prefix) = pattern.split_once('/').unwrap_or((pattern, ""));
    match (bits(network), bits(host)) {
        _ if pattern == "*" => true,
        (Some((network, width)), Some((address, own_width))) => {
            let ignored = width.saturating_sub(prefix.parse().unwrap_or(width));
            width == own_width && (network ^ address).unbounded_shr(ignored) == 0
        }
        (None, None) => {
            let below = host.strip_suffix(pattern.trim_start_matches(['*', '.']));
            below.is_some_and(|below| below.is_empty() || below.ends_with('.'))
        }
        _ => false,
    }
}

#[test]
fn a_proxy_is_parsed_and_passes_over_exempt_hosts() {
    let exempt = "Plant.example, .lan,10.0.0.0/8,192.168.0.7,fd00::/8".into();
    let proxy = Proxy::parse("http://me:p%40ss@proxy:3128/", exempt).unwrap();
    assert_eq!((&*proxy.host, proxy.port), ("proxy", 3128));
    assert_eq!(proxy.login, Some(("me".into(), "p@ss".into())));
    for host in
        ["plant.example", "a.PLANT.example", "a.lan", "10.9.8.7", "192.168.0.7", "[fd00::1]"]
    {
        assert!(!proxy.serves(host), "{host}");
    }
    for host in ["implant.example", "plan", "11.0.0.1", "192.168.0.8", "[fe00::1]"] {
        assert!(proxy.serves(host), "{host}");
    }
    assert!(Proxy::parse("proxy", String::new()).unwrap().serves("any"));
    assert!(!Proxy::parse("proxy:1", "*".into()).unwrap().serves("10.0.0.1"));
    for bad in ["socks5://proxy:1", "https://proxy:1", "http://proxy:99999", ""] {
        assert!(Proxy::parse(bad, String::new()).is_none(), "{bad}");
    }
}
