//! SASL DIGEST-MD5 (RFC 2831) as Hadoop uses it: both sides prove that they know a token's password.
//!
//! The user name is the token's identifier and the password its password, each in base64.

use base64::prelude::{BASE64_STANDARD, Engine};
use heddle_auth::Protection;
use md5::{Digest, Md5};
use subtle::ConstantTimeEq;

use super::digest_layer::DigestLayer;
use super::{Layer, SaslError};
use crate::{proto, random_bytes};

pub(in crate::rpc) const METHOD: &str = "TOKEN";
pub(in crate::rpc) const MECHANISM: &str = "DIGEST-MD5";
const CIPHER: &str = "3des";
const REALM: &str = "default";
/// An exchange is never resumed, so each nonce is used once.
const NONCE_COUNT: &str = "00000001";

/// The server's side: a challenge that awaits its answer.
pub(in crate::rpc) struct Challenge {
    nonce: String,
}

/// A client's answer, read but not yet checked.
pub(in crate::rpc) struct Answer {
    pub(in crate::rpc) identifier: Vec<u8>,
    exchange: Exchange,
    proof: String,
}

/// The client's side: what a server that knows the password will say to the answer.
pub(in crate::rpc) struct Confirmation(String, Option<Layer>);

/// What both proofs are computed from, besides the password.
struct Exchange {
    user: String,
    realm: String,
    nonce: String,
    client_nonce: String,
    uri: String,
    level: Protection,
}

impl Challenge {
    pub(in crate::rpc) fn random() -> Challenge {
        Challenge { nonce: random_nonce() }
    }

    pub(in crate::rpc) fn offer(&self, levels: &[Protection]) -> proto::SaslOffer {
        let (nonce, qops) = (&self.nonce, Vec::from_iter(levels.iter().copied().map(qop)).join(","));
        let cipher =
            if levels.contains(&Protection::Privacy) { format!(r#"cipher="{CIPHER}","#) } else { String::new() };
        let text = format!(r#"realm="{REALM}",nonce="{nonce}",qop="{qops}",charset=utf-8,{cipher}algorithm=md5-sess"#);
        proto::SaslOffer {
            method: METHOD.to_owned(),
            mechanism: MECHANISM.to_owned(),
            protocol: Some(String::new()),
            server: Some(REALM.to_owned()),
            challenge: Some(text.into()),
        }
    }

    /// The answer's own copies of the nonce and the realm are ignored: a proof made from other values will not match.
    pub(in crate::rpc) fn read_answer(self, payload: &[u8], levels: &[Protection]) -> Result<Answer, SaslError> {
        let answer = Directives::parse(payload)?;
        let exchange = Exchange {
            level: answer.agree(levels)?,
            user: answer.one("username")?,
            realm: REALM.to_owned(),
            nonce: self.nonce,
            client_nonce: answer.one("cnonce")?,
            uri: answer.one("digest-uri")?,
        };
        let identifier = BASE64_STANDARD.decode(&exchange.user).map_err(|_| SaslError::Malformed)?;
        Ok(Answer { identifier, exchange, proof: answer.one("response")? })
    }
}

impl Answer {
    /// Gives the server's own proof, for the client.
    pub(in crate::rpc) fn check(&self, password: &[u8]) -> Result<(String, Option<Layer>), SaslError> {
        same_proof(&self.proof, &self.exchange.client_proof(password))?;
        Ok((format!("rspauth={}", self.exchange.server_proof(password)), self.exchange.layer(password, true)))
    }
}

/// The client's answer to a server's offer.
pub(in crate::rpc) fn answer(
    offer: &proto::SaslOffer,
    token: &proto::Token,
    levels: &[Protection],
) -> Result<(String, Confirmation), SaslError> {
    let challenge = Directives::parse(offer.challenge())?;
    let exchange = Exchange {
        level: challenge.agree(levels)?,
        user: BASE64_STANDARD.encode(&token.identifier),
        realm: challenge.one("realm")?,
        nonce: challenge.one("nonce")?,
        client_nonce: random_nonce(),
        uri: format!("{}/{}", offer.protocol(), offer.server()),
    };
    let text = format!(
        "charset=utf-8,username={},realm={},nonce={},nc={NONCE_COUNT},cnonce={},digest-uri={},response={},qop={}{}",
        quoted(&exchange.user),
        quoted(&exchange.realm),
        quoted(&exchange.nonce),
        quoted(&exchange.client_nonce),
        quoted(&exchange.uri),
        exchange.client_proof(&token.password),
        qop(exchange.level),
        if exchange.level == Protection::Privacy { format!(",cipher={CIPHER}") } else { String::new() },
    );
    Ok((text, Confirmation(exchange.server_proof(&token.password), exchange.layer(&token.password, false))))
}

impl Confirmation {
    pub(in crate::rpc) fn check(self, payload: &[u8]) -> Result<Option<Layer>, SaslError> {
        same_proof(&Directives::parse(payload)?.one("rspauth")?, &self.0).map(|()| self.1)
    }
}

impl Exchange {
    fn client_proof(&self, password: &[u8]) -> String {
        self.proof(password, "AUTHENTICATE")
    }

    fn server_proof(&self, password: &[u8]) -> String {
        self.proof(password, "")
    }

    fn proof(&self, password: &[u8], action: &str) -> String {
        let (Exchange { nonce, client_nonce, uri, .. }, qop) = (self, qop(self.level));
        let filler = if self.level == Protection::Authentication { String::new() } else { format!(":{:032}", 0) };
        let (session, target) = (hex::encode(self.secret(password)), Md5::digest(format!("{action}:{uri}{filler}")));
        hex::encode(Md5::digest(format!(
            "{session}:{nonce}:{NONCE_COUNT}:{client_nonce}:{qop}:{}",
            hex::encode(target)
        )))
    }

    fn secret(&self, password: &[u8]) -> [u8; 16] {
        let Exchange { user, realm, nonce, client_nonce, .. } = self;
        let lasting = Md5::digest(format!("{user}:{realm}:{}", BASE64_STANDARD.encode(password)));
        Md5::new_with_prefix(lasting).chain_update(format!(":{nonce}:{client_nonce}")).finalize().into()
    }

    fn layer(&self, password: &[u8], is_server: bool) -> Option<Layer> {
        let layer = || DigestLayer::new(&self.secret(password), is_server, self.level == Protection::Privacy);
        (self.level != Protection::Authentication).then(|| Layer::Digest(layer().into()))
    }
}

fn qop(level: Protection) -> &'static str {
    ["auth", "auth-int", "auth-conf"][level as usize]
}

fn same_proof(given: &str, expected: &str) -> Result<(), SaslError> {
    bool::from(given.as_bytes().ct_eq(expected.as_bytes())).then_some(()).ok_or(SaslError::WrongPassword)
}

fn random_nonce() -> String {
    BASE64_STANDARD.encode(random_bytes::<30>())
}

fn quoted(value: &str) -> String {
    format!("\"{}\"", value.replace('\\', "\\\\").replace('"', "\\\""))
}

/// A list such as `realm="default",charset=utf-8`.
struct Directives<'a>(Vec<(&'a str, String)>);

