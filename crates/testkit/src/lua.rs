use std::fs;
use std::path::PathBuf;
use std::process::Command;

use crate::tool;

const DEBIAN_MODULES: &str = "/usr/share/lua/5.1";
const DEBIAN_C_MODULES: &str = concat!("/usr/lib/", multiarch!(), "/lua/5.1");

/// Elsewhere, Debian's `luajit2` and the built-in LuaJIT stand in for conda-forge's two.
const HAS_CONDA_BUILDS: bool = cfg!(target_arch = "x86_64");
const STOCK_BUILDS: usize = if HAS_CONDA_BUILDS { 3 } else { 2 };

/// One build of LuaJIT.
#[derive(Clone, Debug)]
pub struct LuaJit {
    /// For the messages of assertions.
    pub name: &'static str,
    pub program: PathBuf,
    /// The folder that holds this build's `jit/*.lua`.
    pub modules: PathBuf,
}

impl LuaJit {
    pub fn debian() -> Self {
        Self::installed("luajit-debian")
    }

    /// conda-forge's `luajit`.
    pub fn upstream() -> Self {
        #[cfg(feature = "built-in")]
        if !HAS_CONDA_BUILDS {
            return Self::built_in();
        }
        Self::installed("luajit")
    }

    /// conda-forge's `luajit-openresty`.
    pub fn openresty() -> Self {
        Self::installed(if HAS_CONDA_BUILDS { "luajit-openresty" } else { "luajit2" })
    }

    /// Every build but vmscope's own.
    pub fn stock() -> [Self; STOCK_BUILDS] {
        let builds = [Self::debian, Self::upstream, Self::openresty];
        std::array::from_fn(|index| builds[if HAS_CONDA_BUILDS { index } else { 2 * index }]())
    }

    /// The build that the `vmscope` binary carries.
    #[cfg(feature = "built-in")]
    pub fn built_in() -> Self {
        let folder = std::path::Path::new(vmscope_luajit_builtin::FOLDER);
        Self { name: "built-in", program: folder.join("luajit"), modules: folder.into() }
    }

    #[cfg(feature = "built-in")]
    pub fn all() -> [Self; STOCK_BUILDS + 1] {
        let mut stock = Self::stock().into_iter();
        std::array::from_fn(|_| stock.next().unwrap_or_else(Self::built_in))
    }

    fn installed(name: &'static str) -> Self {
        let program = tool(name).path();
        let share = program.ancestors().nth(2).expect("PREFIX/bin/luajit").join("share");
        let folders = fs::read_dir(share).into_iter().flatten().flatten();
        let modules = folders.map(|entry| entry.path()).find(|folder| folder.join("jit").is_dir());
        Self { name, program, modules: modules.expect("a LuaJIT has its jit/*.lua") }
    }

    /// Finds this build's `jit.*`, the current folder's modules, luacheck, Penlight and dkjson.
    pub fn lua_path(&self) -> String {
        let own = self.modules.display();
        format!("{own}/?.lua;./?.lua;{DEBIAN_MODULES}/?.lua;{DEBIAN_MODULES}/?/init.lua")
    }

    pub fn lua_cpath(&self) -> String {
        format!("./?.so;{DEBIAN_C_MODULES}/?.so")
    }

    /// The interpreter, with [`LuaJit::lua_path`] and [`LuaJit::lua_cpath`].
    pub fn command(&self) -> Command {
        for library in ["luacheck", "penlight", "dkjson"] {
            tool(library).path();
        }
        let mut command = Command::new(&self.program);
        command.env("LUA_PATH", self.lua_path()).env("LUA_CPATH", self.lua_cpath());
        command.env_remove("LUA_INIT");
        command
    }

    /// The yardstick: luacheck over Penlight's sources. It finds warnings, and so exits with 1.
    pub fn luacheck(&self) -> Command {
        let mut command = self.command();
        command.args(luacheck_arguments());
        command
    }
}

/// The folder of each build's `libluajit-5.1.so.2`, for `LD_LIBRARY_PATH`, after the build's name.
pub fn luajit_libraries() -> [(&'static str, PathBuf); if HAS_CONDA_BUILDS { 4 } else { 2 }] {
    const SYSTEM_LIBRARIES: &str = concat!("usr/lib/", multiarch!());
    let inside = |name, folder| (name, tool(name).folder().join(folder));
    let libraries = [
        inside("luajit-debian", SYSTEM_LIBRARIES),
        #[cfg(target_arch = "x86_64")]
        inside("luajit", "lib"),
        #[cfg(target_arch = "x86_64")]
        inside("luajit-openresty", "lib"),
        ("luajit2", tool("nginx").folder().join(SYSTEM_LIBRARIES)),
    ];
    for (name, folder) in &libraries {
        assert!(folder.join("libluajit-5.1.so.2").exists(), "{name} has no library");
    }
    libraries
}

/// What follows `luajit` and its options in [`LuaJit::luacheck`].
pub fn luacheck_arguments() -> [PathBuf; 5] {
    let [quiet, no_cache, no_config] = ["-q", "--no-cache", "--no-config"].map(PathBuf::from);
    [tool("luacheck").path(), quiet, no_cache, no_config, tool("penlight").path()]
}

/// The first lines of an `nginx.conf` that uses Lua.
pub fn nginx_load_modules() -> String {
    let modules = tool("nginx").folder().join("usr/lib/nginx/modules");
    let line = |name| format!("load_module {}/{name}_module.so;\n", modules.display());
    line("ndk_http") + &line("ngx_http_lua")
}
