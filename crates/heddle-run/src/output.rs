//! Everything that the user sees. One thread writes it, so a slow reader holds up neither heartbeats nor Ctrl-C.

use std::io::{self, IsTerminal, Write};
use std::time::Instant;
use std::{mem, thread};

use heddle_model::drives_terminal;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use tokio::sync::{mpsc, oneshot};

use crate::roster::Progress;

#[derive(Clone)]
pub(crate) struct Output {
    queue: mpsc::Sender<Item>,
    /// With a single task there is nothing to keep apart, and a prompt or a meter should show at once.
    whole_lines: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stream {
    Out,
    Err,
}

/// One task's share of one stream. It holds an unfinished line back.
pub(crate) struct Lines {
    output: Output,
    stream: Stream,
    unfinished: Vec<u8>,
}

/// The writer's thread. It ends when every [`Output`] is dropped, or when a write fails.
pub(crate) type Writer = oneshot::Receiver<io::Result<()>>;

enum Item {
    Bytes(Stream, Vec<u8>),
    Note(String),
    Progress(Progress),
}

/// A longer line is passed on in pieces.
const MAX_LINE: usize = 1 << 20;
const QUEUE_LENGTH: usize = 32;

impl Output {
    pub(crate) fn start(tasks: u32) -> (Output, Writer) {
        let (queue, items) = mpsc::channel(QUEUE_LENGTH);
        let (tell, writer) = oneshot::channel();
        thread::spawn(move || tell.send(Screen::new(tasks).write_all(items)));
        (Output { queue, whole_lines: tasks > 1 }, writer)
    }

    pub(crate) fn lines(&self, stream: Stream) -> Lines {
        Lines { output: self.clone(), stream, unfinished: Vec::new() }
    }

    /// Says something on standard error, after the output so far.
    pub(crate) async fn note(&self, text: String) {
        self.send(Item::Note(text)).await;
    }

    /// For callers that must not wait for the reader.
    pub(crate) fn note_if_room(&self, text: String) {
        let _ = self.queue.try_send(Item::Note(text));
    }

    pub(crate) fn show(&self, progress: Progress) {
        let _ = self.queue.try_send(Item::Progress(progress));
    }

    /// Waits until nothing more can be written.
    pub(crate) async fn closed(&self) {
        self.queue.closed().await;
    }

    /// A failure to write is reported through the [`Writer`].
    async fn send(&self, item: Item) {
        let _ = self.queue.send(item).await;
    }
}

impl Lines {
    pub(crate) async fn push(&mut self, bytes: &[u8]) {
        let ready = match bytes.iter().rposition(|&byte| byte == b'\n') {
            _ if !self.output.whole_lines => bytes.len(),
            Some(last_end) => last_end + 1,
            None if self.unfinished.len() + bytes.len() > MAX_LINE => bytes.len(),
            None => 0,
        };
        let (ready, rest) = bytes.split_at(ready);
        if !ready.is_empty() {
            self.unfinished.extend_from_slice(ready);
            self.output.send(Item::Bytes(self.stream, mem::take(&mut self.unfinished))).await;
        }
        self.unfinished.extend_from_slice(rest);
    }

    pub(crate) async fn finish(self) {
        if !self.unfinished.is_empty() {
            self.output.send(Item::Bytes(self.stream, self.unfinished)).await;
        }
    }
}

struct Screen {
    tasks: u32,
    started: Instant,
    /// It clears itself when dropped, and draws nothing unless standard error is a terminal.
    bar: Option<ProgressBar>,
    stdout_is_terminal: bool,
    /// Whether a task has left the cursor within a line, which the bar or a note would spoil.
    mid_line: bool,
}

impl Screen {
    fn new(tasks: u32) -> Screen {
        let stdout_is_terminal = io::stdout().is_terminal();
        Screen { tasks, started: Instant::now(), bar: None, stdout_is_terminal, mid_line: false }
    }

    fn write_all(mut self, mut items: mpsc::Receiver<Item>) -> io::Result<()> {
        while let Some(item) = items.blocking_recv() {
            match item {
                Item::Bytes(stream, bytes) => self.write(stream, &bytes)?,
                Item::Note(text) => self.write(Stream::Err, self.note_line(&text).as_bytes())?,
                Item::Progress(progress) if !self.mid_line => self.draw(progress),
                Item::Progress(_) => {}
            }
        }
        Ok(())
    }

