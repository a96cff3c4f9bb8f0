//! A network namespace for each node, joined by a bridge in one more, where the test itself runs.
//! Nothing on the machine's own network is touched.

use std::process::Command;

/// Set for the copy of the test that runs in the hub. It holds the prefix of the namespaces' names.
const INSIDE: &str = "FOGCEP_TEST_NAMESPACES";
const HOSTS: [&str; 5] = ["hub", "cloud", "relay", "east", "west"];

pub(crate) struct Network {
    prefix: String,
}

/// What passed between two hosts, in both directions, with IP's headers.
pub(crate) struct Counted {
    pub(crate) all: Counter,
    /// The same, without TCP's bare acknowledgements.
    pub(crate) with_data: Counter,
}

#[derive(Debug)]
pub(crate) struct Counter {
    pub(crate) packets: u64,
    pub(crate) bytes: u64,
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

    /// Drops all traffic between `host` and `peers`, in both directions.
    pub(crate) fn cut(&self, host: &str, peers: &[&str]) {
        self.deafen(host, peers);
        peers.iter().for_each(|peer| self.deafen(peer, &[host]));
    }

    /// Limits what `host` sends, behind a queue of a second.
    pub(crate) fn throttle(&self, host: &str, rate: &str) {
        let own = self.namespace(host);
        run(&format!("tc -n {own} qdisc add dev eth0 root tbf rate {rate} burst 4kb latency 1s"));
    }

    /// From now on the kernel counts what passes between `host` and `peer`.
    pub(crate) fn count(&self, host: &str, peer: &str) {
        let (nft, peer) = (format!("{} nft add", self.inside(host).join(" ")), self.address(peer));
        run(&format!("{nft} table ip tally"));
        run(&format!("{nft} counter ip tally every"));
        run(&format!("{nft} counter ip tally filled"));
        for (hook, side) in [("input", "saddr"), ("output", "daddr")] {
            run(&format!("{nft} chain ip tally {hook} {{ type filter hook {hook} priority 0 ; }}"));
            let rule = format!("{nft} rule ip tally {hook} ip {side} {peer} ip protocol tcp");
            run(&format!("{rule} counter name every"));
            run(&format!("{rule} ip length > 80 counter name filled"));
        }
    }

    /// What the kernel has counted since the last call.
    pub(crate) fn take_count(&self, host: &str) -> Counted {
        let [all, with_data] = ["every", "filled"].map(|name| {
            let nft = format!("{} nft --json", self.inside(host).join(" "));
            let listed = super::json_lines(&run(&format!("{nft} reset counter ip tally {name}")));
            let count = |unit: &str| listed[0]["nftables"][1]["counter"][unit].as_u64().unwrap();
            Counter { packets: count("packets"), bytes: count("bytes") }
        });
        Counted { all, with_data }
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
fn run(line: &str) -> String {
    let mut words = line.split(' ');
    let output = Command::new(words.next().unwrap()).args(words).output().expect(line);
    assert!(output.status.success(), "{line}: {}", super::text(&output.stderr));
    super::text(&output.stdout)
}
