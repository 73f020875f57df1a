//! `heddle run`: runs a command in containers, acting as their AM from outside the cluster.
//!
//! The other commands borrow its ways of reaching the RM: [`rm_client`], [`WebPort`] and [`Explanation`].

mod app;
mod args;
mod error;
mod explanation;
mod files;
mod job;
mod launch;
mod logs;
mod output;
mod places;
mod reasons;
mod releases;
mod roster;
mod task;
mod user;
mod web;

use std::io::{self, Write};
use std::pin::pin;
use std::time::Duration;

pub use args::{Args, parse_memory};
pub use explanation::{ExplainError, Explanation, Wait};
use heddle_conf::ClientSettings;
use tokio::time::timeout;
pub use user::{UnknownUser, rm_client, user_name};
pub use web::{Unreachable, WebPort};

use crate::app::App;
use crate::error::Error;
use crate::job::Job;
use crate::output::Output;

/// How long each step of winding down may take once the run has been cut short.
const PARTING: Duration = Duration::from_secs(2);

/// Runs the tasks, copies their output to this process's, and says on standard error what went wrong.
///
/// It kills the app when `signal` gives a signal's number. The exit code is 0 if every task succeeded, that of the
/// first task to fail if it has one, 128 + the signal after one or after a closed pipe, and otherwise 1.
pub async fn run(args: Args, cluster: &ClientSettings, signal: impl Future<Output = u8>) -> u8 {
    let mut interruption = pin!(async { Error::Signal(signal.await) });
    let (output, writer) = Output::start(args.tasks);
    let outcome = supervise(&args, cluster, &output, interruption.as_mut()).await;
    let written = async {
        if let Some(error) = outcome.as_ref().err().filter(|error| !error.is_silent()) {
            output.note(error.to_string()).await;
        }
        drop(output);
        writer.await
    };
    let last_error = if let Err(Error::Signal(_)) = outcome {
        let _ = timeout(PARTING, written).await;
        None
    } else {
        tokio::select! {
            written = written => written.ok().and_then(Result::err).map(Error::Output),
            error = interruption => Some(error),
        }
    };
    if let Some(error @ Error::Output(_)) = &last_error
        && !error.is_silent()
    {
        let _ = writeln!(io::stderr(), "heddle: {error}");
    }
    last_error.or(outcome.err()).map_or(0, |error| error.exit_code())
}

async fn supervise(
    args: &Args,
    cluster: &ClientSettings,
    output: &Output,
    interruption: impl Future<Output = Error>,
) -> Result<(), Error> {
    let mut job = Job::new(args, cluster, output.clone())?;
    let mut app = App::new(cluster)?;
    let outcome = tokio::select! {
        biased;
        error = interruption => Err(error),
        () = output.closed() => Err(Error::Output(io::ErrorKind::BrokenPipe.into())),
        outcome = job.run(&mut app) => outcome,
    };
    if let Err(error) = &outcome {
        if let Err(trouble) = app.kill(error).await {
            output.note_if_room(trouble.to_string());
        }
        let _ = timeout(PARTING, job.abandon()).await;
    }
    outcome
}
