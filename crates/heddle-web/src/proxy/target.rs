//! A tracking URL, and how paths and redirects are translated between it and `/proxy/APP/`.

use axum::http::Uri;
use axum::http::uri::Authority;
use heddle_model::AppId;

use super::BOUNCED;

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Target {
    pub(super) is_secure: bool,
    /// It has no user in it.
    pub(super) authority: Authority,
    pub(super) port: u16,
    /// As it was given. It starts with a slash.
    path: String,
    query: Option<String>,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Redirect {
    /// To this path on the RM, which is under the app's own root.
    Inside(String),
    /// To a URL that the browser is left to follow.
    Outside(String),
    /// The app took the proxy for a stranger, and names the one that it expects.
    Bounced(Target),
}

impl Target {
    /// A URL with no scheme is an HTTP one, as in Hadoop.
    pub(super) fn parse(url: &str) -> Option<Target> {
        let has_scheme = url.split_once("://").is_some_and(|(scheme, _)| !scheme.contains(['/', '?']));
        let uri: Uri = if has_scheme { url.parse() } else { format!("http://{url}").parse() }.ok()?;
        let (is_secure, usual_port) = match &*uri.scheme_str()?.to_ascii_lowercase() {
            "http" => (false, 80),
            "https" => (true, 443),
            _ => return None,
        };
        let authority = uri.authority().filter(|authority| !authority.host().is_empty())?.clone();
        // With a user in it, the authority does not start with the host.
        let port = match authority.as_str().strip_prefix(authority.host())? {
            "" => usual_port,
            port => port.strip_prefix(':')?.parse().ok()?,
        };
        Some(Target { is_secure, authority, port, path: uri.path().to_owned(), query: uri.query().map(str::to_owned) })
    }

    /// Without the brackets of an IPv6 address.
    pub(super) fn host(&self) -> &str {
        self.authority.host().trim_matches(['[', ']'])
    }

    /// The app's own path and query for `rest`, which is a path below its root and may have a query.
    pub(super) fn path_of(&self, rest: &str) -> String {
        let (below, query) = rest.split_once('?').map_or((rest, None), |(below, query)| (below, Some(query)));
        let path = if below.is_empty() { self.path.clone() } else { format!("{}/{below}", self.root()) };
        let queries: Vec<&str> = self.query.as_deref().into_iter().chain(query).collect();
        if queries.is_empty() { path } else { format!("{path}?{}", queries.join("&")) }
    }

    pub(super) fn url_of(&self, rest: &str) -> String {
        self.origin() + &self.path_of(rest)
    }

    /// What becomes of the `Location` in the answer to `rest`.
    pub(super) fn redirect(&self, app: AppId, rest: &str, location: &str) -> Redirect {
        let (location, fragment) = location.split_at(location.find('#').unwrap_or(location.len()));
        let has_scheme = location.split(['/', '?']).next().is_some_and(|first| first.contains(':'));
        let url = if has_scheme {
            location.to_owned()
        } else if location.starts_with("//") {
            format!("http:{location}")
        } else {
            self.origin() + &resolve(&self.path_of(rest), location)
        };
        let outside = || Redirect::Outside(format!("{url}{fragment}"));
        let Some(to) = Target::parse(&url).filter(|_| url.contains("://")) else { return outside() };
        let below = |root: &str| to.path.strip_prefix(root).filter(|below| below.is_empty() || below.starts_with('/'));
        if below(&format!("{BOUNCED}{app}")).is_some() {
            return Redirect::Bounced(to);
        }
        let is_own =
            (to.is_secure, to.port) == (self.is_secure, self.port) && to.host().eq_ignore_ascii_case(self.host());
        // An app that knows its `APPLICATION_WEB_PROXY_BASE` has put it in already.
        let public = format!("/proxy/{app}");
        match below(&public).or_else(|| below(self.root()).filter(|_| is_own)).filter(|below| !could_climb(below)) {
            Some(below) => {
                let query = to.query.as_ref().map(|query| format!("?{query}")).unwrap_or_default();
                Redirect::Inside(format!("{public}/{}{query}{fragment}", below.strip_prefix('/').unwrap_or(below)))
            }
            None => outside(),
        }
    }

    fn origin(&self) -> String {
        format!("{}://{}", if self.is_secure { "https" } else { "http" }, self.authority)
    }

    fn root(&self) -> &str {
        self.path.trim_end_matches('/')
    }
}

/// A reference with no host, from the page at `base`.
fn resolve(base: &str, reference: &str) -> String {
    let base = base.split('?').next().unwrap_or(base);
    if reference.starts_with('/') {
        return reference.to_owned();
    } else if reference.is_empty() || reference.starts_with('?') {
        return format!("{base}{reference}");
    }
    let parent = |path: &str| path.rfind('/').unwrap_or(0);
    let (mut folder, mut reference) = (&base[..parent(base)], reference);
    while let Some((step @ ("." | ".."), rest)) = reference.split_once('/') {
        (folder, reference) = (if step == "." { folder } else { &folder[..parent(folder)] }, rest);
    }
    format!("{folder}/{reference}")
}

/// Whether a browser could read a step of the path as `..`.
fn could_climb(path: &str) -> bool {
    path.split(['/', '\\']).any(|step| step.to_ascii_lowercase().replace("%2e", ".") == "..")
}

#[cfg(test)]
mod tests {
    use super::*;

    const APP: &str = "application_1_0001";

    #[test]
    fn a_tracking_url_is_http_with_a_host_and_no_user() {
        let place = |url| Target::parse(url).map(|target| (target.host().to_owned(), target.port));
        for (url, host, port) in [("am:4040", "am", 4040), ("HTTP://am/x", "am", 80), ("http://[::1]:9/", "::1", 9)] {
            assert_eq!(place(url), Some((host.to_owned(), port)));
        }
        for url in ["javascript:alert(1)", "file:///x", "http://am@am:1/", "http://u:p@am/", "am:99999", "a b", "/x"] {
            assert_eq!(place(url), None, "{url}");
        }
    }

    #[test]
    fn the_rest_goes_below_the_urls_path_and_after_its_query() {
        let path = |url, rest| Target::parse(url).unwrap().path_of(rest);
        assert_eq!(path("am:1", ""), "/");
        assert_eq!(path("am:1", "jobs/job/?id=0"), "/jobs/job/?id=0");
        assert_eq!(path("am:1/history/1", "?a=b"), "/history/1?a=b");
        assert_eq!(path("am:1/ui/?next=http://x", "a%2Fb?c"), "/ui/a%2Fb?next=http://x&c");
    }

    #[test]
    fn redirects_within_the_app_stay_under_its_root() {
        let follow = |url, location: &str| {
            Target::parse(url).unwrap().redirect(APP.parse().unwrap(), "jobs/job?id=1", &location.replace("APP", APP))
        };
        for (url, location, wanted) in [
            ("am:1", "http://AM:1/jobs/?a=b#c", "jobs/?a=b#c"),
            ("am:1", "http://am:1", ""),
            ("am:1", "//am:1/x", "x"),
            ("am:1", "/ws/v1/cluster/apps", "ws/v1/cluster/apps"),
            ("am:1", "job/", "jobs/job/"),
            ("am:1", "?id=2", "jobs/job?id=2"),
            ("am:1", "../../../stages/", "stages/"),
            ("am:1", "/proxy/APP/jobs/", "jobs/"),
            ("am:1", "http://rm:8088/proxy/APP/jobs/", "jobs/"),
            ("am:1/ui/", "/ui/tasks", "tasks"),
        ] {
            assert_eq!(follow(url, location), Redirect::Inside(format!("/proxy/{APP}/{wanted}")), "{location}");
        }
        for (url, location, wanted) in [
            ("am:1", "http://am:2/x", "http://am:2/x"),
            ("am:1", "https://am:1/x", "https://am:1/x"),
            ("am:1", "/a/%2E./../ws", "http://am:1/a/%2E./../ws"),
            ("am:1/ui", "/uid", "http://am:1/uid"),
        ] {
            assert_eq!(follow(url, location), Redirect::Outside(wanted.to_owned()));
        }
        let expected = format!("http://rm:8088/proxy/redirect/{APP}/jobs/");
        assert_eq!(follow("am:1", &expected), Redirect::Bounced(Target::parse(&expected).unwrap()));
    }
}
