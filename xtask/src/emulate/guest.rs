//! Boots the emulated system for one command. It has no network but its loopback, and sees the
//! repository where the host does. What it writes is lost, except in [`shared_folder`].

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};
use vmscope_testkit::{repository, tool};

use super::{TARGET, target_folder, tools};
use crate::{install, shell};

/// Tells an xtask that the other Cargo has started where our own target folder is.
pub const TARGET_FOLDER: &str = "VMSCOPE_TARGET_FOLDER";

/// One more folder of the host's, which the command may write.
pub const EXTRA_FOLDER: &str = "VMSCOPE_GUEST_FOLDER";

/// It signs return addresses and checks branch targets, with a signature that is quick to emulate.
const PROCESSOR: &str = "max,pauth-impdef=on,sve=off";

/// What it takes to mount the host's folders, in the order of loading. A kernel may have some built in.
#[rustfmt::skip]
const MODULES: &[&str] = &["virtio_mmio", "netfs", "fscache", "9pnet", "9pnet_virtio", "9p", "overlay"];

/// The variables that the command inherits start with these.
const INHERITED: &[&str] = &["VMSCOPE_", "RUST_", "PROPTEST_"];

pub fn shared_folder() -> PathBuf {
    target_folder().join("shared")
}

pub fn run(command: &[&str], working_folder: &Path) -> Result<()> {
    ensure!(!command.is_empty(), "name the command to run");
    install::run(&["qemu", "arm64-root"])?;
    tools::install()?;
    let scratch = shared_folder().join(format!(".boot-{}", std::process::id()));
    fs::create_dir_all(&scratch)?;
    let status = boot(&script(command, working_folder, &scratch), &scratch);
    fs::remove_dir_all(scratch)?;
    match status?.trim() {
        "0" => Ok(()),
        status => bail!("{} failed in the emulated system: exit status {status}", command[0]),
    }
}

fn quote(word: impl AsRef<std::ffi::OsStr>) -> String {
    format!("'{}'", word.as_ref().to_string_lossy().replace('\'', r"'\''"))
}

fn script(command: &[&str], working_folder: &Path, scratch: &Path) -> String {
    let inherited = env::vars().filter(|(key, _)| INHERITED.iter().any(|it| key.starts_with(it)));
    let built = target_folder().join(TARGET).join("release");
    let ours = [
        ("VMSCOPE_DEV_CACHE", tools::folder().display().to_string()),
        ("PATH", format!("{}:/usr/bin:/bin:/usr/sbin:/sbin:/busybox", built.display())),
        ("SHARED", shared_folder().display().to_string()),
    ];
    let variables = inherited.chain(ours.map(|(key, value)| (key.into(), value)));
    let exports = variables.map(|(key, value)| format!("export {key}={}\n", quote(value)));
    let words: Vec<_> = command.iter().map(quote).collect();
    let (folder, status) = (quote(working_folder), quote(scratch.join("status")));
    format!("{}cd {folder} && {}\necho $? >{status}\n", String::from_iter(exports), words.join(" "))
}

/// Gives the command's exit status.
fn boot(script: &str, scratch: &Path) -> Result<String> {
    let root = tool("arm64-root").folder();
    let kernel = env::var_os("VMSCOPE_GUEST_KERNEL").map_or(root.clone(), PathBuf::from);
    // Each with whether it may be written. A later one may lie inside an earlier one.
    let mut folders = vec![
        (root.clone(), false),
        (repository().into(), false),
        (target_folder(), false),
        (tools::folder(), false),
        (shared_folder(), true),
    ];
    folders.extend(env::var_os(EXTRA_FOLDER).map(|folder| (folder.into(), true)));
    let mut qemu = vmscope_testkit::command("qemu");
    let processor = env::var("VMSCOPE_GUEST_CPU").unwrap_or(PROCESSOR.into());
    qemu.args(["-M", "virt", "-cpu", &processor, "-m", "3072", "-nic", "none"]);
    match env::var("VMSCOPE_GUEST_CORES") {
        Ok(cores) => qemu.args(["-smp", &cores]),
        // Its clock counts instructions. So the host's load does not show, and a tick can fall
        // on any instruction, not only after a jump.
        Err(_) => qemu.args(["-icount", "shift=1"]),
    };
    qemu.args(["-display", "none", "-monitor", "none", "-serial", "stdio", "-no-reboot"]);
    qemu.args(["-append", "console=ttyAMA0 loglevel=1 panic=-1 mitigations=off"]);
    let mut mounts = String::new();
    for (number, (folder, is_writable)) in folders.iter().enumerate() {
        let (path, access) = (folder.display(), if *is_writable { "off" } else { "on" });
        let how = format!("security_model=none,multidevs=remap,readonly={access}");
        qemu.args(["-fsdev", &format!("local,id=f{number},path={path},{how}")]);
        qemu.args(["-device", &format!("virtio-9p-device,fsdev=f{number},mount_tag=f{number}")]);
        let verb = if *is_writable { "share" } else { "cover" };
        let place = if number == 0 { Path::new("/") } else { folder };
        mounts += &format!("{verb} f{number} {}\n", quote(place));
    }
    let files = [("init", include_str!("init.sh")), ("mounts", &mounts), ("command", script)];
    qemu.arg("-initrd").arg(first_files(&files, &root, &kernel, scratch)?);
    qemu.arg("-kernel").arg(find(&kernel.join("boot"), "vmlinuz-*")?.context("no kernel")?);
    shell::run(qemu.stdin(Stdio::null()))?;
    fs::read_to_string(scratch.join("status")).context("the emulated system ended too early")
}

fn find(folder: &Path, pattern: &str) -> Result<Option<PathBuf>> {
    let found = shell::read(Command::new("find").arg(folder).args(["-name", pattern]))?;
    Ok(found.lines().next().map(PathBuf::from))
}

/// Packs the initramfs.
fn first_files(
    scripts: &[(&str, &str)],
    root: &Path,
    kernel: &Path,
    scratch: &Path,
) -> Result<PathBuf> {
    let folder = scratch.join("files");
    fs::create_dir_all(&folder)?;
    fs::copy(root.join("bin/busybox"), folder.join("busybox"))?;
    for (name, text) in scripts {
        fs::write(folder.join(name), text)?;
    }
    let modules = ["lib/modules", "usr/lib/modules"].map(|it| kernel.join(it));
    let modules = modules.iter().find(|it| it.exists()).context("the kernel has no modules")?;
    for (position, name) in MODULES.iter().enumerate() {
        if let Some(module) = find(modules, &format!("{name}.ko*"))? {
            fs::copy(module, folder.join(format!("{position}.ko")))?;
        }
    }
    let mut pack = Command::new("sh");
    pack.args(["-c", r#"chmod +x init && ls | "$0" --quiet -o -H newc >../initramfs"#]);
    shell::run(pack.arg(tool("qemu").folder().join("bin/cpio")).current_dir(folder))?;
    Ok(scratch.join("initramfs"))
}
