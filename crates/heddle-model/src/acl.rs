//! Access control lists.

use std::fmt;

/// Who may do something.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Acl {
    everyone: bool,
    users: Vec<String>,
    groups: Vec<String>,
}

impl Acl {
    pub const EVERYONE: Acl = Acl { everyone: true, users: Vec::new(), groups: Vec::new() };
    pub const NOBODY: Acl = Acl { everyone: false, users: Vec::new(), groups: Vec::new() };

    /// Takes users, a space, then groups, each separated by commas. So the text must not have been trimmed.
    pub fn parse(text: &str) -> Acl {
        let (users, groups) = text.split_once(' ').unwrap_or((text, ""));
        let names =
            |list: &str| list.split(',').map(str::trim).filter(|name| !name.is_empty()).map(str::to_owned).collect();
        Acl { everyone: users.trim() == "*" || groups.trim() == "*", users: names(users), groups: names(groups) }
    }

    pub fn of(users: Vec<String>, groups: Vec<String>) -> Acl {
        Acl { everyone: users == ["*"] || groups == ["*"], users, groups }
    }

    pub fn names_groups(&self) -> bool {
        !self.groups.is_empty()
    }

    pub fn allows(&self, user: &str, groups: &[String]) -> bool {
        self.everyone || self.users.iter().any(|own| own == user) || self.groups.iter().any(|own| groups.contains(own))
    }
}

/// The text that [`Acl::parse`] takes, which is how REST shows a list.
impl fmt::Display for Acl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.everyone {
            true => f.write_str("*"),
            false => write!(f, "{} {}", self.users.join(","), self.groups.join(",")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_leading_space_names_only_groups() {
        let groups = ["ops".to_owned()];
        assert!(Acl::parse("ann,bo ops, dev").allows("bo", &[]));
        assert!(Acl::parse(" ops").allows("cy", &groups));
        assert!(!Acl::parse(" ops").allows("ops", &[]));
        assert!(!Acl::parse(" ").allows("cy", &groups));
        assert!(Acl::parse(" * ").allows("cy", &[]));
    }
}
