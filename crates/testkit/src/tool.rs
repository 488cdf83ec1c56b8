use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

/// A row of [`TOOLS`](crate::TOOLS).
#[derive(Debug)]
pub struct Tool {
    pub name: &'static str,
    /// Its main file, from [`Tool::folder`]. A system tool's is absolute, or a name on `PATH`.
    pub file: &'static str,
    pub source: Source,
}

/// Where a tool comes from. The first two go outside the cache.
#[derive(Clone, Copy, Debug)]
pub enum Source {
    /// Debian packages, installed.
    System(&'static [&'static str]),
    /// `npm ci` in this folder of the repository.
    NpmProject(&'static str),
    /// Debian packages, unpacked.
    Unpacked(&'static [&'static str]),
    /// Debian packages, unpacked with those of their dependencies that this system lacks.
    Completed(&'static [&'static str]),
    /// Debian's arm64 packages, unpacked with all their dependencies: the root of a system.
    Arm64Root(&'static [&'static str]),
    /// An environment of conda-forge's packages.
    Conda(&'static [&'static str]),
    /// A virtual environment with these arguments of `pip install`.
    Python(&'static [&'static str]),
    /// A `node_modules` folder with these packages.
    Npm(&'static [&'static str]),
    /// These arguments of `cargo install`.
    Cargo(&'static [&'static str]),
}

/// The root of the repository.
pub fn repository() -> &'static Path {
    let testkit = Path::new(env!("CARGO_MANIFEST_DIR"));
    testkit.ancestors().nth(2).expect("testkit is two folders deep")
}

/// `$VMSCOPE_DEV_CACHE`, or else `~/.cache/vmscope-dev`.
pub fn cache() -> PathBuf {
    env::var_os("VMSCOPE_DEV_CACHE").map_or_else(
        || env::home_dir().expect("HOME or VMSCOPE_DEV_CACHE is set").join(".cache/vmscope-dev"),
        PathBuf::from,
    )
}

/// Looks on `PATH`, and where Debian keeps the servers that are not on a user's `PATH`.
pub fn find_program(name: &str) -> Option<PathBuf> {
    let folders = search_path().into_iter().chain(["/usr/sbin".into()]);
    folders.map(|folder| folder.join(name)).find(|path| path.is_file())
}

fn search_path() -> Vec<PathBuf> {
    env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect()
}

impl Tool {
    /// Where it is installed, unless it is the system's.
    pub fn folder(&self) -> PathBuf {
        match self.source {
            Source::NpmProject(project) => repository().join(project),
            _ => cache().join(self.name),
        }
    }

    /// Its main file, if it is installed.
    pub fn find(&self) -> Option<PathBuf> {
        match self.source {
            Source::System(_) if !self.file.starts_with('/') => find_program(self.file),
            _ => Some(self.folder().join(self.file)).filter(|path| path.exists()),
        }
    }

    /// Its main file.
    pub fn path(&self) -> PathBuf {
        self.find().unwrap_or_else(|| {
            panic!("{} is missing: run cargo xtask test, which installs it", self.name)
        })
    }

    /// Runs a program that lies beside its main one: `erlc`, `mix`, `ruff`.
    pub fn command(&self, program: &str) -> Command {
        self.command_for(&self.path().with_file_name(program))
    }

    /// A cached tool's programs come first on `PATH`, since they start each other by name.
    pub(crate) fn command_for(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        if !matches!(self.source, Source::System(_)) {
            let folders = program.parent().map(Path::to_owned).into_iter().chain(search_path());
            command.env("PATH", env::join_paths(folders).expect("no colon in the cache's path"));
        }
        if matches!(self.source, Source::Unpacked(_) | Source::Completed(_)) {
            let libraries = ["usr/lib", "lib"].map(|it| self.folder().join(it).join(multiarch!()));
            command.env("LD_LIBRARY_PATH", env::join_paths(libraries).expect("no colon"));
        }
        command
    }
}
