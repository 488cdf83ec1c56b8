//! How much memory vmscope may take without the kernel killing something for it.

use std::fs::read_to_string;
use std::path::Path;

use vmscope_collect::RuntimeError;

/// For each version of control groups: its controller in `/proc/self/cgroup`, its folder, the files
/// of its limit and its use, and the figure of the cache that it can give up.
const GROUPS: [[&str; 5]; 2] = [
    ["", "sys/fs/cgroup", "memory.max", "memory.current", "inactive_file"],
    [
        "memory",
        "sys/fs/cgroup/memory",
        "memory.limit_in_bytes",
        "memory.usage_in_bytes",
        "total_inactive_file",
    ],
];

/// If memory runs out all the same, the kernel is to pick vmscope, and not the larger process.
pub fn be_killed_first() {
    let _may_be_forbidden = std::fs::write("/proc/self/oom_score_adj", "1000");
}

pub fn free_bytes() -> Option<usize> {
    free_under(Path::new("/"))
}

/// The least of what the machine has, and what the limits of our control groups leave.
fn free_under(root: &Path) -> Option<usize> {
    let number = |file: &Path, key: &str| -> Option<usize> {
        let text = read_to_string(file).ok()?;
        text.lines()
            .find_map(|line| line.strip_prefix(key)?.split_whitespace().next()?.parse().ok())
    };
    let mut free =
        Vec::from_iter(number(&root.join("proc/meminfo"), "MemAvailable:").map(|it| it << 10));
    let groups = read_to_string(root.join("proc/self/cgroup")).unwrap_or_default();
    for (controllers, group) in
        groups.lines().filter_map(|line| line.split_once(':')?.1.split_once(":/"))
    {
        let version = GROUPS.iter().find(|[name, ..]| controllers.split(',').any(|it| it == *name));
        let Some([_, folder, limit, used, cache]) = version else { continue };
        free.extend(Path::new(group).ancestors().filter_map(|group| {
            let read = |file, key| number(&root.join(folder).join(group).join(file), key);
            let cache = read("memory.stat", cache).unwrap_or(0);
            Some(read(limit, "")?.saturating_sub(read(used, "")?.saturating_sub(cache)))
        }));
    }
    free.into_iter().min()
}

pub fn too_little(pid: u32, needed: usize, free: Option<usize>) -> RuntimeError {
    let cause = match free {
        Some(free) => format!("only {} MiB are free", free >> 20),
        None => "vmscope cannot allocate that much".into(),
    };
    RuntimeError {
        message: format!(
            "a census of process {pid} needs about {} MiB of memory, and {cause}",
            needed >> 20
        ),
        help: "make room, or run vmscope outside the container or the `ulimit` that limits it"
            .into(),
    }
}

#[test]
fn the_tightest_limit_counts() {
    let root = tempfile::TempDir::new().unwrap();
    let write = |path: &str, text: &str| {
        let path = root.path().join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
        free_under(root.path())
    };
    assert_eq!(write("proc/self/cgroup", "4:cpu,memory:/old\n0::/pod/box\n"), None);
    assert_eq!(write("proc/meminfo", "MemTotal: 9 kB\nMemAvailable:   8 kB\n"), Some(8192));
    write("sys/fs/cgroup/pod/box/memory.current", "10\n");
    assert_eq!(write("sys/fs/cgroup/pod/box/memory.max", "max\n"), Some(8192));
    write("sys/fs/cgroup/pod/memory.current", "3000\n");
    assert_eq!(write("sys/fs/cgroup/pod/memory.max", "5000\n"), Some(2000));
    assert_eq!(write("sys/fs/cgroup/pod/memory.stat", "anon 1\ninactive_file 500\n"), Some(2500));
    write("sys/fs/cgroup/memory/memory.usage_in_bytes", "100\n");
    assert_eq!(write("sys/fs/cgroup/memory/memory.limit_in_bytes", "400\n"), Some(300));
}
