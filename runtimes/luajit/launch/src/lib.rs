//! LuaJIT as a runtime of the command line: how its agent gets into a command.
//!
//! This crate is a part of the `vmscope` binary and has no stable API.
#![forbid(unsafe_code)]

mod tuner;

use std::ffi::{OsStr, OsString};
use std::io::Read;
use std::path::Path;

use vmscope_collect::{Decoder, DropIn, Export, Launch, Request, Runtime, RuntimeError, export};
use vmscope_luajit_advice::LuaJitDialect;
use vmscope_luajit_decode::LuaJitDecoder;
use vmscope_luajit_decode::listing::jdump;
use vmscope_model::{Dialect, Mode};

const AGENT: &str = "luajit/libvmscope_luajit_agent.so";
const BUILT_IN: &str = "luajit/builtin";

pub struct LuaJit;

fn check_capture(request: &Request) -> Result<(), RuntimeError> {
    const LONGEST_PATH: usize = 128;
    let Some(path) = request.capture.as_ref().filter(|it| !it.has_arity()).map(|it| &it.function)
    else {
        return Ok(());
    };
    let is_name = |name: &str| !name.is_empty() && !name.contains([' ', '\t', '\n', '(', '[']);
    let message = if path.len() > LONGEST_PATH || !path.split(['.', ':']).all(is_name) {
        format!("--capture {path:?} names no function")
    } else if request.mode == Mode::Exact {
        format!(
            "--capture {path} has no arity, and calls in Lua cannot be captured with --mode exact"
        )
    } else {
        return Ok(());
    };
    let help = "write a Lua function as its path from a global or a module, as in love.update, and \
                one of the BEAM with its arity, as in lists:sort/1";
    Err(RuntimeError { message, help: help.into() })
}

impl Runtime for LuaJit {
    fn name(&self) -> &'static str {
        "luajit"
    }

    fn title(&self) -> &'static str {
        "LuaJIT 2.1"
    }

    fn decoder(&self) -> Option<Box<dyn Decoder>> {
        Some(Box::<LuaJitDecoder>::default())
    }

    fn dialect(&self) -> Option<&'static dyn Dialect> {
        Some(&LuaJitDialect)
    }

    fn drop_in(&self) -> Option<DropIn> {
        let usage = |folder: &Path| export("LUA_PATH", &format!("{}/?.lua;;", folder.display()));
        Some(DropIn { name: "lua", usage })
    }

    fn exports(&self) -> &'static [Export] {
        &[Export {
            name: "jdump",
            about: "LuaJIT's traces, as `luajit -jdump` prints them",
            write: jdump::write,
        }]
    }

    fn tuner(&self) -> Option<&'static dyn vmscope_collect::Tuner> {
        Some(&tuner::LuaJitTuner)
    }

    fn waiting_option(&self) -> Option<&'static str> {
        Some("--wall")
    }

    fn prepare(&self, launch: &mut Launch<'_>) -> Result<(), RuntimeError> {
        check_capture(launch.request)?;
        launch.preload(AGENT);
        Ok(())
    }

    #[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
    fn follow(&self, job: &vmscope_collect::Following<'_>) -> Option<Result<(), RuntimeError>> {
        Some(vmscope_luajit_remote::follow(job))
    }

    #[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
    fn heap_of_processes(
        &self,
        pids: &[u32],
        request: &vmscope_collect::Request,
        out: &mut vmscope_model::Builder,
    ) -> Option<Result<(), RuntimeError>> {
        Some(vmscope_luajit_remote::take_census(pids, request, out))
    }

    fn interpreter(&self, script: &OsStr, launch: &mut Launch<'_>) -> Option<OsString> {
        if Path::new(script).extension()? != "lua" {
            return None;
        }
        if launch.find_program("luajit".as_ref()).is_some() {
            return Some("luajit".into());
        }
        let folder = launch.files.join(BUILT_IN);
        if launch.get("LUA_PATH").is_none() {
            // Two semicolons in a row stand for the default path.
            launch.set("LUA_PATH", ";");
        }
        launch.prepend("LUA_PATH", folder.join("?.lua"), ";");
        Some(folder.join("luajit").into())
    }

    fn explain_absence(&self, program: &Path) -> Option<String> {
        /// Several times the size of any release of the interpreter.
        const MOST_BYTES: u64 = 4 << 20;
        let mut bytes = Vec::new();
        std::fs::File::open(program).ok()?.take(MOST_BYTES).read_to_end(&mut bytes).ok()?;
        let has = |text: &[u8]| bytes.windows(text.len()).any(|window| window == text);
        (has(b"Lua.org, PUC-Rio") && !has(b"LuaJIT")).then(|| {
            format!(
                "{} is PUC Lua, not LuaJIT. `vmscope record SCRIPT.lua` runs a script on LuaJIT, \
                 also where none is installed",
                program.display()
            )
        })
    }
}
