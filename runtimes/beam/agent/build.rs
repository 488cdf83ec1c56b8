fn main() {
    // Rustler exports `nif_init` only from the package that Cargo was asked to build, and this
    // one is always a dependency of the shared library.
    println!("cargo::rustc-env=RUSTLER_PRIMARY_NIF_INIT=1");
    // The expansion of `rustler::nif` names a system that not every compiler knows.
    println!("cargo::rustc-check-cfg=cfg(target_os, values(\"qnx\"))");
    println!("cargo::rerun-if-changed=build.rs");
}
