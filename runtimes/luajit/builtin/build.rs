//! Builds upstream's `luajit` with its own Makefile, and lays it out beside its `jit.*` modules.

use std::error::Error;
use std::path::PathBuf;
use std::{env, fs};

fn main() -> Result<(), Box<dyn Error + Send + Sync>> {
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let files = out.join("files");
    fs::create_dir_all(files.join("jit"))?;
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::metadata=folder={}", files.display());

    let can_record = env::var("CARGO_CFG_TARGET_OS")? == "linux"
        && ["x86_64", "aarch64"].contains(&&*env::var("CARGO_CFG_TARGET_ARCH")?);
    let linting = env::var_os("CLIPPY_ARGS").is_some();
    if !can_record || linting {
        return Ok(());
    }

    luajit_src::Build::new().debug(false).try_build()?;
    let source = out.join("luajit-build");
    fs::copy(source.join("src/luajit"), files.join("luajit"))?;
    fs::copy(source.join("COPYRIGHT"), files.join("COPYRIGHT"))?;
    for module in fs::read_dir(source.join("src/jit"))? {
        let module = module?;
        if module.path().extension().is_some_and(|extension| extension == "lua") {
            fs::copy(module.path(), files.join("jit").join(module.file_name()))?;
        }
    }
    Ok(())
}
