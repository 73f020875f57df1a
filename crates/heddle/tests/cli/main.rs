//! The binary, driven as a user drives it.

mod daemons;
mod peers;
mod run;
mod sandbox;
mod up;
