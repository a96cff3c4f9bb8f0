//! Links and commands through an HTTP proxy, to port 443.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::thread;

use super::{RULES, await_log, log};
use crate::harness::{FOG_NODE, Fleet, text};

/// No resolver knows this name, so only the proxy leads there.
const CLOUD: &str = "https://cloud.invalid";

/// Gives the address of a proxy that lets `me:p@ss` reach that address as [`CLOUD`].
fn start_proxy(cloud: String) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let cloud = cloud.clone();
            thread::spawn(move || tunnel(&client, &cloud));
        }
    });
    address
}

fn tunnel(mut client: &TcpStream, cloud: &str) -> io::Result<()> {
    let lines = BufReader::new(client).lines().map_while(Result::ok);
    let head = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
    if !head.iter().any(|line| line.ends_with(" bWU6cEBzcw==")) {
        return client.write_all(b"HTTP/1.1 407 Proxy Authentication Required\r\n\r\n");
    } else if head[0] != "CONNECT cloud.invalid:443 HTTP/1.1" {
        return client.write_all(b"HTTP/1.1 403 Forbidden\r\n\r\n");
    }
    let server = TcpStream::connect(cloud)?;
    client.write_all(b"HTTP/1.1 200 Connection established\r\n\r\n")?;
    thread::scope(|scope| {
        for (mut from, mut to) in [(client, &server), (&server, client)] {
            scope.spawn(move || io::copy(&mut from, &mut to).and(to.shutdown(Shutdown::Write)));
        }
    });
    Ok(())
}

#[test]
fn a_proxy_carries_enrolment_links_and_commands() {
    let mut fleet = Fleet::secure(&[]);
    let address = start_proxy(fleet.address("cloud").into());
    let (proxy, token) = (format!("http://me:p%40ss@{address}"), fleet.token(&["--uses", "3"]));
    let (variable, cloud) = (format!("https_proxy={proxy}"), fleet.url("cloud"));
    for (name, setting, flags) in [
        ("flag", "no_proxy=other", &["--parent", CLOUD, "--proxy", &proxy][..]),
        ("variable", &variable, &["--parent", CLOUD]),
        ("exempt", "no_proxy=127.0.0.0/8", &["--parent", &cloud, "--proxy", &proxy]),
    ] {
        let own = ["env", "no_proxy=other", setting, FOG_NODE, "--name", name, "--token", &token];
        fleet.launch(name, [&own, flags, &["--ingest"]].concat());
        fleet.await_state("nodes", name, "up");
    }
    fleet.apply(RULES);
    fleet.post("variable", "air", r#"{"ppm": 7}"#);
    fleet.await_results(1);
    let mut command = fleet.command(&["results", "--coordinator", CLOUD]);
    let output = command.env("https_proxy", &proxy).env("no_proxy", "other").output().unwrap();
    assert!(text(&output.stdout).contains(r#""ppm":7"#), "{}", text(&output.stderr));

    let mut command = fleet.command(&["results", "--coordinator", "https://other.invalid"]);
    let output = command.env("https_proxy", &proxy).env("no_proxy", "other").output().unwrap();
    let refusal = format!("the proxy {address}: it refused the tunnel with status 403");
    assert!(text(&output.stderr).contains(&refusal), "{}", text(&output.stderr));

    fleet.kill("variable");
    let wrong = proxy.replace("p%40ss", "hunter2");
    fleet.start_under("variable", &["env", &format!("FOGCEP_PROXY={wrong}")]);
    await_log(&fleet, "variable", "(407)");
    assert!(!log(&fleet, "variable").contains("hunter2"));
}
