//! Which of a node's code came with Erlang or Elixir.

use vmscope_beam_decode::{RUNTIME, is_platform};
use vmscope_model::{Dialect, Finding, FunctionId, Profile};

pub struct BeamDialect;

impl Dialect for BeamDialect {
    fn runtime(&self) -> &'static str {
        RUNTIME
    }

    fn findings(&self, profile: &Profile) -> Vec<Finding> {
        vmscope_beam_advice::findings(profile, self)
    }

    fn is_library(&self, profile: &Profile, function: FunctionId) -> bool {
        let application = profile.functions[function].application.as_deref();
        let application = application.or_else(|| application_of(profile.file(function)?));
        application.is_some_and(is_platform)
    }
}

/// For older recordings: `stdlib` for a file in `…/stdlib-4.2/src/`.
fn application_of(path: &str) -> Option<&str> {
    let folder = path.rsplit('/').skip(1).skip_while(|part| *part != "src").nth(1)?;
    let (name, version) = folder.split_once('-')?;
    version.starts_with(|first: char| first.is_ascii_digit()).then_some(name)
}
