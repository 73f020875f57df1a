//! The socket between the node and an errand. A user can take over their own errand, so what it sends is bounded.

use std::fs::File;
use std::io::{self, ErrorKind, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::net::Shutdown;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::thread;
use std::time::{Duration, Instant};

use prost::Message;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags,
    recvmsg, sendmsg,
};

/// Room for the largest launch that an AM can usually send.
const MAX_REQUEST_BYTES: usize = 256 << 20;
const MAX_ANSWER_BYTES: usize = 32 << 20;
const WRITE_PATIENCE: Duration = Duration::from_secs(60);
const MAX_FAILURE_CHARS: usize = 10_000;

/// Each message follows its length, in four bytes.
pub(crate) struct Line(pub(super) UnixStream);

#[derive(Message)]
struct Answer {
    #[prost(bytes = "vec", tag = 1)]
    value: Vec<u8>,
    #[prost(string, optional, tag = 2)]
    failure: Option<String>,
}

impl Line {
    pub(crate) fn send(&self, message: &impl Message) -> io::Result<()> {
        let bytes = message.encode_to_vec();
        let length = u32::try_from(bytes.len()).map_err(io::Error::other)?;
        self.0.set_write_timeout(Some(WRITE_PATIENCE))?;
        (&self.0).write_all(&length.to_be_bytes()).and_then(|()| (&self.0).write_all(&bytes))
    }

    /// For the errand, which waits for as long as the node is there.
    pub(crate) fn request<M: Message + Default>(&self) -> io::Result<M> {
        self.receive(MAX_REQUEST_BYTES, None)
    }

    pub(crate) fn answer(&self, outcome: io::Result<impl Message>) -> io::Result<()> {
        self.send(&match outcome {
            Ok(value) => Answer { value: value.encode_to_vec(), failure: None },
            Err(error) => Answer { value: Vec::new(), failure: Some(error.to_string()) },
        })
    }

    /// The outer error is the line's, and the inner one the errand's own.
    pub(super) fn await_answer<M: Message + Default>(&self, patience: Duration) -> io::Result<io::Result<M>> {
        Ok(match self.receive(MAX_ANSWER_BYTES, Some(Instant::now() + patience))? {
            Answer { failure: Some(why), .. } => Err(io::Error::other(format!("{why:.MAX_FAILURE_CHARS$}"))),
            Answer { value, .. } => Ok(M::decode(&*value)?),
        })
    }

    /// Whether the other end has said something or hung up, within `patience`.
    pub(crate) fn has_news(&self, patience: Duration) -> bool {
        let patience = Timespec::try_from(patience).ok();
        retry_on_intr(|| poll(&mut [PollFd::new(&self.0, PollFlags::IN)], patience.as_ref())) != Ok(0)
    }

    /// Calls `then` on a thread of its own, when the other end has said something or hung up.
    pub(crate) fn on_news(&self, then: impl FnOnce() + Send + 'static) -> io::Result<()> {
        let line = Line(self.0.try_clone()?);
        thread::Builder::new().spawn(move || line.has_news(Duration::MAX).then(then)).map(drop)
    }

    /// The other end can still answer.
    pub(crate) fn hang_up(&self) {
        let _ = self.0.shutdown(Shutdown::Write);
    }

    pub(crate) fn send_file(&self, file: Option<&File>) -> io::Result<()> {
        let (files, mut space) = (Vec::from_iter(file.map(AsFd::as_fd)), [MaybeUninit::uninit(); SPACE]);
        let mut beside = SendAncillaryBuffer::new(&mut space);
        beside.push(SendAncillaryMessage::ScmRights(&files));
        Ok(sendmsg(&self.0, &[IoSlice::new(&[0])], &mut beside, SendFlags::empty()).map(drop)?)
    }

    /// It may be any file that the other end can open.
    pub(crate) fn receive_file(&self, patience: Duration) -> io::Result<Option<File>> {
        let (mut byte, mut space) = ([0], [MaybeUninit::uninit(); SPACE]);
        let mut beside = RecvAncillaryBuffer::new(&mut space);
        self.0.set_read_timeout(Some(patience))?;
        recvmsg(&self.0, &mut [IoSliceMut::new(&mut byte)], &mut beside, RecvFlags::CMSG_CLOEXEC)?;
        Ok(beside.drain().find_map(|message| match message {
            RecvAncillaryMessage::ScmRights(mut files) => files.next().map(File::from),
            _ => None,
        }))
    }

    fn receive<M: Message + Default>(&self, most: usize, deadline: Option<Instant>) -> io::Result<M> {
        let mut length = [0; 4];
        self.fill(&mut length, deadline)?;
        let length = u32::from_be_bytes(length) as usize;
        if length > most {
            return Err(io::Error::other(format!("a message of {length} bytes is too long")));
        }
        let mut bytes = vec![0; length];
        self.fill(&mut bytes, deadline)?;
        Ok(M::decode(&*bytes)?)
    }

    fn fill(&self, mut room: &mut [u8], deadline: Option<Instant>) -> io::Result<()> {
        while !room.is_empty() {
            if deadline.is_some_and(|deadline| !self.has_news(deadline.saturating_duration_since(Instant::now()))) {
                return Err(ErrorKind::TimedOut.into());
            }
            match (&self.0).read(room) {
                Ok(0) => return Err(ErrorKind::UnexpectedEof.into()),
                Ok(count) => room = &mut room[count..],
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}

const SPACE: usize = rustix::cmsg_space!(ScmRights(1));

#[cfg(test)]
mod tests {
    use super::*;

    fn pair() -> (Line, Line) {
        UnixStream::pair().map(|(one, other)| (Line(one), Line(other))).unwrap()
    }

    #[test]
    fn an_errand_that_stalls_or_promises_too_much_is_given_up() {
        for (sent, kind) in [(&[0, 0, 0, 9, 1][..], ErrorKind::TimedOut), (&[0xff; 4], ErrorKind::Other)] {
            let (node, errand) = pair();
            (&errand.0).write_all(sent).unwrap();
            assert_eq!(node.await_answer::<()>(Duration::from_millis(10)).unwrap_err().kind(), kind);
        }
    }

    #[test]
    fn a_file_and_a_failure_each_cross() {
        let ((node, errand), patience) = (pair(), Duration::from_secs(60));
        let file = tempfile::tempfile().unwrap();
        file.set_len(7).unwrap();
        errand.send_file(Some(&file)).and_then(|()| errand.send_file(None)).unwrap();
        errand.answer(Err::<(), _>(io::Error::other("no room"))).unwrap();
        assert_eq!(node.receive_file(patience).unwrap().unwrap().metadata().unwrap().len(), 7);
        assert!(node.receive_file(patience).unwrap().is_none());
        assert_eq!(node.await_answer::<()>(patience).unwrap().unwrap_err().to_string(), "no room");
    }
}
