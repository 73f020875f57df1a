//! SASL DIGEST-MD5 (RFC 2831) as Hadoop uses it: both sides prove that they know a token's password.
//!
//! The user name is the token's identifier and the password its password, each in base64. Only the quality of
//! protection `auth` is spoken, so what follows the exchange is not wrapped.

use base64::prelude::{BASE64_STANDARD, Engine};
use md5::{Digest, Md5};
use subtle::ConstantTimeEq;

use crate::{proto, random_bytes};

pub(super) const METHOD: &str = "TOKEN";
pub(super) const MECHANISM: &str = "DIGEST-MD5";
const REALM: &str = "default";
/// An exchange is never resumed, so each nonce is used once.
const NONCE_COUNT: &str = "00000001";

/// The server's side: a challenge that awaits its answer.
pub(super) struct Challenge {
    nonce: String,
}

/// A client's answer, read but not yet checked.
pub(super) struct Answer {
    pub(super) identifier: Vec<u8>,
    exchange: Exchange,
    proof: String,
}

/// The client's side: what a server that knows the password will say to the answer.
pub(super) struct Confirmation(String);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum DigestError {
    #[error("DIGEST-MD5: the message is malformed")]
    Malformed,
    #[error("DIGEST-MD5: the message must have exactly one {0}")]
    Directive(&'static str),
    #[error("DIGEST-MD5: no protection in common, since only hadoop.rpc.protection=authentication is supported")]
    Protection,
    #[error("DIGEST-MD5: the peer does not know the token's password")]
    WrongPassword,
}

/// What both proofs are computed from, besides the password.
struct Exchange {
    user: String,
    realm: String,
    nonce: String,
    client_nonce: String,
    uri: String,
}

impl Challenge {
    pub(super) fn random() -> Challenge {
        Challenge { nonce: random_nonce() }
    }

