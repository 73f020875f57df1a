//! DIGEST-MD5's integrity and confidentiality layers: sections 2.3 and 2.4 of RFC 2831.
//!
//! Of its ciphers there is only 3des, which Java offers and prefers.

use cbc::cipher::{BlockModeDecrypt, BlockModeEncrypt, KeyIvInit};
use des::TdesEde2;
use hmac::{Hmac, KeyInit, Mac};
use md5::{Digest, Md5};
use subtle::ConstantTimeEq;

use super::SaslError;

const MAC_BYTES: usize = 10;
const BLOCK_BYTES: usize = 8;
const MESSAGE_TYPE: [u8; 2] = [0, 1];
const TO_SERVER: &str = "client-to-server";
const TO_CLIENT: &str = "server-to-client";

pub(in crate::rpc) struct DigestLayer {
    sent: Direction<cbc::Encryptor<TdesEde2>>,
    received: Direction<cbc::Decryptor<TdesEde2>>,
}

struct Direction<C> {
    keyed: Hmac<Md5>,
    /// Its chain runs on from one message to the next.
    cipher: Option<C>,
    /// It is signed with each message, and must not come round again.
    sequence: u64,
}

impl DigestLayer {
    /// `secret` is the exchange's H(A1).
    pub(super) fn new(secret: &[u8], is_server: bool, encrypts: bool) -> DigestLayer {
        let (outward, inward) = if is_server { (TO_CLIENT, TO_SERVER) } else { (TO_SERVER, TO_CLIENT) };
        DigestLayer {
            sent: Direction::new(secret, outward, encrypts),
            received: Direction::new(secret, inward, encrypts),
        }
    }

    pub(super) fn wrap(&mut self, message: &[u8]) -> Vec<u8> {
        let (mac, trailer) = self.sent.next(message);
        let mut sealed = message.to_vec();
        if self.sent.cipher.is_some() {
            let padding = BLOCK_BYTES - (message.len() + MAC_BYTES) % BLOCK_BYTES;
            sealed.resize(message.len() + padding, padding as u8);
        }
        sealed.extend(mac);
        if let Some(cipher) = &mut self.sent.cipher {
            sealed.as_chunks_mut::<BLOCK_BYTES>().0.iter_mut().for_each(|block| cipher.encrypt_block(block.into()));
        }
        sealed.extend(trailer);
        sealed
    }

    /// Every fault gives the same error, so that none tells a forger how near they came.
    pub(super) fn unwrap(&mut self, sealed: &[u8]) -> Result<Vec<u8>, SaslError> {
        let (body, given_trailer) = sealed.split_last_chunk::<6>().ok_or(SaslError::Tampered)?;
        let (mut body, mut is_sound) = (body.to_vec(), self.received.sequence <= u32::MAX.into());
        if let Some(cipher) = &mut self.received.cipher {
            let (blocks, rest) = body.as_chunks_mut::<BLOCK_BYTES>();
            is_sound &= rest.is_empty();
            blocks.iter_mut().for_each(|block| cipher.decrypt_block(block.into()));
        }
        let given_mac = body.split_off(body.len().checked_sub(MAC_BYTES).ok_or(SaslError::Tampered)?);
        if self.received.cipher.is_some() {
            let count = body.last().copied().unwrap_or(0);
            let padding = body.split_off(body.len().saturating_sub(count.into()));
            is_sound &= (1..=BLOCK_BYTES).contains(&padding.len()) && padding == vec![count; count.into()];
        }
        let (mac, trailer) = self.received.next(&body);
        is_sound &= bool::from(mac.ct_eq(&given_mac[..])) && trailer == *given_trailer;
        is_sound.then_some(body).ok_or(SaslError::Tampered)
    }
}

impl<C: KeyIvInit> Direction<C> {
    fn new(secret: &[u8], way: &str, encrypts: bool) -> Direction<C> {
        let derive = |words: String| Md5::new_with_prefix(secret).chain_update(words).finalize();
        let signing = derive(format!("Digest session key to {way} signing key magic constant"));
        let sealing = derive(format!("Digest H(A1) to {way} sealing key magic constant"));
        let key = [spread(&sealing[..7]), spread(&sealing[7..14])].concat();
        Direction {
            keyed: Hmac::new_from_slice(&signing).expect("an HMAC takes a key of any length"),
            cipher: encrypts.then(|| C::new_from_slices(&key, &sealing[8..]).expect("these are 3des's lengths")),
            sequence: 0,
        }
    }

    /// The next message's MAC, and the bytes that follow that.
    fn next(&mut self, message: &[u8]) -> ([u8; MAC_BYTES], [u8; 6]) {
        let [a, b, c, d] = (self.sequence as u32).to_be_bytes();
        self.sequence += 1;
        let mac = self.keyed.clone().chain_update([a, b, c, d]).chain_update(message).finalize().into_bytes();
        (std::array::from_fn(|at| mac[at]), [MESSAGE_TYPE[0], MESSAGE_TYPE[1], a, b, c, d])
    }
}

/// DES takes its 56 bits seven to a byte, and ignores each byte's last.
fn spread(seven: &[u8]) -> [u8; 8] {
    let bits = seven.iter().fold(0, |bits, &byte| bits << 8 | u64::from(byte));
    std::array::from_fn(|at| ((bits >> (49 - 7 * at)) << 1) as u8)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_opens_once_in_its_turn_and_only_as_it_was_sent() {
        for encrypts in [false, true] {
            let side = |is_server| DigestLayer::new(b"0123456789abcdef", is_server, encrypts);
            let (mut client, mut server) = (side(false), side(true));
            for length in 0..20 {
                assert_eq!(server.unwrap(&client.wrap(&vec![7; length])), Ok(vec![7; length]));
            }
            let sealed = side(false).wrap(b"a secret");
            assert_eq!(sealed.starts_with(b"a secret"), !encrypts);
            assert_eq!(server.unwrap(&sealed), Err(SaslError::Tampered), "a replay");
            assert_eq!(side(false).unwrap(&sealed), Err(SaslError::Tampered), "a reflection");
            for at in 0..sealed.len() {
                let mut changed = sealed.clone();
                changed[at] ^= 1;
                assert_eq!(side(true).unwrap(&changed), Err(SaslError::Tampered));
                assert_eq!(side(true).unwrap(&sealed[..at]), Err(SaslError::Tampered));
            }
        }
    }
}
