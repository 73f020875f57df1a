//! What the tests of several crates share. No program depends on it.

mod ports;

pub use self::ports::{free_addresses, free_port};
