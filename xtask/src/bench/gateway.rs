//! nginx under wrk.

use std::fs;
use std::net::{TcpListener, TcpStream};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use vmscope_testkit::{command, nginx_load_modules, repository, tool};

use super::harness::Bench;
use crate::shell;

/// nginx with one worker, which ends when this is dropped. Its clients join its process group.
pub struct Gateway {
    nginx: Command,
    pub process: std::process::Child,
    address: String,
}

impl Drop for Gateway {
    fn drop(&mut self) {
        let _ = self.signal(Signal::SIGCONT);
        let _ = self.nginx.args(["-s", "quit"]).output().and_then(|_| self.process.wait());
    }
}

impl Gateway {
    /// The files are its settings and its Lua module, in `crates/cli/tests`.
    pub fn start(bench: &Bench, files: [&str; 2], options: Option<&[&str]>) -> Result<Self> {
        let [settings, module] = files.map(|file| repository().join("crates/cli/tests").join(file));
        let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?.to_string();
        let home = &bench.scratch().join(address.replace(':', "-"));
        fs::create_dir(home)?;
        let settings = fs::read_to_string(settings)?
            .replace("ADDRESS", &address)
            .replace("daemon off;", "")
            .replace("log_by_lua_block { gateway.log() }", "");
        fs::write(home.join("nginx.conf"), nginx_load_modules() + &settings)?;
        shell::read(
            Command::new("cp")
                .arg("-r")
                .arg(tool("nginx").folder().join("usr/share/lua/5.1/."))
                .args([&module, home]),
        )?;
        let nginx = || {
            let mut nginx = command("nginx");
            nginx.arg("-p").arg(home).args(["-c", "nginx.conf", "-e", "error.log"]);
            nginx
        };
        let mut server = nginx();
        server.args(["-g", "daemon off;"]);
        let recorded = |options| bench.record_to(&home.join("nginx.vmscope"), options, &server);
        let process = options.map(recorded).unwrap_or(server).process_group(0).spawn()?;
        let gateway = Self { nginx: nginx(), process, address };
        let is_up = |_| {
            std::thread::sleep(Duration::from_millis(20));
            TcpStream::connect(&gateway.address).is_ok()
        };
        ensure!((0..500).any(is_up), "nginx did not start");
        Ok(gateway)
    }

    /// For the server, its recorder and its clients.
    pub fn signal(&self, signal: Signal) -> Result<()> {
        Ok(killpg(Pid::from_raw(self.process.id() as i32), signal)?)
    }

    /// How many requests for a path it answers.
    pub fn load(&self, path: &str, seconds: u32) -> Result<f64> {
        let url = format!("http://{}/{path}", self.address);
        let mut wrk = command("wrk");
        // With few connections, nginx would run dry whenever wrk has to wait for its core.
        wrk.args(["-t1", "-c200", &format!("-d{seconds}s"), &url]);
        let report = shell::read(wrk.process_group(self.process.id() as i32))?;
        ensure!(!report.contains("Non-2xx"), "{report}");
        let line = report.lines().find(|line| line.contains("requests in")).context("no count")?;
        Ok(line.split_whitespace().next().context("no count")?.parse()?)
    }
}
