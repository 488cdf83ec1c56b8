//! nginx under wrk.

use std::fs;
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use vmscope_testkit::{command, nginx_load_modules, repository, tool};

use super::harness::Bench;
use crate::shell;

/// nginx with one worker, which is stopped when this is dropped.
pub struct Gateway {
    nginx: Command,
    pub process: std::process::Child,
    address: String,
}

impl Drop for Gateway {
    fn drop(&mut self) {
        let _ = self.nginx.args(["-s", "quit"]).output().and_then(|_| self.process.wait());
    }
}

impl Gateway {
    /// The files are its settings and its Lua module, in `crates/cli/tests`.
    pub fn start(bench: &Bench, files: [&str; 2], options: Option<&[&str]>) -> Result<Self> {
        let home = bench.scratch();
        let [settings, module] = files.map(|file| repository().join("crates/cli/tests").join(file));
        let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?.to_string();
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
        let process =
            options.map(|options| bench.record(options, &server)).unwrap_or(server).spawn()?;
        let gateway = Self { nginx: nginx(), process, address };
        let is_up = |_| {
            std::thread::sleep(Duration::from_millis(20));
            TcpStream::connect(&gateway.address).is_ok()
        };
        ensure!((0..500).any(is_up), "nginx did not start");
        Ok(gateway)
    }

    /// How many requests for a path it answers.
    pub fn load(&self, path: &str, seconds: u32) -> Result<f64> {
        let url = format!("http://{}/{path}", self.address);
        let report =
            shell::read(command("wrk").args(["-t1", "-c32", &format!("-d{seconds}s"), &url]))?;
        ensure!(!report.contains("Non-2xx"), "{report}");
        let line = report.lines().find(|line| line.contains("requests in")).context("no count")?;
        Ok(line.split_whitespace().next().context("no count")?.parse()?)
    }
}
