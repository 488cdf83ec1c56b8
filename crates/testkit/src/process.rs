use std::process::Command;

/// Makes `outer` run `inner`: appends its program and arguments, and takes over its environment
/// and folder. `outer` is usually `vmscope record --`.
pub fn wrap<'a>(outer: &'a mut Command, inner: &Command) -> &'a mut Command {
    for (key, value) in inner.get_envs() {
        match value {
            Some(value) => outer.env(key, value),
            None => outer.env_remove(key),
        };
    }
    if let Some(folder) = inner.get_current_dir() {
        outer.current_dir(folder);
    }
    outer.arg(inner.get_program()).args(inner.get_args())
}

/// What a command printed. Panics, with both of its streams, unless it succeeds.
#[track_caller]
pub fn stdout(command: &mut Command) -> String {
    let output = match command.output() {
        Ok(output) => output,
        Err(error) => panic!("cannot start {command:?}: {error}"),
    };
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
    assert!(output.status.success(), "{command:?}: {}\n{stdout}\n{stderr}", output.status);
    stdout.into_owned()
}
