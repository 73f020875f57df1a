//! Starting processes, finding all that they start in turn, and ending them.

mod family;
mod keeper;
mod leader;
mod marks;
mod table;

pub(crate) use family::Family;
pub(crate) use keeper::{Gate, LOST, UNSTARTED, boot};
pub(crate) use leader::{BASH, Launcher, Leader};
pub(crate) use marks::{MARK, ReadMarks};
pub(crate) use table::{Process, ProcessTable, Snapshot};
