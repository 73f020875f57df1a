//! The signed cookie that stands for a Kerberos login. It is in Hadoop's format, so daemons that share a secret take
//! each other's.

use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;

use axum::http::{HeaderMap, HeaderName, HeaderValue, header};
use base64::prelude::{BASE64_STANDARD, Engine};
use heddle_conf::{CookieSettings, Problem, WebAccess};
use heddle_http::COOKIE;
use heddle_model::Time;
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;
use tracing::warn;

/// Hadoop's filters also sign cookies for names that were taken on trust, and for tokens. Neither is a login here.
const KINDS: [&str; 2] = ["kerberos", "kerberos-dt"];

pub(super) struct Cookies {
    keyed: Hmac<Sha256>,
    settings: CookieSettings,
    is_https: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Session {
    user: String,
    pub(super) principal: String,
    expires: Time,
}

impl Cookies {
    /// Blocks. With no file, the secret is this process's own.
    pub(super) fn load(access: &WebAccess) -> Result<Cookies, Problem> {
        let (settings, mut secret) = (access.login.cookie.clone(), vec![0; 32]);
        getrandom::fill(&mut secret).expect("Linux's random source does not fail once it is seeded");
        if let Some((path, source)) = &settings.secret_file {
            match fs::read(path) {
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                Err(error) => return Err(source.problem(format!("cannot read {}: {error}", path.display()))),
                Ok(text) if text.trim_ascii().is_empty() => return Err(source.problem("names an empty file")),
                Ok(text) => secret = text,
            }
            if fs::metadata(path).is_ok_and(|file| file.mode() & 0o004 != 0) {
                warn!("{}", source.problem("names a file that all may read, and so log in as anyone; chmod o-r it"));
            }
        }
        Ok(Cookies::new(&secret, settings, access.tls.is_some()))
    }

    /// The header that sets it.
    pub(super) fn begin(&self, user: &str, principal: &str, now: Time) -> Option<(HeaderName, HeaderValue)> {
        let session = Session { user: user.into(), principal: principal.into(), expires: now + self.settings.validity };
        self.write(&session, now)
    }

    /// The same, where a cookie that goes unused runs out.
    pub(super) fn prolong(&self, session: &Session, now: Time) -> Option<(HeaderName, HeaderValue)> {
        self.settings.idle.and_then(|_| self.write(session, now))
    }

    pub(super) fn read(&self, headers: &HeaderMap, now: Time) -> Option<Session> {
        let lines = headers.get_all(header::COOKIE).iter().filter_map(|line| line.to_str().ok());
        let mut values = lines.flat_map(|line| line.split(';')).filter_map(|pair| pair.trim().split_once('='));
        values.find_map(|(name, value)| (name == COOKIE).then(|| self.verify(value.trim_matches('"'), now))?)
    }

    fn new(secret: &[u8], settings: CookieSettings, is_https: bool) -> Cookies {
        Cookies { keyed: Hmac::new_from_slice(secret).expect("an HMAC takes a key of any length"), settings, is_https }
    }

    fn verify(&self, value: &str, now: Time) -> Option<Session> {
        let (text, signature) = value.rsplit_once("&s=")?;
        self.keyed.clone().chain_update(text).verify_slice(&BASE64_STANDARD.decode(signature).ok()?).ok()?;
        let field = |name: &str| text.split('&').find_map(|field| field.strip_prefix(name)?.strip_prefix('='));
        let time = |name| field(name).and_then(|millis| millis.parse().ok()).map(Time);
        let session = Session { user: field("u")?.into(), principal: field("p")?.into(), expires: time("e")? };
        let is_idle = time("i").is_some_and(|until| until.0 >= 0 && until < now);
        (KINDS.contains(&field("t")?) && now < session.expires && !is_idle).then_some(session)
    }

    /// `None` for a name that could be taken for more than one field. Its owner shows a ticket each time.
    fn write(&self, Session { user, principal, expires }: &Session, now: Time) -> Option<(HeaderName, HeaderValue)> {
        if [user, principal].iter().any(|name| name.contains(['&', '=', ';', '"', '\\'])) {
            return None;
        }
        let idle = self.settings.idle.map(|idle| format!("&i={}", (now + idle).0)).unwrap_or_default();
        let text = format!("u={user}&p={principal}&t={}{idle}&e={}", KINDS[0], expires.0);
        let signature = BASE64_STANDARD.encode(self.keyed.clone().chain_update(&text).finalize().into_bytes());
        let attributes = [
            self.settings.domain.as_ref().map(|domain| format!("; Domain={domain}")),
            self.settings.is_persistent.then(|| format!("; Max-Age={}", expires.since(now).as_secs())),
            self.is_https.then(|| "; Secure".to_owned()),
        ];
        let attributes: String = attributes.into_iter().flatten().collect();
        let line = format!("{COOKIE}=\"{text}&s={signature}\"; Path=/{attributes}; HttpOnly; SameSite=Lax");
        Some((header::SET_COOKIE, line.try_into().ok()?))
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn cookies(secret: &str) -> Cookies {
        let (validity, idle) = (Duration::from_secs(100), Some(Duration::from_secs(10)));
        let settings = CookieSettings { secret_file: None, validity, idle, domain: None, is_persistent: false };
        Cookies::new(secret.as_bytes(), settings, true)
    }

    fn read(cookies: &Cookies, line: &str, seconds: i64) -> Option<Session> {
        let line = format!("theme=dark; {}", line.split(';').next().unwrap());
        cookies.read(&HeaderMap::from_iter([(header::COOKIE, line.parse().unwrap())]), Time(seconds * 1000))
    }

    #[test]
    fn a_cookie_is_good_only_unchanged_under_its_secret_and_in_time() {
        let ours = cookies("ours");
        let line = ours.begin("ann", "ann@HOME", Time(0)).unwrap().1.to_str().unwrap().to_owned();
        assert!(line.ends_with("; Secure; HttpOnly; SameSite=Lax"), "{line}");
        let session = read(&ours, &line, 9).unwrap();
        assert_eq!(session.principal, "ann@HOME");
        assert_eq!(read(&ours, &line, 11), None, "idle");
        assert_eq!(read(&cookies("theirs"), &line, 9), None);
        assert_eq!(read(&ours, &line.replace("p=ann", "p=bob"), 9), None);

        let late = ours.prolong(&session, Time(95_000)).unwrap().1;
        assert_eq!([99, 101].map(|at| read(&ours, late.to_str().unwrap(), at).is_some()), [true, false]);
        assert_eq!(ours.begin("ann", "ann&p=root@HOME", Time(0)), None);
    }

    #[test]
    fn a_name_that_another_daemon_took_on_trust_is_no_login() {
        let ours = cookies("shared");
        let signed = |text: &str| {
            let signature = BASE64_STANDARD.encode(ours.keyed.clone().chain_update(text).finalize().into_bytes());
            read(&ours, &format!("{COOKIE}={text}&s={signature}"), 0)
        };
        assert!(signed("u=ann&p=ann@HOME&t=kerberos-dt&e=9").is_some());
        assert_eq!(signed("u=ann&p=ann&t=simple&e=9"), None);
    }
}
