//! Reads one block from front to back. No number in a file decides how much memory that takes.

use std::io;

use bytes::{Buf, Bytes};
use flate2::{Decompress, FlushDecompress};
use heddle_conf::Compression;

use super::{Region, corrupt};

/// Reads start small, since most of a block may be skipped, and double for as long as nothing is.
const FIRST_READ_BYTES: u64 = 16 << 10;
const LARGEST_READ_BYTES: u64 = 1 << 20;
const INFLATED_BYTES: usize = 128 << 10;

/// A file that can be read at any place.
pub(crate) trait Source: Clone + Send + Sync {
    /// Gives fewer bytes only at the file's end.
    fn read(&self, start: u64, length: u64) -> impl Future<Output = io::Result<Bytes>> + Send;
}

pub(crate) struct Stream<S> {
    source: S,
    /// The part of the file that has yet to be fetched.
    next: u64,
    end: u64,
    read_bytes: u64,
    /// With the bytes that it has yet to take.
    inflater: Option<(Decompress, Bytes)>,
    ready: Bytes,
    position: u64,
    length: u64,
    pub(crate) chunk: Chunk,
}

/// Where a stream stands in a value.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Chunk {
    left: u64,
    is_last: bool,
}

impl<S: Source> Stream<S> {
    pub(crate) fn new(source: S, region: Region) -> Stream<S> {
        Stream {
            source,
            next: region.start,
            end: region.start.saturating_add(region.stored_bytes),
            read_bytes: FIRST_READ_BYTES,
            inflater: (region.compression == Compression::Gz).then(|| (Decompress::new(true), Bytes::new())),
            ready: Bytes::new(),
            position: 0,
            length: region.raw_bytes,
            chunk: Chunk::default(),
        }
    }

    /// In the block as it was before compression.
    pub(crate) fn position(&self) -> u64 {
        self.position
    }

    pub(crate) fn is_at_end(&self) -> bool {
        self.position == self.length
    }

    /// The key of the next value, which then begins.
    pub(crate) async fn key(&mut self) -> io::Result<Vec<u8>> {
        self.chunk = Chunk::default();
        self.string().await
    }

    pub(crate) async fn is_at_value_end(&mut self) -> io::Result<bool> {
        while self.chunk.left == 0 && !self.chunk.is_last {
            let length = self.number().await?;
            // A chunk can be as short as a byte.
            tokio::task::consume_budget().await;
            self.chunk = Chunk { left: length.unsigned_abs(), is_last: length >= 0 };
        }
        Ok(self.chunk.left == 0)
    }

    /// Goes `length` bytes on in the value, and adds them to `out` if there is one.
    pub(crate) async fn pass_value(&mut self, mut length: u64, mut out: Option<&mut Vec<u8>>) -> io::Result<()> {
        while length > 0 {
            if self.is_at_value_end().await? {
                return Err(corrupt("a value ends too soon"));
            }
            let step = length.min(self.chunk.left);
            self.pass(step, out.as_deref_mut()).await?;
            (self.chunk.left, length) = (self.chunk.left - step, length - step);
        }
        Ok(())
    }

    pub(crate) async fn skip_value(&mut self) -> io::Result<()> {
        while !self.is_at_value_end().await? {
            self.pass_value(self.chunk.left, None).await?;
        }
        Ok(())
    }

    /// TFile's own integer. The first byte says how many follow, and may hold the highest bits.
    pub(super) async fn number(&mut self) -> io::Result<i64> {
        let first = i64::from(self.byte().await?.cast_signed());
        let (mut number, following) = match first {
            -32.. => (first, 0),
            -72..=-33 => (first + 52, 1),
            -104..=-73 => (first + 88, 2),
            -120..=-105 => (first + 112, 3),
            -125..=-121 => (self.byte().await?.cast_signed().into(), first + 128),
            _ => return Err(corrupt("a number has no known form")),
        };
        for _ in 0..following {
            number = number << 8 | i64::from(self.byte().await?);
        }
        Ok(number)
    }

    pub(super) async fn count(&mut self) -> io::Result<u64> {
        u64::try_from(self.number().await?).map_err(|_| corrupt("a size is negative"))
    }

