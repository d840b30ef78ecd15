//! The memory that a jail's processes hold together, as its first process sees it in `/proc`.
//! A resource limit binds one process only, and a cgroup is not to be had without privilege.

use std::collections::HashMap;
use std::fs;
use std::os::unix::fs::MetadataExt;

pub fn exceeds(limit: u64) -> bool {
    let processes: Vec<i32> = numbered("/proc").filter(|&id| id != 1).collect();
    let room = limit.saturating_sub(unlinked_files(&processes));
    let resident = |id: &i32| sum(&format!("/proc/{id}/status"), &["RssAnon:", "RssShmem:", "VmSwap:"]).unwrap_or(0);
    // Forks share pages, which only this slower figure counts once.
    let share = |id: &i32| {
        sum(&format!("/proc/{id}/smaps_rollup"), &["Pss_Anon:", "Pss_Shmem:", "SwapPss:"])
            .unwrap_or_else(|| resident(id))
    };
    processes.iter().map(resident).sum::<u64>() > room && processes.iter().map(share).sum::<u64>() > room
}

/// The entries of `folder` whose names are numbers.
pub fn numbered(folder: &str) -> impl Iterator<Item = i32> + use<> {
    fs::read_dir(folder).into_iter().flatten().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
}

/// The bytes in open files that have no name, which no folder's size would show.
fn unlinked_files(processes: &[i32]) -> u64 {
    let descriptors = processes.iter().filter_map(|id| fs::read_dir(format!("/proc/{id}/fd")).ok()).flatten();
    let files = descriptors.filter_map(|entry| fs::metadata(entry.ok()?.path()).ok()).filter(|file| file.nlink() == 0);
    files.map(|file| ((file.dev(), file.ino()), file.blocks() * 512)).collect::<HashMap<_, _>>().values().sum()
}

/// The total in bytes of the named lines, each of the form `Name: 12 kB`.
fn sum(path: &str, names: &[&str]) -> Option<u64> {
    let text = fs::read(path).ok()?;
    let kilobytes = |line: &str| {
        let figure = names.iter().find_map(|name| line.strip_prefix(name))?;
        figure.trim_end_matches("kB").trim().parse::<u64>().ok()
    };
    Some(String::from_utf8_lossy(&text).lines().filter_map(kilobytes).sum::<u64>() * 1024)
}
