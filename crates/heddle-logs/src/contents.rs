//! What one node's file holds, and where. The format has no index of containers, so this takes a pass over the file.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};

use heddle_model::ContainerId;

use crate::tfile::{self, Chunk, Region, Source, Stream, corrupt};
use crate::{ACL_KEY, OWNER_KEY, Owner, VIEW_ACL};

/// Enough for some 20,000 containers.
const MOST_WEIGHT: usize = 16 << 20;
const MOST_BLOCKS: usize = 100_000;

#[derive(Default)]
pub(crate) struct Contents {
    pub(crate) owner: Owner,
    pub(crate) logs: BTreeMap<ContainerId, Vec<Part>>,
    /// Why the file may have more than is listed.
    pub(crate) flaw: Option<String>,
    /// About how many bytes of memory this takes.
    pub(crate) weight: usize,
}

/// A log, or as much of it as one upload took.
#[derive(Clone)]
pub(crate) struct Part {
    pub(crate) name: Box<str>,
    pub(crate) length: u64,
    block: Region,
    /// How a stream of the block stands at its first byte.
    position: u64,
    chunk: Chunk,
}

impl Contents {
    /// Fails only if the file cannot be fetched. Of a damaged one, it gives what it can.
    pub(crate) async fn scan(source: &impl Source, length: u64) -> io::Result<Contents> {
        let mut contents = Contents::default();
        let blocks = tfile::data_blocks(source, length, MOST_BLOCKS + 1).await;
        let blocks = contents.unless_damaged(blocks)?.unwrap_or_default();
        for &block in blocks.iter().take(MOST_BLOCKS) {
            let outcome = contents.scan_block(Stream::new(source.clone(), block), block).await;
            contents.unless_damaged(outcome)?;
        }
        if contents.is_full() || blocks.len() > MOST_BLOCKS {
            contents.flaw = Some("it has more logs than Heddle lists".to_owned());
        }
        Ok(contents)
    }

    async fn scan_block(&mut self, mut stream: Stream<impl Source>, block: Region) -> io::Result<()> {
        while !stream.is_at_end() && !self.is_full() {
            let key = decode(stream.key().await?.get(2..).unwrap_or_default())?;
            let outcome = match key.parse() {
                Ok(container) => self.scan_logs(&mut stream, block, container).await,
                Err(_) => self.scan_owner(&mut stream, &key).await,
            };
            // Hadoop gives a log that shrinks under it the wrong length. The next container's are still good.
            self.unless_damaged(outcome)?;
            stream.skip_value().await?;
        }
        Ok(())
    }

    async fn scan_owner(&mut self, stream: &mut Stream<impl Source>, key: &str) -> io::Result<()> {
        if key == OWNER_KEY {
            self.owner.user = text(stream).await?;
        }
        while key == ACL_KEY && !stream.is_at_value_end().await? {
            let (access, list) = (text(stream).await?, text(stream).await?);
            *if access == VIEW_ACL { &mut self.owner.view_acl } else { &mut self.owner.modify_acl } = Some(list);
        }
        Ok(())
    }

    async fn scan_logs(&mut self, stream: &mut Stream<impl Source>, block: Region, id: ContainerId) -> io::Result<()> {
        while !stream.is_at_value_end().await? && !self.is_full() {
            let (name, digits) = (text(stream).await?, text(stream).await?);
            let length = digits.parse().map_err(|_| corrupt("a log's length is not a number"))?;
            let part = Part { name: name.into(), length, block, position: stream.position(), chunk: stream.chunk };
            stream.pass_value(length, None).await?;
            self.weight += size_of::<Part>() + part.name.len();
            self.logs.entry(id).or_insert_with(|| Vec::with_capacity(1)).push(part);
        }
        Ok(())
    }

    fn is_full(&self) -> bool {
        self.weight >= MOST_WEIGHT
    }

    fn unless_damaged<T>(&mut self, outcome: io::Result<T>) -> io::Result<Option<T>> {
        match outcome {
            Err(error) if error.kind() == ErrorKind::InvalidData => {
                self.flaw.get_or_insert(error.to_string());
                Ok(None)
            }
            outcome => outcome.map(Some),
        }
    }
}

impl Part {
    /// No other part of its file has the same.
    pub(crate) fn place(&self) -> (u64, u64) {
        (self.block.start, self.position)
    }

    /// A stream that stands at its first byte.
    pub(crate) async fn open<S: Source>(&self, source: S) -> io::Result<Stream<S>> {
        let mut stream = Stream::new(source, self.block);
        stream.pass(self.position, None).await?;
        stream.chunk = self.chunk;
        Ok(stream)
    }
}

/// The way in for `heddle-fuzz`. It lists a file, and reads the start of its first logs.
#[cfg(feature = "fuzz")]
pub fn fuzz(input: &[u8]) {
    let file = bytes::Bytes::copy_from_slice(input);
    let read = async {
        let contents = Contents::scan(&file, file.len() as u64).await?;
        for part in contents.logs.values().flatten().take(10) {
            part.open(file.clone()).await?.pass_value(part.length.min(1 << 20), Some(&mut Vec::new())).await?;
        }
        io::Result::Ok(())
    };
    static RUNTIME: std::sync::LazyLock<tokio::runtime::Runtime> =
        std::sync::LazyLock::new(|| tokio::runtime::Builder::new_current_thread().build().unwrap());
    RUNTIME.block_on(read).expect("whatever a scan lists can be read");
}

