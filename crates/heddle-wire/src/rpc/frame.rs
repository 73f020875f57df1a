//! Framing. After a short preamble, a stream is frames: a 4-byte length, then messages that each have a varint length.

use std::mem;

use bytes::{Buf, Bytes, BytesMut};
use prost::Message;

pub(super) const MAGIC: [u8; 4] = *b"hrpc";
pub(super) const RPC_VERSION: u8 = 9;
/// The magic, the version, a service class, and one of the two bytes below.
pub(super) type Preamble = [u8; 7];
pub(super) const WITHOUT_SASL: u8 = 0;
pub(super) const WITH_SASL: u8 = 0xDF;
/// Every YARN protocol has this version.
pub(super) const PROTOCOL_VERSION: u64 = 1;

/// The ids of frames that are not calls.
pub(super) mod call_id {
    pub(crate) const NONE: i32 = -1;
    pub(crate) const INTRODUCTION: i32 = -3;
    pub(crate) const PING: i32 = -4;
    pub(crate) const SASL: i32 = -33;
}

const LENGTH_BYTES: usize = 4;

/// Cuts a stream into frames. It holds only bytes that have come and have not been taken: between frames, no memory.
#[derive(Default)]
pub(super) struct FrameReader {
    unread: BytesMut,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum BadFrame {
    #[error("a frame of {length} bytes is over the limit of {limit}")]
    TooLong { length: usize, limit: usize },
    #[error("a message runs past the end of its frame")]
    Truncated,
    #[error(transparent)]
    Unreadable(#[from] prost::DecodeError),
}

/// A frame to send. Its last message stays in its own buffer, so that a long or stored reply is not copied.
pub(super) struct Outgoing {
    head: Vec<u8>,
    last: Bytes,
}

impl FrameReader {
    pub(super) fn push(&mut self, bytes: &[u8]) {
        self.unread.extend_from_slice(bytes);
    }

    pub(super) fn is_empty(&self) -> bool {
        self.unread.is_empty()
    }

    pub(super) fn preamble(&mut self) -> Option<Preamble> {
        let preamble: Preamble = *self.unread.first_chunk()?;
        self.take(preamble.len());
        Some(preamble)
    }

    /// The next frame without its length, if all of it has come.
    pub(super) fn frame(&mut self, limit: usize) -> Result<Option<Bytes>, BadFrame> {
        let Some((length, rest)) = self.unread.split_first_chunk() else { return Ok(None) };
        let length = u32::from_be_bytes(*length) as usize;
        if length > limit {
            return Err(BadFrame::TooLong { length, limit });
        }
        if rest.len() < length {
            return Ok(None);
        }
        self.unread.advance(LENGTH_BYTES);
        Ok(Some(self.take(length)))
    }

    fn take(&mut self, length: usize) -> Bytes {
        if length == self.unread.len() { mem::take(&mut self.unread) } else { self.unread.split_to(length) }.freeze()
    }
}

/// Takes the next message off the front of a frame, undecoded.
pub(super) fn take_bytes(frame: &mut Bytes) -> Result<Bytes, BadFrame> {
    let length = prost::decode_length_delimiter(&mut *frame)?;
    if length > frame.len() {
        return Err(BadFrame::Truncated);
    }
    Ok(frame.split_to(length))
}

pub(super) fn take_message<M: Message + Default>(frame: &mut Bytes) -> Result<M, BadFrame> {
    Ok(M::decode(take_bytes(frame)?)?)
}

impl Outgoing {
    pub(super) fn new(header: &impl Message) -> Outgoing {
        let mut head: Vec<u8> = Vec::with_capacity(64);
        head.extend([0; LENGTH_BYTES]);
        Outgoing { head, last: Bytes::new() }.with(header)
    }

    pub(super) fn starting_with(encoded: &[u8]) -> Outgoing {
        let mut head = vec![0; LENGTH_BYTES];
        prost::encode_length_delimiter(encoded.len(), &mut head).expect("a Vec has room for anything");
        head.extend_from_slice(encoded);
        Outgoing { head, last: Bytes::new() }
    }

    pub(super) fn with(mut self, message: &impl Message) -> Outgoing {
        message.encode_length_delimited(&mut self.head).expect("a Vec has room for anything");
        self
    }

    pub(super) fn ending_with(mut self, encoded: Bytes) -> Outgoing {
        prost::encode_length_delimiter(encoded.len(), &mut self.head).expect("a Vec has room for anything");
        Outgoing { last: encoded, ..self }
    }

    pub(super) fn into_buf(mut self) -> impl Buf {
        // A length that does not fit is over every peer's limit either way.
        let length = u32::try_from(self.head.len() - LENGTH_BYTES + self.last.len()).unwrap_or(u32::MAX);
        self.head[..LENGTH_BYTES].copy_from_slice(&length.to_be_bytes());
        std::io::Cursor::new(self.head).chain(self.last)
    }
}

#[cfg(test)]
pub(super) mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    pub(in crate::rpc) fn seeded() -> ProptestConfig {
        ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() }
    }

    #[test]
    fn memory_follows_the_bytes_that_came() {
        let mut reader = FrameReader::default();
        reader.push(&1_000_000u32.to_be_bytes());
        assert_eq!(reader.frame(999_999), Err(BadFrame::TooLong { length: 1_000_000, limit: 999_999 }));
        assert_eq!(reader.frame(1_000_000), Ok(None));
        assert!(reader.unread.capacity() < 100);
        reader.push(&vec![0; 1_000_000]);
        assert_eq!(reader.frame(1_000_000).unwrap().unwrap().len(), 1_000_000);
        assert_eq!(reader.unread.capacity(), 0);
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn frames_are_the_same_however_the_stream_is_cut(
            sent in vec((any::<u64>(), vec(any::<u8>(), 0..200)), 0..5),
            cut in 1..300usize,
        ) {
            let mut stream = Vec::new();
            for (header, last) in &sent {
                bytes::BufMut::put(&mut stream, Outgoing::new(header).ending_with(last.clone().into()).into_buf());
            }
            let (mut reader, mut received) = (FrameReader::default(), Vec::new());
            for piece in stream.chunks(cut) {
                reader.push(piece);
                while let Some(mut frame) = reader.frame(1000)? {
                    received.push((take_message::<u64>(&mut frame)?, take_bytes(&mut frame)?.to_vec()));
                    prop_assert!(frame.is_empty());
                }
            }
            prop_assert_eq!(received, sent);
            prop_assert!(reader.is_empty());
        }

        #[test]
        fn noise_is_never_read_past(length in 0..40u32, noise in vec(prop_oneof![0..8u8, any::<u8>()], 0..40)) {
            let mut reader = FrameReader::default();
            reader.push(&[&length.to_be_bytes()[..], &noise].concat());
            match reader.frame(30) {
                Err(_) => prop_assert!(length > 30),
                Ok(None) => prop_assert!(noise.len() < length as usize),
                Ok(Some(mut frame)) => {
                    prop_assert_eq!(&frame, &noise[..length as usize]);
                    let messages = std::iter::from_fn(|| take_bytes(&mut frame).ok());
                    prop_assert!(messages.map(|message| message.len() + 1).sum::<usize>() <= length as usize);
                }
            }
        }
    }
}
