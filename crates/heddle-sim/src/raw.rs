//! Protobuf by field number, for the calls that carry containers. Generated code would allocate several times for each
//! container, and the generator would then be slower than the RM that it measures.

use bytes::{Buf, BufMut, Bytes};
use prost::encoding::{self, DecodeContext, WireType};
use prost::{DecodeError, Message};

use crate::Error;

/// A message that stays encoded.
#[derive(Clone, Debug, Default)]
pub(crate) struct Raw(pub(crate) Bytes);

/// The fields of a message that have not been read yet.
#[derive(Clone, Copy, Default)]
pub(crate) struct Fields<'a>(pub(crate) &'a [u8]);

pub(crate) enum Value<'a> {
    Number(u64),
    Nested(Fields<'a>),
    /// Of a fixed width. No such field is of interest.
    Skipped,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Garbled;

/// Appends fields to a message.
pub(crate) trait Put {
    fn number(&mut self, field: u32, value: i64) -> &mut Self;
    /// The field's key and length. The caller goes on to append `length` bytes.
    fn opening(&mut self, field: u32, length: usize) -> &mut Self;
    fn nested(&mut self, field: u32, encoded: &[u8]) -> &mut Self;
}

impl<'a> Fields<'a> {
    pub(crate) fn read(&mut self) -> Result<Option<(u64, Value<'a>)>, Garbled> {
        if self.0.is_empty() {
            return Ok(None);
        }
        let key = self.varint()?;
        let value = match WireType::try_from(key & 7).map_err(|_| Garbled)? {
            WireType::Varint => Value::Number(self.varint()?),
            WireType::LengthDelimited => {
                let length = self.varint()?;
                Value::Nested(Fields(self.take(length)?))
            }
            WireType::SixtyFourBit => self.take(8).map(|_| Value::Skipped)?,
            WireType::ThirtyTwoBit => self.take(4).map(|_| Value::Skipped)?,
            WireType::StartGroup | WireType::EndGroup => return Err(Garbled),
        };
        Ok(Some((key >> 3, value)))
    }

    pub(crate) fn number(mut self, wanted: u64) -> Result<u64, Garbled> {
        loop {
            match self.read()?.ok_or(Garbled)? {
                (field, Value::Number(number)) if field == wanted => return Ok(number),
                _ => {}
            }
        }
    }

    pub(crate) fn nested(mut self, wanted: u64) -> Result<Fields<'a>, Garbled> {
        loop {
            match self.read()?.ok_or(Garbled)? {
                (field, Value::Nested(nested)) if field == wanted => return Ok(nested),
                _ => {}
            }
        }
    }

    pub(crate) fn text(self) -> String {
        String::from_utf8_lossy(self.0).into_owned()
    }

    fn varint(&mut self) -> Result<u64, Garbled> {
        encoding::decode_varint(&mut self.0).map_err(|_| Garbled)
    }

    fn take(&mut self, length: u64) -> Result<&'a [u8], Garbled> {
        self.0.split_off(..usize::try_from(length).map_err(|_| Garbled)?).ok_or(Garbled)
    }
}

impl Put for Vec<u8> {
    fn number(&mut self, field: u32, value: i64) -> &mut Self {
        encoding::int64::encode(field, &value, self);
        self
    }

    fn opening(&mut self, field: u32, length: usize) -> &mut Self {
        encoding::encode_key(field, WireType::LengthDelimited, self);
        encoding::encode_varint(length as u64, self);
        self
    }

    fn nested(&mut self, field: u32, encoded: &[u8]) -> &mut Self {
        self.opening(field, encoded.len()).extend_from_slice(encoded);
        self
    }
}

/// How many bytes [`Put::nested`] appends, for a field numbered below 16.
pub(crate) fn nested_length(length: usize) -> usize {
    1 + encoding::encoded_len_varint(length as u64) + length
}

impl Message for Raw {
    fn encode_raw(&self, buf: &mut impl BufMut) {
        buf.put_slice(&self.0);
    }

    fn merge(&mut self, mut buf: impl Buf) -> Result<(), DecodeError> {
        self.0 = buf.copy_to_bytes(buf.remaining());
        Ok(())
    }

    /// Only a message within another is read field by field, and this one never is.
    fn merge_field(
        &mut self,
        field: u32,
        wire_type: WireType,
        buf: &mut impl Buf,
        context: DecodeContext,
    ) -> Result<(), DecodeError> {
        encoding::skip_field(wire_type, field, buf, context)
    }

    fn encoded_len(&self) -> usize {
        self.0.len()
    }

    fn clear(&mut self) {
        self.0.clear();
    }
}

impl From<Vec<u8>> for Raw {
    fn from(encoded: Vec<u8>) -> Raw {
        Raw(encoded.into())
    }
}

impl From<Garbled> for Error {
    fn from(Garbled: Garbled) -> Error {
        Error::Reply("a field is missing or cut short".to_owned())
    }
}

#[cfg(test)]
mod tests {
    use heddle_wire::proto;
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn fields_agree_with_generated_code() {
        let node = proto::NodeId { host: Some("h".repeat(200)), port: Some(-1) };
        let mut encoded = Vec::new();
        encoded.nested(1, node.host().as_bytes()).number(2, -1);
        assert_eq!(encoded, node.encode_to_vec());
        assert_eq!(nested_length(200), 203);

        let request = proto::AllocateRequest { progress: Some(0.5), tracking_url: Some("x".into()), ..<_>::default() };
        let raw = Raw::decode(&request.encode_to_vec()[..]).unwrap();
        assert_eq!(Fields(&raw.0).nested(11).unwrap().text(), "x");
        assert_eq!(Fields(&raw.0).number(4), Err(Garbled));
        assert_eq!(proto::AllocateRequest::decode(&raw.encode_to_vec()[..]).unwrap(), request);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..<_>::default() })]

        #[test]
        fn noise_is_read_to_an_end(noise in vec(prop_oneof![0..24u8, any::<u8>()], 0..40)) {
            let mut fields = Fields(&noise);
            let count = std::iter::from_fn(|| fields.read().ok().flatten()).count();
            prop_assert!(count <= noise.len() / 2);
        }
    }
}