/// As Java's `readUTF` takes it.
async fn text(stream: &mut Stream<impl Source>) -> io::Result<String> {
    let mut bytes = Vec::new();
    stream.pass_value(2, Some(&mut bytes)).await?;
    let length = bytes.drain(..).fold(0, |length, byte| length << 8 | u64::from(byte));
    stream.pass_value(length, Some(&mut bytes)).await?;
    decode(&bytes)
}

fn decode(bytes: &[u8]) -> io::Result<String> {
    cesu8::from_java_cesu8(bytes).map(Into::into).map_err(|_| corrupt("a name is not text"))
}

#[cfg(test)]
mod tests {
    use bytes::Bytes;
    use heddle_conf::Compression;

    use super::*;
    use crate::LogWriter;

    type Log = (i64, String, Vec<u8>);

    fn owner() -> Owner {
        Owner { user: "ada".to_owned(), view_acl: Some("bo ops".to_owned()), modify_acl: None }
    }

    fn write(compression: Compression, logs: &[Log]) -> Vec<u8> {
        let (mut writer, mut file) = (LogWriter::new(compression, &owner()).unwrap(), Vec::new());
        for (number, name, bytes) in logs {
            writer.begin(ContainerId { number: *number, ..Default::default() }, name, bytes.len() as u64).unwrap();
            for piece in bytes.chunks(300_000) {
                writer.append(piece).unwrap();
                file.extend(writer.take(1000).unwrap_or_default());
            }
        }
        [file, writer.finish().unwrap()].concat()
    }

    async fn read(file: Vec<u8>) -> (Contents, Vec<Log>) {
        let file = Bytes::from(file);
        let (contents, mut logs) = (Contents::scan(&file, file.len() as u64).await.unwrap(), Vec::new());
        for (id, part) in contents.logs.iter().flat_map(|(id, parts)| parts.iter().map(move |part| (id, part))) {
            let mut bytes = Vec::new();
            // Plain logs are skipped in a scan, but whatever it lists lies inside the file.
            part.open(file.clone()).await.unwrap().pass_value(part.length, Some(&mut bytes)).await.unwrap();
            logs.push((id.number, part.name.to_string(), bytes));
        }
        (contents, logs)
    }

    fn log(number: i64, name: &str, length: usize) -> Log {
        let mut random = fastrand::Rng::with_seed(length as u64);
        let line: Vec<u8> = (0..1001).map(|_| random.u8(..)).collect();
        (number, name.to_owned(), line.iter().copied().cycle().take(length).collect())
    }

    #[tokio::test]
    async fn logs_of_any_size_and_name_come_back() {
        let logs =
            [log(1, "empty", 0), log(1, "ż🦀\0", 127), log(2, "big", 2_500_000), log(2, "b", 128), log(3, "c", 1)];
        for compression in [Compression::None, Compression::Gz] {
            let file = write(compression, &logs);
            assert_eq!(file.len() < 100_000, compression == Compression::Gz);
            let (contents, found) = read(file).await;
            assert_eq!((contents.owner, contents.flaw), (owner(), None));
            assert!(found == logs);
        }
    }

    #[tokio::test]
    async fn a_file_that_is_cut_short_or_changed_anywhere_panics_nothing() {
        for compression in [Compression::None, Compression::Gz] {
            let file = write(compression, &[log(1, "a", 130), log(2, "b", 3)]);
            for place in 0..file.len() {
                assert!(read(file[..place].to_vec()).await.0.flaw.is_some());
                for byte in [0, 0x7f, 0x80, 0x87, 0x90, 0xff] {
                    let mut changed = file.clone();
                    changed[place] = byte;
                    assert!(read(changed).await.1.len() <= 2);
                }
            }
        }
    }

    #[tokio::test]
    async fn a_log_with_the_wrong_length_costs_no_other_container_its_logs() {
        let mut writer = LogWriter::new(Compression::None, &owner()).unwrap();
        for (number, claimed) in [(1, u64::MAX), (2, 2)] {
            writer.begin(ContainerId { number, ..Default::default() }, "a", claimed).unwrap();
            writer.append(b"hi").unwrap();
        }
        let (contents, logs) = read(writer.finish().unwrap()).await;
        assert_eq!(logs, [(2, "a".to_owned(), b"hi".to_vec())]);
        assert!(contents.flaw.unwrap().contains("ends too soon"));
    }

    #[tokio::test]
    async fn names_that_would_fill_the_memory_are_not_all_listed() {
        let (contents, _) = read(write(Compression::None, &vec![log(1, &"n".repeat(60_000), 0); 300])).await;
        assert_eq!(contents.logs.values().flatten().count(), 280);
        assert!(contents.flaw.unwrap().contains("more logs"));
    }
}
