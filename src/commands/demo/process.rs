//! A node as a child process.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, bail};

use crate::client::Client;

const START_TIMEOUT: Duration = Duration::from_secs(20);

/// Dropping a process kills it. The child also ends when its standard input closes, so it never
/// outlives the demo.
pub(super) struct Process {
    child: Child,
    pub(super) name: String,
    folder: PathBuf,
    arguments: Vec<String>,
    pub(super) url: String,
}

impl Process {
    /// Runs this very program with `arguments`, and waits until it listens.
    pub(super) fn start(folder: &Path, name: &str, arguments: &[&str]) -> anyhow::Result<Self> {
        let arguments = arguments.iter().map(ToString::to_string).collect();
        Self::start_on("127.0.0.1:0", folder, name, arguments)
    }

    fn start_on(
        listen: &str,
        folder: &Path,
        name: &str,
        arguments: Vec<String>,
    ) -> anyhow::Result<Self> {
        let log = folder.join(format!("{name}.log"));
        let mut command = Command::new(std::env::current_exe()?);
        command.args(&arguments).arg("--data").arg(folder.join(name));
        command.args(["--listen", listen, "--insecure", "--exit-with-stdin"]);
        // The settings of a real node on this machine must not reach these.
        let variables = std::env::vars_os().map(|(variable, _)| variable);
        for variable in variables.filter(|name| name.as_encoded_bytes().starts_with(b"FOGCEP_")) {
            command.env_remove(variable);
        }
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(File::create(&log)?);
        let child = command.spawn().with_context(|| format!("cannot start `{name}`"))?;
        let mut process =
            Self { child, name: name.into(), folder: folder.into(), arguments, url: String::new() };
        let began = Instant::now();
        loop {
            let has_failed = process.child.try_wait()?.is_some() || began.elapsed() > START_TIMEOUT;
            let said = fs::read_to_string(&log)?;
            let rest = said.split_once("listening on ").and_then(|(_, rest)| rest.split_once('\n'));
            if let Some((url, _)) = rest {
                process.url = url.into();
                return Ok(process);
            } else if has_failed {
                bail!("`{name}` did not start: {}", said.trim());
            }
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    pub(super) fn client(&self) -> Client {
        Client::new(&self.url)
    }

    /// For each of those names, the sum of its samples in the node's metrics.
    pub(super) fn metrics<const N: usize>(&self, names: [&str; N]) -> anyhow::Result<[u64; N]> {
        let text = String::from_utf8(self.client().get_bytes("/metrics")?)?;
        Ok(names.map(|name| {
            let samples = text.lines().filter(|line| line.starts_with(&format!("fogcep_{name}{{")));
            samples.filter_map(|line| line.rsplit(' ').next()?.parse::<u64>().ok()).sum()
        }))
    }

    /// Starts the node again on its folder and its port, unless it is running.
    pub(super) fn revive(&mut self) -> anyhow::Result<()> {
        if self.child.try_wait()?.is_some() {
            let listen = self.url.trim_start_matches("http://");
            *self = Self::start_on(listen, &self.folder, &self.name, self.arguments.clone())?;
        }
        Ok(())
    }

    /// Kills the node with SIGKILL.
    pub(super) fn kill(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}
