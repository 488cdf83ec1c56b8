/// The releases of OTP that tests run on, as the names of tools.
#[cfg(not(target_arch = "aarch64"))]
pub const OTP_RELEASES: [&str; 3] = ["otp25", "otp28", "otp29"];
/// Those of Debian 12 and 13. conda-forge's are for x86-64.
#[cfg(target_arch = "aarch64")]
pub const OTP_RELEASES: [&str; 2] = ["otp25", "otp27"];

/// For a test that asks for a recent release, the newest one where that is missing for this
/// processor. Any other tool's name stays as it is.
pub fn nearest_otp(name: &str) -> &str {
    let is_missing = name.starts_with("otp") && !OTP_RELEASES.contains(&name);
    if is_missing { OTP_RELEASES[OTP_RELEASES.len() - 1] } else { name }
}
