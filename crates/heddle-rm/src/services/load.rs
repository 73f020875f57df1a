//! What a router asks a member: how busy it is, which apps it has, and whether it would take one more.

use heddle_model::{AppId, PlacementRequest, ReservationId, Resource};
use heddle_sched::Books;
use heddle_wire::federation::{LoadReply, LoadRequest, MOST_IDS, Meter, Offer, Size, Wish};
use heddle_wire::rpc::RpcError;

use super::asks::Asker;
use super::submit::{for_placement, named_queue};
use crate::access::{Destination, User};
use crate::cluster::Cluster;

pub(super) async fn describe(cluster: &Cluster, user: &User, request: LoadRequest) -> Result<LoadReply, RpcError> {
    if request.ids.len() > MOST_IDS {
        return Err(RpcError::yarn(format!("One call may ask about {MOST_IDS} ids")));
    }
    let is_known = |id: &String| match id.parse::<AppId>() {
        Ok(app) => cluster.apps.read().get(app).is_some(),
        Err(_) => id.parse().is_ok_and(|id: ReservationId| cluster.reservations.read().contains_key(&id)),
    };
    let has_ids = !request.ids.is_empty();
    let known = request.ids.into_iter().filter(is_known).collect();
    Ok(match request.wish {
        Some(wish) => {
            let user = for_placement(cluster, user).await;
            LoadReply { offer: offer(cluster, &cluster.books.read(), &user, &wish), known, ..Default::default() }
        }
        // Only the survey reads the figures, and it names no ids.
        None if has_ids => LoadReply { known, ..Default::default() },
        None => {
            let books = cluster.books.read();
            LoadReply { size: size(&books), meters: meters(&books), offer: None, known }
        }
    })
}

fn size(books: &Books) -> Size {
    let root = books.queue(books.root());
    Size {
        nodes: books.node_count() as u64,
        apps: books.app_count() as u64,
        total_mib: books.partitions().map(|(_, partition)| partition.total.memory()).sum(),
        used_mib: books.partitions().map(|(id, _)| root.share_in(id).used.amount.memory()).sum(),
    }
}

fn meters(books: &Books) -> Vec<Meter> {
    let meter = |key, limit| Meter { queue: books.queue(key).path.to_string(), ops: books.queue(key).ops, limit };
    let capped = books.queues().filter_map(|(key, queue)| Some(meter(key, queue.policy.bandwidth.maximum?)));
    [meter(books.root(), books.policy().total_bandwidth)].into_iter().chain(capped).collect()
}

fn offer(cluster: &Cluster, books: &Books, user: &User, wish: &Wish) -> Option<Offer> {
    let named = named_queue(&wish.queue);
    let queue = match wish.is_reservation {
        true => books
            .find_queue(named)
            .map(|key| books.queue(key))
            .filter(|plan| plan.policy.plan.is_some())?
            .path
            .to_string(),
        false => {
            let request =
                PlacementRequest { user: &user.name, groups: &user.groups, app_name: &wish.app_name, queue: named };
            books.policy().placement.place(&request, books).ok()?
        }
    };
    let destination = Destination::find(books, &queue)?;
    let mut lineage = books.lineage(destination.nearest).map(|key| books.queue(key));
    let is_barred = !wish.is_reservation && cluster.gate.enforces_acls() && !user.may_enter(books, &destination);
    // A queue that is yet to be made is empty.
    let leaf = Some(destination.nearest).filter(|&key| !wish.is_reservation && books.queue(key).is_leaf());
    let is_full = leaf.is_some_and(|leaf| !books.has_place(leaf, &user.name));
    if is_barred || is_full || lineage.clone().any(|above| above.policy.stopped) {
        return None;
    }
    let (nearest, app_label) = (Some(destination.nearest), wish.label.trim());
    let asker =
        Asker { settings: &cluster.settings, books, queue: nearest, policy: Some(destination.policy), app_label };
    let label =
        asker.label(Some(app_label)).ok().filter(|_| wish.master_mib <= books.maximum_allocation(nearest).memory())?;
    let partition = books.partition(if label.is_empty() { &destination.policy.default_label } else { &label })?;
    let has_room = lineage.all(|above| {
        let share = above.share_in(partition);
        share.maximum.memory() - share.used.amount.memory() >= wish.master_mib.max(1)
    });
    let master = Resource::new(wish.master_mib.max(0), 1);
    let has_room = has_room && leaf.is_none_or(|leaf| books.would_admit(leaf, &user.name, partition, master));
    Some(Offer { queue: books.queue(destination.nearest).path.to_string(), has_room })
}