impl<'a> Directives<'a> {
    fn parse(payload: &'a [u8]) -> Result<Directives<'a>, SaslError> {
        let mut rest = str::from_utf8(payload).map_err(|_| SaslError::Malformed)?;
        let mut directives = Vec::new();
        loop {
            rest = rest.trim_start_matches(|c: char| c == ',' || c.is_whitespace());
            if rest.is_empty() {
                return Ok(Directives(directives));
            }
            let (name, after) = rest.split_once('=').ok_or(SaslError::Malformed)?;
            let value: String;
            (value, rest) = split_value(after.trim_start()).ok_or(SaslError::Malformed)?;
            directives.push((name.trim_end(), value));
        }
    }

    fn all(&self, name: &'static str) -> impl Iterator<Item = &str> {
        self.0.iter().filter(move |(found, _)| found.eq_ignore_ascii_case(name)).map(|(_, value)| value.as_str())
    }

    /// The first of our own levels that the peer lists.
    fn agree(&self, levels: &[Protection]) -> Result<Protection, SaslError> {
        let lists = |name, wanted| self.all(name).flat_map(|list| list.split(',')).any(|item| item.trim() == wanted);
        let is_unsaid = |level| level == Protection::Authentication && self.all("qop").next().is_none();
        match levels.iter().copied().find(|&level| lists("qop", qop(level)) || is_unsaid(level)) {
            Some(Protection::Privacy) if !lists("cipher", CIPHER) => Err(SaslError::Cipher),
            level => level.ok_or_else(|| SaslError::no_common(levels)),
        }
    }

    fn one(&self, name: &'static str) -> Result<String, SaslError> {
        let mut values = self.all(name);
        match (values.next(), values.next()) {
            (Some(value), None) => Ok(value.to_owned()),
            _ => Err(SaslError::Directive(name)),
        }
    }
}

/// The value at the start of `text`, bare or quoted, and what follows it.
fn split_value(text: &str) -> Option<(String, &str)> {
    let Some(inside) = text.strip_prefix('"') else {
        let (value, rest) = text.split_once(',').unwrap_or((text, ""));
        return Some((value.trim_end().to_owned(), rest));
    };
    let mut chars = inside.chars();
    let mut value = String::new();
    loop {
        match chars.next()? {
            '"' => return Some((value, chars.as_str())),
            '\\' => value.push(chars.next()?),
            plain => value.push(plain),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::sample::Index;

    use super::*;
    use crate::rpc::frame::tests::seeded;

    /// Taken from an exchange between Hadoop's client and server.
    const NONCE: &str = "ujxskuyGaKLfdcaAeBlSQI4ht2Nr/ABGNLjuWl2F";
    const PASSWORD: &str = "U5L/DacWrrUtcZR9+WO2+jtjPmQ=";
    const ANSWER: &str = "charset=utf-8,username=\"Cg0KCQgBEIX3pvGqNBABEAE=\",realm=\"default\",\
        nonce=\"ujxskuyGaKLfdcaAeBlSQI4ht2Nr/ABGNLjuWl2F\",nc=00000001,\
        cnonce=\"tsoIhMQ/GHt4bGLHCXGkJuSe9OKzjl/loYJHu+CX\",digest-uri=\"/default\",maxbuf=65536,\
        response=865fe2d3527b9642f3f328ac5affd0df,qop=auth";
    const CONFIRMATION: &str = "rspauth=077e1039d9accfc93f3b1e63e4c94ec7";

    fn check(nonce: &str, answer: &[u8]) -> Result<String, SaslError> {
        let answer = Challenge { nonce: nonce.to_owned() }.read_answer(answer, &Protection::ALL[..2])?;
        Ok(answer.check(&BASE64_STANDARD.decode(PASSWORD).unwrap())?.0)
    }

    #[test]
    fn hadoops_answer_is_accepted_and_confirmed() {
        assert_eq!(check(NONCE, ANSWER.as_bytes()).unwrap(), CONFIRMATION);
        assert_eq!(check(NONCE, ANSWER.replace(",response=", " , Response = ").as_bytes()).unwrap(), CONFIRMATION);
    }

    #[test]
    fn an_answer_is_good_for_one_challenge() {
        assert_eq!(check(&Challenge::random().nonce, ANSWER.as_bytes()), Err(SaslError::WrongPassword));
    }

    #[test]
    fn a_bad_answer_says_what_is_wrong() {
        for (answer, error) in [
            (format!("{ANSWER}-conf"), SaslError::Protection("authentication,integrity".into())),
            (format!("{ANSWER}-int"), SaslError::WrongPassword),
            (format!("{ANSWER},username=\"\""), SaslError::Directive("username")),
            (ANSWER.replace("response", "other"), SaslError::Directive("response")),
            (format!("{ANSWER},open=\"\\"), SaslError::Malformed),
        ] {
            assert_eq!(check(NONCE, answer.as_bytes()), Err(error), "{answer}");
        }
    }

    #[test]
    fn the_client_takes_no_less_protection_than_it_asks_for() {
        let offer = Challenge::random().offer(&Protection::ALL[..2]);
        let refusal = answer(&offer, &proto::Token::default(), &[Protection::Privacy]).err();
        assert_eq!(refusal, Some(SaslError::Protection("privacy".into())));
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn both_sides_agree_only_on_the_right_password(identifier in vec(any::<u8>(), 0..99), password: [u8; 20]) {
            let mut token = proto::Token { identifier: identifier.into(), ..Default::default() };
            token.password = password.to_vec().into();
            let challenge = Challenge::random();
            let offer = challenge.offer(&Protection::ALL);
            let (text, confirmation) = answer(&offer, &token, &[Protection::Privacy])?;
            let (_, other) = answer(&offer, &token, &[Protection::Privacy])?;
            let answer = challenge.read_answer(text.as_bytes(), &Protection::ALL)?;
            prop_assert_eq!(&answer.identifier, &token.identifier);
            let (proof, _) = answer.check(&password)?;
            prop_assert!(confirmation.check(proof.as_bytes())?.is_some());
            prop_assert_eq!(answer.check(&password[1..]).err(), Some(SaslError::WrongPassword));
            prop_assert_eq!(other.check(proof.as_bytes()).err(), Some(SaslError::WrongPassword));
        }

        #[test]
        fn damage_is_refused_unless_it_changes_nothing_that_counts(damage in vec(any::<(Index, u8)>(), 1..4)) {
            let mut answer = ANSWER.as_bytes().to_vec();
            for (place, byte) in damage {
                *place.get_mut(&mut answer) = byte;
            }
            prop_assert!(check(NONCE, &answer).ok().is_none_or(|confirmation| confirmation == CONFIRMATION));
        }

        #[test]
        fn any_value_survives_quoting(value in r#"[\\", =aé]{0,12}"#) {
            let text = format!("a={},b=c", quoted(&value));
            prop_assert_eq!(Directives::parse(text.as_bytes())?.one("a")?, value);
        }
    }
}
