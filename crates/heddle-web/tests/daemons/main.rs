//! The proxy, logs, metrics and health of an RM and a node in this process, over sockets on loopback.

mod access;
mod dashboards;
mod logs;
mod metrics;
mod proxy;
mod rig;
