//! The parts of a Kerberos name, and the host that `_HOST` stands for.

use std::net::IpAddr;

use tokio::net::lookup_host;
use tokio::task::spawn_blocking;

const ANY_HOST: &str = "_HOST";

/// `name/host@REALM`, where the host and the realm may be left out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Principal<'a> {
    pub name: &'a str,
    pub host: Option<&'a str>,
    pub realm: Option<&'a str>,
}

impl<'a> Principal<'a> {
    /// `None` if a part is empty or there are more than three.
    pub fn parse(text: &'a str) -> Option<Principal<'a>> {
        let split = |text: &'a str, mark| text.split_once(mark).map_or((text, None), |(one, two)| (one, Some(two)));
        let (rest, realm) = split(text, '@');
        let (name, host) = split(rest, '/');
        let is_sound = |part: &str| !part.is_empty() && !part.contains(['/', '@']);
        [Some(name), host, realm].into_iter().flatten().all(is_sound).then_some(Principal { name, host, realm })
    }

    /// Whether its host is `_HOST`.
    pub fn is_pattern(&self) -> bool {
        self.host == Some(ANY_HOST)
    }

    /// Whether `principal` is `pattern`, for some host if that has `_HOST`.
    pub(crate) fn fits(pattern: &str, principal: &str, default_realm: &str) -> bool {
        let Some((pattern, given)) = Principal::parse(pattern).zip(Principal::parse(principal)) else { return false };
        pattern.name == given.name
            && pattern.realm.unwrap_or(default_realm) == given.realm.unwrap_or(default_realm)
            && (pattern.host == given.host || pattern.is_pattern() && given.host.is_some())
    }
}

/// Puts `host`, in lower case, in the place of `_HOST`.
fn with_host(principal: &str, host: &str) -> String {
    match Principal::parse(principal).filter(Principal::is_pattern) {
        Some(Principal { name, realm: Some(realm), .. }) => format!("{name}/{}@{realm}", host.to_lowercase()),
        Some(Principal { name, .. }) => format!("{name}/{}", host.to_lowercase()),
        None => principal.to_owned(),
    }
}

/// The principal that a client expects of the server on `host`.
pub async fn principal_at(pattern: &str, host: &str) -> String {
    match Principal::parse(pattern).is_some_and(|parts| parts.is_pattern()) {
        true => with_host(pattern, &canonical_host(host).await),
        false => pattern.to_owned(),
    }
}

/// A daemon's own principal. As in Hadoop, a host's name that its files give is taken as it is.
pub async fn own_principal(pattern: &str, host: Option<&str>) -> String {
    let host = match host {
        Some(name) if name.parse::<IpAddr>().is_err() => name.to_owned(),
        Some(address) => canonical_host(address).await,
        None => canonical_host(&dns_lookup::get_hostname().unwrap_or_default()).await,
    };
    with_host(pattern, &host)
}

/// The name that `host`'s address has, or else `host`.
pub async fn canonical_host(host: &str) -> String {
    let address = lookup_host((host, 0)).await.ok().and_then(|found| found.min_by_key(|address| address.is_ipv6()));
    match address {
        Some(address) => host_of(address.ip()).await,
        None => None,
    }
    .unwrap_or_else(|| host.to_owned())
}

/// An address's name, if that name leads back to it. Whoever owns an address can give it any name.
async fn host_of(address: IpAddr) -> Option<String> {
    let address = address.to_canonical();
    let name = spawn_blocking(move || dns_lookup::lookup_addr(&address)).await.ok()?.ok()?;
    let leads_back = lookup_host((&*name, 0)).await.ok()?.any(|found| found.ip() == address);
    leads_back.then_some(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_host_part_is_replaced() {
        assert_eq!(with_host("rm/_HOST@EX.COM", "One.Ex.com"), "rm/one.ex.com@EX.COM");
        assert_eq!(with_host("rm/_HOST", "one"), "rm/one");
        for fixed in ["rm/two@EX.COM", "_HOST@EX.COM", "rm/a_HOST@EX.COM"] {
            assert_eq!(with_host(fixed, "one"), fixed);
        }
    }

    #[test]
    fn a_pattern_fits_its_own_service_on_any_host() {
        let given = ["nm/a@HOME", "nm/b@HOME", "nm@HOME", "nm/a@ELSE", "nms/a@HOME"];
        assert_eq!(given.map(|one| Principal::fits("nm/_HOST", one, "HOME")), [true, true, false, false, false]);
        assert_eq!(given.map(|one| Principal::fits("nm/a@HOME", one, "X")), [true, false, false, false, false]);
    }

    #[test]
    fn a_name_has_at_most_three_parts() {
        assert_eq!(Principal::parse("a/b@C"), Some(Principal { name: "a", host: Some("b"), realm: Some("C") }));
        for bad in ["", "a/b/c@D", "a@B@C", "a@B/c", "/b", "a@", r"a\@B@C"] {
            assert_eq!(Principal::parse(bad), None, "{bad}");
        }
    }
}
