//! What SASL's GSSAPI mechanism (RFC 4752) adds to a Kerberos login: a signed offer of layers, and a choice of one.

use heddle_auth::{Principal, Protection, Session};

use super::{Layer, SaslError};
use crate::proto;

pub(in crate::rpc) const METHOD: &str = "KERBEROS";
pub(in crate::rpc) const MECHANISM: &str = "GSSAPI";
/// The longest message that a side takes, in three bytes. Hadoop states this one, and keeps to none.
const BUFFER: [u8; 3] = [1, 0, 0];

/// Stock clients check this against the principal in their own files.
pub(in crate::rpc) fn offer(principal: &str) -> proto::SaslOffer {
    let parts = Principal::parse(principal);
    proto::SaslOffer {
        method: METHOD.to_owned(),
        mechanism: MECHANISM.to_owned(),
        protocol: parts.map(|parts| parts.name.to_owned()),
        server: parts.and_then(|parts| parts.host).map(str::to_owned),
        challenge: None,
    }
}

pub(in crate::rpc) fn offer_layers(session: &mut Session, levels: &[Protection]) -> Result<Vec<u8>, SaslError> {
    state(session, levels.iter().fold(0, |mask, &level| mask | bit(level)))
}

/// The client's answer to the offer.
pub(in crate::rpc) fn choose_layer(
    mut session: Session,
    offer: &[u8],
    levels: &[Protection],
) -> Result<(Vec<u8>, Option<Layer>), SaslError> {
    let [offered, _, _, _] = session.unwrap(offer, false)?[..] else { return Err(SaslError::Malformed) };
    let level = levels.iter().find(|&&level| offered & bit(level) != 0).ok_or_else(|| SaslError::no_common(levels))?;
    Ok((state(&mut session, bit(*level))?, layer(session, *level)))
}

pub(in crate::rpc) fn accept_layer(
    mut session: Session,
    choice: &[u8],
    levels: &[Protection],
) -> Result<Option<Layer>, SaslError> {
    let choice = session.unwrap(choice, false)?;
    // A client may name whom it acts for here, but Hadoop's do that in their introduction.
    let (&[chosen, ..], name) = choice.split_first_chunk::<4>().ok_or(SaslError::Malformed)?;
    if !name.is_empty() && name != session.peer().as_bytes() {
        return Err(SaslError::Malformed);
    }
    let level = levels.iter().find(|&&level| chosen == bit(level)).ok_or_else(|| SaslError::no_common(levels))?;
    Ok(layer(session, *level))
}

fn bit(level: Protection) -> u8 {
    1 << level as u8
}

fn state(session: &mut Session, mask: u8) -> Result<Vec<u8>, SaslError> {
    Ok(session.wrap(&[&[mask][..], &BUFFER].concat(), false)?)
}

fn layer(session: Session, level: Protection) -> Option<Layer> {
    (level != Protection::Authentication).then(|| Layer::Kerberos { session, encrypts: level == Protection::Privacy })
}
