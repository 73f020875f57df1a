//! The services and the driver together, without sockets.
