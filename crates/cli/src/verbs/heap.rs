use std::process::ExitCode;

pub use crate::options::CensusOptions as Args;

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    #[cfg(can_record)]
    return crate::recorder::census::take(&args);
    #[cfg(not(can_record))]
    return crate::target::unsupported();
}