    /// No key or name is longer than 64 KiB.
    pub(super) async fn string(&mut self) -> io::Result<Vec<u8>> {
        let (length, mut bytes) = (self.count().await?, Vec::new());
        if length > 1 << 16 {
            return Err(corrupt("a key is too long"));
        }
        self.pass(length, Some(&mut bytes)).await?;
        Ok(bytes)
    }

    /// As [`pass_value`](Self::pass_value), but blind to chunks.
    pub(crate) async fn pass(&mut self, mut length: u64, mut out: Option<&mut Vec<u8>>) -> io::Result<()> {
        self.claim(length)?;
        loop {
            let step = self.ready.split_to(length.min(self.ready.len() as u64) as usize);
            length -= step.len() as u64;
            if let Some(out) = &mut out {
                out.extend_from_slice(&step);
            }
            if length == 0 {
                return Ok(());
            } else if out.is_none() && self.inflater.is_none() {
                (self.next, self.read_bytes) = (self.next.saturating_add(length), FIRST_READ_BYTES);
                return Ok(());
            }
            self.fill().await?;
        }
    }

    async fn byte(&mut self) -> io::Result<u8> {
        self.claim(1)?;
        while self.ready.is_empty() {
            self.fill().await?;
        }
        Ok(self.ready.get_u8())
    }

    fn claim(&mut self, length: u64) -> io::Result<()> {
        if length > self.length - self.position {
            return Err(corrupt("something reaches past the end of its block"));
        }
        self.position += length;
        Ok(())
    }

    async fn fill(&mut self) -> io::Result<()> {
        let Some((mut inflater, mut input)) = self.inflater.take() else {
            self.ready = self.fetch().await?;
            return Ok(());
        };
        let outcome = self.inflate(&mut inflater, &mut input).await;
        // Even after an error, or the rest of the block would be read as plain bytes.
        self.inflater = Some((inflater, input));
        outcome
    }

    async fn inflate(&mut self, inflater: &mut Decompress, input: &mut Bytes) -> io::Result<()> {
        // A little input can stand for a thousand times as much, so other tasks get their turn here.
        tokio::task::yield_now().await;
        let (mut output, before) = (Vec::with_capacity(INFLATED_BYTES), inflater.total_in());
        inflater.decompress_vec(input, &mut output, FlushDecompress::None).map_err(corrupt)?;
        let used = (inflater.total_in() - before) as usize;
        input.advance(used);
        if output.is_empty() && input.is_empty() {
            *input = self.fetch().await?;
        } else if output.is_empty() && used == 0 {
            return Err(corrupt("a compressed block ends too soon"));
        }
        self.ready = output.into();
        Ok(())
    }

    async fn fetch(&mut self) -> io::Result<Bytes> {
        let length = self.read_bytes.min(self.end.saturating_sub(self.next));
        let bytes = if length > 0 { self.source.read(self.next, length).await? } else { Bytes::new() };
        if bytes.is_empty() {
            return Err(corrupt("a block ends too soon"));
        }
        (self.next, self.read_bytes) = (self.next + bytes.len() as u64, LARGEST_READ_BYTES.min(2 * self.read_bytes));
        Ok(bytes)
    }
}

impl Source for Bytes {
    async fn read(&self, start: u64, length: u64) -> io::Result<Bytes> {
        let inside = |place: u64| place.min(self.len() as u64) as usize;
        Ok(self.slice(inside(start)..inside(start.saturating_add(length))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn numbers_are_read_in_each_of_their_forms() {
        let forms: [(&[u8], i64); 10] = [
            (b"\x7f", 127),
            (b"\xe0", -32),
            (b"\xcc\x80", 128),
            (b"\xcb\xdf", -33),
            (b"\xa8\x14\x00", 5120),
            (b"\x98\x00\x00", -(1 << 20)),
            (b"\x90\x10\x00\x00", 1 << 20),
            (b"\x83\xf0\x00\x00\x00", -(1 << 28)),
            (b"\x84\x01\x00\x00\x00\x00", 1 << 32),
            (b"\x87\x80\x00\x00\x00\x00\x00\x00\x00", i64::MIN),
        ];
        for (bytes, number) in forms {
            let mut stream = Stream::new(Bytes::from_static(bytes), Region::plain(0, bytes.len() as u64));
            assert_eq!((stream.number().await.unwrap(), stream.is_at_end()), (number, true));
        }
    }
}
