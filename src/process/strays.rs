//! Finds the descendants that a signal to a process group misses: `timeout` leaves the group, a daemon the session.

use std::fs;

use rustix::process::{Pid, Signal, kill_process_group};

/// Those of one session leader. They are killed when this is dropped.
pub(super) struct Strays {
    leader: Process,
    /// An entry of the leader's environment that no unrelated process has.
    mark: String,
}

struct Process {
    id: u32,
    group: Pid,
    session: u32,
    started: u64,
}

impl Process {
    fn read(id: u32) -> Option<Self> {
        let stat = fs::read_to_string(format!("/proc/{id}/stat")).ok()?;
        // The name before the bracket may hold anything. These are fields 5, 6 and 22 of proc_pid_stat(5).
        let mut fields = stat.rsplit(')').next()?.split_whitespace();
        let group = Pid::from_raw(fields.nth(2)?.parse().ok()?)?;
        Some(Self {
            id,
            group,
            session: fields.next()?.parse().ok()?,
            started: fields.nth(15)?.parse().ok()?,
        })
    }

    fn has_in_environment(&self, entry: &str) -> bool {
        let environment = fs::read(format!("/proc/{}/environ", self.id)).unwrap_or_default();
        environment.split(|&byte| byte == 0).any(|its| its == entry.as_bytes())
    }
}

impl Strays {
    pub fn of(leader: u32, mark: String) -> Option<Self> {
        Some(Self { leader: Process::read(leader)?, mark })
    }
}

impl Drop for Strays {
    fn drop(&mut self) {
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        entries
            .filter_map(|entry| Process::read(entry.file_name().to_str()?.parse().ok()?))
            .filter(|process| process.started >= self.leader.started)
            .filter(|process| process.session == self.leader.id || process.has_in_environment(&self.mark))
            .for_each(|process| _ = kill_process_group(process.group, Signal::KILL));
    }
}
