//! An installed server, as a process of the test's own.

use std::net::TcpStream;
use std::process::{Child, Command, Stdio};

use crate::harness::eventually;

pub(super) struct Daemon {
    pub(super) port: u16,
    command: Command,
    /// The signal that stops the server.
    signal: &'static str,
    process: Option<Child>,
}

impl Daemon {
    pub(super) fn new(command: Command, port: u16, signal: &'static str) -> Self {
        let mut daemon = Self { port, command, signal, process: None };
        daemon.start();
        daemon
    }

    pub(super) fn start(&mut self) {
        let process = self.command.stderr(Stdio::null()).spawn().expect("it is installed");
        let process = self.process.insert(process);
        eventually("a server to listen", || {
            assert_eq!(
                process.try_wait().unwrap(),
                None,
                "{:?} has ended",
                self.command.get_program()
            );
            TcpStream::connect(("127.0.0.1", self.port)).ok()
        });
    }

    pub(super) fn stop(&mut self) {
        if let Some(mut process) = self.process.take()
            && process.try_wait().unwrap().is_none()
        {
            let kill = format!("kill -{} {}", self.signal, process.id());
            Command::new("sh").args(["-c", &kill]).status().unwrap();
            process.wait().unwrap();
        }
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.stop();
    }
}
