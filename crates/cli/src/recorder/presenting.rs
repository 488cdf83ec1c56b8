//! What the user sees of a recording that has just been saved.

use std::path::Path;
use std::process::Command;

use vmscope_target::spawn;

use crate::error;

pub fn present(path: &Path, is_quiet: bool, opens: bool) {
    if !is_quiet && let Err(cause) = crate::reading::print_summary(path) {
        error::warn(format!("saved {}, but {cause:#}", path.display()));
    }
    if opens {
        // A process of its own, so that the browser gets signals as vmscope's parent left them.
        let opened = std::env::current_exe().and_then(|vmscope| {
            let mut view = Command::new(vmscope);
            view.args(["view", "--"]).arg(path).stdout(std::io::stderr());
            spawn::as_inherited(&mut view).status()
        });
        if let Err(cause) = opened {
            error::warn(format!("cannot open the report: {cause}"));
        }
    }
}
