//! An MQTT 3.1.1 broker inside this process.

use std::collections::HashMap;
use std::io;
use std::net::{SocketAddr, TcpStream};
use std::thread;
use std::time::Duration;

use rumqttd::{Broker, Config, ConnectionSettings, RouterConfig, ServerSettings};

/// Starts a broker that lives as long as the process, and returns its URL once it listens.
pub(crate) fn start(listen: SocketAddr) -> io::Result<String> {
    let connections = ConnectionSettings {
        connection_timeout_ms: 10_000,
        max_payload_size: 4 << 20,
        max_inflight_count: 100,
        auth: None,
        external_auth: None,
        dynamic_filters: true,
    };
    let name = "broker".to_owned();
    let server = ServerSettings {
        name: name.clone(),
        listen,
        tls: None,
        next_connection_delay_ms: 0,
        connections,
    };
    let router = RouterConfig {
        max_connections: 100,
        max_outgoing_packet_count: 200,
        max_segment_size: 4 << 20,
        max_segment_count: 8,
        ..RouterConfig::default()
    };
    let config = Config { router, v4: Some(HashMap::from([(name, server)])), ..Config::default() };
    thread::spawn(move || Broker::new(config).start().is_ok());
    for _ in 0..1000 {
        if TcpStream::connect(listen).is_ok() {
            return Ok(format!("mqtt://{listen}"));
        }
        thread::sleep(Duration::from_millis(10));
    }
    Err(io::Error::other(format!("the embedded broker does not listen on {listen}")))
}
