//! Workloads and folders on disk, and the reports that come of them.

mod formats;
mod outcomes;
mod rig;
mod sheets;