    /// A note may quote other people's text, such as the reason for a kill, which must not drive the terminal.
    fn note_line(&self, text: &str) -> String {
        let line_end = if self.mid_line { "\n" } else { "" };
        format!("{line_end}heddle: {}\n", text.replace(|c| drives_terminal(c) && !"\n\t".contains(c), "\u{fffd}"))
    }

    fn write(&mut self, stream: Stream, bytes: &[u8]) -> io::Result<()> {
        if stream == Stream::Err || self.stdout_is_terminal {
            self.bar = None;
            self.mid_line = !bytes.ends_with(b"\n");
        }
        match stream {
            Stream::Out => io::stdout().write_all(bytes).and_then(|()| io::stdout().flush()),
            Stream::Err => io::stderr().write_all(bytes),
        }
    }

    fn draw(&mut self, progress: Progress) {
        let bar = self.bar.get_or_insert_with(|| {
            let style = ProgressStyle::with_template("{elapsed:>4} [{bar:30}] {pos}/{len} done, {msg}");
            ProgressBar::new(self.tasks.into())
                .with_style(style.expect("the template is well formed").progress_chars("=> "))
                .with_elapsed(self.started.elapsed())
                .with_position(progress.done().into())
                .with_finish(ProgressFinish::AndClear)
        });
        bar.set_message(match progress {
            Progress { running, failed: 0, .. } => format!("{running} running"),
            Progress { running, failed, .. } => format!("{running} running, {failed} failed"),
        });
        bar.set_position(progress.done().into());
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use tokio::task::JoinHandle;

    use super::*;

    #[derive(Default)]
    pub(crate) struct Captured {
        /// To standard output.
        pub(crate) writes: Vec<Vec<u8>>,
        pub(crate) notes: String,
    }

    pub(crate) fn capture(tasks: u32) -> (Output, JoinHandle<Captured>) {
        let (queue, mut items) = mpsc::channel(QUEUE_LENGTH);
        let collect = async move {
            let mut captured = Captured::default();
            while let Some(item) = items.recv().await {
                match item {
                    Item::Bytes(Stream::Out, bytes) => captured.writes.push(bytes),
                    Item::Note(text) => captured.notes += &(text + "\n"),
                    Item::Bytes(Stream::Err, _) | Item::Progress(_) => {}
                }
            }
            captured
        };
        (Output { queue, whole_lines: tasks > 1 }, tokio::spawn(collect))
    }

    async fn writes(tasks: u32, pieces: &[(usize, &[u8])]) -> Vec<Vec<u8>> {
        let (output, captured) = capture(tasks);
        let mut lines: Vec<_> = (0..tasks).map(|_| output.lines(Stream::Out)).collect();
        drop(output);
        for (task, piece) in pieces {
            lines[*task].push(piece).await;
        }
        for lines in lines {
            lines.finish().await;
        }
        captured.await.unwrap().writes
    }

    #[tokio::test]
    async fn the_lines_of_two_tasks_do_not_mix() {
        let pieces: [(usize, &[u8]); 5] = [(0, b"a"), (1, b"x\ny"), (0, b"b\nc\nd"), (1, b"\xff\n"), (0, b"")];
        assert_eq!(writes(2, &pieces).await, [&b"x\n"[..], b"ab\nc\n", b"y\xff\n", b"d"]);
    }

    #[test]
    fn a_note_does_not_drive_the_terminal() {
        assert_eq!(Screen::new(1).note_line("killed: \x1b[2J\rgone"), "heddle: killed: \u{fffd}[2J\u{fffd}gone\n");
    }

    #[tokio::test]
    async fn a_lone_task_is_not_held_back() {
        assert_eq!(writes(1, &[(0, b"10%\r"), (0, b"20%\r")]).await, [b"10%\r", b"20%\r"]);
    }

    #[tokio::test]
    async fn an_endless_line_goes_out_in_pieces() {
        let half = vec![b'x'; MAX_LINE / 2];
        let lengths: Vec<_> =
            writes(2, &[(0, &half[..]); 7]).await.iter().map(|write| write.len() / half.len()).collect();
        assert_eq!(lengths, [3, 3, 1]);
    }
}
