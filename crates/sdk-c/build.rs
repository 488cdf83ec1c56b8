fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::metadata=folder={}", env!("CARGO_MANIFEST_DIR"));
    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|system| system == "macos") {
        // A program would otherwise look for the library in the folder where that was built.
        println!("cargo::rustc-link-arg-cdylib=-install_name");
        println!("cargo::rustc-link-arg-cdylib=@rpath/libvmscope.dylib");
    }
}
