//! The RM's routes.

mod amounts;
mod api;
mod app_info;
mod apps;
mod attempts;
mod beans;
mod capacity;
mod changes;
mod cluster;
mod explain;
mod fair;
mod labels;
mod nodes;
mod partitions;
mod reservations;
mod submission;
mod tokens;
mod users;

pub(crate) use self::api::{BASE, routes};
pub(crate) use self::apps::{MOST_APPS, TOTAL_HEADER};
pub(crate) use self::cluster::{cluster_info, common_info};
pub(crate) use self::reservations::new_reservation;
pub(crate) use self::submission::check_submissions;
