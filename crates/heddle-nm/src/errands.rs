//! `heddle errand`: every kind of work that a node gives to a process of its own.

use std::io;

use crate::container::Furnish;
use crate::executor::{self, Errand, Remove, Rename};
use crate::process::ReadMarks;
use crate::uploads::{Clear, Prune};
use crate::{blocking, localize, logs, uploads};

/// Serves the node that started this process. It needs no rights but its user's, and gives nobody any.
pub async fn run_errand(name: String) -> io::Result<()> {
    let work = match name.as_str() {
        Furnish::NAME => Furnish::serve,
        Remove::NAME => Remove::serve,
        Rename::NAME => Rename::serve,
        ReadMarks::NAME => ReadMarks::serve,
        Clear::NAME => Clear::serve,
        Prune::NAME => Prune::serve,
        localize::ERRAND => localize::serve,
        logs::ERRAND => logs::serve,
        uploads::ERRAND => uploads::serve,
        _ => return Err(io::Error::other(format!("there is no errand {name:?}; was the program replaced?"))),
    };
    blocking(move || executor::serve(work)).await
}
