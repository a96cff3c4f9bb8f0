//! HTTP proxies, through which links and commands are tunnelled with `CONNECT`.

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use http::{Request, Uri, header};
use http_body_util::Full;
use hyper::client::conn::http1;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use hyper_util::rt::TokioIo;
use tower::BoxError;
use url::Url;

use super::explained;
use super::socket::{Socket, bare, connect};

/// A proxy, and the hosts that are dialled without it.
#[derive(Clone)]
pub struct Proxy {
    server: Intercept,
    matcher: Arc<Matcher>,
}

impl Proxy {
    /// The proxy of `--proxy`, or else that of `HTTPS_PROXY`, which is not used for loopback. Both
    /// heed `NO_PROXY`.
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
        // The URL may hold a password, so the message does not quote it.
        let mistake = || format!("{source}: write http://[USER:PASSWORD@]HOST:PORT");
        Self::parse(&url, &exempt).map(Some).ok_or_else(mistake)
    }

    fn parse(url: &str, exempt: &str) -> Option<Self> {
        let scheme = if url.contains("://") { "" } else { "http://" };
        let url =
            Url::parse(&format!("{scheme}{url}")).ok().filter(|url| url.scheme() == "http")?;
        // The matcher's own `*` covers names but no addresses, and it knows no `*.example`.
        let exempt = exempt.split([',', ' ']).map(|entry| match entry {
            "*" => "*,0.0.0.0/0,::/0",
            entry => bare(entry.trim_start_matches('*')),
        });
        let matcher = |exempt: &str| Matcher::builder().all(url.as_str()).no(exempt).build();
        Some(Self {
            server: matcher("").intercept(&Uri::from_static("https://any"))?,
            matcher: Arc::new(matcher(&Vec::from_iter(exempt).join(","))),
        })
    }

    /// Whether the server of `url` is to be reached through this proxy.
    pub fn serves(&self, url: &Uri) -> bool {
        self.matcher.intercept(url).is_some()
    }

    /// Opens a connection to `host`, whose name the proxy looks up. An error names the proxy.
    pub async fn tunnel(&self, host: &str, port: u16) -> io::Result<Box<dyn Socket>> {
        let failed = |error: BoxError| io::Error::other(format!("{self}: {}", explained(&*error)));
        self.ask_for_tunnel(&format!("{host}:{port}")).await.map_err(failed)
    }

    /// hyper-util's `Tunnel` would hide the status of a refusal, which tells a user what to mend.
    async fn ask_for_tunnel(&self, target: &str) -> Result<Box<dyn Socket>, BoxError> {
        let (host, port) = self.address();
        let socket = TokioIo::new(connect(host, port).await?);
        let (mut sender, connection) =
            http1::Builder::new().title_case_headers(true).handshake(socket).await?;
        tokio::spawn(connection.with_upgrades());
        let mut request = Request::connect(target).header(header::HOST, target);
        if let Some(login) = self.server.basic_auth() {
            request = request.header(header::PROXY_AUTHORIZATION, login);
        }
        let answer = sender.send_request(request.body(Full::<Bytes>::default())?).await?;
        match answer.status().as_u16() {
            200..300 => Ok(Box::new(TokioIo::new(hyper::upgrade::on(answer).await?))),
            407 => Err("it wants a right USER:PASSWORD@ in its URL (407)".into()),
            status => Err(format!("it refused the tunnel with status {status}").into()),
        }
    }

    fn address(&self) -> (&str, u16) {
        let url = self.server.uri();
        (url.host().unwrap_or_default(), url.port_u16().unwrap_or(80))
    }
}

impl std::fmt::Display for Proxy {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (host, port) = self.address();
        write!(f, "the proxy {host}:{port}")
    }
}

#[test]
fn a_proxy_is_parsed_and_passes_over_exempt_hosts() {
    let serves = |proxy: &Proxy, host| proxy.serves(&format!("https://{host}").parse().unwrap());
    let exempt = "Plant.example, .lan,10.0.0.0/8,192.168.0.7,fd00::/8 *.corp";
    let proxy = Proxy::parse("http://me:p%40ss@proxy:3128/", exempt).unwrap();
    assert_eq!(proxy.to_string(), "the proxy proxy:3128");
    let raw = Proxy::parse("me:p@ss@proxy", "").unwrap();
    for login in [&proxy, &raw].map(|proxy| proxy.server.basic_auth()) {
        assert_eq!(login.unwrap(), "Basic bWU6cEBzcw==");
    }
    for host in [
        "plant.example",
        "a.PLANT.example",
        "a.lan",
        "10.9.8.7",
        "192.168.0.7",
        "[fd00::1]",
        "a.corp",
    ] {
        assert!(!serves(&proxy, host), "{host}");
    }
    for host in ["implant.example", "plan", "11.0.0.1", "192.168.0.8", "[fe00::1]"] {
        assert!(serves(&proxy, host), "{host}");
    }
    assert!(serves(&Proxy::parse("proxy", "").unwrap(), "any"));
    for host in ["any", "10.0.0.1", "[::1]"] {
        assert!(!serves(&Proxy::parse("proxy:1", "*").unwrap(), host), "{host}");
    }
    for bad in ["socks5://proxy:1", "https://proxy:1", "http://proxy:99999", ""] {
        assert!(Proxy::parse(bad, "").is_none(), "{bad}");
    }
}
