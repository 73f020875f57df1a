//! Java's own keystore format: a list of entries, and then a digest of them with the store's password.

use bytes::Buf;
use sha1::{Digest, Sha1};
use x509_parser::asn1_rs::{Any, FromDer, OctetString, Sequence};

use crate::keystore::{Contents, Flaw};

pub(crate) const MAGIC: [u8; 4] = [0xfe, 0xed, 0xfe, 0xed];
/// Part of every store's digest.
const DIGEST_PHRASE: &str = "Mighty Aphrodite";
const DIGEST_BYTES: usize = 20;

/// As in Java, certificates can be read without the store's password. A key is read only if it has a `key_password`.
pub(crate) fn read(file: &[u8], password: Option<&str>, key_password: Option<&str>) -> Result<Contents, Flaw> {
    let (entries, digest) = file.split_last_chunk::<DIGEST_BYTES>().ok_or(Flaw::Damaged)?;
    if password.is_some_and(|password| hash(password, &[DIGEST_PHRASE.as_bytes(), entries]) != *digest) {
        return Err(Flaw::Password);
    }
    let mut input = Input(entries);
    let (_magic, version, count) = (input.number()?, input.number()?, input.number()?);
    let mut contents = Contents::default();
    for _ in 0..count {
        let (kind, _alias, _created) = (input.number()?, input.text()?, input.take(8)?);
        match kind {
            1 => {
                let sealed = input.bytes()?;
                let chain = (0..input.number()?).map(|_| input.certificate(version)).collect::<Result<_, _>>()?;
                contents.add(chain, key_password.map(|password| unseal(sealed, password)).transpose());
            }
            2 => contents.trusted.push(input.certificate(version)?.into()),
            _ => return Err(Flaw::Damaged),
        }
    }
    Ok(contents)
}

/// A sealed key is a salt, the key under a stream of chained digests, and a digest of the key.
fn unseal(sealed: &[u8], password: &str) -> Result<Vec<u8>, Flaw> {
    let parts = || {
        let (_, outer) = Sequence::from_der(sealed).ok()?;
        let (after_algorithm, _) = Any::from_der(&outer.content).ok()?;
        let (_, data) = OctetString::from_der(after_algorithm).ok()?;
        let (salt, rest) = data.as_ref().split_first_chunk::<DIGEST_BYTES>()?;
        let (key, digest) = rest.split_last_chunk::<DIGEST_BYTES>()?;
        Some((*salt, key.to_vec(), *digest))
    };
    let (mut stream, mut key, digest) = parts().ok_or(Flaw::Damaged)?;
    for block in key.chunks_mut(DIGEST_BYTES) {
        stream = hash(password, &[&stream]);
        block.iter_mut().zip(stream).for_each(|(byte, mask)| *byte ^= mask);
    }
    if hash(password, &[&key]) == digest { Ok(key) } else { Err(Flaw::KeyPassword) }
}

fn hash(password: &str, parts: &[&[u8]]) -> [u8; DIGEST_BYTES] {
    let start = Sha1::new_with_prefix(Vec::from_iter(password.encode_utf16().flat_map(u16::to_be_bytes)));
    parts.iter().fold(start, |digest, part| digest.chain_update(part)).finalize().into()
}

struct Input<'a>(&'a [u8]);

impl<'a> Input<'a> {
    fn take(&mut self, length: usize) -> Result<&'a [u8], Flaw> {
        self.0.split_off(..length).ok_or(Flaw::Damaged)
    }

    fn number(&mut self) -> Result<usize, Flaw> {
        Ok(self.take(4)?.get_u32() as usize)
    }

    fn text(&mut self) -> Result<&'a [u8], Flaw> {
        let length = self.take(2)?.get_u16();
        self.take(length.into())
    }

    fn bytes(&mut self) -> Result<&'a [u8], Flaw> {
        let length = self.number()?;
        self.take(length)
    }

    fn certificate(&mut self, version: usize) -> Result<Vec<u8>, Flaw> {
        if version > 1 {
            let _kind = self.text()?;
        }
        Ok(self.bytes()?.to_vec())
    }
}
