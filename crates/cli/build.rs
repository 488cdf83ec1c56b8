//! Lists what travels inside the binary, since `cargo install` installs only executables.
//!
//! Each row ends in a path in the unpacked bundle. `vmscope install NAME` copies the folder `NAME`.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::hash::{DefaultHasher, Hasher};
use std::path::{Path, PathBuf};
use std::{env, fs};

/// A dependency's shared library, and whether it is wanted where `record` is not supported.
const LIBRARIES: &[(&str, bool, &str)] = &[
    ("vmscope_python", true, "python/vmscope/_native.abi3.so"),
    ("vmscope_beam_apps", true, "erlang/vmscope/priv/vmscope_nif.so"),
    ("vmscope_beam_apps", true, "erlang/otp28/vmscope/priv/vmscope_nif.so"),
    ("vmscope", true, "c/lib/libvmscope.so"),
    ("vmscope_luajit_module", false, "lua/vmscope/libvmscope_luajit.so"),
    ("vmscope_luajit_preload", false, "luajit/libvmscope_luajit_agent.so"),
];

/// A dependency whose build script names a `folder`, and a path inside that.
const FOLDERS: &[(&str, &str, &str)] = &[
    ("PYTHON", "python/vmscope", "python/vmscope"),
    ("ZEXUS", "startup", "python-startup"),
    ("BEAM_APPS", "start.script", "erlang/start.script"),
    ("BEAM_APPS", "compiled/otp25", "erlang"),
    ("BEAM_APPS", "compiled/otp28", "erlang/otp28"),
    ("BEAM_APPS", "vmscope/src", "erlang/vmscope/src"),
    ("BEAM_APPS", "eflambe/src", "erlang/eflambe/src"),
    ("SDK_C", "include", "c/include"),
    ("LUAJIT_MODULE", "lua", "lua"),
    ("LUAJIT_BUILTIN", "", "luajit/builtin"),
];

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;
/// Files by their path in the bundle.
type Bundle = BTreeMap<String, PathBuf>;

fn main() -> Result<()> {
    let can_record = env::var("CARGO_CFG_TARGET_OS")? == "linux"
        && ["x86_64", "aarch64"].contains(&&*env::var("CARGO_CFG_TARGET_ARCH")?);
    println!("cargo::rustc-check-cfg=cfg(can_record)");
    if can_record {
        println!("cargo::rustc-cfg=can_record");
    }
    let mut bundle = Bundle::new();
    // The Lua files are of no use without LuaJIT's agent.
    let is_wanted = |package: &str| can_record || !package.starts_with("LUAJIT");
    for (package, from, to) in FOLDERS.iter().filter(|(package, ..)| is_wanted(package)) {
        let from = Path::new(&env::var(format!("DEP_VMSCOPE_{package}_FOLDER"))?).join(from);
        println!("cargo::rerun-if-changed={}", from.display());
        add(&mut bundle, &from, to)?;
    }
    let mut code = String::from("&[\n");
    for (to, from) in bundle {
        let mut hasher = DefaultHasher::new();
        hasher.write(&fs::read(&from)?);
        writeln!(code, "File::new({to:?}, (include_bytes!({from:?}), {})),", hasher.finish())?;
    }
    for (name, _, to) in LIBRARIES.iter().filter(|(_, portable, _)| can_record || *portable) {
        let ending = match env::var("CARGO_CFG_TARGET_OS")?.as_str() {
            "windows" => ".dll",
            // A VM looks for `.so` there too, but the linker does not.
            "macos" if to.starts_with("c/") => ".dylib",
            _ => ".so",
        };
        let to = to.replace(".so", ending);
        writeln!(code, "File::new({to:?}, vmscope_embed::shared_library!({name})),")?;
    }
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("bundle.rs"), code + "]")?)
}

fn add(bundle: &mut Bundle, from: &Path, to: &str) -> Result<()> {
    if !from.is_dir() {
        bundle.insert(to.to_owned(), from.to_owned());
        return Ok(());
    }
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let name = entry.file_name().into_string().map_err(|_| "a file's name is not UTF-8")?;
        // Interpreters leave caches beside the files that they load.
        if !name.starts_with('.') && name != "__pycache__" {
            add(bundle, &entry.path(), &format!("{to}/{name}"))?;
        }
    }
    Ok(())
}
