//! Which users and groups count as this user, or as above it.
//!
//! Accounts are read from the files in `/etc`, because `getpwuid` and its kin load libraries.

use std::os::unix::fs::MetadataExt;
use std::{env, fs};

const ROOT: u32 = 0;

pub struct Trust {
    pub user: u32,
    /// For root, the owner of its home folder, who can already write its start-up files. CI services mount one
    /// into their containers, and `sudo` may keep one.
    pub patron: Option<u32>,
}

impl Trust {
    pub fn of_process() -> Self {
        // SAFETY: the call has no arguments and cannot fail.
        let user = unsafe { libc::geteuid() };
        let home = env::var_os("HOME").filter(|_| user == ROOT);
        Self { user, patron: home.and_then(|home| Some(fs::metadata(home).ok()?.uid())) }
    }

    pub fn has_user(&self, user: u32) -> bool {
        [self.user, ROOT].contains(&user) || Some(user) == self.patron
    }

    /// Many systems give each user a group of their own, and a umask that lets it write.
    pub fn has_group(&self, group: u32) -> bool {
        let [users, groups] = ["/etc/passwd", "/etc/group"].map(|path| fs::read(path).unwrap_or_default());
        self.has_group_in(group, &String::from_utf8_lossy(&users), &String::from_utf8_lossy(&groups))
    }

    fn has_group_in(&self, group: u32, users: &str, groups: &str) -> bool {
        let is_trusted = |user: &Account<'_>| self.has_user(user.id);
        let Some(listed) = accounts(groups).find(|listed| listed.id == group) else {
            // A directory service or a container gives such a group its user's number.
            return self.has_user(group);
        };
        // Users from a directory service are not listed, so only the name tells `staff` from a user's own group.
        let is_own = accounts(users).any(|user| user.name == listed.name && is_trusted(&user));
        let mut primary = accounts(users).filter(|user| user.groups.parse() == Ok(group));
        let mut added = listed.groups.split(',').filter(|name| !name.is_empty());
        is_own
            && primary.all(|user| is_trusted(&user))
            && added.all(|name| accounts(users).any(|user| user.name == name && is_trusted(&user)))
    }
}

/// A line of `/etc/passwd` or `/etc/group`.
struct Account<'t> {
    name: &'t str,
    id: u32,
    /// A user's primary group, or a group's other members.
    groups: &'t str,
}

fn accounts(text: &str) -> impl Iterator<Item = Account<'_>> {
    text.lines().filter_map(|line| {
        let mut fields = line.split(':');
        Some(Account { name: fields.next()?, id: fields.nth(1)?.parse().ok()?, groups: fields.next()? })
    })
}

#[test]
fn only_a_group_with_nobody_else_in_it_is_trusted() {
    let users = "root:x:0:0::/:\nann:x:1000:1001::/:\nbob:x:1002:100::/:\n";
    let is_trusted = |group, groups| Trust { user: 1000, patron: None }.has_group_in(group, users, groups);
    assert!(is_trusted(1001, "ann:x:1001:"));
    assert!(is_trusted(1001, "ann:x:1001:ann,root"));
    assert!(is_trusted(0, "root:x:0:"));
    assert!(is_trusted(1000, ""));
    assert!(!is_trusted(1001, "ann:x:1001:bob"));
    assert!(!is_trusted(1001, "ann:x:1001:unlisted"));
    assert!(!is_trusted(100, "ann:x:100:"));
    assert!(!is_trusted(50, "staff:x:50:"));
    assert!(!is_trusted(5000, ""));
}
