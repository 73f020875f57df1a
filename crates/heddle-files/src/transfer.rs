//! A file that is open for reading or for writing.

use bytes::Bytes;
use futures_util::stream::{self, BoxStream};
use futures_util::{Stream, StreamExt, TryStreamExt};
use tokio::io::AsyncWriteExt;

use crate::error::{Error, ErrorKind, Result};
use crate::{Location, hdfs, s3};

pub struct Reader {
    at: Location,
    chunks: BoxStream<'static, Result<Bytes>>,
    version: Option<String>,
}

/// What was written may be lost unless [`Writer::close`] succeeds. Do not use one again after an error.
pub struct Writer {
    pub(crate) at: Location,
    pub(crate) sink: Sink,
}

pub(crate) enum Sink {
    Local(tokio::fs::File),
    Hdfs(Box<hdfs::Upload>),
    S3(Box<s3::Upload>),
}

impl Reader {
    pub(crate) fn new(
        at: &Location,
        chunks: impl Stream<Item = Result<Bytes>> + Send + 'static,
        version: Option<String>,
    ) -> Reader {
        Reader { at: at.clone(), chunks: chunks.fuse().boxed(), version }
    }

    pub(crate) fn empty(at: &Location) -> Reader {
        Reader::new(at, stream::empty(), None)
    }

    /// The [`Status::version`](crate::Status::version) of what is being read.
    pub fn version(&self) -> Option<&str> {
        self.version.as_deref()
    }

    /// The next piece, or `None` at the end.
    pub async fn chunk(&mut self) -> Result<Option<Bytes>> {
        self.chunks.try_next().await
    }

    /// All that is left, which must not be more than `limit` bytes.
    pub async fn bytes(mut self, limit: usize) -> Result<Bytes> {
        let mut all = Vec::new();
        while let Some(chunk) = self.chunk().await? {
            if chunk.len() > limit - all.len() {
                return Err(Error::new(ErrorKind::Invalid, &self.at, format!("it is longer than {limit} bytes")));
            }
            all.extend_from_slice(&chunk);
        }
        Ok(all.into())
    }
}

impl Writer {
    pub async fn write(&mut self, content: impl Into<Bytes>) -> Result<()> {
        let (at, content) = (&self.at, content.into());
        match &mut self.sink {
            Sink::Local(file) => file.write_all(&content).await.map_err(|error| Error::of_disk(at, error)),
            Sink::Hdfs(upload) => upload.write(at, content).await,
            Sink::S3(upload) => upload.write(at, content).await,
        }
    }

    /// Returns once the whole file is stored.
    pub async fn close(self) -> Result<()> {
        let at = &self.at;
        match self.sink {
            Sink::Local(mut file) => {
                file.flush().await.map_err(|error| Error::of_disk(at, error))?;
                file.sync_all().await.map_err(|error| Error::of_disk(at, error))
            }
            Sink::Hdfs(upload) => upload.close(at).await,
            Sink::S3(upload) => upload.close(at).await,
        }
    }
}
