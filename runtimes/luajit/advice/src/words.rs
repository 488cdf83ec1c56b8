pub use vmscope_advice::{counted, listed};

/// As a finding carries them.
pub fn settings(parameters: &[(&str, u64)]) -> Vec<String> {
    parameters.iter().map(|(name, value)| format!("{name}={value}")).collect()
}

/// Both ways to set parameters of the JIT.
pub fn setting(parameters: &[(&str, u64)]) -> String {
    let pairs = || settings(parameters).into_iter();
    let arguments: Vec<_> = pairs().map(|pair| format!("\"{pair}\"")).collect();
    let options: Vec<_> = pairs().map(|pair| format!("-O{pair}")).collect();
    format!(
        "`jit.opt.start({})` at start-up, or `luajit {}`",
        arguments.join(", "),
        options.join(" ")
    )
}
