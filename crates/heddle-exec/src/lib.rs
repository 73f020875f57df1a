//! All that `heddle-exec` parses: its command line, and `container-executor.cfg`. Nothing here does I/O.

mod config;
mod request;

pub use config::{Config, parse_config};
pub use request::{Action, Request, parse_request};