    pub(super) fn offer(&self) -> proto::SaslOffer {
        let text = format!(r#"realm="{REALM}",nonce="{}",qop="auth",charset=utf-8,algorithm=md5-sess"#, self.nonce);
        proto::SaslOffer {
            method: METHOD.to_owned(),
            mechanism: MECHANISM.to_owned(),
            protocol: Some(String::new()),
            server: Some(REALM.to_owned()),
            challenge: Some(text.into()),
        }
    }

    /// The answer's own copies of the nonce and the realm are ignored: a proof made from other values will not match.
    pub(super) fn read_answer(self, payload: &[u8]) -> Result<Answer, DigestError> {
        let answer = Directives::parse(payload)?;
        if answer.all("qop").any(|qop| qop != "auth") {
            return Err(DigestError::Protection);
        }
        let exchange = Exchange {
            user: answer.one("username")?,
            realm: REALM.to_owned(),
            nonce: self.nonce,
            client_nonce: answer.one("cnonce")?,
            uri: answer.one("digest-uri")?,
        };
        let identifier = BASE64_STANDARD.decode(&exchange.user).map_err(|_| DigestError::Malformed)?;
        Ok(Answer { identifier, exchange, proof: answer.one("response")? })
    }
}

impl Answer {
    /// Gives the server's own proof, for the client.
    pub(super) fn check(&self, password: &[u8]) -> Result<String, DigestError> {
        same_proof(&self.proof, &self.exchange.client_proof(password))?;
        Ok(format!("rspauth={}", self.exchange.server_proof(password)))
    }
}

/// The client's answer to a server's offer.
pub(super) fn answer(offer: &proto::SaslOffer, token: &proto::Token) -> Result<(String, Confirmation), DigestError> {
    let challenge = Directives::parse(offer.challenge())?;
    if challenge.all("qop").any(|choices| choices.split(',').all(|qop| qop.trim() != "auth")) {
        return Err(DigestError::Protection);
    }
    let exchange = Exchange {
        user: BASE64_STANDARD.encode(&token.identifier),
        realm: challenge.one("realm")?,
        nonce: challenge.one("nonce")?,
        client_nonce: random_nonce(),
        uri: format!("{}/{}", offer.protocol(), offer.server()),
    };
    let text = format!(
        "charset=utf-8,username={},realm={},nonce={},nc={NONCE_COUNT},cnonce={},digest-uri={},response={},qop=auth",
        quoted(&exchange.user),
        quoted(&exchange.realm),
        quoted(&exchange.nonce),
        quoted(&exchange.client_nonce),
        quoted(&exchange.uri),
        exchange.client_proof(&token.password),
    );
    Ok((text, Confirmation(exchange.server_proof(&token.password))))
}

impl Confirmation {
    pub(super) fn check(&self, payload: &[u8]) -> Result<(), DigestError> {
        same_proof(&Directives::parse(payload)?.one("rspauth")?, &self.0)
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
        let Exchange { user, realm, nonce, client_nonce, uri } = self;
        let secret = Md5::digest(format!("{user}:{realm}:{}", BASE64_STANDARD.encode(password)));
        let session = Md5::new().chain_update(secret).chain_update(format!(":{nonce}:{client_nonce}")).finalize();
        let (session, target) = (hex::encode(session), hex::encode(Md5::digest(format!("{action}:{uri}"))));
        hex::encode(Md5::digest(format!("{session}:{nonce}:{NONCE_COUNT}:{client_nonce}:auth:{target}")))
    }
}

fn same_proof(given: &str, expected: &str) -> Result<(), DigestError> {
    bool::from(given.as_bytes().ct_eq(expected.as_bytes())).then_some(()).ok_or(DigestError::WrongPassword)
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
    fn parse(payload: &'a [u8]) -> Result<Directives<'a>, DigestError> {
        let mut rest = str::from_utf8(payload).map_err(|_| DigestError::Malformed)?;
        let mut directives = Vec::new();
        loop {
            rest = rest.trim_start_matches(|c: char| c == ',' || c.is_whitespace());
            if rest.is_empty() {
                return Ok(Directives(directives));
            }
            let (name, after) = rest.split_once('=').ok_or(DigestError::Malformed)?;
            let value: String;
            (value, rest) = split_value(after.trim_start()).ok_or(DigestError::Malformed)?;
            directives.push((name.trim_end(), value));
        }
    }

    fn all(&self, name: &'static str) -> impl Iterator<Item = &str> {
        self.0.iter().filter(move |(found, _)| found.eq_ignore_ascii_case(name)).map(|(_, value)| value.as_str())
    }

    fn one(&self, name: &'static str) -> Result<String, DigestError> {
        let mut values = self.all(name);
        match (values.next(), values.next()) {
            (Some(value), None) => Ok(value.to_owned()),
            _ => Err(DigestError::Directive(name)),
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

    fn check(nonce: &str, answer: &[u8]) -> Result<String, DigestError> {
        Challenge { nonce: nonce.to_owned() }.read_answer(answer)?.check(&BASE64_STANDARD.decode(PASSWORD).unwrap())
    }

    #[test]
    fn hadoops_answer_is_accepted_and_confirmed() {
        assert_eq!(check(NONCE, ANSWER.as_bytes()).unwrap(), CONFIRMATION);
        assert_eq!(check(NONCE, ANSWER.replace(",response=", " , Response = ").as_bytes()).unwrap(), CONFIRMATION);
    }

    #[test]
    fn an_answer_is_good_for_one_challenge() {
        assert_eq!(check(&Challenge::random().nonce, ANSWER.as_bytes()), Err(DigestError::WrongPassword));
    }

    #[test]
    fn a_bad_answer_says_what_is_wrong() {
        for (answer, error) in [
            (format!("{ANSWER}-conf"), DigestError::Protection),
            (format!("{ANSWER},username=\"\""), DigestError::Directive("username")),
            (ANSWER.replace("response", "other"), DigestError::Directive("response")),
            (format!("{ANSWER},open=\"\\"), DigestError::Malformed),
        ] {
            assert_eq!(check(NONCE, answer.as_bytes()), Err(error), "{answer}");
        }
    }

    #[test]
    fn the_client_refuses_a_server_that_wants_wrapping() {
        let challenge = Some(r#"realm="default",nonce="n",qop="auth-conf,auth-int""#.into());
        let offer = proto::SaslOffer { challenge, ..Challenge::random().offer() };
        assert_eq!(answer(&offer, &proto::Token::default()).err(), Some(DigestError::Protection));
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn both_sides_agree_only_on_the_right_password(identifier in vec(any::<u8>(), 0..99), password: [u8; 20]) {
            let mut token = proto::Token { identifier: identifier.into(), ..Default::default() };
            token.password = password.to_vec().into();
            let challenge = Challenge::random();
            let (text, confirmation) = answer(&challenge.offer(), &token)?;
            let answer = challenge.read_answer(text.as_bytes())?;
            prop_assert_eq!(&answer.identifier, &token.identifier);
            prop_assert_eq!(confirmation.check(answer.check(&password)?.as_bytes()), Ok(()));
            prop_assert_eq!(answer.check(&password[1..]), Err(DigestError::WrongPassword));
            prop_assert_eq!(confirmation.check(CONFIRMATION.as_bytes()), Err(DigestError::WrongPassword));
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
