//! A real node with real processes, driven over RPC by a fake RM and fake AMs.

mod cgroups;
mod changes;
mod clean_up;
mod containers;
mod disks;
mod downloads;
mod fake_rm;
mod gpus;
mod health;
mod hosted_services;
mod kernel;
mod nm_client;
mod readers;
mod restart;
mod retries;
mod rig;
mod secrets;
mod shuffle;
mod start_up;
mod tokens;
mod tracker;
mod uploads;
