//! Keys as text, which is how the embedded store keeps them and how messages name them.

use std::fmt;

use crate::Key;

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Key::App(app) => write!(f, "apps/{app}"),
            Key::Attempt(attempt) => write!(f, "apps/{}/{attempt}", attempt.app),
            Key::Reservation { plan, id } => write!(f, "reservations/{plan}/{id}"),
            Key::MasterKeys => f.write_str("master-keys"),
            Key::DelegationKey(id) => write!(f, "delegation/keys/{id}"),
            Key::DelegationToken(number) => write!(f, "delegation/tokens/{number}"),
            Key::DelegationSequence => f.write_str("delegation/sequence"),
            Key::Own(name) => write!(f, "own/{name}"),
        }
    }
}

impl Key {
    /// Takes only what `Display` gives, so that no record has two names.
    pub(crate) fn parse(text: &str) -> Option<Key> {
        let key = match text.split_once('/') {
            None => Key::MasterKeys,
            Some(("apps", rest)) => match rest.split_once('/') {
                Some((_, attempt)) => Key::Attempt(attempt.parse().ok()?),
                None => Key::App(rest.parse().ok()?),
            },
            Some(("reservations", rest)) => {
                let (plan, id) = rest.rsplit_once('/')?;
                Key::Reservation { plan: plan.to_owned(), id: id.parse().ok()? }
            }
            Some(("delegation", rest)) => match rest.split_once('/') {
                Some(("keys", id)) => Key::DelegationKey(id.parse().ok()?),
                Some((_, number)) => Key::DelegationToken(number.parse().ok()?),
                None => Key::DelegationSequence,
            },
            Some((_, name)) => Key::Own(name.to_owned()),
        };
        (key.to_string() == text).then_some(key)
    }
}
