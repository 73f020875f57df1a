//! A message that is passed on unread, so that no field is lost and none costs anything.

use bytes::{Buf, BufMut, Bytes};
use prost::encoding::{DecodeContext, WireType, skip_field};
use prost::{DecodeError, Message};

#[derive(Debug, Default)]
pub(crate) struct Raw(pub(crate) Bytes);

impl Message for Raw {
    fn encode_raw(&self, out: &mut impl BufMut) {
        out.put_slice(&self.0);
    }

    fn encoded_len(&self) -> usize {
        self.0.len()
    }

    fn merge(&mut self, mut whole: impl Buf) -> Result<(), DecodeError> {
        self.0 = whole.copy_to_bytes(whole.remaining());
        Ok(())
    }

    /// It is never a field of another message, which is the only way here.
    fn merge_field(
        &mut self,
        tag: u32,
        kind: WireType,
        rest: &mut impl Buf,
        at: DecodeContext,
    ) -> Result<(), DecodeError> {
        skip_field(kind, tag, rest, at)
    }

    fn clear(&mut self) {
        self.0.clear();
    }
}
