//! The users of a capacity queue, in the shape of Hadoop's `UsersInfo`.

use heddle_model::ResourceTypes;
use heddle_rm::QueueView;
use serde::Serialize;

use super::amounts::Amounts;

#[derive(Serialize)]
pub(super) struct Users<'a> {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    user: Vec<User<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct User<'a> {
    username: &'a str,
    resources_used: Amounts<'a>,
    num_pending_applications: usize,
    num_active_applications: usize,
    #[serde(rename = "AMResourceUsed")]
    am_resource_used: Amounts<'a>,
    user_resource_limit: Option<Amounts<'a>>,
    user_weight: f64,
    is_active: bool,
}

pub(super) fn describe<'a>(queue: &'a QueueView, types: &'a ResourceTypes) -> Users<'a> {
    let users = queue.users.iter().map(|user| User {
        username: &user.name,
        resources_used: Amounts(user.used, types),
        num_pending_applications: user.apps.saturating_sub(user.admitted_apps),
        num_active_applications: user.admitted_apps,
        am_resource_used: Amounts(user.masters, types),
        user_resource_limit: user.limit.map(|limit| Amounts(limit, types)),
        user_weight: user.weight,
        is_active: user.is_active,
    });
    Users { user: users.collect() }
}
