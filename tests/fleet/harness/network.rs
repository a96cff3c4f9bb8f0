//! A network namespace for each node, joined by a bridge in one more, where the test itself runs.
//! Nothing on the machine's own network is touched.

use std::process::Command;

/// Set for the copy of the test that runs in the hub. It holds the prefix of the namespaces' names.
const INSIDE: &str = "FOGCEP_TEST_NAMESPACES";
const HOSTS: [&str; 5] = ["hub", "cloud", "relay", "east", "west"];

pub(crate) struct Network {
    prefix: String,
}

/// Deletes the namespaces.
struct Cleanup(Network);

impl Network {
    /// Builds the network and runs the calling test again inside it. Only that copy gets `Some`.
    pub(crate) fn enter() -> Option<Self> {
        if let Ok(prefix) = std::env::var(INSIDE) {
            return Some(Self { prefix });
        }
        let test = std::thread::current().name().unwrap().to_owned();
        let prefix = format!("fogcep-{}-{}", std::process::id(), super::free_port());
        let cleanup = Cleanup(Self { prefix });
        let network = &cleanup.0;
        network.build();
        let inside = network.inside("hub");
        let mut again = Command::new(&inside[0]);
        again.args(&inside[1..]).arg(std::env::current_exe().unwrap()).env(INSIDE, &network.prefix);
        let output = again.args(["--ignored", "--nocapture", "--exact", &test]).output().unwrap();
        eprint!("{}", super::text(&output.stderr));
        assert!(super::text(&output.stdout).contains("ok. 1 passed"), "it failed in its namespace");
        None
    }

    fn build(&self) {
        let hub = self.namespace("hub");
        for host in HOSTS {
            let (own, address) = (self.namespace(host), self.address(host));
            run(&format!("ip netns add {own}"));
            if host == "hub" {
                run(&format!("ip -n {hub} link add eth0 type bridge"));
            } else {
                run(&format!("ip -n {hub} link add {host} type veth peer name eth0 netns {own}"));
                run(&format!("ip -n {hub} link set {host} master eth0 up"));
            }
            run(&format!("ip -n {own} address add {address}/24 dev eth0"));
            run(&format!("ip -n {own} link set eth0 up"));
            run(&format!("ip -n {own} link set lo up"));
        }
    }

    fn namespace(&self, host: &str) -> String {
        format!("{}-{host}", self.prefix)
    }

    pub(crate) fn address(&self, host: &str) -> String {
        format!("10.77.0.{}", HOSTS.iter().position(|known| *known == host).unwrap() + 1)
    }

    /// What to put before a command so that it runs on that host.
    pub(crate) fn inside(&self, host: &str) -> Vec<String> {
        vec!["ip".into(), "netns".into(), "exec".into(), self.namespace(host)]
    }

    /// From now on `host` hears nothing from `peers`, and nobody is told.
    pub(crate) fn deafen(&self, host: &str, peers: &[&str]) {
        let nft = format!("{} nft add", self.inside(host).join(" "));
        run(&format!("{nft} table ip cut"));
        run(&format!("{nft} chain ip cut input {{ type filter hook input priority 0 ; }}"));
        for peer in peers {
            run(&format!("{nft} rule ip cut input ip saddr {} drop", self.address(peer)));
        }
    }

    /// In both directions.
    pub(crate) fn cut(&self, host: &str, peers: &[&str]) {
        self.deafen(host, peers);
        peers.iter().for_each(|peer| self.deafen(peer, &[host]));
    }

    /// Limits what `host` sends, behind a queue of a second.
    pub(crate) fn throttle(&self, host: &str, rate: &str) {
        let own = self.namespace(host);
        run(&format!("tc -n {own} qdisc add dev eth0 root tbf rate {rate} burst 4kb latency 1s"));
    }

    pub(crate) fn heal(&self) {
        for host in HOSTS {
            run(&format!("{} nft flush ruleset", self.inside(host).join(" ")));
        }
    }
}

impl Drop for Cleanup {
    fn drop(&mut self) {
        for host in HOSTS {
            _ = Command::new("ip").args(["netns", "delete", &self.0.namespace(host)]).output();
        }
    }
}

#[track_caller]
fn run(line: &str) {
    let mut words = line.split(' ');
    let output = Command::new(words.next().unwrap()).args(words).output().expect(line);
    assert!(output.status.success(), "{line}: {}", super::text(&output.stderr));
}
