use std::process::Command;

use crate::Source::*;
use crate::{Source, Tool};

const fn row(name: &'static str, file: &'static str, source: Source) -> Tool {
    Tool { name, file, source }
}

/// Everything that tests and linters need: a name, a file that proves it is there, and its source.
#[rustfmt::skip]
pub const TOOLS: &[Tool] = &[
    row("luajit-debian", "usr/bin/luajit", Unpacked(&["luajit", "libluajit-5.1-2", "libluajit-5.1-common"])),
    row("luajit", "bin/luajit", Conda(&["luajit"])),
    row("luajit-openresty", "bin/luajit", Conda(&["luajit-openresty"])),
    row("nvim", "bin/nvim", Conda(&["nvim"])),
    row("nginx", "usr/sbin/nginx", Unpacked(&["nginx", "libnginx-mod-http-lua", "libnginx-mod-http-ndk", "lua-resty-core", "lua-resty-lrucache", "libluajit2-5.1-2", "libpcre3"])),
    row("wrk", "usr/bin/wrk", Unpacked(&["wrk", "libluajit2-5.1-2"])),
    row("tarantool", "usr/bin/tarantool", Unpacked(&["tarantool", "libunwind8", "libyaml-0-2", "libreadline8", "libgomp1", "libicu72"])),
    row("libcurl", concat!("/usr/lib/", multiarch!(), "/libcurl.so.4"), System(&["libcurl4"])),
    row("musl-gcc", "musl-gcc", System(&["musl-tools"])),
    row("puc-lua", "usr/bin/lua5.1", Unpacked(&["lua5.1"])),
    row("luacheck", "/usr/bin/luacheck", System(&["lua-check"])),
    row("lua-language-server", "bin/lua-language-server", Conda(&["lua-language-server=3.17"])),
    row("penlight", "/usr/share/lua/5.1/pl", System(&["lua-penlight"])),
    row("cjson", concat!("/usr/lib/", multiarch!(), "/lua/5.1/cjson.so"), System(&["lua-cjson"])),
    row("dkjson", "/usr/share/lua/5.1/dkjson.lua", System(&["lua-dkjson"])),

    row("otp25", "erl", System(&["erlang-nox", "erlang-dev"])),
    row("otp28", "bin/erl", Conda(&["erlang=28"])),
    row("otp29", "bin/erl", Conda(&["erlang=29"])),
    row("elixir", "elixir", System(&["elixir"])),
    // Debian's is from before Mix pruned the code path.
    row("elixir-1.19", "bin/elixir", Conda(&["elixir=1.19", "erlang=28"])),
    row("rebar3", "rebar3", System(&["rebar3"])),

    row("chromium", "chromium", System(&["chromium"])),
    row("firefox", "firefox-esr", System(&["firefox-esr"])),
    row("node", "node", System(&["nodejs"])),
    row("npm", "npm", System(&["npm"])),
    row("viewer", "node_modules/.bin/tsc", NpmProject("viewer")),
    row("tmux", "tmux", System(&["tmux"])),
    row("openssl", "openssl", System(&["openssl"])),
    row("curl", "curl", System(&["curl"])),

    // Later versions of Go compile pprof on its first use, which takes a minute.
    row("pprof", "go/pkg/tool/linux_amd64/pprof", Conda(&["go-nocgo<1.25"])),
    row("callgrind_annotate", "callgrind_annotate", System(&["valgrind"])),
    row("speedscope", "node_modules/speedscope/dist/release/index.html", Npm(&["speedscope@1.24"])),
    row("ajv", "node_modules/.bin/ajv", Npm(&["ajv-cli@5"])),

    row("rust-aarch64", "bin/cargo", Conda(&["rust=1.94.0", "rust-std-aarch64-unknown-linux-gnu=1.94.0"])),
    row("cbindgen", "cbindgen", System(&["cbindgen-web"])),
    row("python", "bin/python", Python(&["ruff==0.14.*", "mypy==1.18.*"])),
    row("zexus-1", "bin/python", Python(&["zexus==1.6.2", "pytest==9.*"])),
    row("zexus-2", "bin/python", Python(&["zexus==2.0.0", "pytest==9.*"])),
];

/// What only benchmarks and packaging need. They install it when they do.
#[rustfmt::skip]
pub const PEERS: &[Tool] = &[
    row("inferno", "bin/inferno-flamegraph", Cargo(&["inferno@^0.12", "--bin", "inferno-flamegraph"])),
    row("packaging", "bin/python", Python(&["maturin>=1.8,<2", "wheel>=0.45"])),
    row("glibc-2.28", "x86_64-conda-linux-gnu/sysroot", Conda(&["sysroot_linux-64=2.28"])),
    row("glibc-2.28-aarch64", "aarch64-conda-linux-gnu/sysroot", Conda(&["sysroot_linux-aarch64=2.28"])),
    // Debian's needs glibc 2.35. This one loads on 2.28.
    row("libgcc", "lib/libgcc_s.so.1", Conda(&["libgcc"])),
    // conda-forge has no standard library for musl, so that is built from its source.
    row("rust-musl", "bin/cargo", Conda(&["rust=1.94.0", "rust-src=1.94.0"])),
    row("rust-macos", "bin/cargo", Conda(&["rust=1.94.0", "rust-std-aarch64-apple-darwin=1.94.0"])),
    row("zig", "bin/zig", Conda(&["zig=0.14.1"])),
    row("busybox", "bin/busybox", Unpacked(&["busybox-static"])),
];

/// What building for aarch64 and emulating it need. `cargo xtask emulate` installs it.
#[rustfmt::skip]
pub const AARCH64: &[Tool] = &[
    row("gcc-aarch64", "aarch64-linux-gnu-gcc", System(&["gcc-aarch64-linux-gnu", "libc6-dev-arm64-cross"])),
    row("qemu", "usr/bin/qemu-system-aarch64", Completed(&["qemu-system-arm", "cpio"])),
    row("arm64-root", "bin/busybox", Arm64Root(&[
        "linux-image-arm64", "busybox-static", "base-files", "base-passwd", "bash", "coreutils", "dash", "findutils", "grep", "gzip",
        "libc-bin", "procps", "sed", "tar", "util-linux", "gcc", "libc6-dev", "gdb-minimal", "python3", "tmux",
        "lua-check", "lua-penlight", "lua-cjson", "lua-dkjson", "libcurl4", "erlang-nox", "erlang-dev", "elixir",
    ])),
    row("otp27", "bin/erl", Unpacked(&[
        "erlang-base", "erlang-crypto", "erlang-eunit", "erlang-syntax-tools", "erlang-xmerl", "libc6", "libcap2", "libgcc-s1", "libssl3t64", "libstdc++6",
        "libsystemd0", "libtinfo6", "libzstd1", "zlib1g",
    ])),
    row("patchelf", "usr/bin/patchelf", Unpacked(&["patchelf"])),
    // conda-forge's LuaJITs are for x86-64, so this is OpenResty's in the emulated system.
    row("luajit2", "usr/bin/luajit", Unpacked(&["luajit2", "libluajit2-5.1-2", "libluajit2-5.1-common"])),
];

/// The row of [`TOOLS`], [`PEERS`] or [`AARCH64`] with this name.
pub fn tool(name: &str) -> &'static Tool {
    let found = TOOLS.iter().chain(PEERS).chain(AARCH64).find(|tool| tool.name == name);
    found.unwrap_or_else(|| panic!("{name} is not listed in crates/testkit/src/table.rs"))
}

/// Runs a tool's main program.
pub fn command(name: &str) -> Command {
    let tool = tool(name);
    tool.command_for(&tool.path())
}
